//! The log of deliveries, and one delivery with its attempts.

use actix_web::web::Path;
use maud::{Markup, html};
use serde::Deserialize;

use super::{actions, choice_filter, choices, name_filter};
use crate::api::Problem;
use crate::broker::operator::deliveries::DeliveryDetail;
use crate::console::parts::{self, Tone, badge, delivery_state, delivery_url, fact, muted, table};
use crate::console::visit::Visit;
use crate::console::{Answer, paging};
use crate::policy::ALERTS;
use crate::store::DeliveryFilter;
use crate::trigger::{Attempt, DeliveryRecord, DeliveryState, Message, Subject};

#[derive(Default, Deserialize)]
#[serde(default)]
struct Parameters {
    consumer: String,
    producer: String,
    state: String,
    before: Option<i64>,
}

pub async fn list(visit: Visit) -> Answer {
    let Parameters { consumer, producer, state, before } = visit.query()?;
    let filter = DeliveryFilter {
        consumer: name_filter(&consumer)?,
        trigger: None,
        producer: name_filter(&producer)?,
        state: choice_filter(&state)?,
        before,
        limit: 50,
    };
    let content = html! {
        div.title #deliveries {
            h1 { "Deliveries" }
            form.inline {
                (parts::input("Consumer", "consumer", &consumer))
                (parts::input("Producer", "producer", &producer))
                (parts::filter("State", "state", choices::<DeliveryState>().iter().map(String::as_str), &state))
                button { "Filter" }
            }
        }
        (log(&visit, &filter).await?)
    };
    visit.page("Deliveries", content)
}

pub async fn log(visit: &Visit, filter: &DeliveryFilter) -> Result<Markup, Problem> {
    let records = visit.granted(visit.operator()?.deliveries(filter).await)?;
    let rows = records.iter().map(|record @ DeliveryRecord { message, state, reason, .. }| {
        [
            html! { a href=(delivery_url(&message.id)) { (parts::ago(message.created_at)) } },
            recipient(message),
            subject(message),
            html! { (badge(delivery_state(*state))) " " (muted(reason)) },
            replay(visit, record),
        ]
    });
    let last = records.last().filter(|_| records.len() == filter.limit as usize);
    Ok(html! {
        (table(["When", "To", "About", "Result", "Action"], rows, "No delivery is on record."))
        (paging::older(&visit.request, "deliveries", last.map(|last| last.message.created_at.as_microsecond())))
    })
}

pub async fn page(visit: Visit, id: Path<String>) -> Answer {
    let DeliveryDetail { record, attempts } =
        visit.granted(visit.operator()?.delivery(&id).await)?;
    let message = &record.message;
    let rows = attempts.iter().map(|Attempt { at, result }| match result {
        Some(result) => {
            let verdict =
                if result.succeeded { (Tone::Good, "accepted") } else { (Tone::Bad, "failed") };
            [
                parts::moment(*at),
                html! { (badge(verdict)) " " (result.detail) },
                html! { (result.milliseconds) " ms" },
            ]
        }
        None => [parts::moment(*at), muted("in flight, or cut short"), html! {}],
    });
    let title = if message.replay_of.is_some() { "Replay" } else { "Delivery" };
    let content = html! {
        (parts::heading(&message.id, title, delivery_state(record.state), replay(&visit, &record)))
        dl.facts {
            (fact("To", recipient(message)))
            (fact("About", subject(message)))
            (fact("Begun", parts::moment(message.created_at)))
            (fact("Result", html! { (record.reason) }))
            @if let Some(original) = &message.replay_of {
                (fact("Repeats", html! { a href=(delivery_url(original)) { "the original delivery" } }))
            }
        }
        (parts::section("attempts", "Attempts", table(["When", "Answer", "Took"], rows, "Nothing was sent.")))
    };
    visit.page(title, content)
}

fn recipient(Message { consumer, trigger, .. }: &Message) -> Markup {
    html! { @if consumer == ALERTS { "alert" } @else { (parts::consumer(consumer)) } " " (muted(trigger)) }
}

fn subject(message: &Message) -> Markup {
    html! {
        @match &message.subject {
            Subject::Change(news) => {
                a href=(parts::release_url(&news.producer, news.release)) { (news.producer) " #" (news.release) }
                @if message.replay_of.is_some() { " " (muted("replayed")) }
                (parts::changes(&news.changes))
            },
            Subject::Alert { event } => {
                (event.kind.as_str().replace('_', " "))
                @if let Some(producer) = &event.producer { " of " (parts::producer(producer)) }
            },
            Subject::Preview { producer, .. } => { "a preview of " (parts::producer(producer)) },
            Subject::Test => "a test",
        }
    }
}

/// Nothing for a delivery that told of no change.
fn replay(visit: &Visit, DeliveryRecord { message, .. }: &DeliveryRecord) -> Markup {
    let action = format!("{}/replay", delivery_url(&message.id));
    html! { @if message.announcement().is_none_or(|news| !news.changes.is_empty()) {
        (actions::form(visit, &action, &crate::auth::random_key(), html! { button.small { "Replay" } }))
    } }
}
