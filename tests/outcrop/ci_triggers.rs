//! The triggers that start a plan in a CI service, against a strict stand-in for each.

use std::time::Duration;

use serde_json::{Value, json};

use crate::support::{CiServer, Reply, Server, Site, now, run};

/// A trigger of this kind that the stand-in accepts, with further keys.
fn trigger(ci: &CiServer, kind: &str, more: Value) -> Value {
    let url = &ci.server.url;
    let mut entry = match kind {
        "github" => json!({"api_url": format!("{url}/api/v3/"), "repository": "acme/payments"}),
        "gitlab" => json!({"url": url, "project": "acme/payments", "ref": "main"}),
        "atlantis" => {
            json!({"url": url, "repository": "acme/payments", "ref": "main", "projects": ["prod"]})
        }
        _ => json!({"url": url, "workspace_id": "ws-9"}),
    };
    if more.get("app").is_none() {
        entry["token"] = json!({"file": "../token"});
    }
    entry.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    json!({kind: entry})
}

/// Serves the producers `network` and `dns` to this trigger.
async fn serve<'a>(site: &'a Site, ci: &CiServer, trigger: Value) -> Server<'a> {
    site.write("token", format!("\u{FEFF}{}\r\n", CiServer::TOKEN));
    site.write("app.pem", ci.app_key_pem().replace('\n', "\r\n"));
    site.local_producer("dns", &Site::network("vpc-1"));
    site.consumer("payments", json!({"reads": {"*": ["vpc_id"]}, "triggers": [trigger]}));
    site.operator("platform");
    let server = site.serve().await;
    for producer in ["network", "dns"] {
        server.client("platform").status_of(producer).await;
    }
    server
}

/// The one plan that a change starts, and the record of its delivery.
async fn plan_of(ci: &CiServer, trigger: Value) -> (Value, Value) {
    let site = Site::with_network();
    let server = serve(&site, ci, trigger).await;
    let platform = server.client("platform");
    platform.release(&site, "network", "vpc-2").await;
    let delivery = platform.deliveries("delivered", 1).await.remove(0);
    let log = server.stop().await;
    assert!(!log.contains("CANARY") && !site.database_holds("CANARY"), "{log}");
    (ci.plans(1).await.pop().unwrap(), delivery)
}

fn app() -> Value {
    json!({"id": 4711, "installation_id": 99, "private_key": {"file": "../app.pem"}})
}

#[tokio::test]
async fn github_gets_a_repository_dispatch_from_a_token_or_an_app() {
    let ci = CiServer::start();
    for (more, event_type) in
        [(json!({}), "outcrop"), (json!({"app": app(), "event_type": "plan"}), "plan")]
    {
        let (plan, delivery) = plan_of(&ci, trigger(&ci, "github", more)).await;
        let payload = json!({
            "delivery": delivery["id"], "consumer": "payments", "producer": "network", "release": 2,
            "previous_release": 1, "added": [], "changed": ["vpc_id"], "removed": [],
        });
        assert_eq!(plan, json!({"event_type": event_type, "client_payload": payload}));
    }
}

#[tokio::test]
async fn github_gets_a_workflow_dispatch() {
    let ci = CiServer::start();
    ci.answer_next(Reply::json(&json!({"workflow_run_id": 7})));
    let inputs = json!({"reason": "{producer} #{release}"});
    let more = json!({"app": app(), "workflow": "plan.yml", "ref": "main", "inputs": inputs});
    let (plan, delivery) = plan_of(&ci, trigger(&ci, "github", more)).await;
    assert_eq!(plan, json!({"ref": "main", "inputs": {"reason": "network #2"}}));
    assert_eq!(delivery["reason"], "HTTP 200 OK (run 7)");
}

#[tokio::test]
async fn gitlab_gets_a_pipeline_with_variables_and_inputs() {
    let ci = CiServer::start();
    let more = json!({"variables": {"WHY": "a&ref=b {producer}"}, "inputs": {"to": "{consumer}"}});
    let (plan, delivery) = plan_of(&ci, trigger(&ci, "gitlab", more)).await;
    assert_eq!(plan, json!({"variables[WHY]": "a&ref=b network", "inputs[to]": "payments"}));
    assert_eq!(delivery["reason"], "HTTP 201 Created (pipeline 42)");
}

#[tokio::test]
async fn hcp_gets_a_run_that_never_applies_by_itself() {
    let ci = CiServer::start();
    for (more, plan_only) in [(json!({}), false), (json!({"plan_only": true}), true)] {
        let (plan, delivery) = plan_of(&ci, trigger(&ci, "hcp", more)).await;
        let message = "Outcrop: network release 2";
        assert_eq!(plan, json!({"message": message, "auto-apply": false, "plan-only": plan_only}));
        assert_eq!(delivery["reason"], "HTTP 201 Created (run-1)");
    }
}

#[tokio::test]
async fn a_failed_atlantis_plan_is_delivered_and_one_that_never_ran_is_retried() {
    let ci = CiServer::start();
    let error = |body: Value| Reply::status(500).body(body.to_string());
    for failed_plan in [
        json!({"ProjectResults": [{"Error": {}, "Failure": "", "PlanSuccess": null, "RepoRelDir": "CANARY"}]}),
        json!({"error": {"message": "plan had errors", "details": "CANARY of a plan"}}),
    ] {
        ci.answer_next(error(json!({"error": "cannot clone CANARY"})));
        let locked =
            json!({"ProjectResults": [{"Error": null, "Failure": "CANARY: locked by pull #7"}]});
        ci.answer_next(error(locked));
        ci.answer_next(error(failed_plan));
        let more =
            json!({"vcs": "gitlab", "base_branch": "main", "paths": [{"directory": "stacks/app"}]});
        let (plan, delivery) = plan_of(&ci, trigger(&ci, "atlantis", more)).await;
        let expected = json!({
            "Repository": "acme/payments", "Ref": "main", "Type": "Gitlab", "Projects": ["prod"], "base_branch": "main",
            "Paths": [{"Directory": "stacks/app", "Workspace": "default"}],
        });
        assert_eq!(plan, expected);
        assert_eq!(delivery["attempt_count"], 3);
        assert!(delivery["reason"].to_string().contains("the plan ran and failed"), "{delivery}");
    }
}

/// The wait holds for the trigger's other producer too.
async fn assert_waits_three_seconds(kind: &str, limit: impl Fn() -> Reply) {
    let (site, ci) = (Site::with_network(), CiServer::start());
    let server = serve(&site, &ci, trigger(&ci, kind, json!({}))).await;
    let (platform, began) = (server.client("platform"), std::time::Instant::now());
    ci.answer_next(limit());
    platform.release(&site, "network", "vpc-2").await;
    platform.release(&site, "dns", "vpc-2").await;
    platform.deliveries("delivered", 2).await;
    let requests = ci.server.requests();
    assert_eq!(requests.len(), 3, "{kind}");
    assert!(requests[1].arrived - began >= Duration::from_secs(3), "{kind}");
}

#[tokio::test]
async fn each_services_rate_limit_is_honoured() {
    let spent = || {
        let reply = Reply::status(403).header("x-ratelimit-remaining", "0");
        reply.header("x-ratelimit-reset", (now() + 4).to_string())
    };
    tokio::join!(
        assert_waits_three_seconds("github", spent),
        assert_waits_three_seconds("gitlab", || Reply::status(429).header("retry-after", "3")),
        assert_waits_three_seconds("hcp", || Reply::status(429)
            .header("x-ratelimit-reset", "3.01")),
    );
}

#[tokio::test]
async fn a_burst_over_several_producers_gives_one_plan_across_a_crash() {
    let (site, ci) = (Site::with_network(), CiServer::start());
    let mut entry = trigger(&ci, "github", json!({}));
    entry["debounce"] = json!("1h");
    let server = serve(&site, &ci, entry.clone()).await;
    let platform = server.client("platform");
    for (producer, vpc_id) in [("network", "vpc-2"), ("dns", "vpc-2"), ("dns", "vpc-3")] {
        platform.release(&site, producer, vpc_id).await;
        platform.wait_until_waiting(producer, "debouncing").await;
    }
    server.crash().await;

    entry["debounce"] = json!("1s");
    site.consumer("payments", json!({"reads": {"*": ["vpc_id"]}, "triggers": [entry]}));
    let server = site.serve().await;
    let skipped = server.client("platform").deliveries("skipped", 1).await.remove(0);

    let plans = ci.plans(1).await;
    let payload = &plans[0]["client_payload"];
    let mut named = [&payload["producer"], &payload["other_producers"][0]].map(Value::to_string);
    named.sort();
    assert_eq!((plans.len(), named), (1, ["\"dns\"".into(), "\"network\"".into()]));
    let id = payload["delivery"].as_str().unwrap();
    assert_eq!(skipped["reason"], format!("the plan of {id} covers it"));
    assert_eq!(skipped["producer"], payload["other_producers"][0]);
}

#[tokio::test]
async fn a_test_shows_what_the_service_objects_to() {
    let ci = CiServer::start();
    let workflow = json!({"workflow": "plan.yml", "ref": "main", "inputs": {"other": "x"}});
    for (kind, more, why) in [
        ("github", workflow, "Unexpected inputs provided"),
        ("gitlab", json!({"ref": "gone"}), "Reference not found"),
        ("atlantis", json!({"repository": "acme/other"}), "--repo-allowlist"),
        ("hcp", json!({"workspace_id": "ws-0"}), "a user's or a team's"),
    ] {
        let site = Site::with_network();
        let server = serve(&site, &ci, trigger(&ci, kind, more)).await;
        let said =
            server.cli("platform", &["triggers", "test", &format!("payments/{kind}")]).failure();
        assert!(said.contains(why), "{said}");
    }
}

#[test]
fn mistakes_in_a_trigger_are_named() {
    let site = Site::with_network();
    site.write(
        "policies/more.yaml",
        "consumers:
  app:
    reads: { network: [vpc_id] }
    triggers:
      - github: { repository: acme/.., token: { env: T }, ref: main }
      - github: { repository: a/b, workflow: .github/workflows/plan.yml, api_url: 'http://ghe.test' }
      - atlantis: { url: 'http://atlantis.test', token: { env: T }, repository: a/b, ref: main }
      - hcp: { workspace_id: payments, token: { env: T }, auto_apply: true }
      - gitlab: { project: 7, ref: main, token: { env: T }, variables: { 'A]': b } }
        on: { network: [vpc_di], dns: ['*'] }
        max_per_hour: 0
alerts:
  team: { on: [holds], webhook: { url: 'https://chat.test', secret: [] } }",
    );
    let said = run(&mut site.outcrop(&["policy", "check", "policies"])).failure();
    for expected in [
        ":5: `repository` must be an owner and a name",
        ":5: `ref` must be given together with `workflow`",
        ":6: `workflow` must be a file's name",
        ":6: `github` needs the key `ref`",
        ":6: `github` needs exactly one of `token`, `app`",
        ":6: `api_url` must be an https:// URL",
        ":7: `atlantis` needs `projects` or `paths`",
        ":8: `workspace_id` must be",
        ":8: unknown key `auto_apply`",
        ":9: `A]` must be named with",
        ":10: `on` names `vpc_di`",
        ":10: `on` names `dns`",
        ":11: `max_per_hour` must be",
        ":13: unknown value `holds`. Did you mean `hold`?",
        ":13: `secret` must be one secret",
    ] {
        assert!(said.contains(expected), "{expected} is not in {said}");
    }
}

#[test]
fn a_key_that_is_none_stops_the_server_unquoted() {
    let site = Site::with_network();
    site.write("app.pem", "CANARY");
    let github = json!({"api_url": "http://127.0.0.1:1", "repository": "a/b", "app": app()});
    site.consumer("app", json!({"reads": {"network": ["*"]}, "triggers": [{"github": github}]}));
    let said = run(&mut site.serve_command(&[])).failure();
    assert!(said.contains("the app's RSA private key") && !said.contains("CANARY"), "{said}");
}
