//! Runs the flow: checks sources, keeps current releases in memory, and schedules mirrors and
//! triggers. All of its work is level-triggered: an event only hurries what a timer does anyway.

mod active;
mod alerting;
mod announcing;
mod answers;
pub mod assessing;
mod check;
mod committing;
mod decrypting;
pub mod deliveries;
mod discovering;
pub mod doctor;
mod enrolling;
pub mod explaining;
mod graphing;
pub mod keyring;
mod leases;
mod listening;
mod metrics;
mod mirror_aim;
mod mirror_reports;
mod mirroring;
pub mod operating;
pub mod policy_folder;
mod polling;
mod producer;
pub mod purging;
mod readers;
mod reading;
pub mod refreshing;
mod refusal;
mod reload;
mod replicating;
pub mod scanning;
pub mod signing_in;
mod state_reader;
pub mod status;
pub mod surveying;
mod triggering;
mod upkeep;
mod worker;

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use arc_swap::ArcSwap;
use parking_lot::Mutex;
use tokio::sync::{Notify, Semaphore};
use tokio_util::sync::{CancellationToken, DropGuard};
use tokio_util::task::TaskTracker;

pub use active::Session;
pub use answers::Rendered;
pub use metrics::Metrics;
pub use reading::{Freshness, Query, Reading};
pub use refusal::Refusal;

use crate::connect::aws::Aws;
use crate::mirror::Pacers;
use crate::source::Sources;
use crate::store::Store;

/// Bounds the memory that parsing takes.
const CONCURRENT_PARSES: usize = 32;
/// Longer than a trigger's time-out, so that a delivery in flight is recorded and not repeated.
const SHUTDOWN_GRACE: Duration = Duration::from_secs(20);

pub struct Settings {
    pub policies: PathBuf,
    pub database: String,
    pub installation: String,
    pub poll_interval: Duration,
    pub max_state_bytes: u64,
    pub ssm_writes_per_second: u32,
    pub event_retention: Duration,
    pub release_retention: Option<Duration>,
}

pub struct Broker {
    pub metrics: Metrics,
    settings: Settings,
    store: Store,
    sources: Sources,
    aws: Aws,
    http: reqwest::Client,
    providers: crate::auth::oidc::Directory,
    pacers: Pacers,
    active: ArcSwap<active::Active>,
    /// Also those that have left the policy, whose history goes on if they return.
    producers: Mutex<HashMap<String, Arc<producer::Tracked>>>,
    mirrors: worker::Workers<mirror_reports::MirrorState>,
    triggers: worker::Workers<triggering::TriggerState>,
    enrolment: tokio::sync::Mutex<enrolling::Enrolment>,
    listeners: listening::Listeners,
    answers: answers::Answers,
    lanes: polling::Lanes,
    leases: leases::Leases,
    replica: replicating::Replica,
    parses: Semaphore,
    keyring: keyring::Keyring,
    encrypted_room: decrypting::Room,
    reload_now: Notify,
    /// Why the policy folder, as it is now, is not in use.
    rejected_policy: Mutex<Vec<String>>,
    /// Requests arrive on threads that have runtimes of their own; their checks run on this one.
    runtime: tokio::runtime::Handle,
    tasks: TaskTracker,
    stopping: CancellationToken,
}

impl Broker {
    pub async fn start(settings: Settings) -> anyhow::Result<Arc<Self>> {
        let files = policy_folder::read(&settings.policies);
        let policy = reload::validate(&settings.policies, &files).await;
        let policy = policy
            .map_err(|errors| anyhow::anyhow!("the policy is invalid:\n{}", errors.join("\n")))?;
        let store = Store::open(&settings.database).await?;
        let heads = store.heads().await?.into_iter();
        let (aws, http) =
            (Aws::new(), crate::connect::http::client().context("cannot set up TLS")?);
        let broker = Arc::new(Self {
            metrics: Metrics::new(),
            enrolment: enrolling::Enrolment::new(store.bindings().await?).into(),
            listeners: listening::Listeners::default(),
            leases: leases::Leases::new(!store.is_shared()),
            replica: replicating::Replica::default(),
            store,
            sources: Sources::new(aws.clone(), http.clone(), settings.max_state_bytes),
            pacers: Pacers::new(settings.ssm_writes_per_second),
            active: ArcSwap::from_pointee(active::Active::empty(&http)),
            producers: Mutex::new(
                heads.map(|(name, head)| (name, producer::Tracked::new(head))).collect(),
            ),
            mirrors: worker::Workers::default(),
            triggers: worker::Workers::default(),
            answers: answers::Answers::default(),
            lanes: polling::Lanes::default(),
            parses: Semaphore::new(CONCURRENT_PARSES),
            keyring: keyring::Keyring::new(aws.clone()),
            encrypted_room: decrypting::Room::default(),
            reload_now: Notify::new(),
            rejected_policy: Mutex::default(),
            runtime: tokio::runtime::Handle::current(),
            tasks: TaskTracker::new(),
            stopping: CancellationToken::new(),
            settings,
            aws,
            http,
            providers: Default::default(),
        });
        broker.activate(policy, &files).await;
        broker.spawn(broker.clone().watch_policies(files));
        broker.spawn(broker.clone().refresh_keys());
        broker.spawn(broker.clone().keep_house());
        broker.spawn(broker.clone().watch_purges());
        broker.spawn(broker.clone().watch_sessions());
        if broker.store.is_shared() {
            // Outlives `stop`, so that the locks are kept until deliveries in flight have ended.
            broker.runtime.spawn(broker.clone().keep_seat());
        }
        Ok(broker)
    }

    pub async fn is_ready(&self) -> bool {
        !self.stopping.is_cancelled()
            && !self.replica.is_superseded()
            && self.store.ping().await.is_ok()
    }

    pub async fn stop(&self) {
        self.stopping.cancel();
        self.tasks.close();
        let finished = async {
            self.tasks.wait().await;
            self.store.close().await;
        };
        if tokio::time::timeout(SHUTDOWN_GRACE, finished).await.is_err() {
            tracing::warn!("stopping with work unfinished; the next start takes it up");
        }
    }

    /// Runs work until the guard is dropped, or the broker stops.
    fn spawn_until_dropped(&self, work: impl Future<Output = ()> + Send + 'static) -> DropGuard {
        let token = self.stopping.child_token();
        self.tasks.spawn_on(token.clone().run_until_cancelled_owned(work), &self.runtime);
        token.drop_guard()
    }

    /// Runs work that may be dropped at any point when the broker stops.
    fn spawn(&self, work: impl Future<Output = ()> + Send + 'static) {
        self.tasks.spawn_on(self.stopping.clone().run_until_cancelled_owned(work), &self.runtime);
    }
}
