//! `outcrop get --format`, read back by the programs that it is for.

use serde_json::{Map, Value, json};

use crate::support::{Site, Stack, State, isolated, run, tool};

const TEXTS: [&str; 6] = [
    "${var.x} $${y} $$${z} %{ if true }a%{ endif } %%{",
    "$(touch pwned) `touch pwned` $HOME !! ~",
    "it's \"quoted\" \\ \\n '\\''",
    "two\nlines\r\n\ttab \u{8}\u{c}\u{1b}\u{7f}\u{85}\u{2028}\u{feff}\n",
    "größe 😀 </a> # : - null",
    "",
];

#[tokio::test]
async fn every_value_comes_back_unchanged() {
    let site = Site::new();
    let mut values = Map::from_iter(
        TEXTS.iter().enumerate().map(|(at, text)| (format!("text-{at}"), json!(text))),
    );
    values.insert(
        "nested".into(),
        json!({"for": [9_007_199_254_740_993_u64, true, "a:b,c"], "${k}": {"no": "no"}}),
    );
    site.local_producer("all", &State::of(values.clone().into()));
    site.consumer("app", json!({"reads": {"all": ["*"]}}));
    let server = site.serve().await;
    let get = |format| server.cli("app", &["get", "all", "--format", format]).success();
    let expected = Value::from(values.clone());

    assert_eq!(serde_json::from_str::<Value>(&get("json")).unwrap(), expected);
    for program in ["terraform", "tofu"] {
        let stack = Stack::empty(program);
        let declared = values
            .keys()
            .map(|name| format!("variable {name} {{}}\noutput {name} {{ value = var.{name} }}\n"));
        stack.write("main.tf", &String::from_iter(declared));
        stack.write("terraform.tfvars", &get("tfvars"));
        assert_eq!(stack.apply(&[]), expected);
    }
    site.write("values.yaml", get("yaml"));
    let script = "import json, sys, yaml; json.dump(yaml.safe_load(open(sys.argv[1], encoding='utf-8')), sys.stdout)";
    assert_eq!(
        run(isolated(tool("python/bin/python")).args(["-c", script]).arg(site.path("values.yaml")))
            .json(),
        expected
    );

    site.write("values.env", get("dotenv"));
    let read = |name: &str| {
        let script = format!(r#". ./values.env; printf %s "${name}""#);
        run(isolated("sh").args(["-c", &script]).current_dir(site.path(""))).success()
    };
    assert_eq!([0, 1, 2, 3, 4, 5].map(|at| read(&format!("text_{at}"))), TEXTS);
    assert_eq!(serde_json::from_str::<Value>(&read("nested")).unwrap(), expected["nested"]);
    assert!(!site.path("pwned").exists());
}

#[tokio::test]
async fn what_a_format_cannot_show_is_an_error_and_prints_nothing() {
    let site = Site::new();
    site.local_producer(
        "p",
        &State::of(json!({"a-b": 1, "a_b": 2, "x;y": 3, "RANDOM": "a[$(touch ran)]"}))
            .sensitive("key", "k"),
    );
    for (consumer, outputs) in [
        ("gap", ["a_b", "key"]),
        ("twins", ["a-b", "a_b"]),
        ("odd", ["a_b", "x*"]),
        ("special", ["a_b", "R*"]),
    ] {
        site.consumer(consumer, json!({"reads": {"p": outputs}}));
    }
    let server = site.serve().await;
    for (consumer, format, cause) in [
        ("gap", "json", "incomplete_view"),
        ("twins", "dotenv", "two outputs"),
        ("odd", "tfvars", "x;y"),
        ("special", "dotenv", "RANDOM"),
    ] {
        let finished = server.cli(consumer, &["get", "p", "--format", format]);
        assert_eq!(finished.stdout, "");
        assert!(finished.failure().contains(cause), "{consumer}");
    }
    assert_eq!(
        server.cli("gap", &["get", "p", "a_b", "--format", "tfvars"]).success(),
        "a_b = 2\n"
    );
}
