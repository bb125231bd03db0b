//! Statements about many rows: few enough to be quick, and each small enough not to hold the writer.

use sqlx::any::AnyArguments;
use sqlx::query::Query;
use sqlx::{Any, AssertSqlSafe};

use super::connection::Connection;
use super::{Result, Store};

const ROWS_PER_INSERT: usize = 64;
/// How many rows tidying removes in one transaction.
pub(super) const ROWS_PER_STEP: i64 = 500;

pub(super) enum Field {
    Text(String),
    Number(i64),
}

impl From<&str> for Field {
    fn from(text: &str) -> Self {
        Self::Text(text.to_owned())
    }
}

impl From<String> for Field {
    fn from(text: String) -> Self {
        Self::Text(text)
    }
}

impl From<i64> for Field {
    fn from(number: i64) -> Self {
        Self::Number(number)
    }
}

/// Runs `statement` with rows in place of its `{rows}`. No two of them may have the same key.
pub(super) async fn insert<const N: usize>(
    connection: &mut Connection,
    statement: &'static str,
    rows: Vec<[Field; N]>,
) -> Result<()> {
    let mut rows = rows.into_iter();
    while rows.len() > 0 {
        let count = rows.len().min(ROWS_PER_INSERT);
        let mut query = sqlx::query(AssertSqlSafe(statement.replace("{rows}", &places(count, N))));
        for field in rows.by_ref().take(count).flatten() {
            query = match field {
                Field::Text(text) => query.bind(text),
                Field::Number(number) => query.bind(number),
            };
        }
        query.execute(&mut *connection).await?;
    }
    Ok(())
}

/// `($1, $2), ($3, $4)`
pub(super) fn places(rows: usize, width: usize) -> String {
    let row = |row: usize| {
        let places: Vec<_> = (1..=width).map(|place| format!("${}", row * width + place)).collect();
        format!("({})", places.join(", "))
    };
    (0..rows).map(row).collect::<Vec<_>>().join(", ")
}

impl Store {
    /// Repeats a deletion until nothing is left. Its last parameter is its limit, and is bound here.
    pub(super) async fn delete_in_steps(
        &self,
        step: impl Fn() -> Query<'static, Any, AnyArguments>,
    ) -> Result<()> {
        loop {
            let deleted = step().bind(ROWS_PER_STEP).execute(&self.writer).await?;
            if deleted.rows_affected() < ROWS_PER_STEP as u64 {
                return Ok(());
            }
        }
    }
}
