use super::*;

const SAMPLE: &str = r#"{"version": 4, "serial": 7, "lineage": "a", "outputs": {
  "big": {"value": [18446744073709551617, 1.10e-400], "type": ["set", "number"]},
  "text": {"value": "\u003c\ud83d\ude80\ud83d\n\"é", "type": "string"},
  "map": {"value": {"b": null, "a": true}, "type": ["map", "bool"]},
  "pw": {"value": {"CANARY": 1}, "type": ["object", {"CANARY": "number"}], "sensitive": true}},
  "resources": [{"instances": [{"status": "tainted", "attributes": {"pw": "CANARY"}}]}]}"#;

struct Nobody;

impl Observer for Nobody {
    fn outputs<'a>(&mut self, _: impl Iterator<Item = RawOutput<'a>>) {}
    fn child_outputs<'a>(&mut self, _: &str, _: impl Iterator<Item = RawOutput<'a>>) {}
    fn instance(&mut self, _: Instance) {}
    fn skipped(&mut self) {}
}

pub(super) fn parse(text: impl AsRef<[u8]>) -> Result<State, StateError> {
    read(text.as_ref(), DEFAULT_MAX_BYTES, &mut Nobody)
}

pub(super) fn listed(state: &State) -> Vec<String> {
    let line = |(name, output): (&String, &Output)| match output {
        Output::Sensitive => format!("{name} sensitive"),
        Output::Unflagged { value, ty } => format!("{name} {value} {ty}"),
    };
    state.outputs.iter().map(line).collect()
}

pub(super) fn code(text: impl AsRef<[u8]>) -> &'static str {
    parse(text).map_or_else(|error| error.code(), |_| "ok")
}

#[test]
fn values_are_exact_and_canonical() {
    let state = parse(SAMPLE).unwrap();
    assert_eq!((state.serial, state.lineage.as_str(), state.taints.len()), (7, "a", 1));
    assert_eq!(
        listed(&state),
        [
            r#"big [18446744073709551617,1.10e-400] ["set","number"]"#,
            r#"map {"a":true,"b":null} ["map","bool"]"#,
            "pw sensitive",
            "text \"<🚀\u{FFFD}\\n\\\"é\" \"string\"",
        ]
    );
}

#[test]
fn chunking_line_ends_and_a_byte_order_mark_change_nothing() {
    struct Trickle<'a>(&'a [u8]);
    impl Read for Trickle<'_> {
        fn read(&mut self, buffer: &mut [u8]) -> std::io::Result<usize> {
            self.0.read(&mut buffer[..1])
        }
    }
    let saved = format!("\u{FEFF}{}\r\n", SAMPLE.replace('\n', "\r\n"));
    let trickled = read(Trickle(saved.as_bytes()), DEFAULT_MAX_BYTES, &mut Nobody).unwrap();
    assert_eq!(listed(&trickled), listed(&parse(SAMPLE).unwrap()));
}

#[test]
fn every_prefix_is_truncated() {
    for end in 1..SAMPLE.len() {
        assert_eq!(code(&SAMPLE.as_bytes()[..end]), "state_truncated", "cut at {end}");
    }
}

#[test]
fn old_formats_give_root_outputs_with_inferred_types() {
    let state = parse(
        r#"{"modules": [
          {"outputs": {"child": {"value": "CANARY"}}, "path": ["root", "root"]},
          {"path": ["root"], "outputs": {
            "list": {"type": "list", "value": [["a"], ["b"]]},
            "mixed": {"type": "map", "value": {"a": "x", "b": ["y"]}},
            "none": {"type": "list", "value": []}}}], "version": 3}"#,
    );
    assert_eq!(
        listed(&state.unwrap()),
        [
            r#"list [["a"],["b"]] ["list",["list","string"]]"#,
            r#"mixed {"a":"x","b":["y"]} ["object",{"a":"string","b":["tuple",["string"]]}]"#,
            r#"none [] ["tuple",[]]"#,
        ]
    );
}

#[test]
fn each_kind_of_wrong_file_has_its_own_error() {
    let output = |entry: &str| format!(r#"{{"version":4,"outputs":{{"a":{entry}}}}}"#);
    let huge = output(&format!(r#"{{"value":"{}","type":"string"}}"#, "x".repeat(17 << 20)));
    for (text, expected) in [
        ("", "state_empty"),
        (" \n", "state_empty"),
        ("{}", "not_a_state"),
        ("[]", "not_a_state"),
        (r#"{"version":0}"#, "not_a_state"),
        (r#"{"version":5,"resources":{}}"#, "state_too_new"),
        (r#"{"encryption_version":"v0"}"#, "state_encrypted"),
        ("PK\x03\x04", "state_is_plan"),
        (r#"{"format_version":"1.2","planned_values":{}}"#, "state_is_plan"),
        (r#"{"format_version":"1.0"}"#, "state_is_show_json"),
        (r#"{"version":3,"backend":{"type":"s3"}}"#, "state_is_backend_pointer"),
        (r#"{"version":4}{}"#, "state_malformed"),
        (r#"{"version":4,}"#, "state_malformed"),
        (&format!(r#"{{"x":{}"#, "[".repeat(100_000)), "state_too_deep"),
        (&output(r#"{"value":"x","type":"string","sensitive":"true"}"#), "state_malformed"),
        (&output(r#"{"value":["x"],"type":["tuple",[]]}"#), "state_malformed"),
        (&output(r#"{"value":"x","value":"y","type":"string"}"#), "state_malformed"),
        (&output(r#"{"value":01,"type":"number"}"#), "state_malformed"),
        (&huge, "outputs_too_large"),
    ] {
        assert_eq!(code(text), expected, "{text:.60}");
    }
    assert_eq!(
        read(SAMPLE.as_bytes(), 100, &mut Nobody).err(),
        Some(StateError::TooLarge { limit: 100 })
    );
}

#[test]
fn outputs_that_cannot_be_found_do_not_read_as_none() {
    let outputs = r#""outputs":{"a":{"value":"x","type":"string"}}"#;
    let module = |version: u8, path: &str| {
        format!(r#"{{"version":{version},"modules":[{{"path":{path},{outputs}}}]}}"#)
    };
    for (text, expected) in [
        (module(3, r#"["root"]"#), "ok"),
        (module(3, r#"["Root"]"#), "state_malformed"),
        (module(3, r#"["child","root"]"#), "state_malformed"),
        (module(3, "[]"), "state_malformed"),
        (module(4, r#"["root"]"#), "state_malformed"),
        (format!(r#"{{"version":3,{outputs}}}"#), "state_malformed"),
        (r#"{"version":"3","services":{}}"#.to_owned(), "not_a_state"),
        (r#"{"version":4,"serial":1,"check_results":null}"#.to_owned(), "ok"),
    ] {
        assert_eq!(code(&text), expected, "{text}");
    }
}

#[test]
fn any_spelling_of_the_flag_withholds() {
    let entry = r#"{"Sensitive":true,"sensitive":false,"value":"x","type":"string"}"#;
    let state = parse(format!(r#"{{"version":4,"outputs":{{"a":{entry}}}}}"#)).unwrap();
    assert_eq!(listed(&state), ["a sensitive"]);
}

#[test]
fn damage_is_never_quoted_and_only_valid_json_is_accepted() {
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..5000 {
        let mut bytes = SAMPLE.as_bytes().to_vec();
        let at = random.usize(..bytes.len());
        bytes[at] = *random.choice(b"{}[]\",:\\ 0-e.x").unwrap();
        match parse(&bytes) {
            Ok(_) => drop(serde_json::from_slice::<serde::de::IgnoredAny>(&bytes).unwrap()),
            Err(error) => assert!(!format!("{error} {error:?}").contains("CANARY")),
        }
    }
}

#[test]
fn every_instance_of_a_large_state_is_shown_in_order_and_a_cut_one_is_refused() {
    struct Names(Vec<String>);
    impl Observer for Names {
        fn outputs<'a>(&mut self, _: impl Iterator<Item = RawOutput<'a>>) {}
        fn child_outputs<'a>(&mut self, _: &str, _: impl Iterator<Item = RawOutput<'a>>) {}
        fn instance(&mut self, instance: Instance) {
            self.0.push(instance.resource.name.clone());
        }
        fn skipped(&mut self) {}
    }
    let names = Vec::from_iter((0..3000).map(|number| format!("r{number}")));
    let instances = serde_json::json!([{"attributes": {"text": "x".repeat(1000)}}]);
    let resources =
        names.iter().map(|it| format!(r#"{{"type":"a","name":"{it}","instances":{instances}}}"#));
    let text = format!(
        r#"{{"version":4,"resources":[{}],"serial":7}}"#,
        Vec::from_iter(resources).join(",")
    );
    let mut shown = Names(Vec::new());
    assert_eq!(read(text.as_bytes(), DEFAULT_MAX_BYTES, &mut shown).unwrap().serial, 7);
    assert_eq!(shown.0, names);
    assert_eq!(code(&text[..text.len() - 5000]), code(&text[..5000]));
}
