//! Renewing the TLS certificate of a running server.

use std::fs;
use std::os::unix::fs::symlink;

use reqwest::{Certificate, Method};

use crate::support::{Client, Server, Site, eventually};

const FLAGS: [&str; 4] = ["--tls-cert", "tls/tls.crt", "--tls-key", "tls/tls.key"];
const KEPT: &str = "the last good certificate stays";

struct Pair {
    certificate: String,
    key: String,
}

impl Pair {
    fn new() -> Self {
        let made = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
        Self { certificate: made.cert.pem(), key: made.signing_key.serialize_pem() }
    }

    fn write(&self, site: &Site, folder: &str) {
        site.write(&format!("{folder}/tls.crt"), &self.certificate);
        site.write(&format!("{folder}/tls.key"), &self.key);
    }

    async fn is_served_by(&self, server: &Server<'_>) -> bool {
        let root = Certificate::from_pem(self.certificate.as_bytes()).unwrap();
        let client = Client::trusting(&server.url, vec![root]);
        client.request(Method::GET, "/healthz").send().await.is_ok()
    }
}

#[tokio::test]
async fn a_pair_that_kubernetes_swaps_in_is_served() {
    let (site, old, new) = (Site::with_network(), Pair::new(), Pair::new());
    old.write(&site, "tls/..old");
    symlink("..old", site.path("tls/..data")).unwrap();
    symlink("..data/tls.crt", site.path("tls/tls.crt")).unwrap();
    symlink("..data/tls.key", site.path("tls/tls.key")).unwrap();
    let server = site.serve_with(&FLAGS).await;
    assert!(old.is_served_by(&server).await && !new.is_served_by(&server).await);

    new.write(&site, "tls/..new");
    symlink("..new", site.path("tls/..data_tmp")).unwrap();
    fs::rename(site.path("tls/..data_tmp"), site.path("tls/..data")).unwrap();

    eventually("the new pair is served", async || new.is_served_by(&server).await).await;
}

#[tokio::test]
async fn a_broken_pair_is_logged_once_and_the_old_one_stays_until_it_is_mended() {
    let (site, old, new) = (Site::with_network(), Pair::new(), Pair::new());
    old.write(&site, "tls");
    let mut server = site.serve_with(&FLAGS).await;
    let (certificate, key) = (site.path("tls/tls.crt"), site.path("tls/tls.key"));

    fs::write(&certificate, &new.certificate[..200]).unwrap();
    server.wait_for_log("cannot read PEM certificates").await;
    assert!(old.is_served_by(&server).await);
    fs::write(&certificate, &new.certificate).unwrap();
    server.wait_for_log("is not a certificate for the key").await;
    assert!(old.is_served_by(&server).await);
    fs::remove_file(&key).unwrap();
    server.wait_for_log("cannot read tls/tls.key").await;
    assert!(old.is_served_by(&server).await);
    fs::write(&key, &new.key[..100]).unwrap();
    server.wait_for_log("cannot read a PEM private key").await;
    assert!(old.is_served_by(&server).await);

    fs::write(&key, &new.key).unwrap();
    eventually("the new pair is served", async || new.is_served_by(&server).await).await;
    let log = server.stop().await;
    assert_eq!(log.matches(KEPT).count(), 4, "{log}");
    assert!(!log.contains(&new.key[30..60]), "{log}");
}
