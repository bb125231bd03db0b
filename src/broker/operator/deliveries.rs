//! What operators may do with triggers. All of it goes through the database, since the trigger's
//! worker may be on another replica.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::time::Instant;
use utoipa::ToSchema;

use super::Operator;
use crate::broker::refusal::Refusal;
use crate::policy::{Grant, Trigger, is_name};
use crate::release::{Event, EventKind};
use crate::store::DeliveryFilter;
use crate::trigger::{Attempt, Control, DeliveryRecord, DeliveryState, Message, Pause, Subject};

/// Longer than most attempts, and short enough for any proxy.
const LONGEST_WAIT: Duration = Duration::from_secs(20);
const LOOK_INTERVAL: Duration = Duration::from_millis(100);

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct TriggerReport {
    /// `_alerts` for one of the policy's alerts.
    pub consumer: String,
    pub name: String,
    pub kind: String,
    pub paused: Option<Pause>,
    /// A failure that has lasted.
    pub error: Option<String>,
    /// Why each producer that is behind has not been announced yet.
    pub waiting: BTreeMap<String, String>,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct DeliveryDetail {
    #[serde(flatten)]
    pub record: DeliveryRecord,
    /// Oldest first.
    pub attempts: Vec<Attempt>,
}

fn report(consumer: &str, trigger: &Trigger, control: Control) -> TriggerReport {
    TriggerReport {
        consumer: consumer.to_owned(),
        name: trigger.name.clone(),
        kind: trigger.kind.as_str().to_owned(),
        paused: control.paused,
        error: control.failure,
        waiting: control.waiting,
    }
}

impl Operator<'_> {
    pub async fn triggers(&self) -> Result<Vec<TriggerReport>, Refusal> {
        let mut controls = self.parts.store.controls().await?;
        let all = self.session.active.policy.triggers();
        let reports = all.filter(|(consumer, _)| self.remit().has_consumer(consumer)).map(
            |(consumer, trigger)| {
                let control = controls.remove(&(consumer.to_owned(), trigger.name.clone()));
                report(consumer, trigger, control.unwrap_or_default())
            },
        );
        Ok(reports.collect())
    }

    /// Newest first.
    pub async fn deliveries(
        &self,
        filter: &DeliveryFilter,
    ) -> Result<Vec<DeliveryRecord>, Refusal> {
        let page = async |before, limit| {
            let filter = DeliveryFilter { before, limit, ..filter.clone() };
            let records = self.parts.store.deliveries(&filter).await?.into_iter();
            Ok(records.map(|record| (record.message.created_at.as_microsecond(), record)).collect())
        };
        let own =
            self.sifted((filter.before, filter.limit), page, |record| self.own(record)).await?;
        Ok(own.into_iter().map(|(_, record)| record).collect())
    }

    fn own(&self, record: DeliveryRecord) -> Option<DeliveryRecord> {
        self.remit().has_consumer(&record.message.consumer).then_some(record)
    }

    pub async fn delivery(&self, id: &str) -> Result<DeliveryDetail, Refusal> {
        let id = Some(id).filter(|id| is_name(id)).ok_or(Refusal::NoSuchDelivery)?;
        let record = self.parts.store.delivery(id).await?.and_then(|record| self.own(record));
        let record = record.ok_or(Refusal::NoSuchDelivery)?;
        Ok(DeliveryDetail { record, attempts: self.parts.store.attempts(id).await? })
    }

    /// Has a test sent, and waits a while for the result.
    pub async fn test_trigger(
        &self,
        consumer: &str,
        name: &str,
    ) -> Result<DeliveryDetail, Refusal> {
        self.trigger(consumer, name)?;
        self.request(Message::new(consumer, name, Subject::Test), EventKind::TriggerTest).await
    }

    /// Has a delivery sent again, under today's grants and with a new id, so that a receiver does
    /// not drop it as a repeat. Waits a while for the result.
    /// Calls with the same `once` are one replay.
    pub async fn replay(&self, id: &str, once: Option<&str>) -> Result<DeliveryDetail, Refusal> {
        let own_id = once.map(|key| Message::id_from(&format!("{id} {key}")));
        if let Ok(earlier) = self.delivery(own_id.as_deref().unwrap_or_default()).await {
            return Ok(earlier);
        }
        let Message { consumer, trigger, subject, .. } = self.delivery(id).await?.record.message;
        self.trigger(&consumer, &trigger)?;
        let subject = match subject {
            Subject::Change(then) => {
                let reader = self.session.active.policy.consumers.get(&consumer);
                let grant = reader.and_then(|reader| Grant::of([reader.as_ref()], &then.producer));
                let grant = grant.ok_or(Refusal::NothingToReplay)?;
                let enrolled = self.session.active.producers.get(&then.producer);
                let (producer, from) = (
                    &enrolled.ok_or(Refusal::NoSuchProducer)?.policy,
                    then.previous_release.unwrap_or(0),
                );
                // Retention removes the oldest first.
                let oldest = self.parts.store.release_outline(&producer.name, from.max(1)).await?;
                oldest.ok_or(Refusal::NothingToReplay)?;
                let now = self.parts.triggers.compare(producer, &grant, from, then.release).await?;
                if now.changes.is_empty() {
                    return Err(Refusal::NothingToReplay);
                }
                Subject::Change(now)
            }
            other => other,
        };
        let message = Message::new(&consumer, &trigger, subject);
        let (replay_of, id) = (Some(id.to_owned()), own_id.unwrap_or(message.id.clone()));
        self.request(Message { replay_of, id, ..message }, EventKind::Replay).await
    }

    /// Ends a pause, and every other wait that the endpoint caused.
    pub async fn resume_trigger(
        &self,
        consumer: &str,
        name: &str,
    ) -> Result<TriggerReport, Refusal> {
        let (trigger, store) = (self.trigger(consumer, name)?, &self.parts.store);
        loop {
            let (mut control, version) = store.control(consumer, name).await?;
            let details = json!({"consumer": consumer, "trigger": name, "was_paused": control.paused.is_some()});
            control.resume(crate::time::exact_now());
            let mut writes = store.trigger_writes().await?;
            if writes.control(consumer, name, &control, version).await? {
                let event = self.event(EventKind::TriggerResumed, None, details);
                self.parts.events.commit_with(writes, Some(event)).await?;
                self.parts.wakeups.wake_triggers_on_any_replica(consumer);
                return Ok(report(consumer, trigger, control));
            }
        }
    }

    fn trigger(&self, consumer: &str, name: &str) -> Result<&Trigger, Refusal> {
        self.admit_consumer(consumer)?;
        self.session.active.policy.trigger(consumer, name).ok_or(Refusal::NoSuchTrigger)
    }

    fn event(&self, kind: EventKind, producer: Option<&str>, mut details: Value) -> Event {
        details["operator"] = json!(self.name());
        Event { at: crate::time::now(), kind, producer: producer.map(str::to_owned), details }
    }

    async fn request(&self, message: Message, kind: EventKind) -> Result<DeliveryDetail, Refusal> {
        let Message { id, consumer, trigger, replay_of, .. } = &message;
        let details = json!({"consumer": consumer, "trigger": trigger, "delivery": id, "replay_of": replay_of});
        let mut writes = self.parts.store.trigger_writes().await?;
        writes.enqueue(&message).await?;
        self.parts
            .events
            .commit_with(writes, Some(self.event(kind, message.producer(), details)))
            .await?;
        self.parts.wakeups.wake_triggers_on_any_replica(consumer);
        let began = Instant::now();
        loop {
            let detail = self.delivery(id).await?;
            if detail.record.state != DeliveryState::Pending || began.elapsed() >= LONGEST_WAIT {
                return Ok(detail);
            }
            tokio::time::sleep(LOOK_INTERVAL).await;
        }
    }
}
