//! What never leaves the caller's machine, who sees a preview, and when it goes.

use serde_json::{Value, json};

use crate::support::{
    Estate, FakeServer, Finished, Reply, Server, Site, Stack, State, eventually, run,
};

const CANARY: &str = "canary-Zq81xWv4Kd7pLm39";

fn plan(site: &Site, outputs: &str) {
    let stack = Stack::empty("terraform");
    stack.write(
        "main.tf",
        &format!(
            "variable \"secret\" {{\n default = \"{CANARY}\"\n sensitive = true\n}}\n{outputs}"
        ),
    );
    site.write("plan.json", stack.plan_json(&[]));
}

fn preview(server: &Server, flags: &[&str]) -> String {
    server
        .cli("platform", &[&["preview", "network", "plan.json"], flags].concat())
        .success()
        .trim()
        .to_owned()
}

/// `outcrop get network`, with these flags for `exec`.
fn get(server: &Server, consumer: &str, flags: &[&str]) -> Finished {
    server.cli(
        consumer,
        &[&["exec"], flags, &["--", env!("CARGO_BIN_EXE_outcrop"), "get", "network", "--json"]]
            .concat(),
    )
}

fn estate() -> Estate {
    let estate = Estate::granting(&["vpc_id"]);
    estate.site.operator("platform");
    let placeholders = json!({"network": {"private_key": "a", "vpc_id": "b", "new": "c"}});
    estate.site.consumer(
        "app",
        json!({"reads": {"network": "*"}, "previews": true, "placeholders": placeholders}),
    );
    estate
}

#[tokio::test]
async fn a_secret_in_a_plan_is_in_no_request_log_or_database_file() {
    let Estate { site, .. } = &estate();
    plan(
        site,
        r#"output "vpc_id" { value = "vpc-2" }
        output "flagged" {
          value     = var.secret
          sensitive = true
        }
        output "copied" { value = "https://db.test/?k=${nonsensitive(var.secret)}" }
        output "private_key" { value = "canary-that-the-server-withholds" }
        output "debug" { value = "canary-that-the-policy-withholds" }"#,
    );
    site.declare_local("network", json!({"withhold": "debug"}));
    let server = site.serve().await;
    let id = preview(&server, &[]);
    let seen = get(&server, "app", &["--preview", &id]).json();
    assert_eq!(seen["values"], json!({"vpc_id": "vpc-2", "outcrop_preview": id}));
    assert_eq!(
        seen["withheld"],
        json!({"flagged": "sensitive", "copied": "suspected_secret", "private_key": "sensitive", "debug": "policy"})
    );

    let rules = server.client("platform").get("/v1/producers/network/guard").await.ok();
    let listener = FakeServer::start(move |_| Reply::json(&rules));
    run(site
        .outcrop(&["preview", "network", "plan.json"])
        .env("OUTCROP_URL", &listener.url)
        .env("OUTCROP_TOKEN", "t"));
    let sent = format!("{:?}", listener.requests());
    assert!(sent.contains("vpc-2") && !sent.contains("canary"), "{sent}");
    assert!(!server.stop().await.contains("canary") && !site.database_holds("canary"));
}

#[tokio::test]
async fn only_a_consumer_that_opted_in_and_asks_for_it_sees_a_preview() {
    let Estate { site, ssm, receiver } = &estate();
    plan(site, "output \"vpc_id\" { value = \"vpc-2\" }\noutput \"new\" { value = timestamp() }");
    let server = site.serve().await;
    let id = preview(&server, &[]);
    let values = |flags: &[&str]| get(&server, "app", flags).json()["values"].take();

    assert_eq!(
        values(&["--preview", &id]),
        json!({"vpc_id": "vpc-2", "new": "c", "outcrop_preview": id})
    );
    let filled = values(&["--placeholders"]);
    assert_eq!(
        [&filled["vpc_id"], &filled["new"], &filled["private_key"]],
        [&json!("vpc-1"), &json!("c"), &Value::Null]
    );
    assert_eq!(
        server.cli("platform", &["rollout", "network", "--json"]).json()["stacks"][0]["state"],
        "unknown"
    );
    assert_eq!((&values(&[])["vpc_id"], values(&[]).get("new")), (&json!("vpc-1"), None));
    assert!(
        get(&server, "payments", &["--preview", &id]).failure().contains("previews_not_enabled")
    );
    assert!(
        get(&server, "app", &["--preview", &"0".repeat(32)]).failure().contains("no_such_preview")
    );
    server.cli("app", &["preview", "network", "plan.json"]).assert_error("forbidden");
    server.cli("app", &["preview", "network", "plan.json", "--of", &id]).assert_error("forbidden");
    server.cli("app", &["impact", "--preview", &id]).assert_error("forbidden");
    let unanswered = server
        .cli("platform", &["impact", "--preview", &id, "--wait", "--timeout", "1ms"])
        .success();
    assert!(
        unanswered.contains("not answered")
            && unanswered.contains("internal of network is removed"),
        "{unanswered}"
    );
    ssm.wait_for_values(Estate::MIRRORED, json!({"vpc_id": "vpc-1"})).await;
    assert!(receiver.requests().is_empty());

    site.apply("network", &State::default());
    assert!(
        get(&server, "app", &["--preview", &id, "--placeholders"]).failure().contains("[held]")
    );
}

#[tokio::test]
async fn a_preview_goes_with_a_secret_with_time_and_with_too_many_others() {
    let Estate { site, .. } = &estate();
    plan(
        site,
        "output \"vpc_id\" { value = \"vpc-2\" }\noutput \"later\" { value = \"canary-of-a-preview\" }",
    );
    let server = site.serve().await;
    let is_gone = |id: &str| {
        server.cli("platform", &["impact", "--preview", id]).stderr.contains("no_such_preview")
    };

    let brief = preview(&server, &["--lifetime", "2s"]);
    eventually("it expires", async || is_gone(&brief)).await;
    let ids = Vec::from_iter((0..21).map(|_| preview(&server, &[])));
    assert!(is_gone(&ids[0]) && !is_gone(&ids[1]) && site.database_holds("canary"));

    site.apply("network", &Site::network("vpc-1").sensitive("later", "canary-of-a-preview"));
    assert!(get(&server, "app", &["--preview", &ids[20]]).failure().contains("no_such_preview"));
    eventually("the files are clean", async || !site.database_holds("canary")).await;

    let last = preview(&server, &[]);
    site.apply("network", &Site::network("vpc-1").sensitive("vpc_id", "vpc-1"));
    server.cli("platform", &["refresh", "network"]);
    assert!(is_gone(&last));
}

#[tokio::test]
async fn the_hold_for_whole_types_keeps_back_a_lost_attribute() {
    let site = Site::with_network();
    site.declare_local("network", json!({"holds": "breaking_types"}));
    let apply = |vpc_id: Value| site.apply("network", &State::of(json!({"vpc_id": vpc_id})));
    apply(json!({"id": "a"}));
    let server = site.serve().await;
    server.client("payments").outputs("network").await.ok();
    apply(json!({"id": "a", "zone": "b"}));
    server.client("payments").outputs("network").await.ok();
    apply(json!({"id": "a"}));
    server.client("payments").outputs("network").await.assert_problem(409, "held");
}

#[test]
fn a_trigger_that_would_not_pass_the_id_is_refused() {
    let gitlab = json!({"project": "a/b", "ref": "main", "token": {"env": "T"}});
    for (entry, message) in [
        (
            json!({"previews": true, "triggers": [{"gitlab": gitlab, "previews": true}]}),
            "would not pass the preview's id",
        ),
        (json!({"triggers": [{"gitlab": gitlab, "previews": true}]}), "in its consumer too"),
        (json!({"placeholders": {"network": {"other": "x"}}}), "do not grant `other`"),
        (json!({"apply_within": "1h"}), "needs `produces`"),
    ] {
        let site = Site::with_network();
        site.consumer("app", entry);
        let printed = run(&mut site.outcrop(&["policy", "check", "policies"])).failure();
        assert!(printed.contains(message), "{printed}");
    }
}

#[tokio::test]
async fn a_consumer_has_answered_when_each_of_its_stacks_has() {
    let Estate { site, .. } = &estate();
    plan(site, "output \"vpc_id\" { value = \"vpc-2\" }");
    ["east", "west"]
        .iter()
        .for_each(|name| site.local_producer(name, &State::of(json!({"vpc_id": "x"}))));
    site.consumer(
        "app",
        json!({"reads": {"network": "vpc_id"}, "previews": true, "produces": ["east", "west"]}),
    );
    let server = site.serve().await;
    let id = preview(&server, &[]);
    let state_after = |arguments: &[&str]| {
        server.cli("app", &[&["preview", "--of", &id], arguments].concat()).success();
        serde_json::from_str::<Value>(
            &server.cli("platform", &["impact", "--preview", &id, "--json"]).stdout,
        )
        .unwrap()["stacks"][0]["state"]
            .take()
    };

    assert_eq!(state_after(&["east", "plan.json"]), "unanswered");
    assert_eq!(state_after(&["--failed"]), "failed");
    assert_eq!(state_after(&["east", "plan.json"]), "failed");
    assert_eq!(state_after(&["west", "plan.json"]), "planned");
}
