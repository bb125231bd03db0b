//! The keys to a state that OpenTofu encrypts. Keys are named as in its `encryption` block.

use super::AwsAccess;
use crate::policy::syntax::{Field, Record, Secret};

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
    AwsKms(Box<KmsKey>),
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
            _ => field.must_be("one to eight keys, each a `passphrase` or an `aws_kms`"),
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
            ("aws_kms", |field| field.record(KmsKey::read).map(KeyProvider::AwsKms).map(Self::key)),
            ("unencrypted", |field| field.flag().map(Self::Unencrypted)),
        ])?;
        Some(match item {
            Self::Key(key) => Self::Key(StateKey { alias, aad, ..key }),
            unencrypted => unencrypted,
        })
    }

    fn key(provider: KeyProvider) -> Self {
        Self::Key(StateKey { provider, alias: None, aad: Vec::new() })
    }
}

impl KmsKey {
    fn read(record: &mut Record) -> Option<Box<Self>> {
        // Only a writer needs it. It is accepted so that a key provider block can be copied.
        record.optional("key_spec", Field::text);
        let id = record.optional("kms_key_id", Field::text);
        Some(Box::new(Self { id, access: AwsAccess::read(record, &["kms"]) }))
    }
}
