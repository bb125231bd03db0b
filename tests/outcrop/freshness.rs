//! A read is as fresh as the state, or it says that it is not.

use futures::future::join_all;
use serde_json::json;

use crate::support::{Site, eventually};

const NO_POLLING: &[&str] = &["--poll-interval", "1h"];

#[tokio::test]
async fn reads_straight_after_an_apply_see_it() {
    let site = Site::with_network();
    let server = site.serve_with(NO_POLLING).await;
    let payments = server.client("payments");

    // The values have one length, so the file's size does not give the change away.
    for round in 10..30 {
        let vpc_id = format!("vpc-{round}");
        site.apply("network", &Site::network(&vpc_id));
        let reads = (0..4).map(|_| payments.get("/v1/producers/network/state"));
        for answer in join_all(reads).await {
            assert_eq!(answer.ok()["outputs"]["vpc_id"]["value"], vpc_id);
        }
    }
}

#[tokio::test]
async fn max_age_accepts_an_earlier_check_and_refresh_makes_a_new_one() {
    let site = Site::with_network();
    site.declare_local("network", json!({"identities": Site::identities("network-ci")}));
    site.operator("platform");
    let server = site.serve_with(NO_POLLING).await;
    let payments = server.client("payments");
    let relaxed = "/v1/producers/network/outputs?max_age=3600";
    payments.outputs("network").await.ok();

    for (release, caller) in [(2, "network-ci"), (3, "platform")] {
        site.apply("network", &Site::network(caller));
        let refreshed = server.client(caller).post("/v1/producers/network/refresh").await.ok();
        let expected = json!({
            "producer": "network", "release": release, "freshness": "current", "hold": null,
            "no_state": false, "no_outputs": false, "ephemeral": false, "broken_grants": [],
        });
        assert_eq!(refreshed, expected);
        assert_eq!(payments.get(relaxed).await.ok()["values"]["vpc_id"], caller);
    }

    site.apply("network", &Site::network("vpc-unseen"));
    assert_eq!(payments.get(relaxed).await.ok()["release"], 3);
}

#[tokio::test]
async fn polling_finds_a_change_that_no_read_asked_about() {
    let site = Site::with_network();
    let server = site.serve().await;
    let payments = server.client("payments");
    payments.outputs("network").await.ok();

    site.apply("network", &Site::network("vpc-2"));

    eventually("the poll makes a release", async || {
        payments.get("/v1/producers/network/outputs?max_age=3600").await.ok()["release"] == 2
    })
    .await;
}

#[tokio::test]
async fn an_unconfirmed_release_is_served_only_on_request() {
    let site = Site::with_network();
    let server = site.serve_with(NO_POLLING).await;
    let payments = server.client("payments");
    let confirmed = payments.outputs("network").await.ok();

    site.write_state("network", &Site::network("vpc-2").render()[..120]);

    payments.outputs("network").await.assert_problem(503, "state_truncated");
    let stale = payments.get("/v1/producers/network/outputs?stale=allow&max_age=0").await;
    assert_eq!(stale.ok(), confirmed);
    assert_eq!(stale.header("outcrop-freshness"), "stale");

    site.apply("network", &Site::network("vpc-2"));
    let recovered = payments.outputs("network").await;
    assert_eq!(recovered.ok()["release"], 2);
    assert_eq!(recovered.header("outcrop-freshness"), "current");
}
