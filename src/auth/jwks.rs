//! Fetches an issuer's public keys.

use std::time::Duration;

use jsonwebtoken::jwk::{AlgorithmParameters, Jwk, PublicKeyUse};
use jsonwebtoken::{Algorithm, DecodingKey, Header};
use reqwest::{Method, RequestBuilder};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use url::Url;

use crate::address;
use crate::connect::http;
use crate::connect::kubernetes::Clusters;
use crate::policy::KeySource;

const MAX_DOCUMENT_BYTES: usize = 1024 * 1024;
const TIMEOUT: Duration = Duration::from_secs(5);

pub struct Key {
    /// Of the whole JWK, so that a reused key id is another key.
    pub fingerprint: String,
    pub id: Option<String>,
    pub material: DecodingKey,
    algorithm: Option<Algorithm>,
}

impl Key {
    /// Only public keys for signatures count.
    fn read(document: serde_json::Value) -> Option<Self> {
        let fingerprint = crate::digest::of(document.to_string());
        let jwk: Jwk = serde_json::from_value(document).ok()?;
        let signs = jwk
            .common
            .public_key_use
            .as_ref()
            .is_none_or(|purpose| *purpose == PublicKeyUse::Signature);
        if !signs || matches!(jwk.algorithm, AlgorithmParameters::OctetKey(_)) {
            return None;
        }
        Some(Self {
            fingerprint,
            material: DecodingKey::from_jwk(&jwk).ok()?,
            algorithm: jwk.common.key_algorithm.and_then(|algorithm| algorithm.try_into().ok()),
            id: jwk.common.key_id,
        })
    }

    pub fn may_have_signed(&self, header: &Header) -> bool {
        (header.kid.is_none() || self.id.is_none() || header.kid == self.id)
            && self.material.family() == header.alg.family()
            && self.algorithm.is_none_or(|algorithm| algorithm == header.alg)
    }
}

#[derive(Deserialize)]
struct KeyDocument {
    /// Read one by one, so that a key of an unknown kind does not hide the others.
    keys: Vec<serde_json::Value>,
}

#[derive(Deserialize)]
struct Discovery {
    issuer: String,
    jwks_uri: Url,
}

pub async fn fetch(client: &reqwest::Client, source: &KeySource) -> Result<Vec<Key>, String> {
    let document: KeyDocument = match source {
        KeySource::Discovery { issuer } => {
            get(client, discover(client, issuer).await?.as_str()).await?
        }
        KeySource::Url(url) => get(client, url.as_str()).await?,
        KeySource::Cluster(access) => {
            let request = Clusters::new(client.clone())
                .request(access, Method::GET, &["openid", "v1", "jwks"])
                .await?;
            send(request).await.map_err(|why| format!("cannot fetch the cluster's keys: {why}"))?
        }
        KeySource::File(path) => {
            let text = tokio::fs::read_to_string(path).await;
            let text = text.map_err(|error| format!("cannot read {}: {error}", path.display()))?;
            serde_json::from_str(text.trim_start_matches('\u{FEFF}'))
                .map_err(|_| format!("{} is not a JSON Web Key Set", path.display()))?
        }
    };
    Ok(document.keys.into_iter().filter_map(Key::read).collect())
}

pub(super) fn discovery_url(issuer: &str) -> String {
    format!("{}/.well-known/openid-configuration", issuer.trim_end_matches('/'))
}

async fn discover(client: &reqwest::Client, issuer: &str) -> Result<Url, String> {
    let url = discovery_url(issuer);
    let Discovery { issuer: named, jwks_uri } = get(client, &url).await?;
    if named != issuer {
        Err(format!("{url} names the issuer {named:?}: the policy's `url` must be exactly that"))
    } else if !address::is_safe(&jwks_uri) {
        Err(format!("{url} has a `jwks_uri` that is not https, or is link-local"))
    } else {
        Ok(jwks_uri)
    }
}

pub(super) async fn get<T: DeserializeOwned>(
    client: &reqwest::Client,
    url: &str,
) -> Result<T, String> {
    send(client.get(url)).await.map_err(|why| format!("cannot fetch {url}: {why}"))
}

pub(super) async fn send<T: DeserializeOwned>(request: RequestBuilder) -> Result<T, String> {
    let response = request.timeout(TIMEOUT).send().await.map_err(http::describe)?;
    if !response.status().is_success() {
        return Err(format!("HTTP {}", response.status()));
    }
    let body = http::bounded_body(response, MAX_DOCUMENT_BYTES).await?;
    serde_json::from_slice(&body)
        .map_err(|_| "the answer is not the expected JSON document".to_owned())
}
