//! The audit log.

use std::collections::HashSet;
use std::fs;
use std::process::Command;

use serde_json::{Value, json};

use crate::support::{Process, Site, run};

fn lines(site: &Site) -> Vec<Value> {
    let text = fs::read_to_string(site.path("logs/audit.log")).unwrap();
    text.lines()
        .filter(|line| !line.is_empty())
        .map(|line| serde_json::from_str(line).unwrap())
        .collect()
}

fn audited_site() -> Site {
    let site = Site::with_network();
    site.write("logs/audit.log", "");
    site
}

#[tokio::test]
async fn each_request_has_a_line_with_no_value_or_token() {
    let site = audited_site();
    let server = site.serve_with(&["--audit-log", "logs/audit.log"]).await;
    let token = site.issuer.token("payments");
    let (payments, forger) =
        (server.anonymous().with_token(&token), server.client("x\n{\"forged\":1}"));
    let id = payments
        .get("/v1/producers/network/outputs/vpc_id")
        .await
        .header("x-request-id")
        .to_owned();
    forger.outputs("network").await;
    server.anonymous().get(&format!("/v1/producers/{token}/state?token={token}")).await;
    payments.get("/v1/explain?producer=network&output=vpc_id").await;
    payments.get(&format!("/v1/explain?producer={token}")).await;

    let lines = lines(&site);
    let fields = ["subject", "consumers", "producer", "output", "release", "status", "result"];
    let told: Value =
        lines.iter().map(|line| fields.map(|field| line[field].clone()).to_vec()).collect();
    assert_eq!(
        told,
        json!([
            ["payments", ["payments"], "network", "vpc_id", 1, 200, "ok"],
            ["x\n{\"forged\":1}", [], "network", null, null, 403, "forbidden"],
            [null, [], null, null, null, 401, "missing_token"],
            ["payments", ["payments"], "network", "vpc_id", null, 200, "ok"],
            ["payments", ["payments"], null, null, null, 200, "ok"],
        ])
    );
    assert_eq!(lines[0]["request_id"], id);
    let text = json!(lines).to_string();
    assert!(!text.contains("vpc-1") && !text.contains(&token[..40]), "{text}");
}

#[tokio::test]
async fn no_line_is_dropped_under_load_or_by_a_crash() {
    let site = audited_site();
    let server = site.serve_with(&["--audit-log", "logs/audit.log"]).await;
    let payments = server.client("payments");
    let reader = async |_| {
        let mut ids = Vec::new();
        for _ in 0..20 {
            ids.push(
                payments
                    .get("/v1/producers/network/outputs")
                    .await
                    .header("x-request-id")
                    .to_owned(),
            );
        }
        ids
    };
    let answered: HashSet<_> =
        futures::future::join_all((0..50).map(reader)).await.concat().into_iter().collect();
    server.crash().await;

    let logged: HashSet<_> =
        lines(&site).iter().map(|line| line["request_id"].as_str().unwrap().to_owned()).collect();
    assert_eq!((logged.len(), logged), (1000, answered));
}

#[tokio::test]
async fn reads_fail_while_the_log_cannot_be_written() {
    let site = audited_site();
    let server = site.serve_with(&["--audit-log", "logs/audit.log"]).await;
    let payments = server.client("payments");

    fs::remove_dir_all(site.path("logs")).unwrap();
    let refused = payments.outputs("network").await;
    refused.assert_problem(503, "audit_unavailable");
    assert!(!refused.body.contains("vpc-1"));
    server.anonymous().get("/healthz").await.ok();

    fs::create_dir(site.path("logs")).unwrap();
    payments.outputs("network").await.ok();
    assert_eq!(lines(&site).len(), 1);
}

/// Puts a FIFO in the log's place. With no reader, opening it hangs as a dead volume does.
fn hang_log(site: &Site) {
    run(Command::new("mkfifo").arg(site.path("logs/fifo"))).success();
    fs::rename(site.path("logs/fifo"), site.path("logs/audit.log")).unwrap();
}

#[tokio::test]
async fn a_log_that_hangs_fails_reads_but_not_probes_or_shutdown() {
    let site = audited_site();
    let server = site.serve_with(&["--audit-log", "logs/audit.log"]).await;
    let payments = server.client("payments");
    payments.outputs("network").await.ok();

    hang_log(&site);
    for refused in futures::future::join_all((0..20).map(|_| payments.outputs("network"))).await {
        refused.assert_problem(503, "audit_unavailable");
        server.anonymous().get("/healthz").await.ok();
    }

    let log = server.stop().await;
    assert_eq!(log.matches("the audit log cannot be written").count(), 1, "{log}");
}

#[tokio::test]
async fn reads_resume_when_a_hang_ends_and_the_late_line_is_kept() {
    let site = audited_site();
    let server = site.serve_with(&["--audit-log", "logs/audit.log"]).await;
    let payments = server.client("payments");
    hang_log(&site);
    let refused = payments.outputs("network").await;
    refused.assert_problem(503, "audit_unavailable");

    // Opened for writing too, so that it does not end between batches.
    let mut drain = Process::spawn(
        Command::new("sh").args(["-c", "exec cat <>audit.log"]).current_dir(site.path("logs")),
    );
    let served = payments.outputs("network").await;

    served.ok();
    for answer in [refused, served] {
        let id = answer.header("x-request-id");
        drain.wait_for_line("the line is written", |line| line.contains(id).then_some(())).await;
    }
}

#[tokio::test]
async fn a_log_that_hangs_at_the_start_is_a_failure_that_names_it() {
    let site = audited_site();
    hang_log(&site);

    let mut server = Process::spawn(&mut site.serve_command(&["--audit-log", "logs/audit.log"]));

    assert_eq!(server.wait().await.code(), Some(1));
    assert!(server.stderr().contains("cannot open the audit log logs/audit.log: timed out"));
}
