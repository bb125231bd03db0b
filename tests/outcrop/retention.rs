//! `--release-retention`.

use serde_json::json;

use crate::support::{Site, eventually, now};

#[tokio::test]
pub async fn old_releases_go_and_history_goes_on_from_the_current_one() {
    let site = Site::with_network();
    site.operator("platform");
    let server = site.serve().await;
    for vpc_id in ["vpc-1", "vpc-2", "vpc-3"] {
        site.apply("network", &Site::network(vpc_id));
        server.client("payments").outputs("network").await.ok();
    }
    server.stop().await;
    let stopped = now();
    eventually("the releases are old", async || now() > stopped + 2).await;

    let server = site.serve_with(&["--release-retention", "1s"]).await;
    let payments = server.client("payments");
    eventually("the old ones are gone", async || {
        payments.get("/v1/producers/network/outputs?release=2").await.status == 404
    })
    .await;
    let diff = server.client("platform").get("/v1/admin/producers/network/diff").await.ok();
    assert_eq!((&diff["to"], &diff["outputs"]), (&json!(3), &json!({})));

    site.apply("network", &Site::network("vpc-4"));
    let history = payments.get("/v1/producers/network/releases?max_age=0").await.ok();
    let releases = history["releases"].as_array().unwrap().iter();
    let changes: Vec<_> =
        releases.map(|one| json!([one["release"], one["added"], one["changed"]])).collect();
    assert_eq!(changes, [json!([4, [], ["vpc_id"]]), json!([3, [], []])]);
}
