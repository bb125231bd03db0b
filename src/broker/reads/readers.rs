//! Notes who reads what, without a write to the database for every read.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};
use parking_lot::{Mutex, RwLock};

use super::{Reading, Reads};
use crate::policy::Grant;
use crate::release::LastRead;

/// A read that gives nothing new is stored this seldom. Memory has the exact time.
const SAVE_INTERVAL: SignedDuration = SignedDuration::from_secs(60);

/// Who has read since this process started, by producer.
#[derive(Default)]
pub(super) struct Readers(RwLock<HashMap<String, Arc<ProducersReaders>>>);

impl Readers {
    fn of(&self, producer: &str) -> Arc<ProducersReaders> {
        let known = self.0.read().get(producer).cloned();
        known.unwrap_or_else(|| self.0.write().entry(producer.to_owned()).or_default().clone())
    }
}

#[derive(Default)]
struct ProducersReaders {
    by_consumer: Mutex<HashMap<String, Reader>>,
}

struct Reader {
    last: LastRead,
    saved: Option<(Timestamp, u64)>,
    saved_outputs: HashSet<String>,
}

impl ProducersReaders {
    /// Returns `true` if the database needs to hear of this read. Leaves in `outputs` only those
    /// that it has not heard of.
    fn note(&self, read: &LastRead, outputs: &mut Vec<&str>) -> bool {
        let mut readers = self.by_consumer.lock();
        let new = || Reader { last: read.clone(), saved: None, saved_outputs: HashSet::new() };
        let reader = readers.entry(read.consumer.clone()).or_insert_with(new);
        (reader.last.at, reader.last.release) = (read.at, read.release);
        outputs.retain(|output| !reader.saved_outputs.contains(*output));
        let is_old =
            |(at, release)| read.at.duration_since(at) >= SAVE_INTERVAL || release < read.release;
        let is_due = reader.saved.is_none_or(is_old);
        if is_due {
            reader.saved = Some((read.at, read.release));
        }
        is_due || !outputs.is_empty()
    }

    fn saved(&self, consumer: &str, outputs: &[&str]) {
        if let Some(reader) = self.by_consumer.lock().get_mut(consumer) {
            reader.saved_outputs.extend(outputs.iter().map(|output| (*output).to_owned()));
        }
    }
}

impl Reads {
    /// A consumer's last read, which memory may know more exactly than the database.
    pub(in crate::broker) fn last_read(&self, producer: &str, stored: LastRead) -> LastRead {
        let readers = self.readers.of(producer);
        let known = readers.by_consumer.lock().get(&stored.consumer).map(|one| one.last.clone());
        known.filter(|read| read.at >= stored.at).unwrap_or(stored)
    }

    /// To be awaited before the values leave, so that a crash cannot hide who has them.
    pub async fn note_read(&self, reading: &Reading, outputs: &[&str]) {
        let (producer, readers) = (reading.producer(), self.readers.of(reading.producer()));
        for consumer in &reading.caller.consumers {
            let Some(grant) = Grant::of([consumer.as_ref()], producer) else { continue };
            let mut outputs: Vec<_> =
                outputs.iter().copied().filter(|output| grant.covers(output)).collect();
            let read = LastRead {
                consumer: consumer.name.clone(),
                at: crate::time::now(),
                release: reading.number,
            };
            if readers.note(&read, &mut outputs) {
                match self.store.record_read(producer, &read, &outputs).await {
                    Ok(()) => readers.saved(&consumer.name, &outputs),
                    // The audit log has it, so a full disk need not stop every plan.
                    Err(error) => tracing::error!(%error, producer, "a read could not be recorded"),
                }
            }
        }
    }
}
