//! Takes one step of a mirror's run, unless it becomes wrong while it waits for its turn.

use std::time::Duration;

use futures::FutureExt;
use futures::future::OptionFuture;

use super::run::Run;
use crate::mirror::{Action, Encoded, MirrorError, Owner, Slot, Step, Urgency, Write, retry_pause};
use crate::traces::Span;

/// Why a step was not finished.
enum Setback {
    /// While it waited, it became wrong, or a withdrawal came.
    Overtaken,
    Error(MirrorError),
}

impl From<MirrorError> for Setback {
    fn from(error: MirrorError) -> Self {
        Self::Error(error)
    }
}

impl Run<'_> {
    pub async fn take(&mut self, step: Step) {
        let span = Span::start("update mirror");
        span.note("outcrop.consumer", &self.worker.consumer);
        span.note("outcrop.producer", &step.slot.producer);
        if let Err(Setback::Error(error)) = self.carry_out(&step).await {
            span.fail("mirror_failed");
            if step.action != Action::Verify {
                self.mirrors.metrics.mirrored(false);
            }
            self.ledger.failed(step, error, &self.aim.desired, crate::time::exact_now());
        }
    }

    async fn carry_out(&mut self, step: &Step) -> Result<(), Setback> {
        let (Step { action, slot }, target) = (step, self.target.clone());
        let value = self.aim.desired.value(slot).cloned();
        let mut found = None;
        if *action != Action::Create {
            // Asked afresh each time: someone may have replaced the entry with their own.
            found = self.unless_overtaken(step, target.find(slot, urgency(step))).await??;
            let owner = found.as_ref().map(|found| found.owner);
            let adopts =
                target.adopts() && (value.is_some() || self.aim.desired.vacant.contains(slot));
            if owner.is_none_or(|owner| owner == Owner::Other && !adopts) {
                self.ledger.saw_owner(slot, owner);
                return Ok(());
            }
        }
        let deletes = matches!(action, Action::Erase | Action::Delete);
        for output in value.iter().filter(|_| !deletes).flat_map(|value: &Encoded| &value.outputs) {
            let (store, consumer) = (&self.mirrors.store, &self.worker.consumer);
            let noted = self
                .unless_overtaken(step, store.record_mirrored(&slot.producer, output, consumer))
                .await?;
            noted.map_err(|error| MirrorError::Failed(error.to_string()))?;
        }
        let mut is_marked = found.as_ref().is_none_or(|found| found.is_marked);
        if !is_marked && !deletes && target.tags_apart() {
            self.write(step, Write::Tag).await?;
            is_marked = true;
        }
        match (&found, &value) {
            (Some(found), _) if deletes => {
                // Noted before the call in case of a crash, and after it for the true time.
                let noting = self.note_deletion(slot);
                if *action != Action::Erase {
                    self.unless_overtaken(step, noting).await?;
                }
                let result = self.write(step, Write::Delete(found)).await;
                drop(self.note_deletion(slot));
                result.map(|()| self.ledger.deleted(slot, crate::time::exact_now()))?;
                self.aim.desired.tainted.remove(slot);
            }
            (_, Some(value)) if *action != Action::Verify || !is_marked => {
                let write = match &found {
                    Some(found) => Write::Overwrite(&value.text, found),
                    None => Write::Create(&value.text),
                };
                self.write(step, write).await?;
                self.ledger.wrote(slot, value, crate::time::exact_now());
            }
            _ => self.ledger.saw_owner(slot, Some(Owner::Us)),
        }
        Ok(())
    }

    /// Every write to a mirror goes through here, and nothing waits between its turn and its call.
    async fn write(&mut self, step: &Step, write: Write<'_>) -> Result<(), Setback> {
        let (target, mut attempt, mut pause) = (self.target.clone(), 1, None);
        loop {
            let turn = async {
                if let Some(pause) = pause {
                    tokio::time::sleep(pause).await;
                }
                target.turn_to_write(urgency(step)).await;
            };
            self.unless_overtaken(step, turn).await?;
            let result = target.write(&step.slot, write).await;
            pause = retry_pause(&result, attempt);
            if pause.is_none() {
                return Ok(result.map(|()| self.mirrors.metrics.mirrored(true))?);
            }
            // An answer such as "internal error" does not prove that nothing was written.
            if !matches!(write, Write::Tag) {
                self.ledger.doubt(&step.slot, crate::time::exact_now());
            }
            attempt += 1;
        }
    }

    /// Waits for something that changes nothing, and keeps an eye on the heads meanwhile.
    async fn unless_overtaken<T>(
        &mut self,
        step: &Step,
        wait: impl Future<Output = T>,
    ) -> Result<T, Setback> {
        let (worker, mut wait) = (self.worker, std::pin::pin!(wait));
        let meant = self.aim.desired.value(&step.slot).cloned();
        loop {
            let is_woken = tokio::select! {
                biased;
                is_woken = worker.rest(Duration::MAX) => is_woken,
                done = &mut wait => return Ok(done),
            };
            self.look_at_heads();
            let desired = &self.aim.desired;
            let is_wanted = step.action == Action::Erase
                || (desired.value(&step.slot) == meant.as_ref()
                    && !desired.erase.contains(&step.slot)
                    && !desired.frozen.contains(&step.slot)
                    && self.plan().next.is_none_or(|next| next.action != Action::Erase));
            if !is_woken || self.is_over || !is_wanted {
                tokio::task::yield_now().await;
                return Err(Setback::Overtaken);
            }
        }
    }

    /// It runs whether or not it is awaited. A failing database must not keep a secret in the
    /// mirror, so its error is only logged.
    fn note_deletion(&mut self, slot: &Slot) -> impl Future<Output = ()> + use<> {
        let saving = self.target.wait_after_delete().map(|wait| {
            let (entry, now) =
                (format!("{}/{}", slot.producer, slot.output), crate::time::exact_now());
            self.ledger.delay_creation(slot.clone(), now, wait);
            let (store, location) = (self.mirrors.store.clone(), self.worker.id.clone());
            self.mirrors.tasks.spawn("mirror", async move {
                if let Err(error) = store.save_mirror_deletion(&location, &entry, now).await {
                    tracing::error!(%error, "a deletion from a mirror could not be recorded");
                }
            })
        });
        OptionFuture::from(saving).map(drop)
    }
}

fn urgency(step: &Step) -> Urgency {
    if step.action == Action::Erase { Urgency::Withdrawal } else { Urgency::Ordinary }
}
