//! Moves an installation from SQLite to PostgreSQL. It reads the tables from the schema, so that a
//! new migration needs no change here.

use futures::TryStreamExt;
use sqlx::{AssertSqlSafe, Row};

use super::connection::Connection;
use super::{LONG_WORK, Result, Store, StoreError, batches};

impl Store {
    /// Copies everything in one transaction, and reports each table with its number of rows.
    pub async fn copy_to(&self, target: &Self, mut copied: impl FnMut(&str, u64)) -> Result<()> {
        let tables: Vec<String> = sqlx::query_scalar(
            "SELECT name FROM sqlite_schema WHERE type = 'table'
             AND name NOT LIKE 'sqlite%' AND name <> '_sqlx_migrations' ORDER BY name",
        )
        .fetch_all(&self.reader)
        .await?;
        let connection = target.writer.acquire().await?.for_long_work(LONG_WORK).await?;
        let mut transaction = connection.begin().await?;
        for table in tables {
            let lock = format!("LOCK TABLE \"{table}\" IN EXCLUSIVE MODE");
            sqlx::query(AssertSqlSafe(lock)).execute(&mut *transaction).await?;
            let any_row = sqlx::query(AssertSqlSafe(format!("SELECT 1 FROM \"{table}\" LIMIT 1")));
            if any_row.fetch_optional(&mut *transaction).await?.is_some() {
                return Err(StoreError::Unusable(format!(
                    "the target is in use (its table `{table}` has rows), so nothing was copied: \
                     copy into a new, empty database before any replica starts on it"
                )));
            }
            copied(&table, self.copy_table(&table, &mut transaction).await?);
        }
        Ok(transaction.commit().await?)
    }

    async fn copy_table(&self, table: &str, target: &mut Connection) -> Result<u64> {
        let columns = sqlx::query_as("SELECT name, type FROM pragma_table_info($1)").bind(table);
        let columns: Vec<(String, String)> = columns.fetch_all(&self.reader).await?;
        let names: Vec<_> = columns.iter().map(|(name, _)| format!("\"{name}\"")).collect();
        let (names, places) = (names.join(", "), batches::places(1, columns.len()));
        let insert = format!("INSERT INTO \"{table}\" ({names}) VALUES {places}");

        let select = sqlx::query(AssertSqlSafe(format!("SELECT {names} FROM \"{table}\"")));
        let mut source = self.reader.acquire().await?.for_long_work(LONG_WORK).await?;
        let (mut rows, mut count) = (select.fetch(&mut source), 0);
        while let Some(row) = rows.try_next().await? {
            let mut query = sqlx::query(AssertSqlSafe(insert.as_str()));
            for (index, (_, kind)) in columns.iter().enumerate() {
                query = match kind.as_str() {
                    "BIGINT" => query.bind(row.try_get::<Option<i64>, _>(index)?),
                    _ => query.bind(row.try_get::<Option<String>, _>(index)?),
                };
            }
            count += query.execute(&mut *target).await?.rows_affected();
        }
        Ok(count)
    }
}
