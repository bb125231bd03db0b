//! What tokens were refused in the last day.

use jiff::Timestamp;

use super::{Result, Store};

const KEPT_MILLISECONDS: i64 = 24 * 3600 * 1000;

impl Store {
    /// Also drops those that are too old.
    pub async fn note_refusal(
        &self,
        token: &str,
        asked: &str,
        refusal: &str,
        at: Timestamp,
    ) -> Result<()> {
        let sweep = sqlx::query("DELETE FROM refusals WHERE at_milliseconds < $1");
        sweep.bind(at.as_millisecond() - KEPT_MILLISECONDS).execute(&self.writer).await?;
        sqlx::query(
            "INSERT INTO refusals (token, asked, refusal, at_milliseconds) VALUES ($1, $2, $3, $4)
             ON CONFLICT (token, asked) DO UPDATE
             SET refusal = excluded.refusal, at_milliseconds = excluded.at_milliseconds",
        )
        .bind(token)
        .bind(asked)
        .bind(refusal)
        .bind(at.as_millisecond())
        .execute(&self.writer)
        .await?;
        Ok(())
    }

    /// The newest first.
    pub async fn refusals(&self, token: &str, since: Timestamp) -> Result<Vec<String>> {
        let query = sqlx::query_scalar(
            "SELECT refusal FROM refusals WHERE token = $1 AND at_milliseconds >= $2
             ORDER BY at_milliseconds DESC LIMIT 20",
        );
        Ok(query.bind(token).bind(since.as_millisecond()).fetch_all(&self.reader).await?)
    }
}
