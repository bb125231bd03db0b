//! What needs attention, and then the graph.

use maud::{Markup, html};
use serde::Deserialize;

use crate::analysis::graph::Node;
use crate::broker::operator::status::{Condition, Status};
use crate::console::attention::{Concerns, health_of};
use crate::console::parts::{self, badge, condition, counted, href, muted, section, table};
use crate::console::visit::Visit;
use crate::console::{Answer, HOME, graph, not_found, paging};

#[derive(Default, Deserialize)]
#[serde(default)]
struct Parameters {
    producer: Option<String>,
    consumer: Option<String>,
    name: String,
    /// Of the producer: only what is downstream of this is drawn.
    output: Option<String>,
}

pub async fn page(visit: Visit) -> Answer {
    let (operator, request) = (visit.operator()?, &visit.request);
    let Parameters { producer, consumer, name, output } = visit.query()?;
    let (status, mut concerns) = Concerns::take(&visit).await?;
    if let Some(name) =
        producer.as_ref().filter(|name| operator.producer_names().any(|own| own == *name))
    {
        concerns.show(&visit.granted(operator.rollout(name).await)?);
    }
    let focus = producer.map(Node::Producer).or(consumer.map(Node::Consumer));
    let drawing = match &focus {
        Some(focus) => {
            graph::neighbourhood(request, &operator, &concerns, focus, output.as_deref())
                .ok_or_else(|| not_found("There is no such producer or consumer."))?
        }
        None => graph::estate(request, &operator, &concerns, name.trim()),
    };
    let content = html! {
        div.title { h1 { "Overview" } (tally(&status, operator.consumers().count())) }
        @if !operator.remit().is_everything() { p.muted { "You look after " (operator.remit()) "." } }
        (section("attention", "Needs attention", html! { (attention(&visit, &concerns)) (graph::cycles(&operator)) }))
        section #graph {
            div.title {
                @if let Some(focus) = &focus {
                    h2 { @if let Some(output) = &output { "Downstream of " (parts::code(output)) " of " } @else { "Around " } (parts::node(focus)) }
                    a.button.small href={ (HOME) "#graph" } { "Show all" }
                } @else {
                    h2 { "Dependencies" }
                    form.inline action={ (HOME) "#graph" } {
                        input type="search" name="name" value=(name) placeholder="Part of a name"
                            aria-label="Part of a producer's or consumer's name";
                        button { "Find" }
                    }
                }
            }
            (drawing)
        }
    };
    visit.page("Overview", content)
}

fn tally(status: &Status, consumers: usize) -> Markup {
    html! {
        div.tally {
            a href="/console/producers" { (counted(status.producers.len(), "producer")) }
            @for (name, wanted) in super::lists::CONDITIONS {
                @let count = status.producers.iter().filter(|producer| producer.condition == wanted).count();
                @if count > 0 && (wanted != Condition::Current || count < status.producers.len()) {
                    @let (tone, label) = condition(wanted);
                    a.badge.(tone.class()) href=(href("/console/producers", &[("condition", name)])) {
                        (parts::thousands(count)) " " (label)
                    }
                }
            }
            a href="/console/consumers" { (counted(consumers, "consumer")) }
        }
    }
}

fn attention(visit: &Visit, concerns: &Concerns) -> Markup {
    let page = paging::page(&visit.request, "attention", &concerns.all, 8);
    let rows = page.items.iter().map(|concern| {
        let producer = concern
            .producer
            .as_deref()
            .filter(|name| visit.session.caller.remit.has_producer(name));
        let place = match (concern.consumers.first(), producer, &concern.producer) {
            (Some(consumer), ..) if concern.label != "broken grant" || producer.is_none() => {
                parts::consumer(consumer)
            }
            (_, Some(own), _) => parts::producer(own),
            (.., other) => muted(other.as_deref().unwrap_or("installation")),
        };
        [
            badge(health_of(concern)),
            place,
            parts::prose(&if concern.consumers.is_empty() {
                concern.text.clone()
            } else {
                concern.to_string()
            }),
        ]
    });
    html! {
        @if concerns.all.is_empty() {
            p.notice.good { "Nothing needs attention." }
        } @else {
            (table(["What", "Where", "Why"], rows, "")) (page.links)
        }
    }
}
