use std::io::Write;

use base64::Engine;
use base64::engine::general_purpose::{STANDARD, URL_SAFE_NO_PAD};
use serde_json::{Value, json};

use super::*;

const PASSWORD: &str = "q7<R&'t \"W/z+9%41\\k?>";
pub(super) const TOKEN: &str = "Zk3vQ8mXw1Lp7RtY5bNc";

pub(super) fn resource(ty: &str, attributes: Value, marked: &[&str]) -> Value {
    let path = |name| json!([{"type": "get_attr", "value": name}]);
    let paths: Vec<_> = marked.iter().map(path).collect();
    json!({"mode": "managed", "type": ty, "name": "x",
        "instances": [{"attributes": attributes, "sensitive_attributes": paths}]})
}

pub(super) fn generated(password: &str) -> Value {
    resource("random_password", json!({"result": password}), &[])
}

/// Its keys are sorted, so instances come before their resource's type.
pub(super) fn state(resources: &[Value], output: &str) -> String {
    let outputs = json!({"out": {"value": output, "type": "string"}});
    json!({"version": 4, "lineage": "a", "outputs": outputs, "resources": resources}).to_string()
}

pub(super) fn screened(state: &str, rules: &Rules, earlier: &Findings) -> Screened {
    screen(state.as_bytes(), u64::MAX, rules, earlier).unwrap()
}

pub(super) fn report(state: &str) -> Report {
    screened(state, &Rules::default(), &Findings::default()).findings.report()
}

fn is_withheld(resource: &Value, output: &str) -> bool {
    report(&state(std::slice::from_ref(resource), output))
        .findings
        .iter()
        .any(|finding| finding.withheld)
}

pub(super) fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

#[test]
fn a_secret_is_found_under_any_two_encodings() {
    type Encode = fn(&str) -> String;
    let encodings: [(&str, Encode); 12] = [
        ("plain", |text| format!("before {text} after")),
        ("json", |text| json!({"a": text}).to_string().replace('<', "\\u003c")),
        ("url", |text| url::form_urlencoded::byte_serialize(text.as_bytes()).collect()),
        ("html", |text| text.replace('&', "&amp;").replace('<', "&lt;").replace('"', "&#34;")),
        ("shell", |text| format!("X='{}'", text.replace('\'', "'\\''"))),
        ("base64", |text| STANDARD.encode(format!("u:{text}"))),
        ("base64url", |text| format!("path/{}", URL_SAFE_NO_PAD.encode(format!(":{text}")))),
        ("wrapped", |text| STANDARD.encode(text).replace('J', "J\n  ")),
        ("hex", |text| format!("0x{}", hex::encode_upper(text))),
        ("gzip", |text| STANDARD.encode(gzip(text.as_bytes()))),
        ("utf-16", |text| {
            STANDARD.encode(text.bytes().flat_map(|byte| [byte, 0]).collect::<Vec<_>>())
        }),
        ("yaml", |text| format!("a: '{}'\n", text.replace('\'', "''"))),
    ];
    let mut missed = Vec::new();
    for (inner_name, inner) in encodings {
        for (outer_name, outer) in encodings {
            if !is_withheld(&generated(PASSWORD), &outer(&inner(PASSWORD))) {
                missed.push(format!("{inner_name} in {outer_name}"));
            }
            assert!(!is_withheld(&generated(PASSWORD), &outer(&inner("something else"))));
        }
    }
    assert_eq!(missed, [""; 0]);
}

#[test]
fn unmarked_documents_give_up_their_secrets_and_nothing_else() {
    for document in [
        json!([{"name": "DB_PASSWORD", "value": TOKEN}, {"name": "B", "value": "orders-main"}])
            .to_string(),
        format!("db:\n  name: orders-main\n  adminPassword: \"{TOKEN}\"\n"),
        format!("env:\n- name: API_TOKEN\n  value: {TOKEN}\n- name: B\n  value: orders-main\n"),
        format!("#!/bin/sh\nexport DB=orders-main\nexport PGPASSWORD='{TOKEN}'\n"),
        format!("Server=orders-main;User Id=app;Password={TOKEN};Encrypt=true"),
        format!("AccountName=orders-main;AccountKey={TOKEN}"),
        format!("<db><name>orders-main</name><password>{TOKEN}</password></db>"),
        format!("amqps://app:{TOKEN}@mq.example.com/orders-main"),
        format!("https://example.com/a?db=orders-main&token={TOKEN}&b=1"),
        format!("agent --cluster orders-main --token {TOKEN}"),
        format!("[db]\nname = orders-main\npassword = {TOKEN}\n"),
    ] {
        for marked in [&[][..], &["config"]] {
            let holder = resource("app", json!({"config": document}), marked);
            assert!(is_withheld(&holder, TOKEN), "{document}");
            assert!(!is_withheld(&holder, "orders-main"), "{document}");
        }
    }
}

#[test]
fn marked_text_is_withheld_only_if_it_looks_like_a_secret() {
    let withheld =
        |text: &str| is_withheld(&resource("app", json!({"input": text}), &["input"]), text);
    for secret in
        [TOKEN, "Summer2031!", "4f9c0e7ab1d24c58a6e3f70b92d1c845", "maple-otter-lantern-quilt"]
    {
        assert!(withheld(secret), "{secret}");
    }
    for harmless in [
        "orders_admin",
        "Standard_D4s_v5",
        "OrdersReadOnlyRole",
        "db-1.eu.example.com:5432",
        "10.0.0.0/16",
        "ops@example.com",
        "subnet-0a1b2c3d4e5f60718",
        "123456789012",
        "2031-01-02T03:04:05Z",
        "v1.31.2+k3s1",
        "1bf55937-431e-e903-fbcd-527795c10083",
        "9c41e07b5d2a86f3c1e94b70a5d8f2361e0c7b4a",
        "acme-prod-orders-primary",
        "https://example.com/a/b",
        "ghcr.io/acme/app:1.2.3-3f9c2ab",
    ] {
        assert!(!withheld(harmless), "{harmless}");
    }
}

#[test]
fn a_private_key_is_found_reindented_but_its_public_half_is_shared() {
    let key = rcgen::KeyPair::generate().unwrap();
    let certificate = rcgen::CertificateParams::default().self_signed(&key).unwrap().pem();
    let attributes = json!({"private_key_pem": key.serialize_pem(), "bundle": certificate});
    let holder = resource("tls_private_key", attributes, &["bundle"]);
    let body: Vec<_> = key
        .serialize_pem()
        .lines()
        .filter(|line| !line.starts_with('-'))
        .map(str::to_owned)
        .collect();
    assert!(is_withheld(&holder, &body.join("\n    ")));
    assert!(!is_withheld(&holder, &key.public_key_pem()));
    assert!(!is_withheld(&holder, &certificate));
    assert_eq!(report(&state(&[], &key.serialize_pem())).findings[0].address, "output.out");
}

#[test]
fn attributes_and_their_marks_are_read_as_terraform_reads_them() {
    let step = |name: &str| json!({"type": "get_attr", "value": name});
    let index =
        |key: Value, ty: &str| json!({"type": "index", "value": {"value": key, "type": ty}});
    for (attributes, path) in [
        (r#"{"a":["","@"]}"#, json!([step("a"), index(json!("1"), "number")])),
        (r#"{"a":["","@"]}"#, json!([step("a"), index(json!(1.0), "number")])),
        (r#"{"a":{"1":"@"}}"#, json!([step("a"), index(json!(1), "string")])),
        (
            r#"{"a":{"value":{},"value":{"b":"@"},"type":["map","string"]}}"#,
            json!([step("a"), step("b")]),
        ),
        (r#"{"type":"String","type":"SecureString","value":"@"}"#, json!([step("other")])),
    ] {
        let mut holder = resource("app", json!("ATTRIBUTES"), &[]);
        holder["instances"][0]["sensitive_attributes"] = json!([path]);
        let state =
            state(&[holder], TOKEN).replace("\"ATTRIBUTES\"", &attributes.replace('@', TOKEN));
        assert!(report(&state).findings.iter().any(|found| found.withheld), "{attributes} {path}");
    }
}

#[test]
fn addresses_hold_no_keys() {
    let instance =
        json!({"index_key": "CANARY", "attributes": {"env": {"CANARY": {"password": TOKEN}}}});
    let holder = json!({"module": "module.a[\"CAN\\\"]ARY\"].module.b[2]", "mode": "data", "type": "t", "name": "n", "instances": [instance]});
    assert_eq!(
        report(&state(&[holder], TOKEN)).findings[0].address,
        "module.a[*].module.b[2].data.t.n[*].env"
    );
}

#[test]
fn old_formats_are_searched_in_flat_attributes_and_child_outputs() {
    let entry = |value: &str, sensitive| json!({"value": value, "sensitive": sensitive});
    let primary = json!({"primary": {"attributes": {"env.0.vars.%": "1", "env.0.vars.DB_PASSWORD": PASSWORD}}});
    let modules = json!([
        {"path": ["root", "db"], "outputs": {"join": entry(TOKEN, true)}, "resources": {"fn.main.0": primary}},
        {"path": ["root"], "outputs": {"a": entry(PASSWORD, false), "b": entry(TOKEN, false)}},
    ]);
    let report = report(
        &json!({"version": 3, "terraform_version": "0.11.14", "modules": modules}).to_string(),
    );
    let addresses: Vec<_> = report.findings.iter().map(|finding| &finding.address).collect();
    assert_eq!(addresses, ["module.db.fn.main.env", "module.db.output.join"]);
    assert!(report.notes[0].contains("older than 1.8"));
}

#[test]
fn every_bound_that_hides_something_leaves_a_note() {
    let bomb = STANDARD.encode(gzip(&vec![0xFE; 5 << 20]));
    assert!(report(&state(&[generated(TOKEN)], &bomb)).notes[0].contains("compressed"));

    let large = resource("app", json!({"blob": "é".repeat(2 << 20), "password": TOKEN}), &[]);
    let found = report(&state(&[large], TOKEN));
    assert!(found.findings[0].withheld && found.notes[0].contains("too large"));

    let deep = (0..8).fold(TOKEN.to_owned(), |inner, _| json!({"token": inner}).to_string());
    let holder = resource("app", json!({"config": deep}), &[]);
    assert!(report(&state(&[holder], TOKEN)).notes[0].contains("too deep"));

    let many = (0..500).map(|group| {
        let passwords: Vec<_> =
            (0..100).map(|number| format!("{group}!{number}{:~<250}", "")).collect();
        resource("app", json!({"passwords": passwords}), &[])
    });
    let resources = Value::from_iter(many.chain([generated(TOKEN)]));
    let outputs = json!({"out": {"value": TOKEN, "type": "string"}});
    let usual = report(&format!(r#"{{"version":4,"outputs":{outputs},"resources":{resources}}}"#));
    assert!(usual.findings[0].withheld && usual.notes.is_empty());
    let reversed =
        report(&format!(r#"{{"version":4,"resources":{resources},"outputs":{outputs}}}"#));
    assert!(reversed.notes[0].contains("before the outputs"));
}

#[test]
fn suspicion_lasts_until_the_value_changes_or_is_trusted() {
    let rules = Rules::default();
    let leaking =
        screened(&state(&[generated(TOKEN)], TOKEN), &rules, &Findings::default()).findings;
    let stored = serde_json::to_string(&leaking).unwrap();
    assert!(!stored.contains(TOKEN));
    let leaking: Findings = serde_json::from_str(&stored).unwrap();
    let rotated = state(&[generated(PASSWORD)], TOKEN);
    let is_shared =
        |earlier: &Findings| screened(&rotated, &rules, earlier).outputs.withheld().is_empty();
    assert!(is_shared(&Findings::default()) && !is_shared(&leaking));

    let gone = screened(r#"{"version": 4}"#, &rules, &leaking).findings;
    assert!(gone.report().findings.is_empty() && !is_shared(&gone));
    assert!(!is_shared(&leaking.without_state()));

    let changed = screened(&state(&[], "harmless"), &rules, &leaking).findings;
    assert!(is_shared(&changed));
    let mut while_held = leaking.clone();
    while_held.include(&changed);
    assert!(!is_shared(&while_held));

    let trusting = Rules { trust: ["o*"].into_iter().collect(), ..Rules::default() };
    assert_eq!(screened(&rotated, &trusting, &leaking).findings, Findings::default());
}

#[test]
fn odd_text_never_panics() {
    let pieces = [
        "password",
        "=",
        ":",
        " ",
        "\n",
        "\"",
        "'",
        "\\",
        "é",
        "🚀",
        "://",
        "@",
        "%",
        "&",
        ";",
        "<",
        ">",
        "{",
        "}",
        "-----BEGIN ",
        "PRIVATE KEY",
        "-----",
        "-----END ",
        "H4sI",
        "u00",
        "#x",
        "- ",
        TOKEN,
    ];
    let mut random = fastrand::Rng::with_seed(4);
    for _ in 0..1000 {
        let text: String =
            (0..random.usize(..30)).map(|_| *random.choice(&pieces).unwrap()).collect();
        let holder = resource(
            "app",
            json!({"a": text, "b": text, "password": text, "c": {&text: 1}}),
            &["a", "c"],
        );
        let rules = Rules { trust: ["*"].into_iter().collect(), ..Rules::default() };
        assert!(
            screened(&state(&[holder], &text), &rules, &Findings::default())
                .outputs
                .withheld()
                .is_empty()
        );
    }
}
