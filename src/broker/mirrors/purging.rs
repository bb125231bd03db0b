//! Empties a mirror that has left the policy, or says what that would delete.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, bail};
use tokio::time::Instant;

use super::reports::MirrorState;
use super::{MirrorWorker, Mirrors};
use crate::broker::config::Active;
use crate::broker::refusal::Doubt;
use crate::mirror::{MirrorError, Owner, Plan, Target, Urgency};
use crate::policy::Mirror;
use crate::store::RegisteredMirror;

const LOOK_INTERVAL: Duration = Duration::from_secs(1);
/// A dry run stops asking whose entries are after this time.
const LONGEST_LOOKUPS: Duration = Duration::from_secs(20);
const LONGEST_DRY_RUN: Duration = Duration::from_secs(45);
pub const NO_DEFINITION: &str = "How to reach this mirror is not on record. Put it back in the policy \
                                 for a moment, or forget it.";

pub struct Purge {
    pub mirror: Mirror,
    consumer: String,
    is_forced: bool,
}

impl Purge {
    pub fn of(registered: &RegisteredMirror, is_forced: bool) -> Option<Self> {
        let mirror = Mirror::restore(&registered.definition)?;
        Some(Self { mirror, consumer: registered.consumer.clone(), is_forced })
    }

    /// Why not: a mirror in the policy has the same tags, and these entries may be its own.
    pub fn successor(&self, active: &Active) -> Option<String> {
        let consumer = active.policy.consumers.get(&self.consumer).filter(|_| !self.is_forced)?;
        let successor =
            consumer.mirrors.iter().find(|other| other.may_share_entries(&self.mirror))?;
        Some(format!(
            "The mirror at {} may be the same place under another name, and would lose its \
             entries. If it is, forget the old one; if not, force the purge.",
            successor.location()
        ))
    }
}

/// The names of the entries under a mirror's prefix, by whose they are.
#[derive(Default)]
pub struct Contents {
    pub owned: Vec<String>,
    pub foreign: Vec<String>,
    pub unchecked: Vec<String>,
}

impl Contents {
    async fn of(target: &Target) -> Result<Self, MirrorError> {
        let (mut contents, began) = (Self::default(), Instant::now());
        for (slot, listed) in target.list().await? {
            let list = if listed.is_marked == Some(true) {
                &mut contents.owned
            } else if began.elapsed() > LONGEST_LOOKUPS {
                &mut contents.unchecked
            } else {
                match target.find(&slot, Urgency::Ordinary).await?.map(|found| found.owner) {
                    Some(Owner::Us) => &mut contents.owned,
                    Some(Owner::Other) => &mut contents.foreign,
                    None => continue,
                }
            };
            list.push(target.name(&slot));
        }
        Ok(contents)
    }
}

impl Mirrors {
    /// A dry run.
    pub async fn rehearse(&self, Purge { mirror, consumer, .. }: Purge) -> Result<Contents, Doubt> {
        let opener = self.opener.clone();
        let listing = async move { Contents::of(&opener.open(&mirror, &consumer).await).await };
        let listing = async { tokio::time::timeout(LONGEST_DRY_RUN, listing).await };
        let detail = match self.tasks.spawn("mirror", listing).await {
            Some(Ok(Ok(contents))) => return Ok(contents),
            Some(Ok(Err(error))) => error.to_string(),
            _ => "the mirror could not be listed in time".into(),
        };
        Err(Doubt { code: "mirror_unavailable", detail })
    }

    /// Gives each purge that is asked for its mirror's worker, whoever took the request.
    pub async fn watch_purges(self: Arc<Self>) {
        let mut known = HashSet::new();
        loop {
            // A database that fails is reported by every other task.
            if let Ok(asked) = self.store.asked_purges().await {
                for (consumer, location, _) in asked.difference(&known) {
                    self.start_worker(consumer, location.clone());
                }
                known = asked;
            }
            tokio::time::sleep(LOOK_INTERVAL).await;
        }
    }

    pub(super) async fn asked_purge(
        &self,
        consumer: &str,
        location: &str,
    ) -> anyhow::Result<Option<Purge>> {
        let mut registered = self.store.registered_mirrors().await?.into_iter();
        let found = registered.find(|one| one.consumer == consumer && one.location == location);
        let Some((request, found)) = found.and_then(|found| Some((found.purge?, found))) else {
            return Ok(None);
        };
        let purge = Purge::of(&found, request.is_forced).context(NO_DEFINITION)?;
        match purge.successor(&self.config.active()) {
            Some(why) => bail!(why),
            None => Ok(Some(purge)),
        }
    }

    /// Returns `true` once the purge has ended. An entry that resists does not keep the others.
    pub(super) async fn report_purge(
        &self,
        worker: &MirrorWorker,
        plan: Plan,
    ) -> anyhow::Result<bool> {
        let (consumer, location) = (&worker.consumer, &worker.id);
        let failure = plan.problems.first_key_value().map(|(slot, why)| {
            format!("{}/{} could not be deleted: {why}", slot.producer, slot.output)
        });
        let was_failing = worker.state.lock().failure.is_some();
        match (failure, plan.next) {
            (Some(why), None) => bail!(why),
            (Some(why), Some(_)) => self.report_failure(worker, "", why).await,
            (None, Some(_)) if was_failing => {
                self.store.save_mirror_failure(consumer, location, "", None).await?;
                *worker.state.lock() = MirrorState::default();
            }
            (None, Some(_)) => {}
            (None, None) => {
                self.store.forget_mirror(consumer, location).await?;
                tracing::info!(consumer, location, "a mirror has been purged");
                return Ok(true);
            }
        }
        Ok(false)
    }
}
