//! Stores events, and shows each in the log and the metrics. The database queues an event's alerts
//! in the transaction that stores it.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use parking_lot::Mutex;

use super::metrics::Metrics;
use super::wakeups::Wakeups;
use crate::policy::{ALERTS, Policy};
use crate::release::{Event, EventKind};
use crate::store::{Store, StoreError, Subscriptions, TriggerWrites};

/// A failure becomes an event once it has outlasted this many poll intervals, so that a blip does not.
const POLLS_OF_PATIENCE: u32 = 2;

pub fn has_lasted(failing_since: Timestamp, poll_interval: Duration) -> bool {
    let due = failing_since.saturating_add(poll_interval * POLLS_OF_PATIENCE);
    due.is_ok_and(|due| due <= crate::time::exact_now())
}

pub struct EventLog {
    store: Arc<Store>,
    wakeups: Arc<Wakeups>,
    metrics: Arc<Metrics>,
    /// The kinds that some alert wants.
    alerted: Mutex<Vec<EventKind>>,
}

impl EventLog {
    pub fn new(store: Arc<Store>, wakeups: Arc<Wakeups>, metrics: Arc<Metrics>) -> Self {
        Self { store, wakeups, metrics, alerted: Mutex::default() }
    }

    /// For an event of the whole installation, in a transaction of its own.
    pub async fn record(
        &self,
        kind: EventKind,
        details: serde_json::Value,
    ) -> Result<(), StoreError> {
        let event = Event { at: crate::time::now(), kind, producer: None, details };
        let stored = self.store.record(&event).await;
        self.show(&event);
        stored
    }

    /// Commits the writes, together with the event that tells of them.
    pub async fn commit_with(
        &self,
        mut writes: TriggerWrites,
        event: Option<Event>,
    ) -> Result<(), StoreError> {
        if let Some(event) = &event {
            writes.event(event).await?;
        }
        writes.commit().await?;
        event.iter().for_each(|event| self.show(event));
        Ok(())
    }

    /// For an event that has been stored: counts it, logs it, and hurries its alerts.
    pub fn show(&self, event: &Event) {
        self.metrics.happened(event.kind);
        if self.alerted.lock().contains(&event.kind) {
            self.wakeups.wake_triggers_on_any_replica(ALERTS);
        }
        let (kind, producer, details) =
            (event.kind.as_str(), event.producer.as_deref(), &event.details);
        match event.kind {
            EventKind::PolicyRejected => {
                tracing::error!(event = kind, %details, "the policy is invalid; the last good one stays in force")
            }
            EventKind::Hold
            | EventKind::Withdrawal
            | EventKind::MirrorFailing
            | EventKind::TriggerFailing
            | EventKind::LeftBehind
            | EventKind::TriggerPaused => {
                tracing::warn!(event = kind, producer, %details, "{kind}")
            }
            _ => tracing::info!(event = kind, producer, %details, "{}", kind.replace('_', " ")),
        }
    }

    /// Tells the database which events this policy wants alerts of.
    pub async fn subscribe_alerts(&self, policy: &Policy) {
        let kinds = policy.alerts.values().flat_map(|alert| alert.on.iter().copied());
        *self.alerted.lock() = kinds.collect();
        if let Err(error) = self.store.subscribe_alerts(&subscriptions(policy)).await {
            tracing::error!(%error, "the policy's alerts could not be stored; trying again shortly");
        }
    }

    pub async fn unsubscribe_other_alerts(&self, policy: &Policy) -> Result<(), StoreError> {
        self.store.retain_alerts(&subscriptions(policy)).await
    }
}

fn subscriptions(policy: &Policy) -> Subscriptions {
    let all = policy.alerts.iter().flat_map(|(name, alert)| {
        let key = |kind: &EventKind| (kind.as_str().to_owned(), name.clone());
        alert.on.iter().map(move |kind| (key(kind), alert.remit.clone()))
    });
    all.collect()
}
