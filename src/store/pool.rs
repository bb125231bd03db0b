//! Connections, and who gets the next one.
//!
//! Work comes in lanes. A lane admits only so many at once to the pool's queue, so however long its
//! own queue grows, another lane waits for no more than those. sqlx's pool has a single queue, and
//! checks a returned connection with no time limit.

use std::fmt;
use std::io::ErrorKind;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::future::BoxFuture;
use futures::{FutureExt, StreamExt, TryFutureExt, TryStreamExt, stream};
use parking_lot::Mutex;
use sqlx::any::{AnyRow, AnyStatement, AnyTypeInfo};
use sqlx::{Any, AnyConnection, Connection as _, Execute, Executor, SqlStr};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::connection::{Connection, Transaction};
use super::timed::{Answers, PATIENCE, within};

const LONGEST_QUEUEING: Duration = Duration::from_secs(30);
/// A remote connection that was idle for longer is tried before it is used.
const TRUSTED_FOR: Duration = Duration::from_secs(1);
const PING_PATIENCE: Duration = Duration::from_secs(2);
/// So that connections follow the host's name when it moves.
const LIFETIME: Duration = Duration::from_secs(30 * 60);
const RECONNECT_PAUSE: Duration = Duration::from_millis(200);

/// What differs between the engines' connections.
#[derive(Debug)]
pub(super) struct Dialect {
    pub is_remote: bool,
    pub settings: &'static str,
    /// Lifts the server's own time limits, if it has any.
    pub long_work_settings: Option<&'static str>,
    /// How many spaces go before text that may have to be erased.
    pub padding: usize,
    pub begin_writing: &'static str,
    pub begin_snapshot: &'static str,
}

pub(super) struct Pool {
    url: String,
    pub dialect: &'static Dialect,
    size: u32,
    turns: Arc<Semaphore>,
    idle: Mutex<Vec<(Link, Instant)>>,
}

/// An open connection.
#[derive(Debug)]
pub(super) struct Link {
    pub raw: AnyConnection,
    opened: Instant,
}

/// The right to one of the pool's connections.
#[derive(Debug)]
pub(super) struct Turn {
    _in_pool: OwnedSemaphorePermit,
    _in_lane: OwnedSemaphorePermit,
}

#[derive(Debug, Clone)]
pub(super) struct Lane {
    pub pool: Arc<Pool>,
    places: Arc<Semaphore>,
}

/// Without the URL, which may have a password.
impl fmt::Debug for Pool {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Pool").finish_non_exhaustive()
    }
}

impl Pool {
    pub async fn open(url: &str, dialect: &'static Dialect, size: u32) -> sqlx::Result<Arc<Self>> {
        let turns = Arc::new(Semaphore::new(size as usize));
        let pool = Self { url: url.to_owned(), dialect, size, turns, idle: Mutex::default() };
        pool.give_back(within(PATIENCE, pool.connect()).await?);
        Ok(Arc::new(pool))
    }

    /// A lane that has at most `width` of the connections at once.
    pub fn lane(self: &Arc<Self>, width: usize) -> Lane {
        Lane { pool: self.clone(), places: Arc::new(Semaphore::new(width)) }
    }

    /// A lane that queues for nothing but the pool itself.
    pub fn urgent_lane(self: &Arc<Self>) -> Lane {
        self.lane(Semaphore::MAX_PERMITS)
    }

    pub fn give_back(&self, mut link: Link) {
        link.raw.shrink_buffers();
        self.idle.lock().push((link, Instant::now()));
    }

    #[cfg(test)]
    pub fn is_busy(&self) -> bool {
        self.turns.available_permits() < self.size as usize
    }

    /// Waits for the connections that are in use.
    pub async fn close(&self) {
        let _all = tokio::time::timeout(LONGEST_QUEUEING, self.turns.acquire_many(self.size)).await;
        self.turns.close();
        let idle = std::mem::take(&mut *self.idle.lock());
        for (link, _) in idle {
            if within(PATIENCE, link.raw.close()).await.is_err() {
                break;
            }
        }
    }

    async fn take(&self) -> sqlx::Result<Link> {
        let newest = self.idle.lock().pop();
        match newest {
            Some((link, _)) if !self.dialect.is_remote => return Ok(link),
            Some((mut link, since)) if link.opened.elapsed() < LIFETIME => {
                if since.elapsed() < TRUSTED_FOR
                    || within(PING_PATIENCE, link.raw.ping()).await.is_ok()
                {
                    return Ok(link);
                }
                // The others lead to the same host.
                self.idle.lock().clear();
            }
            _ => {}
        }
        self.connect().await
    }

    async fn connect(&self) -> sqlx::Result<Link> {
        let mut raw = loop {
            match AnyConnection::connect(&self.url).await {
                Err(error) if may_pass(&error) => tokio::time::sleep(RECONNECT_PAUSE).await,
                connected => break connected?,
            }
        };
        raw.execute(self.dialect.settings).await?;
        Ok(Link { raw, opened: Instant::now() })
    }
}

/// Whether PostgreSQL is down, starting or full.
fn may_pass(error: &sqlx::Error) -> bool {
    match error {
        sqlx::Error::Io(error) => error.kind() == ErrorKind::ConnectionRefused,
        sqlx::Error::Database(error) => matches!(error.code().as_deref(), Some("57P03" | "53300")),
        _ => false,
    }
}

impl Lane {
    pub async fn acquire(&self) -> sqlx::Result<Connection> {
        let turn = within(LONGEST_QUEUEING, self.turn()).await?;
        let link = within(PATIENCE, self.pool.take()).await?;
        Ok(Connection::new(self.pool.clone(), link, turn))
    }

    pub async fn begin(&self) -> sqlx::Result<Transaction> {
        self.acquire().await?.begin().await
    }

    /// A transaction whose statements all see the database as it was at one moment.
    pub async fn snapshot(&self) -> sqlx::Result<Transaction> {
        self.acquire().await?.snapshot().await
    }

    async fn turn(&self) -> sqlx::Result<Turn> {
        let closed = |_| sqlx::Error::PoolClosed;
        let in_lane = self.places.clone().acquire_owned().await.map_err(closed)?;
        let in_pool = self.pool.turns.clone().acquire_owned().await.map_err(closed)?;
        Ok(Turn { _in_pool: in_pool, _in_lane: in_lane })
    }
}

/// Runs one statement, on a connection that is free again before the first row is handed over.
impl<'c> Executor<'c> for &'_ Lane {
    type Database = Any;

    fn fetch_many<'e, 'q: 'e, Q>(self, query: Q) -> Answers<'e, Any>
    where
        Q: 'q + Execute<'q, Any>,
    {
        let lane = self.clone();
        let answers = async move {
            let mut connection = lane.acquire().await?;
            let answers: Vec<_> = connection.fetch_many(query).try_collect().await?;
            Ok::<_, sqlx::Error>(stream::iter(answers).map(Ok))
        };
        answers.try_flatten_stream().boxed()
    }

    fn fetch_optional<'e, 'q: 'e, Q>(self, query: Q) -> BoxFuture<'e, sqlx::Result<Option<AnyRow>>>
    where
        Q: 'q + Execute<'q, Any>,
    {
        let lane = self.clone();
        async move { lane.acquire().await?.fetch_optional(query).await }.boxed()
    }

    fn prepare_with<'e>(
        self,
        sql: SqlStr,
        parameters: &'e [AnyTypeInfo],
    ) -> BoxFuture<'e, sqlx::Result<AnyStatement>>
    where
        'c: 'e,
    {
        let lane = self.clone();
        async move { lane.acquire().await?.prepare_with(sql, parameters).await }.boxed()
    }
}
