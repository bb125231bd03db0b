//! Sessions that tokens are traded for.

use serde_json::{Value, json};

use crate::support::{Client, Server, Site, Stack, eventually, now, run, tool};

const STATE: &str = "/v1/producers/network/state";

async fn session_of(server: &Server<'_>, subject: &str) -> (Client, String) {
    let token = server.client(subject).post("/v1/sessions").await.ok()["token"]
        .as_str()
        .unwrap()
        .to_owned();
    (server.anonymous().with_token(&token), token)
}

async fn wait_until_refused(client: &Client) {
    eventually("the session is refused", async || client.get("/v1/whoami").await.status == 401)
        .await;
}

#[tokio::test]
async fn a_session_is_its_tokens_identity_until_it_is_ended() {
    let site = Site::with_network();
    site.operator("platform");
    let server = site.serve_with(&["--audit-log", "audit.log"]).await;
    server.client("payments").post("/v1/sessions").await.assert_problem(403, "no_session");
    site.allow_sessions(json!("1h"));
    eventually("sessions are on", async || {
        server.client("platform").post("/v1/sessions").await.status == 200
    })
    .await;

    let (session, token) = session_of(&server, "payments").await;
    assert_eq!(
        session.get("/v1/whoami").await.ok(),
        server.client("payments").get("/v1/whoami").await.ok()
    );
    session.get(STATE).await.ok();
    session.post("/v1/sessions").await.assert_problem(403, "no_session");
    server.client("stranger").post("/v1/sessions").await.assert_problem(403, "forbidden");
    server
        .anonymous()
        .with_token(&format!("{token}x"))
        .get(STATE)
        .await
        .assert_problem(401, "invalid_token");

    let listed = server.cli("platform", &["sessions", "list", "--json"]).json();
    let listed = listed["sessions"]
        .as_array()
        .unwrap()
        .iter()
        .find(|it| it["subject"] == "payments")
        .unwrap();
    let audit = std::fs::read_to_string(site.path("audit.log")).unwrap();
    let line: Value =
        serde_json::from_str(audit.lines().find(|line| line.contains("/state")).unwrap()).unwrap();
    assert_eq!([&line["subject"], &line["session"]], [&json!("payments"), &listed["id"]]);
    assert!(!site.database_holds(&token) && !audit.contains(&token));
    server.cli("platform", &["sessions", "end", listed["id"].as_str().unwrap()]).success();
    session.get(STATE).await.assert_problem(401, "invalid_token");
}

#[tokio::test]
async fn a_session_ends_with_its_time_its_grant_or_its_issuers_leave_and_does_not_come_back() {
    let site = Site::with_network();
    site.operator("platform");
    site.allow_sessions(json!("1h"));
    let server = site.serve().await;
    let (payments, platform) =
        (session_of(&server, "payments").await.0, session_of(&server, "platform").await.0);

    std::fs::remove_file(site.path("policies/consumers-payments.yaml")).unwrap();
    wait_until_refused(&payments).await;
    let is_alone = async || {
        platform.get("/v1/admin/sessions").await.ok()["sessions"].as_array().unwrap().len() == 1
    };
    eventually("only the operator's is stored", is_alone).await;
    site.allow_sessions(Value::Null);
    wait_until_refused(&platform).await;

    site.consumer("payments", json!({"reads": {"network": ["vpc_id"]}}));
    site.allow_sessions(json!("2s"));
    eventually("sessions are on", async || {
        server.client("payments").post("/v1/sessions").await.status == 200
    })
    .await;
    payments.get(STATE).await.assert_problem(401, "invalid_token");
    wait_until_refused(&session_of(&server, "payments").await.0).await;
}

#[test]
fn a_session_works_and_ends_on_every_replica() {
    Site::on_postgres(|| {
        tokio::runtime::Runtime::new().unwrap().block_on(async {
            let site = Site::with_network();
            site.allow_sessions(json!("1h"));
            let (one, other) = (site.serve().await, site.serve().await);
            let (here, token) = session_of(&one, "payments").await;
            let there = other.anonymous().with_token(&token);
            there.get(STATE).await.ok();
            assert_eq!(here.post("/v1/sessions/end").await.status, 204);
            wait_until_refused(&there).await;
        });
    });
}

#[tokio::test]
async fn a_read_that_is_deferred_to_the_apply_works_after_the_token_has_expired() {
    let site = Site::with_network();
    site.allow_sessions(json!("1h"));
    let (server, stack) = (site.serve().await, Stack::empty("terraform"));
    // The apply goes on once the test has seen the token expire.
    let wait = json!([{"local-exec": {"command": "until test -e expired; do sleep 0.1; done"}}]);
    let config = json!({"address": format!("{}{STATE}", server.url), "username": "outcrop"});
    let block = json!({"backend": "http", "config": config, "depends_on": ["terraform_data.slow"]});
    let configuration = json!({
        "resource": {"terraform_data": {"slow": {"provisioner": wait}}},
        "data": {"terraform_remote_state": {"network": block}},
        "output": {"vpc": {"value": "${data.terraform_remote_state.network.outputs.vpc_id}"}},
    });
    stack.write("main.tf.json", &configuration.to_string());
    let stack = stack.init();

    let token = site.issuer.token_with("payments", json!({"exp": now() + 10}));
    let mut exec = site.outcrop(&["exec", "--url", &server.url, "--"]);
    exec.arg(tool("programs/bin/terraform")).args(["apply", "-auto-approve", "-no-color"]);
    exec.current_dir(stack.path("")).env("OUTCROP_TOKEN", &token);
    let applying = tokio::task::spawn_blocking(move || run(&mut exec));
    wait_until_refused(&server.anonymous().with_token(&token)).await;
    stack.write("expired", "");
    assert!(applying.await.unwrap().success().contains(r#"vpc = "vpc-1""#));
}

#[tokio::test]
async fn a_session_reaches_neither_another_outcrop_nor_a_stacks_own_backend() {
    let site = Site::with_network();
    site.allow_sessions(json!("1h"));
    let server = site.serve().await;
    let (jwt, session) = (site.issuer.token("payments"), session_of(&server, "payments").await.1);
    let login =
        json!({"url": format!("{}/", server.url), "session": [session, "2999-01-01T00:00:00Z"]});
    site.write(".config/outcrop/login.json", login.to_string());
    let password = |variables: &[(&str, &str)]| {
        let mut exec =
            site.outcrop(&["exec", "--", "sh", "-c", r#"printf %s "${TF_HTTP_PASSWORD:-}""#]);
        run(exec.env("HOME", site.path("")).envs(variables.iter().copied()))
    };
    assert_eq!(password(&[]).success(), session);
    assert_eq!(password(&[("OUTCROP_TOKEN", &jwt)]).success(), jwt);

    let config = json!({"address": format!("https://other.example{STATE}")});
    site.write(
        "main.tf.json",
        json!({"data": {"terraform_remote_state": {"n": {"backend": "http", "config": config}}}})
            .to_string(),
    );
    assert!(password(&[]).failure().contains("reads https://other.example"));
    assert_eq!(password(&[("OUTCROP_TOKEN", &jwt), ("OUTCROP_URL", &server.url)]).success(), jwt);

    site.write(
        "main.tf.json",
        json!({"terraform": {"backend": {"http": {"address": "https://git.example/s"}}}})
            .to_string(),
    );
    assert_eq!(password(&[("TF_HTTP_PASSWORD", &session)]).success(), "");
}
