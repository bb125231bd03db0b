//! A trigger's cursors: announces each producer whose view differs from what was last announced.

use std::sync::Arc;
use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use serde_json::json;

use super::round::{IN_FLIGHT, Round, Step, ensure_current};
use crate::broker::mirrors::mirror_obstacle;
use crate::policy::{Consumer, Grant, Producer};
use crate::release::{Changes, Event, EventKind, Head};
use crate::store::{Cursor, StoreError, TriggerWrites};
use crate::trigger::{Announcement, Delivery, DeliveryState, Fingerprint, Message, Pause, Subject};

/// A cursor that is behind, under the policy in force.
pub(super) struct Lag<'a> {
    cursor: Cursor,
    consumer: &'a Consumer,
    producer: &'a Producer,
    grant: Grant<'a>,
    head: Arc<Head>,
}

/// Why a delivery waits, and until when if that is known.
pub(super) type Wait = (String, Option<Timestamp>);

impl Lag<'_> {
    fn newest(&self) -> Option<u64> {
        self.head.number().filter(|newest| *newest > self.cursor.delivered)
    }

    /// An unfinished delivery keeps its release: the receiver may have acted on it already.
    fn delivery(&self, newest: u64) -> Delivery {
        let unfinished =
            self.cursor.delivery.clone().filter(|delivery| delivery.ending().is_none());
        unfinished.unwrap_or_else(|| Delivery::new(newest, crate::time::exact_now()))
    }

    fn message(&self, delivery: &Delivery, announcement: Announcement) -> Message {
        let key = &self.cursor.key;
        let message = Message::new(&key.consumer, &key.trigger, Subject::Change(announcement));
        Message { id: delivery.id.clone(), created_at: delivery.began, ..message }
    }

    /// Moves the cursor past a message, unless another writer has moved it.
    async fn finish(
        &mut self,
        writes: &mut TriggerWrites,
        message: &Message,
        state: DeliveryState,
        reason: &str,
    ) -> Result<(), StoreError> {
        if let Some(announcement) = message.announcement()
            && writes.move_cursor(&mut self.cursor, announcement.release, None).await?
        {
            writes.log(message, state, reason).await?;
        }
        Ok(())
    }
}

impl<'a> Round<'a> {
    pub(super) async fn announce_changes(&mut self) -> Step {
        let cursors = self.lagging_cursors().await?;
        let mut burst = Vec::new();
        let has_bursts = self.trigger.debounce.or(self.trigger.after_upstream).is_some();
        for cursor in cursors.iter().filter(|_| has_bursts) {
            if let Some((lag, announcement)) = self.news(cursor).await? {
                burst.push((announcement.producer, lag.cursor.delivered, announcement.release));
            }
        }
        self.control.observe_burst(burst, crate::time::exact_now());
        let upstream = self.wait_for_upstream(&cursors).await?;
        let disables = |cursor: &Cursor, fingerprint: &Fingerprint| {
            cursor.delivery.as_ref().is_some_and(|delivery| delivery.disables(fingerprint))
        };
        let mut is_gone = cursors.iter().any(|cursor| disables(cursor, &self.fingerprint));
        for cursor in &cursors {
            self.ensure_wanted()?;
            let Some(mut lag) = self.lag(cursor) else { continue };
            let wait = match is_gone {
                true => Some((
                    "the endpoint answered 410 Gone: edit or resume the trigger".into(),
                    None,
                )),
                false => self.advance(&mut lag, &cursors, &upstream).await?,
            };
            match wait {
                Some((why, until)) => self.wait(&lag.producer.name, why, until),
                // The cursor has moved, and may have further to go.
                None => self.rest = Duration::ZERO,
            }
            is_gone |= disables(&lag.cursor, &self.fingerprint);
            lag.cursor.delivery.iter().for_each(|delivery| self.note_failure(delivery));
        }
        Ok(())
    }

    async fn lagging_cursors(&self) -> Step<Vec<Cursor>> {
        let store = &self.triggers.store;
        let mut cursors = store.lagging_cursors(self.consumer, &self.trigger.name).await?;
        for cursor in &mut cursors {
            if let Some(mut delivery) = cursor.delivery.clone()
                && delivery.upgrade_fingerprint(&self.fingerprint)
            {
                let (mut writes, delivered) = (store.trigger_writes().await?, cursor.delivered);
                ensure_current(writes.move_cursor(cursor, delivered, Some(&delivery)).await?)?;
                writes.commit().await?;
            }
        }
        Ok(cursors)
    }

    fn lag(&self, cursor: &Cursor) -> Option<Lag<'a>> {
        let consumer = self.active.policy.consumers.get(self.consumer)?.as_ref();
        let enrolled = self.active.producers.get(&cursor.key.producer)?;
        Some(Lag {
            cursor: cursor.clone(),
            consumer,
            producer: &enrolled.policy,
            grant: Grant::of([consumer], &cursor.key.producer)?,
            head: enrolled.tracked.head(),
        })
    }

    /// What lies between a cursor and the newest release, if the trigger fires on it.
    pub(super) async fn news(&self, cursor: &Cursor) -> Step<Option<(Lag<'a>, Announcement)>> {
        let Some(lag) = self.lag(cursor) else { return Ok(None) };
        let Some(newest) = lag.newest() else { return Ok(None) };
        let news =
            self.triggers.compare(lag.producer, &lag.grant, cursor.delivered, newest).await?;
        Ok(self.trigger.fires_on(&news.producer, &news.changes).then_some((lag, news)))
    }

    async fn advance(
        &mut self,
        lag: &mut Lag<'a>,
        all: &[Cursor],
        upstream: &Option<Wait>,
    ) -> Step<Option<Wait>> {
        let Some(newest) = lag.newest() else {
            return Ok(Some(("the release is being published".into(), None)));
        };
        if let Some(delivery) = &lag.cursor.delivery
            && delivery
                .due_at(newest, &self.fingerprint)
                .is_none_or(|due| due > crate::time::exact_now())
        {
            return Ok(Some(self.backing_off(delivery, newest)));
        }
        let (store, from) = (&self.triggers.store, lag.cursor.delivered);
        let mut delivery = lag.delivery(newest);
        let mut news =
            self.triggers.compare(lag.producer, &lag.grant, from, delivery.release).await?;
        if !self.trigger.fires_on(&news.producer, &news.changes) {
            let why = match news.changes.is_empty() {
                true => "no granted output changed, other than by a withdrawal",
                false => "no output that `on` names changed",
            };
            let (message, mut writes) =
                (lag.message(&delivery, news), store.trigger_writes().await?);
            lag.finish(&mut writes, &message, DeliveryState::Skipped, why).await?;
            writes.commit().await?;
            return Ok(None);
        }
        let is_new = lag.cursor.delivery.as_ref() != Some(&delivery);
        if let Some(wait) = self.hindrance(lag, is_new).or_else(|| upstream.clone()) {
            return Ok(Some(wait));
        }
        if is_new {
            self.ensure_judged(&news.producer, news.release)?;
        }
        if let Some(why) = self.obstacle(lag, &news.changes).await? {
            return Ok(Some((why, None)));
        }
        if is_new && self.fires_too_often(lag).await? {
            return Ok(self.hindrance(lag, is_new));
        }
        let others = self.rest_of_burst(lag, all).await?;
        news.other_producers =
            others.iter().map(|(other, _)| other.producer.name.clone()).collect();
        let message = lag.message(&delivery, news);
        if is_new {
            self.control.waiting.remove(&lag.producer.name);
        }
        self.save(None).await?;

        let mut writes = store.trigger_writes().await?;
        ensure_current(writes.move_cursor(&mut lag.cursor, from, Some(&delivery)).await?)?;
        writes.log(&message, DeliveryState::Pending, IN_FLIGHT).await?;
        let (mut writes, sent) = self.attempt(writes, &message).await?;
        match sent {
            Ok(answer) => {
                lag.finish(&mut writes, &message, DeliveryState::Delivered, &answer).await?;
                let (why, merged) = (format!("the plan of {} covers it", message.id), others.len());
                for (mut other, message) in others {
                    other.finish(&mut writes, &message, DeliveryState::Skipped, &why).await?;
                }
                writes.commit().await?;
                ensure_current(merged == 0).map(|()| None)
            }
            Err(failure) => {
                delivery.failed(failure, newest, &self.fingerprint, crate::time::exact_now());
                let wait = self.backing_off(&delivery, newest);
                let state =
                    delivery.ending().map_or(DeliveryState::Pending, |_| DeliveryState::Failed);
                if writes.move_cursor(&mut lag.cursor, from, Some(&delivery)).await? {
                    writes.log(&message, state, &wait.0).await?;
                }
                writes.commit().await?;
                self.save(None).await?;
                Ok(Some(wait))
            }
        }
    }

    /// The other producers whose changes a plan that started now would see.
    async fn rest_of_burst(&self, lag: &Lag<'a>, all: &[Cursor]) -> Step<Vec<(Lag<'a>, Message)>> {
        let mut others = Vec::new();
        for cursor in all.iter().filter(|_| self.trigger.merges_producers()) {
            if cursor.key != lag.cursor.key
                && let Some((other, news)) = self.news(cursor).await?
                && self.obstacle(&other, &news.changes).await?.is_none()
            {
                self.ensure_judged(&news.producer, news.release)?;
                let message = other.message(&other.delivery(news.release), news);
                others.push((other, message));
            }
        }
        Ok(others)
    }

    fn backing_off(&self, delivery: &Delivery, newest: u64) -> Wait {
        let until = delivery.due_at(newest, &self.fingerprint);
        let message = delivery.last_failure.as_ref().map_or("", |failure| &failure.message);
        let outlook = until.map_or("given up".into(), |until| format!("retrying at {until:.0},"));
        (format!("{outlook} after attempt {}: {message}", delivery.attempts), until)
    }

    /// Why the trigger itself holds back a delivery that is due.
    fn hindrance(&self, lag: &Lag, is_new: bool) -> Option<Wait> {
        let now = crate::time::exact_now();
        if let Some(Pause { since, producer }) = &self.control.paused {
            let why = format!(
                "paused since {since}, having fired too often for `{producer}`. Look for a cycle of \
                 stacks, then: outcrop triggers resume {}/{}",
                self.consumer, self.trigger.name
            );
            return Some((why, None));
        }
        if let Some(until) = self.control.limited_until(&self.fingerprint, now) {
            return Some((format!("the endpoint asked for a wait until {until:.0}"), Some(until)));
        }
        if let Some(debounce) = self.trigger.debounce.filter(|_| is_new) {
            match self.control.burst_ends(&lag.producer.name, debounce) {
                Some(end) if end <= now => {}
                // The next round observes a change that came during this one.
                end => {
                    let end = end.unwrap_or(now);
                    return Some((format!("debouncing until {end:.0}"), Some(end)));
                }
            }
        }
        None
    }

    /// Pauses the trigger if so.
    async fn fires_too_often(&mut self, lag: &Lag<'a>) -> Step<bool> {
        let an_hour_ago = crate::time::exact_now() - SignedDuration::from_hours(1);
        let since = an_hour_ago.max(self.control.resumed_at.unwrap_or_default());
        let firings = self.triggers.store.firings_since(&lag.cursor.key, since).await?;
        if firings < self.trigger.max_per_hour.into() {
            return Ok(false);
        }
        let producer = lag.producer.name.clone();
        self.control.paused = Some(Pause { since: crate::time::now(), producer: producer.clone() });
        let event = self.event(EventKind::TriggerPaused, json!({"deliveries": firings}));
        self.save(Some(Event { producer: Some(producer), ..event })).await?;
        Ok(true)
    }

    /// Why a plan that started now would not see these changes.
    pub(super) async fn obstacle(&self, lag: &Lag<'a>, changes: &Changes) -> Step<Option<String>> {
        if lag.head.record.hold.as_ref().is_some_and(|hold| hold.blocks_reads()) {
            return Ok(Some("the producer is held".into()));
        }
        let (policy, producer, head) = (&self.active.digest, &lag.producer.name, lag.head.counter);
        Ok(mirror_obstacle(&self.triggers.store, policy, lag.consumer, producer, head, changes)
            .await?)
    }
}
