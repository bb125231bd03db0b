//! Serves one trigger, in rounds. A round starts from the database and writes only onto what it
//! read, so another replica may take over between any two steps.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::Timestamp;
use serde_json::{Value, json};
use tokio::time::Instant;

use super::Triggers;
use crate::broker::config::Active;
use crate::broker::events::has_lasted;
use crate::policy::Trigger;
use crate::release::{Event, EventKind};
use crate::store::{StoreError, TriggerWrites};
use crate::traces::Span;
use crate::trigger::{
    Attempt, AttemptResult, Control, Delivery, DeliveryState, Fingerprint, Message, Sent,
};

pub(super) const IN_FLIGHT: &str = "an attempt is in flight";

pub(super) enum Interruption {
    /// The policy or the database has changed since the round began, or the broker is stopping.
    Outdated,
    Store(StoreError),
}

impl From<StoreError> for Interruption {
    fn from(error: StoreError) -> Self {
        Self::Store(error)
    }
}

pub(super) type Step<T = ()> = Result<T, Interruption>;

/// Ends the round unless what it read is still so.
pub(super) fn ensure_current(unchanged: bool) -> Step {
    unchanged.then_some(()).ok_or(Interruption::Outdated)
}

pub(super) struct Round<'a> {
    pub triggers: &'a Triggers,
    pub active: &'a Active,
    pub consumer: &'a str,
    pub trigger: &'a Trigger,
    /// A new one ends any wait.
    pub fingerprint: Fingerprint,
    pub control: Control,
    stored: (Control, i64),
    waiting: BTreeMap<String, String>,
    /// The oldest failure: when its delivery began, and what it is.
    failure: Option<(Timestamp, String)>,
    pub rest: Duration,
}

impl<'a> Round<'a> {
    /// `rest` is the time until the next round, unless something is due sooner.
    pub async fn begin(
        triggers: &'a Triggers,
        active: &'a Active,
        consumer: &'a str,
        trigger: &'a Trigger,
        rest: Duration,
    ) -> Step<Self> {
        let stored = triggers.store.control(consumer, &trigger.name).await?;
        let mut control = stored.0.clone();
        let fingerprint = Fingerprint::new(trigger.digest(), control.resumed_at);
        control.upgrade_fingerprint(&fingerprint);
        let (waiting, failure) = (BTreeMap::new(), None);
        Ok(Self {
            triggers,
            active,
            consumer,
            trigger,
            fingerprint,
            control,
            stored,
            waiting,
            failure,
            rest,
        })
    }

    /// Returns `true` if the trigger is failing or paused.
    pub async fn run(&mut self) -> Step<bool> {
        self.send_queued().await?;
        self.announce_changes().await?;
        let is_failing = self.failure.is_some() || self.control.paused.is_some();
        self.conclude().await?;
        Ok(is_failing)
    }

    pub fn ensure_wanted(&self) -> Step {
        let Triggers { tasks, config, .. } = self.triggers;
        ensure_current(!tasks.is_stopping() && config.is_in_force(self.active))
    }

    pub fn wait(&mut self, producer: &str, why: String, until: Option<Timestamp>) {
        self.wake_at(until);
        self.waiting.insert(producer.to_owned(), why);
    }

    pub fn wake_at(&mut self, moment: Option<Timestamp>) {
        self.rest = moment.map_or(self.rest, |moment| self.rest.min(crate::time::until(moment)));
    }

    pub fn note_failure(&mut self, delivery: &Delivery) {
        if let Some(failure) = &delivery.last_failure
            && self.failure.as_ref().is_none_or(|(began, _)| delivery.began < *began)
        {
            self.failure = Some((delivery.began, failure.message.clone()));
        }
    }

    async fn send(&self, message: &Message) -> Sent {
        let span = Span::start("deliver trigger");
        span.note("outcrop.consumer", self.consumer);
        span.note("outcrop.trigger", &self.trigger.name);
        span.note("outcrop.delivery", &message.id);
        let sent = self.triggers.endpoints.send(self.trigger, message).await;
        sent.inspect_err(|_| span.fail("delivery_failed"))
    }

    /// Makes and records one attempt. The transactions before and after it are the caller's too.
    pub async fn attempt(
        &mut self,
        mut writes: TriggerWrites,
        message: &Message,
    ) -> Step<(TriggerWrites, Sent)> {
        let (mut attempt, began) =
            (Attempt { at: crate::time::exact_now(), result: None }, Instant::now());
        writes.attempt(&message.id, &attempt).await?;
        writes.commit().await?;
        let sent = self.send(message).await;
        self.triggers.metrics.delivered(sent.is_ok());
        let (consumer, trigger, id) = (self.consumer, &self.trigger.name, &message.id);
        let (producer, release) =
            (message.producer(), message.announcement().map(|change| change.release));
        let detail = match &sent {
            Ok(answer) => {
                tracing::info!(consumer, trigger, producer, release, id, answer, "a trigger fired");
                answer.clone()
            }
            Err(failure) => {
                let error = &failure.message;
                tracing::warn!(consumer, trigger, producer, release, id, error, "a trigger failed");
                self.control.note_advice(
                    failure.advice,
                    &self.fingerprint,
                    crate::time::exact_now(),
                );
                error.clone()
            }
        };
        let milliseconds = began.elapsed().as_millis() as u64;
        attempt.result = Some(AttemptResult { succeeded: sent.is_ok(), milliseconds, detail });
        let mut writes = self.triggers.store.outcome_writes().await?;
        writes.attempt(&message.id, &attempt).await?;
        Ok((writes, sent))
    }

    /// Sends tests, replays, alerts and previews.
    async fn send_queued(&mut self) -> Step {
        let store = &self.triggers.store;
        for (message, schedule) in
            store.queued_deliveries(self.consumer, &self.trigger.name).await?
        {
            self.ensure_wanted()?;
            let now = crate::time::exact_now();
            let mut schedule = schedule
                .unwrap_or_else(|| Delivery { id: message.id.clone(), ..Delivery::new(0, now) });
            schedule.upgrade_fingerprint(&self.fingerprint);
            let due = schedule.retry_at(&self.fingerprint).filter(|due| *due > now);
            if let Some(until) = due.max(self.control.limited_until(&self.fingerprint, now)) {
                self.note_failure(&schedule);
                self.wake_at(Some(until));
                continue;
            }
            let mut writes = store.trigger_writes().await?;
            ensure_current(writes.log(&message, DeliveryState::Pending, IN_FLIGHT).await?)?;
            let (mut writes, sent) = self.attempt(writes, &message).await?;
            let (state, reason) = match sent {
                Ok(answer) => (DeliveryState::Delivered, answer),
                Err(failure) if message.is_retried(now) => {
                    let reason = format!("retrying: {}", failure.message);
                    schedule.failed(failure, 0, &self.fingerprint, crate::time::exact_now());
                    writes.reschedule(&schedule).await?;
                    self.note_failure(&schedule);
                    self.wake_at(schedule.retry_at(&self.fingerprint));
                    (DeliveryState::Pending, reason)
                }
                Err(failure) => (DeliveryState::Failed, failure.message),
            };
            writes.log(&message, state, &reason).await?;
            writes.commit().await?;
            self.save(None).await?;
        }
        Ok(())
    }

    async fn conclude(&mut self) -> Step {
        self.control.waiting = std::mem::take(&mut self.waiting);
        let was_reported = self.control.failure.is_some();
        let lasting = |(began, _): &(Timestamp, _)| {
            was_reported || has_lasted(*began, self.triggers.poll_interval)
        };
        self.control.failure = self.failure.take().filter(lasting).map(|(_, message)| message);
        let event = match (was_reported, &self.control.failure) {
            (false, Some(error)) => Some(Event {
                producer: self.control.waiting.keys().next().cloned(),
                ..self.event(EventKind::TriggerFailing, json!({"error": error}))
            }),
            (true, None) => Some(self.event(EventKind::TriggerRecovered, json!({}))),
            _ => None,
        };
        self.save(event).await
    }

    pub fn event(&self, kind: EventKind, mut details: Value) -> Event {
        details["consumer"] = json!(self.consumer);
        details["trigger"] = json!(self.trigger.name);
        Event { at: crate::time::now(), kind, producer: None, details }
    }

    /// Stores `control` if it has changed, with the event that tells of the change.
    pub async fn save(&mut self, event: Option<Event>) -> Step {
        let (stored, version) = &self.stored;
        if self.control == *stored {
            return Ok(());
        }
        let mut writes = self.triggers.store.trigger_writes().await?;
        ensure_current(
            writes.control(self.consumer, &self.trigger.name, &self.control, *version).await?,
        )?;
        self.triggers.events.commit_with(writes, event).await?;
        self.stored = (self.control.clone(), version + 1);
        Ok(())
    }
}
