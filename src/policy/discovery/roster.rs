//! Decides which discovered state each name stands for.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use crate::policy::model::{Family, Policy, Producer};
use crate::policy::syntax::{is_name, quoted};

/// Ties a name to the first state that had it, so that whoever can write elsewhere in the bucket
/// cannot take the name over.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Binding {
    pub location: String,
    pub key: String,
    /// Whether the state was absent from an earlier listing, so that its first release counts as a
    /// change.
    pub appeared: bool,
}

/// Whether the state that a name is bound to still holds that name.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Occupancy {
    /// The state exists, or its absence has not been accepted.
    Occupied,
    /// The state is accepted as gone, so another may take the name.
    Vacant,
    /// The state has been gone for long enough to forget the binding.
    Spent,
}

/// The keys that a family's last complete listing had.
pub struct FamilyListing<'a> {
    pub family: &'a Family,
    pub keys: BTreeSet<&'a str>,
    pub was_listed_before: bool,
}

#[derive(Debug, Default)]
pub struct Roster {
    pub members: BTreeMap<String, Arc<Producer>>,
    pub bindings: BTreeMap<String, Binding>,
    /// Names that several states want, and none has.
    pub contested: BTreeSet<String>,
    pub problems: Vec<Unshared>,
}

/// A state that was found, and is no producer.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Unshared {
    /// The name that it would have had.
    pub name: String,
    pub message: String,
}

/// A state that would have a name, if no other state or entry has a better right to it.
struct Candidate {
    producer: Arc<Producer>,
    binding: Binding,
    is_bound: bool,
    is_listed: bool,
    /// The name of the family whose member it would be.
    family: String,
}

impl Roster {
    /// A bound state stays whether or not it is listed: only its own check can find it missing.
    /// `occupancy` is asked only about the names of such states.
    pub fn draw(
        policy: &Policy,
        listings: &[FamilyListing],
        bindings: &BTreeMap<String, Binding>,
        mut occupancy: impl FnMut(&str) -> Occupancy,
    ) -> Self {
        let explicit: BTreeSet<_> =
            policy.producers.values().map(|producer| producer.source.place()).collect();
        let mut candidates = BTreeMap::<String, Vec<Candidate>>::new();
        for FamilyListing { family, keys, was_listed_before } in listings {
            let known: BTreeSet<_> = bindings
                .values()
                .map(|binding| binding.key.as_str())
                .chain(keys.iter().copied())
                .collect();
            let narrower = narrower_than(family, policy);
            for key in known {
                let Some(name) = family.name_of(key) else { continue };
                // Whether or not the narrower one has been listed yet: its `withhold` must count.
                let winners =
                    narrower.iter().find(|other| other.name_of(key).as_ref() == Some(&name));
                let winner = winners.unwrap_or(family);
                let Some(producer) = winner.member(key).map(Arc::new) else { continue };
                let location = producer.source.location();
                let bound = bindings
                    .get(&producer.name)
                    .filter(|binding| binding.location == location)
                    .cloned();
                let (is_bound, is_listed) = (bound.is_some(), keys.contains(key));
                // Under a second name, a state would escape its explicit entry's `withhold`.
                if (is_bound || is_listed) && !explicit.contains(&producer.source.place()) {
                    let binding = bound.unwrap_or(Binding {
                        location,
                        key: key.to_owned(),
                        appeared: *was_listed_before,
                    });
                    let family = winner.entry.name.clone();
                    let candidate = Candidate { producer, binding, is_bound, is_listed, family };
                    candidate.join(candidates.entry(name).or_default());
                }
            }
        }
        let mut roster = Self::default();
        for (name, candidates) in candidates {
            if !is_name(&name) {
                roster.report_unshared(&candidates, &format!("{} is no valid name", quoted(&name)));
            } else if policy.producers.contains_key(&name) {
                roster.report_unshared(
                    &candidates,
                    &format!("an explicit entry has the name `{name}`"),
                );
            } else {
                let is_all_listed = candidates.iter().all(|candidate| candidate.is_listed);
                let occupancy = if is_all_listed { Occupancy::Occupied } else { occupancy(&name) };
                roster.assign(&name, candidates, occupancy);
            }
        }
        roster
    }

    fn assign(&mut self, name: &str, mut candidates: Vec<Candidate>, occupancy: Occupancy) {
        if occupancy == Occupancy::Spent
            || (occupancy == Occupancy::Vacant
                && candidates.iter().any(|candidate| candidate.is_listed))
        {
            candidates.retain(|candidate| candidate.is_listed);
        }
        let has_holder = candidates.iter().any(|candidate| candidate.is_bound);
        let (mut first, later): (Vec<_>, Vec<_>) =
            candidates.into_iter().partition(|candidate| candidate.is_bound || !has_holder);
        if first.len() > 1 {
            self.report_unshared(
                &first,
                &format!("name collision: several states or entries would be `{name}`"),
            );
            self.contested.insert(name.to_owned());
        } else if let Some(Candidate { producer, binding, .. }) = first.pop() {
            self.report_unshared(
                &later,
                &format!("name collision: `{name}` is bound to {}", binding.location),
            );
            self.members.insert(name.to_owned(), producer);
            self.bindings.insert(name.to_owned(), binding);
        }
    }

    fn report_unshared(&mut self, candidates: &[Candidate], why: &str) {
        let listed = candidates.iter().filter(|candidate| candidate.is_listed);
        self.problems.extend(listed.map(|Candidate { producer, binding, .. }| Unshared {
            name: producer.name.clone(),
            message: format!("{} is not shared: {why}", binding.location),
        }));
    }
}

impl Candidate {
    /// Two listings may lead to one member.
    fn join(self, others: &mut Vec<Self>) {
        let is_same = |other: &&mut Self| {
            (&other.family, &other.binding.location) == (&self.family, &self.binding.location)
        };
        match others.iter_mut().find(is_same) {
            Some(same) => same.is_listed |= self.is_listed,
            None => others.push(self),
        }
    }
}

/// The families in the same store that have more literal text, the one with the most first.
fn narrower_than<'a>(family: &Family, policy: &'a Policy) -> Vec<&'a Family> {
    let others = policy.families.iter().map(Arc::as_ref);
    let mut narrower = Vec::from_iter(others.filter(|other| {
        other.store == family.store && other.literal_length() > family.literal_length()
    }));
    narrower.sort_by_key(|other| std::cmp::Reverse(other.literal_length()));
    narrower
}
