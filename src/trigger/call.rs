//! What the calls of every kind of trigger share.

use std::time::Duration;

use jiff::Timestamp;
use reqwest::header::HeaderMap;
use reqwest::{RequestBuilder, StatusCode};
use secrecy::{ExposeSecret, SecretString};
use serde_json::Value;

use super::{Advice, Failure};
use crate::connect::{http, secret};
use crate::policy::Secret;

pub const TIMEOUT: Duration = Duration::from_secs(15);
/// Atlantis answers with the text of its plans.
const MAX_ANSWER_BYTES: usize = 16 << 20;
const MAX_QUOTED_CHARS: usize = 200;

pub async fn token(secret: &Secret) -> Result<SecretString, String> {
    let text = secret::reveal(secret).await?;
    let token = text.expose_secret().trim();
    match !token.is_empty() && token.bytes().all(|byte| matches!(byte, b' '..=b'~')) {
        true => Ok(token.into()),
        false => Err(format!("{secret} must hold a token, on one line of ASCII")),
    }
}

/// With the origin alone, since the rest of a URL can be a secret.
pub fn unreachable(error: reqwest::Error) -> String {
    let origin =
        error.url().map_or("the endpoint".into(), |url| url.origin().ascii_serialization());
    format!(
        "no answer from {origin}; check that it is up, and the trigger's URL: {}",
        http::describe(error)
    )
}

#[derive(Default)]
pub struct Answer {
    pub status: StatusCode,
    pub headers: HeaderMap,
    /// Null unless it is JSON.
    pub body: Value,
}

impl Answer {
    /// The status decides, so a body that cannot be read is no failure.
    pub async fn to(request: RequestBuilder) -> Result<Self, String> {
        let response = request.send().await.map_err(unreachable)?;
        let (status, headers) = (response.status(), response.headers().clone());
        let bytes = http::bounded_body(response, MAX_ANSWER_BYTES).await.unwrap_or_default();
        Ok(Self { status, headers, body: serde_json::from_slice(&bytes).unwrap_or_default() })
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)?.to_str().ok().map(str::trim)
    }

    pub fn seconds_in(&self, header: &str) -> Option<Duration> {
        Duration::try_from_secs_f64(self.header(header)?.parse().ok()?).ok()
    }

    pub fn retry_after(&self, now: Timestamp) -> Option<Duration> {
        self.seconds_in("retry-after").or_else(|| {
            let date = jiff::fmt::rfc2822::parse(self.header("retry-after")?).ok()?;
            date.timestamp().duration_since(now).try_into().ok()
        })
    }

    /// What HTTP itself says about trying again.
    pub fn advice(&self, now: Timestamp) -> Advice {
        match (self.status.as_u16(), self.retry_after(now)) {
            (_, Some(wait)) => Advice::Wait(wait),
            (429 | 502 | 504, None) => Advice::SlowDown,
            _ => Advice::None,
        }
    }

    /// The service's own words for an error, without the token if it should repeat that.
    pub fn quote(&self, pointers: &[&str], token: &SecretString) -> String {
        let text = match pointers.iter().find_map(|pointer| self.body.pointer(pointer)) {
            Some(Value::String(text)) => text.clone(),
            other => other.map(Value::to_string).unwrap_or_default(),
        };
        let text = text.replace(token.expose_secret(), "(token)").replace(char::is_control, " ");
        text.chars().take(MAX_QUOTED_CHARS).collect()
    }

    pub fn describe(&self, notes: &[&str]) -> String {
        let redirect = if self.status.is_redirection() { "redirects are not followed" } else { "" };
        let notes: Vec<_> =
            notes.iter().copied().chain([redirect]).filter(|note| !note.is_empty()).collect();
        match notes.is_empty() {
            true => format!("HTTP {}", self.status),
            false => format!("HTTP {} ({})", self.status, notes.join("; ")),
        }
    }

    pub fn failure(&self, notes: &[&str], advice: Advice) -> Failure {
        Failure { message: self.describe(notes), advice }
    }
}

#[cfg(test)]
impl Answer {
    pub fn of(status: u16, headers: &[(&'static str, &str)]) -> Self {
        let headers =
            headers.iter().map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap()));
        Self { status: status.try_into().unwrap(), headers: headers.collect(), body: Value::Null }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn retry_after_is_seconds_or_a_date() {
        let now = "2026-12-01T09:30:00Z".parse().unwrap();
        let advice = |status, text| Answer::of(status, &[("retry-after", text)]).advice(now);
        let wait = |seconds| Advice::Wait(Duration::from_secs(seconds));
        assert_eq!(advice(503, "120"), wait(120));
        assert_eq!(advice(429, "Tue, 01 Dec 2026 09:31:00 GMT"), wait(60));
        for nonsense in ["soon", "-1", "NaN", "1e999"] {
            assert_eq!(advice(429, nonsense), Advice::SlowDown);
        }
    }

    #[test]
    fn a_quoted_error_has_no_token_and_one_line() {
        let body = serde_json::json!({"message": "bad\ntoken s3cret"});
        let quote = Answer { body, ..Answer::default() }.quote(&["/message"], &"s3cret".into());
        assert_eq!(quote, "bad token (token)");
    }
}
