//! Notes who reads what, without a write to the database for every read.

use std::collections::{HashMap, HashSet};

use jiff::{SignedDuration, Timestamp};
use parking_lot::Mutex;

use super::{Broker, Reading};
use crate::policy::Grant;
use crate::release::LastRead;

/// A read that gives nothing new is stored this seldom. Memory has the exact time.
const SAVE_INTERVAL: SignedDuration = SignedDuration::from_secs(60);

/// One producer's readers since this process started.
#[derive(Default)]
pub struct Readers {
    by_consumer: Mutex<HashMap<String, Reader>>,
}

struct Reader {
    last: LastRead,
    saved: Option<(Timestamp, u64)>,
    saved_outputs: HashSet<String>,
}

impl Readers {
    pub fn last_read(&self, consumer: &str) -> Option<LastRead> {
        self.by_consumer.lock().get(consumer).map(|reader| reader.last.clone())
    }

    /// Returns whether the database needs to hear of this read, and leaves in `outputs` the new ones.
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

impl Broker {
    /// To be awaited before the values leave, so that a crash cannot hide who has them.
    pub async fn note_read(&self, reading: &Reading, outputs: &[&str]) {
        let (producer, readers) = (reading.producer(), &reading.entry.tracked.readers);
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
