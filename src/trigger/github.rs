//! GitHub Actions: a repository dispatch or a workflow dispatch.

use std::time::Duration;

use jiff::Timestamp;
use jsonwebtoken::{Algorithm, EncodingKey, Header};
use reqwest::Client;
use reqwest::header::ACCEPT;
use secrecy::{ExposeSecret, SecretString};
use serde_json::{Map, Value, json};

use super::call::{self, Answer, TIMEOUT};
use super::{Advice, Failure, Message, Sent};
use crate::connect::{http, secret};
use crate::policy::{Dispatch, Github, GithubApp, GithubCredential};

/// GitHub takes less than 64 KB.
const MAX_PAYLOAD_BYTES: usize = 60_000;
const UNSTATED_WAIT: Duration = Duration::from_secs(60);

/// The token, or the JWT with which an app asks for one.
pub async fn credential(github: &Github) -> Result<SecretString, String> {
    let GithubApp { id, private_key, .. } = match &github.credential {
        GithubCredential::Token(secret) => return call::token(secret).await,
        GithubCredential::App(app) => app,
    };
    let (pem, now) = (secret::reveal(private_key).await?, Timestamp::now().as_second());
    // Both ends allow for a clock that differs from GitHub's.
    let claims = json!({"iss": id, "iat": now - 60, "exp": now + 480});
    EncodingKey::from_rsa_pem(pem.expose_secret().as_bytes())
        .and_then(|key| jsonwebtoken::encode(&Header::new(Algorithm::RS256), &claims, &key))
        .map(SecretString::from)
        .map_err(|_| format!("{private_key} must hold the app's RSA private key, in PEM"))
}

pub async fn send(client: &Client, github: &Github, message: &Message) -> Sent {
    let mut path = vec!["repos", &github.owner, &github.repository];
    let (permission, body) = match &github.dispatch {
        Dispatch::Repository { event_type } => {
            ("contents", json!({"event_type": event_type, "client_payload": payload(message)}))
        }
        Dispatch::Workflow { workflow, git_ref, inputs } => {
            path.extend(["actions", "workflows", workflow]);
            let inputs: Map<_, _> = inputs
                .iter()
                .map(|(name, text)| (name.clone(), message.fill(text).into()))
                .collect();
            ("actions", json!({"ref": git_ref, "inputs": inputs}))
        }
    };
    path.push("dispatches");
    let mut token = credential(github).await?;
    if let GithubCredential::App(app) = &github.credential {
        let path = ["app", "installations", &app.installation_id.to_string(), "access_tokens"];
        let scope =
            json!({"repositories": [github.repository], "permissions": {permission: "write"}});
        let failed = |why| format!("the app got no installation token: {why}");
        let answer = post(client, github, &path, &token, &scope)
            .await
            .map_err(|failure| Failure { message: failed(failure.message), ..failure })?;
        token = answer.body["token"].as_str().ok_or_else(|| failed(answer.describe(&[])))?.into();
    }
    let answer = post(client, github, &path, &token, &body).await?;
    let run = answer.body["workflow_run_id"].as_u64().map(|id| format!("run {id}"));
    Ok(answer.describe(&[&run.unwrap_or_default()]))
}

async fn post(
    client: &Client,
    github: &Github,
    path: &[&str],
    token: &SecretString,
    body: &Value,
) -> Result<Answer, Failure> {
    let request = client
        .post(http::below(&github.api_url, path))
        .timeout(TIMEOUT)
        .bearer_auth(token.expose_secret())
        .header(ACCEPT, "application/vnd.github+json");
    let answer = Answer::to(request.json(body)).await?;
    let hint = match answer.status.as_u16() {
        200..300 => return Ok(answer),
        404 => "check the names, and that the credential may write there",
        _ => "",
    };
    let said = answer.quote(&["/message"], token);
    Err(answer.failure(&[&said, hint], advice(&answer, Timestamp::now())))
}

/// At most ten keys, which is GitHub's limit.
fn payload(message: &Message) -> Value {
    let mut payload = message.data();
    payload["delivery"] = json!(message.id);
    if payload.to_string().len() > MAX_PAYLOAD_BYTES
        && let Some(fields) = payload.as_object_mut()
    {
        fields.retain(|_, value| !value.is_array());
        fields.insert("truncated".into(), true.into());
    }
    payload
}

fn advice(answer: &Answer, now: Timestamp) -> Advice {
    if !matches!(answer.status.as_u16(), 403 | 429) {
        return answer.advice(now);
    }
    let until_reset = || {
        answer.header("x-ratelimit-remaining").filter(|remaining| *remaining == "0")?;
        let reset =
            Timestamp::from_second(answer.header("x-ratelimit-reset")?.parse().ok()?).ok()?;
        Some(reset.duration_since(now).try_into().unwrap_or_default())
    };
    Advice::Wait(answer.retry_after(now).or_else(until_reset).unwrap_or(UNSTATED_WAIT))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::release::Changes;
    use crate::trigger::{Announcement, Subject};

    #[test]
    fn rate_limits_are_read_in_githubs_order() {
        let now = Timestamp::from_second(1000).unwrap();
        let wait = |seconds| Advice::Wait(Duration::from_secs(seconds));
        let of = |status, headers: &[_]| advice(&Answer::of(status, headers), now);
        let (spent, reset) = (("x-ratelimit-remaining", "0"), ("x-ratelimit-reset", "1300"));
        assert_eq!(of(403, &[("retry-after", "7"), spent, reset]), wait(7));
        assert_eq!(of(429, &[spent, reset]), wait(300));
        assert_eq!(of(403, &[("x-ratelimit-remaining", "9"), reset]), wait(60));
        assert_eq!(of(422, &[spent, reset]), Advice::None);
    }

    #[test]
    fn the_payload_keeps_to_githubs_limits() {
        let with_names = |count| {
            let announcement = Announcement {
                producer: "network".into(),
                release: 2,
                previous_release: Some(1),
                published_at: Timestamp::UNIX_EPOCH,
                changes: Changes { added: vec!["an_output".into(); count], ..Changes::default() },
                other_producers: vec!["dns".into()],
            };
            let message = Message::new("payments", "github", Subject::Change(announcement));
            payload(&Message { replay_of: Some("msg_1".into()), ..message })
        };
        assert_eq!(with_names(1).as_object().unwrap().len(), 10);
        let large = with_names(10_000);
        assert_eq!((&large["truncated"], &large["release"]), (&json!(true), &json!(2)));
        assert!(large.to_string().len() < 1000);
    }
}
