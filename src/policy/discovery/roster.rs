//! Decides which discovered state each name stands for.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Component, PathBuf};
use std::sync::Arc;

use crate::policy::model::{Family, Policy, Producer};
use crate::policy::sources::Source;
use crate::policy::syntax::{is_name, quoted};

/// Ties a name to the first state that had it, so that whoever can write elsewhere in the bucket
/// cannot take the name over.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Binding {
    pub location: String,
    pub key: String,
    /// Whether the state was absent from an earlier listing, so that its first release is news.
    pub appeared: bool,
}

/// What has become of a bound name's state.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Tenure {
    Occupied,
    /// It is accepted as gone, so another may take the name.
    Vacant,
    /// It has been gone for long enough to forget.
    Spent,
}

/// The keys that a family's last complete listing had.
pub struct Found<'a> {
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
    pub problems: Vec<String>,
}

struct Claim {
    producer: Producer,
    binding: Binding,
    is_bound: bool,
    is_listed: bool,
}

impl Roster {
    /// A bound state stays whether or not it is listed: only its own check can find it missing.
    pub fn draw(
        policy: &Policy,
        found: &[Found],
        bindings: &BTreeMap<String, Binding>,
        tenure: impl Fn(&str) -> Tenure,
    ) -> Self {
        let explicit: BTreeSet<_> =
            policy.producers.values().map(|producer| place(&producer.source)).collect();
        let mut claims = BTreeMap::<String, Vec<Claim>>::new();
        for Found { family, keys, was_listed_before } in found {
            let known: BTreeSet<_> = bindings
                .values()
                .map(|binding| binding.key.as_str())
                .chain(keys.iter().copied())
                .collect();
            for (key, producer) in
                known.into_iter().filter_map(|key| Some((key, family.member(key)?)))
            {
                let location = producer.source.location();
                let bound = bindings
                    .get(&producer.name)
                    .filter(|binding| binding.location == location)
                    .cloned();
                let (is_bound, is_listed) = (bound.is_some(), keys.contains(key));
                // Under a second name, a state would escape its explicit entry's `withhold`.
                if (is_bound || is_listed) && !explicit.contains(&place(&producer.source)) {
                    let binding = bound.unwrap_or(Binding {
                        location,
                        key: key.to_owned(),
                        appeared: *was_listed_before,
                    });
                    claims.entry(producer.name.clone()).or_default().push(Claim {
                        producer,
                        binding,
                        is_bound,
                        is_listed,
                    });
                }
            }
        }
        let mut roster = Self::default();
        for (name, claims) in claims {
            if !is_name(&name) {
                roster.pass_over(&claims, &format!("{} is no valid name", quoted(&name)));
            } else if policy.producers.contains_key(&name) {
                roster.pass_over(&claims, &format!("an explicit entry has the name `{name}`"));
            } else {
                roster.settle(&name, claims, tenure(&name));
            }
        }
        roster
    }

    fn settle(&mut self, name: &str, mut claims: Vec<Claim>, tenure: Tenure) {
        if tenure == Tenure::Spent
            || (tenure == Tenure::Vacant && claims.iter().any(|claim| claim.is_listed))
        {
            claims.retain(|claim| claim.is_listed);
        }
        let has_holder = claims.iter().any(|claim| claim.is_bound);
        let (mut first, later): (Vec<_>, Vec<_>) =
            claims.into_iter().partition(|claim| claim.is_bound || !has_holder);
        if first.len() > 1 {
            self.pass_over(
                &first,
                &format!("name collision: several states or entries would be `{name}`"),
            );
            self.contested.insert(name.to_owned());
        } else if let Some(Claim { producer, binding, .. }) = first.pop() {
            self.pass_over(
                &later,
                &format!("name collision: `{name}` is bound to {}", binding.location),
            );
            self.members.insert(name.to_owned(), producer.into());
            self.bindings.insert(name.to_owned(), binding);
        }
    }

    fn pass_over(&mut self, claims: &[Claim], why: &str) {
        let listed = claims.iter().filter(|claim| claim.is_listed);
        self.problems
            .extend(listed.map(|claim| format!("{} is not shared: {why}", claim.binding.location)));
    }
}

/// A location that is the same however a path to it is spelt.
fn place(source: &Source) -> String {
    let Source::Local(local) = source else { return source.location() };
    let mut plain = PathBuf::new();
    for component in local.path.components() {
        match component {
            Component::ParentDir => _ = plain.pop(),
            other => plain.push(other),
        }
    }
    plain.display().to_string()
}
