//! Where the console is reached, and how operators sign in to it.

use std::time::Duration;

use url::Url;

use crate::policy::syntax::{Field, Record, Secret, UrlRule};

#[derive(Debug, Clone)]
pub struct Console {
    /// Outcrop's address as browsers see it.
    pub url: Option<Url>,
    pub session_lifetime: Duration,
    pub oidc: Option<OidcClient>,
}

#[derive(Debug, Clone)]
pub struct OidcClient {
    /// A name among the policy's issuers.
    pub issuer: String,
    pub client_id: String,
    /// `None` for a public client.
    pub client_secret: Option<Secret>,
    /// The scopes to ask for besides `openid`.
    pub scopes: Vec<String>,
}

impl Default for Console {
    fn default() -> Self {
        Self { url: None, session_lifetime: Duration::from_secs(8 * 3600), oidc: None }
    }
}

impl Console {
    pub(in crate::policy) fn read(
        record: &mut Record,
        issuer_name: impl Fn(Field) -> Option<String>,
    ) -> Option<Self> {
        let url = record.get("url");
        let oidc = record.optional("oidc", |field| {
            if url.is_none() {
                field.report("`oidc` needs the console's `url`, for the provider to return to");
            }
            field.record(|record| OidcClient::read(record, issuer_name))
        });
        let lifetime = record.optional("session_lifetime", Field::duration);
        Some(Self {
            url: url.and_then(|field| field.url(UrlRule::HTTPS_ORIGIN)),
            session_lifetime: lifetime.unwrap_or(Self::default().session_lifetime),
            oidc,
        })
    }
}

impl OidcClient {
    fn read(record: &mut Record, issuer_name: impl Fn(Field) -> Option<String>) -> Option<Self> {
        let issuer = record.required("issuer", issuer_name);
        let client_id = record.required("client_id", Field::text);
        let client_secret = record.optional("client_secret", Secret::read);
        let scopes = record.optional("scopes", |field| {
            field.stated_items().map(Field::text).collect::<Option<Vec<_>>>()
        });
        let mut scopes = scopes.unwrap_or_else(|| vec!["profile".into(), "email".into()]);
        scopes.retain(|scope| scope != "openid");
        Some(Self { issuer: issuer?, client_id: client_id?, client_secret, scopes })
    }
}
