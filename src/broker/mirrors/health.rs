//! Makes events of mirrors' lasting failures, and of their recovery.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use serde_json::json;

use super::Mirrors;
use crate::broker::config::Active;
use crate::broker::events::has_lasted;
use crate::release::{Event, EventKind};
use crate::store::{MirrorHealth, MirrorTrouble, StoreError};

const LOOK_INTERVAL: Duration = Duration::from_secs(5);

impl Mirrors {
    /// Replicas may do this at the same time: only the first to write makes the event.
    pub async fn watch_health(self: Arc<Self>) {
        loop {
            if !self.cluster.is_superseded()
                && let Err(error) = self.record_health(&self.config.active()).await
            {
                tracing::error!(%error, "failing mirrors could not be recorded");
            }
            tokio::time::sleep(LOOK_INTERVAL).await;
        }
    }

    async fn record_health(&self, active: &Active) -> Result<(), StoreError> {
        let mut stored = self.store.failing_mirrors().await?;
        for consumer in active.policy.consumers.values() {
            for mirror in &consumer.mirrors {
                let key = (consumer.name.clone(), mirror.name.clone());
                let known = stored.remove(&key);
                let health = self
                    .store
                    .mirror_health(&consumer.name, &mirror.location(), &active.digest)
                    .await?;
                let (next, event) = self.judge_mirror(&key, known, &health);
                if next != known {
                    self.record_trouble(&key, known, next, event).await?;
                }
            }
        }
        for (departed, known) in stored {
            self.record_trouble(&departed, Some(known), None, None).await?;
        }
        Ok(())
    }

    fn judge_mirror(
        &self,
        (consumer, mirror): &(String, String),
        known: Option<MirrorTrouble>,
        health: &MirrorHealth,
    ) -> (Option<MirrorTrouble>, Option<Event>) {
        let now = crate::time::now();
        let event = |kind, details| Event { at: now, kind, producer: None, details };
        let is_due = |trouble: MirrorTrouble| {
            !trouble.reported
                && Timestamp::from_second(trouble.since)
                    .is_ok_and(|since| has_lasted(since, self.poll_interval))
        };
        match (known, health.failure.is_some() || !health.unmirrored.is_empty()) {
            (None, true) => (Some(MirrorTrouble { since: now.as_second(), reported: false }), None),
            (Some(trouble), true) if is_due(trouble) => {
                let details = json!({"consumer": consumer, "mirror": mirror, "error": health.failure, "outputs": health.unmirrored});
                let reported = MirrorTrouble { reported: true, ..trouble };
                (Some(reported), Some(event(EventKind::MirrorFailing, details)))
            }
            (Some(trouble), false) if health.is_settled => {
                let details = json!({"consumer": consumer, "mirror": mirror});
                (None, trouble.reported.then(|| event(EventKind::MirrorRecovered, details)))
            }
            _ => (known, None),
        }
    }

    async fn record_trouble(
        &self,
        key: &(String, String),
        known: Option<MirrorTrouble>,
        next: Option<MirrorTrouble>,
        event: Option<Event>,
    ) -> Result<(), StoreError> {
        let mut writes = self.store.trigger_writes().await?;
        if writes.mirror_trouble(key, known, next).await? {
            self.events.commit_with(writes, event).await?;
        }
        Ok(())
    }
}
