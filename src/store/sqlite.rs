//! What is particular to SQLite: its file, and leaving no erased bytes in it.
//!
//! `secure_delete` zeroes what is deleted, but not the copies that moving rows between pages leaves
//! in pages that stay in use. Only the start of a row ever moves, less than a page of it. The rest is
//! in overflow pages, which are the row's alone and are zeroed with it. So whatever may have to be
//! erased is stored behind a page of spaces, and after its deletion only the log still has it.

use std::fs::{File, OpenOptions};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::time::Duration;

use sqlx::{AssertSqlSafe, Executor, Row};

use super::pool::{Dialect, Pool};
use super::{Engine, Result, Store, StoreError};

const READERS: u32 = 6;
const BACKGROUND_READERS: usize = 4;

/// Emptying the log holds the writer while it waits for readers, so it waits briefly and often.
pub(super) const BRIEF_WAIT: Duration = Duration::from_millis(100);
const BRIEF_ATTEMPTS: u32 = 20;
/// Outlasts the store's own readings, which may overlap without end.
const LAST_WAIT: Duration = Duration::from_secs(2);
const EMPTY_LOG_PAUSE: Duration = Duration::from_millis(300);
const LONGEST_CHECKPOINT: Duration = Duration::from_secs(600);

const DIALECT: Dialect = Dialect {
    is_remote: false,
    settings: "PRAGMA busy_timeout = 10000; PRAGMA page_size = 4096; PRAGMA journal_mode = WAL;
        PRAGMA synchronous = FULL; PRAGMA secure_delete = ON;",
    padding: 4096,
    long_work_settings: None,
    begin_writing: "BEGIN IMMEDIATE",
    begin_snapshot: "BEGIN",
};

impl Store {
    pub(super) async fn open_sqlite(path: &Path) -> Result<Self> {
        let unusable = |error| {
            StoreError::Unusable(format!("cannot open the database {}: {error}", path.display()))
        };
        // The lock has a file of its own: closing any handle on the database drops SQLite's locks.
        create_private(path).map_err(unusable)?;
        let path = path.canonicalize().map_err(unusable)?;
        let exclusive = create_private(&path.with_added_extension("lock")).map_err(unusable)?;
        exclusive.try_lock().map_err(|_| {
            StoreError::Unusable(format!(
                "another Outcrop process is using the database {}: replicas need PostgreSQL",
                path.display()
            ))
        })?;
        let file_url = url::Url::from_file_path(&path).map_err(|()| StoreError::Unreadable)?;
        let url = format!("sqlite://{}", file_url.path());
        // SQLite has one writer at a time, and a queue for one connection is fairer than its lock.
        let writer = Pool::open(&url, &DIALECT, 1).await?;
        let readers = Pool::open(&url, &DIALECT, READERS).await?;
        Ok(Self {
            reader: readers.lane(BACKGROUND_READERS),
            writer: writer.lane(1),
            release_writer: writer.lane(1),
            urgent_reader: readers.urgent_lane(),
            urgent_writer: writer.urgent_lane(),
            unsaved_reads: Default::default(),
            scrubbing: Default::default(),
            engine: Engine::Sqlite { _exclusive: exclusive },
        })
    }

    pub(super) async fn empty_log(&self) -> Result<()> {
        for _ in 0..BRIEF_ATTEMPTS {
            if self.try_to_empty_log(BRIEF_WAIT).await? {
                return Ok(());
            }
            tokio::time::sleep(EMPTY_LOG_PAUSE).await;
        }
        self.try_to_empty_log(LAST_WAIT).await?.then_some(()).ok_or_else(|| {
            StoreError::Unusable("a reader keeps the write-ahead log from being emptied".into())
        })
    }

    /// Returns whether no reader was in the way for longer than `wait`.
    pub(super) async fn try_to_empty_log(&self, wait: Duration) -> Result<bool> {
        let checkpoint = format!(
            "PRAGMA busy_timeout = {}; PRAGMA wal_checkpoint(TRUNCATE); PRAGMA busy_timeout = 10000",
            wait.as_millis()
        );
        let connection = self.release_writer.acquire().await?;
        let mut connection = connection.for_long_work(LONGEST_CHECKPOINT).await?;
        let rows = connection.fetch_all(AssertSqlSafe(checkpoint)).await?;
        let is_busy: i64 = rows.get(1).ok_or(StoreError::Unreadable)?.try_get(0)?;
        Ok(is_busy == 0)
    }
}

fn create_private(path: &Path) -> std::io::Result<File> {
    OpenOptions::new().mode(0o600).create(true).append(true).open(path)
}
