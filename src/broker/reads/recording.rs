//! Records who is given what, before it leaves.

use std::sync::Arc;
use std::time::Duration;

use super::{Reading, Reads};
use crate::broker::producers::{Tracked, Unsaved};
use crate::broker::refusal::{Doubt, Refusal};
use crate::policy::Grant;
use crate::release::LastRead;
use crate::state::plan::PREVIEW_MARK;
use crate::store::{REHEARSED, read_location};

const RETRY: Duration = Duration::from_secs(5);

impl Reads {
    /// To be awaited before the values leave, so that a crash cannot hide who has them. It refuses if
    /// an output was withdrawn meanwhile. So a withdrawal either lists a reader, or stops the read.
    pub async fn note_read(&self, reading: &Reading, outputs: &[&str]) -> Result<(), Refusal> {
        self.note(reading, outputs, "").await
    }

    /// The same for a read of one output.
    pub async fn note_read_of(&self, reading: &Reading, output: &str) -> Result<(), Refusal> {
        self.note(reading, &[output], &read_location(Some(output))).await
    }

    async fn note(
        &self,
        reading: &Reading,
        outputs: &[&str],
        location: &str,
    ) -> Result<(), Refusal> {
        let (producer, tracked) = (reading.producer(), &reading.enrolled.tracked);
        let location = if reading.is_rehearsal { REHEARSED } else { location };
        for consumer in reading.caller.consumers.iter().filter(|_| reading.number > 0) {
            let Some(grant) = Grant::of([consumer.as_ref()], producer) else { continue };
            let read = LastRead {
                consumer: consumer.name.clone(),
                at: crate::time::now(),
                release: reading.number,
            };
            let granted = outputs
                .iter()
                .copied()
                .filter(|output| grant.covers(output) && *output != PREVIEW_MARK);
            if let Some(unsaved) = tracked.readers.note(read, granted, location) {
                Box::pin(self.save(tracked, unsaved)).await;
            }
        }
        if reading.has_lost_an_output() {
            Err(Refusal::Unconfirmed(Doubt::withdrawn_meanwhile()))
        } else {
            Ok(())
        }
    }

    pub(in crate::broker) async fn keep_saving_readers(self: Arc<Self>) {
        loop {
            tokio::time::sleep(RETRY).await;
            for producer in self.config.active().producers.values() {
                for unsaved in producer.tracked.readers.unsaved() {
                    self.save(&producer.tracked, unsaved).await;
                }
            }
        }
    }

    async fn save(&self, tracked: &Tracked, unsaved: Unsaved) {
        let (producer, outputs) =
            (&tracked.name, Vec::from_iter(unsaved.outputs.iter().map(String::as_str)));
        match self.store.record_read(producer, &unsaved.read, &outputs, &unsaved.location).await {
            Ok(()) => tracked.readers.note_saved(unsaved),
            // Memory and the audit log have it, so a full disk need not stop every plan.
            Err(error) => {
                tracing::error!(%error, producer, "a read could not be recorded; trying again shortly")
            }
        }
    }
}
