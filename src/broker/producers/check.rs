//! One check of a producer: note the head, read the source, probe the lock, confirm the version,
//! and commit only if the head has not moved.

use std::sync::Arc;
use std::time::Duration;

use super::{Enrolled, Heads};
use crate::broker::refusal::Doubt;
use crate::fetch::Fetcher;
use crate::guard::Findings;
use crate::release::gate::Approval;
use crate::release::{Candidate, Head, Lock};
use crate::source::{Fetched, Object};
use crate::state::StateError;
use crate::store::StoreError;
use crate::traces::step;

const ATTEMPTS: usize = 5;
/// However slowly a source trickles, its check ends.
const LONGEST_CHECK: Duration = Duration::from_secs(600);

/// One version of a state, and what came of screening it.
pub struct Examined {
    policy_digest: String,
    /// `None` if there is no state.
    version: Option<String>,
    /// Whether the same version would surely read the same again.
    is_reusable: bool,
    /// What the guard knew when it screened this version.
    earlier: Findings,
    pub candidate: Result<Candidate, Doubt>,
}

enum Attempt {
    Confirmed(Option<Lock>),
    /// The state or the head changed meanwhile.
    Overtaken,
}

pub struct Checker<'a> {
    pub heads: &'a Heads,
    pub fetcher: &'a Fetcher,
    pub producer: &'a Enrolled,
    pub approval: Option<&'a Approval>,
}

impl Checker<'_> {
    /// Gives the lock that was found.
    pub async fn run(&self) -> Result<Option<Lock>, Doubt> {
        let attempts = async {
            for _ in 0..ATTEMPTS {
                if let Attempt::Confirmed(lock) = self.attempt().await? {
                    return Ok(lock);
                }
            }
            Err(Doubt::unsettled())
        };
        tokio::time::timeout(LONGEST_CHECK, attempts).await.unwrap_or(Err(Doubt::timeout()))
    }

    async fn attempt(&self) -> Result<Attempt, Doubt> {
        let (heads, producer, tracked) = (self.heads, self.producer, &self.producer.tracked);
        let head = heads.update(producer, |gate| gate.withdraw(None)).await?;
        let Some(found) = self.read_source(&head).await? else {
            self.note_accepted();
            return Ok(Attempt::Confirmed(self.probe_lock().await?));
        };
        let verdict = self.judge(&head, &found).await;
        if let (Ok(candidate), Ok(Attempt::Overtaken) | Err(_)) = (&found.candidate, &verdict) {
            // Whatever else is in doubt, a secret that has been seen is withdrawn.
            heads.update(producer, |gate| gate.withdraw(Some(candidate))).await?;
        }
        let is_released =
            verdict.is_ok() && found.candidate.is_ok() && tracked.head().record.hold.is_none();
        *tracked.unreleased.lock() = (!is_released).then_some(found);
        if is_released && matches!(verdict, Ok(Attempt::Confirmed(_))) {
            self.note_accepted();
        } else if !tracked.has_sure_release() {
            // What is held may tell mirrors of a secret that the database never knew as shared.
            heads.wake_consumers_of(&tracked.name);
        }
        verdict
    }

    fn note_accepted(&self) {
        if self.producer.tracked.note_accepted() {
            self.heads.wake_consumers_of(&self.producer.tracked.name);
        }
    }

    async fn probe_lock(&self) -> Result<Option<Lock>, Doubt> {
        Ok(step("probe lock", self.fetcher.sources.lock(&self.producer.policy.source)).await?)
    }

    async fn has_moved(&self, found: &Examined) -> Result<bool, Doubt> {
        let (source, version) = (&self.producer.policy.source, found.version.as_deref());
        Ok(!self.fetcher.sources.still_has(source, version).await?)
    }

    async fn judge(&self, head: &Head, found: &Examined) -> Result<Attempt, Doubt> {
        let lock = self.probe_lock().await?;
        let applying = lock.as_ref().is_some_and(|lock| !lock.is_abandoned(crate::time::now()));
        let candidate = match &found.candidate {
            Ok(candidate) => candidate,
            // The local backend rewrites its file in place, so an apply shows partial states.
            Err(doubt) if applying && doubt.code == StateError::Truncated { line: 0 }.code() => {
                return Ok(Attempt::Confirmed(lock));
            }
            Err(_) if self.has_moved(found).await? => return Ok(Attempt::Overtaken),
            Err(doubt) => return Err(doubt.clone()),
        };
        let decided = self.heads.at_gate(self.producer, head, |gate| {
            gate.decide(candidate, lock.as_ref(), self.approval)
        });
        let Some(change) = decided else { return Ok(Attempt::Confirmed(lock)) };
        // An apply may have ended between the download and the probe, leaving a snapshot unlocked.
        let held_by_apply = applying && change.head.record.hold.is_some();
        if !held_by_apply && self.has_moved(found).await? {
            return Ok(Attempt::Overtaken);
        }
        let is_bookkeeping = change.is_bookkeeping();
        match step("commit", self.heads.commit(&self.producer.tracked, change)).await {
            Ok(true) => Ok(Attempt::Confirmed(lock)),
            Ok(false) => Ok(Attempt::Overtaken),
            // A replica that may not write can still vouch for a release that stays as it is.
            Err(StoreError::Superseded) if is_bookkeeping => Ok(Attempt::Confirmed(lock)),
            Err(error) => Err(error.into()),
        }
    }

    /// `None` if the source still has the version that was accepted.
    async fn read_source(&self, head: &Head) -> Result<Option<Arc<Examined>>, Doubt> {
        let Enrolled { policy, tracked, .. } = self.producer;
        let earlier = &head.record.findings;
        let unreleased = tracked.unreleased.lock().clone().filter(|known| {
            known.is_reusable && known.policy_digest == policy.digest() && known.earlier == *earlier
        });
        let known = match &unreleased {
            Some(unreleased) => unreleased.version.as_deref(),
            None => head.settled_version(policy.digest()),
        };
        let examined =
            match step("fetch state", self.fetcher.sources.fetch(&policy.source, known)).await? {
                Fetched::Unchanged => return Ok(unreleased),
                Fetched::Object(object) => self.examine(object, earlier).await?,
                Fetched::Missing => Examined {
                    policy_digest: policy.digest().to_owned(),
                    version: None,
                    is_reusable: false,
                    earlier: earlier.clone(),
                    candidate: Ok(Candidate::default()),
                },
            };
        Ok(Some(examined.into()))
    }

    async fn examine(&self, object: Object, earlier: &Findings) -> Result<Examined, Doubt> {
        let Enrolled { policy, .. } = self.producer;
        let Object { settled, size, written_at, .. } = object;
        let version = object.version.clone();
        let screening = self.fetcher.screener.screen(
            object.into(),
            policy.encryption.as_ref(),
            &policy.rules,
            earlier,
        );
        let state = match step("screen state", screening).await {
            Err(error) if error.may_clear_up() => return Err(error.into()),
            // Terraform takes an empty object for no state, and some backends create one to lock.
            Err(StateError::Empty) if size.is_none_or(|size| size == 0) => Ok(None),
            Err(StateError::Empty) => Err(StateError::Truncated { line: 1 }),
            screened => screened.map(Some),
        };
        let candidate =
            |state| Candidate { version: settled.then(|| version.clone()), written_at, state };
        Ok(Examined {
            policy_digest: policy.digest().to_owned(),
            is_reusable: settled && (state.is_ok() || size.is_some()),
            earlier: earlier.clone(),
            candidate: state.map(candidate).map_err(Doubt::from),
            version: Some(version),
        })
    }
}
