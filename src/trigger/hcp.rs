//! HCP Terraform and Terraform Enterprise: a run that waits for a person to apply it.

use jiff::Timestamp;
use reqwest::header::CONTENT_TYPE;
use secrecy::ExposeSecret;
use serde_json::json;

use super::call::{self, Answer, TIMEOUT};
use super::{Advice, Message, Sent};
use crate::connect::http;
use crate::policy::Hcp;

pub async fn send(client: &reqwest::Client, hcp: &Hcp, message: &Message) -> Sent {
    let token = call::token(&hcp.token).await?;
    // Without `auto-apply`, the workspace's own setting could apply the run.
    let attributes = json!({
        "message": format!("Outcrop: {}", message.summary()),
        "auto-apply": false,
        "plan-only": hcp.plan_only,
    });
    let workspace = json!({"data": {"type": "workspaces", "id": hcp.workspace_id}});
    let run = json!({"type": "runs", "attributes": attributes, "relationships": {"workspace": workspace}});
    let request = client
        .post(http::below(&hcp.url, ["api", "v2", "runs"]))
        .timeout(TIMEOUT)
        .bearer_auth(token.expose_secret())
        .header(CONTENT_TYPE, "application/vnd.api+json");
    let answer = Answer::to(request.body(json!({"data": run}).to_string())).await?;
    let hint = match answer.status.as_u16() {
        200..300 => return Ok(answer.describe(&[&answer.quote(&["/data/id"], &token)])),
        404 => "check the workspace, and that the token is a user's or a team's that may plan it",
        _ => "",
    };
    let advice = match answer.seconds_in("x-ratelimit-reset") {
        Some(wait) if answer.status == 429 => Advice::Wait(wait),
        _ => answer.advice(Timestamp::now()),
    };
    let said = answer.quote(&["/errors/0/detail", "/errors/0/title"], &token);
    Err(answer.failure(&[&said, hint], advice))
}
