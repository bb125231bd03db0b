//! Where a producer's state is stored. Keys are named as in Terraform's backend blocks.

mod aws;
mod azurerm;
mod consul;
mod encryption;
mod entra;
mod gcs;
mod hcp;
mod http;
mod kubernetes;
pub(super) mod pasted;
mod pg;
mod places;
mod queue;

use std::path::PathBuf;

pub use aws::{AssumeRole, AwsAccess, AwsKeys};
pub use azurerm::{AzureSource, BlobCredential};
pub use consul::ConsulSource;
pub use encryption::{
    AzureKey, BaoKey, Encryption, GoogleKey, KeyProvider, KeyService, KmsKey, StateKey,
};
pub use entra::{AzureCloud, EntraAccess, EntraProof};
pub use gcs::{GcsSource, GoogleAccess, GoogleCredential};
pub use hcp::HcpSource;
pub use http::{ClientTls, GitLabState, HttpSource, IGNORED_HTTP_KEYS};
pub use kubernetes::{KubernetesAccess, KubernetesSource};
pub use pg::PgSource;
pub use places::{Whereabouts, plain_path};
pub use queue::EventQueue;

use crate::policy::syntax::{Field, Record, Secret};

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Source {
    Local(LocalSource),
    S3(Box<S3Source>),
    Azure(Box<AzureSource>),
    Gcs(Box<GcsSource>),
    Http(Box<HttpSource>),
    Pg(Box<PgSource>),
    Hcp(Box<HcpSource>),
    Consul(Box<ConsulSource>),
    Kubernetes(Box<KubernetesSource>),
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct LocalSource {
    /// The state file of the chosen workspace.
    pub path: PathBuf,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct S3Source {
    pub bucket: String,
    /// The object key of the chosen workspace.
    pub key: String,
    pub use_path_style: bool,
    pub use_lockfile: bool,
    pub dynamodb_table: Option<String>,
    pub sse_customer_key: Option<Secret>,
    /// The key for SSE-KMS. Reading needs no more than the permission to use it.
    pub kms_key_id: Option<String>,
    /// Whether the backend would use the key in `AWS_SSE_CUSTOMER_KEY`, if that is set.
    pub heeds_customer_key_variable: bool,
    pub access: AwsAccess,
}

impl Source {
    pub(in crate::policy) fn read(field: Field) -> Option<Self> {
        let variant = field.record(|record| {
            record.variant(&[
                ("local", |field| field.record(LocalSource::read).map(Self::Local)),
                ("s3", |field| field.record(S3Source::read).map(|s3| Self::S3(s3.into()))),
                ("azurerm", |field| field.record(AzureSource::read).map(Box::new).map(Self::Azure)),
                ("gcs", |field| field.record(GcsSource::read).map(Box::new).map(Self::Gcs)),
                ("http", |field| field.record(HttpSource::read).map(Box::new).map(Self::Http)),
                ("pg", |field| field.record(PgSource::read).map(Box::new).map(Self::Pg)),
                ("hcp", |field| field.record(HcpSource::read).map(Box::new).map(Self::Hcp)),
                ("consul", |field| {
                    field.record(ConsulSource::read).map(Box::new).map(Self::Consul)
                }),
                ("kubernetes", |field| {
                    field.record(KubernetesSource::read).map(Box::new).map(Self::Kubernetes)
                }),
            ])
        });
        variant.map(|(_, source)| source)
    }

    /// Names the place, whatever credentials reach it.
    pub fn location(&self) -> String {
        match self {
            Self::Local(local) => local.path.display().to_string(),
            Self::S3(s3) => format!("s3://{}/{}", s3.bucket, s3.key),
            Self::Azure(blob) => {
                format!("azurerm://{}/{}/{}", blob.account, blob.container, blob.key)
            }
            Self::Gcs(gcs) => format!("gs://{}/{}", gcs.bucket, gcs.key),
            Self::Http(http) => http.location(),
            Self::Pg(pg) => pg.location(),
            Self::Hcp(hcp) => hcp.location(),
            Self::Consul(consul) => format!(
                "{} at {}{}",
                self.place(),
                consul.address,
                consul.datacenter.as_deref().unwrap_or_default()
            ),
            Self::Kubernetes(secret) => match secret.access.cluster() {
                Some(cluster) => format!("{} in {cluster}", self.place()),
                None => self.place(),
            },
        }
    }

    /// The state's name within its bucket or file system, if that can be listed.
    pub fn key(&self) -> Option<String> {
        match self {
            Self::Local(local) => local.path.to_str().map(str::to_owned),
            Self::S3(s3) => Some(s3.key.clone()),
            Self::Azure(blob) => Some(blob.key.clone()),
            Self::Gcs(gcs) => Some(gcs.key.clone()),
            _ => None,
        }
    }

    pub fn with_key(&self, key: &str) -> Self {
        let mut source = self.clone();
        match &mut source {
            Self::Local(local) => local.path = key.into(),
            Self::S3(s3) => s3.key = key.to_owned(),
            Self::Azure(blob) => blob.key = key.to_owned(),
            Self::Gcs(gcs) => gcs.key = key.to_owned(),
            _ => {}
        }
        source
    }
}

/// Whether a text is one level of a path.
fn is_segment(text: &str) -> bool {
    !matches!(text, "" | "." | "..") && !text.contains('/')
}

/// The workspace's name, unless it is the default one.
fn workspace(record: &mut Record) -> Option<String> {
    let name =
        record.optional("workspace", |field| field.text_where("a workspace's name", is_segment));
    name.filter(|name| name != "default")
}

impl LocalSource {
    fn read(record: &mut Record) -> Option<Self> {
        let path = record.required("path", Field::path);
        let directory = record.optional("workspace_dir", Field::path);
        let path = match (workspace(record), path?) {
            (None, path) => path,
            (Some(name), path) => directory
                .unwrap_or_else(|| path.with_file_name("terraform.tfstate.d"))
                .join(name)
                .join("terraform.tfstate"),
        };
        Some(Self { path })
    }
}

impl S3Source {
    pub(in crate::policy) fn bucket(field: Field) -> Option<String> {
        field.text_where("a bucket's name, without s3://", |text| {
            !text.is_empty() && !text.contains("//")
        })
    }

    fn read(record: &mut Record) -> Option<Self> {
        let bucket = record.required("bucket", Self::bucket);
        let key = record.required("key", |field| {
            let is_key =
                |text: &str| !text.is_empty() && !text.starts_with('/') && !text.ends_with('/');
            field.text_where("an object key that neither starts nor ends with /", is_key)
        });
        let prefix = record.optional("workspace_key_prefix", Field::text_or_empty);
        let workspace = workspace(record);
        let older = record.take("force_path_style").and_then(Field::flag);
        let use_path_style =
            record.optional("use_path_style", Field::flag).or(older).unwrap_or(false);
        let use_lockfile = record.optional("use_lockfile", Field::flag).unwrap_or(true);
        let dynamodb_table = record.optional("dynamodb_table", Field::text);
        let sse_customer_key = record.optional("sse_customer_key", Secret::read);
        let encrypt = record.flag("encrypt");
        let kms_key_id = record.optional("kms_key_id", Field::text);
        let access = AwsAccess::read(record, &["s3", "dynamodb"]);
        let key = places::s3_key(&key?, workspace.as_deref(), prefix.as_deref());
        Some(Self {
            bucket: bucket?,
            key,
            use_path_style,
            use_lockfile,
            dynamodb_table,
            sse_customer_key,
            heeds_customer_key_variable: encrypt && kms_key_id.is_none(),
            kms_key_id,
            access,
        })
    }
}
