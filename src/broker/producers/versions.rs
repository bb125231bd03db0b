//! Finds the last finished state among an object's earlier versions, when a running apply has
//! already written over it.

use super::check::Checker;
use super::examining::Examined;
use crate::broker::refusal::Doubt;
use crate::guard::Screened;
use crate::release::{Candidate, Head, Lock, Origin};

/// Applies that follow each other more closely than this can tell are left to finish.
const MOST_DOWNLOADS: usize = 4;

impl Checker<'_> {
    /// Releases that state if need be. Returns `true` if the release is now known to be the last
    /// before this lock. The role may be denied the versions, so a failure only leaves that open.
    pub(super) async fn recover_last_finished(&self, snapshot: &Examined, lock: &Lock) -> bool {
        let (tracked, Some(identity)) = (&self.producer.tracked, lock.identity()) else {
            return false;
        };
        let search = Some((identity.clone(), snapshot.version.clone()));
        // A confirmation is for a state that an earlier search may have had to hold.
        if std::mem::replace(&mut tracked.memory.lock().searched, search.clone()) == search
            && self.consent.is_none()
        {
            return false;
        }
        match self.release_last_finished(snapshot, lock).await {
            Ok(Some(origin)) => {
                tracked.memory.lock().last_finished = Some((identity, origin));
                true
            }
            Ok(None) => false,
            Err(Doubt { detail, .. }) => {
                tracing::info!(
                    producer = tracked.name,
                    error = detail,
                    "reads wait for an apply, since earlier versions cannot be read"
                );
                false
            }
        }
    }

    async fn release_last_finished(
        &self,
        snapshot: &Examined,
        lock: &Lock,
    ) -> Result<Option<Origin>, Doubt> {
        let head = self.producer.tracked.known.committed();
        let Ok(Candidate { state: Some(snapshot), .. }) = &snapshot.candidate else {
            return Ok(None);
        };
        let Some(candidate) = self.last_finished(&head, snapshot, lock).await? else {
            return Ok(None);
        };
        // The versions were another lock's if this one has gone meanwhile.
        if self.probe_lock().await?.and_then(|now| now.identity()) != lock.identity() {
            return Ok(None);
        }
        let origin = Origin::of(self.producer.policy.source.location(), candidate.state.as_ref());
        if head.accepted_origin() != Some(&origin)
            && let Some(change) = self.decide(&head, &candidate, None)
        {
            self.commit(change).await?;
        }
        Ok((self.producer.tracked.known.committed().accepted_origin() == Some(&origin))
            .then_some(origin))
    }

    /// Goes back to a version that is surely finished. Any on the way that may be so too must have
    /// the same values, and then it does not matter which was the last.
    async fn last_finished(
        &self,
        head: &Head,
        snapshot: &Screened,
        lock: &Lock,
    ) -> Result<Option<Candidate>, Doubt> {
        let (sources, source) = (&self.fetcher.sources, &self.producer.policy.source);
        let mut values = None;
        for version in sources.versions(source, lock).await?.into_iter().take(MOST_DOWNLOADS) {
            let object = sources.fetch_version(source, &version).await?;
            let mut candidate = self.examine(object, &head.record.findings).await?.0.candidate?;
            let Some(state) = &mut candidate.state else { break };
            // What has been shown to be secret since must not come back with an older state.
            let withdrawn =
                head.record.withdrawn.iter().filter(|(name, _)| !head.has_value_of(name));
            let withdrawn = withdrawn.map(|(name, withdrawal)| (name, &withdrawal.reason));
            for (name, reason) in snapshot.outputs.withheld().iter().chain(withdrawn) {
                state.outputs.withhold(name, *reason);
            }
            if values.get_or_insert_with(|| state.outputs.shared().clone())
                != state.outputs.shared()
            {
                break;
            }
            let origin = Origin::of(source.location(), Some(state));
            if head.record.interrupted.as_ref() == Some(&origin) {
                break;
            }
            if head.accepted_origin() == Some(&origin) || version.precedes_lock {
                let is_older =
                    head.accepted_origin().is_some_and(|accepted| origin.is_before(accepted));
                return Ok((!is_older).then_some(Candidate { version: None, ..candidate }));
            }
        }
        Ok(None)
    }
}
