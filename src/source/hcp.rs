//! States in HCP Terraform or Terraform Enterprise. The whole state is downloaded, not just its
//! outputs, since the leak guard needs the resources.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use moka::future::Cache;
use reqwest::{Client, Response};
use secrecy::ExposeSecret;
use serde_json::{Value, json};
use url::Url;

use super::{Fetched, Object, Result, SourceError, web};
use crate::address;
use crate::policy::HcpSource;
use crate::release::Lock;

const NEEDS: &str = "a token that may read the workspace's runs and state versions";
const MAX_REDIRECTS: usize = 3;
const DISCOVERY_LIFETIME: Duration = Duration::from_secs(6 * 3600);

pub struct Workspaces {
    http: Client,
    /// The API's root, by host.
    apis: Cache<Url, Url>,
    /// When a person's lock was first seen, by location. The API does not date it.
    locked_since: Cache<String, Timestamp>,
}

impl Workspaces {
    pub fn new(http: Client) -> Self {
        Self {
            http,
            apis: Cache::builder().time_to_live(DISCOVERY_LIFETIME).build(),
            locked_since: Cache::builder().time_to_idle(DISCOVERY_LIFETIME).build(),
        }
    }

    /// Scalr and Terrakube have it under other paths, which Terraform's service discovery names.
    async fn api(&self, source: &HcpSource) -> Result<Url> {
        let discover = async {
            let response = web::send(
                self.http.get(web::below(&source.host, [".well-known", "terraform.json"])?),
            )
            .await?;
            let services: Value = match response.status().as_u16() {
                200 => web::json(response).await?,
                // As behind a proxy that lets only the API through.
                300..=404 => Value::Null,
                _ => return Err(web::refusal(&response, NEEDS)),
            };
            let path = ["tfe.v2", "tfe.v2.1", "state.v2"]
                .into_iter()
                .find_map(|name| services[name].as_str());
            let api = source
                .host
                .join(path.unwrap_or("/api/v2/"))
                .ok()
                .filter(|api| api.origin() == source.host.origin());
            api.ok_or_else(|| {
                SourceError::Unavailable(
                    "its service discovery names another host: give that one as `hostname`".into(),
                )
            })
        };
        self.apis.try_get_with_by_ref(&source.host, discover).await.map_err(Arc::unwrap_or_clone)
    }

    pub async fn fetch(&self, source: &HcpSource, known: Option<&str>) -> Result<Fetched> {
        let workspace = self.workspace(source).await?;
        let path = ["workspaces", text(&workspace["id"])?, "current-state-version"];
        let Some(current) = self.resource(source, &path).await? else {
            // A 404 also stands for "forbidden", so the workspace must agree that there is no state.
            return match workspace.pointer("/relationships/current-state-version/data") {
                Some(Value::Null) => Ok(Fetched::Missing),
                _ => Err(hidden("the state")),
            };
        };
        let version = text(&current["id"])?;
        if known == Some(version) {
            return Ok(Fetched::Unchanged);
        }
        let link = current["attributes"]["hosted-state-download-url"].as_str();
        let link = link.filter(|link| !link.is_empty()).ok_or_else(|| {
            SourceError::Unavailable("the current state version has no download URL".into())
        })?;
        let response = download(&self.http, source, link).await?;
        Ok(Fetched::Object(Object {
            version: version.to_owned(),
            settled: true,
            size: response.content_length(),
            written_at: None,
            body: web::stream(response),
        }))
    }

    pub async fn lock(&self, source: &HcpSource) -> Result<Option<Lock>> {
        let workspace = self.workspace(source).await?;
        if !workspace["attributes"]["locked"].as_bool().ok_or_else(web::unexpected)? {
            self.locked_since.invalidate(&source.location()).await;
            return Ok(None);
        }
        let holder = &workspace["relationships"]["locked-by"]["data"];
        if holder["type"] == "runs" {
            // A run also holds the lock while it plans, and while it waits days for a confirmation.
            let run = self.resource(source, &["runs", text(&holder["id"])?]).await?;
            if text(&run.ok_or_else(|| hidden("the run"))?["attributes"]["status"])? != "applying" {
                return Ok(None);
            }
        }
        // A user may lock twice, and a run only once.
        let run = Some(&holder["id"]).filter(|_| holder["type"] == "runs");
        let lock = super::described_lock(&json!({"Who": holder["id"], "Holder": run}));
        if run.is_some() {
            self.locked_since.invalidate(&source.location()).await;
            return Ok(lock);
        }
        let since =
            self.locked_since.get_with(source.location(), async { crate::time::now() }).await;
        Ok(lock.map(|lock| lock.first_seen(since)))
    }

    async fn workspace(&self, source: &HcpSource) -> Result<Value> {
        let path = ["organizations", &source.organization, "workspaces", &source.workspace];
        self.resource(source, &path).await?.ok_or_else(|| hidden("the workspace"))
    }

    /// The `data` of an API document. `None` if it is missing or forbidden.
    async fn resource(&self, source: &HcpSource, path: &[&str]) -> Result<Option<Value>> {
        let url = web::below(&self.api(source).await?, path.iter().copied())?;
        let response = get(&self.http, source, url).await?;
        let Some(response) = web::found(response, NEEDS)? else { return Ok(None) };
        let mut document: Value = web::json(response).await?;
        Ok(Some(document.get_mut("data").ok_or_else(web::unexpected)?.take()))
    }
}

/// Whoever has a download URL has the state, so no message names one.
async fn download(http: &Client, source: &HcpSource, link: &str) -> Result<Response> {
    let mut url = follow(&source.host, link)?;
    for _ in 0..=MAX_REDIRECTS {
        let response = get(http, source, url.clone()).await?;
        match (response.status().as_u16(), web::header(&response, "location")) {
            // No state version is empty, and an empty body would pass for no state.
            (200, _) if response.content_length() == Some(0) => return Err(web::unexpected()),
            (200, _) => return Ok(response),
            (301..=303 | 307 | 308, Some(link)) => url = follow(&url, link)?,
            _ => return Err(web::refusal(&response, NEEDS)),
        }
    }
    Err(SourceError::Unavailable("the download was redirected too often".into()))
}

fn follow(from: &Url, link: &str) -> Result<Url> {
    from.join(link).ok().filter(address::is_safe).ok_or_else(|| {
        SourceError::Unavailable("the download URL is not https://, or is link-local".into())
    })
}

async fn get(http: &Client, source: &HcpSource, url: Url) -> Result<Response> {
    if url.origin() != source.host.origin() {
        return web::send(http.get(url)).await;
    }
    let token = web::credential(&source.token).await?;
    web::send(http.get(url).bearer_auth(token.expose_secret())).await
}

fn text(value: &Value) -> Result<&str> {
    value.as_str().ok_or_else(web::unexpected)
}

fn hidden(what: &str) -> SourceError {
    SourceError::Denied(format!(
        "{what} does not exist or is hidden from the token (both are HTTP 404). Outcrop needs {NEEDS}"
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_download_never_travels_in_the_clear_or_to_a_link_local_address() {
        let host = Url::parse("https://tfe.example").unwrap();
        assert_eq!(follow(&host, "/object/1").unwrap().as_str(), "https://tfe.example/object/1");
        assert!(follow(&host, "https://archive.example/object/1").is_ok());
        for link in ["http://archive.example/1", "https://169.254.0.1/1", "file:///state"] {
            assert!(follow(&host, link).is_err(), "{link}");
        }
    }
}
