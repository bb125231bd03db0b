//! The leak guard in a running server and in `outcrop inspect`.

use serde_json::{Value, json};

use crate::support::{Server, Site, Stack, State, eventually, run};

const PASSWORD: &str = "Zk3vQ8mXw1Lp7RtY5bNc";
const STATE_ROUTE: &str = "/v1/producers/db/state";

fn url() -> String {
    format!("https://db.internal/orders/{PASSWORD}")
}

/// `url` holds `PASSWORD` where nothing but the state gives it away, and `user` a word that is merely marked.
fn database(password: &str) -> State {
    State::of(json!({"url": url(), "user": "n0rthw1nd", "port": 5432}))
        .sensitive("door", json!({"as": "n0rthw1nd"}))
        .resource("random_password", json!({"result": password}))
}

fn site(entry: Value, state: &State) -> Site {
    let site = Site::new();
    site.apply("db", state);
    site.declare_local("db", entry);
    site.consumer("app", json!({"reads": {"db": ["*"]}}));
    site
}

async fn withheld(server: &Server<'_>) -> Value {
    let path = "/v1/producers/db/outputs?max_age=0&stale=allow";
    server.client("app").get(path).await.ok()["withheld"].clone()
}

fn assert_not_stored(site: &Site) {
    for file in site.database_files() {
        let bytes = std::fs::read(&file).unwrap();
        assert!(!String::from_utf8_lossy(&bytes).contains(PASSWORD), "{file:?}");
    }
}

#[tokio::test]
async fn a_suspected_output_is_on_no_route() {
    let site = site(json!({}), &database(PASSWORD));
    site.consumer("literal", json!({"reads": {"db": ["url", "port"]}}));
    let server = site.serve().await;
    let app = server.client("app");

    assert_eq!(withheld(&server).await["url"], "suspected_secret");
    assert_eq!(app.get("/v1/producers/db/outputs/url").await.status, 403);
    for route in ["outputs", "outputs?release=1", "state", "releases"] {
        let body = app.get(&format!("/v1/producers/db/{route}")).await.ok().to_string();
        assert!(!body.contains(PASSWORD) && !body.contains("random_password"), "{body}");
    }
    server.client("literal").get(STATE_ROUTE).await.assert_problem(409, "incomplete_view");
    assert!(!server.stop().await.contains(PASSWORD));
    assert_not_stored(&site);
}

#[tokio::test]
async fn a_released_output_that_becomes_suspected_makes_the_view_incomplete_until_acknowledged() {
    let site = site(json!({}), &database("not-yet-the-same"));
    site.consumer("literal", json!({"reads": {"db": ["url", "port"]}}));
    site.operator("platform");
    let server = site.serve().await;
    let app = server.client("app");
    assert_eq!(app.get(STATE_ROUTE).await.ok()["outputs"]["url"]["value"], url());

    site.apply("db", &database(PASSWORD));
    app.get(STATE_ROUTE).await.assert_problem(409, "incomplete_view");
    let pinned = app.get("/v1/producers/db/outputs?release=1").await.ok();
    assert_eq!(pinned["withheld"]["url"], "suspected_secret");
    app.get(&format!("{STATE_ROUTE}?release=1")).await.assert_problem(409, "incomplete_view");
    let report = server.cli("platform", &["status", "--check"]).failure();
    assert!(report.contains("`url` was withdrawn (suspected_secret); read by app"), "{report}");
    assert!(report.contains("`outcrop acknowledge db url`"), "{report}");

    server.cli("app", &["acknowledge", "db", "url"]).assert_error("forbidden");
    app.get(STATE_ROUTE).await.assert_problem(409, "incomplete_view");
    server.cli("platform", &["acknowledge", "db", "url"]).success();
    server.crash().await;

    let server = site.serve().await;
    let app = server.client("app");
    assert_eq!(
        app.get(STATE_ROUTE).await.ok()["outputs"],
        json!({
            "port": {"value": 5432, "type": "number"},
            "user": {"value": "n0rthw1nd", "type": "string"},
        })
    );
    server.client("literal").get(STATE_ROUTE).await.assert_problem(409, "incomplete_view");
    let status = server.cli("platform", &["status"]).success();
    let attention = status.split_once("Needs attention:\n").unwrap().1;
    assert_eq!(attention, "- db: literal cannot get `url`, which the leak guard keeps back\n");

    // An acknowledgement covers one withdrawal, and not the next.
    site.apply("db", &database(PASSWORD).output("url", "postgres://db.internal"));
    assert_eq!(
        app.get(STATE_ROUTE).await.ok()["outputs"]["url"]["value"],
        "postgres://db.internal"
    );
    site.apply("db", &database(PASSWORD));
    app.get(STATE_ROUTE).await.assert_problem(409, "incomplete_view");
}

#[tokio::test]
async fn operators_see_findings_warnings_and_notes() {
    let site = site(json!({}), &State::default());
    let mut state: Value = serde_json::from_str(&database(PASSWORD).render()).unwrap();
    state["terraform_version"] = json!("1.5.7");
    site.write_state("db", state.to_string());
    site.operator("platform");
    let server = site.serve().await;

    let status = server.client("platform").status_of("db").await;
    let inspected = run(&mut site.outcrop(&["inspect", "states/db.tfstate", "--json"])).json();
    assert_eq!(
        status["leak_guard"],
        json!({"findings": inspected["findings"], "notes": inspected["notes"]})
    );
    let suspicion = "holds text of random_password.r0.result, by the rule `copy` (strong evidence); mark the output `sensitive`, and rotate the secret; or if it is harmless, add `trust: [url]`";
    let overview = server.cli("platform", &["status", "--check"]).failure();
    assert!(overview.contains(&format!("db: `url` is withheld: it {suspicion}")), "{overview}");
    assert!(
        overview.lines().any(|line| line.split_whitespace().eq(["db", "1", "1"])),
        "{overview}"
    );
    let details = server.cli("platform", &["status", "db"]).success();
    for (what, text) in [
        ("suspected", suspicion),
        ("warning", "holds text of output.door, by the rule `copy` (weak evidence)"),
        ("note", "older than 1.8"),
    ] {
        let is_shown = |line: &str| line.starts_with(what) && line.contains(text);
        assert!(details.lines().any(is_shown), "{what} in {details}");
    }
    assert!(!format!("{status}{overview}{details}").contains(PASSWORD));

    site.declare_local("db", json!({"trust": ["url"]}));
    eventually("warnings and notes alone pass the check", async || {
        server.cli("platform", &["status", "--check"]).code == Some(0)
    })
    .await;
}

#[tokio::test]
async fn the_policy_chooses_what_is_withheld_and_inspect_agrees() {
    let suspected = "suspected_secret";
    for (entry, flags, mut expected) in [
        (json!({"leak_guard": "standard"}), &[][..], json!({"url": suspected})),
        (
            json!({"leak_guard": "strict"}),
            &["--leak-guard", "strict"],
            json!({"url": suspected, "user": suspected}),
        ),
        (json!({"leak_guard": "report"}), &["--leak-guard", "report"], json!({})),
        (json!({"trust": ["url"]}), &["--trust", "url"], json!({})),
        (
            json!({"trust": ["*"], "withhold": ["url", "port"]}),
            &["--trust", "*", "--withhold", "url,port"],
            json!({"url": "policy", "port": "policy"}),
        ),
    ] {
        expected["door"] = json!("sensitive");
        let site = site(entry, &database(PASSWORD));
        assert_eq!(withheld(&site.serve().await).await, expected, "{flags:?}");
        let inspected = run(site.outcrop(&["inspect", "states/db.tfstate", "--json"]).args(flags));
        assert_eq!(inspected.json()["withheld"], expected, "{flags:?}");
    }
}

#[tokio::test]
async fn suspicion_outlasts_a_rotation_and_a_restart() {
    let site = site(json!({}), &database(PASSWORD));
    let server = site.serve().await;
    assert_eq!(withheld(&server).await["url"], "suspected_secret");
    site.apply("db", &database("a-Rotated-0ne!"));
    assert_eq!(withheld(&server).await["url"], "suspected_secret");
    server.crash().await;

    site.apply("db", &database("rotated-Again-2!"));
    let server = site.serve().await;
    assert_eq!(withheld(&server).await["url"], "suspected_secret");
    assert_not_stored(&site);

    site.apply("db", &database("rotated-Again-2!").output("url", "postgres://db.internal/orders"));
    assert_eq!(withheld(&server).await, json!({"door": "sensitive"}));
}

#[tokio::test]
async fn a_suspicion_from_a_held_state_is_remembered() {
    let site = site(json!({}), &State::of(json!({"port": 5432})));
    let server = site.serve().await;
    assert_eq!(withheld(&server).await, json!({}));

    site.write_state(
        "db",
        database(PASSWORD).render().replace(r#""lineage":""#, r#""lineage":"other-"#),
    );
    assert_eq!(server.client("app").get(STATE_ROUTE).await.status, 409);
    server.crash().await;

    site.apply("db", &database("a-Rotated-0ne!"));
    assert_eq!(withheld(&site.serve().await).await["url"], "suspected_secret");
}

#[test]
fn inspect_explains_and_fails_only_when_asked_to() {
    let site = site(json!({}), &database(PASSWORD));
    let inspect = |flags: &[&str]| run(site.outcrop(&["inspect", "states/db.tfstate"]).args(flags));
    let remedy = "mark the output `sensitive`, and rotate the secret";
    assert_eq!(
        inspect(&["--json"]).json()["findings"],
        json!([
            {"output": "url", "evidence": "strong", "withheld": true, "address": "random_password.r0.result", "rule": "copy", "remedy": remedy, "advice": "trust: [url]"},
            {"output": "user", "evidence": "weak", "withheld": false, "address": "output.door", "rule": "copy", "remedy": remedy, "advice": "trust: [user]"},
        ])
    );
    for text in [inspect(&[]).success(), inspect(&["--check"]).failure()] {
        assert!(text.contains("random_password.r0.result") && text.contains("trust: [url]"));
        assert!(!text.contains(PASSWORD));
    }
    assert!(inspect(&["--check", "--trust", "url"]).success().contains("warning"));
    assert_eq!(inspect(&["--leak-guard", "off"]).code, Some(2));
}

#[test]
fn inspect_stops_a_plan_before_its_secrets_are_in_any_state() {
    for program in ["terraform", "tofu"] {
        let (site, stack) = (Site::new(), Stack::empty(program));
        stack.write(
            "main.tf",
            r#"
terraform {
  required_providers { random = { source = "registry.terraform.io/hashicorp/random" } }
}
variable "plain" {}
variable "marked" { sensitive = true }
resource "random_password" "db" { length = 20 }
resource "terraform_data" "vpc" {}
output "dsn" { value = { id = terraform_data.vpc.id, url = "postgres://app:${var.plain}@db/shop" } }
output "path" { value = "https://db.internal/${nonsensitive(var.marked)}" }
output "later" { value = "app:${nonsensitive(random_password.db.result)}" }
output "vpc_id" { value = terraform_data.vpc.id }
output "size" { value = 12345678901234567890123 }
"#,
        );
        site.write(
            "plan.json",
            stack.init().plan_json(&["-var=plain=Winter2031", &format!("-var=marked={PASSWORD}")]),
        );
        let inspect = |flag| run(&mut site.outcrop(&["inspect", "plan.json", flag]));

        let printed = inspect("--check").failure();
        assert!(
            !printed.contains(PASSWORD)
                && !printed.contains("Winter2031")
                && printed.contains("12345678901234567890123")
        );
        let inspected = inspect("--json").json();
        let findings = inspected["findings"]
            .as_array()
            .unwrap()
            .iter()
            .map(|it| json!([it["output"], it["rule"], it["address"]]));
        let expected = json!([
            ["dsn", "url-password", "output.dsn"],
            ["later", "reference", "random_password.db.result"],
            ["path", "copy", "var.marked"]
        ]);
        assert_eq!(Value::from_iter(findings), expected);
        assert_eq!(Vec::from_iter(inspected["values"].as_object().unwrap().keys()), ["size"]);
        assert!(inspected["notes"][0].as_str().unwrap().contains("vpc_id"));
    }
}
