//! A second apply saves a snapshot before Outcrop has seen the first one end.

use std::time::Duration;

use aws_sdk_s3::types::{BucketVersioningStatus, VersioningConfiguration};
use serde_json::json;

use crate::support::{Moto, Site, Stack, eventually};

/// S3 keeps times in whole seconds, so Outcrop needs a gap of over two to trust their order.
const GAP: Duration = Duration::from_millis(3100);

async fn hide_an_apply(moto: &Moto) {
    moto.put("net", Site::network("vpc-2").render()).await;
    tokio::time::sleep(GAP).await;
    let lock =
        json!({"ID": "2", "Operation": "OperationTypeApply", "Created": jiff::Timestamp::now()});
    moto.put("net.tflock", lock.to_string()).await;
    tokio::time::sleep(GAP / 2).await;
    moto.put("net", Site::network("vpc-half").render()).await;
}

async fn site(moto: &Moto) -> Site {
    let site = Site::with_network();
    site.operator("platform");
    moto.put("net", Site::network("vpc-1").render()).await;
    site.declare("producers", "network", moto.producer("net", json!({})));
    site
}

#[tokio::test]
async fn the_finished_apply_is_read_from_the_buckets_versions() {
    let moto = Moto::start().await;
    let enabled =
        VersioningConfiguration::builder().status(BucketVersioningStatus::Enabled).build();
    let versioning = moto.s3.put_bucket_versioning().bucket(Moto::BUCKET);
    versioning.versioning_configuration(enabled).send().await.unwrap();
    let site = site(&moto).await;
    let server = site.serve_with(&["--poll-interval", "1h"]).await;
    let payments = server.client("payments");
    payments.outputs("network").await.ok();

    hide_an_apply(&moto).await;
    let answer = payments.outputs("network").await;
    assert_eq!(answer.ok()["values"]["vpc_id"], "vpc-2");
    assert_eq!(answer.header("outcrop-freshness"), "held");
}

#[tokio::test]
async fn without_versions_a_read_waits_and_is_then_refused() {
    let moto = Moto::start().await;
    let site = site(&moto).await;
    let server = site.serve_with(&["--poll-interval", "1h"]).await;
    let (payments, platform) = (server.client("payments"), server.client("platform"));
    payments.outputs("network").await.ok();

    hide_an_apply(&moto).await;
    payments.outputs("network").await.assert_problem(409, "held");
    let stale = payments.get("/v1/producers/network/outputs?stale=allow").await;
    assert_eq!(stale.ok()["values"]["vpc_id"], "vpc-1");
    let status = platform.status_of("network").await;
    assert_eq!(status["reads_wait"], true);
    platform.approve("network", &status["hold"]).await.assert_problem(409, "apply_running");
}

const LOCAL_STACK: &str = r#"
variable "generation" {}
variable "gate" { default = "true" }

resource "terraform_data" "first" { input = "vpc-${var.generation}" }

resource "terraform_data" "gate" {
  triggers_replace = terraform_data.first.output
  provisioner "local-exec" { command = var.gate }
}

output "vpc_id" { value = terraform_data.first.output }
"#;

#[tokio::test]
async fn a_local_apply_leaves_the_last_finished_state_in_its_backup() {
    for program in ["terraform", "tofu"] {
        let (site, stack) = (Site::with_network(), Stack::empty(program));
        stack.write("main.tf", LOCAL_STACK);
        let stack = stack.init();
        stack.apply(&["-var=generation=1"]);
        let source = json!({"local": {"path": stack.path("terraform.tfstate")}});
        site.declare("producers", "network", json!({"source": source}));
        let server = site.serve().await;
        server.client("payments").outputs("network").await.ok();
        server.stop().await;

        stack.apply(&["-var=generation=2"]);
        // OpenTofu writes nothing until later, so there it is the lock's time that tells.
        tokio::time::sleep(GAP).await;
        let (waiting, opened) = (stack.path("waiting"), stack.path("open"));
        let gate = "-var=gate=touch waiting; for i in $(seq 900); do test -e open && break; sleep 0.1; done";
        let apply = std::thread::spawn(move || stack.apply(&["-var=generation=3", gate]));
        eventually("the apply is half done", async || waiting.exists()).await;
        let server = site.serve().await;
        let answer = server.client("payments").outputs("network").await;
        std::fs::write(opened, "").unwrap();
        apply.join().unwrap();
        assert_eq!(answer.ok()["values"]["vpc_id"], "vpc-2", "{program}");
    }
}

#[tokio::test]
async fn a_refresh_that_asks_again_confirms_nothing() {
    let site = Site::with_network();
    site.declare_local(
        "network",
        json!({"holds": ["unconfirmed"], "identities": Site::identities("pipeline")}),
    );
    let server = site.serve().await;
    let pipeline = server.client("pipeline");
    pipeline.post("/v1/producers/network/refresh").await.ok();

    site.apply("network", &Site::network("vpc-2"));
    let asked = pipeline.post("/v1/producers/network/refresh?confirm=false").await.ok();
    assert_eq!(
        (&asked["release"], &asked["hold"]["reasons"]),
        (&json!(1), &json!(["unconfirmed"]))
    );
    assert!(
        server.cli("pipeline", &["refresh", "network", "--wait"]).success().contains("release 2")
    );
}
