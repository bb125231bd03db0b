//! Decides what a candidate does to a producer: withdraw, hold or release. Each function gives
//! `None` when there is nothing to change, so repeating a check is free.

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::Timestamp;
use serde_json::{Value, json};

use super::head::{Accepted, Origin, StateId};
use super::{
    Candidate, Change, Changes, Event, EventKind, Head, Hold, HoldKind, Lock, Publication, Release,
    Withdrawal,
};
use crate::guard::{Outputs, Reason, Rules};

/// A producer's head, and what the policy says about it now.
pub struct Gate<'a> {
    pub producer: &'a str,
    pub head: &'a Head,
    pub location: &'a str,
    /// See [`Accepted::policy_digest`].
    pub policy_digest: &'a str,
    pub rules: &'a Rules,
    pub holds: &'a [HoldKind],
    pub is_granted_by_name: &'a dyn Fn(&str) -> bool,
    /// Whether the state is known not to have existed before it was first read.
    pub appeared: bool,
    pub now: Timestamp,
}

pub struct Approval {
    pub hold_id: String,
    pub operator: String,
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
        approval: Option<&Approval>,
    ) -> Option<Change> {
        let mut change = self.withdrawals(Some(candidate));
        let nothing = Outputs::default();
        let compared = Comparison::new(self, candidate, &nothing);
        let lock = lock.filter(|lock| !lock.came_after(candidate.written_at));
        match (self.hold(&compared, lock), approval) {
            (None, _) => {
                if let Some(ended) = &self.head.record.hold {
                    self.note(&mut change, EventKind::HoldEnded, json!({"reasons": ended.reasons}));
                }
                self.accept(&mut change, compared);
            }
            (Some(hold), Some(approval)) if approval.hold_id == hold.id => {
                let details = json!({"hold": hold.id, "reasons": hold.reasons, "operator": approval.operator});
                self.note(&mut change, EventKind::Approval, details);
                change.head.record.last_approval = Some(hold.id);
                self.accept(&mut change, compared);
            }
            (Some(hold), _) => {
                if self
                    .head
                    .record
                    .hold
                    .as_ref()
                    .is_none_or(|before| before.reasons != hold.reasons)
                {
                    let details =
                        json!({"hold": hold.id, "reasons": hold.reasons, "lock": hold.lock});
                    self.note(&mut change, EventKind::Hold, details);
                }
                change.head.record.hold = Some(hold);
            }
        }
        self.finish(change)
    }

    /// Records that an operator knows of a withdrawal, and accepts views that lack the output.
    pub fn acknowledge(&self, output: &str, operator: &str) -> Option<Change> {
        let mut change = self.withdrawals(None);
        change.head.record.withdrawn.get_mut(output)?.acknowledged = true;
        self.note(
            &mut change,
            EventKind::Acknowledgement,
            json!({"output": output, "operator": operator}),
        );
        self.finish(change)
    }

    fn withdrawals(&self, candidate: Option<&Candidate>) -> Change {
        let found = candidate
            .and_then(|candidate| candidate.state.as_ref())
            .map(|state| state.outputs.withheld());
        let reason = |name: &String| {
            // A stricter policy must not wait for the source to be readable.
            let by_policy = || match self.rules.withhold.matches(name) {
                true => Some(Reason::Policy),
                false => (self.head.record.findings.condemns(name, self.rules))
                    .then_some(Reason::SuspectedSecret),
            };
            Some((
                name.clone(),
                found.and_then(|found| found.get(name).copied()).or_else(by_policy)?,
            ))
        };
        let released = self.head.outputs().into_iter().flat_map(|outputs| outputs.shared().keys());
        let erased: BTreeMap<_, _> =
            released.chain(&self.head.record.retired).filter_map(reason).collect();

        let head = Head { counter: self.head.counter + 1, ..self.head.clone() };
        let mut change = Change {
            head,
            publication: Publication::None,
            erased: erased.clone(),
            drops_notice: false,
            events: Vec::new(),
        };
        if let Some(state) = candidate.and_then(|candidate| candidate.state.as_ref()) {
            change.head.record.findings.include(&state.findings);
        }
        for (name, reason) in erased {
            self.note(
                &mut change,
                EventKind::Withdrawal,
                json!({"output": name, "reason": reason}),
            );
            let Head { counter, release, record } = &mut change.head;
            if let Some(release) = release {
                Arc::make_mut(release).outputs.withhold(&name, reason);
            }
            // The release no longer stands for the accepted version.
            if let Some(accepted) = &mut record.accepted {
                accepted.version = None;
            }
            record.retired.remove(&name);
            record.withdrawn.insert(
                name,
                Withdrawal { reason, at: self.now, counter: *counter, acknowledged: false },
            );
        }
        change
    }

    fn hold(&self, compared: &Comparison, lock: Option<&Lock>) -> Option<Hold> {
        if compared.is_accepted_state {
            return None;
        }
        let before = self.head.record.hold.as_ref();
        let reasons: Vec<_> = match lock {
            // A snapshot proves nothing, so it neither adds a reason nor ends one.
            Some(lock) if !lock.is_abandoned(self.now) => {
                let earlier = before
                    .iter()
                    .flat_map(|hold| &hold.reasons)
                    .filter(|kind| **kind != HoldKind::Applying);
                [HoldKind::Applying].into_iter().chain(earlier.copied()).collect()
            }
            _ => {
                let found = self.holds.iter().copied().filter(|kind| self.applies(*kind, compared));
                let mut reasons: Vec<_> = found.chain(lock.map(|_| HoldKind::StaleLock)).collect();
                reasons.sort();
                reasons.dedup();
                if reasons.contains(&HoldKind::Missing) {
                    reasons.retain(|kind| *kind != HoldKind::Emptied);
                }
                reasons
            }
        };
        if reasons.is_empty() {
            return None;
        }
        let identity =
            (self.producer, self.head.number(), &compared.origin, compared.outputs, &reasons);
        Some(Hold {
            id: format!(
                "{:.12}",
                crate::digest::of(serde_json::to_vec(&identity).unwrap_or_default())
            ),
            since: before
                .filter(|hold| hold.reasons == reasons)
                .map_or(self.now, |hold| hold.since),
            serial: compared.origin.state.as_ref().map(|state| state.serial),
            lock: lock.map(Lock::recorded),
            changes: compared.apart_from_withdrawals(),
            reasons,
        })
    }

    fn applies(&self, kind: HoldKind, compared: &Comparison) -> bool {
        // Until something is released there is nothing to protect.
        let accepted = self.head.release.as_ref().and(self.head.record.accepted.as_ref());
        let before = accepted.and_then(|accepted| accepted.origin.state.as_ref());
        let states = before.zip(compared.origin.state.as_ref());
        match kind {
            HoldKind::Applying | HoldKind::StaleLock => false,
            HoldKind::Missing => before.is_some() && compared.origin.state.is_none(),
            HoldKind::Emptied => !compared.released.is_empty() && compared.outputs.is_empty(),
            HoldKind::Lineage => states.is_some_and(|(before, now)| {
                before.lineage != now.lineage
                    || accepted.is_some_and(|accepted| accepted.origin.location != self.location)
            }),
            HoldKind::Rollback => states.is_some_and(|(before, now)| {
                before.lineage == now.lineage
                    && now.serial < before.serial
                    && !compared.apart_from_withdrawals().is_empty()
            }),
            HoldKind::Tainted => {
                compared.candidate.state.as_ref().is_some_and(|state| state.tainted)
            }
            HoldKind::Breaking => compared
                .changes
                .names()
                .any(|name| compared.breaks(name) && (self.is_granted_by_name)(name)),
        }
    }

    fn accept(&self, change: &mut Change, compared: Comparison) {
        let is_first = self.head.release.is_none() && !compared.outputs.is_empty();
        let outputs = || compared.outputs.clone();
        if is_first || !compared.changes.is_empty() {
            let same_policy = self
                .head
                .record
                .accepted
                .as_ref()
                .is_some_and(|accepted| accepted.policy_digest == self.policy_digest);
            let quiet = (self.head.counter == 0 && !self.appeared)
                || (compared.is_accepted_state && !same_policy);
            change.publication = if quiet { Publication::Quiet } else { Publication::Announced };
            let number = self.head.number().unwrap_or(0) + 1;
            change.head.release =
                Some(Arc::new(Release { number, published_at: self.now, outputs: outputs() }));

            let Changes { added, changed, removed } = &compared.changes;
            let retired = &mut change.head.record.retired;
            retired.retain(|name| !compared.outputs.shared().contains_key(name));
            retired
                .extend(removed.iter().filter(|name| !change.erased.contains_key(*name)).cloned());
            let serial = compared.origin.state.as_ref().map(|state| state.serial);
            let details = json!({"release": number, "serial": serial, "added": added, "changed": changed, "removed": removed});
            self.note(change, EventKind::Release, details);
        } else if let Some(release) = &mut change.head.release
            && release.outputs != *compared.outputs
        {
            change.publication = Publication::Amended;
            Arc::make_mut(release).outputs = outputs();
        }
        change.head.record.hold = None;
        change.head.record.findings = match &compared.candidate.state {
            Some(state) => state.findings.clone(),
            None => self.head.record.findings.without_state(),
        };
        change.head.record.accepted = Some(Accepted {
            origin: compared.origin,
            version: compared.candidate.version.clone(),
            policy_digest: self.policy_digest.to_owned(),
            written_at: compared.candidate.written_at,
        });
    }

    fn note(&self, change: &mut Change, kind: EventKind, details: Value) {
        change.events.push(Event {
            at: self.now,
            kind,
            producer: Some(self.producer.to_owned()),
            details,
        });
    }

    fn finish(&self, mut change: Change) -> Option<Change> {
        change.drops_notice =
            self.head.record.findings.loses_notice_in(&change.head.record.findings);
        (change.head.record != self.head.record || change.publication != Publication::None)
            .then_some(change)
    }
}

/// A candidate beside the current release.
struct Comparison<'a> {
    candidate: &'a Candidate,
    origin: Origin,
    released: &'a Outputs,
    outputs: &'a Outputs,
    changes: Changes,
    /// The state that has passed the gate already, perhaps screened by other rules.
    is_accepted_state: bool,
}

impl<'a> Comparison<'a> {
    fn new(gate: &Gate<'a>, candidate: &'a Candidate, nothing: &'a Outputs) -> Self {
        let state = candidate.state.as_ref();
        let id =
            state.map(|state| StateId { lineage: state.lineage.clone(), serial: state.serial });
        let origin = Origin { location: gate.location.to_owned(), state: id };
        let released = gate.head.outputs().unwrap_or(nothing);
        let outputs = state.map_or(nothing, |state| &state.outputs);
        let changes = Changes::between(released.shared(), outputs.shared());
        let is_accepted_state =
            gate.head.record.accepted.as_ref().is_some_and(|accepted| accepted.origin == origin)
                && changes.changed.is_empty()
                && changes.added.iter().all(|name| released.withheld().contains_key(name))
                && changes.removed.iter().all(|name| outputs.withheld().contains_key(name));
        Self { candidate, origin, released, outputs, changes, is_accepted_state }
    }

    /// Withdrawals happen with or without a hold, so they are no part of one.
    fn apart_from_withdrawals(&self) -> Changes {
        let mut changes = self.changes.clone();
        changes.removed.retain(|name| !self.outputs.withheld().contains_key(name));
        changes
    }

    fn breaks(&self, name: &str) -> bool {
        match (self.released.shared().get(name), self.outputs.shared().get(name)) {
            (None, _) => false,
            (Some(_), None) => !self.outputs.withheld().contains_key(name),
            (Some(before), Some(now)) => before.kind_of_type() != now.kind_of_type(),
        }
    }
}
