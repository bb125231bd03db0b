//! A change that is not merged yet, as the plans that it has led to. It is no release.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Changes, Head, breakage};
use crate::guard::{Outputs, Rules};
use crate::state::plan::Counts;

pub struct Preview {
    pub id: String,
    pub expires_at: Timestamp,
    pub stages: Vec<Stage>,
}

/// One plan.
pub struct Stage {
    /// Empty for the plan that the preview began with.
    pub consumer: String,
    /// The producer whose state it is of. Empty if there is none.
    pub stack: String,
    pub made_at: Timestamp,
    pub summary: Summary,
}

/// The store keeps this as JSON.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Summary {
    /// `None` if planning failed.
    pub counts: Option<Counts>,
    pub shared: BTreeSet<String>,
    pub unknown: BTreeSet<String>,
    /// The outputs that differ from the release, each with how it could break a reader, if it could.
    pub changed: BTreeMap<String, Option<String>>,
}

impl Preview {
    pub fn producer(&self) -> &str {
        self.stages.iter().find(|stage| stage.consumer.is_empty()).map_or("", |stage| &stage.stack)
    }

    /// The newest plan of this producer, unless that has failed.
    pub fn stage_of(&self, producer: &str) -> Option<&Stage> {
        self.stages
            .iter()
            .filter(|stage| stage.stack == producer)
            .max_by_key(|stage| stage.made_at)
            .filter(|stage| stage.summary.counts.is_some())
    }
}

impl Summary {
    /// Takes out of the planned outputs what the server knows to be secret, and completes what is unknown.
    pub fn of(
        planned: &mut Outputs,
        mut unknown: BTreeSet<String>,
        counts: Counts,
        head: &Head,
        rules: &Rules,
    ) -> Self {
        let released = head.outputs().cloned().unwrap_or_default();
        for (name, value) in planned.shared().clone() {
            match head.forbids(rules, &name) {
                Some(reason) => planned.note_withheld(&name, reason),
                None if unknown.contains(&name) => value
                    .completed(released.shared().get(&name))
                    .into_iter()
                    .for_each(|it| planned.stand_in(&name, it)),
                None => {}
            }
        }
        unknown.retain(|name| planned.shared().contains_key(name));
        let changes = Changes::between(released.shared(), planned.shared());
        let breaks = |name: &str| match (released.shared().get(name)?, planned.shared().get(name)) {
            (before, Some(after)) => breakage(before, after, unknown.contains(name)),
            (_, None) => Some(if planned.has(name) { "is withheld" } else { "is removed" }.into()),
        };
        let changed = changes
            .names()
            .chain(unknown.iter().map(String::as_str))
            .map(|name| (name.to_owned(), breaks(name)))
            .collect();
        Self {
            counts: Some(counts),
            shared: planned.shared().keys().cloned().collect(),
            changed,
            unknown,
        }
    }
}
