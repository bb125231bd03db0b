//! The forms that change something. Each ends in a redirect, so that reloading repeats nothing.

use actix_web::web::{Path, Payload};
use maud::{Markup, html};
use serde::Deserialize;

use crate::api::Trail;
use crate::console::outcome::Outcome;
use crate::console::parts::{consumer_url, delivery_url, producer_url};
use crate::console::visit::Visit;
use crate::console::{Answer, redirect};

#[derive(Deserialize)]
struct Target {
    /// A hold's id, an output, a trigger, or what tells one form for a replay from the next.
    #[serde(default)]
    target: String,
}

/// A form with one button, for one of the handlers below.
pub fn form(visit: &Visit, action: &str, target: &str, button: Markup) -> Markup {
    html! {
        form method="post" action=(action) {
            (visit.visitor.form_token.field())
            input type="hidden" name="target" value=(target);
            (button)
        }
    }
}

pub async fn approve(visit: Visit, producer: Path<String>, body: Payload) -> Answer {
    let Target { target } = visit.form(body).await?;
    let operator = visit.operator()?;
    // A second click finds its work done.
    let approved = operator
        .approve(&producer, &target)
        .await
        .or_else(|refusal| operator.approved(&producer, &target).ok_or(refusal));
    let head = visit.granted(approved)?;
    Trail::note(&visit.request, |trail| trail.release = head.number());
    Outcome::Approved.redirect(&producer_url(&producer))
}

pub async fn acknowledge(visit: Visit, producer: Path<String>, body: Payload) -> Answer {
    let Target { target } = visit.form(body).await?;
    Trail::note_names(&visit.request, None, Some(&target));
    visit.granted(visit.operator()?.acknowledge(&producer, &target).await)?;
    Outcome::Acknowledged.redirect(&producer_url(&producer))
}

pub async fn resume(visit: Visit, consumer: Path<String>, body: Payload) -> Answer {
    let Target { target } = visit.form(body).await?;
    visit.granted(visit.operator()?.resume_trigger(&consumer, &target).await)?;
    Outcome::Resumed.redirect(&consumer_url(&consumer))
}

pub async fn replay(visit: Visit, id: Path<String>, body: Payload) -> Answer {
    let Target { target } = visit.form(body).await?;
    let message = visit
        .granted(visit.operator()?.replay(&id, Some(&*target).filter(|it| !it.is_empty())).await)?
        .record
        .message;
    Trail::note_names(&visit.request, message.producer(), None);
    Trail::note(&visit.request, |trail| {
        trail.release = message.announcement().map(|news| news.release)
    });
    Ok(redirect(&delivery_url(&message.id)))
}
