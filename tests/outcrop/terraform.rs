//! The stacks in `examples/`, applied by real Terraform and OpenTofu.

use std::fs;

use serde_json::{Value, json};

use crate::support::{Moto, REGION, Receiver, Server, Site, Stack, eventually, project_path};

const SUBNETS: &str = "/outcrop/payments/network-prod/private_subnet_ids";
const THREE_ZONES: &str = r#"-var=zones=["eu-central-1a","eu-central-1b","eu-central-1c"]"#;
/// Each is also a stack, which has only the example consumer's data sources of that type.
const WAYS: [&str; 3] = ["terraform_remote_state", "http", "aws_ssm_parameter"];

fn payments_site(receiver: &Receiver) -> Site {
    let site = Site::new();
    // No endpoints: the server takes them from AWS_ENDPOINT_URL, as the stacks do.
    let s3 = json!({"bucket": Moto::BUCKET, "key": "network/terraform.tfstate", "region": REGION});
    site.declare("producers", "network-prod", json!({"source": {"s3": s3}}));
    let entry = json!({
        "reads": {"network-prod": ["vpc_id", "private_*", "database_p*"]},
        "mirrors": [{"ssm": {"prefix": "/outcrop/payments", "region": REGION}}],
        "triggers": [receiver.trigger()],
    });
    site.consumer("payments", entry);
    site.operator("platform");
    for way in WAYS {
        site.declare_local(way, json!({}));
        site.consumer(
            way,
            json!({"reads": {"network-prod": ["vpc_id", "private_*"]}, "produces": way}),
        );
    }
    site
}

/// Where the rollout has each of `WAYS`, and on what evidence.
async fn uptake(server: &Server<'_>) -> Vec<Value> {
    let rollout = server.client("platform").get("/v1/producers/network-prod/rollout").await.ok();
    let stacks = rollout["stacks"].as_array().unwrap().iter();
    let ways = stacks.filter(|it| WAYS.iter().any(|way| it["consumer"] == *way));
    ways.map(|it| json!([it["state"], it["evidence"]])).collect()
}

fn granted(outputs: &Value) -> Value {
    json!({"vpc_id": outputs["vpc_id"], "private_subnet_ids": outputs["private_subnet_ids"]})
}

fn with_token(stack: Stack, server: &Server<'_>, token: &str) -> Stack {
    stack
        .env("TF_VAR_outcrop_url", &server.url)
        .env("TF_VAR_outcrop_token", token)
        .env("TF_HTTP_PASSWORD", token)
}

/// One file of the example consumer, on its own.
fn consumer_of(program: &str, file: &str) -> Stack {
    let stack = Stack::empty(program);
    stack.write(file, &fs::read_to_string(project_path("examples/consumer").join(file)).unwrap());
    let http = r#"http = { source = "registry.terraform.io/hashicorp/http" }"#;
    stack.write("versions.tf", &format!("terraform {{\n required_providers {{\n {http}\n }}\n}}"));
    stack.write("variables.tf", r#"variable "outcrop_url" {}"#);
    stack.init()
}

async fn the_examples_work_with(program: &str) {
    let (moto, receiver) = (Moto::start().await, Receiver::start());
    let network = Stack::example(program, "network").env("AWS_ENDPOINT_URL", &moto.url).init();
    let produced = network.apply(&[]);
    let site = payments_site(&receiver);
    // With no polling, only the consumer's own read can find the second apply.
    let mut command = site.serve_command(&["--poll-interval", "1h"]);
    let server = Server::start(&site, command.env("AWS_ENDPOINT_URL", &moto.url)).await;
    let token = site.issuer.token("payments");
    server.client("payments").outputs("network-prod").await.ok();
    for name in [SUBNETS, "/outcrop/payments/network-prod/vpc_id"] {
        eventually("the mirror fills", async || moto.parameter(name).await.is_some()).await;
    }

    let consumer = Stack::example(program, "consumer").env("AWS_ENDPOINT_URL", &moto.url);
    let consumer = with_token(consumer, &server, &token).init();
    let expected = granted(&produced);
    let all_ways = json!({"by_remote_state": expected, "by_http": expected, "by_ssm": expected});
    assert_eq!(consumer.apply(&[]), all_ways);
    let state_of = |stack: &Stack| fs::read_to_string(stack.path("terraform.tfstate")).unwrap();
    for way in WAYS {
        let mut state: Value = serde_json::from_str(&state_of(&consumer)).unwrap();
        state["resources"].as_array_mut().unwrap().retain(|it| it["type"] == way);
        site.write_state(way, state.to_string());
        server.cli("platform", &["refresh", way, "--wait"]).success();
    }
    assert_eq!(uptake(&server).await, WAYS.map(|_| json!(["applied", "recorded"])));

    let recommended = with_token(consumer_of(program, "remote_state.tf"), &server, &token);
    let produced = network.apply(&[THREE_ZONES]);
    let new_subnet = produced["private_subnet_ids"]["eu-central-1c"].as_str().unwrap();
    assert!(recommended.run(&["plan"]).success().contains(new_subnet));

    let webhook = &receiver.wait_for(1).await[0];
    assert!(moto.parameter(SUBNETS).await.unwrap().contains(new_subnet));
    assert_eq!(webhook.json()["data"]["changed"], json!(["private_subnet_ids"]));
    Receiver::assert_signed(webhook);
    assert_eq!(Vec::from_iter(uptake(&server).await.iter().map(|it| &it[0])), ["waiting"; 3]);

    assert_eq!(recommended.apply(&[])["by_remote_state"], granted(&produced));
    assert!(!state_of(&recommended).contains(&token));
    assert!(state_of(&consumer).contains(&token), "the example warns of this");
    let password = produced["database_password"].as_str().unwrap();
    assert!(!state_of(&consumer).contains(password));
    assert_eq!(moto.parameter("/outcrop/payments/network-prod/database_password").await, None);
    assert!(!server.stop().await.contains(password));
}

#[tokio::test]
async fn the_examples_work_with_terraform() {
    the_examples_work_with("terraform").await;
}

#[tokio::test]
async fn the_examples_work_with_opentofu() {
    the_examples_work_with("tofu").await;
}

#[tokio::test]
async fn a_refused_read_fails_the_plan() {
    let site = Site::with_network();
    site.local_producer("network-prod", &Site::network("vpc-1"));
    let server = site.serve().await;
    let token = site.issuer.token("stranger");

    for program in ["terraform", "tofu"] {
        for (file, reason) in [("remote_state.tf", "invalid auth"), ("http.tf", "answered 403")] {
            let stack = with_token(consumer_of(program, file), &server, &token);
            let printed = stack.run(&["plan"]).failure();
            assert!(printed.contains(reason), "{program} with {file}: {printed}");
        }
    }
}
