//! The server's certificate, which follows its files as they are renewed.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Weak};
use std::time::Duration;

use anyhow::Context;
use arc_swap::ArcSwap;
use rustls::ServerConfig;
use rustls::crypto::aws_lc_rs::default_provider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::server::{ClientHello, ResolvesServerCert};
use rustls::sign::CertifiedKey;

const LOOK_INTERVAL: Duration = Duration::from_secs(1);

pub fn load(certificate: &Path, key: &Path) -> anyhow::Result<ServerConfig> {
    let files = Files { certificate: certificate.to_owned(), key: key.to_owned() };
    let contents = files.read();
    let current = Arc::new(Current(ArcSwap::from_pointee(files.parse(&contents)?)));
    let followed = Arc::downgrade(&current);
    // On a thread of its own, since reading a volume can hang.
    let thread = std::thread::Builder::new().name("certificate".into());
    thread.spawn(move || files.follow(Changes::since(contents), &followed))?;
    let mut config = ServerConfig::builder_with_provider(default_provider().into())
        .with_safe_default_protocol_versions()?
        .with_no_client_auth()
        .with_cert_resolver(current);
    config.alpn_protocols = vec![b"http/1.1".to_vec()];
    Ok(config)
}

#[derive(Debug)]
struct Current(ArcSwap<CertifiedKey>);

impl ResolvesServerCert for Current {
    fn resolve(&self, _: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        Some(self.0.load_full())
    }
}

struct Files {
    certificate: PathBuf,
    key: PathBuf,
}

/// Each file's bytes, or why it cannot be read. Unlike times and inodes, these show every renewal.
#[derive(Clone, PartialEq)]
struct Contents {
    certificate: Result<Vec<u8>, String>,
    key: Result<Vec<u8>, String>,
}

/// Picks out each change of the files once, when they have come to rest. It waits for that because
/// the start of a chain is a valid chain too.
struct Changes {
    tried: Contents,
    previous: Contents,
}

impl Changes {
    fn since(contents: Contents) -> Self {
        Self { tried: contents.clone(), previous: contents }
    }

    fn see(&mut self, contents: Contents) -> Option<&Contents> {
        if contents != self.previous {
            self.previous = contents;
            return None;
        }
        if contents == self.tried {
            return None;
        }
        self.tried = contents;
        Some(&self.tried)
    }
}

impl Files {
    fn follow(&self, mut changes: Changes, current: &Weak<Current>) {
        while let Some(current) = current.upgrade() {
            std::thread::sleep(LOOK_INTERVAL);
            if let Some(contents) = changes.see(self.read()) {
                self.renew(contents, &current);
            }
        }
    }

    fn renew(&self, contents: &Contents, current: &Current) {
        match self.parse(contents) {
            Ok(renewed) => {
                current.0.store(Arc::new(renewed));
                tracing::info!("the TLS certificate was reloaded");
            }
            Err(error) => tracing::error!(
                error = format!("{error:#}"),
                "the TLS files cannot be used, so the last good certificate stays"
            ),
        }
    }

    fn read(&self) -> Contents {
        let read = |path: &Path| {
            std::fs::read(path).map_err(|error| format!("cannot read {}: {error}", path.display()))
        };
        Contents { certificate: read(&self.certificate), key: read(&self.key) }
    }

    fn parse(&self, contents: &Contents) -> anyhow::Result<CertifiedKey> {
        let (certificate, key) = (self.certificate.display(), self.key.display());
        let unread = |why: &String| anyhow::anyhow!("{why}");
        // Without the parser's messages, which can quote the key. One file may hold both.
        let chain = CertificateDer::pem_slice_iter(contents.certificate.as_ref().map_err(unread)?)
            .collect::<Result<Vec<_>, _>>()
            .ok()
            .filter(|chain| !chain.is_empty())
            .with_context(|| format!("cannot read PEM certificates from {certificate}"))?;
        let private = PrivateKeyDer::from_pem_slice(contents.key.as_ref().map_err(unread)?)
            .ok()
            .with_context(|| format!("cannot read a PEM private key from {key}"))?;
        CertifiedKey::from_der(chain, private, &default_provider())
            .with_context(|| format!("{certificate} is not a certificate for the key {key}"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_change_is_tried_once_and_only_at_rest() {
        let contents = |text: &str| Contents { certificate: Ok(text.into()), key: Ok(Vec::new()) };
        let mut changes = Changes::since(contents("old"));
        let looks = ["old", "half", "new", "new", "new", "new", "old", "old"];
        let tried = looks.map(|text| changes.see(contents(text)).is_some());
        assert_eq!(tried, [false, false, false, true, false, false, false, true]);
    }
}
