//! The HTTP client for every URL that a policy names.

use std::time::Duration;

use reqwest::dns::{Addrs, Name, Resolve, Resolving};
use reqwest::{Client, ClientBuilder, Response, redirect};
use url::Url;

use crate::address;

/// Follows no redirect and resolves no name to a link-local address.
pub fn client() -> reqwest::Result<Client> {
    builder().tls_certs_merge(super::trust::certificates()).build()
}

pub(super) fn builder() -> ClientBuilder {
    Client::builder()
        .user_agent(concat!("outcrop/", env!("CARGO_PKG_VERSION")))
        .redirect(redirect::Policy::none())
        .connect_timeout(Duration::from_secs(10))
        .dns_resolver(FilteringResolver)
}

/// Filters the very addresses that are dialled, so a name cannot change its answer after a check.
struct FilteringResolver;

impl Resolve for FilteringResolver {
    fn resolve(&self, name: Name) -> Resolving {
        Box::pin(async move {
            let found: Vec<_> = tokio::net::lookup_host((name.as_str(), 0)).await?.collect();
            if found.iter().any(|found| address::is_forbidden(found.ip())) {
                return Err("the host has a link-local address".into());
            }
            Ok(Box::new(found.into_iter()) as Addrs)
        })
    }
}

/// `root` with more path segments, each of them escaped.
pub fn below(root: &Url, segments: impl IntoIterator<Item: AsRef<str>>) -> Url {
    let mut url = root.clone();
    if let Ok(mut path) = url.path_segments_mut() {
        path.pop_if_empty().extend(segments);
    }
    url
}

/// Describes a failed request without its URL, which can hold a secret.
pub fn describe(error: reqwest::Error) -> String {
    super::chain(&error.without_url())
}

/// A server's code for an error, if it is one word and so cannot quote a request or a secret.
pub fn error_code(text: &str) -> Option<&str> {
    let is_word = text.bytes().all(|byte| byte.is_ascii_alphabetic() || byte == b'_');
    (is_word && (1..=64).contains(&text.len())).then_some(text)
}

pub async fn bounded_body(mut response: Response, max_bytes: usize) -> Result<Vec<u8>, String> {
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await.map_err(describe)? {
        if body.len() + chunk.len() > max_bytes {
            return Err(format!("the answer is larger than {max_bytes} bytes"));
        }
        body.extend_from_slice(&chunk);
    }
    Ok(body)
}
