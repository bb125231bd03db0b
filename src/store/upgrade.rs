//! Brings a database up to date in one transaction, so that it is either wholly as it was or wholly
//! new. That includes the steps that shared SQL cannot express.

use std::collections::HashMap;

use futures::TryStreamExt;
use sqlx::migrate::Migrator;
use sqlx::{AssertSqlSafe, Executor};

use super::bundles::Packer;
use super::connection::Connection;
use super::spans::{self, Span};
use super::{LONG_WORK, Result, Store, StoreError, migrations, sqlite, text};
use crate::guard::Outputs;

/// The migration that leaves `whole_releases` to be converted.
const SPANS: i64 = 8;
/// Replicas may start together. The key is beside those in `seat.rs`.
const ONE_AT_A_TIME: &str = "SELECT 1 FROM pg_advisory_xact_lock(1333097475, 0)";
const SPANS_IN_MEMORY: usize = 1000;

/// How a column holds text that anyone may have written.
#[derive(Clone, Copy)]
enum Form {
    Escaped,
    Key,
    KeyWithSpelling,
}

const FREE_TEXT: [(&str, &str, Form); 12] = [
    ("arrivals", "location", Form::Key),
    ("bindings", "location", Form::Escaped),
    ("bindings", "state_key", Form::Escaped),
    ("deliveries", "reason", Form::Escaped),
    ("exposures", "output", Form::Key),
    ("listed_families", "family", Form::Key),
    ("mirror_deletions", "entry", Form::KeyWithSpelling),
    ("mirror_deletions", "location", Form::Key),
    ("mirror_erasures", "location", Form::Key),
    ("mirror_progress", "location", Form::Key),
    ("mirrors", "failure", Form::Escaped),
    ("mirrors", "location", Form::KeyWithSpelling),
];

impl Store {
    pub(super) async fn upgrade(&self) -> Result<()> {
        let connection = self.writer.acquire().await?.for_long_work(LONG_WORK).await?;
        let mut transaction = connection.begin().await?;
        if self.is_shared() {
            transaction.execute(ONE_AT_A_TIME).await?;
        }
        migrate(&mut transaction, Some(SPANS - 1)).await?;
        let applied = sqlx::query("SELECT 1 FROM _sqlx_migrations WHERE version = $1").bind(SPANS);
        let has_spans = applied.fetch_optional(&mut *transaction).await?.is_some();
        migrate(&mut transaction, None).await?;
        if has_spans {
            return Ok(transaction.commit().await?);
        }
        self.convert_releases(&mut transaction).await?;
        for (table, column, form) in FREE_TEXT {
            convert_text(&mut transaction, table, column, form).await?;
        }
        if self.is_shared() {
            // Until then, the planner takes the new tables for empty.
            transaction.execute("ANALYZE releases, output_spans, value_bundles").await?;
            return Ok(transaction.commit().await?);
        }
        pad_records(&mut transaction).await?;
        transaction.commit().await?;
        // The log is as large as the history now. If a reader is in the way, a scrub empties it.
        self.try_to_empty_log(sqlite::BRIEF_WAIT).await.map(drop)
    }

    async fn convert_releases(&self, connection: &mut Connection) -> Result<()> {
        let producers = sqlx::query_scalar("SELECT DISTINCT producer FROM whole_releases");
        let producers: Vec<String> = producers.fetch_all(&mut *connection).await?;
        if !producers.is_empty() {
            tracing::info!(producers = producers.len(), "converting the history of releases");
        }
        for producer in &producers {
            self.convert_history(connection, producer).await?;
        }
        connection.execute("DROP TABLE whole_releases").await?;
        Ok(())
    }

    /// One release at a time, since together they may not fit in memory.
    async fn convert_history(&self, connection: &mut Connection, producer: &str) -> Result<()> {
        let mut packer = Packer::resume(connection, producer).await?;
        let (mut open, mut ended) = (HashMap::<String, Span>::new(), Vec::new());
        let (mut after, mut before) = (0, Outputs::default());
        while let Some((number, outputs)) = self.take_release(connection, producer, after).await? {
            let differs = |output: &str| {
                before.shared().get(output) != outputs.shared().get(output)
                    || before.withheld().get(output) != outputs.withheld().get(output)
            };
            for (_, span) in open.extract_if(|output, _| differs(output)) {
                ended.push(Span { last: number - 1, ..span });
            }
            for span in spans::begin(connection, &mut packer, number, &outputs, differs).await? {
                open.insert(span.output.clone(), span);
            }
            if ended.len() >= SPANS_IN_MEMORY {
                spans::save(connection, producer, std::mem::take(&mut ended)).await?;
            }
            (after, before) = (number, outputs);
        }
        ended.extend(open.into_values());
        packer.finish(connection).await?;
        spans::save(connection, producer, ended).await
    }

    async fn take_release(
        &self,
        connection: &mut Connection,
        producer: &str,
        after: i64,
    ) -> Result<Option<(i64, Outputs)>> {
        let next = sqlx::query_as::<_, (i64, String)>(
            "SELECT number, outputs FROM whole_releases WHERE producer = $1 AND number > $2
             ORDER BY number LIMIT 1",
        );
        let next = next.bind(producer).bind(after).fetch_optional(&mut *connection).await?;
        let Some((number, outputs)) = next else { return Ok(None) };
        // SQLite then reuses the pages, so its file does not grow by a second history.
        if !self.is_shared() {
            let delete = "DELETE FROM whole_releases WHERE producer = $1 AND number = $2";
            sqlx::query(delete).bind(producer).bind(number).execute(connection).await?;
        }
        Ok(Some((number, Outputs::restore(&outputs)?)))
    }
}

/// Applies the files up to `target`, inside the caller's transaction and under its lock.
async fn migrate(connection: &mut Connection, target: Option<i64>) -> Result<()> {
    let mut migrator = Migrator::with_migrations(migrations::all());
    migrator.set_locking(false);
    // The future of `run` is not `Send`.
    let migrating = migrator.run_direct(target, connection.raw()?, false);
    Ok(tokio::time::timeout(LONG_WORK, migrating).await.map_err(|_| StoreError::Silent)??)
}

/// Rewrites the few rows whose text is not its own stored form.
async fn convert_text(
    connection: &mut Connection,
    table: &str,
    column: &str,
    form: Form,
) -> Result<()> {
    let select = format!("SELECT DISTINCT {column} FROM {table} WHERE {column} IS NOT NULL");
    let mut rows = sqlx::query_scalar::<_, String>(AssertSqlSafe(select)).fetch(&mut *connection);
    let mut changes = Vec::new();
    while let Some(old) = rows.try_next().await? {
        let new = if matches!(form, Form::Escaped) { text::escape(&old) } else { text::key(&old) };
        if new != old {
            changes.push((old, format!("{:032x}", fastrand::u128(..)), new));
        }
    }
    drop(rows);
    let replace = |set: &str, old: &str, new: &str| {
        let update = format!("UPDATE {table} SET {set} = $2 WHERE {column} = $1");
        sqlx::query(AssertSqlSafe(update)).bind(old).bind(new)
    };
    // By way of a random text, since one row's new key may be another's old one.
    for (old, interim, _) in &changes {
        if matches!(form, Form::KeyWithSpelling) {
            let spell = replace(&format!("{column}_spelling"), old, &text::spelling(old));
            spell.execute(&mut *connection).await?;
        }
        replace(column, old, interim).execute(&mut *connection).await?;
    }
    for (_, interim, new) in &changes {
        replace(column, interim, new).execute(&mut *connection).await?;
    }
    Ok(())
}

/// Emptying the table zeroes its pages, and with them the stray copies of unpadded records.
async fn pad_records(connection: &mut Connection) -> Result<()> {
    let set_aside = "CREATE TABLE unpadded AS SELECT * FROM producers; DELETE FROM producers";
    connection.execute(set_aside).await?;
    let pad = sqlx::query("UPDATE unpadded SET record = $1 || record").bind(connection.padding());
    pad.execute(&mut *connection).await?;
    connection.execute("INSERT INTO producers SELECT * FROM unpadded; DROP TABLE unpadded").await?;
    Ok(())
}
