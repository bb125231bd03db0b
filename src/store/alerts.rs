//! Alerts are queued in the transaction of their event, so no crash and no order of commits can
//! lose one.

use std::collections::{BTreeMap, BTreeSet};

use super::connection::Connection;
use super::{Progress, Result, Store, TriggerWrites, deliveries, text};
use crate::policy::{ALERTS, Remit};
use crate::release::Event;
use crate::trigger::{Message, Subject};

/// By an event's kind and the name of an alert that wants it.
pub type Subscriptions = BTreeMap<(String, String), Remit>;

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct MirrorTrouble {
    /// In Unix seconds.
    pub since: i64,
    pub reported: bool,
}

#[derive(Debug, Default)]
pub struct MirrorHealth {
    pub failure: Option<String>,
    /// As `producer/output`. Not why: a store's words may quote the value.
    pub unmirrored: BTreeSet<String>,
    /// Whether it has reported, and has nothing left to write.
    pub is_settled: bool,
}

impl Store {
    /// As the mirror has reported under the policy that has this digest.
    pub async fn mirror_health(
        &self,
        consumer: &str,
        location: &str,
        policy: &str,
    ) -> Result<MirrorHealth> {
        let query = sqlx::query_as(
            "SELECT COALESCE(m.failure, ''), COALESCE(p.producer, ''), COALESCE(p.progress, 'null')
             FROM mirrors m LEFT JOIN mirror_progress p
             ON p.consumer = m.consumer AND p.location = m.location
             WHERE m.consumer = $1 AND m.location = $2 AND m.policy = $3",
        );
        let rows: Vec<(String, String, String)> = query
            .bind(consumer)
            .bind(text::key(location))
            .bind(policy)
            .fetch_all(&self.reader)
            .await?;
        let mut health = MirrorHealth { is_settled: !rows.is_empty(), ..MirrorHealth::default() };
        for (failure, producer, progress) in rows {
            let progress: Option<Progress> = serde_json::from_str(&progress)?;
            let Progress { behind, problems, .. } = progress.unwrap_or_default();
            health.failure = Some(text::unescape(failure)).filter(|failure| !failure.is_empty());
            health.unmirrored.extend(problems.keys().map(|output| format!("{producer}/{output}")));
            health.is_settled &= behind.is_empty();
        }
        Ok(health)
    }

    pub async fn subscribe_alerts(&self, wanted: &Subscriptions) -> Result<()> {
        let known = self.subscriptions().await?;
        let new =
            Vec::from_iter(wanted.iter().filter(|(key, remit)| known.get(key) != Some(remit)));
        if new.is_empty() {
            return Ok(());
        }
        let mut transaction = self.begin_fenced(&self.writer).await?;
        for ((kind, name), remit) in new {
            let upsert = sqlx::query(
                "INSERT INTO alert_subscriptions (kind, name, remit) VALUES ($1, $2, $3)
                 ON CONFLICT (kind, name) DO UPDATE SET remit = excluded.remit",
            );
            let remit = serde_json::to_string(remit)?;
            upsert.bind(kind).bind(name).bind(remit).execute(&mut *transaction).await?;
        }
        Ok(transaction.commit().await?)
    }

    pub async fn retain_alerts(&self, wanted: &Subscriptions) -> Result<()> {
        let delete = "DELETE FROM alert_subscriptions WHERE kind = $1 AND name = $2";
        let others =
            self.subscriptions().await?.into_keys().filter(|key| !wanted.contains_key(key));
        self.for_each_pair(&[delete], others.collect()).await
    }

    async fn subscriptions(&self) -> Result<Subscriptions> {
        let query = sqlx::query_as("SELECT kind, name, remit FROM alert_subscriptions");
        let rows: Vec<(String, String, String)> = query.fetch_all(&self.reader).await?;
        rows.into_iter().map(|(kind, name, text)| Ok(((kind, name), remit(&text)?))).collect()
    }

    /// By consumer and mirror.
    pub async fn failing_mirrors(&self) -> Result<BTreeMap<(String, String), MirrorTrouble>> {
        let rows: Vec<(String, String, i64, i64)> =
            sqlx::query_as("SELECT consumer, name, since, reported FROM failing_mirrors")
                .fetch_all(&self.reader)
                .await?;
        let read = |(consumer, name, since, reported)| {
            ((consumer, name), MirrorTrouble { since, reported: reported != 0 })
        };
        Ok(rows.into_iter().map(read).collect())
    }
}

impl TriggerWrites {
    pub async fn mirror_trouble(
        &mut self,
        (consumer, name): &(String, String),
        read: Option<MirrorTrouble>,
        next: Option<MirrorTrouble>,
    ) -> Result<bool> {
        let delete = "DELETE FROM failing_mirrors
            WHERE consumer = $1 AND name = $2 AND since = $3 AND reported = $4";
        let insert = "INSERT INTO failing_mirrors (consumer, name, since, reported)
            VALUES ($1, $2, $3, $4) ON CONFLICT DO NOTHING";
        for (statement, trouble) in [(delete, read), (insert, next)] {
            let Some(MirrorTrouble { since, reported }) = trouble else { continue };
            let query = sqlx::query(statement).bind(consumer).bind(name).bind(since);
            if query.bind(i64::from(reported)).execute(&mut *self.0).await?.rows_affected() == 0 {
                return Ok(false);
            }
        }
        Ok(true)
    }
}

pub(super) async fn raise(connection: &mut Connection, event: &Event) -> Result<()> {
    if event.is_routine_hold() {
        return Ok(());
    }
    let query = sqlx::query_as("SELECT name, remit FROM alert_subscriptions WHERE kind = $1");
    let alerts: Vec<(String, String)> =
        query.bind(event.kind.as_str()).fetch_all(&mut *connection).await?;
    for (name, text) in alerts {
        let remit = remit(&text)?;
        if remit.is_everything()
            || event.producer.as_ref().is_some_and(|producer| remit.has_producer(producer))
            || event.consumer().is_some_and(|consumer| remit.has_consumer(consumer))
        {
            let event = event.clone().with_consumers_as(|names| remit.named(names));
            let message = Message::new(ALERTS, &name, Subject::Alert { event });
            deliveries::enqueue(connection, &message).await?;
        }
    }
    Ok(())
}

fn remit(text: &str) -> Result<Remit> {
    Ok(if text.is_empty() { Remit::everything() } else { serde_json::from_str(text)? })
}
