//! Stacks that have not applied a change within their `apply_within`.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::json;
use utoipa::ToSchema;

use super::Rollouts;
use super::survey::{Link, Position, Survey};
use crate::broker::config::Active;
use crate::policy::Consumer;
use crate::release::{Event, EventKind};
use crate::store::StoreError;

const LONGEST_PAUSE: Duration = Duration::from_secs(60);
/// Of a stack that is further behind, only this many releases are searched for the first that concerns it.
const RELEASES_SEARCHED: usize = 100;

#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize, ToSchema)]
pub struct LeftBehind {
    pub consumer: String,
    pub producer: String,
    pub outputs: Vec<String>,
    /// When the first of them changed.
    pub since: Timestamp,
    /// Whether its state shows that its last apply failed.
    pub failed: bool,
}

impl std::fmt::Display for LeftBehind {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        let Self { consumer, producer, outputs, since, failed } = self;
        let (what, age) = (
            if *failed { "failed to apply" } else { "has not applied" },
            crate::time::age(*since, crate::time::now()),
        );
        write!(
            formatter,
            "{consumer} {what} {} of {producer}, changed {age} ago. Apply it, or report a plan with no changes: outcrop verify --report",
            outputs.join(", ")
        )
    }
}

impl Rollouts {
    pub(in crate::broker) async fn left_behind<'a>(
        &'a self,
        active: &'a Active,
        consumers: Vec<&'a Consumer>,
    ) -> Result<Vec<LeftBehind>, StoreError> {
        let mut late = Vec::new();
        if consumers.iter().all(|consumer| consumer.apply_within.is_none()) {
            return Ok(late);
        }
        let mut survey = Survey::wide(self, active).await?;
        for consumer in consumers {
            let Some(within) = consumer.apply_within else { continue };
            for producer in consumer.among(&active.producers).into_keys() {
                if let Link::Known(position) = &*survey.link(consumer, producer).await?
                    && let Some(since) = survey.behind_since(producer, position).await?
                    && since.saturating_add(within).is_ok_and(|due| due <= crate::time::now())
                {
                    let (outputs, failed) = (position.pending.clone(), survey.has_failed(consumer));
                    late.push(LeftBehind {
                        consumer: consumer.name.clone(),
                        producer: producer.clone(),
                        outputs,
                        since,
                        failed,
                    });
                }
            }
        }
        Ok(late)
    }

    pub(in crate::broker) async fn watch_lateness(self: Arc<Self>) {
        let mut announced = HashSet::new();
        loop {
            tokio::time::sleep(self.poll_interval.min(LONGEST_PAUSE)).await;
            match Box::pin(self.announce_lateness(&announced)).await {
                Ok(late) => announced = late,
                Err(StoreError::Superseded) => {}
                Err(error) => {
                    tracing::error!(%error, "stacks that are left behind cannot be looked for")
                }
            }
        }
    }

    async fn announce_lateness(
        &self,
        known: &HashSet<LeftBehind>,
    ) -> Result<HashSet<LeftBehind>, StoreError> {
        let active = self.config.active();
        let late = self
            .left_behind(&active, Vec::from_iter(active.policy.consumers.values().map(Arc::as_ref)))
            .await?;
        let late = HashSet::from_iter(late);
        for LeftBehind { consumer, producer, outputs, since, failed } in
            Vec::from_iter(late.difference(known))
        {
            let mut writes = self.store.trigger_writes().await?;
            let details =
                json!({"consumer": consumer, "outputs": outputs, "since": since, "failed": failed});
            let event = Event {
                at: crate::time::now(),
                kind: EventKind::LeftBehind,
                producer: Some(producer.clone()),
                details,
            };
            let is_news = writes.note_late(producer, consumer, *since).await?;
            self.events.commit_with(writes, is_news.then_some(event)).await?;
        }
        Ok(late)
    }
}

impl<'a> Survey<'a> {
    /// `None` if it is not behind.
    async fn behind_since(
        &mut self,
        producer: &'a str,
        Position { applied, pending, .. }: &Position,
    ) -> Result<Option<Timestamp>, StoreError> {
        let head = self.head(producer);
        let (Some(newest), Some(enrolled)) = (
            head.release.as_ref().filter(|_| !pending.is_empty()),
            self.active.producers.get(producer),
        ) else {
            return Ok(None);
        };
        // Values that no release had are as old as the newest, once that has been compared with them.
        if applied.release == 0 {
            return Ok(applied.at.max(Some(newest.published_at)));
        }
        for from in (applied.release..newest.number).take(RELEASES_SEARCHED) {
            let step = self.rollouts.step(enrolled, &head, from, from + 1).await?;
            if let Some(step) =
                step.filter(|step| step.names.iter().any(|name| pending.contains(name)))
            {
                return Ok(Some(step.at));
            }
        }
        Ok(Some(newest.published_at))
    }
}
