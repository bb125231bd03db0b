//! The limit on waiting for the database. A host that vanishes closes no connection, so a statement
//! would otherwise hang for minutes, or for ever.

use std::io::ErrorKind;
use std::time::Duration;

use futures::future::BoxFuture;
use futures::stream::{self, BoxStream};
use futures::{FutureExt, StreamExt, TryStreamExt};
use sqlx::{Database, Either, Execute, Executor, SqlStr};

/// How long the database may stay silent when it owes an answer.
pub(super) const PATIENCE: Duration = Duration::from_secs(10);

/// A statement's rows, and its count of changes.
pub(super) type Answers<'e, D> =
    BoxStream<'e, sqlx::Result<Either<<D as Database>::QueryResult, <D as Database>::Row>>>;

pub(super) async fn within<T>(
    patience: Duration,
    work: impl Future<Output = sqlx::Result<T>>,
) -> sqlx::Result<T> {
    let outcome = tokio::time::timeout(patience, work).await;
    outcome.unwrap_or_else(|_| Err(sqlx::Error::Io(ErrorKind::TimedOut.into())))
}

/// An executor whose statements fail when the next row is late.
#[derive(Debug)]
pub(super) struct Timed<E> {
    pub executor: E,
    pub patience: Duration,
}

impl<'c, E: Executor<'c>> Executor<'c> for Timed<E> {
    type Database = E::Database;

    fn fetch_many<'e, 'q: 'e, Q>(self, query: Q) -> Answers<'e, E::Database>
    where
        'c: 'e,
        Q: 'q + Execute<'q, E::Database>,
    {
        limit_silence(self.patience, self.executor.fetch_many(query))
    }

    fn fetch_optional<'e, 'q: 'e, Q>(
        self,
        query: Q,
    ) -> BoxFuture<'e, sqlx::Result<Option<<E::Database as Database>::Row>>>
    where
        'c: 'e,
        Q: 'q + Execute<'q, E::Database>,
    {
        within(self.patience, self.executor.fetch_optional(query)).boxed()
    }

    fn prepare_with<'e>(
        self,
        sql: SqlStr,
        parameters: &'e [<E::Database as Database>::TypeInfo],
    ) -> BoxFuture<'e, sqlx::Result<<E::Database as Database>::Statement>>
    where
        'c: 'e,
    {
        within(self.patience, self.executor.prepare_with(sql, parameters)).boxed()
    }
}

fn limit_silence<'e, T: Send + 'static>(
    patience: Duration,
    answers: BoxStream<'e, sqlx::Result<T>>,
) -> BoxStream<'e, sqlx::Result<T>> {
    let limited = stream::try_unfold(answers, move |mut answers| async move {
        let next = within(patience, answers.try_next()).await;
        next.map(|answer| answer.map(|answer| (answer, answers)))
    });
    limited.boxed()
}
