//! Who may sign tokens, and which issuers sign them for strangers too.

mod owners;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use url::Url;

use self::owners::{Pins, advised_pins, owner_pins};
use super::{ClaimRule, Family, Policy, Principal};
use crate::policy::sources::KubernetesAccess;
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
    Discovery {
        issuer: String,
    },
    Url(Url),
    File(PathBuf),
    /// By default a cluster shows its keys only to its own service accounts.
    Cluster(Box<KubernetesAccess>),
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
        let cluster = record
            .get("kubernetes")
            .map(|field| (field, field.record(|record| Some(KubernetesAccess::read(record)))));
        let keys = match (cluster, record.get("jwks_url"), record.get("jwks_file")) {
            (Some((_, access)), None, None) => access.map(|it| KeySource::Cluster(it.into())),
            (Some((field, _)), ..) => {
                field.fail("give `kubernetes`, or else `jwks_url` or `jwks_file`")
            }
            (_, Some(_), Some(file)) => file.fail("give `jwks_url` or `jwks_file`, not both"),
            (_, Some(jwks_url), None) => jwks_url.url(UrlRule::HTTPS).map(KeySource::Url),
            (_, None, Some(file)) => file.path().map(KeySource::File),
            (_, None, None) => Some(KeySource::Discovery {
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
        self.missing_among(owner_pins(&self.url)?, identity)
    }

    /// The same, for the issuers where that is only a warning.
    pub(in crate::policy) fn advised_pin(&self, identity: &[ClaimRule]) -> Option<&'static str> {
        self.missing_among(advised_pins(&self.url)?, identity)
    }

    fn missing_among(&self, pins: Pins, identity: &[ClaimRule]) -> Option<&'static str> {
        let audience = ClaimRule {
            path: vec!["aud".into()],
            any_of: self.audiences.iter().map(String::as_str).collect(),
        };
        let pinned = |rule: &ClaimRule| {
            rule.any_of.iter().all(|pattern| {
                pins.iter().any(|(claim, pin)| rule.path == [*claim] && pin.is_met_by(pattern))
            })
        };
        match self.claims.iter().chain(identity).chain([&audience]).any(pinned) {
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
