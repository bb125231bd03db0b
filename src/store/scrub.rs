//! Removes erased values from the database's files. The debt is recorded with the erasure, so a
//! crash only delays this.

use super::{Engine, Result, Store};

impl Store {
    pub async fn scrub(&self) -> Result<()> {
        let _one_at_a_time = self.scrubbing.lock().await;
        let due = sqlx::query_as("SELECT producer, head FROM pending_scrubs");
        let due: Vec<(String, i64)> = due.fetch_all(&self.urgent_reader).await?;
        if due.is_empty() {
            return Ok(());
        }
        match self.engine {
            Engine::Sqlite { .. } => self.rebuild_file().await?,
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
}
