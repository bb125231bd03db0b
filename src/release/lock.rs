//! Terraform's lock on a state, and what it says about that state.

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// No CI job runs longer, so an older lock was left by one that was killed.
const ABANDONED_AFTER: SignedDuration = SignedDuration::from_hours(6);
/// Stores keep times in whole seconds.
const CLOCK_RESOLUTION: SignedDuration = SignedDuration::from_secs(2);
const MAX_FIELD_CHARS: usize = 200;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Lock {
    /// What `terraform force-unlock` takes.
    pub id: Option<String>,
    pub who: Option<String>,
    pub operation: Option<String>,
    pub created: Option<Timestamp>,
    /// When the lock was stored, by the clock that also dates the state.
    #[serde(skip)]
    stored_at: Option<Timestamp>,
    /// For a backend whose locks have neither id nor time: the run or session that holds this one.
    #[serde(skip)]
    holder: Option<String>,
    /// For a lock that has no time of its own, and can be forgotten.
    #[serde(skip)]
    first_seen: Option<Timestamp>,
}

impl Lock {
    /// Reads Terraform's lock document. A plan's lock is `None`, because a plan writes nothing.
    /// A document that cannot be read still locks.
    pub fn parse(document: &[u8], stored_at: Option<Timestamp>) -> Option<Self> {
        let document: serde_json::Value = serde_json::from_slice(document).unwrap_or_default();
        let field = |name: &str| {
            Some(document.get(name)?.as_str()?.chars().take(MAX_FIELD_CHARS).collect::<String>())
        };
        let operation = field("Operation");
        let created = field("Created").and_then(|text| text.parse().ok()).or(stored_at);
        (operation.as_deref() != Some("OperationTypePlan")).then(|| Self {
            id: field("ID"),
            who: field("Who"),
            operation,
            created,
            stored_at,
            holder: field("Holder"),
            first_seen: None,
        })
    }

    pub fn first_seen(self, at: Timestamp) -> Self {
        Self { first_seen: Some(at), ..self }
    }

    pub fn is_abandoned(&self, now: Timestamp) -> bool {
        self.created
            .or(self.first_seen)
            .is_some_and(|created| now.duration_since(created) >= ABANDONED_AFTER)
    }

    /// Whether a state was surely written before this lock was taken, and so is the finished work
    /// of an earlier run.
    pub fn came_after(&self, written_at: Option<Timestamp>) -> bool {
        let after = |locked: Option<Timestamp>| {
            locked
                .zip(written_at)
                .is_some_and(|(locked, written)| locked.duration_since(written) > CLOCK_RESOLUTION)
        };
        after(self.stored_at) && after(self.created)
    }

    /// Whether a state was surely written under this lock. `created` cannot show that: a run that
    /// queues for a lock keeps the time of its first try.
    pub fn came_before(&self, written_at: Option<Timestamp>) -> bool {
        self.stored_at.zip(written_at).is_some_and(|(locked, written)| {
            // No run ends and gives way to the next within one tick of a clock that counts fractions.
            locked < written || (locked == written && locked.subsec_nanosecond() != 0)
        })
    }

    pub(super) fn taken_at(&self) -> Option<Timestamp> {
        self.stored_at.or(self.created)
    }

    /// The same for as long as one run holds the lock, and for no other run.
    pub fn identity(&self) -> Option<String> {
        let Self { id, created, holder, .. } = self;
        let is_known = id.is_some() || created.is_some() || holder.is_some();
        is_known.then(|| crate::digest::of(serde_json::json!([id, created, holder]).to_string()))
    }

    /// The lock as the store keeps it, so that a stored hold equals a fresh one.
    pub(super) fn recorded(&self) -> Self {
        Self { stored_at: None, holder: None, first_seen: None, ..self.clone() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_lock_with_no_time_ages_from_when_it_was_first_seen() {
        let (lock, seen) = (Lock::parse(b"{}", None).unwrap(), Timestamp::UNIX_EPOCH);
        assert!(!lock.is_abandoned(seen + ABANDONED_AFTER));
        let lock = lock.first_seen(seen);
        assert!(
            !lock.is_abandoned(seen)
                && lock.is_abandoned(seen + ABANDONED_AFTER)
                && lock.identity().is_none()
        );
    }
}
