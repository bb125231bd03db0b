//! The HCP Terraform API, request by request.

use std::fs;

use reqwest::Method;
use serde_json::{Value, json};

use crate::support::{Answer, Client, Server, Site, State, eventually};
use crate::tokens::flawed_tokens;

const DISCOVERY: &str = "/.well-known/terraform.json";
const CONSTANTS: [&str; 2] = ["/api/v2/ping", "/api/v2/organizations/acme/entitlement-set"];
const WITH_OUTPUTS: &str = "/api/v2/organizations/acme/workspaces/network?include=outputs";

fn view_routes(producer: &str) -> Vec<String> {
    let by_name = format!("/api/v2/organizations/acme/workspaces/{producer}");
    let by_id = ["current-state-version", "current-state-version-outputs", "state"]
        .map(|part| format!("/api/v2/workspaces/ws-{producer}/{part}"));
    [format!("{by_name}?include=outputs"), by_name].into_iter().chain(by_id).collect()
}

fn output_route(producer: &str, name: &str) -> String {
    format!("/api/v2/state-version-outputs/wsout-{producer}.{}", hex::encode(name))
}

fn producer_routes(producer: &str) -> Vec<String> {
    [view_routes(producer), vec![output_route(producer, "vpc_id")]].concat()
}

#[track_caller]
fn assert_error(answer: &Answer, status: u16, code: &str) {
    let body: Value = serde_json::from_str(&answer.body).expect(&answer.body);
    let error = &body["errors"][0];
    assert_eq!((answer.status, &error["code"]), (status, &json!(code)), "{body}");
    assert_eq!(error["status"], status.to_string());
    assert!(error["title"].is_string(), "{body}");
    let detail = error["detail"].as_str().unwrap();
    assert!(detail.contains(code) && !detail.contains("stale=allow"), "{detail}");
    assert_eq!(answer.header("content-type"), "application/vnd.api+json");
    assert_eq!(answer.header("tfp-api-version"), "2.5");
}

async fn assert_all_fail(client: &Client, routes: Vec<String>, status: u16, code: &str) {
    for route in routes {
        assert_error(&client.get(&route).await, status, code);
    }
}

#[tokio::test]
async fn the_requests_of_the_tfe_provider_get_what_it_needs() {
    let site = Site::with_network();
    let server = site.serve().await;
    let payments = server.client("payments");
    let get = async |path: &str| {
        let request = payments.request(Method::GET, path);
        Answer::to(request.header("accept", "application/vnd.api+json")).await
    };

    let discovery = server.anonymous().get(DISCOVERY).await;
    assert_eq!(discovery.header("content-type"), "application/json");
    assert_eq!(discovery.ok()["tfe.v2.2"], "/api/v2/");
    assert_eq!(discovery.ok().get("versions.v1"), None);
    assert_eq!(get("/api/v2/ping").await.status, 204);

    let answer = get("/api/v2/organizations/Any_name-1/workspaces/network?include=outputs").await;
    assert_eq!(answer.header("content-type"), "application/vnd.api+json");
    let (workspace, included) = (&answer.ok()["data"], &answer.ok()["included"]);
    assert_eq!(workspace["type"], "workspaces");
    let organization = &workspace["relationships"]["organization"]["data"];
    assert_eq!(*organization, json!({"type": "organizations", "id": "Any_name-1"}));

    let mut values = json!({});
    for link in workspace["relationships"]["outputs"]["data"].as_array().unwrap() {
        let output = included.as_array().unwrap().iter().find(|it| it["id"] == link["id"]).unwrap();
        assert_eq!([&link["type"], &output["type"]], ["workspace-outputs"; 2]);
        let attributes = &output["attributes"];
        assert!(attributes["sensitive"] == false && attributes["output-type"].is_string());
        values[attributes["name"].as_str().unwrap()] = attributes["value"].clone();

        let id = link["id"].as_str().unwrap();
        let alone = get(&format!("/api/v2/state-version-outputs/{id}")).await.ok();
        assert_eq!(alone["data"]["type"], "state-version-outputs");
        assert_eq!(alone["data"]["attributes"]["value"], attributes["value"]);
    }
    assert_eq!(values, json!({"vpc_id": "vpc-1", "private_subnets": ["a", "b"]}));
}

#[tokio::test]
async fn every_route_refuses_bad_and_ungranted_tokens() {
    let site = Site::with_network();
    site.operator("platform");
    site.consumer("other", json!({"reads": {"billing-*": ["*"]}}));
    let server = site.serve().await;
    let (anonymous, payments) = (server.anonymous(), server.client("payments"));

    for route in producer_routes("network").iter().map(String::as_str).chain(CONSTANTS) {
        assert!(matches!(payments.get(route).await.status, 200 | 204), "{route}");
        assert_error(&anonymous.get(route).await, 401, "missing_token");
        for (_, token) in flawed_tokens(&site.issuer, "payments") {
            assert_error(&anonymous.with_token(&token).get(route).await, 401, "invalid_token");
        }
    }
    for subject in ["stranger", "platform", "other"] {
        for producer in ["network", "absent", "%FF%2F%22"] {
            let client = server.client(subject);
            assert_all_fail(&client, producer_routes(producer), 403, "forbidden").await;
        }
    }
    for name in ["internal", "absent"] {
        assert_error(&payments.get(&output_route("network", name)).await, 403, "forbidden");
    }
}

#[tokio::test]
async fn ids_work_on_another_server_and_outlive_no_grant() {
    let [site, other_site] = [(); 2].map(|()| Site::new());
    for site in [&site, &other_site] {
        site.local_producer("a", &State::of(json!({"b.größe/1": "of a"})));
        site.local_producer("a.b", &State::of(json!({"größe/1": "of a.b"})));
        site.consumer("all", json!({"reads": {"*": ["*"]}}));
    }
    let (server, other) = (site.serve().await, other_site.serve().await);
    let (client, mut routes) = (other.client("all"), Vec::new());

    for producer in ["a", "a.b"] {
        let told = server.client("all").get(&view_routes(producer)[0]).await.ok();
        let [workspace, output] =
            [&told["data"], &told["included"][0]].map(|it| it["id"].as_str().unwrap());
        let version = format!("/api/v2/workspaces/{workspace}/current-state-version");
        let attributes = client.get(&version).await.ok()["data"]["attributes"].take();
        let download = attributes["hosted-state-download-url"].as_str().unwrap().to_owned();
        for route in [download, format!("/api/v2/state-version-outputs/{output}")] {
            assert!(client.get(&route).await.body.contains(&format!("\"of {producer}\"")));
            routes.push(route);
        }
    }

    other_site.consumer("all", json!({"reads": {"c*": ["*"]}}));
    eventually("the grant is gone", async || client.outputs("a").await.status == 403).await;
    assert_all_fail(&client, routes, 403, "forbidden").await;
}

#[tokio::test]
async fn every_read_sees_the_apply_before_it() {
    let site = Site::with_network();
    let server = site.serve_with(&["--poll-interval", "1h"]).await;
    let payments = server.client("payments");
    let by_id = "/api/v2/workspaces/ws-network";
    let routes = [
        WITH_OUTPUTS.to_owned(),
        format!("{by_id}/current-state-version-outputs"),
        format!("{by_id}/state"),
        output_route("network", "vpc_id"),
    ];

    for (round, route) in routes.iter().enumerate() {
        let vpc_id = format!("vpc-of-round-{round}");
        site.apply("network", &Site::network(&vpc_id));
        let answer = payments.get(route).await;
        assert!(answer.body.contains(&vpc_id), "{route}: {answer:?}");
        assert_eq!(answer.header("outcrop-freshness"), "current");
    }

    site.lock("network", "OperationTypeApply", 0);
    payments.outputs("network").await.ok();
    site.apply("network", &Site::network("half-applied"));
    for route in &routes {
        let answer = payments.get(route).await;
        assert!(answer.body.contains("vpc-of-round-3"), "{route}: {answer:?}");
        assert_eq!(answer.header("outcrop-freshness"), "held");
    }
}

#[tokio::test]
async fn no_failure_is_a_404_a_5xx_or_a_partial_view() {
    let site = Site::with_network();
    site.declare_local("unapplied", json!({}));
    site.consumer("all", json!({"reads": {"*": ["*"]}}));
    site.consumer("literal", json!({"reads": {"network": ["vpc_id", "private_key"]}}));
    site.consumer("nothing", json!({"reads": {"network": ["public_*"]}}));
    let server = site.serve().await;
    let all = server.client("all");

    assert_all_fail(&all, producer_routes("absent"), 422, "no_such_producer").await;
    assert_all_fail(&all, producer_routes("unapplied"), 422, "no_state").await;
    assert_all_fail(&server.client("nothing"), view_routes("network"), 422, "empty_view").await;
    assert_all_fail(&server.client("literal"), view_routes("network"), 409, "incomplete_view")
        .await;
    assert_error(&all.get(&output_route("network", "absent")).await, 422, "no_such_output");
    assert_error(&all.get(&output_route("network", "private_key")).await, 403, "withheld");

    site.write_state("network", "{\"version\": 4, \"outp");
    let cause = all.outputs("network").await;
    assert_eq!(cause.status, 503);
    assert_all_fail(&all, producer_routes("network"), 424, &cause.code().unwrap()).await;

    site.apply("network", &State::default());
    assert_all_fail(&all, producer_routes("network"), 409, "held").await;
}

#[tokio::test]
async fn writes_and_other_reads_are_refused() {
    let site = Site::with_network();
    let server = site.serve().await;
    let payments = server.client("payments");
    let (workspaces, by_id) =
        ("/api/v2/organizations/acme/workspaces", "/api/v2/workspaces/ws-network");
    let others = [
        workspaces.to_owned(),
        format!("{by_id}/actions/lock"),
        format!("{by_id}/state-versions"),
        "/api/v2/workspaces/network/current-state-version".to_owned(),
    ];

    for route in producer_routes("network").iter().chain(&others) {
        for method in [Method::POST, Method::PUT, Method::PATCH, Method::DELETE] {
            assert_error(&Answer::to(payments.request(method, route)).await, 403, "read_only");
        }
    }
    assert_all_fail(&server.anonymous(), others.to_vec(), 401, "missing_token").await;
    assert_all_fail(&payments, others.to_vec(), 400, "unsupported").await;
    let misread = vec![
        format!("{workspaces}/network?include=current_run"),
        format!("{by_id}/current-state-version?include=outputs"),
        format!("{by_id}/current-state-version-outputs?page%5Bnumber%5D=2"),
        "/api/v2/state-version-outputs/wsout-network.vpc_id".to_owned(),
    ];
    assert_all_fail(&payments, misread, 400, "bad_request").await;
}

#[tokio::test]
async fn reads_are_audited_and_fail_fast_when_they_cannot_be() {
    let site = Site::with_network();
    site.operator("platform");
    site.write("logs/audit.log", "");
    let server = site.serve_with(&["--audit-log", "logs/audit.log"]).await;
    let payments = server.client("payments");
    for route in
        [WITH_OUTPUTS, &output_route("network", "vpc_id"), &output_route("network", "private_x")]
    {
        payments.get(route).await;
    }

    let log = fs::read_to_string(site.path("logs/audit.log")).unwrap();
    let lines = log.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    let fields = ["subject", "producer", "output", "release", "status", "result"];
    assert_eq!(
        lines.map(|line| fields.map(|field| line[field].clone()).to_vec()).collect::<Value>(),
        json!([
            ["payments", "network", null, 1, 200, "ok"],
            ["payments", "network", "vpc_id", 1, 200, "ok"],
            ["payments", "network", "private_x", null, 422, "no_such_output"],
        ])
    );
    let status = server.client("platform").status_of("network").await;
    assert_eq!(status["last_reads"][0]["consumer"], "payments");

    fs::remove_dir_all(site.path("logs")).unwrap();
    assert_all_fail(&payments, producer_routes("network"), 424, "audit_unavailable").await;
    server.anonymous().get(DISCOVERY).await.ok();
}

#[tokio::test]
async fn the_canary_is_in_no_answer_or_log() {
    const CANARY: &str = "canary-Zq81xWv07PLk3mTe";
    let site = Site::new();
    let state =
        State::of(json!({"vpc_id": "vpc-1", "debug": CANARY, "url": format!("db/{CANARY}")}))
            .sensitive("password", CANARY)
            .sensitive("keyed", json!({CANARY: 1}))
            .resource("aws_db_instance", json!({"password": CANARY}));
    site.apply("app", &state);
    site.declare_local("app", json!({"withhold": ["debug"]}));
    site.consumer("all", json!({"reads": {"*": ["*"]}}));
    // Operators get the details of failures.
    site.operator("all");
    let server = Server::start(&site, site.serve_command(&[]).env("OUTCROP_LOG", "trace")).await;
    let withheld = ["debug", "url", "password", "keyed"].map(|name| output_route("app", name));

    let mut seen = String::new();
    for text in [state.render(), state.render().replace(&format!("\"{CANARY}\""), CANARY)] {
        site.write_state("app", text);
        for route in producer_routes("app").iter().chain(&withheld) {
            seen += &format!("{:?}\n", server.client("all").get(route).await);
        }
    }
    seen += &server.stop().await;

    assert!(seen.contains("vpc-1") && seen.contains("Failed Dependency"), "{seen}");
    assert!(!seen.contains(CANARY), "{seen}");
}
