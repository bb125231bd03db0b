//! Writes how far a mirror has come, and why it fails, to the database and the log.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::Timestamp;
use tokio::time::Instant;

use super::aim::Aim;
use super::{MirrorWorker, Mirrors};
use crate::broker::cluster::Worker;
use crate::mirror::{Plan, Slot};
use crate::store::{Progress, ProgressByProducer};

/// A busy mirror reports no more often than this, and one that could not tries again this soon.
const REPORT_INTERVAL: Duration = Duration::from_millis(250);

/// What this process has logged about a mirror that it serves, and counts in its metrics.
#[derive(Debug, Default)]
pub struct MirrorState {
    pub problems: BTreeMap<Slot, String>,
    /// Why the mirror as a whole cannot be served.
    pub failure: Option<String>,
}

impl MirrorState {
    pub fn is_failing(&self) -> bool {
        self.failure.is_some() || !self.problems.is_empty()
    }
}

/// With its policy's digest.
type Report = (String, ProgressByProducer);

pub struct Reporter<'a> {
    mirrors: &'a Mirrors,
    worker: &'a MirrorWorker,
    stored: Option<Report>,
    tried_at: Option<Instant>,
}

impl<'a> Reporter<'a> {
    pub fn new(mirrors: &'a Mirrors, worker: &'a MirrorWorker) -> Self {
        Self { mirrors, worker, stored: None, tried_at: None }
    }

    pub fn is_due(&self, plan: &Plan) -> bool {
        plan.next.is_none() || self.tried_at.is_none_or(|at| at.elapsed() >= REPORT_INTERVAL)
    }

    /// Gives the time to try again, if the database failed. That holds up no write.
    pub async fn publish(&mut self, report: Report, plan: Plan) -> Option<Timestamp> {
        self.log(plan.problems);
        if self.stored.as_ref() == Some(&report) {
            return None;
        }
        let (Worker { consumer, id: location, .. }, stored) = (self.worker, self.stored.take());
        let stored = stored.as_ref().map(|(_, progress)| progress);
        let store = &self.mirrors.store;
        let saved =
            store.save_mirror_progress(consumer, location, &report.0, &report.1, stored).await;
        self.tried_at = Some(Instant::now());
        if let Err(error) = saved {
            tracing::error!(consumer, location, %error, "a mirror's progress could not be stored");
            return crate::time::exact_now().checked_add(REPORT_INTERVAL * 8).ok();
        }
        self.stored = Some(report);
        self.mirrors.wakeups.triggers.wake(consumer);
        None
    }

    fn log(&self, problems: BTreeMap<Slot, String>) {
        let Worker { consumer, id: location, state, .. } = self.worker;
        let mut state = state.lock();
        let new = problems.iter().filter(|(slot, _)| !state.problems.contains_key(slot));
        for (Slot { producer, output }, error) in new {
            tracing::warn!(
                consumer,
                location,
                producer,
                output,
                error,
                "an output is not mirrored"
            );
        }
        *state = MirrorState { problems, failure: None };
    }
}

pub fn report_of(aim: &Aim, plan: &Plan) -> Report {
    let at = |head: &u64| Progress { head: *head, ..Progress::default() };
    let mut all: ProgressByProducer =
        aim.heads.iter().map(|(producer, head)| (producer.clone(), at(head))).collect();
    for slot in plan.behind.iter().chain(plan.problems.keys()) {
        let Some(progress) = all.get_mut(&slot.producer) else { continue };
        let output = || slot.output.clone();
        progress.behind.extend(plan.behind.contains(slot).then(output));
        progress.unholdable.extend(plan.unholdable.contains(slot).then(output));
        progress.problems.extend(plan.problems.get(slot).map(|why| (output(), why.clone())));
    }
    (aim.policy.clone(), all)
}

impl Mirrors {
    pub(super) async fn report_failure(
        &self,
        worker: &MirrorWorker,
        policy: &str,
        failure: String,
    ) {
        let (consumer, location) = (&worker.consumer, &worker.id);
        if worker.state.lock().failure.as_ref() != Some(&failure) {
            tracing::error!(consumer, location, error = failure, "a mirror is failing");
        }
        let saved =
            self.store.save_mirror_failure(consumer, location, policy, Some(&failure)).await;
        if let Err(error) = saved {
            tracing::error!(consumer, location, %error, "a mirror's failure could not be stored");
        }
        *worker.state.lock() = MirrorState { failure: Some(failure), ..MirrorState::default() };
    }
}
