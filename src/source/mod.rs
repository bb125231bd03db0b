//! Reads states and their locks where they live. Nothing here writes or locks.

mod azurerm;
mod consul;
mod gcs;
mod gitlab;
mod hcp;
mod http;
mod kubernetes;
mod listing;
mod local;
mod packed;
mod pg;
mod pg_options;
mod s3;
pub mod s3_events;
pub mod sqs;
mod web;

use std::pin::Pin;

use async_trait::async_trait;
use futures::future::BoxFuture;
use jiff::Timestamp;
use tokio::io::AsyncRead;

pub use listing::Listing;

use crate::connect::aws::Aws;
use crate::connect::client_tls::Clients;
use crate::connect::kubernetes::Clusters;
use crate::connect::oauth::TokenError;
use crate::policy::{Scope, Source};
use crate::release::Lock;

/// A lock document is a few hundred bytes.
const MAX_LOCK_BYTES: u64 = 64 * 1024;

#[derive(Debug, Clone, thiserror::Error)]
pub enum SourceError {
    #[error("{0}")]
    Denied(String),
    #[error("{0}")]
    Unavailable(String),
}

impl SourceError {
    pub fn code(&self) -> &'static str {
        match self {
            Self::Denied(_) => "source_denied",
            Self::Unavailable(_) => "source_unavailable",
        }
    }

    /// Puts what was tried before why it failed.
    fn during(self, attempt: &str) -> Self {
        match self {
            Self::Denied(why) => Self::Denied(format!("cannot {attempt}: {why}")),
            Self::Unavailable(why) => Self::Unavailable(format!("cannot {attempt}: {why}")),
        }
    }
}

impl From<TokenError> for SourceError {
    fn from(error: TokenError) -> Self {
        match error {
            TokenError::Denied(why) => Self::Denied(why),
            TokenError::Unavailable(why) => Self::Unavailable(why),
        }
    }
}

type Result<T> = std::result::Result<T, SourceError>;

pub enum Fetched {
    Unchanged,
    Missing,
    Object(Object),
}

pub struct Object {
    pub version: String,
    /// False if the contents could still change without changing the version.
    pub settled: bool,
    pub size: Option<u64>,
    pub written_at: Option<Timestamp>,
    pub body: Pin<Box<dyn AsyncRead + Send>>,
}

/// A version of an object that the store keeps beside the current one.
pub struct Version {
    pub id: String,
    /// Whether it was surely written before the lock that it was looked for under.
    pub precedes_lock: bool,
}

impl Version {
    /// Takes ids and times, newest first, by the clock that also dates the lock.
    pub fn not_under(lock: &Lock, dated: impl Iterator<Item = (String, Timestamp)>) -> Vec<Self> {
        let older = dated.skip_while(|(_, written_at)| lock.came_before(Some(*written_at)));
        older
            .map(|(id, written_at)| Self { id, precedes_lock: lock.came_after(Some(written_at)) })
            .collect()
    }
}

/// Where states live.
#[async_trait]
pub trait Backends: Send + Sync {
    /// Starts to read the state, unless it still has the version `known`.
    async fn fetch(&self, source: &Source, known: Option<&str>) -> Result<Fetched>;

    /// The lock of a run that may write the state.
    async fn lock(&self, source: &Source) -> Result<Option<Lock>>;

    /// The whole listing, or an error.
    async fn list(&self, source: &Source, scope: &Scope<'_>) -> Result<Listing>;

    /// The state's versions, newest first and with no gap, from the newest that may be older than this
    /// lock. Empty where none are kept.
    async fn versions(&self, source: &Source, lock: &Lock) -> Result<Vec<Version>>;

    async fn fetch_version(&self, source: &Source, version: &Version) -> Result<Object>;

    /// Whether the source still has this version, or still has no state.
    async fn still_has(&self, source: &Source, version: Option<&str>) -> Result<bool> {
        Ok(match self.fetch(source, version).await? {
            Fetched::Unchanged => true,
            Fetched::Missing => version.is_none(),
            Fetched::Object(object) => version == Some(&object.version),
        })
    }
}

/// The real backends.
pub struct Sources {
    aws: Aws,
    clusters: Clusters,
    workspaces: hcp::Workspaces,
    clients: Clients,
    blobs: azurerm::Blobs,
    buckets: gcs::Buckets,
    databases: pg::Databases,
    /// A larger state gets an [`Object`] that has its size, but may have no body.
    max_bytes: u64,
}

impl Sources {
    pub fn new(aws: Aws, http: reqwest::Client, max_bytes: u64) -> Self {
        Self {
            clients: Clients::new(http.clone()),
            blobs: azurerm::Blobs::new(http.clone()),
            buckets: gcs::Buckets::new(http.clone()),
            databases: pg::Databases::new(),
            clusters: Clusters::new(http.clone()),
            workspaces: hcp::Workspaces::new(http),
            aws,
            max_bytes,
        }
    }
}

#[async_trait]
impl Backends for Sources {
    async fn fetch(&self, source: &Source, known: Option<&str>) -> Result<Fetched> {
        let fetching: BoxFuture<_> = match source {
            Source::Local(local) => return local::fetch(local, known).await,
            Source::S3(s3) => return s3::fetch(&self.aws, s3, known).await,
            Source::Azure(blob) => Box::pin(self.blobs.fetch(blob, known)),
            Source::Gcs(gcs) => Box::pin(self.buckets.fetch(gcs, known)),
            Source::Http(http) => Box::pin(http::fetch(&self.clients, http, known, self.max_bytes)),
            Source::Pg(pg) => Box::pin(self.databases.fetch(pg, known, self.max_bytes)),
            Source::Hcp(hcp) => Box::pin(self.workspaces.fetch(hcp, known)),
            Source::Consul(key) => Box::pin(consul::fetch(&self.clients, key, known)),
            Source::Kubernetes(secret) => {
                Box::pin(kubernetes::fetch(&self.clusters, secret, known))
            }
        };
        fetching.await.map_err(|error| error.during(&format!("read {}", source.location())))
    }

    async fn lock(&self, source: &Source) -> Result<Option<Lock>> {
        let probing: BoxFuture<_> = match source {
            Source::Local(local) => return local::lock(local).await,
            Source::S3(s3) => return s3::lock(&self.aws, s3).await,
            Source::Azure(blob) => Box::pin(self.blobs.lock(blob)),
            Source::Gcs(gcs) => Box::pin(self.buckets.lock(gcs)),
            Source::Http(http) => Box::pin(gitlab::lock(&self.clients, http)),
            Source::Pg(pg) => Box::pin(self.databases.lock(pg)),
            Source::Hcp(hcp) => Box::pin(self.workspaces.lock(hcp)),
            Source::Consul(key) => Box::pin(consul::lock(&self.clients, key)),
            Source::Kubernetes(secret) => Box::pin(kubernetes::lock(&self.clusters, secret)),
        };
        probing
            .await
            .map_err(|error| error.during(&format!("see the lock of {}", source.location())))
    }

    async fn list(&self, source: &Source, scope: &Scope<'_>) -> Result<Listing> {
        self.list_objects(source, scope).await
    }

    async fn versions(&self, source: &Source, lock: &Lock) -> Result<Vec<Version>> {
        match source {
            Source::S3(s3) => s3::versions(&self.aws, s3, lock).await,
            Source::Local(local) => local::backup(local, lock).await,
            _ => Ok(Vec::new()),
        }
    }

    async fn fetch_version(&self, source: &Source, version: &Version) -> Result<Object> {
        match source {
            Source::S3(s3) => s3::fetch_version(&self.aws, s3, version).await,
            Source::Local(local) => local::fetch_backup(local, version).await,
            _ => Err(SourceError::Unavailable("this backend keeps no versions".into())),
        }
    }
}

/// For a backend that keeps no lock document: what it knows, under the document's field names.
fn described_lock(fields: &serde_json::Value) -> Option<Lock> {
    Lock::parse(fields.to_string().as_bytes(), None)
}

async fn read_lock(
    body: impl AsyncRead,
    stored_at: Option<Timestamp>,
) -> std::io::Result<Option<Lock>> {
    use tokio::io::AsyncReadExt;
    let mut document = Vec::new();
    std::pin::pin!(body.take(MAX_LOCK_BYTES)).read_to_end(&mut document).await?;
    Ok(Lock::parse(&document, stored_at))
}
