//! Telling a producer whose plans it has broken.

use serde_json::json;

use crate::support::{Site, State};

#[tokio::test]
async fn refresh_and_status_name_the_consumers_of_an_output_that_is_renamed_or_flagged() {
    let site = Site::new();
    let whole = State::of(json!({"vpc_id": "vpc-1", "zone": "a"}));
    site.apply("network", &whole);
    site.declare_local("network", json!({"identities": Site::identities("pipeline")}));
    site.local_producer("dns", &State::of(json!({"name": "a"})));
    site.consumer("payments", json!({"reads": {"network": ["vpc_id"]}}));
    site.consumer("search", json!({"reads": {"*": ["vpc_id"]}}));
    site.consumer("inventory", json!({"reads": {"network": ["*"]}}));
    site.operator("platform");
    let server = site.serve().await;
    let refresh = |flag| server.cli("pipeline", &["refresh", "network", flag]);
    refresh("--fail-on-breaking").success();
    server.cli("platform", &["refresh", "dns"]).success();
    server.cli("platform", &["status", "--check"]).success();

    for (state, why) in [
        (State::of(json!({"vpc": "vpc-1", "zone": "a"})), "the state no longer has"),
        (whole.clone().sensitive("vpc_id", "vpc-1"), "is sensitive"),
    ] {
        let told = format!("payments, search cannot get `vpc_id`, which {why}");
        site.apply("network", &state);
        let waited = refresh("--wait");
        assert!(waited.code == Some(0) && waited.stderr.contains(&told), "{waited:?}");
        let failed = refresh("--fail-on-breaking").failure();
        assert!(failed.contains(&told) && failed.contains("[breaking]"), "{failed}");
        assert!(server.cli("platform", &["status", "--check"]).failure().contains(&told));
        assert!(server.client("platform").get("/console/").await.body.contains("broken grant"));

        site.apply("network", &whole);
        assert_eq!(refresh("--fail-on-breaking").stderr, "");
    }

    // A consumer's own mistake needs attention, and does not stop the producer's pipeline.
    site.consumer("typo", json!({"reads": {"network": ["vcp_id"]}}));
    server.wait_for_status("typo cannot get `vcp_id`, which the state does not have").await;
    refresh("--fail-on-breaking").success();
}

#[tokio::test]
async fn a_first_state_with_no_outputs_is_called_that() {
    let site = Site::new();
    site.local_producer("network", &State::default());
    site.local_producer("leaf", &State::default());
    site.consumer("payments", json!({"reads": {"network": ["*"]}}));
    site.operator("platform");
    let server = site.serve().await;

    let refused = server.client("payments").outputs("network").await;
    refused.assert_problem(404, "no_such_release");
    assert!(refused.body.contains("state has no outputs"), "{refused:?}");
    assert!(server.cli("platform", &["refresh", "leaf"]).success().contains("has no outputs"));
    let status = server.cli("platform", &["status", "--check"]).failure();
    assert!(
        status.contains("- network: its state has no outputs") && !status.contains("- leaf"),
        "{status}"
    );
}
