//! Removes old releases. A producer's history only ever loses its start, so it has no holes.

use std::collections::HashMap;

use jiff::Timestamp;

use super::batches::ROWS_PER_STEP;
use super::scrub::lock_history;
use super::{Result, Store, spans};
use crate::trigger::Message;

impl Store {
    /// Removes the releases that a later one had replaced before `cutoff`. It keeps every release
    /// from the oldest that a trigger's cursor or a pending delivery compares with.
    pub async fn forget_releases_before(&self, cutoff: Timestamp) -> Result<()> {
        // Each of these bounds only rises, so they hold while the steps run.
        let bounds: Vec<(String, i64, i64, i64)> = sqlx::query_as(
            "SELECT name,
               COALESCE((SELECT MIN(number) FROM releases WHERE producer = name), current_release),
               COALESCE((SELECT number - 1 FROM releases WHERE producer = name AND published_at >= $1
                         ORDER BY number LIMIT 1), current_release),
               COALESCE((SELECT MIN(delivered_release) FROM cursors WHERE producer = name),
                        current_release)
             FROM producers",
        )
        .bind(cutoff.as_second())
        .fetch_all(&self.reader)
        .await?;
        let pending = self.oldest_in_pending_deliveries().await?;
        for (producer, oldest, current_at_cutoff, delivered) in bounds {
            let announced = pending.get(&producer).copied().unwrap_or(i64::MAX);
            let keep = current_at_cutoff.min(delivered).min(announced);
            self.forget_history(&producer, oldest, keep).await?;
        }
        // What a crash left.
        self.destroy_discarded(&self.writer).await
    }

    /// Removes the releases before `keep`. There is none before `oldest`.
    pub(super) async fn forget_history(
        &self,
        producer: &str,
        mut oldest: i64,
        keep: i64,
    ) -> Result<()> {
        if oldest < keep {
            self.forget_arrivals(producer, keep).await?;
        }
        while oldest < keep {
            oldest = self.forget_some_releases(producer, keep).await?;
            self.destroy_discarded(&self.writer).await?;
        }
        Ok(())
    }

    /// By producer.
    async fn oldest_in_pending_deliveries(&self) -> Result<HashMap<String, i64>> {
        let query = sqlx::query_scalar("SELECT message FROM deliveries WHERE state = 'pending'");
        let messages: Vec<String> = query.fetch_all(&self.reader).await?;
        let mut oldest = HashMap::new();
        for message in messages {
            let message: Message = serde_json::from_str(&message)?;
            let Some(news) = message.announcement() else { continue };
            let from = news.previous_release.unwrap_or(0) as i64;
            let known = oldest.entry(news.producer.clone()).or_insert(from);
            *known = from.min(*known);
        }
        Ok(oldest)
    }

    async fn forget_arrivals(&self, producer: &str, keep: i64) -> Result<()> {
        let delete = "DELETE FROM arrivals WHERE (producer, consumer, location, release_number) IN
            (SELECT producer, consumer, location, release_number FROM arrivals
             WHERE producer = $1 AND release_number < $2 LIMIT $3)";
        self.delete_in_steps(|| sqlx::query(delete).bind(producer).bind(keep)).await
    }

    /// Gives the number below which nothing is left.
    async fn forget_some_releases(&self, producer: &str, keep: i64) -> Result<i64> {
        let mut transaction = lock_history(&self.writer, producer).await?;
        let mut end = keep;
        for last_of_step in [
            "SELECT number FROM releases WHERE producer = $1 ORDER BY number LIMIT 1 OFFSET $2",
            "SELECT last_release FROM output_spans WHERE producer = $1
             ORDER BY last_release LIMIT 1 OFFSET $2",
        ] {
            let query = sqlx::query_scalar(last_of_step).bind(producer).bind(ROWS_PER_STEP);
            let last: Option<i64> = query.fetch_optional(&mut *transaction).await?;
            end = last.map_or(end, |last| end.min(last.saturating_add(1)));
        }
        let delete = sqlx::query("DELETE FROM releases WHERE producer = $1 AND number < $2");
        delete.bind(producer).bind(end).execute(&mut *transaction).await?;
        spans::forget_before(&mut transaction, producer, end).await?;
        transaction.commit().await?;
        Ok(end)
    }
}
