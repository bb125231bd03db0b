//! Decides what a candidate does to a producer: withdraw, hold or release. Each function gives
//! `None` when there is nothing to change, so repeating a check is free.

use std::collections::BTreeSet;
use std::sync::Arc;

use jiff::Timestamp;
use serde_json::{Value, json};

use super::comparison::Comparison;
use super::head::Accepted;
use super::{
    Candidate, Change, Changes, Event, EventKind, Head, Hold, HoldKind, Lock, Publication, Release,
    Secrets,
};
use crate::guard::{Outputs, Rules};

/// A producer's head, and what the policy says about it now.
pub struct Gate<'a> {
    pub producer: &'a str,
    pub head: &'a Head,
    /// For the head after a change. See [`Head::counter`].
    pub next_counter: u64,
    pub location: &'a str,
    /// See [`Accepted::policy_digest`].
    pub policy_digest: &'a str,
    pub rules: &'a Rules,
    pub holds: &'a [HoldKind],
    pub is_ephemeral: bool,
    pub is_granted_by_name: &'a dyn Fn(&str) -> bool,
    /// Whether the state is known not to have existed before it was first read.
    pub appeared: bool,
    /// Secrets that have been seen, and whose withdrawal has not been committed yet.
    pub seen_secrets: &'a Secrets,
    /// The identity of a lock before which the accepted state is known to be the last that finished.
    pub last_finished_before: Option<&'a str>,
    pub now: Timestamp,
}

/// Somebody's word that a state may be released.
pub enum Consent {
    Approval {
        hold_id: String,
        operator: String,
    },
    /// The producer's pipeline says that its apply has ended well.
    Confirmation,
}

impl Gate<'_> {
    /// Withdraws and does nothing else: for a policy edit, and for a candidate that is in doubt.
    pub fn withdraw(&self, candidate: Option<&Candidate>) -> Option<Change> {
        // A first candidate has nothing to withdraw, and a commit would make the next one announced.
        self.finish(self.withdrawals(candidate.filter(|_| self.head.counter > 0)))
    }

    pub fn decide(
        &self,
        candidate: &Candidate,
        lock: Option<&Lock>,
        consent: Option<&Consent>,
    ) -> Option<Change> {
        let mut change = self.withdrawals(Some(candidate));
        let nothing = Outputs::default();
        let compared = Comparison::new(self, candidate, &nothing);
        if change.contradicts(candidate) {
            // One step must not both erase an output and release it. The next attempt decides.
            return self.finish(change);
        }
        let lock = lock.filter(|lock| !lock.came_after(candidate.written_at));
        let is_confirming = matches!(consent, Some(Consent::Confirmation));
        let is_confirmed =
            is_confirming || self.head.record.confirmed.as_ref() == Some(&compared.origin);
        match (self.hold(&compared, lock, is_confirmed), consent) {
            (None, _) => {
                if let Some(ended) = &self.head.record.hold {
                    self.note(&mut change, EventKind::HoldEnded, json!({"reasons": ended.reasons}));
                }
                self.accept(&mut change, compared, lock);
            }
            // No operator can know what the rest of a running apply will do.
            (Some(hold), Some(Consent::Approval { hold_id, operator }))
                if *hold_id == hold.id && !hold.is_applying() =>
            {
                let details =
                    json!({"hold": hold.id, "reasons": hold.reasons, "operator": operator});
                self.note(&mut change, EventKind::Approval, details);
                change.head.record.last_approval = Some(hold.id);
                self.accept(&mut change, compared, lock);
            }
            (Some(hold), _) => {
                if let Some(origin) = self.interrupted(lock) {
                    change.head.record.interrupted = Some(origin);
                }
                if let Some(lock) = lock {
                    change.head.record.snapshot = Some(self.snapshot(&compared, lock));
                }
                let is_applying = hold.is_applying();
                self.keep_back(&mut change, hold);
                if is_confirming && is_applying {
                    // What the pipeline vouches for may lie under the next apply's snapshot.
                    change.head.record.has_missed_confirmation |= change.head.may_be_behind();
                } else if is_confirming {
                    change.head.record.confirmed = Some(compared.origin);
                }
            }
        }
        self.finish(change)
    }

    /// Records that an operator knows of a withdrawal, and accepts views that lack the output.
    pub fn acknowledge(&self, output: &str, operator: &str) -> Option<Change> {
        let mut change = self.withdrawals(None);
        change.head.record.withdrawn.get_mut(output)?.acknowledged = true;
        let details = json!({"output": output, "operator": operator});
        self.note(&mut change, EventKind::Acknowledgement, details);
        self.finish(change)
    }

    /// Whether Outcrop is meeting a state that was there before it looked.
    pub(super) fn is_first_sight(&self) -> bool {
        self.head.counter == 0 && !self.appeared
    }

    pub(super) fn withdrawals(&self, candidate: Option<&Candidate>) -> Change {
        let state = candidate.and_then(|candidate| candidate.state.as_ref());
        let found = state.map(|state| state.outputs.withheld());
        let erased = self
            .head
            .to_withdraw(self.rules, &Vec::from_iter(found.into_iter().chain([self.seen_secrets])));
        let mut change = Change {
            onto: self.head.counter,
            head: Head {
                counter: self.next_counter,
                ..self.head.without(&erased, self.next_counter, self.now)
            },
            publication: Publication::None,
            erased: erased.clone(),
            drops_notice: false,
            events: Vec::new(),
        };
        if let Some(state) = state {
            change.head.record.findings.include(&state.findings);
        }
        for (output, reason) in erased {
            self.note(
                &mut change,
                EventKind::Withdrawal,
                json!({"output": output, "reason": reason}),
            );
        }
        change
    }

    fn keep_back(&self, change: &mut Change, hold: Hold) {
        let is_as_before =
            |before: &Hold| before.reasons == hold.reasons && before.confirm_by == hold.confirm_by;
        if !self.head.record.hold.as_ref().is_some_and(is_as_before) {
            let mut details = json!({"hold": hold.id, "reasons": hold.reasons, "lock": hold.lock});
            if let Some(due) = hold.confirm_by {
                details["confirm_by"] = json!(due);
            }
            self.note(change, EventKind::Hold, details);
        }
        change.head.record.hold = Some(hold);
    }

    fn accept(&self, change: &mut Change, compared: Comparison, lock: Option<&Lock>) {
        self.note_taints(change, &compared);
        let is_first = self.head.release.is_none() && !compared.outputs.is_empty();
        if is_first || !compared.changes.is_empty() {
            self.publish(change, &compared);
        } else if let Some(release) = &mut change.head.release
            && release.outputs != *compared.outputs
        {
            change.publication = Publication::Amended;
            Arc::make_mut(release).outputs = compared.outputs.clone();
        }
        self.note_end_of_life(change, &compared);
        let record = &mut change.head.record;
        (record.hold, record.snapshot, record.interrupted, record.confirmed) =
            (None, None, None, None);
        record.has_missed_confirmation = false;
        record.uptake = compared
            .candidate
            .uptake
            .onto(self.head, lock.is_some_and(|lock| !lock.is_abandoned(self.now)));
        record.findings = match &compared.candidate.state {
            Some(state) => state.findings.clone(),
            None => self.head.record.findings.without_state(),
        };
        record.accepted = Some(Accepted {
            origin: compared.origin,
            version: compared.candidate.version.clone(),
            policy_digest: self.policy_digest.to_owned(),
            written_at: compared.candidate.written_at,
        });
    }

    fn publish(&self, change: &mut Change, compared: &Comparison) {
        let is_policy_edit =
            compared.is_accepted_state && !self.head.was_screened_under(self.policy_digest);
        let is_quiet = self.is_first_sight() || is_policy_edit;
        change.publication = if is_quiet { Publication::Quiet } else { Publication::Announced };
        let (number, outputs) = (self.head.number().unwrap_or(0) + 1, compared.outputs.clone());
        change.head.release = Some(Arc::new(Release { number, published_at: self.now, outputs }));

        change.head.record.released_in = self.next_counter;
        if number == 1 {
            change.head.record.first_released_in = self.next_counter;
        }

        let Changes { added, changed, removed } = &compared.changes;
        let retired = &mut change.head.record.retired;
        retired.retain(|name| !compared.outputs.shared().contains_key(name));
        retired.extend(removed.iter().filter(|name| !change.erased.contains_key(*name)).cloned());
        let serial = compared.origin.state.as_ref().map(|state| state.serial);
        let mut details = json!({"release": number, "serial": serial, "added": added, "changed": changed, "removed": removed});
        if let count @ 1.. = change.head.record.new_taints.len() {
            details["newly_tainted"] = json!(count);
        }
        self.note(change, EventKind::Release, details);
    }

    /// A taint that came with a change of values is reported for as long as it lasts.
    fn note_taints(&self, change: &mut Change, compared: &Comparison) {
        let record = &mut change.head.record;
        let now: BTreeSet<_> =
            compared.candidate.state.iter().flat_map(|state| state.taints.clone()).collect();
        record.new_taints.retain(|taint| now.contains(taint));
        if let Some(before) = record.taints.as_ref().filter(|_| compared.changes_values()) {
            record.new_taints.extend(now.difference(before).cloned());
        }
        record.taints = Some(now);
    }

    fn note(&self, change: &mut Change, kind: EventKind, details: Value) {
        let producer = Some(self.producer.to_owned());
        change.events.push(Event { at: self.now, kind, producer, details });
    }

    pub(super) fn finish(&self, mut change: Change) -> Option<Change> {
        change.drops_notice =
            self.head.record.findings.loses_notice_in(&change.head.record.findings);
        (change.head.record != self.head.record || change.publication != Publication::None)
            .then_some(change)
    }
}
