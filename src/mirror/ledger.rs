//! Compares what a mirror should hold with what it is known to hold, and picks the next call. Pure.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use jiff::{SignedDuration, Timestamp};

use super::{Listed, Listing, MirrorError, Owner};
use crate::digest;

/// A listing can lag behind a write for a moment, and must not undo what is known of it.
const LISTING_LAG: SignedDuration = SignedDuration::from_secs(3);

/// The place in a mirror of one output, or of a whole view.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Slot {
    pub producer: String,
    pub output: String,
}

impl Slot {
    /// In place of an output's name.
    pub const WHOLE: &str = "*";

    pub fn whole(producer: &str) -> Self {
        Self::new(producer, Self::WHOLE)
    }

    pub fn new(producer: &str, output: &str) -> Self {
        Self { producer: producer.to_owned(), output: output.to_owned() }
    }
}

#[derive(Debug, Clone, PartialEq)]
pub struct Encoded {
    pub text: String,
    pub digest: String,
    /// Those whose values are in it.
    pub outputs: Vec<String>,
}

#[derive(Debug, Clone)]
pub enum Wanted {
    Value(Encoded),
    Unholdable(&'static str),
}

impl Wanted {
    pub(super) fn of(encoded: Result<String, &'static str>, outputs: &[&str]) -> Self {
        let outputs = outputs.iter().map(|name| (*name).to_owned()).collect();
        encoded.map_or_else(Self::Unholdable, |text| {
            Self::Value(Encoded { digest: digest::of(&text), text, outputs })
        })
    }
}

/// Whatever is not named here should be absent.
#[derive(Debug, Default)]
pub struct Desired {
    pub wanted: BTreeMap<Slot, Wanted>,
    /// Left as they are, because their producer is in doubt.
    pub frozen: BTreeSet<Slot>,
    /// Withdrawn: deleted even if wanted again, since overwriting leaves the value in history.
    pub erase: BTreeSet<Slot>,
    /// Whole views that are known to hold what is now withheld or not granted.
    pub tainted: BTreeSet<Slot>,
    /// Whole views that are granted, and must be absent.
    pub vacant: BTreeSet<Slot>,
}

impl Desired {
    pub fn value(&self, slot: &Slot) -> Option<&Encoded> {
        match self.wanted.get(slot)? {
            Wanted::Value(value) => Some(value),
            Wanted::Unholdable(_) => None,
        }
    }
}

/// In order of urgency.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Action {
    Erase,
    Overwrite,
    Delete,
    Create,
    /// Looks at the tags of an entry that has the right value.
    Verify,
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Step {
    pub action: Action,
    pub slot: Slot,
}

#[derive(Debug, Default)]
pub struct Plan {
    pub next: Option<Step>,
    /// When a step that has to wait becomes possible.
    pub wake_at: Option<Timestamp>,
    /// Entries that are not as they should be yet.
    pub behind: BTreeSet<Slot>,
    /// Outputs that the store cannot hold.
    pub unholdable: BTreeSet<Slot>,
    pub problems: BTreeMap<Slot, String>,
}

#[derive(Debug, Clone, PartialEq)]
enum Contents {
    /// Only a digest, so that no withdrawn value stays in memory.
    Digest(String),
    /// A call failed, and may or may not have taken effect.
    Unknown,
    /// Of a kind that has to be deleted before the name can be used.
    Unusable,
}

#[derive(Debug, Clone)]
struct Entry {
    contents: Contents,
    owner: Option<Owner>,
    outputs: Vec<String>,
}

impl Entry {
    const UNKNOWN: Self = Self { contents: Contents::Unknown, owner: None, outputs: Vec::new() };
}

#[derive(Debug)]
struct Failure {
    message: String,
    count: u32,
    retry_at: Timestamp,
    action: Action,
}

#[derive(Debug, Default)]
pub struct Ledger {
    entries: BTreeMap<Slot, Entry>,
    changed_at: BTreeMap<Slot, Timestamp>,
    creatable_at: BTreeMap<Slot, Timestamp>,
    failures: BTreeMap<Slot, Failure>,
    /// The digest that the store refused, and what it said.
    refused: BTreeMap<Slot, (String, String)>,
}

impl Ledger {
    pub fn slots(&self) -> impl Iterator<Item = &Slot> {
        self.entries.keys()
    }

    pub fn slots_of<'a>(&'a self, producer: &'a str) -> impl Iterator<Item = &'a Slot> {
        let from_first = self.entries.range(Slot::new(producer, "")..).map(|(slot, _)| slot);
        from_first.take_while(move |slot| slot.producer == producer)
    }

    /// The outputs in a whole view's entry, as far as they are known.
    pub fn outputs_in(&self, slot: &Slot) -> impl Iterator<Item = &str> {
        self.entries.get(slot).into_iter().flat_map(|entry| &entry.outputs).map(String::as_str)
    }

    pub fn may_hold_ours(&self, slot: &Slot) -> bool {
        self.entries.get(slot).is_some_and(|entry| entry.owner != Some(Owner::Other))
    }

    pub fn listed(&mut self, listing: Listing, desired: &Desired, began: Timestamp) {
        self.changed_at.retain(|_, at| began.duration_since(*at) < LISTING_LAG);
        self.creatable_at.retain(|_, at| *at > began);
        let mut before = std::mem::take(&mut self.entries);
        for (slot, Listed { digest, is_marked, outputs }) in
            listing.into_iter().filter(|(slot, _)| !self.changed_at.contains_key(slot))
        {
            let contents = digest.map_or(Contents::Unusable, Contents::Digest);
            let owner = before
                .get(&slot)
                .filter(|entry| entry.contents == contents)
                .and_then(|entry| entry.owner);
            let owner = match (is_marked, owner) {
                (Some(true), _) => Some(Owner::Us),
                (Some(false), Some(Owner::Us)) => None,
                // A conflict is looked at again, in case someone has tagged the entry since.
                (None, Some(Owner::Other)) if desired.wanted.contains_key(&slot) => None,
                _ => owner,
            };
            self.entries.insert(slot, Entry { contents, owner, outputs });
        }
        self.entries.extend(self.changed_at.keys().filter_map(|slot| before.remove_entry(slot)));
    }

    pub fn saw_owner(&mut self, slot: &Slot, owner: Option<Owner>) {
        match self.entries.get_mut(slot).filter(|_| owner.is_some()) {
            Some(entry) => entry.owner = owner,
            None => drop(self.entries.remove(slot)),
        }
    }

    /// Before the first listing: the entry may be there, and a withdrawal should not wait to know.
    pub fn suspect(&mut self, slot: &Slot) {
        self.entries.entry(slot.clone()).or_insert(Entry::UNKNOWN);
    }

    /// A write may or may not have taken effect.
    pub fn doubt(&mut self, slot: &Slot, now: Timestamp) {
        self.entries.insert(slot.clone(), Entry::UNKNOWN);
        self.changed_at.insert(slot.clone(), now);
    }

    pub fn wrote(&mut self, slot: &Slot, value: &Encoded, now: Timestamp) {
        let contents = Contents::Digest(value.digest.clone());
        let entry = Entry { contents, owner: Some(Owner::Us), outputs: value.outputs.clone() };
        self.entries.insert(slot.clone(), entry);
        self.changed_at.insert(slot.clone(), now);
        self.failures.remove(slot);
        self.refused.remove(slot);
    }

    pub fn deleted(&mut self, slot: &Slot, now: Timestamp) {
        self.entries.remove(slot);
        self.changed_at.insert(slot.clone(), now);
        self.failures.remove(slot);
    }

    pub fn delay_creation(&mut self, slot: Slot, deleted_at: Timestamp, wait: Duration) {
        self.creatable_at.insert(slot, deleted_at.saturating_add(wait).unwrap_or(deleted_at));
    }

    pub fn failed(
        &mut self,
        Step { action, slot }: Step,
        error: MirrorError,
        desired: &Desired,
        now: Timestamp,
    ) {
        if let (MirrorError::Refused(why), Some(value)) = (&error, desired.value(&slot)) {
            self.refused.insert(slot, (value.digest.clone(), why.clone()));
            return;
        }
        if action != Action::Verify {
            self.doubt(&slot, now);
        }
        let count = self.failures.get(&slot).map_or(0, |failure| failure.count) + 1;
        let wait = crate::time::jittered(Duration::from_millis(500 << count.min(7)));
        let retry_at = now.saturating_add(wait).unwrap_or(now);
        self.failures.insert(slot, Failure { message: error.to_string(), count, retry_at, action });
    }

    pub fn plan(&self, desired: &Desired, adopt: bool, now: Timestamp) -> Plan {
        let mut plan = Plan::default();
        let unwanted = self.entries.keys().filter(|slot| !desired.wanted.contains_key(slot));
        for slot in desired.wanted.keys().chain(unwanted) {
            let Some(action) = self.compare(slot, desired, adopt, &mut plan) else { continue };
            if action != Action::Verify {
                plan.behind.insert(slot.clone());
            }
            if desired.frozen.contains(slot) && action != Action::Erase {
                if action == Action::Create && slot.output == Slot::WHOLE {
                    plan.problems.insert(
                        slot.clone(),
                        "there is no entry until the producer's state is confirmed".into(),
                    );
                }
                continue;
            }
            let failure = self.failures.get(slot);
            if let Some(failure) = failure {
                plan.problems.insert(slot.clone(), failure.message.clone());
            }
            // An erasure does not wait out the failures of earlier writes.
            let failure =
                failure.filter(|failure| action != Action::Erase || failure.action == action);
            let creatable_at =
                self.creatable_at.get(slot).copied().filter(|_| action == Action::Create);
            match failure.map(|failure| failure.retry_at).max(creatable_at).filter(|at| *at > now) {
                Some(at) => plan.wake_at = Some(plan.wake_at.map_or(at, |other| other.min(at))),
                None if plan.next.as_ref().is_some_and(|next| next.action <= action) => {}
                None => plan.next = Some(Step { action, slot: slot.clone() }),
            }
        }
        plan
    }

    /// What to do about one entry. What nothing can be done about goes into `plan`.
    fn compare(
        &self,
        slot: &Slot,
        desired: &Desired,
        adopt: bool,
        plan: &mut Plan,
    ) -> Option<Action> {
        let mut unholdable = |why: &str| {
            plan.problems.insert(slot.clone(), why.to_owned());
            plan.unholdable.insert(slot.clone());
            None
        };
        let digest = match (desired.wanted.get(slot), self.refused.get(slot)) {
            (Some(Wanted::Value(value)), Some((refused, why))) if value.digest == *refused => {
                unholdable(why)
            }
            (Some(Wanted::Value(value)), _) => Some(&value.digest),
            (Some(Wanted::Unholdable(why)), _) => unholdable(why),
            (None, _) => None,
        };
        let Some(entry) = self.entries.get(slot) else {
            // Until its erasure is on record, a new value would be erased in its turn.
            if digest.is_some() && desired.erase.contains(slot) {
                plan.behind.insert(slot.clone());
                return None;
            }
            return digest.map(|_| Action::Create);
        };
        let is_right = matches!(&entry.contents, Contents::Digest(found) if Some(found) == digest);
        match entry.owner {
            // A reader would take it for the view, so it must not stand unnoticed where none may.
            Some(Owner::Other) if digest.is_none() && !desired.vacant.contains(slot) => None,
            Some(Owner::Other) if !adopt => {
                let conflict = "an entry that this mirror did not create is in the way: delete it, or set `adopt: true`";
                plan.problems.insert(slot.clone(), conflict.to_owned());
                plan.behind.extend((!is_right).then(|| slot.clone()));
                None
            }
            _ if desired.erase.contains(slot) || desired.tainted.contains(slot) => {
                Some(Action::Erase)
            }
            Some(Owner::Us) if is_right => None,
            _ if is_right => Some(Action::Verify),
            _ if digest.is_none() || entry.contents == Contents::Unusable => Some(Action::Delete),
            _ => Some(Action::Overwrite),
        }
    }
}
