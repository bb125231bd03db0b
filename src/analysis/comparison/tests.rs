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
        let mut entry = json!({"source": {"local": {"path": name}}, "withhold": some(&outputs)});
        for names in some(&["ba", "b*", "*a", "*b"]).into_iter().filter(|_| name.contains('{')) {
            entry["overrides"][names] = json!({"withhold": some(&outputs)});
        }
        producers.insert(name.into(), entry);
    }
    for names in some(&["a", "ba", "*", "a*", "*b"]) {
        reads.insert(names.into(), json!(some(&outputs)));
    }
    let text = json!({"producers": producers, "consumers": {"c": {"reads": reads}}}).to_string();
    let policy =
        parse(Path::new("."), &[PolicyFile { path: "/p.yaml".into(), text: Ok(text) }]).ok()?;
    // With two, the policy does not tell which one a name comes from.
    (policy.families.len() < 2).then_some(policy)
}

fn can_read(policy: &Policy, name: &str, output: &str) -> bool {
    let member = || policy.families.first()?.member(&format!("/{name}")).map(Into::into);
    let producer = policy.producers.get(name).cloned().or_else(member);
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
                let is_reported = gained.iter().any(|Access { producer, selection, .. }| {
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
