//! One consumer: who it is, what it is granted, and how that reaches it.

use std::cmp::Reverse;

use actix_web::web::Path;
use maud::{Markup, html};
use serde::Deserialize;

use super::{actions, delivery, snippets};
use crate::analysis::graph::Node;
use crate::broker::operator::deliveries::TriggerReport;
use crate::broker::operator::lookups::GrantUse;
use crate::broker::operator::status::Status;
use crate::console::attention::{Concerns, health_of};
use crate::console::parts::{self, Tone, ago, badge, code, counted, few, muted, section, table};
use crate::console::visit::Visit;
use crate::console::{Answer, graph, not_found, paging};
use crate::policy::{Consumer, Identity};
use crate::release::LastRead;
use crate::store::DeliveryFilter;

#[derive(Default, Deserialize)]
#[serde(default)]
struct Parameters {
    /// The one that the HCL reads.
    producer: String,
    /// Of the list of deliveries.
    before: Option<i64>,
}

pub async fn page(visit: Visit, name: Path<String>) -> Answer {
    let (operator, Parameters { producer, before }) = (visit.operator()?, visit.query()?);
    let consumer = visit.granted(operator.consumer(&name))?;
    let consumer = consumer.ok_or_else(|| not_found("There is no such consumer."))?;
    let (status, concerns) = Concerns::take(&visit).await?;
    let mut reports = visit.granted(operator.triggers().await)?;
    reports.retain(|report| report.consumer == *name);
    let mut reads = Vec::from_iter(status.feeds().filter_map(|producer| {
        Some((
            producer.name.as_str(),
            producer.last_reads.iter().find(|read| read.consumer == *name)?,
        ))
    }));
    reads.sort_by_key(|(_, read)| Reverse(read.at));
    let uses = operator.grant_uses(consumer, &reads);
    let filter = DeliveryFilter {
        consumer: Some(name.clone()),
        before,
        limit: 10,
        ..DeliveryFilter::default()
    };
    let node = Node::Consumer(name.clone());
    let gives = |producer: &str| {
        let count = operator.granted_outputs(consumer, producer).len();
        html! {
            div {
                @if let Some(concern) = concerns.of_grant(&name, producer) {
                    (badge(health_of(concern))) " " (parts::prose(&concern.to_string()))
                } @else if count == 0 {
                    (badge((Tone::Warn, "nothing"))) " " (producer) " shares no output that the grant matches"
                } @else {
                    (producer) ": " (counted(count, "output"))
                }
            }
        }
    };
    let content = html! {
        (parts::heading("Consumer", &name, concerns.health(&node), html! { a.button href=(graph::focus_url(&node)) { "Graph" } }))
        @if consumer.declaration.name != *name {
            dl.facts { (parts::fact("Entry", code(&consumer.declaration.name))) }
        }
        (section("grants", "Grants", grants(&visit, &uses, gives)))
        (section("identities", "Identities", identities(&consumer.identities)))
        @if !consumer.mirrors.is_empty() { (section("mirrors", "Mirrors", mirrors(consumer, &status))) }
        @if !reports.is_empty() {
            (section("triggers", "Triggers", triggers(&visit, &reports)))
            (section("deliveries", "Deliveries", delivery::log(&visit, &filter).await?))
        }
        @if !consumer.identities.is_empty() {
            (section("reads", "Last reads", last_reads(&visit, &status, &reads)))
        }
        (snippets::section(&visit, &operator, consumer, producer.trim(), &concerns))
    };
    visit.page(&name, content)
}

fn grants(visit: &Visit, uses: &[GrantUse], gives: impl Fn(&str) -> Markup) -> Markup {
    let page = paging::page(&visit.request, "grants", uses, 25);
    let rows = page.items.iter().map(|grant| {
        [
            html! {
                @if grant.producers != [grant.pattern.as_str()] {
                    (code(grant.pattern.as_str())) " "
                    span.muted { "matches " (counted(grant.producers.len(), "producer")) }
                }
                (few(&grant.producers, parts::producer))
            },
            few(&Vec::from_iter(grant.outputs.iter().map(|output| output.as_str())), code),
            if grant.producers.is_empty() {
                muted("nothing: no producer matches")
            } else {
                html! {
                    (few(&grant.producers, &gives))
                    (few(&grant.unmatched, |output| html! { div { (muted("nothing matches")) " " (code(output.as_str())) } }))
                }
            },
            html! {
                (grant.last_read.map_or_else(|| muted("never"), ago))
                @if grant.is_unused { " " (badge((Tone::Warn, "no read in 30 days"))) }
            },
        ]
    });
    html! { (table(["Producers", "Outputs", "Gives today", "Last read"], rows, "It is granted nothing.")) (page.links) }
}

fn identities(identities: &[Identity]) -> Markup {
    let rows = identities.iter().map(|identity| {
        let claims = html! { @for rule in &identity.claims { div {
            (muted(&rule.name())) " "
            @for (index, pattern) in rule.any_of.iter().enumerate() {
                @if index > 0 { " or " } (code(pattern.as_str()))
            }
        } } };
        [html! { (identity.issuer) }, claims]
    });
    table(["Issuer", "Claims"], rows, "No token reads as this consumer.")
}

fn mirrors(consumer: &Consumer, status: &Status) -> Markup {
    let rows = consumer.mirrors.iter().map(|mirror| {
        let (mut behind, mut troubles, mut failure) = (Vec::new(), Vec::new(), None);
        for producer in status.feeds() {
            let mut reports = producer.mirrors.iter();
            let report = reports.find(|report| report.consumer == consumer.name && report.name == mirror.name);
            let Some(report) = report else { continue };
            failure = failure.or(report.error.as_ref());
            behind.extend((!report.current).then_some(producer.name.as_str()));
            troubles.extend(report.problems.iter().map(|(output, why)| (&producer.name, output, why)));
        }
        let health = match (failure.is_some() || !troubles.is_empty(), behind.is_empty()) {
            (true, _) => (Tone::Bad, "failing"),
            (false, false) => (Tone::Busy, "behind"),
            (false, true) => (Tone::Good, "current"),
        };
        let details = html! {
            @if let Some(failure) = failure { (failure) } @else if troubles.is_empty() { (few(&behind, parts::producer)) }
            (few(&troubles, |(producer, output, why)| html! { div { code { (producer) "/" (output) } " " (why) } }))
        };
        [html! { (mirror.name) }, code(&mirror.location()), html! { (badge(health)) " " (details) }]
    });
    table(["Mirror", "Location", "State"], rows, "")
}

fn triggers(visit: &Visit, reports: &[TriggerReport]) -> Markup {
    let rows = reports.iter().map(|TriggerReport { consumer, name, kind, paused, error, waiting }| {
        let waits = counted(waiting.len(), "producer") + " waiting";
        let health = match (paused, error) {
            (Some(_), _) => (Tone::Warn, "paused"),
            (_, Some(_)) => (Tone::Bad, "failing"),
            _ if !waiting.is_empty() => (Tone::Busy, waits.as_str()),
            _ => (Tone::Good, "idle"),
        };
        let state = html! {
            (badge(health))
            @if let Some(error) = error.as_ref().filter(|_| waiting.is_empty()) { " " (error) }
            (few(&Vec::from_iter(waiting), |(producer, why)| html! { div { (parts::producer(producer)) " " (why) } }))
            @if paused.is_some() || error.is_some() {
                @let action = format!("{}/resume", parts::consumer_url(consumer));
                (actions::form(visit, &action, name, html! { button.small aria-label={ "Resume " (name) } { "Resume" } }))
            }
        };
        [html! { (name) }, html! { (kind) }, state]
    });
    table(["Trigger", "Kind", "State"], rows, "")
}

fn last_reads(visit: &Visit, status: &Status, reads: &[(&str, &LastRead)]) -> Markup {
    let page = paging::page(&visit.request, "reads", reads, 25);
    let rows = page.items.iter().map(|(producer, read)| {
        let newest = status.feeds().find(|one| one.name == *producer).and_then(|one| one.release);
        let release = html! {
            (parts::release(producer, read.release)) " "
            @match newest.filter(|newest| *newest > read.release) {
                Some(newest) => (badge((Tone::Busy, &format!("#{newest} is out")))),
                None => (badge((Tone::Good, "the latest"))),
            }
        };
        [parts::producer(producer), release, ago(read.at)]
    });
    html! { (table(["Producer", "Release", "When"], rows, "It has not read anything yet.")) (page.links) }
}
