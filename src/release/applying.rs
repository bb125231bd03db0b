//! What can be known while an apply holds the lock: whether the release is the last finished state,
//! and whether the apply has stalled.

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use super::comparison::Comparison;
use super::gate::Gate;
use super::head::Origin;
use super::{Head, Lock};

/// An apply that ends well unlocks right after its last write.
const STALLED_AFTER: SignedDuration = SignedDuration::from_mins(2);

/// An unreleased state that was last seen under a lock. The store keeps this as JSON.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Snapshot {
    origin: Origin,
    /// Since when it has been both written and locked.
    since: Timestamp,
    /// Whether it was still locked minutes after that.
    has_stalled: bool,
    /// Whether an apply may have finished after the release's, and before this lock's began.
    may_follow_another: bool,
    /// The identity of the lock, if it has one.
    lock: Option<String>,
}

impl Head {
    /// Whether an apply that Outcrop has not released may have finished before the one in progress.
    pub fn may_be_behind(&self) -> bool {
        let is_applying = self.record.hold.as_ref().is_some_and(|hold| hold.is_applying());
        is_applying
            && self.record.snapshot.as_ref().is_none_or(|snapshot| snapshot.may_follow_another)
    }

    /// Whether the release is on record as the last state that finished before this lock was taken.
    pub fn is_last_before(&self, lock: &Lock) -> bool {
        self.record.snapshot.as_ref().is_some_and(|snapshot| {
            !snapshot.may_follow_another
                && snapshot.lock.is_some()
                && snapshot.lock == lock.identity()
        })
    }
}

impl Gate<'_> {
    pub(super) fn snapshot(&self, compared: &Comparison, lock: &Lock) -> Snapshot {
        let before = self.known_snapshot(compared);
        let locked_and_written = compared.candidate.written_at.zip(lock.taken_at());
        let since = match (before, locked_and_written) {
            (Some(before), _) => before.since,
            (None, Some((written, locked))) => written.max(locked).min(self.now),
            (None, None) => self.now,
        };
        let identity = lock.identity();
        let is_last = self.head.is_last_before(lock)
            || (identity.is_some() && self.last_finished_before == identity.as_deref())
            || self.serials_leave_no_room(compared, lock);
        Snapshot {
            origin: compared.origin.clone(),
            since,
            has_stalled: lock.is_abandoned(self.now)
                || self.now.duration_since(since) >= STALLED_AFTER,
            may_follow_another: !is_last,
            lock: identity,
        }
    }

    /// The snapshot of a stalled apply, if that apply has lost the lock.
    pub(super) fn interrupted(&self, lock: Option<&Lock>) -> Option<Origin> {
        let snapshot = self.head.record.snapshot.as_ref()?;
        (snapshot.has_stalled && snapshot.lock != lock.and_then(Lock::identity))
            .then(|| snapshot.origin.clone())
    }

    /// Whether this is the last thing that a stalled apply wrote.
    pub(super) fn has_stalled(&self, compared: &Comparison) -> bool {
        self.known_snapshot(compared).is_some_and(|snapshot| snapshot.has_stalled)
    }

    fn known_snapshot(&self, compared: &Comparison) -> Option<&Snapshot> {
        self.head.record.snapshot.as_ref().filter(|snapshot| snapshot.origin == compared.origin)
    }

    /// There has been one write since the accepted state. Either this lock's apply made it, or it
    /// changed no value, and then it does not matter whose it was.
    fn serials_leave_no_room(&self, compared: &Comparison, lock: &Lock) -> bool {
        let is_next = self
            .head
            .accepted_origin()
            .is_some_and(|accepted| compared.origin.is_next_after(accepted));
        is_next && (lock.came_before(compared.candidate.written_at) || !compared.changes_values())
    }
}
