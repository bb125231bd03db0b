//! Serves one trigger, in rounds. A round starts from the database and writes only onto what it
//! read, so another replica may take over between any two steps.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use serde_json::{Value, json};

use super::Broker;
use super::active::Active;
use super::worker::Worker;
use crate::policy::{ALERTS, Trigger};
use crate::release::{Event, EventKind};
use crate::store::{Notice, StoreError, TriggerWrites};
use crate::traces::Span;
use crate::trigger::{
    self, Attempt, AttemptResult, Control, Delivery, DeliveryState, Message, Sent, Subject,
};

const DATABASE_RETRY: Duration = Duration::from_secs(5);
pub(super) const IN_FLIGHT: &str = "an attempt is in flight";

#[derive(Debug, Default)]
pub struct TriggerState {
    pub failing: bool,
}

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

pub(super) fn still(unchanged: bool) -> Step {
    unchanged.then_some(()).ok_or(Interruption::Outdated)
}

impl Broker {
    pub(super) async fn serve_trigger(self: Arc<Self>, worker: Arc<Worker<TriggerState>>) {
        while !self.stopping.is_cancelled() {
            let rest = match Box::pin(self.trigger_round(&worker)).await {
                Ok(rest) => rest,
                Err(Interruption::Outdated) => Duration::ZERO,
                Err(Interruption::Store(error)) => {
                    tracing::error!(consumer = worker.consumer, trigger = worker.id, %error, "a trigger cannot use the database");
                    DATABASE_RETRY
                }
            };
            worker.rest(&self, rest).await;
        }
    }

    /// On whichever replica serves them.
    pub(super) fn wake_triggers(&self, consumer: &str) {
        self.triggers.wake(consumer);
        self.tell(|| Notice::Wake { consumer: consumer.to_owned() });
    }

    /// Gives the time until the next round.
    async fn trigger_round(&self, worker: &Worker<TriggerState>) -> Step<Duration> {
        let (active, rest) =
            (self.active.load_full(), self.settings.poll_interval.max(DATABASE_RETRY));
        let Some(trigger) = active.policy.trigger(&worker.consumer, &worker.id) else {
            worker.state.send_replace(TriggerState::default());
            return Ok(rest);
        };
        if worker.consumer == ALERTS {
            self.subscribe_alerts(&active.policy).await;
        }
        let (control, version) = self.store.control(&worker.consumer, &worker.id).await?;
        let mut round = Round {
            broker: self,
            active: &active,
            consumer: &worker.consumer,
            trigger,
            entry: crate::digest::of(format!("{trigger:?} {:?}", control.resumed_at)),
            stored: (control.clone(), version),
            control,
            waiting: BTreeMap::new(),
            failure: None,
            rest,
        };
        round.send_queued().await?;
        round.announce_changes().await?;
        let failing = round.failure.is_some() || round.control.paused.is_some();
        round.conclude().await?;
        worker.state.send_replace(TriggerState { failing });
        Ok(round.rest)
    }
}

pub(super) struct Round<'a> {
    pub broker: &'a Broker,
    pub active: &'a Active,
    pub consumer: &'a str,
    pub trigger: &'a Trigger,
    /// A digest of the trigger's policy entry and its last resumption. A new one ends any wait.
    pub entry: String,
    pub control: Control,
    stored: (Control, i64),
    waiting: BTreeMap<String, String>,
    /// The oldest failure: when its delivery began, and what it is.
    failure: Option<(Timestamp, String)>,
    pub rest: Duration,
}

impl Round<'_> {
    pub fn go_on(&self) -> Step {
        let generation = self.broker.active.load().generation;
        still(!self.broker.stopping.is_cancelled() && generation == self.active.generation)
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
        let sent = trigger::send(&self.broker.http, self.trigger, message).await;
        sent.inspect_err(|_| span.fail("delivery_failed"))
    }

    /// Makes and records one attempt. The transactions before and after it are the caller's too.
    pub async fn attempt(
        &mut self,
        mut writes: TriggerWrites,
        message: &Message,
    ) -> Step<(TriggerWrites, Sent)> {
        let (mut attempt, began) = (Attempt { at: Timestamp::now(), result: None }, Instant::now());
        writes.attempt(&message.id, &attempt).await?;
        writes.commit().await?;
        let sent = self.send(message).await;
        self.broker.metrics.delivered(sent.is_ok());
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
                self.control.heed(failure.advice, &self.entry, Timestamp::now());
                error.clone()
            }
        };
        let milliseconds = began.elapsed().as_millis() as u64;
        attempt.result = Some(AttemptResult { succeeded: sent.is_ok(), milliseconds, detail });
        let mut writes = self.broker.store.outcome_writes().await?;
        writes.attempt(&message.id, &attempt).await?;
        Ok((writes, sent))
    }

    /// Sends tests, replays and alerts. An alert is retried until it arrives; the others are tried
    /// once, since their operator is watching.
    async fn send_queued(&mut self) -> Step {
        let store = &self.broker.store;
        for (message, schedule) in
            store.queued_deliveries(self.consumer, &self.trigger.name).await?
        {
            self.go_on()?;
            let now = Timestamp::now();
            let mut schedule = schedule
                .unwrap_or_else(|| Delivery { id: message.id.clone(), ..Delivery::new(0, now) });
            let due = schedule.retry_at(&self.entry).filter(|due| *due > now);
            if let Some(until) = due.max(self.control.limited_until(&self.entry, now)) {
                self.note_failure(&schedule);
                self.wake_at(Some(until));
                continue;
            }
            let mut writes = store.trigger_writes().await?;
            still(writes.log(&message, DeliveryState::Pending, IN_FLIGHT).await?)?;
            let (mut writes, sent) = self.attempt(writes, &message).await?;
            let is_retried =
                matches!(message.subject, Subject::Alert { .. }) && message.replay_of.is_none();
            let (state, reason) = match sent {
                Ok(answer) => (DeliveryState::Delivered, answer),
                Err(failure) if is_retried => {
                    let reason = format!("retrying: {}", failure.message);
                    schedule.failed(failure, 0, &self.entry, Timestamp::now());
                    writes.reschedule(&schedule).await?;
                    self.note_failure(&schedule);
                    self.wake_at(schedule.retry_at(&self.entry));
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
        let lasting = |(began, _): &(Timestamp, _)| was_reported || self.broker.has_lasted(*began);
        self.control.failure = self.failure.take().filter(lasting).map(|(_, message)| message);
        let event = match (was_reported, &self.control.failure) {
            (false, Some(error)) => {
                Some(self.event(EventKind::TriggerFailing, json!({"error": error})))
            }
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
        let mut writes = self.broker.store.trigger_writes().await?;
        still(writes.control(self.consumer, &self.trigger.name, &self.control, *version).await?)?;
        self.broker.commit_with(writes, event).await?;
        self.stored = (self.control.clone(), version + 1);
        Ok(())
    }
}
