//! Who exports this? Names and shareable values of the last releases.

use maud::html;
use serde::Deserialize;

use crate::console::parts::{self, counted, few, nothing, table};
use crate::console::visit::Visit;
use crate::console::{Answer, paging, values};

#[derive(Default, Deserialize)]
#[serde(default)]
struct Parameters {
    q: String,
}

pub async fn page(visit: Visit) -> Answer {
    let (operator, Parameters { q }) = (visit.operator()?, visit.query()?);
    let (text, wanted) = (q.trim(), q.trim().to_lowercase());
    let hits =
        if text.is_empty() { Vec::new() } else { visit.granted(operator.find(text).await)? };
    let is_wanted = |name: &&str| !text.is_empty() && name.to_lowercase().contains(&wanted);
    let producers = Vec::from_iter(operator.producer_names().filter(is_wanted));
    let consumers =
        Vec::from_iter(operator.consumers().map(|one| one.name.as_str()).filter(is_wanted));
    let page = paging::page(&visit.request, "hits", &hits, 50);
    let rows = page.items.iter().map(|hit| {
        [
            parts::producer(hit.producer),
            html! { code.strong { (hit.output) } },
            html! { (values::value(hit.value.as_ref().map_err(|reason| *reason))) @if let Ok(value) = &hit.value { (values::excerpt(value, text)) } },
            parts::consumers(&operator.granted_to(hit.producer, |grant| grant.covers(&hit.output))),
        ]
    });
    let content = html! {
        div.title {
            h1 { "Search" }
            form.inline {
                input.long type="search" name="q" value=(text) aria-label="Text to find" autofocus[text.is_empty()];
                button { "Search" }
            }
        }
        @if !producers.is_empty() || !consumers.is_empty() {
            dl.facts {
                @if !producers.is_empty() { (parts::fact("Producers", few(&producers, parts::producer))) }
                @if !consumers.is_empty() { (parts::fact("Consumers", few(&consumers, parts::consumer))) }
            }
        }
        @if text.is_empty() {
            (nothing("Give any part of a name or a value, such as vpc-0a1b."))
        } @else {
            (parts::section("hits", &counted(hits.len(), "output"), html! {
                (table(["Producer", "Output", "Value", "Granted to"], rows, "No output has that in its name or its shareable value."))
                (page.links)
            }))
        }
    };
    visit.page("Search", content)
}
