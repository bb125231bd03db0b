//! Mirrors: a worker for each, which keeps its store converged on the consumer's views.

mod aim;
mod health;
mod progress;
mod purging;
mod reports;
mod run;
mod steps;

use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;

pub use progress::{MirrorStatus, mirror_obstacle, mirror_statuses};
pub use purging::{Contents, NO_DEFINITION, Purge};

use self::reports::MirrorState;
use self::run::Run;
use super::base::Base;
use super::cluster::{Cluster, Worker, Workers};
use super::config::{Active, Config};
use super::events::EventLog;
use super::metrics::Metrics;
use super::tasks::Tasks;
use super::wakeups::Wakeups;
use crate::mirror::OpenMirror;
use crate::policy::{Consumer, Mirror, Policy};
use crate::store::Store;

const LONGEST_BACKOFF: Duration = Duration::from_secs(30);

type MirrorWorker = Worker<MirrorState>;

pub struct Mirrors {
    config: Arc<Config>,
    cluster: Arc<Cluster>,
    opener: Arc<dyn OpenMirror>,
    store: Arc<Store>,
    events: Arc<EventLog>,
    wakeups: Arc<Wakeups>,
    metrics: Arc<Metrics>,
    tasks: Tasks,
    poll_interval: Duration,
    workers: Workers<MirrorState>,
}

impl Mirrors {
    pub fn new(
        base: &Base,
        config: Arc<Config>,
        cluster: Arc<Cluster>,
        opener: Arc<dyn OpenMirror>,
    ) -> Arc<Self> {
        Arc::new(Self {
            workers: Workers::new(cluster.clone(), base.wakeups.mirrors.clone()),
            config,
            cluster,
            opener,
            store: base.store.clone(),
            events: base.events.clone(),
            wakeups: base.wakeups.clone(),
            metrics: base.metrics.clone(),
            tasks: base.tasks.clone(),
            poll_interval: base.poll_interval,
        })
    }

    /// Of those that this replica serves.
    pub fn count_failing(&self) -> usize {
        self.workers.count(MirrorState::is_failing)
    }

    pub fn start_workers(self: &Arc<Self>, policy: &Policy) {
        for consumer in policy.consumers.values() {
            for mirror in &consumer.mirrors {
                self.start_worker(&consumer.name, mirror.location());
            }
        }
    }

    fn start_worker(self: &Arc<Self>, consumer: &str, location: String) {
        if let Some(worker) = self.workers.add_or_wake(consumer, location) {
            self.tasks.supervise("mirror", (self.clone(), worker), Self::work);
        }
    }

    async fn work((mirrors, worker): (Arc<Self>, Arc<MirrorWorker>)) {
        worker.while_owned(|| mirrors.serve(&worker)).await;
    }

    /// A panic counts as a failure of the mirror, so that status and alerts show it.
    async fn serve(&self, worker: &MirrorWorker) {
        let mut failures = 0;
        loop {
            let (policy, began) = (self.config.active().digest.clone(), Instant::now());
            let failure = match self.tasks.catch("mirror", Box::pin(self.run_once(worker))).await {
                Ok(Ok(())) => continue,
                Ok(Err(error)) => error.to_string(),
                Err(panicked) => panicked.to_string(),
            };
            self.report_failure(worker, &policy, failure).await;
            failures =
                if began.elapsed() > LONGEST_BACKOFF * 4 { 0 } else { (failures + 1).min(8) };
            let backoff = Duration::from_millis(250 << failures).min(LONGEST_BACKOFF);
            worker.rest(crate::time::jittered(backoff)).await;
        }
    }

    /// Runs until the policy says something else of the mirror, or it cannot be served at all.
    async fn run_once(&self, worker: &MirrorWorker) -> anyhow::Result<()> {
        let (consumer, location) = (&worker.consumer, &worker.id);
        let mirror = find(&self.config.active(), worker).map(|(_, mirror)| mirror.clone());
        if let Some(mirror) = mirror {
            self.store.register_mirror(consumer, &mirror).await?;
            if worker.state.lock().failure.is_none() {
                // What an earlier worker reported holds only once this one has seen it too.
                self.store.save_mirror_failure(consumer, location, "", None).await?;
            }
            Run::open(self, worker, &mirror, None).await?.converge().await?;
            if find(&self.config.active(), worker).is_none() {
                tracing::warn!(
                    consumer,
                    location,
                    "a mirror has left the policy; its entries remain"
                );
            }
        } else if let Some(purge) = self.asked_purge(consumer, location).await? {
            Run::open(self, worker, &purge.mirror, Some(&purge)).await?.converge().await?;
        } else {
            *worker.state.lock() = MirrorState::default();
            worker.rest(Duration::MAX).await;
        }
        Ok(())
    }
}

fn find<'a>(active: &'a Active, worker: &MirrorWorker) -> Option<(&'a Consumer, &'a Mirror)> {
    let consumer = active.policy.consumers.get(&worker.consumer)?;
    Some((consumer, consumer.mirrors.iter().find(|mirror| mirror.location() == worker.id)?))
}
