//! Keeps one mirror converged: compare, make one call, and look at the heads again.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use tokio_util::task::AbortOnDropHandle;

use super::aim::Aim;
use super::reports::{Reporter, report_of};
use super::{MirrorWorker, Mirrors, Purge, find};
use crate::mirror::{Action, Ledger, Listing, Plan, Slot, Target};
use crate::policy::{Grant, Mirror};

/// Listing costs more than a conditional GET, so drift is looked for less often than change.
const POLLS_PER_LISTING: u32 = 4;
const DATABASE_RETRY: Duration = Duration::from_secs(2);

/// A listing, and when it began. It runs beside the writes, so that no withdrawal waits for it.
type PendingListing = AbortOnDropHandle<anyhow::Result<(Listing, Timestamp)>>;

pub struct Run<'a> {
    pub mirrors: &'a Mirrors,
    pub worker: &'a MirrorWorker,
    /// A purge converges like any other run, but on nothing.
    purge: Option<&'a Purge>,
    pub target: Arc<Target>,
    pub ledger: Ledger,
    pub aim: Aim,
    /// For each producer, the head up to which withdrawals are done.
    erased: HashMap<String, u64>,
    is_listed: bool,
    /// Whether the policy no longer asks for this run.
    pub is_over: bool,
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
            let retry_at = self.save_erasures().await;
            let plan = self.plan();
            let (next, mut wake_at) =
                (plan.next.clone(), plan.wake_at.into_iter().chain(retry_at).min());
            let is_erasing = next.as_ref().is_some_and(|step| step.action == Action::Erase);
            if self.is_listed && !is_erasing {
                if self.purge.is_some() {
                    if mirrors.report_purge(worker, plan).await? {
                        return Ok(());
                    }
                } else if reporter.is_due(&plan) {
                    let publishing = reporter.publish(report_of(&self.aim, &plan), plan);
                    let Some(retry_at) = self.unless_a_withdrawal_comes(publishing).await else {
                        continue;
                    };
                    if worker.was_woken() {
                        woken = true;
                        continue;
                    }
                    wake_at = wake_at.into_iter().chain(retry_at).min();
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

    pub fn look_at_heads(&mut self) {
        let active = self.mirrors.config.active();
        match (find(&active, self.worker), self.purge) {
            (Some((consumer, mirror)), None) if *mirror == self.target.mirror => {
                let aim = Aim::of(&active, consumer, &self.target, &self.ledger, &self.erased);
                // A name that is not granted must not show in the store's logs.
                let may_ask = |slot: &&Slot| {
                    let grant = Grant::of([consumer], &slot.producer);
                    grant.is_some_and(|grant| {
                        slot.output == Slot::WHOLE || grant.covers(&slot.output)
                    }) && self.target.can_name(slot)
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

    /// Notes the producers whose withdrawn outputs are all gone, before any is written again. Gives
    /// the time to try again, if that could not be done.
    async fn save_erasures(&mut self) -> Option<Timestamp> {
        let (store, location) = (&self.mirrors.store, &self.worker.id);
        for (producer, head) in self.aim.erasing.clone() {
            let is_left =
                |slot: &Slot| slot.producer == producer && self.ledger.may_hold_ours(slot);
            if !self.is_listed || self.aim.desired.erase.iter().any(is_left) {
                continue;
            }
            let saving = store.save_mirror_erasure(location, &producer, head);
            if !matches!(self.unless_a_withdrawal_comes(saving).await, Some(Ok(()))) {
                return crate::time::exact_now().checked_add(DATABASE_RETRY).ok();
            }
            self.erased.insert(producer, head);
            self.look_at_heads();
        }
        None
    }

    /// Waits for the database, but not while there is a secret to delete.
    async fn unless_a_withdrawal_comes<T>(&mut self, wait: impl Future<Output = T>) -> Option<T> {
        let (worker, mut wait, mut was_woken) = (self.worker, std::pin::pin!(wait), false);
        let done = loop {
            if self.plan().next.is_some_and(|next| next.action == Action::Erase) {
                break None;
            }
            tokio::select! {
                biased;
                done = &mut wait => break Some(done),
                true = worker.rest(Duration::MAX) => self.look_at_heads(),
            }
            was_woken = true;
        };
        // Whatever else has changed is still to be planned.
        if was_woken {
            worker.wake();
        }
        done
    }

    pub fn plan(&self) -> Plan {
        self.ledger.plan(&self.aim.desired, self.target.adopts(), crate::time::exact_now())
    }
}
