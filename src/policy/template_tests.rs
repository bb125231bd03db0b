//! `for_each`, `overrides`, and the placeholders that discovery fills.

use std::collections::BTreeMap;
use std::path::Path;

use serde_json::json;

use super::*;

fn read(text: &str) -> Result<Policy, Vec<String>> {
    let text = format!("issuers: {{ ci: {{ url: 'https://ci.example', audience: o }} }}\n{text}");
    parse(Path::new("."), &[PolicyFile { path: "/p.yaml".into(), text: Ok(text) }])
        .map_err(|diagnostics| diagnostics.iter().map(ToString::to_string).collect())
}

/// Producers in one bucket, each as a name, a key and further settings.
fn in_bucket(entries: &[(&str, &str, &str)]) -> String {
    let entry = |(name, key, rest): &(&str, &str, &str)| {
        format!("  '{name}': {{ source: {{ s3: {{ bucket: b, key: '{key}' }} }}, {rest} }}\n")
    };
    format!("producers:\n{}", entries.iter().map(entry).collect::<String>())
}

fn with_repository(repository: &str) -> Principal {
    let claims = serde_json::from_value(json!({"repository": repository})).unwrap();
    Principal { issuers: vec!["ci".into()], claims }
}

#[test]
fn a_map_gives_every_combination_and_a_list_gives_each_maps() {
    let policy = read(
        "consumers:
  '{env}-{app}':
    for_each: [{ env: dev, app: [a, b], id: 007 }, { env: [stage, prod], app: a, id: 1 }]
    mirrors: [ssm: { prefix: '/{id}/{env}/{app}' }]",
    );
    let consumers = policy.unwrap().consumers;
    let found =
        consumers.iter().map(|(name, one)| format!("{name} {}", one.mirrors[0].layout.prefix));
    assert_eq!(
        Vec::from_iter(found),
        ["dev-a /007/dev/a", "dev-b /007/dev/b", "prod-a /1/prod/a", "stage-a /1/stage/a"]
    );
}

#[test]
fn an_instance_has_the_digests_of_the_same_entry_written_out() {
    let with = |name: &str, keys: &str| {
        let trigger = "gitlab: { project: 'acme/NAME', ref: main, token: { env: T }, variables: { P: '{producer}' } }";
        let consumers = format!("consumers: {{ 'NAME': {{ {keys} triggers: [{trigger}] }} }}");
        let policy =
            read(&(in_bucket(&[("NAME", "NAME", keys)]) + &consumers).replace("NAME", name));
        let policy = policy.unwrap();
        [policy.producers["a"].digest(), policy.consumers["a"].triggers[0].digest()]
            .map(String::from)
    };
    assert_eq!(with("{x}", "for_each: { x: [a, b] },"), with("a", ""));
}

#[test]
fn what_would_be_silently_literal_or_too_wide_is_an_error() {
    let family = |rest| in_bucket(&[("{stack}", "{stack}", rest)]);
    let consumer = |rest: &str| format!("consumers: {{ 'a-{{x}}': {{ {rest} }} }}");
    let gitlab =
        "gitlab: { project: p, ref: main, token: { env: T }, variables: { P: '{prodcer}' } }";
    let many = format!("[{}]", Vec::from_iter((0..100).map(|n| n.to_string())).join(","));
    for (text, expected) in [
        (family("owner: '{stak}'"), "unknown placeholder `{stak}`. Did you mean `stack`?"),
        (
            family("identities: { issuer: ci, claims: { sub: '{env}' } }"),
            "unknown placeholder `{env}`",
        ),
        (family("withhold: '{stack}'"), "`{stack}` is discovered, so it works only in"),
        (family("overrides: { a: { owner: '{y}' } }"), "unknown placeholder `{y}`"),
        (family("overrides: { a: { withhold: } }"), "`withhold` is empty"),
        (family("overrides: { a: { source: x } }"), "unknown key `source` in `a`"),
        (in_bucket(&[("a-{s}", "{s}", "overrides: { b-x: { listed: true } }")]), "matches no name"),
        (in_bucket(&[("{a}-{b}", "{a...}/{b...}", "")]), "only one placeholder"),
        (consumer("for_each: { x: ['*'] }"), "with no `*`"),
        (consumer("for_each: { x: ['{y}'] }"), "and no placeholder"),
        (consumer("for_each: { x: 'a, b' }"), "a list of plain texts"),
        (consumer("for_each: { x: }"), "not empty"),
        (consumer("for_each: [a, b]"), "values by placeholder"),
        (consumer("for_each: { x: a, y: [a, b] }"), "Put each placeholder that varies in the name"),
        (
            consumer("for_each: { x: a }, identities: { issuer: ci, claims: { sub: {x} } }"),
            "needs quotes",
        ),
        (
            consumer(&format!("for_each: {{ x: a }}, triggers: [{gitlab}]")),
            "unknown placeholder `{prodcer}`",
        ),
        (consumer("for_each: { x: a, release: b }, triggers: []"), "triggers fill `{release}`"),
        (consumer(&format!("for_each: {{ x: &n {many}, y: *n, z: *n }}")), "the limit is 100,000"),
        ("consumers:\n  {x}-a:\n    for_each: { x: a }".into(), "needs quotes"),
    ] {
        let errors = read(&text).err().unwrap_or_default().join("\n");
        assert!(errors.contains(expected), "{text}\ngave: {errors}");
    }
}

#[test]
fn braces_in_a_plain_entry_stay_text() {
    let policy =
        read("consumers: { a: { identities: { issuer: ci, claims: { repository: '{x}' } } } }");
    assert_eq!(policy.unwrap().consumers_of(&with_repository("{x}")).len(), 1);
}

#[test]
fn discovery_fills_the_owner_and_the_identities() {
    let rest = "owner: 'team {path}', identities: { issuer: ci, claims: { repository: 'acme/{path...}' } }";
    let policy = read(&in_bucket(&[("old.{path...}", "{path...}/state", rest)])).unwrap();
    let member = policy.families[0].member("eu/net/state").unwrap();
    assert_eq!((&*member.name, member.owner.as_deref()), ("old.eu.net", Some("team eu/net")));
    let repositories = ["acme/eu/net", "acme/eu.net", "acme/eu/db", "acme/{path...}"];
    let admitted = repositories.map(|name| member.is_written_by(&with_repository(name)));
    assert_eq!(admitted, [true, false, false, false]);
}

#[test]
fn an_override_changes_only_its_keys_and_only_its_producers() {
    let entry =
        "owner: all, withhold: a, identities: { issuer: ci, claims: { repository: '{s}' } }";
    let overrides =
        "overrides: { db: { trust: user, owner: '{s} team' }, 'd*': { owner: d, withhold: [] } }";
    for (for_each, name) in [("", "discovered"), (", for_each: { s: [db, dns, net] }", "listed")] {
        let producer = |rest: &str, key: &str| {
            let policy = read(&in_bucket(&[("{s}", "{s}", &format!("{rest}{for_each}"))])).unwrap();
            let listed = policy.producers.get(key).map(|one| Producer::clone(one));
            listed.unwrap_or_else(|| policy.families[0].member(key).unwrap())
        };
        let [db, dns, net] =
            ["db", "dns", "net"].map(|key| producer(&format!("{entry}, {overrides}"), key));
        let summary = |one: &Producer| {
            assert!(one.is_written_by(&with_repository(&one.name)), "{name}");
            (
                one.owner.clone().unwrap(),
                one.rules.withhold.matches("a"),
                one.rules.trust.matches("user"),
            )
        };
        assert_eq!(summary(&db), ("db team".into(), false, true), "{name}");
        assert_eq!(summary(&dns), ("d".into(), false, false), "{name}");
        assert_eq!(summary(&net), ("all".into(), true, false), "{name}");
        assert_eq!(net.digest(), producer(entry, "net").digest(), "{name}");
        assert_ne!(dns.digest(), producer(entry, "dns").digest(), "{name}");
    }
}

#[test]
fn a_policys_tests_see_overrides() {
    let failures = |names: &str| {
        let rest = "withhold: a, overrides: { 'dev-*': { withhold: [] }, dev-db: { withhold: a } }";
        let test = format!(
            "consumers: {{ c: {{ reads: {{ '*': a }} }} }}\ntests: {{ t: {{ consumer: c, cannot_read: {{ '{names}': a }} }} }}"
        );
        read(&(in_bucket(&[("{s}", "{s}", rest)]) + &test)).unwrap().run_tests()[0].failures.len()
    };
    assert_eq!(["prod-*", "dev-db", "dev-net", "*-net", "*"].map(failures), [0, 0, 1, 2, 1]);
}

#[test]
fn the_narrower_entry_wins_even_before_it_has_been_listed() {
    let entries = [("{env}-{s}", "{env}/{s}", ""), ("stage-{s}", "stage/{s}", "withhold: a")];
    let policy = read(&in_bucket(&entries)).unwrap();
    assert_eq!(policy.warnings, []);
    for listed in [&policy.families[..], &policy.families[1..]] {
        let listings = listed.iter().map(|family| {
            let keys =
                ["dev/net", "stage/net"].into_iter().filter(|key| family.name_of(key).is_some());
            FamilyListing { family, keys: keys.collect(), was_listed_before: false }
        });
        let listings = Vec::from_iter(listings);
        let roster = Roster::draw(&policy, &listings, &BTreeMap::new(), |_| Occupancy::Occupied);
        let members =
            roster.members.values().map(|one| (&*one.name, one.rules.withhold.matches("a")));
        assert_eq!(Vec::from_iter(members), [("dev-net", false), ("stage-net", true)]);
        assert_eq!(roster.problems, []);
    }
}

#[test]
fn overlaps_that_nothing_settles_are_warned_of() {
    for (one, other, expected) in [
        (
            ("prod-{s}", "prod/{s}"),
            ("{e}-core", "{e}/core"),
            "`prod-core` too, and neither has more",
        ),
        (("{e}-{s}", "{e}/{s}"), ("stage-{s}", "old/stage/{s}"), "`stage-a` to another state"),
        (("{e}-{s}", "{e}/{s}"), ("old.{p...}", "{p...}"), "twice, as"),
        (("{e}-{s}", "new/{e}/{s}"), ("old.{p...}", "old/{p...}"), ""),
        (("dev-{s}", "dev/{s}"), ("prod-{s}", "prod/{s}"), ""),
    ] {
        let warnings = |rest| {
            let policy = read(&in_bucket(&[(one.0, one.1, ""), (other.0, other.1, rest)])).unwrap();
            policy.warnings.iter().map(ToString::to_string).collect::<String>()
        };
        let found = warnings("");
        assert!(
            found.contains(expected) && found.is_empty() == expected.is_empty(),
            "{one:?}: {found}"
        );
        assert_eq!(warnings("allow_broad: true"), "");
    }
}
