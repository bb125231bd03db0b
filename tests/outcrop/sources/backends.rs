//! How the shared suite writes, locks and denies a state on each backend.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};
use sqlx::{Connection, PgConnection};

use super::secret;
use crate::support::{Azurite, Fault, Gcs, Moto, Postgres, Relay, Site, StateHost};

pub trait Backend: Sized {
    /// Whether it can tell that a state is unchanged without sending it.
    const HAS_VERSIONS: bool = true;
    const SHOWS_LOCKS: bool = true;

    /// The backend with no state yet, and the source that reads it.
    async fn start(site: &Site) -> (Self, Value);
    async fn write(&self, state: String);
    async fn set_locked(&mut self, locked: bool);
    /// What Outcrop reaches the backend through.
    fn relay(&self) -> Option<&Relay>;

    fn deny(&self, site: &Site) {
        secret(site, "credential", &BASE64_STANDARD.encode("revoked"));
    }

    fn certificate(&self) -> Option<String> {
        None
    }
}

fn lock_document() -> String {
    json!({"ID": "lock-1", "Operation": "OperationTypeApply", "Created": jiff::Timestamp::now()})
        .to_string()
}

pub struct Local(PathBuf);

impl Backend for Local {
    async fn start(site: &Site) -> (Self, Value) {
        let path = site.path("network.tfstate");
        (Self(path.clone()), json!({"local": {"path": path}}))
    }

    async fn write(&self, state: String) {
        fs::write(&self.0, state).unwrap();
    }

    async fn set_locked(&mut self, locked: bool) {
        let path = self.0.with_file_name(".network.tfstate.lock.info");
        if locked { fs::write(path, lock_document()) } else { fs::remove_file(path) }.unwrap();
    }

    fn relay(&self) -> Option<&Relay> {
        None
    }

    fn deny(&self, _: &Site) {
        fs::set_permissions(&self.0, Permissions::from_mode(0o000)).unwrap();
    }
}

pub struct S3(Moto, Relay);

impl Backend for S3 {
    async fn start(_: &Site) -> (Self, Value) {
        let moto = Moto::start().await;
        let relay = Relay::before(&moto.url);
        let mut source = moto.producer("network", json!({}))["source"].take();
        source["s3"]["endpoints"]["s3"] = json!(relay.url("http"));
        (Self(moto, relay), source)
    }

    async fn write(&self, state: String) {
        self.0.put("network", state).await;
    }

    async fn set_locked(&mut self, locked: bool) {
        if locked {
            return self.0.put("network.tflock", lock_document()).await;
        }
        self.0.s3.delete_object().bucket(Moto::BUCKET).key("network.tflock").send().await.unwrap();
    }

    fn relay(&self) -> Option<&Relay> {
        Some(&self.1)
    }

    fn deny(&self, _: &Site) {
        self.1.set(Fault::Http403);
    }
}

pub struct Azure {
    azurite: Azurite,
    relay: Relay,
    /// The lock document, in base64.
    lock: Option<String>,
}

const LEASE: &str = "7d1f0c52-0000-4000-8000-000000000001";

impl Backend for Azure {
    async fn start(site: &Site) -> (Self, Value) {
        let azurite = Azurite::start().await;
        let relay = Relay::before(&azurite.url);
        let key = json!({"access_key": secret(site, "credential", &Azurite::access_key())});
        let source = Azurite::source(&relay.url("https"), "network", key);
        (Self { azurite, relay, lock: None }, source)
    }

    async fn write(&self, state: String) {
        let lease = self.lock.is_some().then_some(("x-ms-lease-id", LEASE));
        // Terraform keeps the blob's metadata when it writes.
        let kept = self.lock.as_deref().map(|document| ("x-ms-meta-terraformlockid", document));
        self.azurite.put("/network", &Vec::from_iter(lease.into_iter().chain(kept)), state).await;
    }

    async fn set_locked(&mut self, locked: bool) {
        let acquire = [
            ("x-ms-lease-action", "acquire"),
            ("x-ms-lease-duration", "-1"),
            ("x-ms-proposed-lease-id", LEASE),
        ];
        let release = [("x-ms-lease-action", "release"), ("x-ms-lease-id", LEASE)];
        let headers = if locked { &acquire[..] } else { &release };
        self.azurite.put("/network?comp=lease", headers, String::new()).await;
        self.lock = locked.then(|| BASE64_STANDARD.encode(lock_document()));
        if let Some(document) = &self.lock {
            let headers = [("x-ms-lease-id", LEASE), ("x-ms-meta-terraformlockid", document)];
            self.azurite.put("/network?comp=metadata", &headers, String::new()).await;
        }
    }

    fn relay(&self) -> Option<&Relay> {
        Some(&self.relay)
    }

    fn certificate(&self) -> Option<String> {
        Some(self.azurite.certificate())
    }
}

pub struct Google(Gcs, Relay);

impl Backend for Google {
    async fn start(site: &Site) -> (Self, Value) {
        let gcs = Gcs::start().await;
        let relay = Relay::before(&gcs.url);
        let token = json!({"access_token": secret(site, "credential", StateHost::TOKEN)});
        let source = Gcs::source(&relay.url("http"), "network", token);
        (Self(gcs, relay), source)
    }

    async fn write(&self, state: String) {
        self.0.put("network/default.tfstate", state).await;
    }

    async fn set_locked(&mut self, locked: bool) {
        match locked {
            true => self.0.put("network/default.tflock", lock_document()).await,
            false => self.0.delete("network/default.tflock").await,
        }
    }

    fn relay(&self) -> Option<&Relay> {
        Some(&self.1)
    }

    fn deny(&self, _: &Site) {
        self.1.set(Fault::Http403);
    }
}

pub struct Http<const GITLAB: bool>(StateHost, Relay);

impl<const GITLAB: bool> Backend for Http<GITLAB> {
    const HAS_VERSIONS: bool = GITLAB;
    const SHOWS_LOCKS: bool = GITLAB;

    async fn start(site: &Site) -> (Self, Value) {
        let host = StateHost::http();
        let relay = Relay::before(&host.server.url);
        let address = relay.url("http") + if GITLAB { StateHost::GITLAB_PATH } else { "/network" };
        (Self(host, relay), super::http::source(site, &address))
    }

    async fn write(&self, state: String) {
        self.0.hosted().write(state);
    }

    async fn set_locked(&mut self, locked: bool) {
        let mut hosted = self.0.hosted();
        (hosted.locked, hosted.run) = (locked, locked.then_some("applying"));
        assert!(self.0.server.requests().iter().all(|request| request.method == "GET"));
    }

    fn relay(&self) -> Option<&Relay> {
        Some(&self.1)
    }
}

pub struct Pg {
    postgres: Postgres,
    relay: Relay,
    locker: PgConnection,
}

impl Backend for Pg {
    async fn start(site: &Site) -> (Self, Value) {
        let postgres = super::pg::with_table();
        let relay = Relay::before(&postgres.url());
        let locker = PgConnection::connect(&postgres.url()).await.unwrap();
        let source = json!({"pg": {"conn_str": secret(site, "credential", &super::pg::reader_url(relay.port))}});
        (Self { postgres, relay, locker }, source)
    }

    async fn write(&self, state: String) {
        super::pg::write(&self.postgres, "default", &state).await;
    }

    async fn set_locked(&mut self, locked: bool) {
        let sql = match locked {
            true => "SELECT pg_try_advisory_lock(id) FROM terraform_remote_state.states",
            false => "SELECT pg_advisory_unlock(id) FROM terraform_remote_state.states",
        };
        assert!(sqlx::query_scalar::<_, bool>(sql).fetch_one(&mut self.locker).await.unwrap());
    }

    fn relay(&self) -> Option<&Relay> {
        Some(&self.relay)
    }

    fn deny(&self, _: &Site) {
        self.postgres.query("REVOKE SELECT ON terraform_remote_state.states FROM outcrop");
    }
}

pub struct Hcp(StateHost, Relay);

impl Backend for Hcp {
    async fn start(site: &Site) -> (Self, Value) {
        let host = StateHost::hcp();
        let relay = Relay::before(&host.server.url);
        let source = super::hcp::source(site, &relay.url("http"), "prod");
        (Self(host, relay), source)
    }

    async fn write(&self, state: String) {
        self.0.hosted().write(state);
    }

    async fn set_locked(&mut self, locked: bool) {
        let mut hosted = self.0.hosted();
        (hosted.locked, hosted.run) = (locked, locked.then_some("applying"));
    }

    fn relay(&self) -> Option<&Relay> {
        Some(&self.1)
    }
}
