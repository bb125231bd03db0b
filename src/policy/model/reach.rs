//! What grants reach, judged from the policy alone: with patterns in place of the names that only
//! states know.

use std::collections::BTreeSet;

use super::{Consumer, Policy, Producer};
use crate::pattern::{Pattern, Patterns};
use crate::policy::syntax::Template;

impl Policy {
    /// The entries that may define a producer with this name, or with a name that fits this
    /// pattern. Each comes with the names that it stands for, and again for each part of them that
    /// withholds something else.
    pub fn entries_for(&self, names: &Pattern) -> Vec<(Pattern, &Producer)> {
        if let Some(producer) = self.producers.get(names.as_str()) {
            return vec![(names.clone(), producer)];
        }
        let explicit = self.producers.iter().filter(|(name, _)| names.matches(name));
        let explicit = explicit.map(|(name, producer)| (Pattern::new(name), producer.as_ref()));
        let parts = self.families.iter().flat_map(|family| {
            // Unlike a star, a placeholder stands for one character at least.
            let shortest = family.name.literal_length() + family.name.placeholders().len();
            let (entry, common) = (&family.entry, names.common(&family.entry.names()));
            let parts = common.into_iter().flat_map(|names| entry.parts_of(&names));
            parts
                .filter(move |part| !part.is_literal() || part.as_str().len() >= shortest)
                .map(move |part| (part, entry))
        });
        explicit.chain(parts).collect()
    }
}

impl Producer {
    /// Its name, or for an entry with placeholders a pattern that matches every member's.
    pub fn names(&self) -> Pattern {
        Pattern::new(Template::parse(&self.name).fill(|_| "*"))
    }

    /// These names, and those among them for which an override gives `withhold`.
    pub fn parts_of(&self, names: &Pattern) -> BTreeSet<Pattern> {
        let overrides = self.overrides.iter().filter(|one| one.settings.withhold.is_some());
        overrides.flat_map(|one| one.names.common(names)).chain([names.clone()]).collect()
    }

    /// What members with these names withhold, apart from those in a narrower part.
    pub fn withheld_by(&self, names: &Pattern) -> &Patterns {
        let mut overrides = self.overrides.iter().rev().filter(|one| one.names.covers(names));
        overrides.find_map(|one| one.settings.withhold.as_ref()).unwrap_or(&self.rules.withhold)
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
