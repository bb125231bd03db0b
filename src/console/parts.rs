//! Small pieces that several pages share.

use jiff::Timestamp;
use maud::{Markup, html};
use url::form_urlencoded;

use crate::analysis::graph::Node;
use crate::broker::operator::status::Condition;
use crate::guard::Reason;
use crate::policy::is_name;
use crate::release::Changes;
use crate::trigger::DeliveryState;

/// How many names a cell lists before it folds the rest away.
const NAMES_IN_SIGHT: usize = 6;
const MAX_NAMES: usize = 200;

/// The worst first. Words always go with the colour.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Tone {
    Bad,
    Warn,
    Busy,
    Quiet,
    Good,
}

impl Tone {
    pub fn class(self) -> &'static str {
        match self {
            Self::Bad => "bad",
            Self::Warn => "warn",
            Self::Busy => "busy",
            Self::Quiet => "quiet",
            Self::Good => "good",
        }
    }
}

pub type Health = (Tone, &'static str);

pub fn badge((tone, label): (Tone, &str)) -> Markup {
    html! { span.badge.(tone.class()) { (label) } }
}

pub fn condition(condition: Condition) -> Health {
    match condition {
        Condition::Current => (Tone::Good, "current"),
        Condition::Applying => (Tone::Busy, "applying"),
        Condition::Held => (Tone::Warn, "held"),
        Condition::Failing => (Tone::Bad, "failing"),
        Condition::NoState => (Tone::Quiet, "no state"),
        Condition::Unchecked => (Tone::Quiet, "unchecked"),
    }
}

pub fn withheld(reason: Reason) -> Health {
    match reason {
        Reason::Sensitive => (Tone::Quiet, "sensitive"),
        Reason::SuspectedSecret => (Tone::Bad, "suspected secret"),
        Reason::Policy => (Tone::Quiet, "withheld by policy"),
    }
}

pub fn delivery_state(state: DeliveryState) -> Health {
    let tone = match state {
        DeliveryState::Pending => Tone::Busy,
        DeliveryState::Delivered => Tone::Good,
        DeliveryState::Failed => Tone::Bad,
        DeliveryState::Skipped => Tone::Quiet,
    };
    (tone, state.as_str())
}

/// Leaves out empty parameters.
pub fn href(path: &str, parameters: &[(&str, &str)]) -> String {
    let given = parameters.iter().filter(|(_, value)| !value.is_empty());
    match form_urlencoded::Serializer::new(String::new()).extend_pairs(given).finish() {
        query if query.is_empty() => path.to_owned(),
        query => format!("{path}?{query}"),
    }
}

/// The policy's names need no escaping in a path.
pub fn producer_url(name: &str) -> String {
    format!("/console/producers/{name}")
}

pub fn consumer_url(name: &str) -> String {
    format!("/console/consumers/{name}")
}

pub fn release_url(producer: &str, release: u64) -> String {
    format!("{}?release={release}#release", producer_url(producer))
}

pub fn delivery_url(id: &str) -> String {
    format!("/console/deliveries/{id}")
}

pub fn producer(name: &str) -> Markup {
    html! { a.name href=(producer_url(name)) { (name) } }
}

/// Other teams' consumers come as a count, which has no page.
pub fn consumer(name: &str) -> Markup {
    html! { @if is_name(name) { a.name href=(consumer_url(name)) { (name) } } @else { (muted(name)) } }
}

pub fn release(producer: &str, number: u64) -> Markup {
    html! { a href=(release_url(producer, number)) { "#" (number) } }
}

pub fn node(node: &Node) -> Markup {
    match node {
        Node::Producer(name) => producer(name),
        Node::Consumer(name) => consumer(name),
    }
}

pub fn code(text: &str) -> Markup {
    html! { code { (text) } }
}

/// A message of the status, with what it has in backticks as code.
pub fn prose(text: &str) -> Markup {
    html! { @for (index, part) in text.split('`').enumerate() { @if index % 2 == 1 { (code(part)) } @else { (part) } } }
}

/// A list that stays short however many items it has.
pub fn few<T: Copy>(items: &[T], show: impl Fn(T) -> Markup) -> Markup {
    let list = |items: &[T]| html! { @for item in items { (show(*item)) " " } };
    let (first, rest) = items.split_at(items.len().min(NAMES_IN_SIGHT));
    if items.is_empty() {
        return html! {};
    }
    html! {
        div.few {
            (list(first))
            @if !rest.is_empty() {
                details {
                    summary { (thousands(rest.len())) " more" }
                    div.few {
                        (list(&rest[..rest.len().min(MAX_NAMES)]))
                        @if rest.len() > MAX_NAMES {
                            span.muted { "and " (thousands(rest.len() - MAX_NAMES)) " others" }
                        }
                    }
                }
            }
        }
    }
}

pub fn changes(changes: &Changes) -> Markup {
    let kinds = [
        ("added", "+", &changes.added),
        ("changed", "~", &changes.changed),
        ("removed", "−", &changes.removed),
    ];
    let all = kinds
        .into_iter()
        .flat_map(|(kind, sign, names)| names.iter().map(move |name| (kind, sign, name.as_str())));
    few(&Vec::from_iter(all), |(kind, sign, name)| {
        html! { code.change.(kind) title=(kind) { (sign) (name) } }
    })
}

pub fn ago(at: Timestamp) -> Markup {
    let age = crate::time::age(at, Timestamp::now());
    html! { time datetime=(at.to_string()) title=(clock(at)) { (age) " ago" } }
}

pub fn moment(at: Timestamp) -> Markup {
    html! { time datetime=(at.to_string()) { (clock(at)) } }
}

pub fn clock(at: Timestamp) -> String {
    at.strftime("%Y-%m-%d %H:%M:%S UTC").to_string()
}

/// With a capital and a full stop.
pub fn sentence(text: &str) -> String {
    let mut characters = text.trim_end_matches('.').chars();
    let first = characters.next().map(|first| first.to_ascii_uppercase());
    first.into_iter().chain(characters).chain(['.']).collect()
}

pub fn thousands(number: usize) -> String {
    match number {
        ..1000 => number.to_string(),
        _ => format!("{},{:03}", thousands(number / 1000), number % 1000),
    }
}

pub fn counted(number: usize, noun: &str) -> String {
    format!("{} {noun}{}", thousands(number), if number == 1 { "" } else { "s" })
}

pub fn section(id: &str, title: &str, content: Markup) -> Markup {
    html! { section id=(id) { h2 { (title) } (content) } }
}

pub fn nothing(text: &str) -> Markup {
    html! { p.card.nothing { (text) } }
}

/// On a narrow screen a row becomes a block, and the stylesheet shows each cell's `data-label`.
pub fn table<const N: usize>(
    headings: [&str; N],
    rows: impl IntoIterator<Item = [Markup; N]>,
    if_empty: &str,
) -> Markup {
    let mut rows = rows.into_iter().peekable();
    if rows.peek().is_none() {
        return nothing(if_empty);
    }
    html! {
        div.card { table {
            thead { tr { @for heading in headings { th scope="col" { (heading) } } } }
            tbody { @for row in rows {
                tr { @for (cell, heading) in row.into_iter().zip(headings) { td data-label=(heading) { (cell) } } }
            } }
        } }
    }
}

pub fn heading(kind: &str, name: &str, health: Health, beside: Markup) -> Markup {
    html! {
        div.title {
            div { p.kind { (kind) } h1 { (name) " " (badge(health)) } }
            div.actions { (beside) }
        }
    }
}

pub fn input(label: &str, name: &str, value: &str) -> Markup {
    html! { label { (label) input name=(name) value=(value) autocomplete="off" spellcheck="false"; } }
}

/// The first choice is to make none.
pub fn filter<'a>(
    label: &str,
    name: &str,
    choices: impl IntoIterator<Item = &'a str>,
    chosen: &str,
) -> Markup {
    html! {
        label for=(name) { (label)
            // Otherwise Back keeps a choice that the list was not filtered by.
            select id=(name) name=(name) autocomplete="off" {
                option value="" { "any" }
                @for choice in choices {
                    option value=(choice) selected[choice == chosen] { (choice.replace('_', " ")) }
                }
            }
        }
    }
}

pub fn fact(term: &str, value: Markup) -> Markup {
    html! { div { dt { (term) } dd { (value) } } }
}

pub fn muted(text: &str) -> Markup {
    html! { span.muted { (text) } }
}

pub fn consumers<'a>(names: impl IntoIterator<Item = &'a String>) -> Markup {
    match Vec::from_iter(names.into_iter().map(String::as_str)) {
        names if names.is_empty() => muted("nobody"),
        names => few(&names, consumer),
    }
}
