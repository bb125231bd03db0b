//! Digests are stored, so they must change with an entry's meaning and with nothing else.

use super::{ALERTS, Policy, PolicyFile, parse};

const PRODUCER: &str = "producers: { net: {
  source: { s3: { bucket: b, key: k } }, withhold: [a, b], encryption: { passphrase: { file: key } } } }";
const TRIGGER: &str = "consumers: { app: { triggers: [
  { debounce: 30s, webhook: { url: 'https://ci.example', secret: { file: key } } }] } }";

fn read(path: &str, text: &str) -> Policy {
    parse("/".as_ref(), &[PolicyFile { path: path.into(), text: Ok(text.into()) }]).unwrap()
}

fn of_producer(path: &str, text: &str) -> String {
    read(path, text).producers.values().next_back().unwrap().digest().to_owned()
}

fn of_trigger(path: &str, text: &str) -> String {
    read(path, text).triggers().next().unwrap().1.digest().to_owned()
}

#[test]
fn the_form_of_a_digest_is_fixed() {
    let policy = read("/p/a.yaml", PRODUCER);
    let producer = &policy.producers["net"];
    assert_eq!(producer.digest(), producer.digest_under(env!("CARGO_PKG_VERSION")));
    assert_eq!(
        producer.digest_under("1.0.0"),
        "5223e66ae30b168fe7471d7104cc33fe834f84c48f9f8533389052fff6a0ca5a"
    );
    assert_eq!(
        of_trigger("/p/a.yaml", TRIGGER),
        "13b2b4d7d4bc1e8086fe6257e888bd5b8151a25a4dc82a4cafef2e3068a28537"
    );
}

#[test]
fn formatting_and_neighbours_change_no_digest() {
    let text = r#"
# The same two entries, written in another way.
consumers:
  app:
    reads: { net: [a] }
    triggers:
      - webhook:
          secret: &key { file: "key" }
          url: https://ci.example
        debounce: '30s'
producers:
  another: { source: { local: { path: other.tfstate } } }
  net:
    encryption:
      passphrase: *key
    withhold:
      - "a"  # A comment.
      - b
    source:
      s3: { <<: { key: k }, bucket: 'b' }
"#;
    assert_eq!(of_producer("/p/b.yaml", text), of_producer("/p/a.yaml", PRODUCER));
    assert_eq!(of_trigger("/p/b.yaml", text), of_trigger("/p/a.yaml", TRIGGER));
}

#[test]
fn an_edit_changes_the_digest() {
    for (old, new) in [
        ("net:", "network:"),
        ("key: k", "key: other"),
        ("key: k", "key: k, region: eu-west-1"),
        ("[a, b]", "[a]"),
        ("withhold", "trust"),
        ("withhold", "leak_guard: strict, withhold"),
        ("file: key", "env: key"),
    ] {
        let edited = of_producer("/p/a.yaml", &PRODUCER.replace(old, new));
        assert_ne!(edited, of_producer("/p/a.yaml", PRODUCER), "{new}");
    }
    for (old, new) in
        [("30s", "31s"), ("ci.example", "cd.example"), ("debounce", "name: x, debounce")]
    {
        let edited = of_trigger("/p/a.yaml", &TRIGGER.replace(old, new));
        assert_ne!(edited, of_trigger("/p/a.yaml", TRIGGER), "{new}");
    }
}

#[test]
fn the_folder_counts_only_through_relative_paths() {
    for (digest, text) in
        [(of_producer as fn(&str, &str) -> String, PRODUCER), (of_trigger, TRIGGER)]
    {
        assert_ne!(digest("/p/a.yaml", text), digest("/q/a.yaml", text));
        let absolute = text.replace("file: key", "file: /key");
        assert_eq!(digest("/p/a.yaml", &absolute), digest("/q/a.yaml", &absolute));
    }
}

#[test]
fn the_order_of_deprecations_counts_where_it_chooses_the_message() {
    let with = |messages: &str| {
        let keys = format!("deprecated: {{ {messages} }}, withhold");
        of_producer("/p/a.yaml", &PRODUCER.replace("withhold", &keys))
    };
    assert_eq!(with("a: x, b: y, 'c*': z"), with("'c*': z, b: y, a: x"));
    assert_ne!(with("'a*': x, '*b': y"), with("'*b': y, 'a*': x"));
}

#[test]
fn a_discovered_producer_has_the_digest_of_its_own_place() {
    let text = "producers: { '{a}{b}': { source: { s3: { bucket: b, key: '{a}/{b}' } } } }";
    let policy = read("/p/a.yaml", text);
    let [one, again, other] =
        ["x/yz", "x/yz", "xy/z"].map(|key| policy.families[0].member(key).unwrap());
    assert_eq!((&one.source, one.digest()), (&again.source, again.digest()));
    assert_eq!(one.name, other.name);
    assert_ne!(one.source, other.source);
    assert_ne!(one.digest(), other.digest());
}

#[test]
fn ignored_http_keys_are_no_input() {
    let with = |keys: &str| {
        let source = format!("{{ http: {{ address: 'https://s.example', {keys} }} }}");
        of_producer("/p/a.yaml", &format!("producers: {{ net: {{ source: {source} }} }}"))
    };
    assert_eq!(with("lock_address: 'https://user:password@s.example'"), with(""));
}

#[test]
fn an_alerts_digest_is_that_of_its_name_and_webhook() {
    let with = |name: &str, on: &str, host: &str| {
        let webhook = format!("{{ url: 'https://{host}', secret: {{ env: S }} }}");
        let text = format!("{PRODUCER}\nalerts: {{ {name}: {{ on: {on}, webhook: {webhook} }} }}");
        read("/p/a.yaml", &text).trigger(ALERTS, name).unwrap().digest().to_owned()
    };
    let digest = with("ops", "hold", "a.example");
    assert_eq!(digest, with("ops", "withdrawal", "a.example"));
    assert_ne!(digest, with("ops", "hold", "b.example"));
    assert_ne!(digest, with("team", "hold", "a.example"));
}
