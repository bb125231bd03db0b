//! HTTP clients for servers that have a private CA or demand a client certificate.

use std::time::Duration;

use moka::future::Cache;
use reqwest::{Certificate, Client, Identity};
use secrecy::ExposeSecret;

use super::{http, secret};
use crate::policy::ClientTls;

const UNUSED_CLIENT_LIFETIME: Duration = Duration::from_secs(3600);

#[derive(Clone)]
pub struct Clients {
    usual: Client,
    /// By the digest of the certificates, so a renewed one gets a new client.
    special: Cache<String, Client>,
}

impl Clients {
    pub fn new(usual: Client) -> Self {
        Self { usual, special: Cache::builder().time_to_idle(UNUSED_CLIENT_LIFETIME).build() }
    }

    pub async fn get(&self, tls: &ClientTls) -> Result<Client, String> {
        let (mut roots, mut identity) = (String::new(), String::new());
        if let Some(kept) = &tls.roots {
            roots += secret::reveal(kept).await?.expose_secret();
        }
        for kept in tls.identity.iter().flatten() {
            identity += secret::reveal(kept).await?.expose_secret();
            identity += "\n";
        }
        self.with_pem(&roots, &identity).await
    }

    /// Either may be empty. `identity` has a certificate and its key.
    pub(super) async fn with_pem(&self, roots: &str, identity: &str) -> Result<Client, String> {
        if roots.is_empty() && identity.is_empty() {
            return Ok(self.usual.clone());
        }
        let id = crate::digest::of(format!("{roots}\0{identity}"));
        // The library's own message may quote a line of the key.
        let client = self.special.optionally_get_with(id, async { build(roots, identity) }).await;
        client
            .ok_or("a certificate or the private key is not valid PEM, or they do not match".into())
    }
}

fn build(roots: &str, identity: &str) -> Option<Client> {
    let mut builder = http::builder();
    if !roots.is_empty() {
        let roots = Certificate::from_pem_bundle(roots.as_bytes()).ok();
        builder = builder.tls_certs_only(roots.filter(|roots| !roots.is_empty())?);
    } else {
        builder = builder.tls_certs_merge(super::trust::certificates());
    }
    if !identity.is_empty() {
        builder = builder.identity(Identity::from_pem(identity.as_bytes()).ok()?);
    }
    builder.build().ok()
}
