//! How far each mirror has come. It is stored because whoever asks may not be whoever writes.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use serde::{Deserialize, Serialize};

use super::{Result, Store, text};

/// Of one mirror with one producer. All keys are names of outputs.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Progress {
    /// The head counter that the rest refers to.
    pub head: u64,
    pub behind: BTreeSet<String>,
    pub unholdable: BTreeSet<String>,
    pub problems: BTreeMap<String, String>,
}

#[derive(Debug, Default)]
pub struct MirrorReport {
    /// Why the mirror as a whole cannot be served.
    pub failure: Option<String>,
    pub progress: Option<Progress>,
}

/// By producer.
pub type ProgressByProducer = BTreeMap<String, Progress>;

/// Of many mirrors, by consumer and the location's key: each one's failure, and its progress.
#[derive(Debug, Default)]
pub struct MirrorReports(HashMap<(String, String), (Option<String>, ProgressByProducer)>);

impl MirrorReports {
    pub fn get(&self, consumer: &str, location: &str, producer: &str) -> MirrorReport {
        let found = self.0.get(&(consumer.to_owned(), text::key(location)));
        let report = found.map(|(failure, progress)| MirrorReport {
            failure: failure.clone(),
            progress: progress.get(producer).cloned(),
        });
        report.unwrap_or_default()
    }
}

macro_rules! select_reports {
    ($filter:literal) => {
        concat!(
            "SELECT m.consumer, m.location, m.failure, p.producer, p.progress
             FROM mirrors m LEFT JOIN mirror_progress p
             ON p.consumer = m.consumer AND p.location = m.location AND m.failure IS NULL ",
            $filter
        )
    };
}

impl Store {
    /// All that were made under the policy that has this digest, for one producer or for all.
    pub async fn mirror_reports(&self, policy: &str, only: Option<&str>) -> Result<MirrorReports> {
        type Row = (String, String, Option<String>, Option<String>, Option<String>);
        let query = match only {
            Some(producer) => {
                sqlx::query_as(select_reports!("AND p.producer = $1 WHERE m.policy = $2"))
                    .bind(producer)
            }
            None => sqlx::query_as(select_reports!("WHERE m.policy = $1")),
        };
        let rows: Vec<Row> = query.bind(policy).fetch_all(&self.reader).await?;
        let mut reports = MirrorReports::default();
        for (consumer, location, failure, producer, progress) in rows {
            let failure = failure.map(text::unescape);
            let report =
                reports.0.entry((consumer, location)).or_insert((failure, BTreeMap::new()));
            if let Some((producer, progress)) = producer.zip(progress) {
                report.1.insert(producer, serde_json::from_str(&progress)?);
            }
        }
        Ok(reports)
    }

    /// Empty unless the mirror has reported under the policy that has this digest.
    pub async fn mirror_report(
        &self,
        consumer: &str,
        location: &str,
        policy: &str,
        producer: &str,
    ) -> Result<MirrorReport> {
        let query = sqlx::query_as(
            "SELECT m.failure, p.progress FROM mirrors m LEFT JOIN mirror_progress p
             ON p.consumer = m.consumer AND p.location = m.location AND p.producer = $4
             WHERE m.consumer = $1 AND m.location = $2 AND m.policy = $3",
        );
        let query = query.bind(consumer).bind(text::key(location)).bind(policy).bind(producer);
        let row: Option<(Option<String>, Option<String>)> =
            query.fetch_optional(&self.reader).await?;
        let (failure, progress) = row.unwrap_or_default();
        let progress = progress.filter(|_| failure.is_none());
        let progress = progress.as_deref().map(serde_json::from_str).transpose()?;
        Ok(MirrorReport { failure: failure.map(text::unescape), progress })
    }

    /// Writes only what differs from `stored`, if the caller knows what is.
    pub async fn save_mirror_progress(
        &self,
        consumer: &str,
        location: &str,
        policy: &str,
        progress: &ProgressByProducer,
        stored: Option<&ProgressByProducer>,
    ) -> Result<()> {
        let query = |sql: &'static str| sqlx::query(sql).bind(consumer).bind(text::key(location));
        let mut transaction = self.writer.begin().await?;
        query(
            "UPDATE mirrors SET policy = $3, failure = NULL WHERE consumer = $1 AND location = $2",
        )
        .bind(policy)
        .execute(&mut *transaction)
        .await?;
        let stored = stored.filter(|stored| stored.keys().all(|name| progress.contains_key(name)));
        if stored.is_none() {
            query("DELETE FROM mirror_progress WHERE consumer = $1 AND location = $2")
                .execute(&mut *transaction)
                .await?;
        }
        for (producer, progress) in progress {
            if stored.and_then(|stored| stored.get(producer)) != Some(progress) {
                query(
                    "INSERT INTO mirror_progress (consumer, location, producer, progress)
                     VALUES ($1, $2, $3, $4) ON CONFLICT (consumer, location, producer)
                     DO UPDATE SET progress = excluded.progress",
                )
                .bind(producer)
                .bind(serde_json::to_string(progress)?)
                .execute(&mut *transaction)
                .await?;
                let names = [producer.as_str(), consumer, location];
                super::arrivals::mirrored(&mut transaction, names, progress).await?;
            }
        }
        Ok(transaction.commit().await?)
    }

    pub async fn save_mirror_failure(
        &self,
        consumer: &str,
        location: &str,
        policy: &str,
        failure: Option<&str>,
    ) -> Result<()> {
        let query = sqlx::query(
            "UPDATE mirrors SET policy = $3, failure = NULLIF($4, '')
             WHERE consumer = $1 AND location = $2",
        );
        let query = query.bind(consumer).bind(text::key(location)).bind(policy);
        query.bind(text::escape(failure.unwrap_or_default())).execute(&self.writer).await?;
        Ok(())
    }
}
