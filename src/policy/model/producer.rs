//! A state that Outcrop reads, and the rules for sharing its outputs.

use serde_json::json;
use strum::VariantArray;

use super::{Deprecated, Identity, Principal, any_matches};
use crate::guard;
use crate::policy::sources::{Encryption, IGNORED_HTTP_KEYS, Source};
use crate::policy::syntax::{Field, Record, digest_of};
use crate::release::HoldKind;

#[derive(Debug, Clone)]
pub struct Producer {
    pub name: String,
    pub owner: Option<String>,
    pub source: Source,
    pub encryption: Option<Encryption>,
    pub rules: guard::Rules,
    pub holds: Vec<HoldKind>,
    pub deprecated: Deprecated,
    /// The producer's own pipeline, which may ask for a refresh.
    pub identities: Vec<Identity>,
    /// Of the policy's entry alone, so a family's members all have the same.
    definition_digest: String,
    digest: String,
}

impl Producer {
    pub(in crate::policy) fn read(
        name: &str,
        record: &mut Record,
        read_identities: impl FnOnce(&mut Record) -> Vec<Identity>,
    ) -> Option<Self> {
        let holds = record.get("holds").map(|field| {
            field.stated_items().filter_map(|item| item.choice(&HoldKind::OPTIONAL)).collect()
        });
        let owner = record.optional("owner", Field::text);
        let rules = guard::Rules {
            withhold: record.patterns("withhold"),
            trust: record.patterns("trust"),
            mode: record
                .optional("leak_guard", |field| field.choice(guard::Mode::VARIANTS))
                .unwrap_or_default(),
        };
        let encryption = record.optional("encryption", Encryption::read);
        let deprecated = record.optional("deprecated", Deprecated::read).unwrap_or_default();
        let identities = read_identities(record);
        let source = record.required("source", Source::read)?;
        // The ignored keys are not checked, so a copied `lock_address` could hold a password.
        let definition = record.definition().without("/source/http", &IGNORED_HTTP_KEYS);
        let producer = Self {
            // The first of these to match wins, and the definition has lost their order.
            definition_digest: definition.digest(&deprecated.wildcards()),
            digest: String::new(),
            name: name.to_owned(),
            holds: holds.unwrap_or(HoldKind::DEFAULT.to_vec()),
            owner,
            source,
            encryption,
            rules,
            deprecated,
            identities,
        };
        Some(producer.with_digest())
    }

    /// The producer that this entry with placeholders stands for at one key.
    pub(in crate::policy) fn member(&self, name: String, key: &str) -> Self {
        Self { name, source: self.source.with_key(key), ..self.clone() }.with_digest()
    }

    /// Changes with the entry, the name and the state's location, but not with formatting. It also
    /// changes with Outcrop's version, whose guard may find what the last one did not.
    pub fn digest(&self) -> &str {
        &self.digest
    }

    pub(in crate::policy) fn digest_under(&self, version: &str) -> String {
        digest_of(&json!([version, self.name, self.source.location(), self.definition_digest]))
    }

    fn with_digest(self) -> Self {
        Self { digest: self.digest_under(env!("CARGO_PKG_VERSION")), ..self }
    }

    pub fn is_written_by(&self, principal: &Principal) -> bool {
        any_matches(&self.identities, principal)
    }
}
