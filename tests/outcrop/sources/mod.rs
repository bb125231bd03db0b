//! Every kind of source: one suite for all, real Terraform as the writer, and each one's own traps.

mod aws_identities;
mod azurerm;
mod backends;
mod credentials;
mod gcs;
mod hcp;
mod http;
mod key_services;
mod kubernetes;
mod pg;
mod settings;
mod suite;
mod written_by_terraform;

use serde_json::{Value, json};

use crate::support::{Client, Server, Site, State, run};

/// `reader` may read everything, and `platform` operates.
fn site() -> Site {
    let site = Site::new();
    site.consumer("reader", json!({"reads": {"*": ["*"]}}));
    site.operator("platform");
    site
}

fn declare(site: &Site, producer: &str, source: Value) {
    site.declare("producers", producer, json!({"source": source}));
}

/// Saves a secret as an editor would, and gives what a policy says for it.
fn secret(site: &Site, name: &str, text: &str) -> Value {
    site.write(name, format!("{text}\r\n"));
    json!({"file": site.path(name)})
}

/// Checks a source only when it is read.
async fn serve<'a>(site: &'a Site, variables: &[(&str, &str)]) -> Server<'a> {
    let mut command = site.serve_command(&["--poll-interval", "1h"]);
    Server::start(site, command.envs(variables.iter().copied())).await
}

fn state(vpc_id: &str) -> String {
    State::of(json!({"vpc_id": vpc_id})).render()
}

/// The `vpc_id` that a read gets, and its freshness.
async fn read(reader: &Client, producer: &str) -> [String; 2] {
    let answer = reader.outputs(producer).await;
    let vpc_id = answer.ok()["values"]["vpc_id"].as_str().unwrap().to_owned();
    [vpc_id, answer.header("outcrop-freshness").to_owned()]
}

/// Asserts that reads fail with `code`, and gives what an operator is told.
async fn failure(server: &Server<'_>, producer: &str, code: &str) -> String {
    let answer = server.client("reader").outputs(producer).await;
    let status = server.client("platform").status_of(producer).await.to_string();
    assert_eq!((answer.status, answer.code().as_deref()), (503, Some(code)), "{status}");
    status
}

/// What `doctor` finds of each entry, by name.
fn examined(site: &Site, variables: &[(&str, &str)]) -> Value {
    let mut doctor = site.outcrop(&["doctor", "--policies", "policies", "--json"]);
    let finished = run(doctor.envs(variables.iter().copied()));
    let report: Value = serde_json::from_str(&finished.stdout).expect(&finished.stderr);
    let checks = report["checks"].as_array().unwrap().iter();
    checks.map(|check| (check["name"].as_str().unwrap(), check.clone())).collect()
}

#[track_caller]
fn assert_found(checks: &Value, name: &str, status: &str, text: &str) {
    let check = &checks[name];
    assert!(check["status"] == status && check.to_string().contains(text), "{text}: {check:#}");
}

fn form(text: &str) -> Value {
    url::form_urlencoded::parse(text.as_bytes()).into_owned().collect()
}
