//! Sessions of every kind, by the digest of their key.

use super::{Result, Store};
use crate::auth::Proof;

impl Store {
    /// Also drops those that have expired. `expires_at` is in Unix seconds.
    pub async fn open_session(&self, digest: &str, proof: &Proof, expires_at: i64) -> Result<()> {
        let sweep = sqlx::query("DELETE FROM console_sessions WHERE expires_at <= $1");
        sweep.bind(crate::time::now().as_second()).execute(&self.writer).await?;
        sqlx::query("INSERT INTO console_sessions (digest, proof, expires_at) VALUES ($1, $2, $3)")
            .bind(digest)
            .bind(serde_json::to_string(proof)?)
            .bind(expires_at)
            .execute(&self.writer)
            .await?;
        Ok(())
    }

    /// With its expiry, unless that has passed.
    pub async fn session(&self, digest: &str) -> Result<Option<(Proof, i64)>> {
        let row: Option<(String, i64)> = sqlx::query_as(
            "SELECT proof, expires_at FROM console_sessions WHERE digest = $1 AND expires_at > $2",
        )
        .bind(digest)
        .bind(crate::time::now().as_second())
        .fetch_optional(&self.reader)
        .await?;
        row.map(|(proof, expires_at)| Ok((serde_json::from_str(&proof)?, expires_at))).transpose()
    }

    /// Each one's digest, proof and expiry, the oldest first.
    pub async fn sessions(&self) -> Result<Vec<(String, Proof, i64)>> {
        let query = "SELECT digest, proof, expires_at FROM console_sessions WHERE expires_at > $1 ORDER BY expires_at";
        let rows: Vec<(String, String, i64)> = sqlx::query_as(query)
            .bind(crate::time::now().as_second())
            .fetch_all(&self.reader)
            .await?;
        rows.into_iter()
            .map(|(digest, proof, expires_at)| {
                Ok((digest, serde_json::from_str(&proof)?, expires_at))
            })
            .collect()
    }

    /// Returns `false` if it had ended already.
    pub async fn end_session(&self, digest: &str) -> Result<bool> {
        let query = sqlx::query("DELETE FROM console_sessions WHERE digest = $1");
        Ok(query.bind(digest).execute(&self.writer).await?.rows_affected() > 0)
    }
}
