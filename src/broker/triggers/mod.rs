//! Triggers and alerts: a worker for each, which sends what its endpoint has not heard yet.

mod cursors;
mod ordering;
mod round;

use std::sync::Arc;
use std::time::Duration;

use self::round::{Interruption, Round, Step};
use super::base::Base;
use super::cluster::{Cluster, Worker, Workers};
use super::config::Config;
use super::events::EventLog;
use super::metrics::Metrics;
use super::producers::Heads;
use super::rollouts::Rollouts;
use super::tasks::Tasks;
use super::wakeups::Wakeups;
use crate::policy::{ALERTS, Grant, Policy, Producer};
use crate::store::{CursorKey, Store, StoreError};
use crate::trigger::{Announcement, Endpoints};

const RETRY: Duration = Duration::from_secs(5);

#[derive(Default)]
struct TriggerState {
    is_failing: bool,
}

pub struct Triggers {
    config: Arc<Config>,
    heads: Arc<Heads>,
    rollouts: Arc<Rollouts>,
    wakeups: Arc<Wakeups>,
    endpoints: Arc<dyn Endpoints>,
    store: Arc<Store>,
    events: Arc<EventLog>,
    metrics: Arc<Metrics>,
    tasks: Tasks,
    poll_interval: Duration,
    workers: Workers<TriggerState>,
}

impl Triggers {
    pub fn new(
        base: &Base,
        config: Arc<Config>,
        heads: Arc<Heads>,
        rollouts: Arc<Rollouts>,
        cluster: Arc<Cluster>,
        endpoints: Arc<dyn Endpoints>,
    ) -> Arc<Self> {
        Arc::new(Self {
            config,
            heads,
            rollouts,
            wakeups: base.wakeups.clone(),
            endpoints,
            store: base.store.clone(),
            events: base.events.clone(),
            metrics: base.metrics.clone(),
            tasks: base.tasks.clone(),
            poll_interval: base.poll_interval,
            workers: Workers::new(cluster, base.wakeups.triggers.clone()),
        })
    }

    /// Of those that this replica serves.
    pub fn count_failing(&self) -> usize {
        self.workers.count(|state| state.is_failing)
    }

    pub fn start_workers(self: &Arc<Self>, policy: &Policy) {
        for (consumer, trigger) in policy.triggers() {
            if let Some(worker) = self.workers.add_or_wake(consumer, trigger.name.clone()) {
                // It finishes the delivery that is in flight.
                self.tasks.supervise_to_its_end("trigger", (self.clone(), worker), Self::work);
            }
        }
    }

    /// Forgets the cursors, alerts and triggers that are not in this policy.
    pub async fn retire_all_but(&self, policy: &Policy) -> Result<(), StoreError> {
        let is_current = |key: &CursorKey| {
            policy.consumers.get(&key.consumer).is_some_and(|consumer| {
                consumer.triggers.iter().any(|trigger| trigger.name == key.trigger)
                    && Grant::of([consumer.as_ref()], &key.producer).is_some()
            })
        };
        self.store.retain_cursors(is_current).await?;
        self.events.unsubscribe_other_alerts(policy).await?;
        self.store.retain_triggers(|consumer, name| policy.trigger(consumer, name).is_some()).await
    }

    /// Compares two releases, both under today's policy. `from` is zero before the first.
    pub async fn compare(
        &self,
        producer: &Producer,
        grant: &Grant<'_>,
        from: u64,
        to: u64,
    ) -> Result<Announcement, StoreError> {
        // In this order, an erasure between the two reads shows as a withdrawal, not an addition.
        let earlier = self.heads.release(&producer.name, from).await?;
        let later = self.heads.release(&producer.name, to).await?.ok_or(StoreError::Unreadable)?;
        let before = earlier
            .as_ref()
            .map(|release| grant.view(producer, &release.outputs))
            .unwrap_or_default();
        Ok(Announcement {
            producer: producer.name.clone(),
            release: to,
            previous_release: (from > 0).then_some(from),
            published_at: later.published_at,
            changes: grant.view(producer, &later.outputs).changes_since(&before),
            other_producers: Vec::new(),
        })
    }

    async fn work((triggers, worker): (Arc<Self>, Arc<Worker<TriggerState>>)) {
        worker.while_owned(|| triggers.serve(&worker)).await;
    }

    async fn serve(&self, worker: &Worker<TriggerState>) {
        while !self.tasks.is_stopping() {
            let rest = match self.tasks.catch("trigger", Box::pin(self.round(worker))).await {
                Ok(Ok(rest)) => rest,
                Ok(Err(Interruption::Outdated)) => Duration::ZERO,
                Ok(Err(Interruption::Store(error))) => {
                    tracing::error!(consumer = worker.consumer, trigger = worker.id, %error, "a trigger cannot use the database");
                    RETRY
                }
                Err(_) => {
                    worker.state.lock().is_failing = true;
                    RETRY
                }
            };
            worker.rest(rest).await;
        }
    }

    /// Gives the time until the next round.
    async fn round(&self, worker: &Worker<TriggerState>) -> Step<Duration> {
        let (active, rest) = (self.config.active(), self.poll_interval.max(RETRY));
        let Some(trigger) = active.policy.trigger(&worker.consumer, &worker.id) else {
            worker.state.lock().is_failing = false;
            return Ok(rest);
        };
        if worker.consumer == ALERTS {
            self.events.subscribe_alerts(&active.policy).await;
        }
        let mut round = Round::begin(self, &active, &worker.consumer, trigger, rest).await?;
        let is_failing = round.run().await?;
        worker.state.lock().is_failing = is_failing;
        Ok(round.rest)
    }
}
