//! Files that Terraform and a reader of exact keys would read differently.

use super::StateError;
use super::fields::{OTHER_CASE, REPEATED};
use super::tests::{code, listed, parse};

// In these, `@` comes before each key that is read as a field.
const FORMAT_4: &str = r#"{@"version":4,@"terraform_version":"1.9.0",@"serial":1,@"lineage":"a",
  @"outputs":{"open":{@"value":"x",@"type":"string",@"deprecated":"soon"},
    "flagged":{@"value":"y",@"type":"string","sensitive":true}},
  @"resources":[{@"module":"module.a",@"mode":"managed",@"type":"t",@"name":"n",@"instances":[
    {@"status":"tainted",@"index_key":0,@"attributes":{},@"attributes_flat":{},
     @"sensitive_attributes":[[{@"type":"index",@"value":{@"value":0,@"type":"number"}}]]}]}]}"#;
const FORMAT_3: &str = r#"{@"version":3,@"modules":[
  {@"path":["root"],@"outputs":{"open":{@"value":"x"}},@"resources":{"t.n":{
    @"primary":{@"attributes":{},@"tainted":false},@"deposed":[{@"attributes":{}}]}}},
  {@"path":["root","child"],@"outputs":{"flagged":{@"value":"y","sensitive":true}}}]}"#;
const FORMAT_1: &str = r#"{@"version":1,@"modules":[{@"path":["root"],@"outputs":{"open":"x"},
  @"resources":{"t.n":{@"tainted":[{@"attributes":{}}]}}}]}"#;
const ENVELOPE: &str =
    r#"{@"encryption_version":"v0",@"meta":{},@"encrypted_data":"",@"serial":1}"#;

fn problem(text: &str) -> Option<&'static str> {
    match parse(text) {
        Err(StateError::Malformed { problem, .. }) => Some(problem),
        _ => None,
    }
}

#[test]
fn no_field_may_be_repeated_or_spelled_in_another_case() {
    for marked in [FORMAT_4, FORMAT_3, FORMAT_1, ENVELOPE] {
        let expected = if marked == ENVELOPE { "state_encrypted" } else { "ok" };
        assert_eq!(code(marked.replace('@', "")), expected);
        for (at, _) in marked.match_indices('@') {
            let (before, rest) = marked.split_at(at);
            let name = rest.split('"').nth(1).unwrap();
            let value =
                serde_json::Deserializer::from_str(&rest[name.len() + 4..].replace('@', ""))
                    .into_iter::<serde_json::Value>()
                    .next()
                    .unwrap()
                    .unwrap();
            let with_repeat = |spelling: &str| {
                let end = at + name.len() + 4;
                let repeat = format!(r#"{value},"{spelling}":"#);
                format!("{before}{}{repeat}{}", &marked[at..end], &marked[end..]).replace('@', "")
            };
            let escaped = format!("\\u{:04x}{}", name.as_bytes()[0], &name[1..]);
            for spelling in [name, &escaped] {
                let text = with_repeat(spelling);
                assert_eq!(problem(&text), Some(REPEATED), "{text}");
            }
            let others =
                [name.to_uppercase(), name.replace('s', "\u{17F}"), name.replace('k', "\u{212A}")];
            for spelling in others.iter().filter(|spelling| *spelling != name) {
                let text = with_repeat(spelling);
                assert_eq!(problem(&text), Some(OTHER_CASE), "{text}");
            }
        }
    }
}

#[test]
fn a_field_that_is_only_in_another_case_does_not_read_as_absent() {
    assert_eq!(problem(r#"{"version":4,"serial":1,"Resources":[]}"#), Some(OTHER_CASE));
    assert_eq!(code(r#"{"Version":"2012-10-17","Statement":[]}"#), "not_a_state");
}

#[test]
fn a_flag_with_a_long_s_withholds() {
    let entry = r#"{"value":"x","type":"string","\u017Fensitive":true}"#;
    let state = parse(format!(r#"{{"version":4,"outputs":{{"a":{entry}}}}}"#)).unwrap();
    assert_eq!(listed(&state), ["a sensitive"]);
}

#[test]
fn names_that_authors_choose_keep_their_case() {
    let entry = r#"{"value":{"Type":"a","type":"b"},"type":["map","string"]}"#;
    let instance = r#"{"attributes":{"Status":1,"status":2}}"#;
    let state = parse(format!(
        r#"{{"version":4,"outputs":{{"Value":{entry},"value":{entry}}},
            "resources":[{{"instances":[{instance}]}}]}}"#
    ));
    assert_eq!(state.unwrap().outputs.len(), 2);
}

#[test]
fn outputs_in_the_places_of_two_formats_are_refused() {
    let outputs = r#""outputs":{"a":{"value":"x","type":"string"}}"#;
    for version in [3, 4] {
        let modules = format!(r#""modules":[{{"path":["root"],{outputs}}}]"#);
        assert_eq!(
            code(format!(r#"{{"version":{version},{outputs},{modules}}}"#)),
            "state_malformed"
        );
    }
}
