//! Previews. Their values are erased as a release's are.

use jiff::Timestamp;

use super::connection::Connection;
use super::scrub::ask_for_scrub;
use super::{Result, Store, text};
use crate::guard::Outputs;
use crate::release::preview::{Preview, Stage};

type Row = (String, String, String, i64, i64, String);

macro_rules! select_stages {
    ($filter:literal) => {
        concat!("SELECT preview, consumer, stack, made_at_microseconds, expires_at, summary FROM preview_stages ", $filter, " ORDER BY preview, consumer, stack")
    };
}

impl Store {
    /// Returns `false` if the preview that a consumer's stage belongs to has gone.
    pub async fn save_stage(
        &self,
        preview: &Preview,
        stage: &Stage,
        outputs: &Outputs,
    ) -> Result<bool> {
        let mut transaction = self.writer.begin().await?;
        let keep_root = sqlx::query("UPDATE preview_stages SET expires_at = expires_at WHERE preview = $1 AND consumer = ''").bind(&preview.id);
        if keep_root.execute(&mut *transaction).await?.rows_affected() == 0
            && !stage.consumer.is_empty()
        {
            return Ok(false);
        }
        sqlx::query(
            "INSERT INTO preview_stages (preview, consumer, stack, made_at_microseconds, expires_at, summary, outputs)
             VALUES ($1, $2, $3, $4, $5, $6, $7) ON CONFLICT (preview, consumer, stack) DO UPDATE
             SET made_at_microseconds = excluded.made_at_microseconds, summary = excluded.summary, outputs = excluded.outputs",
        )
        .bind(&preview.id)
        .bind(&stage.consumer)
        .bind(&stage.stack)
        .bind(stage.made_at.as_microsecond())
        .bind(preview.expires_at.as_second())
        .bind(transaction.padding() + &serde_json::to_string(&stage.summary)?)
        .bind(serde_json::to_string(outputs)?)
        .execute(&mut *transaction)
        .await?;
        Ok(transaction.commit().await.map(|()| true)?)
    }

    /// `None` once it has expired.
    pub async fn preview(&self, id: &str) -> Result<Option<Preview>> {
        let rows = sqlx::query_as(select_stages!("WHERE preview = $1"))
            .bind(text::key(id))
            .fetch_all(&self.urgent_reader)
            .await?;
        Ok(previews(rows)?.pop().filter(|preview| preview.expires_at > crate::time::now()))
    }

    pub async fn previews(&self) -> Result<Vec<Preview>> {
        previews(sqlx::query_as(select_stages!("")).fetch_all(&self.reader).await?)
    }

    /// Those that began with this producer, newest first.
    pub async fn previews_of(&self, producer: &str) -> Result<Vec<String>> {
        let query = sqlx::query_scalar(
            "SELECT preview FROM preview_stages WHERE stack = $1 AND consumer = '' ORDER BY made_at_microseconds DESC",
        );
        Ok(query.bind(producer).fetch_all(&self.reader).await?)
    }

    pub async fn stage_outputs(&self, preview: &str, stage: &Stage) -> Result<Option<Outputs>> {
        let query = sqlx::query_scalar(
            "SELECT outputs FROM preview_stages WHERE preview = $1 AND consumer = $2 AND stack = $3",
        );
        let stored: Option<String> = query
            .bind(preview)
            .bind(&stage.consumer)
            .bind(&stage.stack)
            .fetch_optional(&self.urgent_reader)
            .await?;
        Ok(stored.as_deref().map(Outputs::restore).transpose()?)
    }

    pub async fn erase_preview(&self, id: &str) -> Result<()> {
        let mut transaction = self.urgent_writer.begin().await?;
        sqlx::query("DELETE FROM preview_stages WHERE preview = $1")
            .bind(id)
            .execute(&mut *transaction)
            .await?;
        ask_for_scrub(&mut transaction, id, 0).await?;
        Ok(transaction.commit().await?)
    }
}

/// Whole, since the later stages of a preview may have copies of the producer's values.
pub(super) async fn erase_those_of(connection: &mut Connection, producer: &str) -> Result<()> {
    let delete = "DELETE FROM preview_stages WHERE preview IN (SELECT preview FROM preview_stages WHERE stack = $1)";
    sqlx::query(delete).bind(producer).execute(connection).await?;
    Ok(())
}

fn previews(rows: Vec<Row>) -> Result<Vec<Preview>> {
    let mut previews = Vec::<Preview>::new();
    for (id, consumer, stack, made_at, expires_at, summary) in rows {
        let made_at = Timestamp::from_microsecond(made_at).unwrap_or_default();
        let stage = Stage { consumer, stack, made_at, summary: serde_json::from_str(&summary)? };
        match previews.last_mut().filter(|last| last.id == id) {
            Some(preview) => preview.stages.push(stage),
            None => previews.push(Preview {
                id,
                expires_at: Timestamp::from_second(expires_at).unwrap_or_default(),
                stages: vec![stage],
            }),
        }
    }
    Ok(previews)
}
