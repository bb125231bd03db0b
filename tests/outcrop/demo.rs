//! `outcrop demo`, followed as a newcomer would.

use std::fs;

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::support::{Browser, Client, Process, outcrop};

async fn exported(demo: &mut Process, variable: &str) -> String {
    let start = format!("export {variable}=");
    let value = |line: &str| Some(line.trim().strip_prefix(&start)?.trim_matches('\'').to_owned());
    demo.wait_for_line(&start, value).await
}

#[tokio::test]
async fn the_demo_serves_its_samples_and_shows_an_edit_arriving() {
    let temporary = TempDir::new().unwrap();
    let mut command = outcrop(&["demo", "--listen", "127.0.0.1:0"]);
    let mut demo = Process::spawn(command.env("TMPDIR", temporary.path()));
    let url = exported(&mut demo, "OUTCROP_URL").await;
    let client = Client::new(&url).with_token(&exported(&mut demo, "OUTCROP_TOKEN").await);
    let state_path = |line: &str| {
        let mut words = line.split_whitespace();
        words.find(|word| word.ends_with("/network-prod.tfstate")).map(str::to_owned)
    };
    let file = demo.wait_for_line("the sample is named", state_path).await;
    let mut state: Value = serde_json::from_slice(&fs::read(&file).unwrap()).unwrap();
    let vpc_id = &mut state["outputs"]["vpc_id"]["value"];
    assert_eq!(&client.outputs("network-prod").await.ok()["values"]["vpc_id"], vpc_id);

    // Somebody with an editor does not raise the serial.
    *vpc_id = json!("vpc-edited");
    fs::write(&file, state.to_string()).unwrap();

    for start in ["release", "webhook"] {
        let announces =
            |line: &str| (line.starts_with(start) && line.contains("vpc_id")).then_some(());
        demo.wait_for_line(&format!("the {start} is shown"), announces).await;
    }
    assert_eq!(client.outputs("network-prod").await.ok()["values"]["vpc_id"], "vpc-edited");
    let operator = client.with_token(&exported(&mut demo, "OPERATOR_TOKEN").await);
    let is_settled =
        async || operator.get("/v1/producers/network-prod/rollout").await.ok()["settled"] == true;
    assert!(!is_settled().await);
    let cluster = file.replace("network-prod", "cluster-prod");
    fs::write(
        &cluster,
        fs::read_to_string(&cluster).unwrap().replace("vpc-0a1b2c3d4e5f60718", "vpc-edited"),
    )
    .unwrap();
    crate::support::eventually("the rollout settles", is_settled).await;
    assert!(demo.stdout().contains("curl") && demo.stdout().contains("terraform_remote_state"));

    let link = |line: &str| line.contains("/console/sign-in/").then(|| line.to_owned());
    let browser = Browser::start().await;
    browser.open(&demo.wait_for_line("the console's link is shown", link).await).await;
    let concerns = ["held dns-prod", "suspected secret database-prod connection_url"];
    browser.assert_shows("#attention", &concerns).await;
    drop(browser);

    demo.signal("INT");
    assert_eq!(demo.wait().await.code(), Some(0));
    assert_eq!(fs::read_dir(temporary.path()).unwrap().count(), 0, "the demo cleans up");
}
