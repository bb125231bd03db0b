use std::path::Path;

use serde_json::json;

use super::*;
use crate::guard;

const BASE: &str = "
issuers:
  github: { url: 'https://token.actions.githubusercontent.com', audience: outcrop }
  own: { url: 'https://id.example', audience: outcrop }
producers:
  network: { source: { local: { path: network.tfstate } }, withhold: ['debug_*'] }
";

fn read(text: &str) -> Result<Policy, Vec<String>> {
    let file = |path: &str, text: &str| PolicyFile { path: path.into(), text: Ok(text.into()) };
    parse(Path::new("."), &[file("/p/base.yaml", BASE), file("/p/more.yaml", text)])
        .map_err(|diagnostics| diagnostics.iter().map(ToString::to_string).collect())
}

fn with_identity(issuer: &str, claims: &str) -> Result<Policy, Vec<String>> {
    read(&format!(
        "consumers: {{ app: {{ identities: [{{ issuer: {issuer}, claims: {claims} }}] }} }}"
    ))
}

#[test]
fn every_error_is_reported_with_its_line() {
    let errors = read(
        "producers:
  network: { source: { local: { path: x } }, witheld: [a], withhold: 'a, b' }
consumers:
  app:
    reads: { netwrok: [a] }
    mirrors:
      - ssm: { prefix: /a, tier: standart }
      - ssm: { prefix: /a/b }
    triggers: [{ webhook: { url: 'https://ci.example', secret: whsec_CANARY } }]",
    );
    assert_eq!(
        errors.unwrap_err(),
        [
            "/p/more.yaml:2: `withhold` must be a list of output names or patterns, such as [vpc_id, \"private_*\"]",
            "/p/more.yaml:2: duplicate name `network`: it is also defined at /p/base.yaml:6",
            "/p/more.yaml:2: unknown key `witheld` in `network`. Did you mean `withhold`?",
            "/p/more.yaml:5: unknown producer `netwrok`. Did you mean `network`?",
            "/p/more.yaml:7: unknown value `standart`. Did you mean `standard`?",
            "/p/more.yaml:8: duplicate name `ssm` (also on line 7): give each its own `name`",
            "/p/more.yaml:8: this mirror's prefix overlaps the one at /p/more.yaml:7: whoever may read one could read the other",
            "/p/more.yaml:9: `secret` must be `{ env: NAME }` or `{ file: PATH }`: a policy never holds a secret",
        ]
    );
}

#[test]
fn identities_must_name_someone() {
    for (issuer, claims, valid) in [
        ("own", "{}", false),
        ("own", "{ sub: '*' }", false),
        ("own", "{ sub: [a, '**'] }", false),
        ("own", "{ sub: a, team: {} }", false),
        ("own", "{ sub: a, team: [] }", false),
        ("own", "{ sub: 'a*' }", true),
        ("github", "{ ref: refs/heads/main }", false),
        ("github", "{ repository: 'acme*' }", false),
        ("github", "{ repository: '*/app' }", false),
        ("github", "{ repository: [acme/app, 'a*/app'] }", false),
        ("github", "{ job_workflow_ref: 'acme/ci/x.yml@main' }", false),
        ("github", "{ sub: 'environment:prod' }", false),
        ("github", "{ sub: 'job_workflow_ref:acme/ci/x.yml@main' }", false),
        ("github", "{ sub: ['repo:acme/app:pull_request', 'environment:prod'] }", false),
        ("github", "{ sub: 'repository_owner:acme*' }", false),
        ("github", "{ sub: ['repo:acme/app:pull_request', 'repository_owner:acme'] }", true),
        ("github", "{ sub: 'repository_owner_id:4711:environment:*' }", true),
        ("github", "{ repository: 'acme/*' }", true),
        ("github", "{ sub: 'repo:acme/app:*' }", true),
        ("github", "{ repository_owner_id: 4711 }", true),
    ] {
        assert_eq!(with_identity(issuer, claims).is_ok(), valid, "{issuer} {claims}");
    }
}

fn with_producer(keys: &str) -> Result<Policy, Vec<String>> {
    read(&format!("producers:\n  db:\n    source: {{ local: {{ path: x }} }}\n    {keys}\n"))
}

#[test]
fn a_pattern_that_can_match_no_output_is_an_error() {
    for pattern in
        ["debug.*", "db.password", "key_?", "key_[0-9]", "!secret", "a|b", "“debug_*”", "a\u{200B}"]
    {
        let grant = format!("consumers: {{ app: {{ reads: {{ network: ['*', '{pattern}'] }} }} }}");
        for policy in [with_producer(&format!("withhold: ['{pattern}']")), read(&grant)] {
            assert!(policy.unwrap_err()[0].contains("can match no output"), "{pattern}");
        }
    }
    let policy = with_producer("withhold: [größe, कुंजी_*, a-1]").unwrap();
    let withhold = &policy.producers["db"].rules.withhold;
    assert!(["größe", "कुंजी_1", "a-1"].iter().all(|name| withhold.matches(name)));
}

#[test]
fn a_syntax_error_names_its_likely_cause() {
    for (text, cause) in [
        ("```yaml\nconsumers:\n  app: {}\n```\n", "remove the code fence on line 1"),
        ("issuers:\n  a:\n    url:\u{A0}x # y\n    audience: b\n", "line 3 has a no-break space"),
        ("consumers:\n  a:\n    reads: { network: [*_id] }\n", "starts with * needs quotes"),
    ] {
        let errors = read(text).unwrap_err();
        assert!(errors[0].contains(cause), "{errors:?}");
    }
}

#[test]
fn no_url_may_name_a_link_local_address() {
    let source = |source: &str| format!("producers: {{ x: {{ source: {{ {source} }} }} }}");
    let consumer = |keys: &str| format!("consumers: {{ x: {{ {keys} }} }}");
    for text in [
        "issuers: { x: { url: URL, audience: a } }".into(),
        "issuers: { x: { url: x, jwks_url: URL, audience: a } }".into(),
        "events: { x: { sqs: { queue_url: URL } } }".into(),
        "alerts: { x: { webhook: { url: URL, secret: { env: S } } } }".into(),
        "console: { url: URL }".into(),
        source("s3: { bucket: b, key: k, endpoints: { s3: URL } }"),
        source("s3: { bucket: b, key: k, endpoints: { sts: URL } }"),
        source("gcs: { bucket: b, storage_custom_endpoint: URL }"),
        source("http: { address: URL }"),
        source(
            "hcp: { hostname: URL, organization: o, workspaces: { name: w }, token: { env: T } }",
        ),
        consumer("mirrors: { ssm: { prefix: /a, endpoints: { ssm: URL } } }"),
        consumer("mirrors: { consul: { prefix: a, address: URL } }"),
        consumer("triggers: { hcp: { url: URL, workspace_id: ws-a, token: { env: T } } }"),
    ] {
        assert_eq!(read(&text.replace("URL", "'https://10.0.0.1'")).err(), None, "{text}");
        assert!(read(&text.replace("URL", "'https://169.254.0.1'")).is_err(), "{text}");
    }
}

#[test]
fn only_an_empty_list_turns_the_holds_off() {
    assert_eq!(
        with_producer("holds:\n    # - tainted").unwrap_err(),
        [
            "/p/more.yaml:4: `holds` must be a list: write [] for none, or remove the key for the default"
        ]
    );
    assert_eq!(with_producer("holds: []").unwrap().producers["db"].holds, []);
}

#[test]
fn claims_match_as_text_by_element_and_by_nesting() {
    for (rule, claims, expected) in [
        ("{ id: 0123 }", json!({"id": "0123"}), true),
        ("{ id: 0123 }", json!({"id": 123}), false),
        ("{ id: '7', ok: true }", json!({"id": 7, "ok": true}), true),
        ("{ id: '7', other: '*' }", json!({"id": 7}), false),
        ("{ id: '7', other: '*' }", json!({"id": 7, "other": null}), false),
        ("{ groups: [x, ops] }", json!({"groups": ["dev", "ops"]}), true),
        ("{ k.io: { ns: a } }", json!({"k.io": {"ns": "a"}}), true),
        ("{ k.io: a }", json!({"k": {"io": "a"}}), false),
    ] {
        let principal =
            Principal { issuers: vec!["own".into()], claims: claims.as_object().unwrap().clone() };
        let matched = with_identity("own", rule).unwrap().consumers_of(&principal);
        assert_eq!(matched.len() == 1, expected, "{rule} on {claims}");
    }
}

#[test]
fn a_view_is_the_union_of_pairs_less_what_is_withheld() {
    let policy = read(
        "consumers:
  one: { reads: { network: [a, pw] } }
  two: { reads: { 'net*': ['debug_*'], 'other*': [b] } }",
    )
    .unwrap();
    let outputs = crate::sample::sample(
        "l",
        1,
        &[("a", "1"), ("b", "2"), ("debug_x", "3"), ("!pw", "4"), ("!key", "5")],
    )
    .outputs;
    let grant =
        Grant::of(policy.consumers.values().map(|consumer| &**consumer), "network").unwrap();
    let view = grant.view(&policy.producers["network"], &outputs);
    assert_eq!(view.shared.into_keys().collect::<Vec<_>>(), ["a"]);
    assert_eq!(
        view.withheld.into_iter().collect::<Vec<_>>(),
        [("debug_x", guard::Reason::Policy), ("pw", guard::Reason::Sensitive)]
    );
}

#[test]
fn workspaces_move_the_state_as_terraform_does() {
    for (source, location) in [
        ("s3: { bucket: b, key: k, workspace: default }", "s3://b/k"),
        ("s3: { bucket: b, key: k, workspace: w }", "s3://b/env:/w/k"),
        ("s3: { bucket: b, key: k, workspace: w, workspace_key_prefix: '' }", "s3://b/w/k"),
        (
            "local: { path: s/terraform.tfstate, workspace: w }",
            "/p/s/terraform.tfstate.d/w/terraform.tfstate",
        ),
    ] {
        let policy = read(&format!("producers: {{ x: {{ source: {{ {source} }} }} }}")).unwrap();
        assert_eq!(policy.producers["x"].source.location(), location);
    }
}

#[test]
fn anchors_merge_but_cannot_multiply_without_bound() {
    let policy = read(
        "producers:
  a: { source: { s3: &s3 { bucket: b, key: a } } }
  b: { source: { s3: { <<: *s3, key: b } } }",
    );
    assert_eq!(policy.unwrap().producers["b"].source.location(), "s3://b/b");

    let level = |n: usize| format!("x{n}: &x{n} [{}]\n", format!("*x{},", n - 1).repeat(9));
    let bomb = format!("x0: &x0 a\n{}", (1..12).map(level).collect::<String>());
    assert!(read(&bomb).unwrap_err()[0].contains("too large"));
    assert!(
        read(&format!("a: {}{}", "[".repeat(40), "]".repeat(40))).unwrap_err()[0]
            .contains("too deeply")
    );
}
