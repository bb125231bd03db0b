//! A consumer's stand-ins for values that are not known yet.

use std::collections::BTreeMap;

use super::{Policy, Producer};
use crate::guard::Shareable;
use crate::pattern::{Pattern, Patterns};
use crate::policy::syntax::{Field, quoted};

/// By producer pattern and output.
#[derive(Debug, Default)]
pub struct Placeholders(Vec<(Pattern, BTreeMap<String, Shareable>)>);

impl Placeholders {
    /// `reads` are the consumer's grants.
    pub(in crate::policy) fn read(field: Field, reads: &[(Pattern, Patterns)]) -> Self {
        let of_producer = |entry: Field| {
            let producer = Pattern::new(entry.key);
            let value = |output: Field| {
                let is_granted = reads.iter().any(|(granted, names)| {
                    (granted.covers(&producer) || producer.covers(granted))
                        && names.matches(output.key)
                });
                match is_granted {
                    false => output.fail(format!(
                        "the consumer's `reads` do not grant {} of {}",
                        quoted(output.key),
                        quoted(entry.key)
                    )),
                    true if output.is_null() => output.must_be("a value"),
                    true => Some((
                        output.key.to_owned(),
                        Shareable::invented(&output.node.to_typed_json())?,
                    )),
                }
            };
            let values = entry.entries().into_iter().filter_map(value).collect();
            (producer, values)
        };
        Self(field.entries().into_iter().map(of_producer).collect())
    }

    /// Those under the producer's own name come last, and so count over a pattern's.
    pub fn of(&self, producer: &str) -> impl Iterator<Item = (&String, &Shareable)> {
        let mut matching =
            Vec::from_iter(self.0.iter().filter(|(pattern, _)| pattern.matches(producer)));
        matching.sort_by_key(|(pattern, _)| pattern.is_literal());
        matching.into_iter().flat_map(|(_, values)| values)
    }
}

impl Policy {
    /// A producer that discovery may yet find, with the settings that it would have.
    pub fn awaited(&self, name: &str) -> Option<Producer> {
        self.families
            .iter()
            .find(|family| family.may_name(name))
            .map(|family| family.entry.named(name))
    }
}
