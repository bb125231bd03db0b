//! Removes erased values from the database's files. The debt is recorded with the erasure, so a
//! crash only delays this.

use super::connection::{Connection, Transaction};
use super::pool::Lane;
use super::{Engine, Result, Store, bundles};

impl Store {
    pub async fn scrub(&self) -> Result<()> {
        let _one_at_a_time = self.scrubbing.lock().await;
        let due = sqlx::query_as("SELECT producer, head FROM pending_scrubs");
        let due: Vec<(String, i64)> = due.fetch_all(&self.urgent_reader).await?;
        if due.is_empty() {
            return Ok(());
        }
        self.destroy_discarded(&self.release_writer).await?;
        match self.engine {
            Engine::Sqlite { .. } => self.empty_log().await?,
            Engine::Postgres(_) => self.vacuum().await?,
        }
        let mut transaction = self.release_writer.begin().await?;
        for (producer, head) in due {
            sqlx::query("DELETE FROM pending_scrubs WHERE producer = $1 AND head = $2")
                .bind(producer)
                .bind(head)
                .execute(&mut *transaction)
                .await?;
        }
        Ok(transaction.commit().await?)
    }

    /// In short transactions, so that other writers get their turns.
    pub(super) async fn destroy_discarded(&self, lane: &Lane) -> Result<()> {
        loop {
            let next =
                sqlx::query_scalar::<_, String>("SELECT producer FROM discarded_values LIMIT 1");
            let Some(producer) = next.fetch_optional(&self.urgent_reader).await? else {
                return Ok(());
            };
            let mut transaction = lock_history(lane, &producer).await?;
            bundles::destroy_some(&mut transaction, &producer).await?;
            transaction.commit().await?;
        }
    }
}

/// A transaction during which no replica commits for this producer.
pub(super) async fn lock_history(lane: &Lane, producer: &str) -> Result<Transaction> {
    let mut transaction = lane.begin().await?;
    let lock = sqlx::query("UPDATE producers SET head = head WHERE name = $1").bind(producer);
    lock.execute(&mut *transaction).await?;
    Ok(transaction)
}

/// Records the debt. `producer` may also be the id of a preview.
pub(super) async fn ask_for_scrub(
    connection: &mut Connection,
    producer: &str,
    head: u64,
) -> Result<()> {
    let insert =
        "INSERT INTO pending_scrubs (producer, head) VALUES ($1, $2) ON CONFLICT DO NOTHING";
    sqlx::query(insert).bind(producer).bind(head as i64).execute(connection).await?;
    Ok(())
}
