//! Runs the flow. Each folder here is a part that owns its state and locks; `Broker` only wires,
//! starts and stops them. All work is level-triggered: an event only hurries what a timer does anyway.

mod activation;
mod base;
mod cluster;
mod config;
mod events;
mod following;
mod metrics;
mod mirrors;
pub mod operator;
mod outside;
pub mod previews;
mod producers;
pub mod reads;
mod refusal;
pub mod rollouts;
mod settings;
#[cfg(test)]
mod simulation;
mod tasks;
mod triggers;
mod upkeep;
mod wakeups;

use std::sync::Arc;
use std::time::Duration;

pub use config::Session;
pub use reads::{Freshness, Query, Reading, Rendered};
pub use refusal::Refusal;
pub use settings::Settings;

use self::activation::Activation;
use self::base::Base;
use self::cluster::Cluster;
use self::config::{Config, Enroller, PolicyFolder, Queues};
use self::following::Following;
use self::metrics::Metrics;
use self::mirrors::Mirrors;
use self::operator::{Operations, Sessions};
use self::outside::Outside;
use self::previews::Previews;
use self::producers::{Checks, Heads, Polling};
use self::reads::Reads;
use self::rollouts::Rollouts;
use self::tasks::Tasks;
use self::triggers::Triggers;
use crate::fetch::{Fetcher, Screener};
use crate::store::Store;

/// Longer than a trigger's time-out, so that a delivery in flight is recorded and not repeated.
const SHUTDOWN_GRACE: Duration = Duration::from_secs(20);

pub struct Broker {
    pub config: Arc<Config>,
    pub policy_folder: Arc<PolicyFolder>,
    pub reads: Arc<Reads>,
    pub rollouts: Arc<Rollouts>,
    pub previews: Arc<Previews>,
    pub operations: Operations,
    pub sessions: Arc<Sessions>,
    pub metrics: Arc<Metrics>,
    cluster: Arc<Cluster>,
    heads: Arc<Heads>,
    store: Arc<Store>,
    tasks: Tasks,
}

impl Broker {
    pub async fn start(settings: Settings) -> anyhow::Result<Arc<Self>> {
        let outside = Outside::real(&settings)?;
        Self::start_with(settings, outside).await
    }

    async fn start_with(settings: Settings, outside: Outside) -> anyhow::Result<Arc<Self>> {
        let (policy_folder, first_policy) = PolicyFolder::open(settings.policies).await?;
        let base = Base::new(Store::open(&settings.database).await?, settings.poll_interval);
        let Outside { sources, mirrors, endpoints, aws, http } = outside;
        let screener =
            Screener::new(aws.clone(), http.clone(), settings.max_state_bytes, settings.work_bytes);
        let fetcher = Arc::new(Fetcher { sources, screener });

        let cluster = Cluster::new(&base);
        let heads = Heads::load(&base).await?;
        let checks = Checks::new(&base, heads.clone(), fetcher.clone());
        let polling = Polling::new(&base, checks.clone(), cluster.clone());
        let config = Config::new(http.clone(), base.store.clone());
        let enroller = Enroller::load(
            &base,
            config.clone(),
            heads.clone(),
            polling.clone(),
            fetcher,
            cluster.clone(),
        )
        .await?;
        let queues = Queues::new(&base, config.clone(), aws);
        let mirrors = Mirrors::new(&base, config.clone(), cluster.clone(), mirrors);
        let rollouts = Rollouts::new(&base, config.clone(), heads.clone());
        let triggers = Triggers::new(
            &base,
            config.clone(),
            heads.clone(),
            rollouts.clone(),
            cluster.clone(),
            endpoints,
        );
        let previews = Previews::new(&base, config.clone(), heads.clone(), rollouts.clone());
        let reads =
            Reads::new(&base, config.clone(), heads.clone(), checks.clone(), previews.clone());
        let sessions = Sessions::new(&base, config.clone(), cluster.clone(), http);

        let activation = Arc::new(Activation {
            installation: settings.installation,
            cluster: cluster.clone(),
            events: base.events.clone(),
            enroller: enroller.clone(),
            queues: queues.clone(),
            heads: heads.clone(),
            mirrors: mirrors.clone(),
            triggers: triggers.clone(),
        });
        activation.activate(first_policy).await;

        let Base { store, events, wakeups, metrics, tasks, .. } = base;
        tasks.supervise("policy", (activation, policy_folder.clone()), Activation::follow_folder);
        tasks.supervise("keys", config.clone(), Config::keep_keys_fresh);
        tasks.supervise("clearing", enroller.clone(), Enroller::keep_clearing);
        tasks.supervise("purges", mirrors.clone(), Mirrors::watch_purges);
        tasks.supervise("mirror_health", mirrors.clone(), Mirrors::watch_health);
        tasks.supervise("lateness", rollouts.clone(), Rollouts::watch_lateness);
        tasks.supervise("previews", previews.clone(), Previews::keep_sweeping);
        tasks.supervise("answers", reads.clone(), Reads::keep_sweeping);
        tasks.supervise("readers", reads.clone(), Reads::keep_saving_readers);
        tasks.supervise("sessions", sessions.clone(), Sessions::watch_operators);
        tasks.supervise("scrub", store.clone(), upkeep::keep_scrubbing);
        let retention = upkeep::Retention {
            events: settings.event_retention,
            releases: settings.release_retention,
        };
        tasks.supervise("tidy", (store.clone(), retention), upkeep::keep_tidying);
        if store.is_shared() {
            let following = Arc::new(Following {
                config: config.clone(),
                enroller: enroller.clone(),
                heads: heads.clone(),
                wakeups: wakeups.clone(),
            });
            // The seat's locks are kept until deliveries in flight have ended.
            tasks.supervise_past_the_stop("seat", (cluster.clone(), following), Cluster::keep_seat);
        }

        let operations = Operations {
            config: config.clone(),
            policy_folder: policy_folder.clone(),
            reads: reads.clone(),
            rollouts: rollouts.clone(),
            cluster: cluster.clone(),
            store: store.clone(),
            metrics: metrics.clone(),
            enroller,
            queues,
            heads: heads.clone(),
            checks,
            polling,
            mirrors,
            triggers,
            events,
            wakeups,
        };
        Ok(Arc::new(Self {
            heads,
            config,
            policy_folder,
            reads,
            rollouts,
            previews,
            operations,
            sessions,
            metrics,
            cluster,
            store,
            tasks,
        }))
    }

    pub async fn is_ready(&self) -> bool {
        !self.tasks.is_stopping()
            && !self.cluster.is_superseded()
            && self.store.ping().await.is_ok()
    }

    pub async fn stop(&self) {
        let finished = async {
            self.tasks.stop().await;
            if let Err(error) = self.heads.commit_seen_secrets().await {
                tracing::error!(%error, "a withdrawal could not be stored; the next check repeats it");
            }
            self.store.close().await;
        };
        if tokio::time::timeout(SHUTDOWN_GRACE, finished).await.is_err() {
            tracing::warn!("stopping with work unfinished; the next start takes it up");
        }
    }
}
