//! States that are read but not released.

use std::fs;

use aws_sdk_dynamodb::types::{
    AttributeDefinition, AttributeValue, BillingMode, KeySchemaElement, KeyType,
    ScalarAttributeType,
};
use serde_json::{Value, json};

use crate::support::{Client, Estate, FakeServer, Moto, Reply, Site, State, project_path};

const APPLY: &str = "OperationTypeApply";

fn sample(name: &str) -> String {
    fs::read_to_string(project_path(&format!("tests/states/lifecycle/network-{name}.tfstate")))
        .unwrap()
}

async fn served(client: &Client, query: &str) -> (Value, String) {
    let answer = client.get(&format!("/v1/producers/network/outputs?max_age=0{query}")).await;
    (answer.ok()["values"]["vpc_id"].take(), answer.header("outcrop-freshness").to_owned())
}

#[tokio::test]
async fn each_hold_fails_reads_changes_nothing_and_ends_with_its_cause() {
    let Estate { site, ssm, receiver } = Estate::granting(&["vpc_id"]);
    let older = Site::network("vpc-0").render();
    let released = Site::network("vpc-1").render();
    site.write_state("network", &released);
    let server = site.serve().await;
    let (payments, platform) = (server.client("payments"), server.client("platform"));
    ssm.wait_for_values(Estate::MIRRORED, json!({"vpc_id": "vpc-1"})).await;

    for (reason, state) in [
        ("emptied", Some(State::default().render())),
        ("missing", None),
        ("missing", Some(String::new())),
        ("lineage", Some(Site::network("vpc-2").render().replace("7d1f0c52", "another"))),
        ("rollback", Some(older)),
    ] {
        match state {
            Some(state) => site.write_state("network", state),
            None => fs::remove_file(site.path("states/network.tfstate")).unwrap(),
        }
        for route in ["outputs?max_age=0", "outputs/vpc_id", "state", "releases"] {
            payments
                .get(&format!("/v1/producers/network/{route}"))
                .await
                .assert_problem(409, "held");
        }
        assert_eq!(served(&payments, "&stale=allow").await, (json!("vpc-1"), "held".into()));
        assert_eq!(platform.status_of("network").await["hold"]["reasons"], json!([reason]));

        site.write_state("network", &released);
        assert_eq!(served(&payments, "").await, (json!("vpc-1"), "current".into()), "{reason}");
    }
    ssm.wait_for_a_round().await;
    assert_eq!((ssm.writes().len(), receiver.requests().len()), (1, 0));
}

#[tokio::test]
pub async fn an_approval_releases_only_the_state_that_it_names_even_after_a_restart() {
    let Estate { site, ssm, receiver } = Estate::granting(&["vpc_id"]);
    let server = site.serve().await;
    let other_stack = |vpc| Site::network(vpc).render().replace("7d1f0c52", "another");
    server.client("payments").outputs("network").await.ok();
    site.write_state("network", other_stack("vpc-held-1"));
    let outdated = server.client("platform").status_of("network").await["hold"].take();
    site.write_state("network", other_stack("vpc-held-2"));
    server
        .client("platform")
        .approve("network", &outdated)
        .await
        .assert_problem(409, "hold_changed");
    let hold = server.client("platform").status_of("network").await["hold"].take();
    assert!(!site.database_holds("vpc-held"), "held values stay out of the database");
    server.crash().await;

    let server = site.serve().await;
    let diff = server.cli("platform", &["diff", "network"]).success();
    assert!(diff.contains(hold["id"].as_str().unwrap()) && diff.contains("vpc-held-2"), "{diff}");
    let approved = server.cli("platform", &["approve", "network", hold["id"].as_str().unwrap()]);
    assert_eq!(approved.success(), "Approved. network is at release 2.\n");

    assert_eq!(receiver.events_until(2).await.len(), 1);
    assert_eq!(ssm.values(Estate::MIRRORED), json!({"vpc_id": "vpc-held-2"}));
    server.client("platform").approve("network", &hold).await.assert_problem(409, "hold_changed");
}

#[tokio::test]
async fn the_holds_list_replaces_the_default() {
    let site = Site::with_network();
    site.operator("platform");
    site.declare_local("network", json!({"holds": ["breaking"]}));
    let server = site.serve().await;
    let platform = server.client("platform");
    platform.status_of("network").await;

    let subnets = |count: usize| vec!["subnet"; count];
    for (outputs, reasons) in [
        (json!({"vpc_id": subnets(1)}), json!(["breaking"])),
        (json!({"other": 1}), json!(["breaking"])),
        (json!({"vpc_id": "only a pattern granted the others"}), json!(null)),
    ] {
        site.write_state("network", State::of(outputs).render().replace("7d1f0c52", "another"));
        assert_eq!(platform.status_of("network").await["hold"]["reasons"], reasons);
    }
    site.apply("network", &State::of(json!({"vpc_id": subnets(1)})));
    platform.approve("network", &platform.status_of("network").await["hold"]).await.ok();
    site.apply("network", &State::of(json!({"vpc_id": subnets(3)})));
    assert_eq!(platform.status_of("network").await["condition"], "current");
}

#[tokio::test]
async fn a_real_stack_s_life_is_released_only_when_it_is_whole() {
    let site = Site::new();
    site.operator("platform");
    site.declare_local("network", json!({"holds": ["emptied", "tainted"]}));
    let server = site.serve_with(&["--poll-interval", "1h"]).await;
    let platform = server.client("platform");
    platform.status_of("network").await;

    for (state, locked, condition, release) in [
        ("01-workspace-new", false, "current", json!(null)),
        ("02-mid-first-apply", true, "applying", json!(null)),
        ("03-applied", false, "current", json!(1)),
        ("05-mid-update", true, "applying", json!(1)),
        ("06-updated", false, "current", json!(2)),
        ("07-failed-apply", false, "held", json!(2)),
        ("08-destroyed", false, "held", json!(2)),
    ] {
        site.lock("network", APPLY, 0);
        site.write_state("network", sample(state));
        if !locked {
            site.unlock("network");
        }
        let status = platform.status_of("network").await;
        assert_eq!(
            (&status["condition"], &status["release"]),
            (&json!(condition), &release),
            "{state}"
        );
    }
}

#[tokio::test]
async fn a_local_apply_gives_the_last_release_and_a_plan_holds_nothing() {
    let Estate { site, .. } = Estate::granting(&["vpc_id"]);
    let server = site.serve().await;
    let payments = server.client("payments");
    served(&payments, "").await;

    site.lock("network", APPLY, 0);
    served(&payments, "").await;
    let next = Site::network("vpc-2").render();
    // The local backend truncates its file and writes it again.
    for written in [0, 40, next.len()] {
        site.write_state("network", &next[..written]);
        assert_eq!(served(&payments, "").await, (json!("vpc-1"), "held".into()));
    }
    assert!(
        server
            .cli("platform", &["status"])
            .success()
            .contains("being applied: locked by ci@runner-7")
    );

    site.lock("network", "OperationTypePlan", 0);
    assert_eq!(served(&payments, "").await, (json!("vpc-2"), "current".into()));
}

#[tokio::test]
async fn a_lock_left_by_a_killed_job_is_reported_and_its_state_needs_approval() {
    let Estate { site, .. } = Estate::granting(&["vpc_id"]);
    let server = site.serve().await;
    let (payments, platform) = (server.client("payments"), server.client("platform"));
    served(&payments, "").await;

    site.lock("network", APPLY, 7);
    assert_eq!(served(&payments, "").await, (json!("vpc-1"), "current".into()));
    assert!(
        server
            .cli("platform", &["status", "--check"])
            .failure()
            .contains("locked by ci@runner-7 for 7h")
    );

    site.apply("network", &Site::network("vpc-2"));
    payments.outputs("network").await.assert_problem(409, "held");
    let hold = platform.status_of("network").await["hold"].take();
    assert_eq!(hold["reasons"], json!(["stale_lock"]));
    platform.approve("network", &hold).await.ok();
    assert_eq!(served(&payments, "").await, (json!("vpc-2"), "current".into()));
}

#[tokio::test]
async fn a_dynamodb_lock_holds_and_its_digest_item_does_not() {
    let (moto, site) = (Moto::start().await, Site::with_network());
    site.declare(
        "producers",
        "network",
        moto.producer("net.tfstate", json!({"dynamodb_table": "locks"})),
    );
    moto.put("net.tfstate", Site::network("vpc-1").render()).await;
    let server = site.serve().await;
    let payments = server.client("payments");
    // A probe that fails is doubt.
    payments.outputs("network").await.assert_problem(503, "source_unavailable");

    let dynamodb = aws_sdk_dynamodb::Client::new(&moto.config());
    let key = KeySchemaElement::builder().attribute_name("LockID").key_type(KeyType::Hash);
    let attribute = AttributeDefinition::builder()
        .attribute_name("LockID")
        .attribute_type(ScalarAttributeType::S);
    let table =
        dynamodb.create_table().table_name("locks").billing_mode(BillingMode::PayPerRequest);
    table
        .key_schema(key.build().unwrap())
        .attribute_definitions(attribute.build().unwrap())
        .send()
        .await
        .unwrap();
    let id = |suffix| AttributeValue::S(format!("{}/net.tfstate{suffix}", Moto::BUCKET));
    let put = |suffix| dynamodb.put_item().table_name("locks").item("LockID", id(suffix));
    put("-md5").send().await.unwrap();
    assert_eq!(served(&payments, "").await, (json!("vpc-1"), "current".into()));

    let info = json!({"Operation": APPLY, "Created": jiff::Timestamp::now()});
    put("").item("Info", AttributeValue::S(info.to_string())).send().await.unwrap();
    served(&payments, "").await;
    moto.put("net.tfstate", Site::network("vpc-2").render()).await;
    assert_eq!(served(&payments, "").await, (json!("vpc-1"), "held".into()));

    dynamodb.delete_item().table_name("locks").key("LockID", id("")).send().await.unwrap();
    assert_eq!(served(&payments, "").await, (json!("vpc-2"), "current".into()));
}

#[tokio::test]
async fn an_apply_that_ends_between_the_reading_and_the_probe_leaks_no_snapshot() {
    let versions = std::sync::Mutex::new(
        [Site::network("vpc-final").render(), Site::network("vpc-snapshot").render()].to_vec(),
    );
    let s3 = FakeServer::start(move |request| {
        let mut versions = versions.lock().unwrap();
        if request.path.ends_with(".tflock") {
            versions.truncate(1);
            return Reply::no_such_key();
        }
        Reply::status(200)
            .header("etag", format!("\"{}\"", versions.len()))
            .body(versions.last().unwrap())
    });
    let site = Site::with_network();
    site.declare("producers", "network", s3.as_s3_producer());
    let server = site.serve().await;

    let view = server.client("payments").outputs("network").await.ok();
    assert_eq!((&view["release"], &view["values"]["vpc_id"]), (&json!(1), &json!("vpc-final")));
}
