//! A connection while it is in use. The store's statements have no other way to the database, so
//! each has a time limit, and a connection returns to its pool only when it is sound.

use std::ops::{Deref, DerefMut};
use std::sync::Arc;
use std::time::Duration;

use futures::future::{self, BoxFuture};
use futures::{FutureExt, StreamExt, TryFutureExt, stream};
use sqlx::any::{AnyRow, AnyStatement, AnyTypeInfo};
use sqlx::{Any, AnyConnection, Connection as _, Execute, Executor, SqlStr};

use super::pool::{Link, Pool, Turn};
use super::timed::{Answers, PATIENCE, Timed, within};

/// Is empty only while it is being dropped.
#[derive(Debug)]
pub(super) struct Connection(Option<Loan>);

#[derive(Debug)]
struct Loan {
    pool: Arc<Pool>,
    link: Link,
    patience: Duration,
    condition: Condition,
    is_in_transaction: bool,
    has_own_settings: bool,
    _turn: Turn,
}

#[derive(Debug, Clone, Copy, PartialEq)]
enum Condition {
    Sound,
    /// The last statement was not followed to its end.
    Interrupted,
    /// The database fell silent, or hung up.
    Lost,
}

/// Rolls back unless it is committed.
#[derive(Debug)]
pub(super) struct Transaction(Connection);

impl Connection {
    pub fn new(pool: Arc<Pool>, link: Link, turn: Turn) -> Self {
        Self(Some(Loan {
            pool,
            link,
            patience: PATIENCE,
            condition: Condition::Sound,
            is_in_transaction: false,
            has_own_settings: false,
            _turn: turn,
        }))
    }

    /// Allows each statement this long.
    pub async fn for_long_work(mut self, patience: Duration) -> sqlx::Result<Self> {
        if let Some(settings) = self.loan()?.pool.dialect.long_work_settings {
            self.loan()?.has_own_settings = true;
            self.execute(settings).await?;
        }
        self.loan()?.patience = patience;
        Ok(self)
    }

    pub async fn begin(mut self) -> sqlx::Result<Transaction> {
        let statement = self.loan()?.pool.dialect.begin_writing;
        self.begin_with(statement).await
    }

    pub async fn snapshot(mut self) -> sqlx::Result<Transaction> {
        let statement = self.loan()?.pool.dialect.begin_snapshot;
        self.begin_with(statement).await
    }

    async fn begin_with(mut self, statement: &'static str) -> sqlx::Result<Transaction> {
        self.loan()?.is_in_transaction = true;
        self.execute(statement).await?;
        Ok(Transaction(self))
    }

    /// What must come before any text that may have to be erased. See `sqlite.rs`.
    pub fn padding(&self) -> String {
        " ".repeat(self.0.as_ref().map_or(0, |loan| loan.pool.dialect.padding))
    }

    /// For sqlx's migrator. The caller must set the time limit.
    pub fn raw(&mut self) -> sqlx::Result<&mut AnyConnection> {
        Ok(self.timed()?.executor)
    }

    fn timed(&mut self) -> sqlx::Result<Timed<&mut AnyConnection>> {
        let loan = self.loan()?;
        loan.condition = Condition::Interrupted;
        Ok(Timed { executor: &mut loan.link.raw, patience: loan.patience })
    }

    fn loan(&mut self) -> sqlx::Result<&mut Loan> {
        self.0.as_mut().ok_or(sqlx::Error::PoolClosed)
    }
}

impl Transaction {
    pub async fn commit(mut self) -> sqlx::Result<()> {
        self.0.execute("COMMIT").await?;
        self.0.loan()?.is_in_transaction = false;
        Ok(())
    }
}

impl Deref for Transaction {
    type Target = Connection;

    fn deref(&self) -> &Connection {
        &self.0
    }
}

impl DerefMut for Transaction {
    fn deref_mut(&mut self) -> &mut Connection {
        &mut self.0
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        let Some(loan) = self.0.take() else { return };
        let is_lost = loan.condition == Condition::Lost && loan.pool.dialect.is_remote;
        if is_lost || loan.has_own_settings {
            return;
        }
        if loan.condition == Condition::Sound && !loan.is_in_transaction {
            loan.pool.give_back(loan.link);
        } else if let Ok(runtime) = tokio::runtime::Handle::try_current() {
            runtime.spawn(loan.recover());
        }
    }
}

impl Loan {
    /// Ends what was left undone. If that fails the connection closes, which ends it too.
    async fn recover(mut self) {
        let ending = match self.is_in_transaction {
            true => self.link.raw.execute("ROLLBACK").map_ok(drop).boxed(),
            false => self.link.raw.ping().boxed(),
        };
        let ended = match self.pool.dialect.is_remote {
            true => within(PATIENCE, ending).await,
            // Another connection would wait for the same disk, on one more thread.
            false => ending.await,
        };
        if ended.is_ok() {
            self.pool.give_back(self.link);
        }
    }
}

impl<'c> Executor<'c> for &'c mut Connection {
    type Database = Any;

    fn fetch_many<'e, 'q: 'e, Q>(self, query: Q) -> Answers<'e, Any>
    where
        'c: 'e,
        Q: 'q + Execute<'q, Any>,
    {
        let Loan { link, patience, condition, .. } = match self.loan() {
            Ok(loan) => loan,
            Err(error) => return stream::once(future::err(error)).boxed(),
        };
        *condition = Condition::Interrupted;
        let mut answers = Timed { executor: &mut link.raw, patience: *patience }.fetch_many(query);
        let watched = stream::poll_fn(move |context| {
            let next = std::task::ready!(answers.poll_next_unpin(context));
            match (&next, *condition) {
                (None, Condition::Interrupted) => *condition = Condition::Sound,
                (Some(Err(sqlx::Error::Io(_))), _) => *condition = Condition::Lost,
                _ => {}
            }
            next.into()
        });
        watched.boxed()
    }

    /// Reads to the end of the statement, so that the connection is sound afterwards.
    fn fetch_optional<'e, 'q: 'e, Q>(self, query: Q) -> BoxFuture<'e, sqlx::Result<Option<AnyRow>>>
    where
        'c: 'e,
        Q: 'q + Execute<'q, Any>,
    {
        self.fetch_all(query).map_ok(|rows| rows.into_iter().next()).boxed()
    }

    fn prepare_with<'e>(
        self,
        sql: SqlStr,
        parameters: &'e [AnyTypeInfo],
    ) -> BoxFuture<'e, sqlx::Result<AnyStatement>>
    where
        'c: 'e,
    {
        match self.timed() {
            Ok(timed) => timed.prepare_with(sql, parameters),
            Err(error) => future::err(error).boxed(),
        }
    }
}
