//! Background chores: issuers' keys, erased bytes, old records and the event log's echo.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::Broker;
use crate::release::{Event, EventKind};
use crate::store::StoreError;

const TIDY_INTERVAL: Duration = Duration::from_secs(3600);

impl Broker {
    pub(super) async fn refresh_keys(self: Arc<Self>) {
        loop {
            self.active.load_full().verifier.refresh_keys().await;
            tokio::time::sleep(Duration::from_secs(1)).await;
        }
    }

    pub(super) async fn keep_house(self: Arc<Self>) {
        let mut tidied: Option<Instant> = None;
        loop {
            self.answers.sweep().await;
            self.scrub().await;
            self.watch_mirrors().await;
            if tidied.is_none_or(|tidied| tidied.elapsed() > TIDY_INTERVAL) {
                tidied = Some(Instant::now());
                if let Err(error) = self.tidy().await {
                    tracing::error!(%error, "old records could not be removed");
                }
            }
            tokio::time::sleep(Duration::from_secs(5)).await;
        }
    }

    pub(super) async fn scrub(&self) {
        if let Err(error) = self.store.scrub().await {
            tracing::error!(%error, "erased values may still be in the database's files; trying again shortly");
        }
    }

    async fn tidy(&self) -> Result<(), StoreError> {
        let ago = |duration| jiff::Timestamp::now().saturating_sub(duration).unwrap_or_default();
        self.store.forget_events_before(ago(self.settings.event_retention)).await?;
        self.store.forget_deliveries_before(ago(self.settings.event_retention)).await?;
        if let Some(retention) = self.settings.release_retention {
            self.store.forget_releases_before(ago(retention)).await?;
        }
        self.store.forget_mirror_deletions_before(ago(TIDY_INTERVAL)).await
    }

    pub(super) fn announce(&self, event: &Event) {
        self.metrics.happened(event.kind);
        self.wake_alerts(event);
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
            | EventKind::TriggerPaused => {
                tracing::warn!(event = kind, producer, %details, "{kind}")
            }
            _ => tracing::info!(event = kind, producer, %details, "{}", kind.replace('_', " ")),
        }
    }
}
