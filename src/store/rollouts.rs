//! What rollouts need beside the heads: reports of plans, and who has been triggered or has read.

use std::collections::{HashMap, HashSet};

use jiff::Timestamp;

use super::{Result, Store, TriggerWrites};

#[derive(Debug, Clone)]
pub struct PlanReport {
    pub consumer: String,
    pub stack: String,
    pub producer: String,
    pub release: u64,
    pub is_inferred: bool,
    pub at: Timestamp,
}

/// A producer and a consumer.
type Pair = (String, String);

#[derive(Default)]
pub struct Traffic {
    /// Of each producer's newest release: the output, if only one was read, and when.
    pub reads: HashMap<Pair, Vec<(Option<String>, Timestamp)>>,
    /// When a trigger of each consumer last got through.
    pub triggered: HashMap<String, Timestamp>,
    /// Those with a release that some trigger has yet to announce.
    pub unannounced: HashSet<Pair>,
}

fn moment(second: i64) -> Timestamp {
    Timestamp::from_second(second).unwrap_or_default()
}

impl Store {
    pub async fn note_plans(&self, reports: &[PlanReport]) -> Result<()> {
        let mut transaction = self.writer.begin().await?;
        for PlanReport { consumer, stack, producer, release, is_inferred, at } in reports {
            let upsert = sqlx::query(
                "INSERT INTO plan_reports (consumer, stack, producer, release_number, inferred, reported_at)
                 VALUES ($1, $2, $3, $4, $5, $6) ON CONFLICT (consumer, stack, producer) DO UPDATE
                 SET release_number = excluded.release_number, inferred = excluded.inferred, reported_at = excluded.reported_at
                 WHERE plan_reports.release_number <= excluded.release_number",
            );
            let upsert = upsert.bind(consumer).bind(stack).bind(producer).bind(*release as i64);
            upsert
                .bind(i64::from(*is_inferred))
                .bind(at.as_second())
                .execute(&mut *transaction)
                .await?;
        }
        Ok(transaction.commit().await?)
    }

    /// Of one consumer, or of all.
    pub async fn plan_reports(&self, consumer: Option<&str>) -> Result<Vec<PlanReport>> {
        let query = match consumer {
            Some(name) => sqlx::query_as("SELECT consumer, stack, producer, release_number, inferred, reported_at FROM plan_reports WHERE consumer = $1").bind(name),
            None => sqlx::query_as("SELECT consumer, stack, producer, release_number, inferred, reported_at FROM plan_reports"),
        };
        let rows: Vec<(String, String, String, i64, i64, i64)> =
            query.fetch_all(&self.reader).await?;
        let report =
            |(consumer, stack, producer, release, inferred, at): (_, _, _, i64, i64, _)| {
                PlanReport {
                    consumer,
                    stack,
                    producer,
                    release: release as u64,
                    is_inferred: inferred != 0,
                    at: moment(at),
                }
            };
        Ok(rows.into_iter().map(report).collect())
    }

    /// The newest release of each producer that a consumer had read by then.
    pub async fn read_by(&self, consumer: &str, moment: Timestamp) -> Result<Vec<(String, u64)>> {
        let query = sqlx::query_as(
            "SELECT producer, MAX(release_number) FROM arrivals
             WHERE consumer = $1 AND (location = '' OR location LIKE '#%') AND arrived_at <= $2 GROUP BY producer",
        );
        let rows: Vec<(String, i64)> =
            query.bind(consumer).bind(moment.as_second()).fetch_all(&self.urgent_reader).await?;
        Ok(rows.into_iter().map(|(producer, release)| (producer, release as u64)).collect())
    }

    /// `since` is in microseconds, and bounds the deliveries.
    pub async fn traffic(&self, since: u64) -> Result<Traffic> {
        let mut traffic = Traffic::default();
        let reads = sqlx::query_as(
            "SELECT producer, consumer, location, arrived_at FROM producers
             CROSS JOIN arrivals WHERE producer = name AND release_number = current_release
             AND (location = '' OR location LIKE '#%')",
        );
        let reads: Vec<(String, String, String, i64)> = reads.fetch_all(&self.reader).await?;
        for (producer, consumer, location, at) in reads {
            let output = location.strip_prefix('#').map(str::to_owned);
            traffic.reads.entry((producer, consumer)).or_default().push((output, moment(at)));
        }
        let triggered = sqlx::query_as(
            "SELECT consumer, MAX(at_microseconds) FROM deliveries
             WHERE at_microseconds >= $1 AND state = 'delivered' AND queued = 0 GROUP BY consumer",
        );
        let triggered: Vec<(String, i64)> =
            triggered.bind(since as i64).fetch_all(&self.reader).await?;
        traffic
            .triggered
            .extend(triggered.into_iter().map(|(name, at)| (name, moment(at / 1_000_000))));
        let lagging = "SELECT producer, consumer FROM cursors JOIN producers ON name = producer WHERE delivered_release < current_release";
        traffic
            .unannounced
            .extend(sqlx::query_as::<_, Pair>(lagging).fetch_all(&self.reader).await?);
        Ok(traffic)
    }
}

impl TriggerWrites {
    /// Returns `false` if that is known already.
    pub async fn note_late(
        &mut self,
        producer: &str,
        consumer: &str,
        since: Timestamp,
    ) -> Result<bool> {
        let upsert = sqlx::query(
            "INSERT INTO late_stacks (producer, consumer, since) VALUES ($1, $2, $3)
             ON CONFLICT (producer, consumer) DO UPDATE SET since = excluded.since WHERE late_stacks.since <> excluded.since",
        );
        let upsert = upsert.bind(producer).bind(consumer).bind(since.as_second());
        Ok(upsert.execute(&mut *self.0).await?.rows_affected() > 0)
    }
}
