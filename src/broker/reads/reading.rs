//! The result of a consumer's read.

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::Timestamp;

use super::Freshness;
use crate::auth::Caller;
use crate::broker::producers::Enrolled;
use crate::broker::refusal::Refusal;
use crate::guard::Shareable;
use crate::policy::{State, View, Whereabouts};
use crate::release::{Head, Release};
use crate::state::plan::PREVIEW_MARK;

/// A release that a caller may see part of.
pub struct Reading {
    pub freshness: Freshness,
    pub number: u64,
    pub published_at: Timestamp,
    pub(super) release: Arc<Release>,
    pub(super) head: Arc<Head>,
    pub(super) enrolled: Arc<Enrolled>,
    pub(super) caller: Arc<Caller>,
    /// Whether the token asks for a preview or for placeholders.
    pub(super) is_rehearsal: bool,
    /// What a plan will show of that, if either has gone into the view.
    pub mark: Option<Shareable>,
}

impl Reading {
    pub fn producer(&self) -> &str {
        &self.enrolled.policy.name
    }

    pub fn view(&self) -> View<'_> {
        let mut view = self.view_of(&self.release);
        let mark = self.mark.as_ref().filter(|_| !view.shared.is_empty());
        view.shared.extend(mark.map(|mark| (PREVIEW_MARK, mark)));
        view
    }

    fn view_of<'a>(&self, release: &'a Release) -> View<'a> {
        let grant = self.caller.grant(self.producer());
        grant.map(|grant| grant.view(&self.enrolled.policy, &release.outputs)).unwrap_or_default()
    }

    /// Whether an output of the release has been withdrawn since it was taken.
    pub(super) fn has_lost_an_output(&self) -> bool {
        let now = self.enrolled.tracked.head();
        !Arc::ptr_eq(&now, &self.head)
            && now.record.withdrawn.iter().any(|(name, withdrawal)| {
                self.number <= withdrawal.last_release
                    && self.view().shared.contains_key(name.as_str())
            })
    }

    /// Today's messages, for the deprecated outputs of the view.
    pub fn deprecated(&self) -> BTreeMap<&str, &str> {
        self.enrolled.policy.deprecated_among(self.view().names(), &self.head.record.findings)
    }

    pub fn as_state<'a>(&self, view: &View<'a>) -> State<'a> {
        State::of(view, &self.enrolled.policy, &self.head, self.number)
    }

    pub fn output(&self, name: &str) -> Result<&Shareable, Refusal> {
        let view = self.view();
        match (view.shared.get(name), view.withheld.get(name)) {
            (Some(output), _) => Ok(output),
            (None, Some(reason)) => Err(Refusal::Withheld(*reason)),
            (None, None) => Err(Refusal::NoSuchOutput),
        }
    }

    pub fn is_at(&self, state: &Whereabouts) -> bool {
        // A producer that is only awaited has no place yet, and only placeholders.
        self.enrolled.policy.source.place() == state.place
            || (self.is_rehearsal && self.enrolled.tracked.enrolled().is_none())
    }

    /// Refuses if one of these outputs is kept from the caller, who would take it for one that the state
    /// does not have. `*` stands for all.
    pub fn require(&self, outputs: &[String]) -> Result<(), Refusal> {
        let grant = self.caller.grant(self.producer()).ok_or(Refusal::Forbidden)?;
        if !outputs.iter().all(|name| grant.covers(name)) {
            return Err(Refusal::Forbidden);
        }
        let is_required =
            |name: &&str| outputs.iter().any(|wanted| wanted == "*" || wanted == name);
        match Vec::from_iter(
            self.view().withheld.into_keys().filter(is_required).map(str::to_owned),
        ) {
            missed if missed.is_empty() => Ok(()),
            missed => Err(Refusal::IncompleteView(missed)),
        }
    }

    /// The view for routes that cannot show what is withheld, where a gap could become deletions.
    pub fn complete_view(&self) -> Result<View<'_>, Refusal> {
        Some(self.complete_or_empty_view()?)
            .filter(|view| !view.shared.is_empty())
            .ok_or(Refusal::EmptyView)
    }

    pub fn complete_or_empty_view(&self) -> Result<View<'_>, Refusal> {
        let (view, grant) =
            (self.view(), self.caller.grant(self.producer()).ok_or(Refusal::Forbidden)?);
        match grant.gaps(&view, &self.head) {
            missed if !missed.is_empty() => Err(Refusal::IncompleteView(missed)),
            _ => Ok(view),
        }
    }
}
