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
    pub access: GoogleAccess,
    pub encryption_key: Option<Secret>,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct GoogleAccess {
    /// `None` stands for Google's application default credentials.
    pub credential: Option<GoogleCredential>,
    /// The service account to act as, and those on the way to it.
    pub impersonated: Option<(String, Vec<String>)>,
    pub iam_endpoint: Option<Url>,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum GoogleCredential {
    /// JSON: a service account's key, or the settings of a federated identity.
    Document(Secret),
    AccessToken(Secret),
}

impl GoogleAccess {
    pub(super) fn read(record: &mut Record) -> Self {
        let account = |field: Field| {
            field.text_where("a service account's e-mail address", |text| {
                text.contains('@') && super::is_segment(text)
            })
        };
        let delegates = record.list("impersonate_service_account_delegates", Field::text);
        Self {
            credential: record.at_most_one(&[
                ("credentials", |field| Secret::read(field).map(GoogleCredential::Document)),
                ("access_token", |field| Secret::read(field).map(GoogleCredential::AccessToken)),
            ]),
            impersonated: record
                .optional("impersonate_service_account", account)
                .map(|account| (account, delegates)),
            iam_endpoint: record
                .optional("iam_credentials_custom_endpoint", |field| field.url(UrlRule::HTTPS)),
        }
    }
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
        let access = GoogleAccess::read(record);
        let encryption_key = record.optional("encryption_key", Secret::read);
        super::pasted::GCS.settle(record);
        Some(Self {
            bucket: bucket?,
            key,
            endpoint: endpoint
                .or_else(|| "https://storage.googleapis.com/storage/v1/".parse().ok())?,
            access,
            encryption_key,
        })
    }

    pub fn lock_key(&self) -> String {
        format!("{}.tflock", self.key.strip_suffix(STATE_ENDING).unwrap_or(&self.key))
    }
}
