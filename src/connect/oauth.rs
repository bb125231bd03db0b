//! OAuth 2.0 access tokens, kept until shortly before they expire.

use std::time::{Duration, Instant};

use moka::Expiry;
use moka::future::Cache;
use reqwest::RequestBuilder;
use secrecy::SecretString;
use serde_json::Value;

use super::http;

const TIMEOUT: Duration = Duration::from_secs(15);
const MAX_ANSWER_BYTES: usize = 256 * 1024;
const LONGEST_USE: Duration = Duration::from_secs(3600);

#[derive(Debug, Clone, thiserror::Error)]
pub enum TokenError {
    /// The credential is absent or was refused.
    #[error("{0}")]
    Denied(String),
    #[error("{0}")]
    Unavailable(String),
}

#[derive(Clone)]
struct Token {
    value: SecretString,
    use_for: Duration,
}

#[derive(Clone)]
pub struct Tokens {
    pub(super) http: reqwest::Client,
    kept: Cache<String, Token>,
}

impl Tokens {
    pub fn new(http: reqwest::Client) -> Self {
        Self { http, kept: Cache::builder().max_capacity(10_000).expire_after(WhileUsable).build() }
    }

    /// Sends the request, unless a token is kept for this `identity`. Concurrent calls share one.
    pub async fn get(
        &self,
        identity: String,
        url: &str,
        request: impl Future<Output = Result<RequestBuilder, TokenError>>,
    ) -> Result<SecretString, TokenError> {
        let fetch = Box::pin(async { Self::fetch(url, request.await?).await });
        let token = self.kept.try_get_with(format!("{url} {identity}"), fetch).await;
        token.map(|token| token.value).map_err(|error| (*error).clone())
    }

    async fn fetch(url: &str, request: RequestBuilder) -> Result<Token, TokenError> {
        let cannot = |why: String| format!("cannot get a token from {url}: {why}");
        let sent = request.timeout(TIMEOUT).send().await;
        let response =
            sent.map_err(|error| TokenError::Unavailable(cannot(http::describe(error))))?;
        let status = response.status().as_u16();
        let body = http::bounded_body(response, MAX_ANSWER_BYTES).await;
        let body = body.map_err(|why| TokenError::Unavailable(cannot(why)))?;
        let answer: Value = serde_json::from_slice(&body).unwrap_or_default();
        match (status, answer["access_token"].as_str().or(answer["accessToken"].as_str())) {
            (200, Some(token)) => {
                // Entra's older endpoints, and those for managed identities, write the number as text.
                let seconds = answer["expires_in"]
                    .as_u64()
                    .or_else(|| answer["expires_in"].as_str()?.parse().ok());
                let lifetime = Duration::from_secs(seconds.unwrap_or(300));
                Ok(Token { value: token.into(), use_for: (lifetime / 4 * 3).min(LONGEST_USE) })
            }
            (400 | 401 | 403, _) => Err(TokenError::Denied(cannot(refusal(status, &answer)))),
            _ => Err(TokenError::Unavailable(cannot(refusal(status, &answer)))),
        }
    }
}

/// Codes only: a description may quote the credential.
fn refusal(status: u16, answer: &Value) -> String {
    let mut parts = vec![format!("HTTP {status}")];
    parts.extend(answer["error"].as_str().and_then(http::error_code).map(str::to_owned));
    parts.extend(answer["error_codes"][0].as_u64().map(|number| format!("AADSTS{number}")));
    parts.join(", ")
}

struct WhileUsable;

impl Expiry<String, Token> for WhileUsable {
    fn expire_after_create(&self, _: &String, token: &Token, _: Instant) -> Option<Duration> {
        Some(token.use_for)
    }
}
