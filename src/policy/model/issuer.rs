//! Who may sign tokens, and which issuers sign them for strangers too.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use url::Url;

use super::{ClaimRule, Family, Policy, Principal};
use crate::pattern::Pattern;
use crate::policy::syntax::{Field, Record, UrlRule};

#[derive(Debug, Clone)]
pub struct Issuer {
    /// Exactly as written, because `iss` is compared exactly.
    pub url: String,
    pub audiences: Vec<String>,
    pub claims: Vec<ClaimRule>,
    pub keys: KeySource,
    /// Without it, its tokens cannot be traded for sessions.
    pub session_lifetime: Option<Duration>,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum KeySource {
    Discovery { issuer: String },
    Url(Url),
    File(PathBuf),
}

impl Issuer {
    pub(in crate::policy) fn read(record: &mut Record) -> Option<Self> {
        let url = record.required("url", Some);
        let audiences = record.required("audience", |field| match field.items().count() {
            0 => field.must_be("the `aud` that tokens carry"),
            _ => field.items().map(Field::text).collect(),
        });
        let claims = record.get("claims").map(ClaimRule::read_all).unwrap_or_default();
        let session_lifetime = record.optional("session_lifetime", Field::duration);
        let keys = match (record.get("jwks_url"), record.get("jwks_file")) {
            (Some(_), Some(file)) => file.fail("give `jwks_url` or `jwks_file`, not both"),
            (Some(jwks_url), None) => jwks_url.url(UrlRule::HTTPS).map(KeySource::Url),
            (None, Some(file)) => file.path().map(KeySource::File),
            (None, None) => Some(KeySource::Discovery {
                issuer: url?.url(UrlRule::HTTPS).and_then(|_| url?.text())?,
            }),
        };
        Some(Self {
            url: url?.text()?,
            audiences: audiences?,
            claims,
            keys: keys?,
            session_lifetime,
        })
    }

    /// If all customers of a platform share this issuer and no rule names one of them, the claim
    /// to add.
    pub(in crate::policy) fn missing_pin(&self, identity: &[ClaimRule]) -> Option<&'static str> {
        let pins = owner_pins(&self.url)?;
        let pinned = |rule: &ClaimRule| {
            rule.any_of.iter().all(|pattern| {
                pins.iter().any(|(claim, pin)| rule.path == [*claim] && pin.is_met_by(pattern))
            })
        };
        match self.claims.iter().chain(identity).any(pinned) {
            true => None,
            false => pins.first().map(|(claim, _)| *claim),
        }
    }
}

impl Policy {
    /// A session has the grants of every issuer that accepted the token, so each of them must allow it.
    pub fn session_lifetime(&self, principal: &Principal) -> Option<Duration> {
        principal.issuers.iter().map(|name| self.issuers.get(name)?.session_lifetime).min()?
    }

    pub fn is_pipeline(&self, principal: &Principal) -> bool {
        let discovered =
            |family: &Arc<Family>| family.entry.clone().filled(|_| "*").is_written_by(principal);
        self.producers.values().any(|one| one.is_written_by(principal))
            || self.families.iter().any(discovered)
    }
}

/// Which part of a claim names the owner.
enum Pin {
    Whole,
    /// What follows the text, up to one of the characters.
    Between(&'static str, &'static [char]),
}

impl Pin {
    fn is_met_by(&self, pattern: &Pattern) -> bool {
        let literal_start = pattern.as_str().split('*').next().unwrap_or_default();
        match self {
            Self::Whole => pattern.is_literal(),
            Self::Between(start, ends) => literal_start
                .strip_prefix(start)
                .and_then(|rest| rest.find(*ends).or(pattern.is_literal().then_some(rest.len())))
                .is_some_and(|owner_length| owner_length > 0),
        }
    }
}

fn owner_pins(issuer: &str) -> Option<&'static [(&'static str, Pin)]> {
    use Pin::{Between, Whole};
    Some(match issuer.to_ascii_lowercase().trim_end_matches('/') {
        // Not `job_workflow_ref`: anyone can call a public reusable workflow.
        "https://token.actions.githubusercontent.com" => &[
            ("repository_owner_id", Whole),
            ("repository_owner", Whole),
            ("repository_id", Whole),
            ("enterprise", Whole),
            ("enterprise_id", Whole),
            ("repository", Between("", &['/'])),
            ("workflow_ref", Between("", &['/'])),
            // Any repository can choose what its subject is made of, as in `environment:prod`.
            ("sub", Between("repo:", &['/'])),
            ("sub", Between("repository:", &['/'])),
            ("sub", Between("repository_id:", &[':'])),
            ("sub", Between("repository_owner:", &[':'])),
            ("sub", Between("repository_owner_id:", &[':'])),
        ],
        "https://gitlab.com" => &[
            ("namespace_id", Whole),
            ("project_id", Whole),
            ("namespace_path", Between("", &['/'])),
            ("project_path", Between("", &['/'])),
            ("sub", Between("project_path:", &['/'])),
            ("sub", Between("project_id:", &[':'])),
        ],
        "https://app.terraform.io" | "https://app.eu.terraform.io" => &[
            ("terraform_organization_id", Whole),
            ("terraform_organization_name", Whole),
            ("terraform_project_id", Whole),
            ("terraform_workspace_id", Whole),
            ("terraform_full_workspace", Between("organization:", &[':'])),
            ("sub", Between("organization:", &[':'])),
        ],
        _ => return None,
    })
}
