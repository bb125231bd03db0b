//! States in PostgreSQL. The lock is an advisory one, which `pg_locks` shows to every role.

use std::time::Duration;

use moka::future::Cache;
use secrecy::ExposeSecret;
use serde_json::json;
use sqlx::postgres::{PgPool, PgPoolOptions};
use sqlx::{AssertSqlSafe, Executor};

use super::pg_options::options;
use super::{Fetched, Object, Result, SourceError, web};
use crate::policy::PgSource;
use crate::release::Lock;

const CONNECTIONS: u32 = 4;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const QUERY_TIMEOUT: Duration = Duration::from_secs(60);
const UNUSED_POOL_LIFETIME: Duration = Duration::from_secs(600);
/// With row security off, a policy that would hide the state is an error and not an empty answer.
const SESSION: &str = "SET default_transaction_read_only = on; SET row_security = off";

pub struct Databases {
    /// By the digest of the connection string.
    pools: Cache<String, PgPool>,
}

impl Databases {
    pub fn new() -> Self {
        Self { pools: Cache::builder().time_to_idle(UNUSED_POOL_LIFETIME).build() }
    }

    pub async fn fetch(
        &self,
        source: &PgSource,
        known: Option<&str>,
        max_bytes: u64,
    ) -> Result<Fetched> {
        // Every write gives the row a new `xmin`. Neither that nor the length reads the text.
        let sql = format!(
            "SELECT version, size, CASE WHEN version IS DISTINCT FROM $2 AND size <= $3 THEN data END
             FROM (SELECT concat_ws('-', tableoid, id, xmin, octet_length(data)) AS version,
                          coalesce(octet_length(data), 0)::bigint AS size, data
                   FROM {} WHERE name = $1) AS state",
            table(source)
        );
        let query = sqlx::query_as::<_, (String, i64, Option<String>)>(AssertSqlSafe(sql))
            .bind(&source.workspace)
            .bind(known)
            .bind(i64::try_from(max_bytes).unwrap_or(i64::MAX));
        Ok(match answer(query.fetch_optional(&self.pool(source).await?)).await? {
            None => Fetched::Missing,
            Some((version, ..)) if known == Some(&version) => Fetched::Unchanged,
            Some((version, size, data)) => Fetched::Object(Object {
                version,
                settled: true,
                size: size.try_into().ok(),
                written_at: None,
                body: Box::pin(std::io::Cursor::new(data.unwrap_or_default())),
            }),
        })
    }

    /// A run locks its row's `id`. One that found no row holds a small negative key instead, which
    /// keeps all others from adding rows: so that key concerns the newest row alone.
    pub async fn lock(&self, source: &PgSource) -> Result<Option<Lock>> {
        let sql = format!(
            "SELECT pg_is_in_recovery(), (
                 SELECT held.pid
                 FROM {table} AS state, pg_locks AS held,
                      LATERAL (SELECT (held.classid::bigint << 32) | held.objid::bigint AS key) AS whole
                 WHERE state.name = $1 AND held.locktype = 'advisory' AND held.granted
                   AND held.objsubid = 1
                   AND held.database = (SELECT oid FROM pg_database WHERE datname = current_database())
                   AND (key = state.id
                        OR (key >> 32 = -1 AND state.id = (SELECT max(id) FROM {table})))
                 LIMIT 1)",
            table = table(source)
        );
        let query =
            sqlx::query_as::<_, (bool, Option<i32>)>(AssertSqlSafe(sql)).bind(&source.workspace);
        match answer(query.fetch_one(&self.pool(source).await?)).await? {
            (true, _) => Err(SourceError::Unavailable(
                "the server is a standby, which lags and shows no locks: name the primary".into(),
            )),
            (false, holder) => Ok(holder.and_then(|pid| {
                super::described_lock(
                    &json!({"Who": format!("PostgreSQL process {pid}"), "Holder": pid.to_string()}),
                )
            })),
        }
    }

    async fn pool(&self, source: &PgSource) -> Result<PgPool> {
        let conn_str = web::credential(&source.conn_str).await?;
        let open = async {
            let pool = PgPoolOptions::new()
                .max_connections(CONNECTIONS)
                .acquire_timeout(CONNECT_TIMEOUT)
                .after_connect(|connection, _| {
                    Box::pin(async move { connection.execute(SESSION).await.map(drop) })
                });
            Some(pool.connect_lazy_with(options(conn_str.expose_secret())?))
        };
        let id = crate::digest::of(conn_str.expose_secret());
        self.pools.optionally_get_with(id, open).await.ok_or_else(|| {
            SourceError::Denied(format!(
                "{} is not a valid postgres:// URL, nor `key=value` settings",
                source.conn_str
            ))
        })
    }
}

fn table(source: &PgSource) -> String {
    [&source.schema, &source.table]
        .map(|name| format!("\"{}\"", name.replace('"', "\"\"")))
        .join(".")
}

async fn answer<T>(query: impl Future<Output = sqlx::Result<T>>) -> Result<T> {
    let answered = tokio::time::timeout(QUERY_TIMEOUT, query).await.map_err(|_| web::silence())?;
    answered.map_err(|error| match &error {
        sqlx::Error::Database(refusal) => match refusal.code().as_deref() {
            Some("28000" | "28P01") => SourceError::Denied(refusal.message().to_owned()),
            Some("42501") => SourceError::Denied(format!(
                "{}. Outcrop needs USAGE on the schema and SELECT on the whole table",
                refusal.message()
            )),
            // Also a missing table: a mistyped schema is not a stack that has yet to be applied.
            _ => SourceError::Unavailable(refusal.message().to_owned()),
        },
        sqlx::Error::PoolTimedOut => SourceError::Unavailable("no connection in time".into()),
        _ => SourceError::Unavailable(error.to_string()),
    })
}
