//! How far each trigger has announced each producer. A cursor is made in the transaction of the
//! first release that its trigger should hear of, so no crash can lose one.

use super::connection::Connection;
use super::{Result, Store, TriggerWrites};
use crate::trigger::Delivery;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct CursorKey {
    pub consumer: String,
    pub trigger: String,
    pub producer: String,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Cursor {
    pub key: CursorKey,
    /// Zero before the first release.
    pub delivered: u64,
    pub delivery: Option<Delivery>,
    /// `delivery` as it was read, which a write must still find.
    stored: String,
}

impl Store {
    /// One trigger's cursors that are behind their producers.
    pub async fn lagging_cursors(&self, consumer: &str, trigger: &str) -> Result<Vec<Cursor>> {
        let rows: Vec<(String, i64, String)> = sqlx::query_as(
            "SELECT producer, delivered_release, COALESCE(delivery, 'null')
             FROM cursors JOIN producers ON name = producer
             WHERE consumer = $1 AND trigger_name = $2 AND delivered_release < current_release
             ORDER BY producer",
        )
        .bind(consumer)
        .bind(trigger)
        .fetch_all(&self.reader)
        .await?;
        let cursor = |(producer, delivered, delivery): (String, i64, String)| {
            let key =
                CursorKey { consumer: consumer.to_owned(), trigger: trigger.to_owned(), producer };
            Ok(Cursor {
                key,
                delivered: delivered as u64,
                delivery: serde_json::from_str(&delivery)?,
                stored: delivery,
            })
        };
        rows.into_iter().map(cursor).collect()
    }

    /// Drops cursors that left the policy, or putting them back later would fire for old changes.
    pub async fn retain_cursors(&self, keep: impl Fn(&CursorKey) -> bool) -> Result<()> {
        let rows: Vec<(String, String, String)> =
            sqlx::query_as("SELECT consumer, trigger_name, producer FROM cursors")
                .fetch_all(&self.reader)
                .await?;
        let mut transaction = self.begin_fenced(&self.writer).await?;
        for (consumer, trigger, producer) in rows {
            let key = CursorKey { consumer, trigger, producer };
            if keep(&key) {
                continue;
            }
            for statement in [
                "DELETE FROM cursors WHERE consumer = $1 AND trigger_name = $2 AND producer = $3",
                "UPDATE deliveries SET state = 'failed', reason = 'the trigger or its grant left the policy'
                 WHERE state = 'pending' AND consumer = $1 AND trigger_name = $2 AND producer = $3",
            ] {
                let query = sqlx::query(statement).bind(&key.consumer).bind(&key.trigger);
                query.bind(&key.producer).execute(&mut *transaction).await?;
            }
        }
        Ok(transaction.commit().await?)
    }
}

impl TriggerWrites {
    /// Changes a cursor, unless it is no longer as it was read.
    pub async fn move_cursor(
        &mut self,
        cursor: &mut Cursor,
        delivered: u64,
        delivery: Option<&Delivery>,
    ) -> Result<bool> {
        let stored = serde_json::to_string(&delivery)?;
        let written = sqlx::query(
            "UPDATE cursors SET delivered_release = $6, delivery = NULLIF($7, 'null')
             WHERE consumer = $1 AND trigger_name = $2 AND producer = $3
             AND delivered_release = $4 AND COALESCE(delivery, 'null') = $5",
        )
        .bind(&cursor.key.consumer)
        .bind(&cursor.key.trigger)
        .bind(&cursor.key.producer)
        .bind(cursor.delivered as i64)
        .bind(&cursor.stored)
        .bind(delivered as i64)
        .bind(&stored)
        .execute(&mut *self.0)
        .await?;
        let moved = written.rows_affected() > 0;
        if moved {
            (cursor.delivered, cursor.delivery, cursor.stored) =
                (delivered, delivery.cloned(), stored);
        }
        Ok(moved)
    }
}

/// Gives triggers that have no cursor yet one at the previous release.
pub(super) async fn start(
    connection: &mut Connection,
    keys: &[CursorKey],
    previous: i64,
) -> Result<()> {
    for key in keys {
        sqlx::query(
            "INSERT INTO cursors (consumer, trigger_name, producer, delivered_release)
             VALUES ($1, $2, $3, $4) ON CONFLICT DO NOTHING",
        )
        .bind(&key.consumer)
        .bind(&key.trigger)
        .bind(&key.producer)
        .bind(previous)
        .execute(&mut *connection)
        .await?;
    }
    Ok(())
}

/// Moves the cursors that were up to date past a release that is not to be announced.
pub(super) async fn skip(connection: &mut Connection, producer: &str, release: i64) -> Result<()> {
    sqlx::query("UPDATE cursors SET delivered_release = $2 WHERE producer = $1 AND delivered_release = $2 - 1")
        .bind(producer)
        .bind(release)
        .execute(connection)
        .await?;
    Ok(())
}
