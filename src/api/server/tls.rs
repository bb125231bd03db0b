//! The server's certificate.

use std::path::Path;

use anyhow::Context;
use rustls::ServerConfig;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};

pub fn load(certificate: &Path, key: &Path) -> anyhow::Result<ServerConfig> {
    let chain = CertificateDer::pem_file_iter(certificate)
        .and_then(Iterator::collect)
        .with_context(|| format!("cannot read PEM certificates from {}", certificate.display()))?;
    // Without the parser's message, which can quote the key.
    let private = PrivateKeyDer::from_pem_file(key).ok();
    let private =
        private.with_context(|| format!("cannot read a PEM private key from {}", key.display()))?;
    ServerConfig::builder_with_provider(rustls::crypto::aws_lc_rs::default_provider().into())
        .with_safe_default_protocol_versions()?
        .with_no_client_auth()
        .with_single_cert(chain, private)
        .with_context(|| {
            format!("{} is not a certificate for the key {}", certificate.display(), key.display())
        })
}
