//! Producers' heads and releases.

use std::collections::HashMap;
use std::sync::Arc;

use futures::TryStreamExt;
use jiff::Timestamp;

use super::connection::Connection;
use super::{CursorKey, Result, Store, StoreError, cursors, events};
use crate::guard::Outputs;
use crate::release::{Change, Head, Publication, Release};

macro_rules! select_heads {
    ($filter:literal) => {
        concat!(
            "SELECT name, head, record, current_release, COALESCE(published_at, 0), COALESCE(outputs, '')
             FROM producers LEFT JOIN releases ON producer = name AND number = current_release ",
            $filter
        )
    };
}

type HeadRow = (String, i64, String, i64, i64, String);

impl Store {
    pub async fn heads(&self) -> Result<HashMap<String, Head>> {
        let rows = sqlx::query_as(select_heads!("")).fetch(&self.reader).map_err(StoreError::from);
        rows.and_then(async |row| head(row)).try_collect().await
    }

    pub async fn head_counters(&self) -> Result<impl Iterator<Item = (String, u64)> + use<>> {
        let query = sqlx::query_as("SELECT name, head FROM producers");
        let rows: Vec<(String, i64)> = query.fetch_all(&self.urgent_reader).await?;
        Ok(rows.into_iter().map(|(producer, counter)| (producer, counter as u64)))
    }

    /// The stored head, if its counter is past `known`.
    pub async fn head_after(&self, producer: &str, known: u64) -> Result<Option<Head>> {
        let query = sqlx::query_as(select_heads!("WHERE name = $1 AND head > $2"));
        let query = query.bind(producer).bind(known as i64);
        let row = query.fetch_optional(&self.urgent_reader).await?;
        Ok(row.map(head).transpose()?.map(|(_, head)| head))
    }

    pub async fn release(&self, producer: &str, number: u64) -> Result<Option<Release>> {
        let Ok(number) = i64::try_from(number) else { return Ok(None) };
        let row: Option<(i64, String)> = sqlx::query_as(
            "SELECT published_at, outputs FROM releases WHERE producer = $1 AND number = $2",
        )
        .bind(producer)
        .bind(number)
        .fetch_optional(&self.reader)
        .await?;
        row.map(|(published_at, outputs)| release(number, published_at, &outputs)).transpose()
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
        let advanced = sqlx::query(
            "INSERT INTO producers (name, head, current_release, record) VALUES ($1, $2, $3, $4)
             ON CONFLICT (name) DO UPDATE
             SET head = excluded.head, current_release = excluded.current_release, record = excluded.record
             WHERE producers.head = excluded.head - 1",
        )
        .bind(producer)
        .bind(change.head.counter as i64)
        .bind(number)
        .bind(serde_json::to_string(&change.head.record)?)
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
    let mut after = 0;
    // One release at a time, since there may be thousands.
    while let Some((number, published_at, outputs)) = sqlx::query_as::<_, (i64, i64, String)>(
        "SELECT number, published_at, outputs FROM releases WHERE producer = $1 AND number > $2
         ORDER BY number LIMIT 1",
    )
    .bind(producer)
    .bind(after)
    .fetch_optional(&mut *connection)
    .await?
    {
        let mut release = release(number, published_at, &outputs)?;
        let erased =
            change.erased.iter().filter(|(name, reason)| release.outputs.withhold(name, **reason));
        if erased.count() > 0 {
            save(connection, producer, &release).await?;
        }
        after = number;
    }
    sqlx::query("INSERT INTO pending_scrubs (producer, head) VALUES ($1, $2)")
        .bind(producer)
        .bind(change.head.counter as i64)
        .execute(connection)
        .await?;
    Ok(())
}

async fn save(connection: &mut Connection, producer: &str, release: &Release) -> Result<()> {
    sqlx::query(
        "INSERT INTO releases (producer, number, published_at, outputs) VALUES ($1, $2, $3, $4)
         ON CONFLICT (producer, number) DO UPDATE SET outputs = excluded.outputs",
    )
    .bind(producer)
    .bind(release.number as i64)
    .bind(release.published_at.as_second())
    .bind(serde_json::to_string(&release.outputs)?)
    .execute(connection)
    .await?;
    Ok(())
}

fn head((name, counter, record, number, published_at, outputs): HeadRow) -> Result<(String, Head)> {
    let release =
        (number > 0).then(|| release(number, published_at, &outputs).map(Arc::new)).transpose()?;
    Ok((name, Head { counter: counter as u64, release, record: serde_json::from_str(&record)? }))
}

fn release(number: i64, published_at: i64, outputs: &str) -> Result<Release> {
    Ok(Release {
        number: number as u64,
        published_at: Timestamp::from_second(published_at).map_err(|_| StoreError::Unreadable)?,
        outputs: Outputs::restore(outputs)?,
    })
}
