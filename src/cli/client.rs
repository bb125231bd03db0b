//! Calls a server on behalf of a command.

use std::time::Duration;

use anyhow::{Context, anyhow, bail, ensure};
use clap::Args;
use reqwest::{Method, RequestBuilder};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use url::Url;

use super::{Outcome, output, saved_login};
use crate::api::ProblemBody;
use crate::connect::http;

/// Longer than the server takes to give up on a source.
const TIMEOUT: Duration = Duration::from_secs(60);
const MAX_SMALL_ANSWER_BYTES: usize = 64 * 1024;

#[derive(Args)]
pub struct Client {
    /// The server
    #[arg(long, env = "OUTCROP_URL", default_value = saved_login::url(), required = saved_login::url().is_none())]
    pub url: Url,
    /// A JWT or a session, in place of `outcrop login`. Prefer the variable: other users can see arguments
    #[arg(long, env = "OUTCROP_TOKEN", hide_env_values = true, required = saved_login::url().is_none())]
    pub token: Option<String>,
    /// Print the server's JSON
    #[arg(long, env = "OUTCROP_JSON")]
    pub json: bool,
}

#[derive(Debug, thiserror::Error)]
#[error("{} [{}]", .0.detail, .0.code)]
pub struct Refused(pub ProblemBody);

/// What the server said, if the error is its refusal.
pub fn problem(error: &anyhow::Error) -> Option<&ProblemBody> {
    error.downcast_ref().map(|Refused(problem)| problem)
}

/// Whether the same request may succeed later.
pub fn is_passing(error: &anyhow::Error) -> bool {
    problem(error).is_none_or(|it| it.status == 429 || it.status >= 500)
}

/// For a request that gets a token, or leads to one. No error quotes the answer, and `None` is one of another shape.
pub async fn small_answer<T: DeserializeOwned>(
    request: RequestBuilder,
    who: &str,
) -> anyhow::Result<Option<T>> {
    let response = request.timeout(Duration::from_secs(30)).send().await;
    let response = response.map_err(|error| anyhow!(http::describe(error)))?;
    ensure!(response.status().is_success(), "{who} answered {}", response.status());
    let body = http::bounded_body(response, MAX_SMALL_ANSWER_BYTES).await;
    Ok(serde_json::from_slice(&body.map_err(|why| anyhow!(why))?).ok())
}

pub struct Reply {
    body: String,
    pub freshness: Option<String>,
}

impl Client {
    pub fn with_token(url: Url, token: &str) -> Self {
        Self { url, token: Some(token.to_owned()), json: false }
    }

    pub async fn get(&self, path: &[&str]) -> anyhow::Result<Reply> {
        self.send(self.request(Method::GET, path)?).await
    }

    pub async fn query(&self, path: &[&str], query: &impl Serialize) -> anyhow::Result<Reply> {
        self.send(self.request(Method::GET, path)?.query(query)).await
    }

    pub async fn post(&self, path: &[&str], body: &impl Serialize) -> anyhow::Result<Reply> {
        self.send(self.request(Method::POST, path)?.json(body)).await
    }

    /// `path` is what follows `/v1`, one segment at a time.
    pub fn request(&self, method: Method, path: &[&str]) -> anyhow::Result<RequestBuilder> {
        let token = self.token.as_deref().map_or_else(|| saved_login::token_for(&self.url), Ok)?;
        let mut url = self.url.clone();
        let segments = url.path_segments_mut();
        segments
            .map_err(|()| anyhow!("the URL must start with http:// or https://"))?
            .pop_if_empty()
            .push("v1")
            .extend(path);
        Ok(http::client()?.request(method, url).timeout(TIMEOUT).bearer_auth(token.trim()))
    }

    /// Prints the server's own JSON, so that numbers stay exact, or else text for people.
    pub fn print<'a, T: Deserialize<'a>>(
        &self,
        reply: &'a Reply,
        describe: impl FnOnce(T) -> String,
    ) -> Outcome {
        match self.json {
            true => output::json(&reply.parse::<&serde_json::value::RawValue>()?),
            false => output::print(&describe(reply.parse()?)),
        }
    }

    pub async fn send(&self, request: RequestBuilder) -> anyhow::Result<Reply> {
        let unreachable = |error| {
            anyhow!(
                "cannot reach {}: {}",
                self.url.origin().ascii_serialization(),
                http::describe(error)
            )
        };
        let response = request.send().await.map_err(unreachable)?;
        let status = response.status();
        let freshness = response
            .headers()
            .get("outcrop-freshness")
            .and_then(|value| value.to_str().ok())
            .map(str::to_owned);
        let body = response.text().await.map_err(unreachable)?;
        if status.is_success() {
            return Ok(Reply { body, freshness });
        }
        match serde_json::from_str::<ProblemBody>(&body) {
            Ok(problem) => Err(Refused(problem).into()),
            Err(_) => bail!("the server answered {status}; is OUTCROP_URL an Outcrop server?"),
        }
    }
}

impl Reply {
    pub fn parse<'a, T: Deserialize<'a>>(&'a self) -> anyhow::Result<T> {
        serde_json::from_str(&self.body)
            .context("the answer is not what was expected; is OUTCROP_URL an Outcrop server?")
    }
}
