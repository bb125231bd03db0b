//! States in Azure Blob Storage. The lock is a lease on the state's blob.

use base64::prelude::{BASE64_STANDARD, Engine};
use object_store::azure::{AzureAccessKey, AzureAuthorizer, AzureCredential};
use object_store::client::{HttpRequest, HttpRequestBody};
use reqwest::header::{HeaderMap, IF_NONE_MATCH};
use reqwest::{Method, Response};
use secrecy::ExposeSecret;
use serde::Deserialize;
use url::Url;

use super::listing::{Listing, Page};
use super::{Fetched, Object, Result, SourceError, web};
use crate::connect::azure;
use crate::connect::oauth::Tokens;
use crate::policy::{AzureSource, BlobCredential};
use crate::release::Lock;

const API_VERSION: &str = "2023-11-03";
const SCOPE: &str = "https://storage.azure.com/.default";
const NEEDS: &str =
    "the role Storage Blob Data Reader, a valid access key, or a SAS with read and list permission";

pub struct Blobs {
    http: reqwest::Client,
    tokens: Tokens,
}

impl Blobs {
    pub fn new(http: reqwest::Client) -> Self {
        Self { tokens: Tokens::new(http.clone()), http }
    }

    pub async fn fetch(&self, source: &AzureSource, known: Option<&str>) -> Result<Fetched> {
        let condition = known.and_then(|etag| Some((IF_NONE_MATCH, etag.parse().ok()?)));
        let response =
            self.send(source, Method::GET, blob(source)?, condition.into_iter().collect()).await?;
        match response.status().as_u16() {
            200 => Ok(Fetched::Object(Object {
                version: web::header(&response, "etag").ok_or_else(web::unexpected)?.to_owned(),
                settled: true,
                size: response.content_length(),
                written_at: web::time(&response, "last-modified"),
                body: web::stream(response),
            })),
            304 if known.is_some() => Ok(Fetched::Unchanged),
            _ if is_missing(&response) => Ok(Fetched::Missing),
            _ => Err(web::refusal(&response, NEEDS)),
        }
    }

    pub async fn lock(&self, source: &AzureSource) -> Result<Option<Lock>> {
        let response = self.send(source, Method::HEAD, blob(source)?, HeaderMap::new()).await?;
        match (response.status().as_u16(), web::header(&response, "x-ms-lease-status")) {
            (200, Some("unlocked")) => Ok(None),
            (200, Some("locked")) => {
                let document = web::header(&response, "x-ms-meta-terraformlockid")
                    .and_then(|encoded| BASE64_STANDARD.decode(encoded).ok());
                Ok(Lock::parse(&document.unwrap_or_default(), None))
            }
            (200, _) => Err(web::unexpected()),
            _ if is_missing(&response) => Ok(None),
            _ => Err(web::refusal(&response, NEEDS)),
        }
    }

    pub async fn page(
        &self,
        source: &AzureSource,
        prefix: &str,
        marker: Option<String>,
    ) -> Result<Page> {
        let mut url = web::below(&source.endpoint, [source.container.as_str()])?;
        let optional = [("prefix", prefix), ("marker", marker.as_deref().unwrap_or_default())];
        url.query_pairs_mut()
            .extend_pairs([("restype", "container"), ("comp", "list")])
            .extend_pairs(optional.iter().filter(|(_, value)| !value.is_empty()));
        // Only a form takes `+` for a space.
        url.set_query(url.query().map(|query| query.replace('+', "%20")).as_deref());
        let response = self.send(source, Method::GET, url, HeaderMap::new()).await?;
        let document = web::document(web::accepted(response, NEEDS)?).await?;
        let page: Enumeration =
            quick_xml::de::from_reader(document.as_slice()).map_err(|_| web::unexpected())?;
        let files = page.blobs.blob.into_iter();
        let files = files.filter(|blob| blob.properties.resource_type != "directory");
        let objects: Listing = files.map(|blob| (blob.name, blob.properties.etag)).collect();
        Ok(Page { objects, next: page.next_marker })
    }

    async fn send(
        &self,
        source: &AzureSource,
        method: Method,
        mut url: Url,
        headers: HeaderMap,
    ) -> Result<Response> {
        let request = match &source.credential {
            BlobCredential::AccessKey(kept) => {
                let key = AzureAccessKey::try_new(web::credential(kept).await?.expose_secret())
                    .map_err(|_| SourceError::Denied(format!("{kept} is not a base64 key")))?;
                let signed = sign(key, &source.account, &method, &url, headers)?;
                return web::send(self.http.request(method, url).headers(signed)).await;
            }
            BlobCredential::Sas(kept) => {
                let sas = web::credential(kept).await?;
                let sas = sas.expose_secret().trim_start_matches('?');
                let query: Vec<_> = url.query().into_iter().chain([sas]).collect();
                url.set_query(Some(&query.join("&")));
                self.http.request(method, url)
            }
            BlobCredential::Entra(access) => {
                let token = azure::token(&self.tokens, access, SCOPE).await?;
                self.http.request(method, url).bearer_auth(token.expose_secret())
            }
        };
        web::send(request.headers(headers).header("x-ms-version", API_VERSION)).await
    }
}

fn blob(source: &AzureSource) -> Result<Url> {
    web::below(
        &source.endpoint,
        [source.container.as_str()].into_iter().chain(source.key.split('/')),
    )
}

/// Any other 404, such as a missing container or a proxy's, says nothing about the state.
fn is_missing(response: &Response) -> bool {
    response.status() == 404 && web::header(response, "x-ms-error-code") == Some("BlobNotFound")
}

/// `headers`, with a date, a version and a Shared Key signature.
fn sign(
    key: AzureAccessKey,
    account: &str,
    method: &Method,
    url: &Url,
    headers: HeaderMap,
) -> Result<HeaderMap> {
    let unsigned = || SourceError::Unavailable("the request cannot be signed".into());
    let mut request = HttpRequest::new(HttpRequestBody::empty());
    *request.uri_mut() = url.as_str().parse().map_err(|_| unsigned())?;
    (*request.method_mut(), *request.headers_mut()) = (method.clone(), headers);
    AzureAuthorizer::new(&AzureCredential::AccessKey(key), account)
        .try_authorize(&mut request)
        .map_err(|_| unsigned())?;
    Ok(request.into_parts().0.headers)
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Enumeration {
    blobs: BlobList,
    next_marker: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct BlobList {
    #[serde(default)]
    blob: Vec<Blob>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Blob {
    name: String,
    properties: Properties,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Properties {
    etag: String,
    /// Only accounts with a hierarchical namespace have it.
    #[serde(default)]
    resource_type: String,
}
