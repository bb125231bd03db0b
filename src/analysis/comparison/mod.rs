//! What a change of policy gives and takes away.

mod rest;
mod settings;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;
use serde_json::Value;

use crate::pattern::{Pattern, Patterns};
use crate::policy::{ClaimRule, Consumer, Identity, Mirror, Policy};

#[derive(Debug, Default, PartialEq, Serialize)]
pub struct Comparison {
    pub gained: Vec<Access>,
    pub lost: Vec<Access>,
    pub identities_gained: Vec<Admission>,
    pub identities_lost: Vec<Admission>,
    pub created: Vec<Parameter>,
    pub deleted: Vec<Parameter>,
    /// The parameters of a mirror that left the policy or moved. They stay until it is purged.
    pub left_behind: Vec<Parameter>,
    pub settings: Vec<Setting>,
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Access {
    pub consumer: String,
    /// A pattern only for discovered producers.
    pub producer: Pattern,
    #[serde(flatten)]
    pub selection: Selection,
}

/// The outputs that match `outputs` and `within`, and none of `except`.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Selection {
    pub outputs: Pattern,
    pub within: Option<Pattern>,
    pub except: BTreeSet<Pattern>,
}

#[derive(Debug, PartialEq, Serialize)]
pub struct Admission {
    /// `consumer`, `operator` or `producer`.
    pub role: &'static str,
    pub name: String,
    pub issuer: String,
    pub claims: BTreeMap<String, BTreeSet<Pattern>>,
    /// All that the consumer is granted.
    pub reads: BTreeMap<Pattern, Patterns>,
}

#[derive(Debug, PartialEq, Serialize)]
pub struct Parameter {
    pub name: String,
    /// Where the mirror writes.
    pub location: String,
    #[serde(flatten)]
    pub access: Access,
}

/// A setting that decides who is believed, or what a grant yields.
#[derive(Debug, PartialEq, Serialize)]
pub struct Setting {
    pub section: &'static str,
    pub name: String,
    pub key: String,
    pub old: Option<String>,
    pub new: Option<String>,
}

impl Comparison {
    pub fn of(old: &Policy, new: &Policy) -> Self {
        let (gained, lost) = (access_only_in(new, old), access_only_in(old, new));
        let (mut created, in_new_mirrors) = parameters(new, old, &gained);
        created.extend(in_new_mirrors);
        let (deleted, left_behind) = parameters(old, new, &lost);
        Self {
            identities_gained: admitted_only_by(new, old),
            identities_lost: admitted_only_by(old, new),
            settings: settings::changed(old, new),
            gained,
            lost,
            created,
            deleted,
            left_behind,
        }
    }

    /// Takes each policy's files as JSON, with `for_each` expanded.
    pub fn add_the_rest(&mut self, old: &Value, new: &Value) {
        self.settings.extend(rest::changed(old, new));
    }

    /// Takes the digests of the issuers' key files, as far as they could be read, by issuer.
    pub fn add_keys(&mut self, old: &BTreeMap<&str, String>, new: &BTreeMap<&str, String>) {
        self.settings.extend(old.iter().filter_map(|(name, old)| {
            let new = new.get(name).filter(|new| *new != old)?;
            Some(Setting {
                section: "issuer",
                name: (*name).to_owned(),
                key: "jwks_file > digest".into(),
                old: Some(old.clone()),
                new: Some(new.clone()),
            })
        }));
    }
}

fn access_only_in(policy: &Policy, other: &Policy) -> Vec<Access> {
    let of_consumer = |consumer: &Consumer| {
        let there = other.consumers.get(&consumer.name).map(|there| (other, there.as_ref()));
        access_beyond(policy, consumer, there)
    };
    policy.consumers.values().flat_map(|consumer| of_consumer(consumer)).collect()
}

/// What `consumer` may read, less what it may read under the other policy.
fn access_beyond(
    policy: &Policy,
    consumer: &Consumer,
    other: Option<(&Policy, &Consumer)>,
) -> BTreeSet<Access> {
    let mut found = BTreeSet::new();
    for (producers, granted) in &consumer.reads {
        // An explicit entry of the other policy may have other rules than the family that follows it.
        let explicit_there = other.into_iter().flat_map(|(other, _)| other.producers.keys());
        let explicit_there = explicit_there
            .filter(|name| producers.matches(name) && !policy.producers.contains_key(*name))
            .flat_map(|name| policy.entries_for(&Pattern::new(name)));
        for (names, entry) in policy.entries_for(producers).into_iter().chain(explicit_there) {
            let there = other.and_then(|(other, consumer)| {
                let mut entries = other.entries_for(&names);
                entries.retain(|(_, there)| {
                    there.names().covers(&names) || there.names().covers(&entry.names())
                });
                Some((
                    consumer,
                    entries.into_iter().min_by_key(|(_, there)| there.name != entry.name)?.1,
                ))
            });
            for names in
                there.map_or_else(|| [names.clone()].into(), |(_, there)| there.parts_of(&names))
            {
                let there = there.map(|(consumer, there)| {
                    (consumer.granted_of_all(&names), there.withheld_by(&names).clone())
                });
                let (granted_there, withheld_there) = there.unwrap_or_default();
                let selections = granted.iter().flat_map(|outputs| {
                    remainder(outputs, entry.withheld_by(&names), &granted_there, &withheld_there)
                });
                found.extend(selections.map(|selection| Access {
                    consumer: consumer.name.clone(),
                    producer: names.clone(),
                    selection,
                }));
            }
        }
    }
    found
}

/// The part of a grant that is not withheld here, and is either ungranted or withheld there.
fn remainder(
    outputs: &Pattern,
    withheld: &Patterns,
    granted_there: &Patterns,
    withheld_there: &Patterns,
) -> Vec<Selection> {
    let ungranted = Selection::of(outputs, None, withheld.iter().chain(granted_there.iter()));
    let freed = withheld_there.iter().filter(|kept_back| {
        kept_back.overlaps(outputs)
            && granted_there
                .iter()
                .any(|there| there.overlaps(outputs) && there.overlaps(kept_back))
    });
    let freed = freed.filter_map(|freed| match (outputs.covers(freed), freed.covers(outputs)) {
        (false, false) => Selection::of(outputs, Some(freed), withheld.iter()),
        _ => Selection::of(&outputs.narrower(freed), None, withheld.iter()),
    });
    ungranted.into_iter().chain(freed).collect()
}

impl Selection {
    /// `None` if nothing is left.
    fn of<'a>(
        outputs: &Pattern,
        within: Option<&Pattern>,
        except: impl Iterator<Item = &'a Pattern>,
    ) -> Option<Self> {
        let bounds = || [outputs].into_iter().chain(within);
        let except: BTreeSet<_> =
            except.filter(|except| bounds().all(|bound| except.overlaps(bound))).cloned().collect();
        let is_empty = except.iter().any(|except| bounds().any(|bound| except.covers(bound)));
        (!is_empty).then(|| Self { outputs: outputs.clone(), within: within.cloned(), except })
    }
}

/// The entries that only `policy` has: in mirrors that both have, and in those of its own.
fn parameters(
    policy: &Policy,
    other: &Policy,
    only_here: &[Access],
) -> (Vec<Parameter>, Vec<Parameter>) {
    let (mut in_common, mut in_own) = (Vec::new(), Vec::new());
    for consumer in policy.consumers.values() {
        let there = other.consumers.get(&consumer.name).map_or(&[][..], |there| &there.mirrors);
        for mirror in &consumer.mirrors {
            let parameter = |access| Parameter::of(mirror, access);
            if there.iter().any(|there| there.location() == mirror.location()) {
                let own = only_here.iter().filter(|access| access.consumer == consumer.name);
                in_common.extend(own.cloned().map(parameter));
            } else {
                in_own.extend(access_beyond(policy, consumer, None).into_iter().map(parameter));
            }
        }
    }
    (in_common, in_own)
}

impl Parameter {
    fn of(mirror: &Mirror, access: Access) -> Self {
        let name = mirror.layout.name(access.producer.as_str(), access.selection.outputs.as_str());
        Self { name, location: mirror.location(), access }
    }
}

fn identities(policy: &Policy) -> BTreeMap<(&'static str, &str), Vec<&Identity>> {
    let consumers =
        policy.consumers.values().map(|one| (("consumer", &*one.name), &*one.identities));
    let operators =
        policy.operators.iter().map(|(name, one)| (("operator", &**name), &*one.identities));
    let producers =
        policy.producer_entries().map(|one| (("producer", &*one.name), &*one.identities));
    let overrides = policy.producer_entries().flat_map(|one| one.overrides.iter());
    let overrides = overrides.filter_map(|one| {
        Some((("producer", one.names.as_str()), one.settings.identities.as_deref()?))
    });
    let mut all = BTreeMap::<_, Vec<_>>::new();
    for (key, identities) in consumers.chain(operators).chain(producers).chain(overrides) {
        all.entry(key).or_default().extend(identities);
    }
    all
}

fn admitted_only_by(policy: &Policy, other: &Policy) -> Vec<Admission> {
    let (mut admissions, there) = (Vec::new(), identities(other));
    for ((role, name), here) in identities(policy) {
        let there = there.get(&(role, name)).map_or(&[][..], Vec::as_slice);
        let consumer = policy.consumers.get(name).filter(|_| role == "consumer");
        let only_here =
            here.iter().filter(|here| !there.iter().any(|there| admits_all(there, here)));
        admissions.extend(only_here.map(|identity| Admission {
            role,
            name: name.to_owned(),
            issuer: identity.issuer.clone(),
            claims: identity.claims.iter().map(claim).collect(),
            reads: consumer.iter().flat_map(|consumer| consumer.reads.iter().cloned()).collect(),
        }));
    }
    admissions
}

fn claim(rule: &ClaimRule) -> (String, BTreeSet<Pattern>) {
    (rule.name(), rule.any_of.iter().cloned().collect())
}

fn admits_all(wide: &Identity, narrow: &Identity) -> bool {
    let is_implied = |rule: &ClaimRule| {
        let mut alike = narrow.claims.iter().filter(|other| other.path == rule.path);
        alike.any(|other| other.any_of.iter().all(|pattern| rule.any_of.covers(pattern)))
    };
    wide.issuer == narrow.issuer && wide.claims.iter().all(is_implied)
}
