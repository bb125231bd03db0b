//! Which release of each of its producers a stack has applied. Only these verdicts are kept of its inputs.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::Head;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Uptake {
    /// The consumers that `produce` the stack. Others would need its state to be read again.
    pub writers: Vec<String>,
    pub written_at: Option<Timestamp>,
    /// By producer.
    pub applied: BTreeMap<String, Applied>,
    /// Producers of which no release had the recorded values, with the newest that there was.
    pub unmatched: BTreeMap<String, u64>,
    /// Whether the last apply failed, so that the verdicts are those before it.
    pub has_failed: bool,
    /// The same for a state that was locked, and may be a snapshot.
    pub is_unfinished: bool,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Applied {
    /// Zero if no release has the recorded values.
    pub release: u64,
    /// See [`super::head::Record::first_released_in`].
    pub life: u64,
    /// `None` for all that it is granted.
    pub outputs: Option<BTreeSet<String>>,
    /// From a read and a later write, since the state records nothing.
    pub is_inferred: bool,
    pub at: Option<Timestamp>,
    /// The release that the stack had applied before, and its own newest release when it moved on from that.
    pub previous: u64,
    pub after: u64,
}

impl Uptake {
    pub fn is_blank(&self) -> bool {
        *self == Self::default()
    }

    /// Whether the state shows what it has read. If so, it is taken to have read nothing else.
    pub fn has_records(&self) -> bool {
        self.applied.values().any(|it| !it.is_inferred)
    }

    /// As it is kept once its state is accepted onto this head.
    pub(super) fn onto(&self, head: &Head, is_locked: bool) -> Self {
        let (before, after) = (&head.record.uptake, head.number().unwrap_or(0));
        let follow = |(producer, now): (&String, &Applied)| {
            let (previous, after, at) =
                match before.applied.get(producer).filter(|it| it.life == now.life) {
                    Some(old) if old.release == now.release => (old.previous, old.after, old.at),
                    Some(old) => (old.release, after, now.at),
                    None if before.writers != self.writers => (now.release, after, now.at),
                    None => (now.release.saturating_sub(1), after, now.at),
                };
            (producer.clone(), Applied { previous, after, at, ..now.clone() })
        };
        let applied = self.applied.iter().map(follow).collect();
        let is_unfinished = is_locked && !self.has_failed && applied != before.applied;
        let applied =
            if is_unfinished || self.has_failed { before.applied.clone() } else { applied };
        Self { applied, is_unfinished, ..self.clone() }
    }

    /// The changes that the stack took up, or failed to, since its own release `from`: each producer with
    /// the release that it came from.
    pub fn causes_since(&self, from: u64) -> impl Iterator<Item = (&str, u64)> {
        self.applied.iter().filter_map(move |(producer, it)| {
            match it.after >= from && it.previous < it.release {
                true => Some((producer.as_str(), it.previous)),
                false => self.has_failed.then_some((producer.as_str(), it.release)),
            }
        })
    }
}
