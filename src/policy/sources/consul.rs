//! A state in Consul, in the words of Terraform's `consul` backend.

use url::Url;

use super::{ClientTls, pasted};
use crate::policy::syntax::{Field, Record, Secret, UrlRule};

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct ConsulSource {
    pub address: Url,
    /// The key of the chosen workspace.
    pub path: String,
    pub datacenter: Option<String>,
    pub token: Option<Secret>,
    /// A user, a colon and a password.
    pub http_auth: Option<Secret>,
    pub tls: ClientTls,
}

impl ConsulSource {
    pub(super) fn read(record: &mut Record) -> Option<Self> {
        pasted::CONSUL.settle(record);
        let scheme =
            record.optional("scheme", |field| field.choice(&["http", "https"])).unwrap_or("http");
        let origin = |text: &str| {
            UrlRule::ANY_ORIGIN
                .judge(&if text.contains("://") {
                    text.to_owned()
                } else {
                    format!("{scheme}://{text}")
                })
                .ok()
        };
        let address = record.required("address", |field| {
            field.parsed("a host and port, such as consul.acme.example:8501", origin)
        });
        let path = record.required("path", |field| {
            field.text_where("a key with no empty, `.` or `..` part", |text| {
                text.trim_end_matches('/').split('/').all(super::is_segment)
            })
        });
        let workspace = super::workspace(record);
        Some(Self {
            datacenter: record.optional("datacenter", Field::text),
            token: record.optional("access_token", Secret::read),
            http_auth: record.optional("http_auth", Secret::read),
            tls: ClientTls::read(record, ["ca_file", "cert_file", "key_file"], Secret::at_path),
            path: super::places::consul_key(&path?, workspace.as_deref()),
            address: address?,
        })
    }
}
