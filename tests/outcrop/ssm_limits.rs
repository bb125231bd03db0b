//! The SSM mirror against the limits of the real service.

use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::support::{Server, Site, SsmServer, State};

const APP: &str = "/outcrop/all/app";

fn mirrored(values: &Value, arguments: Value) -> (Site, SsmServer) {
    let (site, ssm) = (Site::new(), SsmServer::start());
    site.local_producer("app", &State::of(values.clone()));
    let mirrors = [ssm.mirror("/outcrop/all", arguments)];
    site.consumer("all", json!({"reads": {"app": ["*"]}, "mirrors": mirrors}));
    (site, ssm)
}

fn numbered(count: usize) -> Value {
    (0..count).map(|index| (format!("output_{index}"), format!("value {index}"))).collect()
}

#[tokio::test]
async fn what_ssm_cannot_hold_is_reported_and_blocks_nothing() {
    let values = json!({
        "empty": "",
        "mustache": "{{x}}",
        "größe": "non-ASCII name",
        "n".repeat(1000): "long name",
        "oversized": "x".repeat(8193),
        "oversized_in_bytes": "é".repeat(4097),
        "number": 7,
        "object": {"a": {"b": [true, null]}},
        "standard": "x".repeat(4096),
        "advanced": "x".repeat(4097),
    });
    let (site, ssm) = mirrored(&values, json!({}));
    let mut server = site.serve().await;

    let stored = json!({
        "number": "7",
        "object": r#"{"a":{"b":[true,null]}}"#,
        "standard": values["standard"],
        "advanced": values["advanced"],
    });
    ssm.wait_for_values(APP, stored).await;
    for name in ["mustache", "größe", "oversized_in_bytes"] {
        server.wait_for_log(name).await;
    }
    ssm.wait_for_a_round().await;

    assert!(!ssm.parameter(&format!("{APP}/standard")).advanced);
    assert!(ssm.parameter(&format!("{APP}/advanced")).advanced);
    assert_eq!(ssm.errors(), [""; 0], "the mirror checks the limits itself");
}

#[tokio::test]
async fn json_encoding_stores_what_plain_cannot() {
    let values = json!({"empty": "", "mustache": "{{x}}", "nested": {"{{k}}": ["{{{v}}}"]}});
    let (site, ssm) = mirrored(&values, json!({"encoding": "json"}));
    let server = site.serve().await;
    server.client("all").outputs("app").await.ok();
    ssm.wait_for_a_round().await;

    for (name, value) in values.as_object().unwrap() {
        let stored = ssm.parameter(&format!("{APP}/{name}")).history.concat();
        assert_eq!(&serde_json::from_str::<Value>(&stored).unwrap(), value);
    }
}

#[tokio::test]
async fn a_value_that_outgrows_the_standard_tier_is_removed_not_left_stale() {
    let values = json!({"grows": "small", "steady": "1"});
    let (site, ssm) = mirrored(&values, json!({"tier": "standard"}));
    let _server = site.serve().await;
    ssm.wait_for_values(APP, values.clone()).await;

    site.apply("app", &State::of(values).output("grows", "x".repeat(5000)));

    ssm.wait_for_values(APP, json!({"steady": "1"})).await;
    assert_eq!(ssm.errors(), [""; 0]);
}

#[tokio::test]
async fn a_value_may_grow_and_shrink_although_tiers_never_go_down() {
    let (site, ssm) = mirrored(&json!({"size": "small"}), json!({}));
    let _server = site.serve().await;

    for value in ["small", &"x".repeat(5000), "small again"] {
        site.apply("app", &State::of(json!({"size": value})));
        ssm.wait_for_values(APP, json!({"size": value})).await;
    }

    assert_eq!(ssm.errors(), [""; 0]);
}

#[tokio::test]
async fn every_page_is_read() {
    let (site, ssm) = mirrored(&numbered(35), json!({}));
    let _server = site.serve().await;
    ssm.wait_for_values(APP, numbered(35)).await;

    ssm.set(&format!("{APP}/output_9"), "drift on the last page");
    ssm.wait_for_values(APP, numbered(35)).await;
    ssm.wait_for_a_round().await;

    assert_eq!(ssm.writes().len(), 36);
    assert_eq!(ssm.errors(), [""; 0]);
}

#[tokio::test]
async fn throttled_writes_are_retried() {
    let (site, ssm) = mirrored(&numbered(10), json!({}));
    ssm.throttle_above(3);
    let _server = site.serve().await;

    ssm.wait_for_values(APP, numbered(10)).await;

    assert!(ssm.errors().contains(&"ThrottlingException"));
    assert_eq!(ssm.writes().len(), 10);
}

#[tokio::test]
async fn mirrors_of_one_account_share_the_default_pace() {
    let (site, ssm) = mirrored(&numbered(8), json!({}));
    let mirrors = [ssm.mirror("/outcrop/second", json!({}))];
    site.consumer("second", json!({"reads": {"app": ["*"]}, "mirrors": mirrors}));
    let mut command = site.serve_command(&[]);
    command.env_remove("OUTCROP_SSM_WRITES_PER_SECOND");
    let started = Instant::now();
    let _server = Server::start(&site, &mut command).await;

    ssm.wait_for_values(APP, numbered(8)).await;
    ssm.wait_for_values("/outcrop/second/app", numbered(8)).await;

    // Sixteen writes at three a second, of which three may go at once.
    assert!(ssm.writes()[15].arrived - started >= Duration::from_secs(4));
}

#[tokio::test]
async fn a_deleted_name_is_not_recreated_too_soon_and_delays_no_other() {
    let (site, ssm) = mirrored(&json!({"flaps": "1", "steady": "1"}), json!({}));
    let _server = site.serve().await;
    for values in [json!({"flaps": "1", "steady": "1"}), json!({"steady": "1"})] {
        site.apply("app", &State::of(values.clone()));
        ssm.wait_for_values(APP, values).await;
    }

    site.apply("app", &State::of(json!({"flaps": "2", "steady": "2"})));

    ssm.wait_for_values(APP, json!({"steady": "2"})).await;
    ssm.wait_for_values(APP, json!({"flaps": "2", "steady": "2"})).await;
    assert_eq!(ssm.errors(), [""; 0]);
}

#[tokio::test]
async fn the_advanced_tier_can_be_asked_for() {
    let (site, ssm) = mirrored(&json!({"small": "x"}), json!({"tier": "advanced"}));
    let _server = site.serve().await;
    ssm.wait_for_values(APP, json!({"small": "x"})).await;
    assert!(ssm.parameter(&format!("{APP}/small")).advanced);
}
