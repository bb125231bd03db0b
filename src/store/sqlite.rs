//! What is particular to SQLite: its file, and leaving no erased bytes in it.

use std::fs::{File, OpenOptions};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use sqlx::Executor;

use super::pool::{Dialect, Pool};
use super::{Engine, Result, Store, StoreError};

const READERS: u32 = 6;
const BACKGROUND_READERS: usize = 4;

const DIALECT: Dialect = Dialect {
    is_remote: false,
    settings: "PRAGMA busy_timeout = 10000; PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL;
        PRAGMA secure_delete = ON;",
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

    /// Rebuilds the file and empties its log.
    pub(super) async fn rebuild_file(&self) -> Result<()> {
        // `secure_delete` misses the copies that moving rows between pages leaves behind.
        self.writer
            .acquire()
            .await?
            .for_long_work(super::LONG_WORK)
            .await?
            .execute("VACUUM")
            .await?;
        let (busy, _, _): (i64, i64, i64) =
            sqlx::query_as("PRAGMA wal_checkpoint(TRUNCATE)").fetch_one(&self.writer).await?;
        if busy != 0 {
            return Err(StoreError::Unusable(
                "a reader keeps the write-ahead log from being emptied".into(),
            ));
        }
        Ok(())
    }
}

fn create_private(path: &Path) -> std::io::Result<File> {
    OpenOptions::new().mode(0o600).create(true).append(true).open(path)
}
