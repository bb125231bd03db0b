//! The log of deliveries and their attempts, which is also the queue of those that no cursor drives.

use jiff::Timestamp;

use super::batches::ROWS_PER_STEP;
use super::connection::{Connection, Transaction};
use super::{CursorKey, Result, Store, events, text};
use crate::release::Event;
use crate::trigger::{Attempt, Delivery, DeliveryRecord, DeliveryState, Message};

#[derive(Debug, Clone, Default)]
pub struct DeliveryFilter {
    pub consumer: Option<String>,
    pub trigger: Option<String>,
    pub producer: Option<String>,
    pub state: Option<DeliveryState>,
    /// A `created_at` in microseconds.
    pub before: Option<i64>,
    pub limit: u32,
}

macro_rules! select_records {
    ($filter:literal) => {
        concat!(
            "SELECT message, state, reason, (SELECT COUNT(*) FROM delivery_attempts WHERE delivery = id)
             FROM deliveries ",
            $filter
        )
    };
}

fn record(
    (message, state, reason, count): (String, String, String, i64),
) -> Result<DeliveryRecord> {
    let (message, state) = (serde_json::from_str(&message)?, serde_json::from_value(state.into())?);
    let reason = text::unescape(reason);
    Ok(DeliveryRecord { message, state, reason, attempt_count: count as u64 })
}

impl Store {
    /// Newest first.
    pub async fn deliveries(&self, filter: &DeliveryFilter) -> Result<Vec<DeliveryRecord>> {
        let rows = sqlx::query_as(select_records!(
            "WHERE at_microseconds < $1 AND ($2 = '' OR consumer = $2) AND ($3 = '' OR trigger_name = $3)
             AND ($4 = '' OR producer = $4) AND ($5 = '' OR state = $5)
             ORDER BY at_microseconds DESC LIMIT $6"
        ))
        .bind(filter.before.unwrap_or(i64::MAX))
        .bind(text::key(filter.consumer.as_deref().unwrap_or_default()))
        .bind(text::key(filter.trigger.as_deref().unwrap_or_default()))
        .bind(text::key(filter.producer.as_deref().unwrap_or_default()))
        .bind(filter.state.map_or("", DeliveryState::as_str))
        .bind(i64::from(filter.limit))
        .fetch_all(&self.reader)
        .await?;
        rows.into_iter().map(record).collect()
    }

    pub async fn delivery(&self, id: &str) -> Result<Option<DeliveryRecord>> {
        let query = sqlx::query_as(select_records!("WHERE id = $1"));
        query.bind(text::key(id)).fetch_optional(&self.reader).await?.map(record).transpose()
    }

    /// Oldest first.
    pub async fn attempts(&self, delivery: &str) -> Result<Vec<Attempt>> {
        let rows: Vec<String> = sqlx::query_scalar(
            "SELECT attempt FROM delivery_attempts WHERE delivery = $1 ORDER BY at_microseconds",
        )
        .bind(text::key(delivery))
        .fetch_all(&self.reader)
        .await?;
        rows.iter().map(|attempt| Ok(serde_json::from_str(attempt)?)).collect()
    }

    /// One trigger's tests, replays and alerts that are still to be sent, oldest first, each with
    /// its schedule if it has failed before.
    pub async fn queued_deliveries(
        &self,
        consumer: &str,
        trigger: &str,
    ) -> Result<Vec<(Message, Option<Delivery>)>> {
        let rows: Vec<(String, String)> = sqlx::query_as(
            "SELECT message, schedule FROM deliveries
             WHERE state = 'pending' AND consumer = $1 AND trigger_name = $2 AND queued = 1
             ORDER BY at_microseconds",
        )
        .bind(consumer)
        .bind(trigger)
        .fetch_all(&self.reader)
        .await?;
        let read = |(message, schedule): &(String, String)| {
            Ok((serde_json::from_str(message)?, serde_json::from_str(schedule)?))
        };
        rows.iter().map(read).collect()
    }

    /// How many deliveries a cursor has begun since then.
    pub async fn firings_since(&self, key: &CursorKey, since: Timestamp) -> Result<u64> {
        let count: i64 = sqlx::query_scalar(
            "SELECT COUNT(*) FROM deliveries WHERE consumer = $1 AND trigger_name = $2 AND producer = $3
             AND at_microseconds >= $4 AND queued = 0 AND state <> 'skipped'",
        )
        .bind(&key.consumer)
        .bind(&key.trigger)
        .bind(&key.producer)
        .bind(since.as_microsecond())
        .fetch_one(&self.reader)
        .await?;
        Ok(count as u64)
    }

    pub async fn forget_deliveries_before(&self, cutoff: Timestamp) -> Result<()> {
        let cutoff = cutoff.as_microsecond();
        while self.forget_some_deliveries(cutoff).await? {}
        let delete = "DELETE FROM delivery_attempts WHERE (delivery, at_microseconds) IN
            (SELECT delivery, at_microseconds FROM delivery_attempts WHERE at_microseconds < $1 LIMIT $2)";
        self.delete_in_steps(|| sqlx::query(delete).bind(cutoff)).await
    }

    /// Returns whether there may be more.
    async fn forget_some_deliveries(&self, cutoff: i64) -> Result<bool> {
        macro_rules! among_oldest {
            ($delete:literal) => {
                sqlx::query(concat!(
                    $delete,
                    " IN (SELECT id FROM deliveries WHERE at_microseconds < $1 AND state <> 'pending'
                     ORDER BY at_microseconds, id LIMIT $2)"
                ))
                .bind(cutoff)
                .bind(ROWS_PER_STEP)
            };
        }
        let mut transaction = self.writer.begin().await?;
        let attempts = among_oldest!("DELETE FROM delivery_attempts WHERE delivery");
        attempts.execute(&mut *transaction).await?;
        let deliveries = among_oldest!("DELETE FROM deliveries WHERE id");
        let deleted = deliveries.execute(&mut *transaction).await?.rows_affected();
        transaction.commit().await?;
        Ok(deleted == ROWS_PER_STEP as u64)
    }

    pub async fn trigger_writes(&self) -> Result<TriggerWrites> {
        Ok(TriggerWrites(self.begin_fenced(&self.writer).await?))
    }

    /// Not fenced: a call that was made is recorded even if the policy has changed since.
    pub async fn outcome_writes(&self) -> Result<TriggerWrites> {
        Ok(TriggerWrites(self.writer.begin().await?))
    }
}

/// One transaction. A method that gives `false` found that another writer had come first.
pub struct TriggerWrites(pub(super) Transaction);

impl TriggerWrites {
    /// Adds a cursor's delivery, or updates any that is still pending.
    pub async fn log(
        &mut self,
        message: &Message,
        state: DeliveryState,
        why: &str,
    ) -> Result<bool> {
        upsert(&mut self.0, message, false, state, why).await
    }

    pub async fn enqueue(&mut self, message: &Message) -> Result<()> {
        enqueue(&mut self.0, message).await
    }

    pub async fn reschedule(&mut self, schedule: &Delivery) -> Result<()> {
        sqlx::query("UPDATE deliveries SET schedule = $2 WHERE id = $1 AND state = 'pending'")
            .bind(&schedule.id)
            .bind(serde_json::to_string(schedule)?)
            .execute(&mut *self.0)
            .await?;
        Ok(())
    }

    pub async fn attempt(&mut self, delivery: &str, attempt: &Attempt) -> Result<()> {
        sqlx::query(
            "INSERT INTO delivery_attempts (delivery, at_microseconds, attempt) VALUES ($1, $2, $3)
             ON CONFLICT (delivery, at_microseconds) DO UPDATE SET attempt = excluded.attempt",
        )
        .bind(delivery)
        .bind(attempt.at.as_microsecond())
        .bind(serde_json::to_string(attempt)?)
        .execute(&mut *self.0)
        .await?;
        Ok(())
    }

    pub async fn event(&mut self, event: &Event) -> Result<()> {
        events::insert(&mut self.0, event).await
    }

    pub async fn commit(self) -> Result<()> {
        Ok(self.0.commit().await?)
    }
}

pub(super) async fn enqueue(connection: &mut Connection, message: &Message) -> Result<()> {
    upsert(connection, message, true, DeliveryState::Pending, "queued").await.map(drop)
}

async fn upsert(
    connection: &mut Connection,
    message: &Message,
    queued: bool,
    state: DeliveryState,
    reason: &str,
) -> Result<bool> {
    let written = sqlx::query(
        "INSERT INTO deliveries
         (id, consumer, trigger_name, producer, at_microseconds, queued, state, reason, message, schedule)
         VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, 'null')
         ON CONFLICT (id) DO UPDATE
         SET state = excluded.state, reason = excluded.reason, message = excluded.message
         WHERE deliveries.state = 'pending'",
    )
    .bind(&message.id)
    .bind(&message.consumer)
    .bind(&message.trigger)
    .bind(message.producer().unwrap_or_default())
    .bind(message.created_at.as_microsecond())
    .bind(i64::from(queued))
    .bind(state.as_str())
    .bind(text::escape(reason))
    .bind(serde_json::to_string(message)?)
    .execute(connection)
    .await?;
    Ok(written.rows_affected() > 0)
}
