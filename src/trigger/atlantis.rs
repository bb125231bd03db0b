//! Atlantis. Its answers hold the text of plans, so nothing of them is quoted.

use std::time::Duration;

use jiff::Timestamp;
use secrecy::ExposeSecret;
use serde_json::{Value, json};

use super::Sent;
use super::call::{self, Answer};
use crate::connect::http;
use crate::policy::Atlantis;

/// Atlantis answers only when it has planned.
const TIMEOUT: Duration = Duration::from_secs(30 * 60);

pub async fn send(client: &reqwest::Client, atlantis: &Atlantis) -> Sent {
    let token = call::token(&atlantis.token).await?;
    let paths = atlantis.paths.iter();
    let paths: Value = paths
        .map(|(directory, space)| json!({"Directory": directory, "Workspace": space}))
        .collect();
    let mut body = json!({
        "Repository": atlantis.repository, "Ref": atlantis.git_ref, "Type": atlantis.vcs,
        "Projects": atlantis.projects, "Paths": paths,
    });
    if let Some(branch) = &atlantis.base_branch {
        body["base_branch"] = json!(branch);
    }
    let request = client
        .post(http::below(&atlantis.url, ["api", "plan"]))
        .timeout(TIMEOUT)
        .header("x-atlantis-token", token.expose_secret());
    let answer = Answer::to(request.json(&body)).await?;
    let hint = match answer.status.as_u16() {
        200..300 | 500 if has_refused(&answer.body) => {
            "a project was not planned, as when a pull request has locked it"
        }
        200..300 => return Ok(answer.describe(&["planned"])),
        500 if has_planned(&answer.body) => {
            return Ok(answer.describe(&["the plan ran and failed: see Atlantis"]));
        }
        400 => {
            "a tag or commit as `ref` needs `base_branch`. Check too that Atlantis runs with --api-secret"
        }
        401 => "the token is not Atlantis's --api-secret",
        403 => "the repository is not in Atlantis's --repo-allowlist",
        500 => "no plan ran: see Atlantis's log",
        503 => "Atlantis is down, or runs without --api-secret",
        _ => "",
    };
    Err(answer.failure(&[hint], answer.advice(Timestamp::now())))
}

/// A project's `Failure` says why no plan ran, and its `Error` why one failed.
fn has_refused(body: &Value) -> bool {
    let is_refusal = |(key, value): (&String, &Value)| {
        key.eq_ignore_ascii_case("failure") && value.as_str().is_some_and(|why| !why.is_empty())
    };
    match body {
        Value::Object(members) => {
            members.iter().any(is_refusal) || members.values().any(has_refused)
        }
        Value::Array(items) => items.iter().any(has_refused),
        _ => false,
    }
}

/// Newer versions wrap the results in an error.
fn has_planned(body: &Value) -> bool {
    body["ProjectResults"].as_array().is_some_and(|results| !results.is_empty())
        || body["error"]["message"] == "plan had errors"
}
