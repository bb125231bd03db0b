//! The keys to a state that OpenTofu encrypts. Keys are named as in its `encryption` block.

use url::Url;

use super::{AwsAccess, EntraAccess, GoogleAccess, pasted};
use crate::policy::syntax::{Field, Record, Secret, UrlRule};

const MAX_KEYS: usize = 8;

#[derive(Debug, Clone)]
pub struct Encryption {
    /// Tried in this order.
    pub keys: Vec<StateKey>,
    pub allows_unencrypted: bool,
}

#[derive(Debug, Clone)]
pub struct StateKey {
    pub provider: KeyProvider,
    /// The one entry of the state's metadata that this key is for.
    pub alias: Option<String>,
    pub aad: Vec<u8>,
}

#[derive(Debug, Clone)]
pub enum KeyProvider {
    Passphrase(Secret),
    Service(Box<KeyService>),
}

/// One that unwraps a state's data key.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum KeyService {
    Aws(Box<KmsKey>),
    Google(GoogleKey),
    Azure(AzureKey),
    Bao(BaoKey),
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct GoogleKey {
    pub name: String,
    /// In base64.
    pub aad: Option<String>,
    pub endpoint: Url,
    pub access: GoogleAccess,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct AzureKey {
    pub vault: Url,
    pub name: String,
    pub access: EntraAccess,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct BaoKey {
    pub address: Url,
    pub engine: String,
    pub name: String,
    pub token: Secret,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct KmsKey {
    /// Without it, the state chooses among all keys that Outcrop may use.
    pub id: Option<String>,
    pub access: AwsAccess,
}

enum Item {
    Key(StateKey),
    Unencrypted(bool),
}

impl Encryption {
    pub(in crate::policy) fn read(field: Field) -> Option<Self> {
        let items: Vec<_> = field.items().map(|item| item.record(Item::read)).collect();
        let mut encryption = Self { keys: Vec::new(), allows_unencrypted: false };
        for item in items {
            match item? {
                Item::Key(key) => encryption.keys.push(key),
                Item::Unencrypted(allowed) => encryption.allows_unencrypted |= allowed,
            }
        }
        match encryption.keys.len() {
            1..=MAX_KEYS => Some(encryption),
            _ => field.must_be("one to eight keys, such as a `passphrase` or an `aws_kms`"),
        }
    }
}

impl Item {
    fn read(record: &mut Record) -> Option<Self> {
        let alias = record.optional("encrypted_metadata_alias", Field::text);
        let aad = record.list("aad", |byte| {
            byte.parsed("a list of numbers from 0 to 255", |text| text.parse().ok())
        });
        let (_, item) = record.variant(&[
            ("passphrase", |field| Secret::read(field).map(KeyProvider::Passphrase).map(Self::key)),
            ("aws_kms", |field| Self::service(field, KeyService::aws)),
            ("gcp_kms", |field| Self::service(field, KeyService::google)),
            ("azure_vault", |field| Self::service(field, KeyService::azure)),
            ("openbao", |field| Self::service(field, KeyService::bao)),
            ("unencrypted", |field| field.flag().map(Self::Unencrypted)),
        ])?;
        Some(match item {
            Self::Key(key) => Self::Key(StateKey { alias, aad, ..key }),
            unencrypted => unencrypted,
        })
    }

    fn service(field: Field, read: fn(&mut Record) -> Option<KeyService>) -> Option<Self> {
        let service = field.record(|record| {
            pasted::KEY_PROVIDER.settle(record);
            read(record)
        });
        Some(Self::key(KeyProvider::Service(service?.into())))
    }

    fn key(provider: KeyProvider) -> Self {
        Self::Key(StateKey { provider, alias: None, aad: Vec::new() })
    }
}

impl KeyService {
    fn aws(record: &mut Record) -> Option<Self> {
        let id = record.optional("kms_key_id", Field::text);
        Some(Self::Aws(KmsKey { id, access: AwsAccess::read(record, &["kms"]) }.into()))
    }

    fn google(record: &mut Record) -> Option<Self> {
        let endpoint = record.optional("kms_custom_endpoint", |field| field.url(UrlRule::HTTPS));
        Some(Self::Google(GoogleKey {
            aad: record.optional("additional_authenticated_data", Field::text),
            access: GoogleAccess::read(record),
            name: record.required("kms_encryption_key", path)?,
            endpoint: endpoint.or_else(|| "https://cloudkms.googleapis.com/v1/".parse().ok())?,
        }))
    }

    fn azure(record: &mut Record) -> Option<Self> {
        let (vault, name) = (
            record.required("vault_uri", |field| field.url(UrlRule::HTTPS_ORIGIN)),
            record.required("vault_key_name", path),
        );
        Some(Self::Azure(AzureKey {
            access: EntraAccess::read(record),
            vault: vault?,
            name: name?,
        }))
    }

    fn bao(record: &mut Record) -> Option<Self> {
        let (address, name) = (
            record.required("address", |field| field.url(UrlRule::HTTPS_ORIGIN)),
            record.required("key_name", path),
        );
        Some(Self::Bao(BaoKey {
            engine: record.optional("transit_engine_path", path).unwrap_or("transit".into()),
            token: record
                .optional("token", Secret::read)
                .unwrap_or(Secret::Env("BAO_TOKEN".into())),
            address: address?,
            name: name?,
        }))
    }
}

fn path(field: Field) -> Option<String> {
    let path = |text: &str| {
        Some(text.trim_matches('/').to_owned())
            .filter(|path| path.split('/').all(super::is_segment))
    };
    field.parsed("a name or path with no empty, `.` or `..` part", path)
}
