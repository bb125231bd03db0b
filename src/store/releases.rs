//! Producers' heads and releases.

use std::collections::HashMap;
use std::sync::Arc;

use jiff::Timestamp;

use super::connection::Connection;
use super::spans::Selection;
use super::{CursorKey, Result, Store, StoreError, bundles, cursors, events, spans};
use crate::guard::Outputs;
use crate::release::{Change, Head, Publication, Release};

macro_rules! select_heads {
    ($filter:literal) => {
        concat!(
            "SELECT name, head, record, current_release, published_at
             FROM producers LEFT JOIN releases ON producer = name AND number = current_release ",
            $filter
        )
    };
}

type HeadRow = (String, i64, String, i64, Option<i64>);

impl Store {
    pub async fn heads(&self) -> Result<HashMap<String, Head>> {
        let mut snapshot = self.reader.snapshot().await?;
        let rows: Vec<HeadRow> =
            sqlx::query_as(select_heads!("")).fetch_all(&mut *snapshot).await?;
        let mut outputs = spans::load(&mut snapshot, Selection::Current).await?;
        snapshot.commit().await?;
        rows.into_iter()
            .map(|row| Ok((row.0.clone(), head(outputs.remove(&row.0).unwrap_or_default(), row)?)))
            .collect()
    }

    pub async fn head_counters(&self) -> Result<impl Iterator<Item = (String, u64)> + use<>> {
        let query = sqlx::query_as("SELECT name, head FROM producers");
        let rows: Vec<(String, i64)> = query.fetch_all(&self.urgent_reader).await?;
        Ok(rows.into_iter().map(|(producer, counter)| (producer, counter as u64)))
    }

    /// The stored head, unless it has the counter `known`. After a failover it may be an older one.
    pub async fn head_unless(&self, producer: &str, known: u64) -> Result<Option<Head>> {
        let mut connection = self.urgent_reader.acquire().await?;
        // It nearly always has, and then one statement is enough.
        let query = sqlx::query_scalar("SELECT head FROM producers WHERE name = $1").bind(producer);
        match query.fetch_optional(&mut connection).await?.unwrap_or(0i64) as u64 {
            stored if stored == known => return Ok(None),
            0 => return Ok(Some(Head::default())),
            _ => {}
        }
        let mut snapshot = connection.snapshot().await?;
        let query = sqlx::query_as(select_heads!("WHERE name = $1")).bind(producer);
        let row: HeadRow = query.fetch_one(&mut *snapshot).await?;
        let head = head(outputs(&mut snapshot, producer, row.3).await?, row)?;
        snapshot.commit().await?;
        Ok(Some(head))
    }

    /// `None` if there never was such a release, or retention has removed it.
    pub async fn release(&self, producer: &str, number: u64) -> Result<Option<Release>> {
        let Ok(number) = i64::try_from(number) else { return Ok(None) };
        let mut snapshot = self.reader.snapshot().await?;
        let query = sqlx::query_scalar(
            "SELECT published_at FROM releases WHERE producer = $1 AND number = $2",
        );
        let release = match query.bind(producer).bind(number).fetch_optional(&mut *snapshot).await?
        {
            Some(published_at) => Some(release(
                outputs(&mut snapshot, producer, number).await?,
                number,
                published_at,
            )?),
            None => None,
        };
        snapshot.commit().await?;
        Ok(release)
    }

    /// Commits a change unless the head has moved since it was decided. `triggers` are those that
    /// should hear of a new release.
    pub async fn commit(
        &self,
        producer: &str,
        change: &Change,
        triggers: &[CursorKey],
    ) -> Result<bool> {
        let lane = if change.erases() { &self.urgent_writer } else { &self.release_writer };
        let mut transaction = self.begin_fenced(lane).await?;
        let number = change.head.number().unwrap_or(0) as i64;
        let exists = sqlx::query("SELECT 1 FROM producers WHERE name = $1").bind(producer);
        // After a failover the row may be gone, and the insert below would not notice.
        if change.onto > 0 && exists.fetch_optional(&mut *transaction).await?.is_none() {
            return Ok(false);
        }
        let advanced = sqlx::query(
            "INSERT INTO producers (name, head, current_release, record) VALUES ($1, $2, $3, $4)
             ON CONFLICT (name) DO UPDATE
             SET head = excluded.head, current_release = excluded.current_release, record = excluded.record
             WHERE producers.head = $5",
        )
        .bind(producer)
        .bind(change.head.counter as i64)
        .bind(number)
        // It has `deprecated` messages, which may have to be erased.
        .bind(transaction.padding() + &serde_json::to_string(&change.head.record)?)
        .bind(change.onto as i64)
        .execute(&mut *transaction)
        .await?;
        if advanced.rows_affected() == 0 {
            return Ok(false);
        }
        if change.erases() {
            erase(&mut transaction, producer, change).await?;
        }
        if let Some(release) =
            change.head.release.as_ref().filter(|_| change.publication != Publication::None)
        {
            save(&mut transaction, producer, release).await?;
        }
        if matches!(change.publication, Publication::Announced | Publication::Quiet) {
            super::arrivals::published(&mut transaction, producer, &change.head).await?;
        }
        match change.publication {
            Publication::Announced => {
                cursors::start(&mut transaction, triggers, number - 1).await?
            }
            Publication::Quiet => cursors::skip(&mut transaction, producer, number).await?,
            Publication::None | Publication::Amended => {}
        }
        for event in &change.events {
            events::insert(&mut transaction, event).await?;
        }
        self.notify_of_head(&mut transaction, producer).await?;
        transaction.commit().await?;
        Ok(true)
    }
}

async fn erase(connection: &mut Connection, producer: &str, change: &Change) -> Result<()> {
    for (output, reason) in &change.erased {
        spans::erase(connection, producer, output, *reason).await?;
    }
    super::previews::erase_those_of(connection, producer).await?;
    // Usually that is all of them. The scrub destroys the rest of a long history.
    bundles::destroy_some(connection, producer).await?;
    super::scrub::ask_for_scrub(connection, producer, change.head.counter).await
}

async fn save(connection: &mut Connection, producer: &str, release: &Release) -> Result<()> {
    sqlx::query(
        "INSERT INTO releases (producer, number, published_at) VALUES ($1, $2, $3)
         ON CONFLICT DO NOTHING",
    )
    .bind(producer)
    .bind(release.number as i64)
    .bind(release.published_at.as_second())
    .execute(&mut *connection)
    .await?;
    spans::publish(connection, producer, release.number as i64, &release.outputs).await
}

fn head(outputs: Outputs, (_, counter, record, number, published_at): HeadRow) -> Result<Head> {
    let release = match (number, published_at) {
        (0, _) => None,
        (_, Some(at)) => Some(Arc::new(release(outputs, number, at)?)),
        (_, None) => return Err(StoreError::Unreadable),
    };
    Ok(Head { counter: counter as u64, release, record: serde_json::from_str(&record)? })
}

fn release(outputs: Outputs, number: i64, published_at: i64) -> Result<Release> {
    let published_at = Timestamp::from_second(published_at).map_err(|_| StoreError::Unreadable)?;
    Ok(Release { number: number as u64, published_at, outputs })
}

async fn outputs(snapshot: &mut Connection, producer: &str, number: i64) -> Result<Outputs> {
    let mut by_producer = spans::load(snapshot, Selection::Release(producer, number)).await?;
    Ok(by_producer.remove(producer).unwrap_or_default())
}
