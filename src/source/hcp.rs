//! States in HCP Terraform or Terraform Enterprise. The whole state is downloaded, not just its
//! outputs, since the leak guard needs the resources.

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

pub async fn fetch(http: &Client, source: &HcpSource, known: Option<&str>) -> Result<Fetched> {
    let workspace = workspace(http, source).await?;
    let path = ["workspaces", text(&workspace["id"])?, "current-state-version"];
    let Some(current) = resource(http, source, &path).await? else {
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
    let response = download(http, source, link).await?;
    Ok(Fetched::Object(Object {
        version: version.to_owned(),
        settled: true,
        size: response.content_length(),
        written_at: None,
        body: web::stream(response),
    }))
}

pub async fn lock(http: &Client, source: &HcpSource) -> Result<Option<Lock>> {
    let workspace = workspace(http, source).await?;
    if !workspace["attributes"]["locked"].as_bool().ok_or_else(web::unexpected)? {
        return Ok(None);
    }
    let holder = &workspace["relationships"]["locked-by"]["data"];
    if holder["type"] == "runs" {
        // A run also holds the lock while it plans, and while it waits days for a confirmation.
        let run = resource(http, source, &["runs", text(&holder["id"])?]).await?;
        if text(&run.ok_or_else(|| hidden("the run"))?["attributes"]["status"])? != "applying" {
            return Ok(None);
        }
    }
    // A user may lock twice, and a run only once.
    let run = Some(&holder["id"]).filter(|_| holder["type"] == "runs");
    Ok(super::described_lock(&json!({"Who": holder["id"], "Holder": run})))
}

async fn workspace(http: &Client, source: &HcpSource) -> Result<Value> {
    let path = ["organizations", &source.organization, "workspaces", &source.workspace];
    resource(http, source, &path).await?.ok_or_else(|| hidden("the workspace"))
}

/// The `data` of an API document. `None` if it is missing or forbidden.
async fn resource(http: &Client, source: &HcpSource, path: &[&str]) -> Result<Option<Value>> {
    let url = web::below(&source.host, ["api", "v2"].iter().chain(path).copied())?;
    let response = get(http, source, url).await?;
    match response.status().as_u16() {
        200 => {
            let mut document: Value = web::json(response).await?;
            Ok(Some(document.get_mut("data").ok_or_else(web::unexpected)?.take()))
        }
        404 => Ok(None),
        _ => Err(web::refusal(&response, NEEDS)),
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
    let is_safe = |url: &Url| address::is_protected(url) && !address::names_forbidden_address(url);
    from.join(link).ok().filter(is_safe).ok_or_else(|| {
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
