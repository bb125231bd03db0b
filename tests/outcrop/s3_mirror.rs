//! The `s3` mirror, on a bucket with versions.

use aws_sdk_s3::types::VersioningConfiguration;
use serde_json::{Value, json};

use crate::support::{Moto, REGION, Site, Stack, State, eventually, run};

const KEY: &str = "payments/network/terraform.tfstate";

fn mirror(moto: &Moto, more: Value) -> Value {
    let mut s3 = json!({"bucket": Moto::BUCKET, "prefix": "payments", "region": REGION, "use_path_style": true, "endpoints": {"s3": moto.url}});
    s3.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    json!([{"s3": s3}])
}

async fn start(granted: &[&str]) -> (Moto, Site) {
    let (moto, site) = (Moto::start().await, Site::with_network());
    let versioning = VersioningConfiguration::builder().status("Enabled".into()).build();
    moto.s3
        .put_bucket_versioning()
        .bucket(Moto::BUCKET)
        .versioning_configuration(versioning)
        .send()
        .await
        .unwrap();
    site.consumer(
        "payments",
        json!({"reads": {"network": granted}, "mirrors": mirror(&moto, json!({}))}),
    );
    site.operator("platform");
    (moto, site)
}

async fn object(moto: &Moto, version: Option<String>) -> Option<String> {
    let found = moto
        .s3
        .get_object()
        .bucket(Moto::BUCKET)
        .key(KEY)
        .set_version_id(version)
        .send()
        .await
        .ok()?;
    String::from_utf8(found.body.collect().await.unwrap().to_vec()).ok()
}

async fn history(moto: &Moto) -> String {
    let (listed, mut all) =
        (moto.s3.list_object_versions().bucket(Moto::BUCKET).send().await.unwrap(), String::new());
    for version in listed.versions.into_iter().flatten() {
        all.extend(object(moto, version.version_id).await);
    }
    all
}

async fn wait_for(moto: &Moto, text: &str) {
    eventually(&format!("the object has {text}"), async || {
        object(moto, None).await.is_some_and(|it| it.contains(text))
    })
    .await;
}

#[tokio::test]
async fn a_consumer_plans_from_it_while_the_server_is_down() {
    let (moto, site) = start(&["vpc_id", "private_*"]).await;
    let server = site.serve().await;
    server.cli("platform", &["refresh", "network", "--wait"]).success();
    assert_eq!(
        object(&moto, None).await.unwrap(),
        server.client("payments").get("/v1/producers/network/state").await.body
    );
    server.stop().await;

    let config = format!(
        r#"{{ bucket = "{}", key = "{KEY}", region = "{REGION}", use_path_style = true }}"#,
        Moto::BUCKET
    );
    let block =
        format!("data terraform_remote_state n {{\n backend = \"s3\"\n config = {config}\n}}");
    for program in ["terraform", "tofu"] {
        let stack = Stack::empty(program).env("AWS_ENDPOINT_URL", &moto.url);
        stack.write(
            "main.tf",
            &format!("{block}\noutput all {{ value = data.terraform_remote_state.n.outputs }}"),
        );
        let stack = stack.init();
        site.write("plan.json", stack.plan_json(&[]));
        assert_eq!(
            stack.apply(&[])["all"],
            json!({"vpc_id": "vpc-1", "private_subnets": ["a", "b"]})
        );
    }

    let server = site.serve().await;
    assert!(server.cli("payments", &["verify", "plan.json"]).success().contains("unchanged"));
    site.apply("network", &Site::network("vpc-2"));
    assert!(
        server.cli("payments", &["verify", "plan.json"]).failure().contains("vpc_id has changed")
    );
}

#[tokio::test]
async fn a_withdrawal_deletes_every_version_and_a_gap_leaves_no_object() {
    let (moto, site) = start(&["vpc_id", "private_*"]).await;
    site.apply("network", &Site::network("vpc-1").output("private_note", "canary"));
    let _server = site.serve().await;
    wait_for(&moto, "canary").await;
    site.apply("network", &Site::network("vpc-2").output("private_note", "canary"));
    wait_for(&moto, "vpc-2").await;
    assert_eq!(history(&moto).await.matches("canary").count(), 2);

    site.apply("network", &Site::network("vpc-3").sensitive("private_note", "canary"));
    wait_for(&moto, "vpc-3").await;
    assert!(!history(&moto).await.contains("canary"));

    site.apply("network", &Site::network("vpc-3").sensitive("vpc_id", "vpc-3"));
    eventually("nothing is left", async || history(&moto).await.is_empty()).await;
}

#[tokio::test]
async fn it_repairs_drift_and_narrows_even_while_the_state_is_unreadable() {
    let (moto, site) = start(&["vpc_id", "internal"]).await;
    let server = site.serve().await;
    wait_for(&moto, "vpc-1").await;
    moto.put(KEY, State::of(json!({"vpc_id": "by hand"})).render()).await;
    wait_for(&moto, "vpc-1").await;
    moto.s3.delete_object().bucket(Moto::BUCKET).key(KEY).send().await.unwrap();
    wait_for(&moto, "vpc-1").await;
    server.stop().await;

    site.write_state("network", "{");
    let (before, server) = (history(&moto).await, site.serve().await);
    server.wait_for_status("network").await;
    assert_eq!(history(&moto).await, before);
    site.consumer(
        "payments",
        json!({"reads": {"network": ["vpc_id"]}, "mirrors": mirror(&moto, json!({}))}),
    );
    eventually("the wider view is gone", async || !history(&moto).await.contains("ungranted"))
        .await;
}

#[tokio::test]
async fn it_adopts_only_when_told_never_a_stacks_state_and_purges_its_own() {
    let (moto, site) = start(&["vpc_id"]).await;
    let (state, other) = (
        Site::network("vpc-9").resource("aws_vpc", json!({})).render(),
        "payments/other/terraform.tfstate",
    );
    moto.put(other, "foreign".into()).await;
    moto.put(KEY, "foreign".into()).await;
    assert!(
        run(&mut site.outcrop(&["doctor", "--policies=policies"]))
            .failure()
            .contains("is not this mirror's")
    );
    let server = site.serve().await;
    server.wait_for_status("did not create is in the way").await;

    moto.put(KEY, state.clone()).await;
    site.consumer(
        "payments",
        json!({"reads": {"network": ["vpc_id"]}, "mirrors": mirror(&moto, json!({"adopt": true}))}),
    );
    server.wait_for_status("is a stack's own state").await;
    assert_eq!(object(&moto, None).await, Some(state));
    moto.put(KEY, "foreign".into()).await;
    wait_for(&moto, "vpc-1").await;

    site.consumer("payments", json!({"reads": {"network": ["vpc_id"]}}));
    server.wait_for_status("payments/s3 left the policy").await;
    server.cli("platform", &["purge", "payments", "s3"]).success();
    let left = moto.s3.list_object_versions().bucket(Moto::BUCKET).send().await.unwrap();
    assert_eq!(Vec::from_iter(left.versions().iter().flat_map(|it| it.key())), [other]);
}

#[tokio::test]
async fn a_secret_goes_even_if_the_database_or_the_objects_metadata_was_lost() {
    let (moto, site) = start(&["vpc_id", "private_*"]).await;
    site.apply("network", &Site::network("vpc-1").output("private_note", "canary"));
    let server = site.serve().await;
    wait_for(&moto, "canary").await;
    server.stop().await;
    site.database_files().iter().for_each(|file| std::fs::remove_file(file).unwrap());
    site.apply("network", &Site::network("vpc-2").sensitive("private_note", "canary"));
    let server = site.serve().await;
    wait_for(&moto, "vpc-2").await;
    assert!(!history(&moto).await.contains("canary"));
    server.stop().await;

    moto.put(KEY, object(&moto, None).await.unwrap()).await;
    site.apply("network", &Site::network("vpc-2").sensitive("vpc_id", "vpc-2"));
    let server = site.serve().await;
    server.wait_for_status("did not create is in the way").await;
    site.consumer(
        "payments",
        json!({"reads": {"network": ["vpc_id"]}, "mirrors": mirror(&moto, json!({"adopt": true}))}),
    );
    eventually("nothing is left", async || history(&moto).await.is_empty()).await;
}

#[test]
fn a_prefix_where_a_state_could_be_is_refused() {
    for (name, key, is_refused) in [
        ("a", KEY, true),
        ("a", "payments/own.tfstate", true),
        ("{a}-{b}", "{a}/{b}/terraform.tfstate", true),
        ("{a...}", "{a...}/terraform.tfstate", true),
        ("{a}", "{a}/terraform.tfstate", false),
        ("{a...}", "stacks/{a...}/terraform.tfstate", false),
    ] {
        let site = Site::new();
        site.declare("producers", name, json!({"source": {"s3": {"bucket": "b", "key": key}}}));
        site.consumer(
            "payments",
            json!({"mirrors": [{"s3": {"bucket": "b", "prefix": "payments"}}]}),
        );
        let checked = run(&mut site.outcrop(&["policy", "check", "policies"]));
        assert_eq!(
            (checked.stdout + &checked.stderr).contains("under this mirror's prefix"),
            is_refused,
            "{key}"
        );
        assert_eq!(checked.code == Some(0), !is_refused);
    }
}
