//! An ephemeral producer's lives. One ends when its state goes or is replaced, and its releases are
//! then hidden at once, and deleted when triggers no longer need them.

use jiff::{SignedDuration, Timestamp};

use super::comparison::Comparison;
use super::gate::Gate;
use super::head::{Accepted, Record};
use super::{Change, Head, Origin};
use crate::guard::Reason;

/// How long an ended life's releases are kept for a trigger that has yet to announce their removal.
const PATIENCE_FOR_TRIGGERS: SignedDuration = SignedDuration::from_hours(1);

impl Gate<'_> {
    pub(super) fn note_end_of_life(&self, change: &mut Change, compared: &Comparison) {
        let before = self.head.accepted_origin().and_then(|origin| origin.state.as_ref());
        let has_ended = compared
            .origin
            .state
            .as_ref()
            .is_none_or(|now| before.is_some_and(|before| before.lineage != now.lineage));
        let (number, record) = (change.head.number().unwrap_or(0), &mut change.head.record);
        record.is_ephemeral = self.is_ephemeral;
        if self.is_ephemeral && has_ended && number > record.oldest_release {
            (record.oldest_release, record.ended_at) = (number, Some(self.now));
        }
    }

    /// Records that the releases before this one have been deleted.
    pub fn note_deleted_before(&self, release: u64) -> Option<Change> {
        let mut change = self.withdrawals(None);
        let is_only_release = change.head.number() == Some(release);
        let record =
            Some(&mut change.head.record).filter(|record| record.oldest_release == release)?;
        record.ended_at = None;
        if is_only_release {
            record.retired.clear();
        }
        self.finish(change)
    }
}

impl Head {
    /// Stands in for one that has been cleared away.
    pub fn destroyed() -> Self {
        let origin = Origin::of(String::new(), None);
        let accepted =
            Accepted { origin, version: None, policy_digest: String::new(), written_at: None };
        let record = Record { accepted: Some(accepted), is_ephemeral: true, ..Record::default() };
        Self { record, ..Self::default() }
    }

    /// Whether it is an ephemeral producer that has been destroyed.
    pub fn is_destroyed(&self) -> bool {
        self.record.is_ephemeral && self.has_no_state()
    }

    /// A preview's secret may well outlive it, so the advice to rotate that must too.
    pub fn awaits_acknowledgement(&self) -> bool {
        self.record.withdrawn.values().any(|it| !it.acknowledged && it.reason != Reason::Policy)
    }

    pub fn waits_for_triggers(&self, now: Timestamp) -> bool {
        self.record.ended_at.is_some_and(|at| now.duration_since(at) < PATIENCE_FOR_TRIGGERS)
    }
}
