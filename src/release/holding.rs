//! Finds the reasons not to release a candidate.

use jiff::{SignedDuration, Timestamp};

use super::comparison::Comparison;
use super::gate::Gate;
use super::{Hold, HoldKind, Lock};

/// How long a pipeline may take from the end of its apply to its `refresh`.
const TIME_TO_CONFIRM: SignedDuration = SignedDuration::from_mins(5);

impl Gate<'_> {
    pub(super) fn hold(
        &self,
        compared: &Comparison,
        lock: Option<&Lock>,
        is_confirmed: bool,
    ) -> Option<Hold> {
        if compared.is_accepted_state {
            return None;
        }
        let (before, reasons) =
            (self.head.record.hold.as_ref(), self.reasons(compared, lock, is_confirmed));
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
            confirm_by: self.confirm_by(&reasons),
            serial: compared.origin.state.as_ref().map(|state| state.serial),
            lock: lock.map(Lock::recorded),
            changes: compared.apart_from_withdrawals(),
            reasons,
        })
    }

    fn reasons(
        &self,
        compared: &Comparison,
        lock: Option<&Lock>,
        is_confirmed: bool,
    ) -> Vec<HoldKind> {
        let mut reasons: Vec<_> = match lock {
            // A snapshot proves nothing, so it neither adds a reason nor ends one.
            Some(lock) if !lock.is_abandoned(self.now) => {
                let earlier = self.head.record.hold.iter().flat_map(|hold| &hold.reasons);
                earlier.copied().chain([HoldKind::Applying]).collect()
            }
            // Being destroyed is what it is for.
            _ if self.is_ephemeral && compared.origin.state.is_none() => Vec::new(),
            _ => {
                let found = self.holds.iter().copied().filter(|kind| self.applies(*kind, compared));
                let is_interrupted = self.has_stalled(compared) && compared.changes_values();
                let of_lock = match lock {
                    Some(_) => Some(HoldKind::StaleLock),
                    None => is_interrupted.then_some(HoldKind::Interrupted),
                };
                let is_lifted = |kind: &HoldKind| is_confirmed && *kind == HoldKind::Unconfirmed;
                found.chain(of_lock).filter(|kind| !is_lifted(kind)).collect()
            }
        };
        reasons.sort();
        reasons.dedup();
        if reasons.contains(&HoldKind::Missing) {
            reasons.retain(|kind| *kind != HoldKind::Emptied);
        }
        reasons
    }

    fn applies(&self, kind: HoldKind, compared: &Comparison) -> bool {
        // Until something is released there is nothing to protect.
        let accepted = self.head.release.as_ref().and(self.head.accepted_origin());
        let before = accepted.and_then(|accepted| accepted.state.as_ref());
        let states = before.zip(compared.origin.state.as_ref());
        match kind {
            HoldKind::Applying | HoldKind::StaleLock | HoldKind::Interrupted => false,
            HoldKind::Missing | HoldKind::Emptied | HoldKind::Lineage if self.is_ephemeral => false,
            HoldKind::Missing => before.is_some() && compared.origin.state.is_none(),
            HoldKind::Emptied => !compared.released.is_empty() && compared.outputs.is_empty(),
            HoldKind::Lineage => states.is_some_and(|(before, now)| {
                before.lineage != now.lineage
                    || accepted.is_some_and(|accepted| accepted.location != self.location)
            }),
            HoldKind::Rollback => states.is_some_and(|(before, now)| {
                before.lineage == now.lineage
                    && now.serial < before.serial
                    && compared.changes_values()
            }),
            HoldKind::Tainted => {
                compared.candidate.state.as_ref().is_some_and(|state| !state.taints.is_empty())
            }
            HoldKind::Breaking => compared
                .changes
                .names()
                .any(|name| compared.breaks(name) && (self.is_granted_by_name)(name)),
            HoldKind::BreakingTypes => compared
                .changes
                .names()
                .any(|name| compared.breaks_within(name) && (self.is_granted_by_name)(name)),
            // No pipeline would come back for a state that was there before Outcrop was.
            HoldKind::Unconfirmed => compared.changes_values() && !self.is_first_sight(),
        }
    }

    /// Until when a state that only waits for its pipeline counts as an apply in progress.
    fn confirm_by(&self, reasons: &[HoldKind]) -> Option<Timestamp> {
        let record = &self.head.record;
        let only_waits =
            reasons.iter().filter(|kind| **kind != HoldKind::Applying).eq([&HoldKind::Unconfirmed]);
        let due = match record.hold.as_ref().filter(|hold| hold.reasons != [HoldKind::Applying]) {
            Some(before) => before.confirm_by?,
            None => self.now.checked_add(TIME_TO_CONFIRM).ok()?,
        };
        (only_waits && !record.has_missed_confirmation && self.now < due).then_some(due)
    }
}
