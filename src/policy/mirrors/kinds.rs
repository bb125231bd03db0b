//! The keys of each kind of mirror.

use std::collections::BTreeMap;

use strum::VariantArray;
use url::Url;

use super::{Layout, MirrorKind};
use crate::policy::sources::{AwsAccess, EntraAccess};
use crate::policy::syntax::{Field, Record, Secret, UrlRule, is_word, quoted};

/// AWS allows 50, and Outcrop sets two.
const MAX_TAGS: usize = 48;

#[derive(Debug, Clone, PartialEq)]
pub struct SsmMirror {
    pub tier: Tier,
    pub access: AwsAccess,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, strum::IntoStaticStr, strum::VariantArray)]
#[strum(serialize_all = "snake_case")]
pub enum Tier {
    Auto,
    Standard,
    Advanced,
}

#[derive(Debug, Clone, PartialEq)]
pub struct ConsulMirror {
    pub address: Url,
    pub datacenter: Option<String>,
    pub token: Option<Secret>,
}

#[derive(Debug, Clone, PartialEq)]
pub struct AppConfigurationMirror {
    pub endpoint: Url,
    pub label: Option<String>,
    pub access: AppConfigurationAccess,
}

#[derive(Debug, Clone, PartialEq)]
pub enum AppConfigurationAccess {
    ConnectionString(Secret),
    Entra(Box<EntraAccess>),
}

impl SsmMirror {
    pub(super) fn read(record: &mut Record) -> Option<(MirrorKind, Layout)> {
        let (layout, tags) = (Layout::read(record, Self::read_prefix), tags(record));
        let mirror = Self {
            tier: record
                .optional("tier", |field| field.choice(Tier::VARIANTS))
                .unwrap_or(Tier::Auto),
            access: AwsAccess::read(record, &["ssm"]),
        };
        Some((MirrorKind::Ssm(mirror), Layout { tags, ..layout? }))
    }

    fn read_prefix(field: Field) -> Option<String> {
        let prefix = field.text()?.trim_end_matches('/').to_owned();
        let lowercase = prefix.to_ascii_lowercase();
        if !prefix.strip_prefix('/').is_some_and(|path| path.split('/').all(Self::is_level)) {
            field.must_be("a path such as /outcrop/payments, of letters, digits, `_`, `.` and `-`")
        } else if lowercase.starts_with("/aws") || lowercase.starts_with("/ssm") {
            field.must_be("a path that starts with neither /aws nor /ssm, which AWS reserves")
        } else if prefix.matches('/').count() > 13 {
            field.must_be("at most 13 levels deep: SSM allows 15, and Outcrop adds two")
        } else {
            Some(prefix)
        }
    }

    /// Whether `text` can be one level of a parameter's name.
    pub fn is_level(text: &str) -> bool {
        is_word(text)
    }

    pub(super) fn account_of_role(&self) -> Option<&str> {
        self.access.role().and(self.access.account())
    }
}

impl ConsulMirror {
    pub(super) fn read(record: &mut Record) -> Option<(MirrorKind, Layout)> {
        // Consul's own tools drop a leading slash too.
        let layout =
            Layout::read(record, |field| Some(key_path(field)?.trim_start_matches('/').to_owned()));
        let address = record.required("address", |field| field.url(UrlRule::ANY_ORIGIN));
        let datacenter = record.optional("datacenter", word);
        let token = record.optional("token", Secret::read);
        Some((MirrorKind::Consul(Self { address: address?, datacenter, token }), layout?))
    }
}

impl AppConfigurationMirror {
    pub(super) fn read(record: &mut Record) -> Option<(MirrorKind, Layout)> {
        let (layout, tags) = (Layout::read(record, key_path), tags(record));
        let endpoint = record.required("endpoint", |field| field.url(UrlRule::HTTPS_ORIGIN));
        let (label, entra) = (record.optional("label", word), EntraAccess::read(record));
        let access = match record.get("connection_string") {
            Some(field) if entra.proof.is_some() || entra.client_id.is_some() => {
                field.fail("give `connection_string` or credentials for Entra ID, not both")
            }
            Some(field) => Secret::read(field).map(AppConfigurationAccess::ConnectionString),
            None => Some(AppConfigurationAccess::Entra(entra.into())),
        };
        let mirror = Self { endpoint: endpoint?, label, access: access? };
        Some((MirrorKind::AppConfiguration(mirror), Layout { tags, ..layout? }))
    }
}

fn word(field: Field) -> Option<String> {
    field.text_where("letters, digits, `_`, `.` and `-`", is_word)
}

pub(super) fn key_path(field: Field) -> Option<String> {
    let is_level = |level: &str| is_word(level) && !level.starts_with('.');
    field.parsed("a path such as outcrop/payments, of letters, digits, `_`, `.` and `-`", |text| {
        let path = text.trim_end_matches('/');
        path.strip_prefix('/').unwrap_or(path).split('/').all(is_level).then(|| path.to_owned())
    })
}

fn tags(record: &mut Record) -> BTreeMap<String, String> {
    const CHARACTERS: &str = "letters, digits, spaces and `_.:/=+-@`";
    let fits = |text: &str, longest: usize| {
        text.chars().count() <= longest
            && text.chars().all(|c| c.is_alphanumeric() || " _.:/=+-@".contains(c))
    };
    let tag = |field: Field| {
        let (key, lowercase) = (quoted(field.key), field.key.to_lowercase());
        if field.key.is_empty() || !fits(field.key, 128) {
            return field.fail(format!("invalid tag {key}: use 1 to 128 {CHARACTERS}"));
        } else if lowercase.starts_with("aws:") || lowercase.starts_with("outcrop:") {
            return field.fail(format!("invalid tag {key}: `aws:` and `outcrop:` are reserved"));
        }
        let value = field.text_where(&format!("up to 256 {CHARACTERS}"), |text| fits(text, 256))?;
        Some((field.key.to_owned(), value))
    };
    let all = |field: Field| match field.entries() {
        entries if entries.len() > MAX_TAGS => field.must_be(format!("at most {MAX_TAGS} tags")),
        entries => Some(entries.into_iter().filter_map(tag).collect()),
    };
    record.optional("tags", all).unwrap_or_default()
}
