//! A state that Outcrop reads, and the rules for sharing its outputs.

use std::sync::Arc;

use serde_json::json;

use super::settings::{Override, ReadIdentities, Settings};
use super::{Deprecated, Identity, Principal, any_matches};
use crate::guard::{self, Findings, Report};
use crate::pattern::Pattern;
use crate::policy::sources::{Encryption, IGNORED_HTTP_KEYS, Source};
use crate::policy::syntax::{Declaration, Field, Record, Template, digest_of};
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
    /// Whether the catalog shows its outputs' names and types.
    pub listed: bool,
    /// Whether it is meant to be destroyed, and then leaves nothing behind.
    pub ephemeral: bool,
    pub declaration: Arc<Declaration>,
    /// Those that are still to be applied, since the name has placeholders.
    pub overrides: Arc<[Override]>,
    /// Of the entry without its overrides, and then of each that has been applied.
    definition_digest: String,
    digest: String,
}

impl Producer {
    pub(in crate::policy) fn read(
        entry: Field,
        record: &mut Record,
        identities: ReadIdentities,
    ) -> Option<Self> {
        let settings = Settings::read(record, identities);
        let source = record.required("source", Source::read);
        // The ignored keys are not checked, so a copied `lock_address` could hold a password.
        let definition = record.definition().without("/source/http", &IGNORED_HTTP_KEYS);
        let overrides = record.get("overrides").map(|field| Override::read_all(field, identities));
        let mut producer = Self {
            name: entry.key.to_owned(),
            owner: None,
            source: source?,
            encryption: None,
            rules: guard::Rules::default(),
            holds: HoldKind::DEFAULT.to_vec(),
            deprecated: Deprecated::default(),
            identities: Vec::new(),
            listed: false,
            ephemeral: false,
            declaration: entry.declaration().into(),
            overrides: overrides.unwrap_or_default().into(),
            definition_digest: (definition.without("", &["overrides"]))
                .digest(&settings.ordered_patterns()),
            digest: String::new(),
        };
        settings.apply_to(&mut producer);
        Some(match Template::parse(entry.key).has_placeholders() {
            true => producer.with_digest(),
            false => producer.named(entry.key).with_digest(),
        })
    }

    /// Under this name, and so with the overrides that match it.
    pub(in crate::policy) fn named(&self, name: &str) -> Self {
        let mut producer =
            Self { name: name.to_owned(), overrides: Arc::default(), ..self.clone() };
        for one in self.overrides.iter().filter(|one| one.names.matches(name)) {
            one.settings.clone().apply_to(&mut producer);
            producer.definition_digest =
                digest_of(&json!([producer.definition_digest, one.digest]));
        }
        producer
    }

    /// With values for the placeholders that discovery fills.
    pub(in crate::policy) fn filled<'v>(mut self, value: impl Fn(&str) -> &'v str) -> Self {
        let fill = |text: &str| Template::parse(text).fill(&value);
        self.owner = self.owner.as_deref().map(fill);
        for rule in self.identities.iter_mut().flat_map(|identity| &mut identity.claims) {
            rule.any_of = rule.any_of.iter().map(|pattern| fill(pattern.as_str())).collect();
        }
        self
    }

    pub(in crate::policy) fn at_key(self, key: &str) -> Self {
        Self { source: self.source.with_key(key), ..self }.with_digest()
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

    /// The guard's report, with advice that fits this producer's entry and no other producer.
    pub fn guard_report(&self, findings: &Findings) -> Report {
        let mut report = findings.report();
        for finding in &mut report.findings {
            // A list replaces the one that there is.
            let trusted = self.rules.trust.iter().map(Pattern::as_str);
            finding.advice = guard::advice_to_trust(trusted.chain([finding.output.as_str()]));
            if self.declaration.name != self.name {
                let name = guard::yaml_text(&self.name);
                finding.advice = format!("overrides: {{ {name}: {{ {} }} }}", finding.advice);
            }
        }
        report
    }
}
