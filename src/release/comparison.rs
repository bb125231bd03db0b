//! A candidate beside the current release.

use super::gate::Gate;
use super::head::Origin;
use super::{Candidate, Changes};
use crate::guard::Outputs;

pub(super) struct Comparison<'a> {
    pub candidate: &'a Candidate,
    pub origin: Origin,
    pub released: &'a Outputs,
    pub outputs: &'a Outputs,
    pub changes: Changes,
    /// The state that has passed the gate already, perhaps screened by other rules.
    pub is_accepted_state: bool,
}

impl<'a> Comparison<'a> {
    pub fn new(gate: &Gate<'a>, candidate: &'a Candidate, nothing: &'a Outputs) -> Self {
        let state = candidate.state.as_ref();
        let origin = Origin::of(gate.location.to_owned(), state);
        let released = gate.head.outputs().unwrap_or(nothing);
        let outputs = state.map_or(nothing, |state| &state.outputs);
        let changes = Changes::between(released.shared(), outputs.shared());
        let is_accepted_state = gate.head.accepted_origin() == Some(&origin)
            && changes.changed.is_empty()
            && changes.added.iter().all(|name| released.withheld().contains_key(name))
            && changes.removed.iter().all(|name| outputs.withheld().contains_key(name));
        Self { candidate, origin, released, outputs, changes, is_accepted_state }
    }

    /// Withdrawals happen with or without a hold, so they are no part of one.
    pub fn apart_from_withdrawals(&self) -> Changes {
        let mut changes = self.changes.clone();
        changes.removed.retain(|name| !self.outputs.withheld().contains_key(name));
        changes
    }

    /// Whether releasing it would give consumers anything else than they have.
    pub fn changes_values(&self) -> bool {
        !self.apart_from_withdrawals().is_empty()
    }

    pub fn breaks_within(&self, name: &str) -> bool {
        let both = self.released.shared().get(name).zip(self.outputs.shared().get(name));
        self.breaks(name)
            || both.is_some_and(|(before, now)| super::breakage(before, now, false).is_some())
    }

    pub fn breaks(&self, name: &str) -> bool {
        match (self.released.shared().get(name), self.outputs.shared().get(name)) {
            (None, _) => false,
            (Some(_), None) => !self.outputs.withheld().contains_key(name),
            (Some(before), Some(now)) => before.kind_of_type() != now.kind_of_type(),
        }
    }
}
