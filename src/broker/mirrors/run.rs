//! Keeps one mirror converged: compare, make one call, and look at the heads again.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use tokio_util::task::AbortOnDropHandle;

use super::aim::Aim;
use super::reports::Reporter;
use super::{MirrorWorker, Mirrors, Purge, find};
use crate::mirror::{
    Action, Ledger, Listing, MirrorError, Owner, Plan, Slot, Step, Target, Urgency, Write,
    retry_pause,
};
use crate::policy::{Grant, Mirror};
use crate::traces::Span;

/// Listing costs more than a conditional GET, so drift is looked for less often than change.
const POLLS_PER_LISTING: u32 = 4;

/// A listing, and when it began. It runs beside the writes, so that no withdrawal waits for it.
type PendingListing = AbortOnDropHandle<anyhow::Result<(Listing, Timestamp)>>;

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

pub struct Run<'a> {
    mirrors: &'a Mirrors,
    worker: &'a MirrorWorker,
    /// A purge converges like any other run, but on nothing.
    purge: Option<&'a Purge>,
    target: Arc<Target>,
    ledger: Ledger,
    aim: Aim,
    /// For each producer, the head up to which withdrawals are done.
    erased: HashMap<String, u64>,
    is_listed: bool,
    /// Whether the policy no longer asks for this run.
    is_over: bool,
}

impl<'a> Run<'a> {
    pub async fn open(
        mirrors: &'a Mirrors,
        worker: &'a MirrorWorker,
        mirror: &Mirror,
        purge: Option<&'a Purge>,
    ) -> anyhow::Result<Self> {
        let (target, mut ledger) =
            (Arc::new(mirrors.opener.open(mirror, &worker.consumer).await), Ledger::default());
        for (entry, deleted_at) in mirrors.store.mirror_deletions(&worker.id).await? {
            if let Some(((producer, output), wait)) =
                entry.split_once('/').zip(target.wait_after_delete())
            {
                ledger.delay_creation(Slot::new(producer, output), deleted_at, wait);
            }
        }
        Ok(Self {
            erased: mirrors.store.mirror_erasures(&worker.id).await?,
            aim: Aim::default(),
            is_listed: false,
            is_over: false,
            mirrors,
            worker,
            purge,
            target,
            ledger,
        })
    }

    pub async fn converge(mut self) -> anyhow::Result<()> {
        let (mirrors, worker) = (self.mirrors, self.worker);
        let (mut pending, mut reporter) =
            (self.list_after(Duration::ZERO), Reporter::new(mirrors, worker));
        let mut woken = true;
        loop {
            if worker.was_woken() || woken {
                self.look_at_heads();
            }
            if self.is_over {
                return Ok(());
            }
            if self.is_listed {
                self.save_erasures().await?;
            }
            let plan = self.plan();
            let (next, mut wake_at) = (plan.next.clone(), plan.wake_at);
            let is_erasing = next.as_ref().is_some_and(|step| step.action == Action::Erase);
            if self.is_listed && !is_erasing {
                if self.purge.is_none() {
                    let retry_at = reporter.publish(&self.aim, plan).await;
                    wake_at = wake_at.into_iter().chain(retry_at).min();
                } else if mirrors.report_purge(worker, plan).await? {
                    return Ok(());
                }
            }
            woken = match next {
                Some(step) if is_erasing || (self.is_listed && !pending.is_finished()) => {
                    self.take(step).await;
                    false
                }
                _ => {
                    let longest = wake_at.map_or(Duration::MAX, crate::time::until);
                    let listed = tokio::select! {
                        biased;
                        listed = &mut pending => Some(listed??),
                        _ = worker.rest(longest) => None,
                    };
                    if let Some((listing, began)) = listed {
                        self.ledger.listed(listing, &self.aim.desired, began);
                        self.is_listed = true;
                        let interval = mirrors.poll_interval * POLLS_PER_LISTING;
                        pending = self.list_after(crate::time::jittered(interval));
                    }
                    // `rest` returns at once while the broker stops, which drops this task.
                    tokio::task::yield_now().await;
                    true
                }
            };
        }
    }

    fn list_after(&self, after: Duration) -> PendingListing {
        let (target, tasks) = (self.target.clone(), self.mirrors.tasks.clone());
        AbortOnDropHandle::new(tokio::spawn(async move {
            tokio::time::sleep(after).await;
            let began = crate::time::exact_now();
            Ok((tasks.catch("mirror", target.list()).await??, began))
        }))
    }

    fn look_at_heads(&mut self) {
        let active = self.mirrors.config.active();
        match (find(&active, self.worker), self.purge) {
            (Some((consumer, mirror)), None) if *mirror == self.target.mirror => {
                let aim = Aim::of(&active, consumer, &self.target, &self.ledger, &self.erased);
                // A name that is not granted must not show in the store's logs.
                let may_ask = |slot: &&Slot| {
                    let grant = Grant::of([consumer], &slot.producer);
                    grant.is_some_and(|grant| grant.covers(&slot.output))
                        && self.target.can_name(slot)
                };
                if !self.is_listed {
                    let withdrawn = aim.desired.erase.difference(&self.aim.desired.erase);
                    withdrawn.filter(may_ask).for_each(|slot| self.ledger.suspect(slot));
                }
                self.aim = aim;
            }
            (None, Some(purge)) if purge.successor(&active).is_none() => {}
            _ => self.is_over = true,
        }
    }

    /// Notes the producers whose withdrawn outputs are all gone, before any is written again.
    async fn save_erasures(&mut self) -> anyhow::Result<()> {
        for (producer, head) in self.aim.erasing.clone() {
            let erase = &mut self.aim.desired.erase;
            if !erase
                .iter()
                .any(|slot| slot.producer == producer && self.ledger.may_hold_ours(slot))
            {
                self.mirrors.store.save_mirror_erasure(&self.worker.id, &producer, head).await?;
                erase.retain(|slot| slot.producer != producer);
                self.aim.erasing.remove(&producer);
                self.erased.insert(producer, head);
            }
        }
        Ok(())
    }

    fn plan(&self) -> Plan {
        self.ledger.plan(&self.aim.desired, self.target.adopts(), crate::time::exact_now())
    }

    async fn take(&mut self, step: Step) {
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
            let adopts = value.is_some() && target.adopts();
            if owner.is_none_or(|owner| owner == Owner::Other && !adopts) {
                self.ledger.saw_owner(slot, owner);
                return Ok(());
            }
        }
        let deletes = matches!(action, Action::Erase | Action::Delete);
        if !deletes {
            let (store, consumer) = (&self.mirrors.store, &self.worker.consumer);
            let noted = store.record_mirrored(&slot.producer, &slot.output, consumer).await;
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
                self.note_deletion(slot).await;
                let result = self.write(step, Write::Delete(found)).await;
                self.note_deletion(slot).await;
                result.map(|()| self.ledger.deleted(slot, crate::time::exact_now()))?;
            }
            (_, Some(value)) if *action != Action::Verify || !is_marked => {
                let write = match &found {
                    Some(found) => Write::Overwrite(&value.text, found),
                    None => Write::Create(&value.text),
                };
                self.write(step, write).await?;
                self.ledger.wrote(slot, &value.digest, crate::time::exact_now());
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

    /// A failing database must not keep a secret in the mirror, so its error is only logged.
    async fn note_deletion(&mut self, slot: &Slot) {
        let Some(wait) = self.target.wait_after_delete() else { return };
        let (entry, now) = (format!("{}/{}", slot.producer, slot.output), crate::time::exact_now());
        self.ledger.delay_creation(slot.clone(), now, wait);
        if let Err(error) =
            self.mirrors.store.save_mirror_deletion(&self.worker.id, &entry, now).await
        {
            tracing::error!(%error, "a deletion from a mirror could not be recorded");
        }
    }
}

fn urgency(step: &Step) -> Urgency {
    if step.action == Action::Erase { Urgency::Withdrawal } else { Urgency::Ordinary }
}
