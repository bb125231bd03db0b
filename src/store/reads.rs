//! Who has read what. Reads that wait for the writer at the same time share one transaction.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use jiff::Timestamp;
use parking_lot::Mutex;
use tokio::sync::oneshot;

use super::batches::{self, Field};
use super::connection::Transaction;
use super::{Result, Store, StoreError, arrivals, text};
use crate::release::{Exposure, LastRead};

const EXPOSE: &str = "INSERT INTO exposures (producer, output, consumer, channel) VALUES {rows}
    ON CONFLICT DO NOTHING";

type Waiter = oneshot::Sender<Result<()>>;

#[derive(Default)]
pub(super) struct UnsavedReads {
    queue: Mutex<Vec<(Arc<Read>, Waiter)>>,
    /// Whoever holds this saves the whole queue.
    saving: tokio::sync::Mutex<()>,
}

struct Read {
    producer: String,
    last: LastRead,
    /// These two are keys.
    location: String,
    outputs: Vec<String>,
}

impl Store {
    /// Is durable when it returns. For `location`, see [`arrivals::read_location`].
    pub async fn record_read(
        &self,
        producer: &str,
        read: &LastRead,
        outputs: &[&str],
        location: &str,
    ) -> Result<()> {
        let outputs = outputs.iter().map(|output| text::key(output)).collect();
        let read = Arc::new(Read {
            producer: producer.to_owned(),
            last: read.clone(),
            location: text::key(location),
            outputs,
        });
        loop {
            let (sender, mut receiver) = oneshot::channel();
            self.unsaved_reads.queue.lock().push((read.clone(), sender));
            let outcome = tokio::select! {
                biased;
                outcome = &mut receiver => outcome,
                _saving = self.unsaved_reads.saving.lock() => {
                    self.save_queued_reads().await;
                    receiver.await
                }
            };
            // There is none if the caller that was saving this read has been cancelled.
            if let Ok(outcome) = outcome {
                return outcome;
            }
        }
    }

    async fn save_queued_reads(&self) {
        // First, so that the reads that arrive during the wait are taken along.
        let transaction = self.urgent_writer.begin().await;
        let queue = std::mem::take(&mut *self.unsaved_reads.queue.lock());
        let (reads, senders): (Vec<_>, Vec<_>) = queue.into_iter().unzip();
        let outcome = match transaction {
            Ok(transaction) => save(transaction, &reads).await,
            Err(error) => Err(error.into()),
        };
        for sender in senders {
            let _ = sender.send(match &outcome {
                Ok(()) => Ok(()),
                Err(StoreError::Silent) => Err(StoreError::Silent),
                Err(error) => Err(StoreError::Unusable(error.to_string())),
            });
        }
    }

    pub async fn record_mirrored(
        &self,
        producer: &str,
        output: &str,
        consumer: &str,
    ) -> Result<()> {
        let key = text::key(output);
        let row = [producer, key.as_str(), consumer, "mirror"].map(Field::from);
        batches::insert(&mut self.writer.acquire().await?, EXPOSE, vec![row]).await
    }

    /// By producer.
    pub async fn last_reads(&self) -> Result<HashMap<String, Vec<LastRead>>> {
        let rows: Vec<(String, String, i64, i64)> = sqlx::query_as(
            "SELECT producer, consumer, read_at, release_number FROM last_reads ORDER BY consumer",
        )
        .fetch_all(&self.reader)
        .await?;
        let mut by_producer = HashMap::<_, Vec<_>>::new();
        for (producer, consumer, at, release) in rows {
            let at = Timestamp::from_second(at).unwrap_or_default();
            by_producer.entry(producer).or_default().push(LastRead {
                consumer,
                at,
                release: release as u64,
            });
        }
        Ok(by_producer)
    }

    pub async fn exposure(&self, producer: &str, output: &str) -> Result<Exposure> {
        let rows: Vec<(String, String)> =
            sqlx::query_as("SELECT consumer, channel FROM exposures WHERE producer = $1 AND output = $2 ORDER BY consumer")
                .bind(producer)
                .bind(text::key(output))
                .fetch_all(&self.urgent_reader)
                .await?;
        let by = |wanted| {
            rows.iter()
                .filter(|(_, channel)| channel == wanted)
                .map(|(consumer, _)| consumer.clone())
                .collect()
        };
        Ok(Exposure { read_by: by("read"), mirrored_to: by("mirror") })
    }
}

/// Rows are written in the order of their keys, so that two replicas cannot deadlock.
async fn save(mut transaction: Transaction, reads: &[Arc<Read>]) -> Result<()> {
    let upsert =
        "INSERT INTO last_reads (producer, consumer, read_at, release_number) VALUES {rows}
        ON CONFLICT (producer, consumer) DO UPDATE
        SET read_at = excluded.read_at, release_number = excluded.release_number
        WHERE last_reads.read_at <= excluded.read_at";
    batches::insert(&mut transaction, upsert, latest(reads)).await?;
    batches::insert(&mut transaction, arrivals::BY_READ, earliest(reads)).await?;
    batches::insert(&mut transaction, EXPOSE, exposures(reads)).await?;
    Ok(transaction.commit().await?)
}

/// For each producer and consumer.
fn latest(reads: &[Arc<Read>]) -> Vec<[Field; 4]> {
    let mut latest = BTreeMap::new();
    for Read { producer, last, .. } in reads.iter().map(Arc::as_ref) {
        let known = latest.entry((producer.as_str(), last.consumer.as_str())).or_insert(last);
        if known.at <= last.at {
            *known = last;
        }
    }
    let rows = latest.into_iter().map(|((producer, consumer), read)| {
        [producer.into(), consumer.into(), read.at.as_second().into(), (read.release as i64).into()]
    });
    rows.collect()
}

/// For each producer, consumer and release.
fn earliest(reads: &[Arc<Read>]) -> Vec<[Field; 6]> {
    let mut earliest = BTreeMap::new();
    for Read { producer, last, location, .. } in reads.iter().map(Arc::as_ref) {
        let key = (producer.as_str(), last.consumer.as_str(), location.as_str(), last.release);
        earliest.entry(key).or_insert_with(|| arrivals::by_read(producer, last, location));
    }
    earliest.into_values().collect()
}

fn exposures(reads: &[Arc<Read>]) -> Vec<[Field; 4]> {
    let mut rows = BTreeSet::new();
    for Read { producer, last, outputs, .. } in reads.iter().map(Arc::as_ref) {
        for output in outputs {
            rows.insert([producer.as_str(), output.as_str(), last.consumer.as_str(), "read"]);
        }
    }
    rows.into_iter().map(|row| row.map(Field::from)).collect()
}
