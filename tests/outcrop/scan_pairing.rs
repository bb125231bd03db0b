//! `outcrop scan`, on states in a bucket.

use serde_json::{Value, json};

use crate::scan::{block, recorded};
use crate::support::{Moto, REGION, Site, run};

#[tokio::test]
async fn stacks_that_get_their_backend_at_init_are_paired_with_their_states() {
    let (moto, site) = (Moto::start().await, Site::new());
    let state = recorded(&[("", "s3", json!({"bucket": "b", "key": "vpc"}))])
        .replace("\"module\":\"\",", "");
    for (folder, backend, key) in [
        ("one", "key = \"first.tfstate\"", "first.tfstate"),
        ("two", "key = \"second.tfstate\"", "env:/prod/second.tfstate"),
        ("three", "", "prod/three/terraform.tfstate"),
        ("four", "", "unlike.tfstate"),
    ] {
        let own = format!("terraform {{\n backend \"s3\" {{\n {backend}\n }}\n}}\n");
        site.write(
            &format!("stacks/{folder}/main.tf"),
            own + &block("up", "var.bucket", "\"vpc\""),
        );
        moto.put(key, state.clone()).await;
    }
    let mut command = site.outcrop(&[
        "scan",
        "stacks",
        "s3://acme-tfstate",
        "--json",
        "--pair",
        "stacks/four=s3://*/unlike.tfstate",
    ]);
    let finished = run(command.env("AWS_ENDPOINT_URL", &moto.url).env("AWS_REGION", REGION));

    let report: Value = serde_json::from_str(&finished.stdout).expect(&finished.stderr);
    let folders = report["consumers"].as_object().unwrap().iter().map(|(name, consumer)| {
        assert_eq!(consumer["reads"]["vpc"]["all_outputs"], false, "{name}");
        format!("{name}={}", consumer["folder"].as_str().unwrap().rsplit('/').next().unwrap())
    });
    assert_eq!(
        Vec::from_iter(folders),
        ["first=one", "prod-three=three", "second-prod=two", "unlike=four"]
    );
}
