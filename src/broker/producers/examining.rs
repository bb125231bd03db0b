//! Gets a producer's state, or an earlier version of it, through the guard.

use std::sync::Arc;

use super::check::Checker;
use super::uptake::Occasion;
use crate::broker::refusal::Doubt;
use crate::fetch::{Reservation, Weight};
use crate::guard::Findings;
use crate::release::{Candidate, Head, Origin};
use crate::source::{Fetched, Object};
use crate::state::StateError;
use crate::traces::step;

/// What one check leaves for the next, in this process only.
#[derive(Default)]
pub struct Memory {
    /// The version that is held or unreadable, so that it is not downloaded at every check. Held
    /// values live only here, never in the database.
    pub unreleased: Option<Arc<Examined>>,
    /// The identity of a lock, and the state that is known to be the last that finished before it.
    pub last_finished: Option<(String, Origin)>,
    /// The lock and the version for which the object's earlier versions have been searched.
    pub searched: Option<(String, Option<String>)>,
    pub(super) read_again_for: Option<Occasion>,
    pub(super) must_read_again: bool,
    weight: Option<Weight>,
}

/// One version of a state, and what came of screening it.
pub struct Examined {
    policy_digest: String,
    /// `None` if there is no state.
    pub version: Option<String>,
    /// Whether the same version would surely read the same again.
    is_reusable: bool,
    /// What the guard knew when it screened this version.
    earlier: Findings,
    pub candidate: Result<Candidate, Doubt>,
}

impl Checker<'_> {
    /// `None` if the source still has the version that was accepted. The reservation is to be kept
    /// until the state is committed.
    pub(super) async fn read_source(
        &self,
        head: &Head,
    ) -> Result<Option<(Arc<Examined>, Reservation)>, Doubt> {
        let (policy, earlier) = (&self.producer.policy, &head.record.findings);
        let unreleased = self.producer.tracked.memory.lock().unreleased.clone().filter(|known| {
            known.is_reusable && known.policy_digest == policy.digest() && known.earlier == *earlier
        });
        let known = match &unreleased {
            Some(unreleased) => unreleased.version.as_deref(),
            None => head
                .settled_version(policy.digest())
                .filter(|_| !self.producer.tracked.memory.lock().must_read_again),
        };
        let (examined, reservation) =
            match step("fetch state", self.fetcher.sources.fetch(&policy.source, known)).await? {
                Fetched::Unchanged => {
                    return Ok(unreleased.map(|known| (known, Reservation::default())));
                }
                Fetched::Object(object) => self.examine(object, earlier).await?,
                Fetched::Missing => {
                    let missing = Examined {
                        policy_digest: policy.digest().to_owned(),
                        version: None,
                        is_reusable: false,
                        earlier: earlier.clone(),
                        candidate: Ok(Candidate::default()),
                    };
                    (missing, Reservation::default())
                }
            };
        Ok(Some((examined.into(), reservation)))
    }

    pub(super) async fn examine(
        &self,
        object: Object,
        earlier: &Findings,
    ) -> Result<(Examined, Reservation), Doubt> {
        let (policy, memory) = (&self.producer.policy, &self.producer.tracked.memory);
        let Object { settled, size, written_at, .. } = object;
        let (version, weight) = (object.version.clone(), memory.lock().weight);
        let (screener, encryption) = (&self.fetcher.screener, policy.encryption.as_ref());
        let mut reservation = Reservation::default();
        let screening = async {
            let input;
            (input, reservation) = screener
                .admit(object, encryption.is_some(), weight, &self.producer.tracked.own_waits)
                .await?;
            screener.screen(input, encryption, &policy.rules, earlier).await
        };
        let mut state = match step("screen state", screening).await {
            Err(error) if error.may_clear_up() => return Err(error.into()),
            // Terraform takes an empty object for no state, and some backends create one to lock.
            Err(StateError::Empty) if size.is_none_or(|size| size == 0) => Ok(None),
            Err(StateError::Empty) => Err(StateError::Truncated { line: 1 }),
            // `destroy` leaves a state behind, with no outputs.
            Ok(state) if policy.ephemeral && state.outputs.is_empty() => Ok(None),
            screened => screened.map(Some),
        };
        let weight = state.as_ref().ok().and_then(|state| Some(Weight::of(size, state.as_ref()?)));
        reservation.shrink_to(weight);
        let screened = state.as_mut().ok().and_then(Option::as_mut);
        let uptake = Box::pin(self.heads.uptake_of(
            &self.producer.tracked,
            policy.source.location(),
            screened,
            written_at,
        ))
        .await?;
        memory.lock().weight = weight;
        memory.lock().must_read_again = false;
        let candidate = |state| Candidate {
            version: settled.then(|| version.clone()),
            written_at,
            state,
            uptake,
        };
        let examined = Examined {
            policy_digest: policy.digest().to_owned(),
            is_reusable: settled && (state.is_ok() || size.is_some()),
            earlier: earlier.clone(),
            candidate: state.map(candidate).map_err(Doubt::from),
            version: Some(version),
        };
        Ok((examined, reservation))
    }
}
