//! What the sources that speak HTTP have in common. No message holds a URL or an answer's text.

use std::io;
use std::pin::Pin;
use std::time::Duration;

use futures::TryStreamExt;
use jiff::Timestamp;
use jiff::fmt::rfc2822::DateTimeParser;
use reqwest::{RequestBuilder, Response};
use secrecy::SecretString;
use serde::de::DeserializeOwned;
use tokio::io::AsyncRead;
use tokio_util::io::StreamReader;
use url::Url;

use super::{Result, SourceError};
use crate::connect::{http, secret};
use crate::policy::Secret;

pub const LONGEST_SILENCE: Duration = Duration::from_secs(15);
const PAUSES_BEFORE_RETRIES: [Duration; 2] = [Duration::from_millis(200), Duration::from_secs(1)];
/// A page of 5,000 blobs with the longest names fits.
const MAX_DOCUMENT_BYTES: usize = 16 * 1024 * 1024;

/// Sends a request, and repeats it after a failure that may pass.
pub async fn send(request: RequestBuilder) -> Result<Response> {
    for pause in PAUSES_BEFORE_RETRIES {
        let Some(copy) = request.try_clone() else { break };
        match tokio::time::timeout(LONGEST_SILENCE, copy.send()).await.map_err(|_| silence())? {
            Ok(response) if !matches!(response.status().as_u16(), 429 | 500 | 502..=504) => {
                return Ok(response);
            }
            _ => tokio::time::sleep(crate::time::jittered(pause)).await,
        }
    }
    let sent = tokio::time::timeout(LONGEST_SILENCE, request.send()).await;
    sent.map_err(|_| silence())?.map_err(broken)
}

pub fn silence() -> SourceError {
    SourceError::Unavailable("the server did not answer in time".into())
}

pub fn broken(error: reqwest::Error) -> SourceError {
    SourceError::Unavailable(http::describe(error))
}

pub fn unexpected() -> SourceError {
    SourceError::Unavailable("the answer is not what this backend sends".into())
}

/// Why an answer is of no use. `needs` names the permission.
pub fn refusal(response: &Response, needs: &str) -> SourceError {
    let status = response.status().as_u16();
    let code = header(response, "x-ms-error-code").and_then(http::error_code);
    let what = format!("HTTP {status}{}", code.map(|code| format!(" {code}")).unwrap_or_default());
    match status {
        // Azure's answer to a credential that it cannot make sense of.
        400 if code == Some("InvalidAuthenticationInfo") => SourceError::Denied(what),
        401 | 403 => SourceError::Denied(format!("{what}. Outcrop needs {needs}")),
        301..=303 | 307 | 308 => {
            SourceError::Unavailable(format!("{what}. Outcrop does not follow this redirect"))
        }
        _ => SourceError::Unavailable(what),
    }
}

/// Only a 200 will do.
pub fn accepted(response: Response, needs: &str) -> Result<Response> {
    if response.status() == 200 { Ok(response) } else { Err(refusal(&response, needs)) }
}

/// The same, with `None` for a 404.
pub fn found(response: Response, needs: &str) -> Result<Option<Response>> {
    (response.status() != 404).then(|| accepted(response, needs)).transpose()
}

pub async fn document(response: Response) -> Result<Vec<u8>> {
    let body = http::bounded_body(response, MAX_DOCUMENT_BYTES);
    let body = tokio::time::timeout(LONGEST_SILENCE * 4, body).await.map_err(|_| silence())?;
    body.map_err(SourceError::Unavailable)
}

pub async fn json<T: DeserializeOwned>(response: Response) -> Result<T> {
    serde_json::from_slice(&document(response).await?).map_err(|_| unexpected())
}

/// The body as it arrives. One that is cut off ends with an error.
pub fn stream(response: Response) -> Pin<Box<dyn AsyncRead + Send>> {
    let chunks = response.bytes_stream().map_err(|_| io::Error::from(io::ErrorKind::UnexpectedEof));
    Box::pin(StreamReader::new(chunks))
}

pub fn header<'a>(response: &'a Response, name: &str) -> Option<&'a str> {
    response.headers().get(name)?.to_str().ok()
}

pub fn time(response: &Response, name: &str) -> Option<Timestamp> {
    DateTimeParser::new().parse_timestamp(header(response, name)?).ok()
}

/// `root` with more path segments, each of which stays one segment whatever it holds.
pub fn below<'a>(root: &Url, segments: impl IntoIterator<Item = &'a str>) -> Result<Url> {
    let segments: Vec<_> = segments.into_iter().collect();
    if root.cannot_be_a_base() || segments.iter().any(|segment| matches!(*segment, "." | "..")) {
        return Err(SourceError::Unavailable("a URL cannot hold this name".into()));
    }
    Ok(http::below(root, segments))
}

/// With no credential, access is as good as denied.
pub async fn credential(kept: &Secret) -> Result<SecretString> {
    secret::reveal(kept).await.map_err(SourceError::Denied)
}
