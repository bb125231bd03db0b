//! All that is known of a producer, and a step from one such head to the next.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::applying::Snapshot;
use super::{Event, Hold, Lock, Release, Uptake};
use crate::guard::{Findings, Outputs, Reason, Screened};

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Head {
    /// Rises with every change, and a change commits only onto the counter that it started from. It
    /// follows the clock, so a counter that a database has lost is never given to another head.
    pub counter: u64,
    pub release: Option<Arc<Release>>,
    pub record: Record,
}

/// The store keeps this as JSON, so a new field needs a default.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Record {
    /// The last candidate that passed the gate.
    pub accepted: Option<Accepted>,
    pub hold: Option<Hold>,
    /// The id of the hold that was approved last.
    pub last_approval: Option<String>,
    /// The latest withdrawal of each output that ever had one.
    pub withdrawn: BTreeMap<String, Withdrawal>,
    /// Outputs that only earlier releases have values for.
    pub retired: BTreeSet<String>,
    /// The leak guard's, for the accepted candidate and for those held or in doubt since.
    pub findings: Findings,
    pub snapshot: Option<Snapshot>,
    /// The last snapshot of a stalled apply whose lock has gone. Later applies may have written over it.
    pub interrupted: Option<Origin>,
    /// The held state, if its pipeline has confirmed it.
    pub confirmed: Option<Origin>,
    /// Whether a pipeline has confirmed a state that Outcrop could not get at.
    pub has_missed_confirmation: bool,
    /// Digests of the accepted state's tainted resources. `None` if they are not known.
    pub taints: Option<BTreeSet<String>>,
    /// Those of them that came with a release, as they do when an apply fails.
    pub new_taints: BTreeSet<String>,
    /// As the policy said when a state was last accepted. It outlasts the producer's entry.
    pub is_ephemeral: bool,
    /// Earlier releases are those of an ephemeral producer's earlier life, and are not served.
    pub oldest_release: u64,
    /// When that life ended, for as long as its releases are still stored.
    pub ended_at: Option<Timestamp>,
    /// The counter of the head that brought the newest release, which is about its time in microseconds.
    pub released_in: u64,
    /// The same for release 1. It tells the lives of a name apart, when their numbers begin again.
    pub first_released_in: u64,
    #[serde(skip_serializing_if = "Uptake::is_blank")]
    pub uptake: Uptake,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Accepted {
    pub origin: Origin,
    /// The source's version. `None` forces a full reread.
    pub version: Option<String>,
    /// A digest of the producer's policy, and the Outcrop version, that read it.
    #[serde(rename = "entry")]
    pub policy_digest: String,
    pub written_at: Option<Timestamp>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Origin {
    pub location: String,
    /// `None` if there was no state.
    pub state: Option<StateId>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct StateId {
    pub lineage: String,
    pub serial: u64,
}

impl Origin {
    pub fn of(location: String, state: Option<&Screened>) -> Self {
        let id =
            |state: &Screened| StateId { lineage: state.lineage.clone(), serial: state.serial };
        Self { location, state: state.map(id) }
    }

    /// Whether exactly one write lies between the two.
    pub(super) fn is_next_after(&self, earlier: &Self) -> bool {
        let is_next = |now: &StateId| match &earlier.state {
            Some(before) => {
                now.lineage == before.lineage && now.serial.checked_sub(1) == Some(before.serial)
            }
            None => now.serial <= 1,
        };
        self.location == earlier.location && self.state.as_ref().is_some_and(is_next)
    }

    pub fn is_before(&self, other: &Self) -> bool {
        let states = self.state.as_ref().zip(other.state.as_ref());
        states.is_some_and(|(one, other)| one.lineage == other.lineage && one.serial < other.serial)
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Withdrawal {
    pub reason: Reason,
    pub at: Timestamp,
    /// The head counter that it advanced to. Mirrors note how far they have erased.
    pub counter: u64,
    /// No release up to this one shows the output. Zero if version 0.1.0 withdrew it.
    #[serde(default)]
    pub last_release: u64,
    pub acknowledged: bool,
}

/// What a check found at the source.
#[derive(Debug, Clone, Default)]
pub struct Candidate {
    pub version: Option<String>,
    pub written_at: Option<Timestamp>,
    /// `None` if there is no state.
    pub state: Option<Screened>,
    pub uptake: Uptake,
}

/// A step for the store to commit in one transaction.
#[derive(Debug)]
pub struct Change {
    /// The counter of the head that it was decided for.
    pub onto: u64,
    pub head: Head,
    pub publication: Publication,
    /// Outputs to erase from every release.
    pub erased: BTreeMap<String, Reason>,
    /// Whether a `deprecated` message leaves the record, perhaps because it holds a secret.
    pub drops_notice: bool,
    pub events: Vec<Event>,
}

impl Change {
    /// Whether the database's files need scrubbing afterwards.
    pub fn erases(&self) -> bool {
        !self.erased.is_empty() || self.drops_notice
    }

    /// Whether it erases an output that the candidate shares. The gate then does nothing else.
    pub fn contradicts(&self, candidate: &Candidate) -> bool {
        let shares = |state: &Screened| {
            self.erased.keys().any(|name| state.outputs.shared().contains_key(name))
        };
        candidate.state.as_ref().is_some_and(shares)
    }

    /// Whether it only notes which version was read, and so changes no answer.
    pub fn is_bookkeeping(&self) -> bool {
        self.publication == Publication::None
            && self.events.is_empty()
            && self.head.record.hold.is_none()
            && !self.erases()
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Publication {
    None,
    /// The same values, with another list of withheld names.
    Amended,
    /// A new release that triggers announce.
    Announced,
    /// A new release that comes from a first candidate or a policy edit.
    Quiet,
}

/// How far a confirmed producer's last release can be trusted.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Standing<'a> {
    Current,
    Applying,
    Held(&'a Hold),
}

impl Head {
    pub fn number(&self) -> Option<u64> {
        self.release.as_ref().map(|release| release.number)
    }

    pub fn outputs(&self) -> Option<&Outputs> {
        self.release.as_ref().map(|release| &release.outputs)
    }

    /// Whether any release, past or present, has a value.
    pub fn has_values(&self) -> bool {
        self.outputs().is_some_and(|outputs| !outputs.shared().is_empty())
            || !self.record.retired.is_empty()
    }

    pub fn accepted_origin(&self) -> Option<&Origin> {
        self.record.accepted.as_ref().map(|accepted| &accepted.origin)
    }

    pub fn was_screened_under(&self, policy_digest: &str) -> bool {
        self.record
            .accepted
            .as_ref()
            .is_some_and(|accepted| accepted.policy_digest == policy_digest)
    }

    pub fn has_no_state(&self) -> bool {
        self.accepted_origin().is_some_and(|origin| origin.state.is_none())
    }

    /// Whether it has a state, and no state has ever had an output.
    pub fn has_no_outputs(&self) -> bool {
        self.release.is_none() && self.record.accepted.is_some() && !self.has_no_state()
    }

    /// Whether a candidate has surely passed the gate between an earlier head and this one.
    pub fn has_accepted_since(&self, earlier: &Self) -> bool {
        self.counter > earlier.counter
            && self.record.hold.is_none()
            && (earlier.record.hold.is_some()
                || self.accepted_origin() != earlier.accepted_origin())
    }

    pub fn standing(&self, lock: Option<&Lock>, now: Timestamp) -> Standing<'_> {
        match &self.record.hold {
            Some(hold) if hold.blocks_reads() => Standing::Held(hold),
            Some(_) => Standing::Applying,
            None if lock.is_some_and(|lock| !lock.is_abandoned(now)) => Standing::Applying,
            None => Standing::Current,
        }
    }

    /// The version that need not be read again, if the source still has it.
    pub fn settled_version(&self, policy_digest: &str) -> Option<&str> {
        let accepted = self.record.accepted.as_ref().filter(|_| self.record.hold.is_none())?;
        accepted.version.as_deref().filter(|_| accepted.policy_digest == policy_digest)
    }
}
