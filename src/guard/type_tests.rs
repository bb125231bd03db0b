//! An output's type is shared with its value, so it is searched like one.

use serde_json::{Value, json};

use super::tests::{TOKEN, generated, screened};
use super::{Findings, Rules, Screened};

fn with_output(value: &Value, ty: &Value, password: &str, earlier: &Findings) -> Screened {
    let outputs = json!({"out": {"value": value, "type": ty}});
    let state = json!({"version": 4, "outputs": outputs, "resources": [generated(password)]});
    screened(&state.to_string(), &Rules::default(), earlier)
}

fn is_shared(value: &Value, ty: &Value, password: &str, earlier: &Findings) -> bool {
    with_output(value, ty, password, earlier).outputs.shared().contains_key("out")
}

#[test]
fn a_secret_is_found_among_attribute_names_that_the_value_lacks() {
    let none = Findings::default();
    for name in [TOKEN.to_owned(), hex::encode(TOKEN)] {
        let object = json!(["object", {&name: "string"}]);
        for (value, ty) in [
            (json!([]), json!(["list", object])),
            (json!([]), json!(["set", object])),
            (json!({}), json!(["map", object])),
            (json!(null), object.clone()),
            (json!(null), json!(["object", {&name: "string"}, [&name]])),
            (json!({"a": [null]}), json!(["object", {"a": ["tuple", [object]]}])),
        ] {
            assert!(!is_shared(&value, &ty, TOKEN, &none), "{ty}");
            assert!(is_shared(&value, &ty, "another-Passw0rd", &none), "{ty}");
        }
    }
}

#[test]
fn the_words_of_a_type_are_no_leak() {
    let ty = json!(["list", ["object", {"a": "number"}]]);
    for password in ["list", "object", "number"] {
        assert!(is_shared(&json!([]), &ty, password, &Findings::default()));
    }
}

#[test]
fn a_private_key_is_known_for_one_as_a_key_or_an_attribute_name() {
    let key = rcgen::KeyPair::generate().unwrap().serialize_pem();
    for (value, ty) in [
        (json!(null), json!(["object", {&key: "bool"}])),
        (json!({&key: true}), json!(["map", "bool"])),
    ] {
        assert!(!is_shared(&value, &ty, TOKEN, &Findings::default()));
    }
}

#[test]
fn suspicion_of_a_type_lasts_until_the_type_changes() {
    let list_of = |name: &str| json!(["list", ["object", {name: "string"}]]);
    let found = with_output(&json!([]), &list_of(TOKEN), TOKEN, &Findings::default()).findings;
    let found: Findings = serde_json::from_str(&serde_json::to_string(&found).unwrap()).unwrap();
    let rotated = "another-Passw0rd";
    assert!(!is_shared(&json!(null), &list_of(TOKEN), rotated, &found));
    assert!(is_shared(&json!([]), &list_of("id"), rotated, &found));
}
