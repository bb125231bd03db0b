//! Deletes what ephemeral producers leave behind. Events and deliveries have only names, and stay.

use sqlx::AssertSqlSafe;

use super::scrub::ask_for_scrub;
use super::{Result, Store};

/// Those with a `producer` column, apart from the logs and what each mirror keeps up to date itself.
const TABLES: [&str; 11] = [
    "arrivals",
    "cursors",
    "discarded_values",
    "exposures",
    "last_reads",
    "late_stacks",
    "mirror_erasures",
    "plan_reports",
    "output_spans",
    "releases",
    "value_bundles",
];

impl Store {
    pub async fn has_announced(&self, producer: &str, release: u64) -> Result<bool> {
        let lagging =
            "SELECT 1 FROM cursors WHERE producer = $1 AND delivered_release < $2 LIMIT 1";
        let lagging = sqlx::query(lagging).bind(producer).bind(release as i64);
        Ok(lagging.fetch_optional(&self.reader).await?.is_none())
    }

    /// A trigger that is further behind starts again at `keep`, as if that were the first release.
    /// Returns `false`, and deletes nothing, if the head has moved on from this counter.
    pub async fn delete_releases_before(
        &self,
        producer: &str,
        keep: u64,
        head: u64,
    ) -> Result<bool> {
        let mut transaction = self.begin_fenced(&self.writer).await?;
        // The next life counts its releases from 1 again.
        let current = sqlx::query("SELECT 1 FROM producers WHERE name = $1 AND head = $2");
        if current
            .bind(producer)
            .bind(head as i64)
            .fetch_optional(&mut *transaction)
            .await?
            .is_none()
        {
            return Ok(false);
        }
        let lagging = "(SELECT consumer, trigger_name FROM cursors
            WHERE producer = $1 AND delivered_release < $2)";
        for statement in [
            format!("{GIVE_UP} AND (consumer, trigger_name) IN {lagging}"),
            "UPDATE cursors SET delivered_release = $2 - 1, delivery = NULL
             WHERE producer = $1 AND delivered_release < $2"
                .into(),
        ] {
            let query = sqlx::query(AssertSqlSafe(statement)).bind(producer).bind(keep as i64);
            query.execute(&mut *transaction).await?;
        }
        transaction.commit().await?;
        self.forget_history(producer, 0, keep as i64).await?;
        ask_for_scrub(&mut self.writer.acquire().await?, producer, head).await.map(|()| true)
    }

    /// Returns `false`, and deletes nothing, if its head has moved on from this counter.
    pub async fn delete_producer(&self, producer: &str, head: u64) -> Result<bool> {
        let mut transaction = self.begin_fenced(&self.writer).await?;
        let delete = sqlx::query("DELETE FROM producers WHERE name = $1 AND head = $2");
        let deleted = delete.bind(producer).bind(head as i64).execute(&mut *transaction).await?;
        if deleted.rows_affected() == 0 {
            return Ok(false);
        }
        let deletions = TABLES.map(|table| format!("DELETE FROM {table} WHERE producer = $1"));
        let others = ["DELETE FROM bindings WHERE name = $1", GIVE_UP].map(String::from);
        for statement in deletions.into_iter().chain(others) {
            sqlx::query(AssertSqlSafe(statement)).bind(producer).execute(&mut *transaction).await?;
        }
        ask_for_scrub(&mut transaction, producer, head).await?;
        self.notify_of_head(&mut transaction, producer).await?;
        transaction.commit().await?;
        Ok(true)
    }
}

const GIVE_UP: &str =
    "UPDATE deliveries SET state = 'failed', reason = 'the producer was destroyed'
    WHERE state = 'pending' AND queued = 0 AND producer = $1";
