//! One installation: its folder, its broker, and a caller who is consumer, producer and operator.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use serde_json::{Value, json};
use tempfile::TempDir;

use super::clock;
use super::world::{World, state};
use crate::auth::signing::{Signer, generate_pem};
use crate::broker::operator::status::{ProducerStatus, Status};
use crate::broker::{Broker, Freshness, Query, Refusal, Session, Settings};
use crate::store::Store;

pub const POLL_SECONDS: f64 = 30.0;
const ISSUER: &str = "https://issuer.example.com";

static SIGNER: LazyLock<Signer> =
    LazyLock::new(|| Signer::from_pem(generate_pem().unwrap().as_bytes()).unwrap());
static TOKEN: LazyLock<String> = LazyLock::new(|| {
    let claims = serde_json::from_value(json!({"sub": "tester"})).unwrap();
    SIGNER.sign(ISSUER, "outcrop", Duration::from_secs(12 * 3600), claims).unwrap()
});

/// The consumer `app` reads every producer, and has a mirror and a trigger. `settings` are those
/// of the producer `network`.
pub fn policy(mut settings: Value) -> Value {
    let tester = json!([{"issuer": "ci", "claims": {"sub": "tester"}}]);
    settings["source"] = source("network");
    settings["identities"] = tester.clone();
    json!({
        "issuers": {"ci": {"url": ISSUER, "audience": "outcrop", "jwks_file": "../keys.json"}},
        "producers": {"network": settings},
        "consumers": {"app": {
            "identities": tester,
            "reads": {"*": ["*"]},
            "mirrors": [{"ssm": {"prefix": "/app"}}],
            "triggers": [{"name": "plan", "gitlab": {"project": "acme/app", "ref": "main", "token": {"file": "../token"}}}],
        }},
        "operators": {"platform": {"identities": tester}},
    })
}

pub fn source(key: &str) -> Value {
    json!({"s3": {"bucket": "states", "key": key, "region": "eu-west-1"}})
}

pub struct Site {
    pub world: Arc<World>,
    folder: TempDir,
}

impl Site {
    pub fn new(policy: &Value) -> Self {
        let site = Self { world: Arc::default(), folder: TempDir::new().unwrap() };
        std::fs::create_dir(site.path("policies")).unwrap();
        std::fs::write(site.path("keys.json"), SIGNER.jwks().unwrap()).unwrap();
        std::fs::write(site.path("token"), "a-trigger-token").unwrap();
        site.write_policy(policy);
        site
    }

    /// A site whose one state has been released, and its server, which has just polled.
    pub async fn running(settings: Value, outputs: &[(&str, &str)]) -> (Self, Server) {
        let site = Self::new(&policy(settings));
        site.world.write("network", &state(1, outputs));
        let server = site.start().await;
        clock::pass(5.0).await;
        (site, server)
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn database(&self) -> String {
        format!("sqlite://{}", self.path("outcrop.db").display())
    }

    /// Gives the digest that the policy will have.
    pub fn write_policy(&self, policy: &Value) -> String {
        std::fs::write(self.path("next"), policy.to_string()).unwrap();
        std::fs::rename(self.path("next"), self.path("policies/policy.yaml")).unwrap();
        crate::digest::of(policy.to_string())
    }

    /// An earlier server must have stopped, and been dropped.
    pub async fn start(&self) -> Server {
        let settings = Settings {
            policies: self.path("policies"),
            database: self.database(),
            installation: "test".into(),
            poll_interval: Duration::from_secs_f64(POLL_SECONDS),
            max_state_bytes: crate::state::DEFAULT_MAX_BYTES,
            work_bytes: crate::fetch::DEFAULT_WORK_BYTES,
            release_retention: None,
            ssm_writes_per_second: 3,
            event_retention: Duration::from_secs(90 * 24 * 3600),
        };
        clock::stand_still();
        let broker = Broker::start_with(settings, self.world.outside()).await.unwrap();
        clock::stand_while(&broker.store, Store::is_busy);
        Server(broker)
    }
}

#[derive(Clone)]
pub struct Server(pub Arc<Broker>);

/// The shared outputs of a read.
pub type Values = BTreeMap<String, String>;

impl Server {
    pub async fn session(&self) -> Session {
        self.0.config.authenticate(&TOKEN).await.unwrap()
    }

    /// With the number of the release.
    pub async fn ask(&self, producer: &str, query: Query) -> Result<(u64, Values), Refusal> {
        let reading = self.0.reads.read(&self.session().await, producer, None, query).await?;
        let view = reading.view();
        self.0.reads.note_read(&reading, &view.names()).await?;
        let values = view
            .shared
            .iter()
            .map(|(name, output)| (name.to_string(), output.as_string().unwrap()));
        Ok((reading.number, values.collect()))
    }

    pub async fn read(&self) -> Result<Values, Refusal> {
        Ok(self.ask("network", Query::fresh()).await?.1)
    }

    /// The last release, however its check goes.
    pub async fn read_stale(&self, release: Option<u64>) -> Values {
        self.ask("network", Query { allow_stale: true, release, ..Query::fresh() }).await.unwrap().1
    }

    pub async fn refresh(&self) -> Freshness {
        self.0.reads.refresh(&self.session().await, "network").await.unwrap().freshness
    }

    /// Of the hold that there is.
    pub async fn approve(&self) -> Result<(), Refusal> {
        let (hold, session) = (self.network().await.hold.unwrap(), self.session().await);
        self.0.operations.operator(&session)?.approve("network", &hold.id).await.map(drop)
    }

    pub async fn status(&self) -> Status {
        self.0.operations.operator(&self.session().await).unwrap().status(None).await.unwrap()
    }

    pub async fn network(&self) -> ProducerStatus {
        self.status().await.producers.into_iter().find(|one| one.name == "network").unwrap()
    }

    pub async fn stop(self) {
        self.0.stop().await;
    }
}
