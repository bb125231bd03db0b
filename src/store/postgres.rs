//! What is particular to PostgreSQL: connections that several replicas can share, and the fence
//! that keeps a replica on an old policy from writing.

use std::time::Duration;

use parking_lot::Mutex;
use sqlx::Executor;

use super::connection::Transaction;
use super::pool::{Dialect, Lane, Pool};
use super::{Engine, Result, Store, StoreError};

/// What the two narrow lanes leave is always there for urgent work.
const CONNECTIONS: u32 = 10;
const FOR_BACKGROUND: usize = 5;
const FOR_RELEASES: usize = 2;
const LONGEST_VACUUM: Duration = Duration::from_secs(600);

const DIALECT: Dialect = Dialect {
    is_remote: true,
    // A replica that freezes in a transaction must not keep its rows locked, and a statement that a
    // replica has given up must not run on.
    settings: "SET idle_in_transaction_session_timeout = '8s'; SET statement_timeout = '15s'",
    long_work_settings: Some(
        "SET idle_in_transaction_session_timeout = '60s'; SET statement_timeout = 0",
    ),
    padding: 0,
    begin_writing: "BEGIN ISOLATION LEVEL READ COMMITTED",
    begin_snapshot: "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY",
};

pub(super) struct Postgres {
    pub url: String,
    /// The digest of this replica's policy.
    pub policy: Mutex<String>,
}

impl Store {
    pub(super) async fn open_postgres(url: &str) -> Result<Self> {
        let pool = Pool::open(url, &DIALECT, CONNECTIONS).await.map_err(|error| {
            StoreError::Unusable(format!("cannot connect to PostgreSQL: {error}"))
        })?;
        let background = pool.lane(FOR_BACKGROUND);
        Ok(Self {
            reader: background.clone(),
            writer: background,
            release_writer: pool.lane(FOR_RELEASES),
            urgent_reader: pool.urgent_lane(),
            urgent_writer: pool.urgent_lane(),
            unsaved_reads: Default::default(),
            scrubbing: Default::default(),
            engine: Engine::Postgres(Postgres { url: url.to_owned(), policy: Mutex::default() }),
        })
    }

    /// Not FULL, which would stop every replica's reads.
    pub(super) async fn vacuum(&self) -> Result<()> {
        let connection = self.release_writer.acquire().await?;
        connection
            .for_long_work(LONGEST_VACUUM)
            .await?
            .execute("VACUUM value_bundles, producers, preview_stages")
            .await?;
        Ok(())
    }

    pub(super) fn postgres(&self) -> Option<&Postgres> {
        match &self.engine {
            Engine::Postgres(postgres) => Some(postgres),
            Engine::Sqlite { .. } => None,
        }
    }

    /// Whether other replicas may use this database.
    pub fn is_shared(&self) -> bool {
        self.postgres().is_some()
    }

    /// Names the policy that this replica writes under from now on.
    pub fn write_under(&self, policy: String) {
        if let Some(postgres) = self.postgres() {
            *postgres.policy.lock() = policy;
        }
    }

    /// Makes this replica's policy the active one.
    pub async fn claim_policy(&self) -> Result<()> {
        let Some(policy) = self.postgres().map(|postgres| postgres.policy.lock().clone()) else {
            return Ok(());
        };
        let claim = sqlx::query(
            "INSERT INTO active_policy (id, digest) VALUES (1, $1)
             ON CONFLICT (id) DO UPDATE SET digest = excluded.digest",
        );
        claim.bind(policy).execute(&self.urgent_writer).await?;
        Ok(())
    }

    /// A transaction that begins only under the active policy, which stays active until it ends.
    pub(super) async fn begin_fenced(&self, lane: &Lane) -> Result<Transaction> {
        let mut transaction = lane.begin().await?;
        if let Some(policy) = self.postgres().map(|postgres| postgres.policy.lock().clone()) {
            let fence = sqlx::query("SELECT 1 FROM active_policy WHERE digest = $1 FOR SHARE");
            let active = fence.bind(policy).fetch_optional(&mut *transaction).await?;
            active.ok_or(StoreError::Superseded)?;
        }
        Ok(transaction)
    }
}
