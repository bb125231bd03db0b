//! One attempt to check a producer: note the head, read the source, probe the lock, confirm the
//! version, and commit only if neither the head nor the policy has moved.

use std::pin::pin;
use std::time::Duration;

use futures::future::maybe_done;

use super::examining::Examined;
use super::tracked::Sighting;
use super::{Enrolled, Heads};
use crate::broker::refusal::Doubt;
use crate::fetch::Fetcher;
use crate::release::gate::Consent;
use crate::release::{Candidate, Change, Head, Lock};
use crate::state::StateError;
use crate::store::StoreError;
use crate::traces::step;

/// How long a withdrawal waits to be committed together with the rest of its state. This replica
/// has stopped serving the secret already, but the others have not.
const WITHDRAW_ALONE_AFTER: Duration = Duration::from_secs(2);

pub enum Attempt {
    Confirmed(Sighting),
    /// The state, the head or the policy changed meanwhile.
    Overtaken,
}

pub struct Checker<'a> {
    pub heads: &'a Heads,
    pub fetcher: &'a Fetcher,
    pub producer: &'a Enrolled,
    pub consent: Option<&'a Consent>,
}

impl Checker<'_> {
    pub async fn attempt(&self) -> Result<Attempt, Doubt> {
        let (heads, producer, tracked) = (self.heads, self.producer, &self.producer.tracked);
        let head = heads.update(producer, |gate| gate.withdraw(None)).await?;
        // If the state is as it was, a lock from just before that tells as much as one from just after, and a
        // read then waits for one round trip. Any other state needs its lock probed afterwards.
        let mut early_lock = Box::pin(maybe_done(self.probe_lock()));
        let is_settled = head.settled_version(producer.policy.digest()).is_some();
        let probing = async {
            if is_settled {
                early_lock.as_mut().await;
            }
            std::future::pending().await
        };
        let read = tokio::select! { biased; read = self.read_source(&head) => read, never = probing => never };
        let Some((found, reservation)) = read? else {
            self.note_accepted();
            early_lock.as_mut().await;
            let lock = early_lock.as_mut().take_output().unwrap_or(Err(Doubt::timeout()))?;
            self.note_seen_under(lock.as_ref(), head.settled_version(producer.policy.digest()))
                .await;
            return Ok(Attempt::Confirmed(Sighting { lock, may_be_behind: false }));
        };
        drop(early_lock);
        let verdict = self.judge_and_withdraw(&head, &found).await;
        drop(reservation);
        let is_released =
            verdict.is_ok() && found.candidate.is_ok() && tracked.head().record.hold.is_none();
        tracked.memory.lock().unreleased =
            (!is_released && producer.is_in_force()).then(|| found.clone());
        match &verdict {
            Ok(Attempt::Confirmed(sighting)) if is_released => {
                self.note_accepted();
                self.note_seen_under(sighting.lock.as_ref(), found.version.as_deref()).await;
            }
            Ok(Attempt::Confirmed(Sighting { lock: Some(lock), may_be_behind: true }))
                if Box::pin(self.recover_last_finished(&found, lock)).await =>
            {
                return Ok(Attempt::Overtaken);
            }
            // What is held may tell mirrors of a secret that the database never knew as shared.
            _ if !producer.has_sure_release() => heads.wake_consumers_of(&tracked.name),
            _ => {}
        }
        verdict
    }

    /// Whatever else is in doubt or slow, a secret that has been seen is withdrawn.
    async fn judge_and_withdraw(&self, head: &Head, found: &Examined) -> Result<Attempt, Doubt> {
        let mut judging = pin!(self.judge(head, found));
        let Ok(candidate) = &found.candidate else { return judging.await };
        let withdraw = || self.heads.update(self.producer, |gate| gate.withdraw(Some(candidate)));
        let verdict = if !self.heads.note_secrets(&self.producer.tracked, candidate) {
            judging.await
        } else if let Ok(verdict) = tokio::time::timeout(WITHDRAW_ALONE_AFTER, &mut judging).await {
            verdict
        } else {
            tokio::join!(judging, Box::pin(withdraw())).0
        };
        if !matches!(verdict, Ok(Attempt::Confirmed(_))) {
            withdraw().await?;
        }
        verdict
    }

    async fn judge(&self, head: &Head, found: &Examined) -> Result<Attempt, Doubt> {
        let (lock, version) = (self.probe_lock().await?, found.version.as_deref());
        let running = lock.as_ref().filter(|lock| !lock.is_abandoned(crate::time::now()));
        let confirmed =
            |may_be_behind| Ok(Attempt::Confirmed(Sighting { lock: lock.clone(), may_be_behind }));
        let candidate = match (&found.candidate, running) {
            (Ok(candidate), _) => candidate,
            // The local backend rewrites its file in place, so an apply shows partial states.
            (Err(doubt), Some(lock)) if doubt.code == StateError::Truncated { line: 0 }.code() => {
                let was_seen = lock.identity().is_some()
                    && self.producer.tracked.last_finished_before(head) == lock.identity();
                return confirmed(!was_seen && !head.is_last_before(lock));
            }
            (Err(_), _) if self.has_moved(version).await? => return Ok(Attempt::Overtaken),
            (Err(doubt), _) => return Err(doubt.clone()),
        };
        let Some(change) = self.decide(head, candidate, lock.as_ref()) else {
            return confirmed(head.may_be_behind());
        };
        // An apply may have ended between the download and the probe. Then this is its snapshot, and
        // the lock, if there is one, is the next apply's.
        let vouches = |head: &Head| running.is_some_and(|lock| head.is_last_before(lock));
        let is_applying = change.head.record.hold.as_ref().is_some_and(|hold| hold.is_applying());
        let only_waits = is_applying && (vouches(head) || !vouches(&change.head));
        if !only_waits && self.has_moved(version).await? {
            return Ok(Attempt::Overtaken);
        }
        let (is_bookkeeping, may_be_behind) =
            (change.is_bookkeeping(), change.head.may_be_behind());
        let is_decided = !change.contradicts(candidate);
        match self.commit(change).await {
            Ok(true) if is_decided => confirmed(may_be_behind),
            Ok(_) => Ok(Attempt::Overtaken),
            // A replica that may not write can still vouch for a release that stays as it is.
            Err(StoreError::Superseded) if is_bookkeeping => confirmed(false),
            Err(error) => Err(error.into()),
        }
    }

    pub(super) fn decide(
        &self,
        head: &Head,
        candidate: &Candidate,
        lock: Option<&Lock>,
    ) -> Option<Change> {
        self.heads.at_gate(self.producer, head, |gate| gate.decide(candidate, lock, self.consent))
    }

    /// Returns `false` if the head or the producer's policy has changed since the change was decided.
    pub(super) async fn commit(&self, change: Change) -> Result<bool, StoreError> {
        Ok(self.producer.is_in_force()
            && step("commit", self.heads.commit(&self.producer.tracked, change)).await?)
    }

    /// If the source has the accepted version after an apply has locked it, then no other apply came
    /// between the two. That lets the release be served until this one ends.
    async fn note_seen_under(&self, lock: Option<&Lock>, accepted_version: Option<&str>) {
        let (tracked, Some(lock)) = (&self.producer.tracked, lock.and_then(Lock::identity)) else {
            return;
        };
        let head = tracked.known.committed();
        if let Some(origin) = head.accepted_origin()
            && tracked.last_finished_before(&head).as_ref() != Some(&lock)
            && self.has_moved(accepted_version).await == Ok(false)
        {
            tracked.memory.lock().last_finished = Some((lock, origin.clone()));
        }
    }

    fn note_accepted(&self) {
        if self.producer.tracked.note_accepted() {
            self.heads.wake_consumers_of(&self.producer.tracked.name);
        }
    }

    pub(super) async fn probe_lock(&self) -> Result<Option<Lock>, Doubt> {
        Ok(step("probe lock", self.fetcher.sources.lock(&self.producer.policy.source)).await?)
    }

    async fn has_moved(&self, version: Option<&str>) -> Result<bool, Doubt> {
        Ok(!self.fetcher.sources.still_has(&self.producer.policy.source, version).await?)
    }
}
