//! What each way of reading leaves in a state, and what follows when nothing does.

use serde_json::{Value, json};

use super::{stack, wait_for};
use crate::support::{Moto, REGION, Receiver, Server, Site, Stack, State, eventually};

fn site() -> Site {
    let site = Site::with_network();
    site.operator("platform");
    site
}

/// A consumer whose stack has a state of the same name.
fn declare(site: &Site, name: &str, mut entry: Value) {
    site.declare_local(name, json!({}));
    (entry["produces"], entry["reads"]) =
        (json!(name), json!({"network": ["vpc_id", "private_subnets"]}));
    site.consumer(name, entry);
}

/// The data sources that need a provider, as their states have them.
fn recording(ty: &str, attributes: Value) -> String {
    let mut state: Value =
        serde_json::from_str(&State::of(json!({"own": "x"})).resource(ty, attributes).render())
            .unwrap();
    state["resources"][0]["mode"] = json!("data");
    state.to_string()
}

async fn change(site: &Site, server: &Server<'_>, state: State) {
    site.apply("network", &state);
    server.cli("platform", &["refresh", "network", "--wait"]).success();
}

#[tokio::test]
async fn each_way_of_reading_tells_which_release_was_applied() {
    let (site, moto) = (site(), Moto::start().await);
    let s3 = json!({"bucket": Moto::BUCKET, "prefix": "shared", "region": REGION, "use_path_style": true, "endpoints": {"s3": moto.url}});
    let ssm = json!({"prefix": "/shared", "region": REGION, "endpoints": {"ssm": moto.url}});
    declare(&site, "mirrored", json!({"mirrors": [{"s3": s3}, {"ssm": ssm}]}));
    ["located", "remote", "http", "parameter", "subnets"]
        .iter()
        .for_each(|name| declare(&site, name, json!({})));
    let server = site.serve().await;
    change(&site, &server, Site::network("vpc-1")).await;
    let address = format!(
        "{}/v1/states/local?path={}",
        server.url,
        site.path("states/network.tfstate").display()
    );
    let apply = async |vpc_id: &str| {
        for (name, backend, config) in [
            (
                "located",
                "http",
                json!({"address": address, "username": "ci", "password": site.issuer.token("located")}),
            ),
            (
                "mirrored",
                "s3",
                json!({
                    "bucket": Moto::BUCKET, "key": "shared/network/terraform.tfstate", "region": REGION, "use_path_style": true,
                    "endpoints": {"s3": moto.url, "sts": moto.url}, "skip_credentials_validation": true, "skip_requesting_account_id": true,
                }),
            ),
        ] {
            let stack = Stack::empty("tofu");
            stack.write("main.tf.json", &json!({"data": {"terraform_remote_state": {"it": {"backend": backend, "config": config}}}}).to_string());
            stack.apply(&[]);
            let mut state: Value =
                serde_json::from_slice(&std::fs::read(stack.path("terraform.tfstate")).unwrap())
                    .unwrap();
            (state["lineage"], state["serial"]) = (json!("same"), json!(crate::support::now()));
            site.write_state(name, state.to_string());
        }
        let view = server.client("http").outputs("network").await;
        let url = format!("{}/v1/producers/network/outputs", server.url);
        site.write_state(
            "http",
            recording("http", json!({"url": url, "response_body": view.body})),
        );
        let config = json!({"value": {"workspaces": {"name": "network"}}});
        site.write_state("remote", recording("terraform_remote_state", json!({"backend": "remote", "config": config, "outputs": {"value": view.ok()["values"]}})));
        site.write_state(
            "parameter",
            recording(
                "aws_ssm_parameter",
                json!({"name": "/shared/network/vpc_id", "value": vpc_id}),
            ),
        );
    };
    site.write_state(
        "subnets",
        recording(
            "aws_ssm_parameter",
            json!({"name": "/shared/network/private_subnets", "value": r#"["a","b"]"#}),
        ),
    );
    let all =
        |state| ["located", "mirrored", "remote", "http", "parameter"].map(|name| (name, state));

    apply("vpc-1").await;
    wait_for(&server, &all("applied")).await;
    change(&site, &server, Site::network("vpc-2")).await;
    wait_for(
        &server,
        &[&all("waiting")[..], &[("subnets", "unaffected"), ("payments", "unknown")]].concat(),
    )
    .await;
    change(&site, &server, Site::network("vpc-1")).await;
    assert_eq!(
        wait_for(&server, &all("applied")).await["settled"],
        true,
        "a revert leaves nothing to apply"
    );

    change(&site, &server, Site::network("vpc-3")).await;
    apply("vpc-3").await;
    assert_eq!(stack(&wait_for(&server, &all("applied")).await, "located")["evidence"], "recorded");
    site.write_state(
        "parameter",
        recording(
            "aws_ssm_parameter",
            json!({"name": "/shared/network/vpc_id", "value": "canary-of-a-record"}),
        ),
    );
    wait_for(&server, &[("parameter", "waiting")]).await;
    let page = server.client("platform").get("/console/producers/network?release=2").await.body;
    assert!(page.contains("overtaken") && page.contains("read another value"), "{page}");
    assert!(!server.stop().await.contains("canary-of") && !site.database_holds("canary-of"));
}

#[tokio::test]
async fn with_no_record_a_read_and_a_later_write_are_inferred_and_nothing_else_is() {
    let site = site();
    site.apply("inputs", &State::of(json!({"own": "x"})));
    declare(&site, "inputs", json!({}));
    let server = site.serve().await;
    change(&site, &server, Site::network("vpc-1")).await;
    change(&site, &server, Site::network("vpc-2")).await;
    site.apply("inputs", &State::of(json!({"own": "y"})));
    server.cli("platform", &["refresh", "inputs"]).success();
    server.client("inputs").get("/v1/producers/network/outputs/private_subnets").await.ok();
    assert_eq!(wait_for(&server, &[("inputs", "unknown")]).await["settled"], false);

    server.client("inputs").outputs("network").await.ok();
    wait_for(&server, &[("inputs", "read")]).await;
    // A file's time comes from a coarser clock.
    tokio::time::sleep(std::time::Duration::from_millis(50)).await;
    site.write_state("inputs", std::fs::read(site.path("states/inputs.tfstate")).unwrap());
    server.cli("platform", &["refresh", "inputs"]).success();
    wait_for(&server, &[("inputs", "read")]).await;
    site.apply("inputs", &State::of(json!({"own": "z"})));
    assert_eq!(
        stack(&wait_for(&server, &[("inputs", "applied")]).await, "inputs")["evidence"],
        "inferred"
    );
    assert!(
        server.cli("platform", &["rollout", "network"]).success().contains("inferred from a read")
    );
    server.cli("inputs", &["rollout", "network"]).assert_error("forbidden");
}

#[tokio::test]
async fn a_plan_that_only_refreshes_settles_nothing_though_every_resource_is_in_a_module() {
    let site = site();
    declare(&site, "app", json!({}));
    let server = site.serve().await;
    let stack = Stack::empty("terraform");
    std::fs::create_dir(stack.path("inner")).unwrap();
    stack.write("inner/main.tf", r#"resource "terraform_data" "it" {}"#);
    stack.write("main.tf", r#"module "inner" { source = "./inner" }"#);
    let stack = stack.init();
    stack.apply(&[]);
    for (arguments, is_reported) in [(&["-refresh-only"][..], false), (&[], true)] {
        site.write("plan.json", stack.plan_json(arguments));
        let verify = ["verify", "plan.json", "--report", "--allow-no-reads", "--json"];
        assert_eq!(server.cli("app", &verify).json()["reported"], is_reported, "{arguments:?}");
    }
}

#[tokio::test]
async fn a_stack_that_is_left_behind_needs_attention_and_alerts_once() {
    let (site, receiver) = (site(), Receiver::start());
    site.declare(
        "alerts",
        "pager",
        json!({"webhook": receiver.trigger()["webhook"], "on": "left_behind"}),
    );
    let applied = |vpc_id| {
        let body = json!({"value": vpc_id}).to_string();
        site.write_state("app", recording("http", json!({"url": "https://o.test/v1/producers/network/outputs/vpc_id", "response_body": body})));
    };
    applied("vpc-1");
    declare(&site, "app", json!({"apply_within": "1s"}));
    let server = site.serve().await;
    wait_for(&server, &[("app", "applied")]).await;
    change(&site, &server, Site::network("vpc-2")).await;

    server.wait_for_status("app has not applied vpc_id of network").await;
    assert_eq!(receiver.wait_for(1).await[0].json()["data"]["outputs"], json!(["vpc_id"]));
    server.stop().await;
    let server = site.serve().await;
    assert!(server.client("platform").get("/console/").await.body.contains("left behind"));
    applied("vpc-2");
    eventually("it has caught up", async || {
        !server.cli("platform", &["status"]).success().contains("has not applied")
    })
    .await;
    assert_eq!(receiver.requests().len(), 1);
}

#[tokio::test]
async fn of_several_stacks_the_one_that_is_furthest_behind_counts() {
    let site = site();
    ["recording", "opaque"].iter().for_each(|name| site.declare_local(name, json!({})));
    site.consumer(
        "app",
        json!({"reads": {"network": "vpc_id"}, "produces": ["recording", "opaque"]}),
    );
    let server = site.serve().await;
    let apply = async |name: &str| {
        let body = server.client("app").outputs("network").await.body;
        tokio::time::sleep(std::time::Duration::from_millis(1100)).await;
        let ty = if name == "opaque" { "other" } else { "http" };
        site.write_state(name, recording(ty, json!({"url": "https://o.test/v1/producers/network/outputs", "response_body": body})));
        server.cli("platform", &["refresh", name]).success();
    };
    apply("opaque").await;
    change(&site, &server, Site::network("vpc-2")).await;
    apply("recording").await;
    wait_for(&server, &[("app", "read")]).await;
    apply("opaque").await;
    wait_for(&server, &[("app", "applied")]).await;
}
