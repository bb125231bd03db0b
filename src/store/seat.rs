//! A replica's own session with PostgreSQL. It carries the replica's advisory locks and hears the
//! others' notices. The server ends a session that falls silent, which frees its locks without a
//! clock to agree on or a row to keep writing.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use sqlx::AssertSqlSafe;
use sqlx::postgres::PgListener;

use super::connection::Connection;
use super::postgres::Postgres;
use super::timed::{PATIENCE, Timed, within};
use super::{Result, Store, StoreError};

const CHANNEL: &str = "outcrop";
/// The first halves of the locks' keys, clear of those that Terraform's pg backend uses.
const REPLICA_LOCKS: i32 = 0x4f75_7401;
const SHARD_LOCKS: i32 = 0x4f75_7402;
/// PostgreSQL refuses a longer payload.
const LONGEST_NOTICE: usize = 7999;

/// Only ever a hint to look at the database or a source.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Notice {
    Head {
        producer: String,
    },
    /// `clear` means that the check found neither a fault nor a lock.
    Polled {
        producer: String,
        clear: bool,
    },
    Wake {
        consumer: String,
    },
}

pub struct Seat<'a> {
    session: PgListener,
    postgres: &'a Postgres,
}

impl Store {
    pub async fn take_seat(&self) -> Result<Seat<'_>> {
        let postgres = self.postgres().ok_or(StoreError::Unreadable)?;
        let session = within(PATIENCE, open_session(&postgres.url)).await?;
        Ok(Seat { session, postgres })
    }

    /// Is delivered if, and when, the transaction commits.
    pub(super) async fn notify_of_head(
        &self,
        transaction: &mut Connection,
        producer: &str,
    ) -> Result<()> {
        if self.is_shared() {
            let notice = serde_json::to_string(&Notice::Head { producer: producer.to_owned() })?;
            let notify = sqlx::query("SELECT 1 FROM pg_notify($1, $2)").bind(CHANNEL).bind(notice);
            notify.execute(transaction).await?;
        }
        Ok(())
    }
}

async fn open_session(url: &str) -> sqlx::Result<PgListener> {
    let mut session = PgListener::connect(url).await?;
    // A new connection would not have the old one's locks.
    session.eager_reconnect(false);
    let silence = format!("SET idle_session_timeout = {}", Seat::LONGEST_SILENCE.as_millis());
    sqlx::query(AssertSqlSafe(silence)).execute(&mut session).await?;
    session.listen(CHANNEL).await?;
    Ok(session)
}

/// After any error the seat is lost, and must be dropped.
impl Seat<'_> {
    pub const LONGEST_SILENCE: Duration = Duration::from_secs(8);

    fn session(&mut self) -> Timed<&mut PgListener> {
        Timed { executor: &mut self.session, patience: PATIENCE }
    }

    pub async fn has_active_policy(&mut self) -> Result<bool> {
        let policy = self.postgres.policy.lock().clone();
        let query = sqlx::query("SELECT 1 FROM active_policy WHERE digest = $1").bind(policy);
        Ok(query.fetch_optional(self.session()).await?.is_some())
    }

    /// The replicas that offer to take work.
    pub async fn replicas(&mut self) -> Result<Vec<u32>> {
        let ids: Vec<i64> = sqlx::query_scalar(
            "SELECT objid::bigint FROM pg_locks
             WHERE locktype = 'advisory' AND granted AND objsubid = 2 AND classid::bigint = $1
               AND database = (SELECT oid FROM pg_database WHERE datname = current_database())",
        )
        .bind(i64::from(REPLICA_LOCKS))
        .fetch_all(self.session())
        .await?;
        Ok(ids.into_iter().map(|id| id as u32).collect())
    }

    /// Offers to take work, or withdraws the offer. Returns whether that was done.
    pub async fn offer(&mut self, replica: u32, offering: bool) -> Result<bool> {
        self.set_lock(REPLICA_LOCKS, replica, offering).await
    }

    /// Locks or unlocks a shard. Returns whether that was done.
    pub async fn hold(&mut self, shard: usize, holding: bool) -> Result<bool> {
        self.set_lock(SHARD_LOCKS, shard as u32, holding).await
    }

    async fn set_lock(&mut self, class: i32, id: u32, locked: bool) -> Result<bool> {
        let query = sqlx::query_scalar(match locked {
            true => "SELECT pg_try_advisory_lock($1, $2)",
            false => "SELECT pg_advisory_unlock($1, $2)",
        });
        Ok(query.bind(class).bind(id as i32).fetch_one(self.session()).await?)
    }

    pub async fn tell(&mut self, notices: &[Notice]) -> Result<()> {
        let payloads = notices.iter().flat_map(serde_json::to_string);
        let payloads: Vec<_> = payloads.filter(|text| text.len() <= LONGEST_NOTICE).collect();
        if !payloads.is_empty() {
            let notify = sqlx::query("SELECT pg_notify($1, payload) FROM unnest($2) payload");
            notify.bind(CHANNEL).bind(payloads).execute(self.session()).await?;
        }
        Ok(())
    }

    /// Waits for as long as it takes. `None` for a notice that only a later version understands.
    pub async fn hear(&mut self) -> Result<Option<Notice>> {
        let closed = || StoreError::Unusable("PostgreSQL closed the connection".into());
        let notification = self.session.try_recv().await?.ok_or_else(closed)?;
        Ok(serde_json::from_str(notification.payload()).ok())
    }
}
