//! All producers, and all consumers.

use std::collections::HashMap;

use maud::html;
use serde::Deserialize;

use super::choice_filter;
use crate::analysis::graph::Node;
use crate::broker::operator::status::{Condition, ProducerStatus};
use crate::console::attention::Concerns;
use crate::console::parts::{self, ago, badge, counted, few, muted, table};
use crate::console::visit::Visit;
use crate::console::{Answer, paging};

pub const CONDITIONS: [(&str, Condition); 6] = [
    ("current", Condition::Current),
    ("applying", Condition::Applying),
    ("held", Condition::Held),
    ("failing", Condition::Failing),
    ("no_state", Condition::NoState),
    ("unchecked", Condition::Unchecked),
];
const PAGE_SIZE: usize = 50;

#[derive(Default, Deserialize)]
#[serde(default)]
struct Parameters {
    name: String,
    condition: String,
}

pub async fn producers(visit: Visit) -> Answer {
    let (operator, Parameters { name, condition }) = (visit.operator()?, visit.query()?);
    let (wanted, text) = (choice_filter::<Condition>(&condition)?, name.trim().to_lowercase());
    let (status, concerns) = Concerns::take(&visit).await?;
    let matches = |producer: &&ProducerStatus| {
        let mut names = producer.owner.iter().chain([&producer.name]);
        wanted.is_none_or(|wanted| wanted == producer.condition)
            && names.any(|name| name.to_lowercase().contains(&text))
    };
    let found = Vec::from_iter(status.producers.iter().filter(matches));
    let page = paging::page(&visit.request, "producers", &found, PAGE_SIZE);
    let rows = page.items.iter().map(|producer| {
        let name = &producer.name;
        [
            parts::producer(name),
            badge(concerns.health(&Node::Producer(name.clone()))),
            html! { (producer.owner.as_deref().unwrap_or_default()) },
            html! { @if let Some((number, at)) = producer.release.zip(producer.published_at) {
                (parts::release(name, number)) " " span.muted { (ago(at)) }
            } },
            parts::consumers(&operator.granted_to(name, |_| true)),
        ]
    });
    let headings = ["Producer", "Health", "Owner", "Release", "Granted to"];
    let content = html! {
        div.title #producers {
            h1 { "Producers" }
            form.inline {
                (parts::input("Name or owner", "name", &name))
                (parts::filter("Condition", "condition", CONDITIONS.map(|(name, _)| name), &condition))
                button { "Filter" }
            }
        }
        (table(headings, rows, "No producer matches.")) (page.links)
    };
    visit.page("Producers", content)
}

pub async fn consumers(visit: Visit) -> Answer {
    let (operator, Parameters { name, .. }) = (visit.operator()?, visit.query()?);
    let (status, concerns) = Concerns::take(&visit).await?;
    let mut reads = HashMap::<_, Vec<_>>::new();
    for producer in status.feeds() {
        for read in &producer.last_reads {
            reads.entry(&read.consumer).or_default().push((producer.name.as_str(), read));
        }
    }
    let (all, text) = (operator.consumers(), name.trim().to_lowercase());
    let found = Vec::from_iter(all.filter(|one| one.name.to_lowercase().contains(&text)));
    let page = paging::page(&visit.request, "consumers", &found, PAGE_SIZE);
    let rows = page.items.iter().map(|consumer| {
        let reads = reads.remove(&consumer.name).unwrap_or_default();
        let grants = operator.grant_uses(consumer, &reads);
        let unused = grants.iter().filter(|grant| grant.is_unused).count();
        let ways = [
            (consumer.mirrors.len(), "mirror"),
            (consumer.triggers.len(), "trigger"),
        ];
        let ways = ways.into_iter().filter(|(count, _)| *count > 0);
        let last_read = reads.iter().map(|(_, read)| read.at).max();
        [
            parts::consumer(&consumer.name),
            badge(concerns.health(&Node::Consumer(consumer.name.clone()))),
            few(&Vec::from_iter(grants.iter().map(|grant| grant.pattern.as_str())), parts::code),
            html! { (Vec::from_iter(ways.map(|(count, noun)| counted(count, noun))).join(", ")) },
            html! {
                (last_read.map_or_else(|| muted("never"), ago))
                @if unused > 0 { " " (badge((parts::Tone::Quiet, &counted(unused, "unused grant")))) }
            },
        ]
    });
    let headings = ["Consumer", "Health", "Reads", "Served by", "Last read"];
    let content = html! {
        div.title #consumers {
            h1 { "Consumers" }
            form.inline { (parts::input("Name", "name", &name)) button { "Filter" } }
        }
        (table(headings, rows, "No consumer matches.")) (page.links)
    };
    visit.page("Consumers", content)
}
