//! The database. Statements are shared between SQLite and PostgreSQL.

mod alerts;
mod arrivals;
mod bindings;
mod controls;
mod copy;
mod cursors;
mod deliveries;
mod events;
mod mirror_progress;
mod mirrors;
mod postgres;
mod reads;
mod releases;
mod seat;
mod sessions;
mod sqlite;

use sqlx::AnyPool;

pub use alerts::{MirrorHealth, MirrorTrouble};
pub use arrivals::{Arrival, Provenance};
pub use controls::Controls;
pub use cursors::{Cursor, CursorKey};
pub use deliveries::{DeliveryFilter, TriggerWrites};
pub use events::EventFilter;
pub use mirror_progress::{MirrorReports, Progress, ProgressByProducer};
pub use mirrors::RegisteredMirror;
pub use seat::{Notice, Seat};

#[derive(Debug, thiserror::Error)]
pub enum StoreError {
    #[error("database: {0}")]
    Database(#[from] sqlx::Error),
    #[error("the database could not be migrated; was it written by a newer Outcrop? {0}")]
    Migration(#[from] sqlx::migrate::MigrateError),
    /// Without serde's own message, which would quote the row.
    #[error("the database holds a row that this version cannot read")]
    Unreadable,
    #[error("the database did not answer in time")]
    Silent,
    #[error("another replica has loaded a different policy, --installation or version since")]
    Superseded,
    #[error("{0}")]
    Unusable(String),
}

impl From<serde_json::Error> for StoreError {
    fn from(_: serde_json::Error) -> Self {
        Self::Unreadable
    }
}

type Result<T> = std::result::Result<T, StoreError>;

pub struct Store {
    reader: AnyPool,
    /// SQLite has one writer at a time, and a queue for one connection is fairer than its lock.
    writer: AnyPool,
    scrubbing: tokio::sync::Mutex<()>,
    engine: Engine,
}

enum Engine {
    Sqlite { _exclusive: std::fs::File },
    Postgres(postgres::Postgres),
}

impl Store {
    pub async fn open(url: &str) -> Result<Self> {
        sqlx::any::install_default_drivers();
        let store = match url.split_once("://") {
            Some(("sqlite", path)) => Self::open_sqlite(path.as_ref()).await?,
            Some(("postgres" | "postgresql", _)) => Self::open_postgres(url).await?,
            _ => {
                let expected = "the database must be given as sqlite://PATH or postgres://…";
                return Err(StoreError::Unusable(expected.into()));
            }
        };
        // On PostgreSQL this takes a lock, so replicas may start together.
        sqlx::migrate!().run(&store.writer).await?;
        Ok(store)
    }

    pub async fn ping(&self) -> Result<()> {
        let query = sqlx::query("SELECT 1 FROM producers LIMIT 1");
        in_time(query.fetch_optional(&self.reader)).await.map(drop)
    }

    /// Removes erased values from the database's files. The debt is recorded with the erasure, so
    /// a crash only delays this.
    pub async fn scrub(&self) -> Result<()> {
        let _one_at_a_time = self.scrubbing.lock().await;
        let due = sqlx::query_as("SELECT producer, head FROM pending_scrubs");
        let due: Vec<(String, i64)> = in_time(due.fetch_all(&self.reader)).await?;
        if due.is_empty() {
            return Ok(());
        }
        match self.engine {
            Engine::Sqlite { .. } => self.rebuild_file().await?,
            // Not FULL, which would stop every replica's reads.
            Engine::Postgres(_) => {
                sqlx::raw_sql("VACUUM releases").execute(&self.writer).await.map(drop)?
            }
        }
        let mut transaction = self.writer.begin().await?;
        for (producer, head) in due {
            sqlx::query("DELETE FROM pending_scrubs WHERE producer = $1 AND head = $2")
                .bind(producer)
                .bind(head)
                .execute(&mut *transaction)
                .await?;
        }
        Ok(transaction.commit().await?)
    }

    /// Whether a connection is in use, or being opened.
    #[cfg(test)]
    pub fn is_busy(&self) -> bool {
        [&self.reader, &self.writer].iter().any(|pool| pool.size() as usize > pool.num_idle())
    }

    pub async fn close(&self) {
        self.reader.close().await;
        self.writer.close().await;
    }
}

/// A connection to a host that has vanished would otherwise hang for minutes.
async fn in_time<T>(query: impl Future<Output = sqlx::Result<T>>) -> Result<T> {
    Ok(tokio::time::timeout(postgres::PATIENCE, query).await.map_err(|_| StoreError::Silent)??)
}
