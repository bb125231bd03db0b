//! Deprecated outputs, by the policy's word and by OpenTofu's.

use std::fs;

use serde_json::{Value, json};

use crate::support::{Site, Stack, State, project_path, run};

const SECRET: &str = "Zk8vQ2mX7pLw4RtY9bNc";

/// A state whose output `old` has this message, beside a flagged password.
fn deprecating(message: &str, password: &str) -> String {
    let state = State::of(json!({"old": "a", "new": "b"})).sensitive("password", password);
    let mut state: Value = serde_json::from_str(&state.render()).unwrap();
    state["outputs"]["old"]["deprecated"] = json!(message);
    state["outputs"]["password"]["deprecated"] = json!("flagged-message");
    state.to_string()
}

#[tokio::test]
async fn the_policy_deprecates_outputs_for_those_who_are_granted_them() {
    let site = Site::with_network();
    let messages = json!({"*": "All\u{1b} goes", "vpc_id": "Use vpc_ids", "retired": "Gone"});
    site.declare_local("network", json!({"deprecated": messages}));
    site.consumer("lingering", json!({"reads": {"network": ["retired", "vpc_*"]}}));
    site.operator("platform");
    let server = site.serve().await;
    let payments = server.client("payments");

    let expected = json!({"private_subnets": "All\u{1b} goes", "vpc_id": "Use vpc_ids"});
    assert_eq!(payments.outputs("network").await.ok()["deprecated"], expected);
    let one = payments.get("/v1/producers/network/outputs/vpc_id").await.ok();
    assert_eq!(one["deprecated"], "Use vpc_ids");
    let got = server.cli("payments", &["get", "network", "vpc_id", "--raw"]);
    assert_eq!(got.stderr, "warning: vpc_id of network is deprecated: Use vpc_ids\n");
    assert_eq!(got.success(), "vpc-1");
    assert!(server.cli("payments", &["get", "network"]).stderr.contains("All\\u{1b} goes"));

    let status = server.client("platform").status_of("network").await;
    assert_eq!(
        status["deprecated"].as_array().unwrap()[2..],
        [
            json!({"output": "retired", "message": "Gone", "granted_by_name": ["lingering"], "granted_by_pattern": []}),
            json!({"output": "vpc_id", "message": "Use vpc_ids", "granted_by_name": ["payments"], "granted_by_pattern": ["lingering"]}),
        ]
    );
    let text = server.cli("platform", &["status"]).success();
    let words = text.split_whitespace().collect::<Vec<_>>().join(" ");
    assert!(words.contains("network vpc_id payments lingering Use vpc_ids"), "{text}");

    site.declare_local("network", json!({"deprecated": {"a, b": "x", "c": null}}));
    let errors = run(&mut site.outcrop(&["policy", "check", "policies"])).failure();
    assert!(
        errors.contains("`a, b` must be one output") && errors.contains("`c` must be a message")
    );
}

#[tokio::test]
async fn opentofus_message_reaches_a_consumers_plan() {
    let site = Site::new();
    let state = fs::read(project_path("tests/states/types/deprecated-tofu111.tfstate")).unwrap();
    site.write_state("network", state);
    site.declare_local("network", json!({}));
    site.consumer("payments", json!({"reads": {"network": ["z"]}}));
    let server = site.serve().await;

    for (program, warns) in [("terraform", false), ("tofu", true)] {
        let stack = Stack::empty(program).env("TF_HTTP_PASSWORD", &site.issuer.token("payments"));
        let config = json!({"address": format!("{}/v1/producers/network/state", server.url), "username": "x"});
        let main = json!({
            "data": {"terraform_remote_state": {"network": {"backend": "http", "config": config}}},
            "resource": {"terraform_data": {"user": {"input": "${data.terraform_remote_state.network.outputs.z}"}}},
        });
        stack.write("main.tf.json", &main.to_string());
        let stack = stack.init();
        let planned = stack.run(&["plan"]).success();
        assert_eq!(planned.contains("use other"), warns, "{program}: {planned}");
        site.write("plan.json", stack.plan_json(&[]));
        let verified = server.cli("payments", &["verify", "plan.json"]).success();
        assert!(verified.contains("warning: z of network is deprecated: use other"), "{verified}");
        stack.run(&["apply", "saved.plan"]).success();
    }
}

#[tokio::test]
async fn a_message_is_no_way_round_the_guard() {
    let (site, leaky) = (Site::new(), format!("See {SECRET} instead"));
    site.write_state("network", deprecating(&leaky, "another-Passw0rd-1"));
    site.declare_local("network", json!({"trust": ["*"], "leak_guard": "report"}));
    site.consumer("payments", json!({"reads": {"network": ["*"]}}));
    site.operator("platform");
    let server = site.serve().await;
    let (payments, platform) = (server.client("payments"), server.client("platform"));
    let messages = async || payments.outputs("network").await.ok()["deprecated"].take();
    let plain = json!({"old": "This output is deprecated."});
    assert_eq!(messages().await, json!({"old": leaky}));

    // It turns out to be a secret in the middle of an apply.
    site.lock("network", "OperationTypeApply", 0);
    messages().await;
    site.write_state("network", deprecating(&leaky, SECRET));
    assert_eq!(messages().await, plain);
    assert!(!site.database_holds(SECRET) && !site.database_holds("flagged-message"));
    site.unlock("network");
    let status = platform.status_of("network").await.to_string();
    assert!(status.contains("message of `old` holds text of output.password"), "{status}");
    assert!(!status.contains(SECRET));

    // Rotating the password does not clear a message that still has the old one.
    site.write_state("network", deprecating(&leaky, "another-Passw0rd-2"));
    assert_eq!(messages().await, plain);
    site.write_state("network", deprecating(&"long ".repeat(200), SECRET));
    assert_eq!(messages().await, json!({"old": "long ".repeat(100)}));
    assert_eq!(payments.outputs("network").await.ok()["release"], 1);
    assert!(!server.stop().await.contains(SECRET));

    let server = site.serve().await;
    let view = server.client("payments").outputs("network").await.ok();
    assert_eq!(view["deprecated"], json!({"old": "long ".repeat(100)}));
}

#[tokio::test]
async fn a_changed_message_reaches_the_next_read_without_a_release() {
    let site = Site::new();
    site.write_state("network", deprecating("First", SECRET));
    site.declare_local("network", json!({}));
    site.consumer("payments", json!({"reads": {"network": ["old"]}}));
    site.operator("platform");
    let server = site.serve().await;
    let payments = server.client("payments");
    let assert_served = async |message: &str| {
        for (route, pointer) in [
            ("/v1/producers/network/outputs?max_age=0", "/deprecated/old"),
            ("/v1/producers/network/outputs?release=1", "/deprecated/old"),
            ("/v1/producers/network/outputs/old", "/deprecated"),
            ("/v1/producers/network/state", "/outputs/old/deprecated"),
            ("/api/v2/workspaces/ws-network/state", "/outputs/old/deprecated"),
        ] {
            let body = payments.get(route).await.ok();
            assert_eq!(body.pointer(pointer), Some(&json!(message)), "{route}");
        }
    };

    assert_served("First").await;
    site.write_state("network", deprecating("The second", SECRET));
    assert_served("The second").await;
    site.declare_local("network", json!({"deprecated": {"old": "By policy"}}));
    server.wait_for_status("By policy").await;
    assert_served("By policy").await;
    assert_eq!(payments.outputs("network").await.ok()["release"], 1);
}
