//! One short policy for many stacks, through the commands and the server.

use std::fs;

use serde_json::{Value, json};

use crate::support::{Site, State, eventually, outcrop, project_path, run};

const EXAMPLE: &str = "examples/estate/policy.yaml";

fn example() -> String {
    fs::read_to_string(project_path(EXAMPLE)).unwrap()
}

fn policy_command(site: &Site, arguments: &[&str]) -> crate::support::Finished {
    run(&mut site.outcrop(&[&["policy"], arguments].concat()))
}

#[test]
fn the_example_estate_is_short_and_keeps_its_environments_apart() {
    let text = example();
    let (before, rest) = text.split_once("&stacks [\n").unwrap();
    let (stacks, after) = rest.split_once("]\n").unwrap();
    assert_eq!(stacks.matches(',').count(), 150);
    assert!(before.lines().count() + after.lines().count() < 100);

    let site = Site::new();
    site.write("estate/policy.yaml", &text);
    assert!(
        policy_command(&site, &["check", "--strict", "estate"])
            .success()
            .contains("consumers: 600")
    );
    assert!(
        policy_command(&site, &["test", "estate"])
            .success()
            .ends_with("Passed: 1500, failed: 0.\n")
    );

    site.write("leaky/policy.yaml", text.replace(r#""{env}-cluster": ["#, r#""*-cluster": ["#));
    assert!(
        policy_command(&site, &["test", "leaky"])
            .failure()
            .contains("of `prod-*`: the consumer `dev-dns`")
    );
    let difference = policy_command(&site, &["diff", "estate", "leaky"]).failure();
    assert!(difference.contains("dev-dns: cluster_name of prod-cluster"), "{difference:.2000}");
}

#[test]
fn the_expanded_policy_is_the_same_policy() {
    let site = Site::new();
    site.write("estate/policy.yaml", example());
    let expanded = policy_command(&site, &["expand", "estate"]).success();
    assert!(!expanded.contains("for_each") && !expanded.contains("{env}"));
    site.write("expanded/policy.yaml", expanded);
    assert!(
        policy_command(&site, &["diff", "estate", "expanded"])
            .success()
            .starts_with("No access changes")
    );

    let files = policy_command(&site, &["expand", "estate", "--json"]).json();
    let producers = &files["estate/policy.yaml"]["producers"];
    assert_eq!(producers["dev-{stack}"]["source"]["s3"]["bucket"], "acme-dev-tfstate");
    assert_eq!(producers["dev-{stack}"]["overrides"], Value::Null);
    assert_eq!(
        producers["prod-{stack}"]["overrides"]["prod-database"],
        json!({"trust": ["db_user"]})
    );

    let folder = project_path("examples/estate");
    let graph =
        run(outcrop(&["graph", "--consumer", "prod-dns", "--json", "--policies"]).arg(folder));
    assert!(
        graph.stdout.contains("prod-network") && !graph.stdout.contains("dev-network"),
        "{graph:?}"
    );
}

#[test]
fn errors_name_the_line_and_the_instance() {
    let site = Site::new();
    site.write(
        "policies/a.yaml",
        r#"producers:
  dev-network: { source: { local: { path: x } } }
consumers:
  "{env}-{app}":
    for_each: { env: [dev, prod], app: [cart, search] }
    reads:
      "{env}-network": [vpc_id]
"#,
    );
    let errors = policy_command(&site, &["check", "policies"]).failure();
    let expected = "policies/a.yaml:7: unknown producer `prod-network`. Did you mean `dev-network`? \
        (in `prod-cart`, with env = `prod`, app = `cart`; and in 1 more)\nThe policy is invalid. Errors: 1.\n";
    assert_eq!(errors, expected);
}

#[tokio::test]
async fn a_discovered_stack_has_its_own_pipeline_and_takes_the_advice_that_status_gives() {
    let site = Site::new();
    let mut entry = json!({
        "for_each": {"env": ["dev", "prod"]},
        "owner": "team-{path}",
        "source": {"local": {"path": "../states/{env}/{path...}.tfstate"}},
        "identities": Site::identities("acme/{path}@{env}"),
        "trust": ["old"],
    });
    site.declare("producers", "{env}.{path...}", entry.clone());
    site.consumer("app", json!({"reads": {"*": ["user"]}}));
    site.operator("platform");
    let leaky = State::of(json!({"user": "k8Zq3vN1xT7rLp5W", "name": "db"}))
        .resource("random_password", json!({"result": "k8Zq3vN1xT7rLp5W"}));
    site.apply("prod/eu/db", &leaky);
    site.apply("dev/eu/db", &leaky);
    let server = site.serve().await;

    let refresh = async |subject, name| {
        server.client(subject).post(&format!("/v1/producers/{name}/refresh")).await
    };
    refresh("acme/eu/db@prod", "prod.eu.db").await.ok();
    for subject in ["acme/eu/db@dev", "acme/eu/net@prod", "acme/{path}@prod"] {
        refresh(subject, "prod.eu.db").await.assert_problem(403, "forbidden");
        refresh(subject, "prod.absent").await.assert_problem(403, "forbidden");
    }
    refresh("acme/absent@prod", "prod.absent").await.assert_problem(404, "no_such_producer");

    let status =
        server.cli("platform", &["status", "prod.eu.db", "--json"]).json()["producers"][0].take();
    assert_eq!(status["owner"], "team-eu/db");
    let advice = status["leak_guard"]["findings"][0]["advice"].as_str().unwrap();
    assert_eq!(advice, r#"overrides: { "prod.eu.db": { trust: [old, user] } }"#);
    let place = format!(r#"add `{advice}` to the entry "{{env}}.{{path...}}""#);
    assert!(server.cli("platform", &["status"]).success().contains(&place));

    entry["overrides"] = serde_saphyr::from_str::<Value>(advice).unwrap()["overrides"].take();
    site.declare("producers", "{env}.{path...}", entry);
    let read =
        async |name| server.client("app").get(&format!("/v1/producers/{name}/outputs/user")).await;
    eventually("it is trusted", async || read("prod.eu.db").await.status == 200).await;
    read("dev.eu.db").await.assert_problem(403, "withheld");
    refresh("acme/eu/db@prod", "prod.eu.db").await.ok();
}

#[tokio::test]
async fn adding_a_narrower_entry_takes_no_producer_offline() {
    let site = Site::new();
    let local = |path| json!({"local": {"path": format!("../states/{path}.tfstate")}});
    site.declare("producers", "{env}-{stack}", json!({"source": local("{env}/{stack}")}));
    site.consumer("app", json!({"reads": {"*": ["*"]}, "allow_broad": true}));
    for name in ["dev/net", "stage/net"] {
        site.apply(name, &State::of(json!({"vpc_id": name, "debug": "on"})));
    }
    let server = site.serve().await;
    let values = async |name| server.client("app").outputs(name).await.ok()["values"].take();
    assert_eq!(values("stage-net").await["debug"], "on");

    site.declare(
        "producers",
        "stage-{stack}",
        json!({"source": local("stage/{stack}"), "withhold": "debug"}),
    );
    policy_command(&site, &["check", "--strict", "policies"]).success();
    eventually("it counts", async || values("stage-net").await == json!({"vpc_id": "stage/net"}))
        .await;
    assert_eq!(values("dev-net").await["debug"], "on");
}
