//! What holds for each trigger as a whole.

use std::collections::{BTreeSet, HashMap};

use super::{Result, Store, TriggerWrites};
use crate::trigger::Control;

/// By consumer and trigger.
pub type Controls = HashMap<(String, String), Control>;

impl Store {
    /// With its version, which is zero before the first write.
    pub async fn control(&self, consumer: &str, trigger: &str) -> Result<(Control, i64)> {
        let row: Option<(String, i64)> = sqlx::query_as(
            "SELECT control, version FROM trigger_controls WHERE consumer = $1 AND trigger_name = $2",
        )
        .bind(consumer)
        .bind(trigger)
        .fetch_optional(&self.reader)
        .await?;
        let Some((control, version)) = row else { return Ok(Default::default()) };
        Ok((serde_json::from_str(&control)?, version))
    }

    pub async fn controls(&self) -> Result<Controls> {
        let rows: Vec<(String, String, String)> =
            sqlx::query_as("SELECT consumer, trigger_name, control FROM trigger_controls")
                .fetch_all(&self.reader)
                .await?;
        let read = |(consumer, trigger, control): (_, _, String)| {
            Ok(((consumer, trigger), serde_json::from_str(&control)?))
        };
        rows.into_iter().map(read).collect()
    }

    /// Forgets the triggers that left the policy, and ends what they had pending.
    pub async fn retain_triggers(&self, keep: impl Fn(&str, &str) -> bool) -> Result<()> {
        let known: Vec<(String, String)> = sqlx::query_as(
            "SELECT consumer, trigger_name FROM trigger_controls
             UNION SELECT consumer, trigger_name FROM deliveries WHERE state = 'pending'",
        )
        .fetch_all(&self.reader)
        .await?;
        let departed = known.into_iter().filter(|(consumer, trigger)| !keep(consumer, trigger));
        let statements = [
            "DELETE FROM trigger_controls WHERE consumer = $1 AND trigger_name = $2",
            "UPDATE deliveries SET state = 'failed', reason = 'the trigger left the policy'
             WHERE state = 'pending' AND consumer = $1 AND trigger_name = $2",
        ];
        self.for_each_pair(&statements, departed.collect()).await
    }

    /// In one fenced transaction, unless there is nothing to do.
    pub(super) async fn for_each_pair(
        &self,
        statements: &[&'static str],
        pairs: BTreeSet<(String, String)>,
    ) -> Result<()> {
        if pairs.is_empty() {
            return Ok(());
        }
        let mut transaction = self.begin_fenced(&self.writer).await?;
        for (first, second) in &pairs {
            for statement in statements {
                sqlx::query(*statement).bind(first).bind(second).execute(&mut *transaction).await?;
            }
        }
        Ok(transaction.commit().await?)
    }
}

impl TriggerWrites {
    /// Replaces the version that was read with the next.
    pub async fn control(
        &mut self,
        consumer: &str,
        trigger: &str,
        control: &Control,
        version: i64,
    ) -> Result<bool> {
        let written = sqlx::query(
            "INSERT INTO trigger_controls (consumer, trigger_name, version, control) VALUES ($1, $2, $3, $4)
             ON CONFLICT (consumer, trigger_name) DO UPDATE
             SET version = excluded.version, control = excluded.control
             WHERE trigger_controls.version = excluded.version - 1",
        )
        .bind(consumer)
        .bind(trigger)
        .bind(version + 1)
        .bind(serde_json::to_string(control)?)
        .execute(&mut *self.0)
        .await?;
        Ok(written.rows_affected() > 0)
    }
}
