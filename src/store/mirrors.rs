//! What mirrors must remember across a restart. Which entries they own is recorded in the
//! mirrored store itself.

use std::collections::{HashMap, HashSet};

use jiff::Timestamp;

use super::{Result, Store, text};
use crate::policy::Mirror;

/// A mirror that has run, and has not been purged since.
pub struct RegisteredMirror {
    pub consumer: String,
    pub name: String,
    pub location: String,
    pub definition: String,
    pub failure: Option<String>,
    pub purge: Option<AskedPurge>,
}

#[derive(Clone, Copy)]
pub struct AskedPurge {
    pub is_forced: bool,
}

impl Store {
    /// Also calls off any purge of it.
    pub async fn register_mirror(&self, consumer: &str, mirror: &Mirror) -> Result<()> {
        let location = mirror.location();
        sqlx::query(
            "INSERT INTO mirrors (consumer, location, location_spelling, name, definition)
             VALUES ($1, $2, $3, $4, $5)
             ON CONFLICT (consumer, location) DO UPDATE SET name = excluded.name,
             definition = excluded.definition, purge_asked_at_microseconds = NULL",
        )
        .bind(consumer)
        .bind(text::key(&location))
        .bind(text::spelling(&location))
        .bind(&mirror.name)
        .bind(&mirror.definition)
        .execute(&self.writer)
        .await?;
        Ok(())
    }

    pub async fn registered_mirrors(&self) -> Result<Vec<RegisteredMirror>> {
        type Row = (String, String, String, String, String, Option<String>, Option<i64>, i64);
        let query = sqlx::query_as(
            "SELECT consumer, name, location, location_spelling, definition, failure,
             purge_asked_at_microseconds, purge_forced FROM mirrors ORDER BY consumer, location",
        );
        let registered = |row: Row| {
            let (consumer, name, key, spelling, definition, failure, asked, forced) = row;
            let (location, failure) = (text::from_key(key, spelling), failure.map(text::unescape));
            let purge = asked.map(|_| AskedPurge { is_forced: forced != 0 });
            RegisteredMirror { consumer, name, location, definition, failure, purge }
        };
        Ok(query.fetch_all(&self.reader).await?.into_iter().map(registered).collect())
    }

    pub async fn ask_for_purge(&self, consumer: &str, location: &str, force: bool) -> Result<()> {
        sqlx::query(
            "UPDATE mirrors SET purge_asked_at_microseconds = $3, purge_forced = $4, policy = '',
             failure = NULL WHERE consumer = $1 AND location = $2",
        )
        .bind(consumer)
        .bind(text::key(location))
        .bind(Timestamp::now().as_microsecond())
        .bind(i64::from(force))
        .execute(&self.writer)
        .await?;
        Ok(())
    }

    /// The consumer and location of each, and a number that tells a repeated request apart.
    pub async fn asked_purges(&self) -> Result<HashSet<(String, String, i64)>> {
        let query = sqlx::query_as(
            "SELECT consumer, location, location_spelling, purge_asked_at_microseconds FROM mirrors
             WHERE purge_asked_at_microseconds IS NOT NULL",
        );
        let rows: Vec<(String, String, String, i64)> = query.fetch_all(&self.reader).await?;
        let purge = |(consumer, key, spelling, at)| (consumer, text::from_key(key, spelling), at);
        Ok(rows.into_iter().map(purge).collect())
    }

    pub async fn forget_mirror(&self, consumer: &str, location: &str) -> Result<()> {
        let mut transaction = self.writer.begin().await?;
        for delete in [
            "DELETE FROM mirrors WHERE consumer = $1 AND location = $2",
            "DELETE FROM mirror_progress WHERE consumer = $1 AND location = $2",
        ] {
            sqlx::query(delete)
                .bind(consumer)
                .bind(text::key(location))
                .execute(&mut *transaction)
                .await?;
        }
        Ok(transaction.commit().await?)
    }

    /// For each producer, the head up to which withdrawn outputs have been deleted.
    pub async fn mirror_erasures(&self, location: &str) -> Result<HashMap<String, u64>> {
        let query =
            sqlx::query_as("SELECT producer, head FROM mirror_erasures WHERE location = $1");
        let rows: Vec<(String, i64)> =
            query.bind(text::key(location)).fetch_all(&self.reader).await?;
        Ok(rows.into_iter().map(|(producer, head)| (producer, head as u64)).collect())
    }

    pub async fn save_mirror_erasure(
        &self,
        location: &str,
        producer: &str,
        head: u64,
    ) -> Result<()> {
        sqlx::query(
            "INSERT INTO mirror_erasures (location, producer, head) VALUES ($1, $2, $3)
             ON CONFLICT (location, producer) DO UPDATE SET head = excluded.head",
        )
        .bind(text::key(location))
        .bind(producer)
        .bind(head as i64)
        .execute(&self.writer)
        .await?;
        Ok(())
    }

    pub async fn mirror_deletions(&self, location: &str) -> Result<HashMap<String, Timestamp>> {
        let query = sqlx::query_as(
            "SELECT entry, entry_spelling, deleted_at FROM mirror_deletions WHERE location = $1",
        );
        let rows: Vec<(String, String, i64)> =
            query.bind(text::key(location)).fetch_all(&self.reader).await?;
        Ok(rows
            .into_iter()
            .filter_map(|(key, spelling, at)| {
                Some((text::from_key(key, spelling), Timestamp::from_second(at).ok()?))
            })
            .collect())
    }

    pub async fn save_mirror_deletion(
        &self,
        location: &str,
        entry: &str,
        at: Timestamp,
    ) -> Result<()> {
        sqlx::query(
            "INSERT INTO mirror_deletions (location, entry, entry_spelling, deleted_at)
             VALUES ($1, $2, $3, $4)
             ON CONFLICT (location, entry) DO UPDATE SET deleted_at = excluded.deleted_at",
        )
        .bind(text::key(location))
        .bind(text::key(entry))
        .bind(text::spelling(entry))
        .bind(at.as_second())
        .execute(&self.writer)
        .await?;
        Ok(())
    }

    pub async fn forget_mirror_deletions_before(&self, cutoff: Timestamp) -> Result<()> {
        let delete = "DELETE FROM mirror_deletions WHERE (location, entry) IN
            (SELECT location, entry FROM mirror_deletions WHERE deleted_at < $1 LIMIT $2)
            AND deleted_at < $1";
        self.delete_in_steps(|| sqlx::query(delete).bind(cutoff.as_second())).await
    }
}
