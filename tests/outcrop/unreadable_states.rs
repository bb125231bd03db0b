//! Each kind of unreadable file has an error of its own, which quotes nothing from the file.

use std::fs;

use serde_json::json;

use crate::support::{Site, Stack, State, run};

const CONTENT: &str = "never-quote-this";

/// Files that contain [`CONTENT`], by the code that each must get.
fn unreadable_files() -> Vec<(&'static str, Vec<u8>)> {
    let good = State::of(json!({"id": CONTENT})).render();
    let nested = format!("\"resources\":{}{}", "[".repeat(100_000), "]".repeat(100_000));
    let envelope = json!({"meta": {}, "encrypted_data": CONTENT, "encryption_version": "v0"});
    let pointer = json!({"version": 3, "backend": {"type": "s3", "config": {"key": CONTENT}}});

    let stack = Stack::empty("terraform");
    stack.write("main.tf", &format!("output \"id\" {{ value = \"{CONTENT}\" }}"));
    stack.run(&["plan", "-out=plan"]).success();
    let plan_as_json = stack.run(&["show", "-json", "plan"]).success();
    stack.apply(&[]);

    let texts = [
        ("state_truncated", good[..good.len() - 10].to_owned()),
        ("state_malformed", good.replace("\"resources\":[]", &format!("\"resources\":{CONTENT}"))),
        ("state_encrypted", envelope.to_string()),
        ("state_too_new", good.replace("\"version\":4", "\"version\":5")),
        ("state_malformed", good.replace(CONTENT, "zeroed\0\0\0\0by a crash")),
        ("state_too_deep", good.replace("\"resources\":[]", &nested)),
        ("outputs_too_large", good.replace(CONTENT, &CONTENT.repeat(1_100_000))),
        ("state_is_plan", plan_as_json),
        ("state_is_show_json", stack.run(&["show", "-json"]).success()),
        ("state_is_backend_pointer", pointer.to_string()),
        ("not_a_state", json!({CONTENT: true}).to_string()),
    ];
    let mut files = texts.map(|(code, text)| (code, text.into_bytes())).to_vec();
    files.push(("state_is_plan", fs::read(stack.path("plan")).unwrap()));
    files
}

#[test]
fn inspect_names_the_fault() {
    let site = Site::new();
    for (code, content) in unreadable_files().into_iter().chain([("state_empty", Vec::new())]) {
        // `inspect` takes a plan as JSON.
        if code == "state_is_plan" && content.starts_with(b"{") {
            continue;
        }
        site.write("file", content);

        let inspected = run(&mut site.outcrop(&["inspect", "file"]));

        inspected.assert_error(code);
        assert!(!inspected.stderr.contains(CONTENT), "{}", inspected.stderr);
    }
}

#[tokio::test]
async fn the_server_names_the_fault_and_serves_the_other_producers() {
    let site = Site::with_network();
    let files = unreadable_files();
    for (index, (_, content)) in files.iter().enumerate() {
        site.write_state(&format!("bad-{index}"), content);
        site.declare_local(&format!("bad-{index}"), json!({}));
    }
    site.consumer("reader", json!({"reads": {"*": ["*"]}}));
    let server = site.serve_with(&["--poll-interval", "1h"]).await;
    let reader = server.client("reader");

    for (index, (code, _)) in files.iter().enumerate() {
        for route in ["outputs", "state", "outputs/id", "outputs?stale=allow"] {
            let answer = reader.get(&format!("/v1/producers/bad-{index}/{route}")).await;
            assert_eq!(answer.status, 503, "{code} at {route}: {}", answer.body);
            assert!(!answer.body.contains(CONTENT), "{}", answer.body);
        }
        reader.outputs(&format!("bad-{index}")).await.assert_problem(503, code);
    }

    reader.outputs("network").await.ok();
    assert_eq!(reader.get("/readyz").await.status, 200);
    assert!(!server.stop().await.contains(CONTENT));
}

#[tokio::test]
async fn an_empty_first_reading_is_no_release() {
    let site = Site::with_network();
    site.write_state("network", "");
    let server = site.serve().await;
    let payments = server.client("payments");
    payments.outputs("network").await.assert_problem(404, "no_state");

    site.apply("network", &State::default());
    assert_eq!(payments.outputs("network").await.status, 404);

    site.apply("network", &Site::network("vpc-1"));
    assert_eq!(payments.outputs("network").await.ok()["release"], 1);
}

#[tokio::test]
async fn the_size_limit_is_exact() {
    let site = Site::with_network();
    let server = site.serve_with(&["--max-state-size", "2000"]).await;
    let payments = server.client("payments");

    site.write_state("network", format!("{:2001}", Site::network("vpc-2").render()));
    payments.outputs("network").await.assert_problem(503, "state_too_large");

    site.write_state("network", format!("{:2000}", Site::network("vpc-2").render()));
    payments.outputs("network").await.ok();
}

#[tokio::test]
async fn a_large_state_is_not_held_in_memory() {
    const STATE_MIB: usize = 64;
    let site = Site::with_network();
    let server = site.serve_with(&["--poll-interval", "1h"]).await;
    let payments = server.client("payments");
    payments.outputs("network").await.ok();
    let before = server.process.peak_mib();

    let state = Site::network("vpc-2").resource("aws_s3_object", json!({"tags": ["FILL"]}));
    let fill = format!("{}\",\"", "x ".repeat(512)).repeat(STATE_MIB * 1024);
    site.write_state("network", state.render().replace("FILL", &fill));

    assert_eq!(payments.outputs("network").await.ok()["values"]["vpc_id"], "vpc-2");
    let growth = server.process.peak_mib().saturating_sub(before);
    assert!(growth < STATE_MIB / 2, "memory grew by {growth} MiB");
}
