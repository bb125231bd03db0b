//! Runs `tests/leak-kinds.txt`: each kind of value, in each kind of place that holds one.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Value, json};

use super::findings::Evidence;
use super::formats::{is_public, is_reference};
use super::hunt::Hunt;
use super::settings::is_setting;
use super::tests::resource;

/// Replaces `<m20>` and the like with random text, so that the table holds nothing like a real key.
fn expand(text: &str, seed: u64) -> String {
    let mut parts = text.split('<');
    let mut expanded = parts.next().unwrap().to_owned();
    for part in parts {
        let (code, rest) = part.split_once('>').unwrap();
        let (kind, length) = code.split_at(1);
        let length: usize = length.parse().unwrap();
        let mut random = fastrand::Rng::with_seed(seed + length as u64);
        let classes: &[&str] = match kind {
            "m" => &["ABCDEFGHJKLMNPQRSTUVWXYZ", "0123456789", "abcdefghijkmnopqrstuvwxyz"],
            "l" => &["abcdefghijkmnopqrstuvwxyz", "0123456789"],
            "U" => &["ABCDEFGHJKLMNPQRSTUVWXYZ", "0123456789"],
            "h" => &["abcdef", "0123456789"],
            _ => &[],
        };
        if kind == "b" {
            expanded += &STANDARD.encode((0..length).map(|_| random.u8(..)).collect::<Vec<_>>());
        }
        for class in classes.iter().cycle().take(length) {
            expanded.push(char::from(*random.choice(class.as_bytes()).unwrap()));
        }
        expanded += rest;
    }
    expanded.replace("\\n", "\n")
}

fn holder(kind: &str, key: &str, value: &str) -> Value {
    let parameter = |ty, name: &str, value: &str| {
        let attributes = json!({"name": format!("/shop/{name}"), "type": ty, "value": value});
        resource("aws_ssm_parameter", attributes, &["value"])
    };
    let marked = |input| resource("terraform_data", json!({"input": input}), &["input"]);
    match kind {
        "unmarked" => resource("app", json!({"settings": {key: value}}), &[]),
        "marked" => marked(json!({key: value})),
        "pair" => marked(json!([{"name": key, "value": value}])),
        "json" => parameter("SecureString", "all", &json!({key: value}).to_string()),
        "yaml" => marked(json!(format!("replicas: 2\n{key}: {}\n", json!(value)))),
        "base64" => marked(json!({"data": {key: STANDARD.encode(value)}})),
        "kubernetes" => resource("kubernetes_secret", json!({"data": {key: value}}), &["data"]),
        "String" | "SecureString" => parameter(kind, key, value),
        "manager" => {
            let arn = format!("arn:aws:secretsmanager:eu-west-1:1:secret:shop/{key}-a1B2c3");
            let attributes = json!({"secret_id": arn, "secret_string": value});
            resource("aws_secretsmanager_secret_version", attributes, &["secret_string"])
        }
        "tokens" => resource("app", json!({"tokens": {key: value}}), &[]),
        "generated" => {
            let mut generated = resource("random_password", json!({"result": value}), &["result"]);
            generated["name"] = json!(key);
            generated
        }
        _ => panic!("unknown place {kind}"),
    }
}

fn is_withheld(resources: &[Value], name: &str, output: &str) -> bool {
    let outputs = json!({name: {"value": output, "type": "string"}});
    let state = json!({"version": 4, "outputs": outputs, "resources": resources}).to_string();
    let mut hunt = Hunt::default();
    assert!(crate::state::read(state.as_bytes(), u64::MAX, &mut hunt).is_ok());
    hunt.finish(None).0.get(name).is_some_and(|found| found.evidence == Evidence::Strong)
}

#[test]
fn every_kind_of_value_is_judged_rightly_in_every_place() {
    let (mut places, mut wrong, mut count) = ("", Vec::new(), 0);
    for (seed, line) in (0..).zip(include_str!("../../tests/leak-kinds.txt").lines()) {
        let Some((label, rest)) = line.split_once(' ').filter(|(label, _)| *label != "#") else {
            continue;
        };
        if label == "in" {
            places = rest;
            continue;
        }
        assert!(matches!(label, "ok" | "leak"), "{line}");
        let (key, values) = rest.split_once(' ').unwrap();
        for value in values.split(" | ") {
            let (value, output) = value.split_once(" => ").unwrap_or((value, value));
            for place in places.split(' ') {
                let holder = holder(place, key, &expand(value, seed));
                count += 1;
                if is_withheld(&[holder], "out", &expand(output, seed)) != (label == "leak") {
                    wrong.push(format!("{label} {key} {value} in {place}"));
                }
            }
        }
    }
    assert!(wrong.is_empty() && count > 1000, "of {count}:\n{}", wrong.join("\n"));
}

#[test]
fn a_harmless_name_on_a_copy_clears_nothing() {
    let value = expand("<h32>", 1);
    for place in ["marked", "json", "String", "SecureString", "manager", "generated"] {
        for name in ["zone_id", "source_code_hash", "public_key"] {
            let copy = resource("app", json!({name: value}), &[]);
            assert!(
                is_withheld(&[holder(place, "partner", &value), copy], name, &value),
                "{place}"
            );
        }
    }
}

#[test]
fn random_text_is_not_taken_for_a_setting_or_a_public_format() {
    let mut random = fastrand::Rng::with_seed(5);
    let mut excused = Vec::new();
    for signs in ["", "-_", "+/", "!#$%&*()-_=+[]{}<>:?"] {
        let alphabet: Vec<char> =
            ('a'..='z').chain('A'..='Z').chain('0'..='9').chain(signs.chars()).collect();
        for length in [12, 16, 20, 24, 32].repeat(2000) {
            let text: String = (0..length).map(|_| *random.choice(&alphabet).unwrap()).collect();
            if is_setting(&text) || is_public(&text) || is_reference(&text) {
                excused.push(text);
            }
        }
    }
    assert_eq!(excused, [""; 0]);
}

#[test]
fn an_access_key_is_an_id_only_beside_its_secret_key() {
    let (id, secret) = (expand("<U20>", 1), expand("<m40>", 2));
    let pair = json!({"access_key": id, "secret_key": secret});
    for holder in
        [resource("app", pair.clone(), &[]), resource("app", json!({"s3": pair}), &["s3"])]
    {
        let holder = [holder];
        assert!(!is_withheld(&holder, "out", &id) && is_withheld(&holder, "out", &secret));
    }
    assert!(is_withheld(&[resource("app", json!({"access_key": id}), &[])], "out", &id));
}

#[test]
fn every_output_is_judged_rightly_by_itself() {
    let (mut wrong, mut count) = (Vec::new(), 0);
    for (seed, line) in (0..).zip(include_str!("../../tests/leak-signs.txt").lines()) {
        let [rule, name, values] = Vec::from_iter(line.splitn(3, ' '))[..] else { continue };
        for value in values
            .split(" | ")
            .filter(|_| rule != "#")
            .map(|value| expand(value, seed).replace('‹', "<").replace('¦', "|"))
        {
            let is_encodable = name == "out";
            for text in [Some(value.clone()), is_encodable.then(|| STANDARD.encode(&value))]
                .into_iter()
                .flatten()
            {
                let state =
                    json!({"version": 4, "outputs": {name: {"value": text, "type": "string"}}});
                let found = super::tests::report(&state.to_string())
                    .findings
                    .pop()
                    .map_or("ok".into(), |it| it.rule);
                count += 1;
                wrong.extend(
                    (found != rule).then(|| format!("{name} {text}: {found}, and not {rule}")),
                );
            }
        }
    }
    assert!(wrong.is_empty() && count > 200, "of {count}:\n{}", wrong.join("\n"));
}

#[test]
fn a_secret_is_traced_in_another_case_and_cut_but_not_into_a_name() {
    let secret = expand("<m24>", 3);
    for holder in ["generated", "marked"].map(|place| [holder(place, "db", &secret)]) {
        for altered in
            [secret.to_uppercase(), format!("a/{}", &secret[3..20]), secret[..16].to_lowercase()]
        {
            assert!(is_withheld(&holder, "out", &altered), "{altered}");
        }
        assert!(!is_withheld(&holder, "out", &format!("ends in {}", &secret[20..])));
    }
    let bucket = format!("logs-{}", secret[..8].to_lowercase());
    assert!(!is_withheld(
        &[holder("generated", "db", &secret), resource("app", json!({"bucket": bucket}), &[])],
        "out",
        &bucket
    ));
}

#[test]
fn a_random_value_is_a_secret_under_a_secrets_name_only() {
    let drawn = [resource("random_string", json!({"result": "kepabuto"}), &[])];
    assert!(is_withheld(&drawn, "api_token", "kepabuto"));
    assert!(
        !is_withheld(&drawn, "suffix", "kepabuto") && !is_withheld(&[], "api_token", "kepabuto")
    );
}

#[test]
fn the_ids_inside_a_tunnels_token_are_no_secrets() {
    let (account, secret) = (expand("<h32>", 1), expand("<b32>", 2));
    let token = STANDARD.encode(
        json!({"a": account, "t": "1bf55937-431e-e903-fbcd-527795c10083", "s": secret}).to_string(),
    );
    let tunnel = [resource("app", json!({"tunnel_token": token}), &["tunnel_token"])];
    assert!(!is_withheld(&tunnel, "out", &account) && is_withheld(&tunnel, "out", &secret));
}
