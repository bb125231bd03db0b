//! The event log.

use std::sync::atomic::{AtomicI64, Ordering};

use jiff::Timestamp;

use super::connection::Connection;
use super::{Result, Store, text};
use crate::release::{Event, EventKind};

#[derive(Clone)]
pub struct EventFilter {
    pub producer: Option<String>,
    /// A part of the producer's name.
    pub part: Option<String>,
    pub kind: Option<EventKind>,
    pub before: Option<i64>,
    pub limit: u32,
}

impl Store {
    /// Newest first, each with its position in the log.
    pub async fn events(&self, filter: &EventFilter) -> Result<Vec<(i64, Event)>> {
        let rows: Vec<(i64, String)> = sqlx::query_as(
            "SELECT at_microseconds, event FROM events
             WHERE at_microseconds < $1 AND ($2 = '' OR producer = $2) AND ($3 = '' OR kind = $3)
             AND ($5 = '' OR replace(lower(producer), $5, '') <> lower(producer))
             ORDER BY at_microseconds DESC LIMIT $4",
        )
        .bind(filter.before.unwrap_or(i64::MAX))
        .bind(text::key(filter.producer.as_deref().unwrap_or_default()))
        .bind(filter.kind.map_or("", EventKind::as_str))
        .bind(i64::from(filter.limit))
        .bind(text::key(&filter.part.as_deref().unwrap_or_default().to_lowercase()))
        .fetch_all(&self.reader)
        .await?;
        rows.into_iter()
            .map(|(position, event)| Ok((position, serde_json::from_str(&event)?)))
            .collect()
    }

    pub async fn record(&self, event: &Event) -> Result<()> {
        insert(&mut self.writer.acquire().await?, event).await
    }

    pub async fn forget_events_before(&self, cutoff: Timestamp) -> Result<()> {
        let delete = "DELETE FROM events WHERE at_microseconds IN
            (SELECT at_microseconds FROM events WHERE at_microseconds < $1 LIMIT $2)";
        self.delete_in_steps(|| sqlx::query(delete).bind(cutoff.as_microsecond())).await
    }
}

pub(super) async fn insert(connection: &mut Connection, event: &Event) -> Result<()> {
    sqlx::query(
        "INSERT INTO events (at_microseconds, kind, producer, event) VALUES ($1, $2, $3, $4)",
    )
    .bind(next_position())
    .bind(event.kind.as_str())
    .bind(event.producer.as_deref().unwrap_or_default())
    .bind(serde_json::to_string(event)?)
    .execute(&mut *connection)
    .await?;
    super::alerts::raise(connection, event).await
}

/// The time, nudged so that it always rises: the two databases share no way to number rows.
fn next_position() -> i64 {
    static LAST: AtomicI64 = AtomicI64::new(0);
    LAST.fetch_max(Timestamp::now().as_microsecond(), Ordering::Relaxed);
    LAST.fetch_add(1, Ordering::Relaxed)
}
