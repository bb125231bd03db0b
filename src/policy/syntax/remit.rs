//! The producers and consumers that an operator looks after, or that an alert is about.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Field, Record, is_name};
use crate::pattern::{Pattern, Patterns};

/// The default has nothing in it.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Remit {
    #[schema(value_type = Vec<String>)]
    pub producers: Patterns,
    #[schema(value_type = Vec<String>)]
    pub consumers: Patterns,
}

impl Remit {
    pub fn everything() -> Self {
        Self { producers: Patterns::from_iter(["*"]), consumers: Patterns::from_iter(["*"]) }
    }

    /// A name here need not be defined: those who have left the policy still need looking after.
    pub(in crate::policy) fn read(record: &mut Record) -> Self {
        let patterns =
            |field: Field| Patterns(field.stated_items().filter_map(Field::name_pattern).collect());
        match ["producers", "consumers"].map(|key| record.get(key).map(patterns)) {
            [None, None] => Self::everything(),
            [producers, consumers] => Self {
                producers: producers.unwrap_or_default(),
                consumers: consumers.unwrap_or_default(),
            },
        }
    }

    /// Only then does it include what belongs to the installation, such as alerts and policy loads.
    pub fn is_everything(&self) -> bool {
        [&self.producers, &self.consumers]
            .iter()
            .all(|all| all.iter().any(Pattern::matches_everything))
    }

    pub fn has_producer(&self, name: &str) -> bool {
        self.producers.matches(name)
    }

    pub fn has_consumer(&self, name: &str) -> bool {
        if is_name(name) { self.consumers.matches(name) } else { self.is_everything() }
    }

    pub fn include(&mut self, other: &Self) {
        self.producers.0.extend(other.producers.iter().cloned());
        self.consumers.0.extend(other.consumers.iter().cloned());
    }

    /// Its own consumers among these, and then a count of the others, such as `(2 others)`. Leaving
    /// them out would say that nobody has read a secret, or that nobody would break.
    pub fn named<Name: Into<String>>(
        &self,
        consumers: impl IntoIterator<Item = Name>,
    ) -> Vec<String> {
        let (mut own, others): (Vec<_>, Vec<_>) =
            consumers.into_iter().map(Into::into).partition(|name| self.has_consumer(name));
        match others.len() {
            0 => {}
            1 => own.push("(1 other)".into()),
            count => own.push(format!("({count} others)")),
        }
        own
    }
}

impl std::fmt::Display for Remit {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        let part =
            |what: &str, all: &Patterns| match Vec::from_iter(all.iter().map(Pattern::as_str)) {
                names if names.is_empty() => format!("no {what}"),
                names => format!("the {what} {}", names.join(", ")),
            };
        let (producers, consumers) =
            (part("producers", &self.producers), part("consumers", &self.consumers));
        write!(formatter, "{producers} and {consumers}")
    }
}
