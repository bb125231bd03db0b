//! The database. Statements are shared between SQLite and PostgreSQL.

mod alerts;
mod arrivals;
mod batches;
mod bindings;
mod bundles;
mod connection;
mod controls;
mod copy;
mod cursors;
mod deliveries;
mod ephemeral;
mod events;
mod migrations;
mod mirror_progress;
mod mirrors;
mod outlines;
mod pool;
mod postgres;
mod previews;
mod reads;
mod refusals;
mod releases;
mod retention;
mod rollouts;
mod scrub;
mod seat;
mod sessions;
mod spans;
mod sqlite;
#[cfg(test)]
mod tests;
mod text;
mod timed;
mod upgrade;

use std::io::ErrorKind;
use std::time::Duration;

use pool::Lane;

pub use alerts::{MirrorHealth, MirrorTrouble, Subscriptions};
pub use arrivals::{Arrival, Provenance, REHEARSED, read_location};
pub use controls::Controls;
pub use cursors::{Cursor, CursorKey};
pub use deliveries::{DeliveryFilter, TriggerWrites};
pub use events::EventFilter;
pub use mirror_progress::{MirrorReports, Progress, ProgressByProducer};
pub use mirrors::RegisteredMirror;
pub use outlines::{Outline, Previous};
pub use rollouts::{PlanReport, Traffic};
pub use seat::{Notice, Seat};

#[derive(Debug, thiserror::Error)]
pub enum StoreError {
    #[error("database: {0}")]
    Database(#[source] sqlx::Error),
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

impl From<sqlx::Error> for StoreError {
    fn from(error: sqlx::Error) -> Self {
        match error {
            sqlx::Error::Io(error) if error.kind() == ErrorKind::TimedOut => Self::Silent,
            sqlx::Error::ColumnDecode { .. } | sqlx::Error::Decode(_) => Self::Unreadable,
            other => Self::Database(other),
        }
    }
}

impl From<serde_json::Error> for StoreError {
    fn from(_: serde_json::Error) -> Self {
        Self::Unreadable
    }
}

type Result<T> = std::result::Result<T, StoreError>;

/// How long one statement of a migration or a copy may take.
const LONG_WORK: Duration = Duration::from_secs(3600);

pub struct Store {
    /// These two are for work that may wait: triggers, mirrors, operators and tidying.
    reader: Lane,
    writer: Lane,
    /// For commits that erase nothing, and for scrubbing.
    release_writer: Lane,
    /// These two are for what a consumer's read or a withdrawal waits for.
    urgent_reader: Lane,
    urgent_writer: Lane,
    unsaved_reads: reads::UnsavedReads,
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
        store.upgrade().await?;
        Ok(store)
    }

    pub async fn ping(&self) -> Result<()> {
        let query = sqlx::query("SELECT 1 FROM producers LIMIT 1");
        timed::within(timed::PATIENCE, query.fetch_optional(&self.urgent_reader)).await?;
        Ok(())
    }

    /// Whether some connection is in use, or being opened.
    #[cfg(test)]
    pub fn is_busy(&self) -> bool {
        self.is_reading() || self.writer.pool.is_busy()
    }

    #[cfg(test)]
    pub fn is_reading(&self) -> bool {
        self.reader.pool.is_busy()
    }

    pub async fn close(&self) {
        self.reader.pool.close().await;
        self.writer.pool.close().await;
    }
}
