//! The event log.

use maud::{Markup, html};
use serde::Deserialize;
use serde_json::Value;

use super::{choice_filter, choices, name_filter};
use crate::console::parts::{self, Tone, badge, code, few, muted, table};
use crate::console::visit::Visit;
use crate::console::{Answer, paging};
use crate::policy::is_name;
use crate::release::{Event, EventKind};
use crate::store::EventFilter;

const PAGE_SIZE: u32 = 50;
/// These come first, and the rest by name.
const LEADING: [&str; 5] = ["release", "consumer", "output", "reasons", "operator"];

#[derive(Default, Deserialize)]
#[serde(default)]
struct Parameters {
    producer: String,
    kind: String,
    before: Option<i64>,
}

pub async fn page(visit: Visit) -> Answer {
    let Parameters { producer, kind, before } = visit.query()?;
    let name = name_filter(&producer)?;
    let is_whole = visit.operator()?.producer_names().any(|known| Some(known) == name.as_deref());
    let filter = EventFilter {
        producer: name.clone().filter(|_| is_whole),
        part: name,
        kind: choice_filter(&kind)?,
        before,
        limit: PAGE_SIZE,
    };
    let events = visit.granted(visit.operator()?.events(&filter).await)?;
    let rows = events.iter().map(|(_, event)| {
        [
            parts::moment(event.at),
            badge((tone(event), &event.kind.as_str().replace('_', " "))),
            event.producer.as_deref().map(parts::producer).unwrap_or_default(),
            details(event),
        ]
    });
    let last = events.last().filter(|_| events.len() == PAGE_SIZE as usize);
    let content = html! {
        div.title #events {
            h1 { "Events" }
            form.inline {
                (parts::input("Producer", "producer", &producer))
                (parts::filter("Kind", "kind", choices::<EventKind>().iter().map(String::as_str), &kind))
                button { "Filter" }
            }
        }
        (table(["When", "Event", "Producer", "Details"], rows, "No event matches."))
        (paging::older(&visit.request, "events", last.map(|(position, _)| *position)))
    };
    visit.page("Events", content)
}

fn tone(event: &Event) -> Tone {
    use EventKind::*;
    match event.kind {
        Hold if event.is_routine_hold() => Tone::Busy,
        Withdrawal | MirrorFailing | TriggerFailing | PolicyRejected => Tone::Bad,
        Hold | TriggerPaused | LeftBehind => Tone::Warn,
        Release | MirrorRecovered | TriggerRecovered => Tone::Good,
        _ => Tone::Quiet,
    }
}

fn details(event: &Event) -> Markup {
    let is_told =
        |value: &Value| !value.is_null() && value.as_array().is_none_or(|items| !items.is_empty());
    let fields = event.details.as_object().into_iter().flatten();
    let mut fields = Vec::from_iter(fields.filter(|(_, value)| is_told(value)));
    fields.sort_by_key(|(key, _)| {
        LEADING.iter().position(|leading| leading == key).unwrap_or(LEADING.len())
    });
    html! { div.pairs { @for (key, value) in fields {
        div { (muted(&key.replace('_', " "))) " " (field(event, key, value)) } " "
    } } }
}

fn field(event: &Event, key: &str, value: &Value) -> Markup {
    let plain = |value: &Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
    match (key, value, event.producer.as_deref().zip(value.as_u64())) {
        ("release", _, Some((producer, number))) => parts::release(producer, number),
        ("consumer", Value::String(name), _) if is_name(name) => parts::consumer(name),
        ("delivery" | "replay_of", Value::String(id), _) => {
            html! { a href=(parts::delivery_url(id)) { (id) } }
        }
        ("lock", lock, _) if lock["who"].is_string() => code(&plain(&lock["who"])),
        (_, Value::Array(items), _) => few(&Vec::from_iter(items), |item| code(&plain(item))),
        _ => html! { (plain(value)) },
    }
}
