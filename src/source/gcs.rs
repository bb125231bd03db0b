//! States in Google Cloud Storage, over its JSON API. The lock is an object beside the state.

use aws_lc_rs::digest::{SHA256, digest};
use base64::prelude::{BASE64_STANDARD, Engine};
use jiff::Timestamp;
use reqwest::{RequestBuilder, Response};
use secrecy::ExposeSecret;
use serde::Deserialize;

use super::listing::Page;
use super::{Fetched, Object, Result, SourceError, web};
use crate::connect::google::Google;
use crate::policy::{GcsSource, Secret};
use crate::release::Lock;

const NEEDS: &str = "storage.objects.get and storage.objects.list";
/// How often an object may be replaced between a look at it and its download.
const ATTEMPTS: usize = 3;

pub struct Buckets {
    http: reqwest::Client,
    google: Google,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Metadata {
    name: String,
    generation: String,
    time_created: Option<Timestamp>,
    customer_encryption: Option<serde::de::IgnoredAny>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Objects {
    kind: String,
    #[serde(default)]
    items: Vec<Metadata>,
    next_page_token: Option<String>,
}

impl Buckets {
    pub fn new(http: reqwest::Client) -> Self {
        Self { google: Google::new(http.clone()), http }
    }

    pub async fn fetch(&self, source: &GcsSource, known: Option<&str>) -> Result<Fetched> {
        let fetched = self.get(source, &source.key, known).await?;
        if matches!(fetched, Fetched::Missing) {
            // A missing bucket gives the same 404, but cannot be listed.
            self.page(source, &source.key, None).await?;
        }
        Ok(fetched)
    }

    pub async fn lock(&self, source: &GcsSource) -> Result<Option<Lock>> {
        match self.get(source, &source.lock_key(), None).await? {
            Fetched::Object(object) => super::read_lock(object.body, object.written_at)
                .await
                .map_err(|error| SourceError::Unavailable(error.to_string())),
            Fetched::Missing | Fetched::Unchanged => Ok(None),
        }
    }

    pub async fn page(
        &self,
        source: &GcsSource,
        prefix: &str,
        token: Option<String>,
    ) -> Result<Page> {
        let query = [("prefix", Some(prefix)), ("pageToken", token.as_deref())];
        let response = web::send(self.request(source, None).await?.query(&query)).await?;
        let no_bucket = || SourceError::Unavailable("there is no such bucket".into());
        let page: Objects = web::json(web::found(response, NEEDS)?.ok_or_else(no_bucket)?).await?;
        if page.kind != "storage#objects" {
            return Err(web::unexpected());
        }
        let objects = page.items.into_iter().map(|object| (object.name, object.generation));
        Ok(Page { objects: objects.collect(), next: page.next_page_token })
    }

    async fn get(&self, source: &GcsSource, key: &str, known: Option<&str>) -> Result<Fetched> {
        for _ in 0..ATTEMPTS {
            let response = web::send(self.request(source, Some(key)).await?).await?;
            let Some(response) = web::found(response, NEEDS)? else {
                return Ok(Fetched::Missing);
            };
            let metadata: Metadata = web::json(response).await?;
            if known == Some(&metadata.generation) {
                return Ok(Fetched::Unchanged);
            }
            if let Some(response) = self.download(source, key, &metadata).await? {
                return Ok(Fetched::Object(Object {
                    version: metadata.generation,
                    settled: true,
                    size: response.content_length(),
                    written_at: metadata.time_created,
                    body: web::stream(response),
                }));
            }
        }
        Err(SourceError::Unavailable("the object was replaced before each download".into()))
    }

    /// `None` if that generation is gone.
    async fn download(
        &self,
        source: &GcsSource,
        key: &str,
        metadata: &Metadata,
    ) -> Result<Option<Response>> {
        let query = [("alt", "media"), ("generation", &metadata.generation)];
        let request = self.request(source, Some(key)).await?.query(&query);
        // Google refuses a key for an object that has none, as a lock never does.
        if metadata.customer_encryption.is_none() {
            return web::found(web::send(request).await?, NEEDS);
        }
        let kept = source.encryption_key.as_ref().ok_or_else(|| {
            SourceError::Denied("it has a customer-supplied key: give `encryption_key`".into())
        })?;
        match web::send(with_key(request, kept).await?).await? {
            response if response.status() == 400 => {
                Err(SourceError::Denied(format!("{kept} is not the object's encryption key")))
            }
            response => web::found(response, NEEDS),
        }
    }

    /// A GET of one object, or of the bucket's objects.
    async fn request(&self, source: &GcsSource, key: Option<&str>) -> Result<RequestBuilder> {
        let url = web::below(&source.endpoint, ["b", &source.bucket, "o"].into_iter().chain(key))?;
        let token = Box::pin(self.google.token(&source.access)).await?;
        Ok(self.http.get(url).bearer_auth(token.expose_secret()))
    }
}

async fn with_key(request: RequestBuilder, kept: &Secret) -> Result<RequestBuilder> {
    let encoded = web::credential(kept).await?;
    let key = BASE64_STANDARD.decode(encoded.expose_secret()).ok().filter(|key| key.len() == 32);
    let key =
        key.ok_or_else(|| SourceError::Denied(format!("{kept} is not 32 bytes in base64")))?;
    Ok(request
        .header("x-goog-encryption-algorithm", "AES256")
        .header("x-goog-encryption-key", encoded.expose_secret())
        .header("x-goog-encryption-key-sha256", BASE64_STANDARD.encode(digest(&SHA256, &key))))
}
