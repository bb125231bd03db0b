//! What grants reach, judged from the policy alone: with patterns in place of the names that only
//! states know.

use super::{Consumer, Policy, Producer};
use crate::pattern::{Pattern, Patterns};
use crate::policy::syntax::Template;

impl Policy {
    /// The entries that may define a producer with this name, or with a name that fits this
    /// pattern. Each comes with the names that it stands for.
    pub fn entries_for(&self, names: &Pattern) -> Vec<(Pattern, &Producer)> {
        if let Some(producer) = self.producers.get(names.as_str()) {
            return vec![(names.clone(), producer)];
        }
        let explicit = self.producers.iter().filter(|(name, _)| names.matches(name));
        let explicit = explicit.map(|(name, producer)| (Pattern::new(name), producer.as_ref()));
        let families = self.families.iter().filter(|family| family.entry.names().overlaps(names));
        explicit
            .chain(families.map(|family| (names.narrower(&family.entry.names()), &family.entry)))
            .collect()
    }
}

impl Producer {
    /// Its name, or for an entry with placeholders a pattern that matches every member's.
    pub fn names(&self) -> Pattern {
        Pattern::new(Template::parse(&self.name).fill(|_| "*"))
    }
}

impl Consumer {
    /// The outputs that are granted of every one of these producers.
    pub fn granted_of_all(&self, producers: &Pattern) -> Patterns {
        self.granted_where(|granted| granted.covers(producers))
    }

    /// The outputs that are granted of at least one of these producers.
    pub fn granted_of_any(&self, producers: &Pattern) -> Patterns {
        self.granted_where(|granted| granted.overlaps(producers))
    }

    fn granted_where(&self, counts: impl Fn(&Pattern) -> bool) -> Patterns {
        let reads = self.reads.iter().filter(|(producers, _)| counts(producers));
        Patterns(reads.flat_map(|(_, outputs)| outputs.iter().cloned()).collect())
    }
}
