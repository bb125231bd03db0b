//! States written by real Terraform and OpenTofu, compared with `terraform output -json`.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use crate::support::{Site, Stack, outcrop, project_path, run};

#[derive(Deserialize)]
struct Output {
    value: Box<RawValue>,
    r#type: Value,
    #[serde(default)]
    sensitive: bool,
}

#[derive(Deserialize)]
struct View {
    values: BTreeMap<String, Box<RawValue>>,
    types: BTreeMap<String, Value>,
    withheld: BTreeMap<String, String>,
}

/// JSON with its numbers kept as written, which `Value` would round.
#[derive(Debug, PartialEq)]
enum Exact {
    Literal(String),
    Text(String),
    Array(Vec<Exact>),
    Object(BTreeMap<String, Exact>),
}

impl Exact {
    fn of(raw: &RawValue) -> Self {
        let text = raw.get();
        match text.as_bytes()[0] {
            b'"' => Self::Text(serde_json::from_str(text).unwrap()),
            b'[' => {
                let items: Vec<&RawValue> = serde_json::from_str(text).unwrap();
                Self::Array(items.into_iter().map(Self::of).collect())
            }
            b'{' => {
                let members: BTreeMap<String, &RawValue> = serde_json::from_str(text).unwrap();
                Self::Object(members.into_iter().map(|(key, raw)| (key, Self::of(raw))).collect())
            }
            _ => Self::Literal(text.to_owned()),
        }
    }
}

fn samples(folder: &str) -> Vec<PathBuf> {
    let entries = fs::read_dir(project_path("tests/states").join(folder)).unwrap();
    let mut files: Vec<_> = entries.map(|entry| entry.unwrap().path()).collect();
    files.retain(|file| file.extension().is_some_and(|extension| extension == "tfstate"));
    assert!(!files.is_empty(), "no samples in {folder}");
    files
}

fn terraform_outputs(file: &Path) -> BTreeMap<String, Output> {
    let state = format!("-state={}", file.display());
    let printed = Stack::empty("terraform").run(&["output", "-json", &state]).success();
    serde_json::from_str(&printed).unwrap()
}

fn assert_agrees_with_terraform(view: &str, file: &Path) {
    let view: View = serde_json::from_str(view).unwrap();
    let outputs = terraform_outputs(file);
    assert_eq!(view.values.len() + view.withheld.len(), outputs.len(), "{file:?}");

    for (name, output) in outputs {
        let holds_secret =
            matches!(name.split('_').next(), Some("leak" | "silent" | "undetectable" | "token"));
        match view.withheld.get(&name).map(String::as_str) {
            Some("sensitive") if output.sensitive => {}
            Some("suspected_secret") if holds_secret => {}
            None if !output.sensitive => {
                let (shared, expected) = (Exact::of(&view.values[&name]), Exact::of(&output.value));
                assert_eq!(shared, expected, "{name} in {file:?}");
                assert_eq!(view.types[&name], output.r#type, "{name} in {file:?}");
                continue;
            }
            reason => panic!("{name} in {file:?} is withheld as {reason:?}"),
        }
        assert!(!view.values.contains_key(&name) && !view.types.contains_key(&name), "{name}");
    }
}

#[test]
fn inspect_agrees_with_terraform_on_every_plain_sample() {
    for file in ["types", "secrets", "lifecycle", "old"].into_iter().flat_map(samples) {
        let view = run(outcrop(&["inspect", "--json"]).arg(&file)).success();
        assert_agrees_with_terraform(&view, &file);
    }
}

#[test]
fn formats_1_to_3_get_the_types_that_terraform_infers() {
    let site = Site::new();
    let typed = |kind, value| json!({"sensitive": false, "type": kind, "value": value});
    let later = json!({
        "text": typed("string", json!("a")),
        "uniform": typed("list", json!(["a", "b"])),
        "mixed": typed("list", json!(["a", ["b"]])),
        "no_items": typed("list", json!([])),
        "lookup": typed("map", json!({"a": "1", "b": "2"})),
        "record": typed("map", json!({"a": "1", "b": ["2"]})),
        "no_keys": typed("map", json!({})),
        "password": {"sensitive": true, "type": "string", "value": "flagged-secret"},
    });
    let in_child = json!({"inner": typed("string", json!("b"))});

    for (version, root, child) in [
        (1, &json!({"text": "a"}), &json!({"inner": "b"})),
        (2, &later, &in_child),
        (3, &later, &in_child),
    ] {
        let modules = json!([
            {"path": ["root", "child"], "outputs": child, "resources": {}},
            {"path": ["root"], "outputs": root, "resources": {}},
        ]);
        let state = json!({"version": version, "serial": 1, "modules": modules});
        site.write("old.tfstate", state.to_string());

        let view = run(&mut site.outcrop(&["inspect", "old.tfstate", "--json"])).success();
        assert_agrees_with_terraform(&view, &site.path("old.tfstate"));
    }
}

#[test]
fn encrypted_samples_are_named_as_such() {
    for file in samples("encrypted") {
        run(outcrop(&["inspect"]).arg(file)).assert_error("state_encrypted");
    }
}

#[tokio::test]
async fn values_stay_exact_through_the_database_and_every_route() {
    let file = project_path("tests/states/types/all-types-tf115.tfstate");
    let site = Site::new();
    site.write_state("types", fs::read(&file).unwrap());
    site.declare_local("types", json!({}));
    site.consumer("reader", json!({"reads": {"types": ["*"]}}));
    let server = site.serve().await;
    assert_agrees_with_terraform(&server.client("reader").outputs("types").await.body, &file);
    server.stop().await;

    let server = site.serve().await;
    let reader = server.client("reader");
    let stored = reader.get("/v1/producers/types/outputs?release=1").await;
    assert_agrees_with_terraform(&stored.body, &file);

    site.write("served.tfstate", reader.get("/v1/producers/types/state").await.body);
    assert_agrees_with_terraform(&stored.body, &site.path("served.tfstate"));

    for (name, expected) in terraform_outputs(&file) {
        let answer = reader.get(&format!("/v1/producers/types/outputs/{name}")).await;
        let output: Output = serde_json::from_str(&answer.body).unwrap();
        assert_eq!(Exact::of(&output.value), Exact::of(&expected.value), "{name}");
    }

    let mut get = outcrop(&["get", "types", "--json"]);
    get.env("OUTCROP_URL", &server.url).env("OUTCROP_TOKEN", site.issuer.token("reader"));
    assert_agrees_with_terraform(&run(&mut get).success(), &file);
}
