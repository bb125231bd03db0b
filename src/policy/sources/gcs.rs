//! A state in Google Cloud Storage, in the words of Terraform's `gcs` backend.

use url::Url;

use crate::policy::syntax::{Field, Record, Secret, UrlRule};

const STATE_ENDING: &str = ".tfstate";

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct GcsSource {
    pub bucket: String,
    /// The object of the chosen workspace.
    pub key: String,
    /// The root of the JSON API.
    pub endpoint: Url,
    /// `None` stands for Google's application default credentials.
    pub credential: Option<GoogleCredential>,
    pub encryption_key: Option<Secret>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum GoogleCredential {
    ServiceAccountKey(Secret),
    AccessToken(Secret),
}

impl GcsSource {
    pub(super) fn read(record: &mut Record) -> Option<Self> {
        let bucket = record.required("bucket", |field| {
            field.text_where("a bucket's name, without gs://", super::is_segment)
        });
        let prefix = record.optional("prefix", Field::text_or_empty).unwrap_or_default();
        let key = super::places::gcs_key(&prefix, super::workspace(record).as_deref());
        let endpoint =
            record.optional("storage_custom_endpoint", |field| field.url(UrlRule::HTTPS));
        let credential = record.at_most_one(&[
            ("credentials", |field| Secret::read(field).map(GoogleCredential::ServiceAccountKey)),
            ("access_token", |field| Secret::read(field).map(GoogleCredential::AccessToken)),
        ]);
        let encryption_key = record.optional("encryption_key", Secret::read);
        // Google decrypts such objects unasked.
        record.optional("kms_encryption_key", Field::text);
        Some(Self {
            bucket: bucket?,
            key,
            endpoint: endpoint
                .or_else(|| "https://storage.googleapis.com/storage/v1/".parse().ok())?,
            credential,
            encryption_key,
        })
    }

    pub fn lock_key(&self) -> String {
        format!("{}.tflock", self.key.strip_suffix(STATE_ENDING).unwrap_or(&self.key))
    }
}
