//! What a change of policy gives and takes away.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use crate::guard::Mode;
use crate::pattern::{Pattern, Patterns};
use crate::policy::{
    AwsAccess, ClaimRule, Consumer, Encoding, Identity, KeySource, Mirror, MirrorKind, Policy,
    Source,
};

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
            settings: changed_settings(old, new),
            gained,
            lost,
            created,
            deleted,
            left_behind,
        }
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
                let (_, there) =
                    entries.into_iter().min_by_key(|(_, there)| there.name != entry.name)?;
                Some((consumer.granted_of_all(&names), there.rules.withhold.clone()))
            });
            let (granted_there, withheld_there) = there.unwrap_or_default();
            let selections = granted.iter().flat_map(|outputs| {
                remainder(outputs, &entry.rules.withhold, &granted_there, &withheld_there)
            });
            found.extend(selections.map(|selection| Access {
                consumer: consumer.name.clone(),
                producer: names.clone(),
                selection,
            }));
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
        let name =
            format!("{}/{}/{}", mirror.layout.prefix, access.producer, access.selection.outputs);
        Self { name, location: mirror.location(), access }
    }
}

fn identities(policy: &Policy) -> BTreeMap<(&'static str, &str), &[Identity]> {
    let consumers =
        policy.consumers.values().map(|one| (("consumer", &*one.name), &*one.identities));
    let operators = policy.operators.iter().map(|(name, all)| (("operator", &**name), &**all));
    let producers =
        policy.producer_entries().map(|one| (("producer", &*one.name), &*one.identities));
    consumers.chain(operators).chain(producers).collect()
}

fn admitted_only_by(policy: &Policy, other: &Policy) -> Vec<Admission> {
    let (mut admissions, there) = (Vec::new(), identities(other));
    for ((role, name), here) in identities(policy) {
        let there = there.get(&(role, name)).copied().unwrap_or_default();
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

fn changed_settings(old: &Policy, new: &Policy) -> Vec<Setting> {
    let (old, new) = (settings(old), settings(new));
    let places: BTreeSet<_> = old.keys().chain(new.keys()).collect();
    let changed = places.into_iter().filter(|place| old.get(place) != new.get(place));
    let setting = |place @ (section, name, key): &(&'static str, &str, String)| Setting {
        section,
        name: (*name).to_owned(),
        key: key.clone(),
        old: old.get(place).cloned(),
        new: new.get(place).cloned(),
    };
    changed.map(setting).collect()
}

/// Values by section, name and key. Defaults are left out.
fn settings(policy: &Policy) -> BTreeMap<(&'static str, &str, String), String> {
    fn listed<'a>(texts: impl Iterator<Item = &'a str>) -> String {
        Vec::from_iter(texts.collect::<BTreeSet<_>>()).join(", ")
    }
    let patterns = |patterns: &Patterns| listed(patterns.iter().map(Pattern::as_str));
    let mut settings = BTreeMap::new();
    let mut set =
        |section, name, key: &str, value| settings.insert((section, name, key.to_owned()), value);
    for (name, issuer) in &policy.issuers {
        set("issuer", name.as_str(), "url", issuer.url.clone());
        set("issuer", name, "audience", listed(issuer.audiences.iter().map(String::as_str)));
        match &issuer.keys {
            KeySource::Discovery { .. } => None,
            KeySource::Url(url) => set("issuer", name, "jwks_url", url.to_string()),
            KeySource::File(path) => set("issuer", name, "jwks_file", path.display().to_string()),
        };
        for rule in &issuer.claims {
            set("issuer", name, &format!("claims > {}", rule.name()), patterns(&rule.any_of));
        }
    }
    for producer in policy.producer_entries() {
        let (name, rules) = (&producer.name, &producer.rules);
        set("producer", name, "source", producer.source.location());
        if let Source::S3(s3) = &producer.source {
            for (key, value) in endpoint_settings(&s3.access) {
                set("producer", name, &key, value);
            }
        }
        for (key, listed) in [("withhold", &rules.withhold), ("trust", &rules.trust)] {
            if !listed.0.is_empty() {
                set("producer", name, key, patterns(listed));
            }
        }
        if rules.mode != Mode::default() {
            set("producer", name, "leak_guard", rules.mode.as_str().to_owned());
        }
    }
    for (name, consumer) in &policy.consumers {
        for Mirror { name: mirror, layout, kind, .. } in &consumer.mirrors {
            if let MirrorKind::Ssm(ssm) = kind {
                for (key, value) in endpoint_settings(&ssm.access) {
                    set("consumer", name, &format!("{mirror} > {key}"), value);
                }
            }
            if layout.encoding == Encoding::Json {
                set("consumer", name, &format!("{mirror} > encoding"), "json".into());
            }
            if layout.adopt {
                set("consumer", name, &format!("{mirror} > adopt"), "true".into());
            }
        }
    }
    settings
}

/// Custom endpoints send calls to another server, which no location shows.
fn endpoint_settings(access: &AwsAccess) -> impl Iterator<Item = (String, String)> {
    let endpoints = access.endpoints.iter();
    endpoints.map(|(service, url)| (format!("endpoints > {service}"), url.clone()))
}

#[cfg(test)]
mod tests {
    use std::path::Path;

    use serde_json::{Map, json};

    use super::*;
    use crate::policy::{Grant, PolicyFile, parse};

    const PRODUCERS: [&str; 4] = ["a", "ab", "b", "ba"];
    const OUTPUTS: [&str; 8] = ["x", "y", "xx", "xy", "yx", "yy", "xyx", "z"];

    fn random_policy(random: &mut fastrand::Rng) -> Option<Policy> {
        let mut some = |of: &[&'static str]| -> Vec<_> {
            of.iter().copied().filter(|_| random.usize(..of.len()) < 2).collect()
        };
        let outputs = ["x", "xy", "yx", "*", "x*", "*x", "*y*", "x*x", "y*"];
        let (mut producers, mut reads) = (Map::new(), Map::new());
        for name in some(&["a", "ab", "b", "{n}", "b{n}"]) {
            let entry = json!({"source": {"local": {"path": name}}, "withhold": some(&outputs)});
            producers.insert(name.into(), entry);
        }
        for names in some(&["a", "ba", "*", "a*", "*b"]) {
            reads.insert(names.into(), json!(some(&outputs)));
        }
        let text =
            json!({"producers": producers, "consumers": {"c": {"reads": reads}}}).to_string();
        let policy =
            parse(Path::new("."), &[PolicyFile { path: "/p.yaml".into(), text: Ok(text) }]).ok()?;
        // With two, the policy does not tell which one a name comes from.
        (policy.families.len() < 2).then_some(policy)
    }

    fn can_read(policy: &Policy, name: &str, output: &str) -> bool {
        let family = || Some(&policy.families.iter().find(|family| family.may_name(name))?.entry);
        let producer = policy.producers.get(name).map(AsRef::as_ref).or_else(family);
        producer.is_some_and(|producer| !producer.rules.withhold.matches(output))
            && Grant::of(policy.consumers.values().map(AsRef::as_ref), name)
                .is_some_and(|grant| grant.covers(output))
    }

    #[test]
    fn no_gain_goes_unreported_and_without_discovery_none_is_invented() {
        let mut random = fastrand::Rng::with_seed(6);
        let policies: Vec<_> =
            std::iter::repeat_with(|| random_policy(&mut random)).flatten().take(60).collect();
        for old in &policies {
            assert_eq!(Comparison::of(old, old), Comparison::default(), "{old:?}");
            for new in &policies {
                let gained = Comparison::of(old, new).gained;
                for (name, output) in
                    PRODUCERS.iter().flat_map(|name| OUTPUTS.map(|output| (name, output)))
                {
                    let is_reported =
                        gained.iter().any(|Access { producer, selection, .. }| {
                            producer.matches(name)
                                && selection
                                    .within
                                    .iter()
                                    .chain([&selection.outputs])
                                    .all(|one| one.matches(output))
                                && !selection.except.iter().any(|one| one.matches(output))
                        });
                    let is_gained = can_read(new, name, output) && !can_read(old, name, output);
                    let may_be_more = is_reported && !new.families.is_empty();
                    assert!(
                        is_reported == is_gained || may_be_more,
                        "{name} {output}\n{old:?}\n{new:?}"
                    );
                }
            }
        }
    }
}
