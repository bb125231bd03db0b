//! A state behind a URL, in the words of Terraform's `http` backend.

use percent_encoding::percent_decode_str;
use url::{Position, Url};

use crate::policy::syntax::{Field, Record, Secret, UrlRule};

/// Outcrop neither writes nor locks. These are accepted so that a backend block can be copied.
pub const IGNORED_HTTP_KEYS: [&str; 8] = [
    "update_method",
    "lock_address",
    "lock_method",
    "unlock_address",
    "unlock_method",
    "retry_max",
    "retry_wait_min",
    "retry_wait_max",
];

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct HttpSource {
    pub address: Url,
    pub username: Option<String>,
    pub password: Option<Secret>,
    pub headers: Vec<(String, Secret)>,
    pub tls: ClientTls,
    /// What the address says, if it is that of a GitLab-managed state.
    pub gitlab: Option<GitLabState>,
    pub gitlab_lock: bool,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct ClientTls {
    /// Root certificates that replace the system's.
    pub roots: Option<Secret>,
    /// A certificate and its private key.
    pub identity: Option<[Secret; 2]>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct GitLabState {
    pub graphql: Url,
    /// A number, or a full path.
    pub project: String,
    pub name: String,
}

impl HttpSource {
    pub(super) fn read(record: &mut Record) -> Option<Self> {
        let address = record.required("address", |field| field.url(UrlRule::ANY));
        let username = record.optional("username", Field::text);
        let password = record.optional("password", |field| match username {
            Some(_) => Secret::read(field),
            None => field.fail("`password` needs a `username`"),
        });
        let header = |field: Field| {
            let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"-_".contains(&byte);
            match !field.key.is_empty() && field.key.bytes().all(is_plain) {
                true => Some((field.key.to_owned(), Secret::read(field)?)),
                false => field.must_be("a header's name"),
            }
        };
        let headers = record.entries("headers").into_iter().filter_map(header).collect();
        let tls = ClientTls::read(
            record,
            ["client_ca_certificate_pem", "client_certificate_pem", "client_private_key_pem"],
            Secret::read,
        );
        let gitlab_lock = record.optional("gitlab_lock", Field::flag).unwrap_or(true);
        super::pasted::HTTP.settle(record);
        for key in IGNORED_HTTP_KEYS {
            record.optional(key, Field::text);
        }
        let address = address?;
        let gitlab = GitLabState::at(&address);
        Some(Self { address, username, password, headers, tls, gitlab, gitlab_lock })
    }

    /// A query can tell two states apart, but can also hold a secret.
    pub fn location(&self) -> String {
        super::places::http_place(&self.address)
    }
}

impl ClientTls {
    pub(super) fn read(
        record: &mut Record,
        [roots, certificate, key]: [&'static str; 3],
        read: fn(Field) -> Option<Secret>,
    ) -> Self {
        let roots = record.optional(roots, read);
        let given = [certificate, key].map(|key| record.get(key).map(|field| (field, read(field))));
        let identity = match given {
            [None, None] => None,
            [Some((_, certificate)), Some((_, key))] => certificate.zip(key).map(Into::into),
            [Some((lone, _)), None] | [None, Some((lone, _))] => {
                lone.fail(format!("give both `{certificate}` and `{key}`"))
            }
        };
        Self { roots, identity }
    }
}

impl GitLabState {
    fn at(address: &Url) -> Option<Self> {
        let (root, rest) = address[..Position::AfterPath].split_once("/api/v4/projects/")?;
        let (project, name) = rest.trim_end_matches('/').split_once("/terraform/state/")?;
        let decoded = |text: &str| {
            let plain = percent_decode_str(text).decode_utf8().ok()?;
            (!text.contains('/')).then(|| plain.into_owned())
        };
        Some(Self {
            graphql: format!("{root}/api/graphql").parse().ok()?,
            project: decoded(project)?,
            name: decoded(name)?,
        })
    }
}
