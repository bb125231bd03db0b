//! Lists the states of each family, and polls its members by comparing listings.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use arc_swap::ArcSwapOption;
use jiff::Timestamp;
use tokio::sync::{Notify, watch};
use tokio::time::Instant;

use super::Enroller;
use crate::broker::refusal::Doubt;
use crate::policy::Family;

/// Reads of unknown names ask for listings, and must not turn into a flood of them.
pub const SHORTEST_LISTING_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_LISTING: Duration = Duration::from_secs(600);

pub(super) struct Listing {
    /// By key.
    pub versions: BTreeMap<String, String>,
    /// Whether the installation had listed this family before.
    pub had_a_predecessor: bool,
    made_at: Timestamp,
}

#[derive(Default)]
pub struct Lister {
    /// The last complete listing. A failed one leaves it as it is.
    latest: ArcSwapOption<Listing>,
    last_attempt: watch::Sender<Option<Arc<Attempt>>>,
    wake: Notify,
}

pub struct Attempt {
    began: Instant,
    pub finished_at: Timestamp,
    pub failure: Option<Doubt>,
}

impl Lister {
    pub(super) fn latest(&self) -> Option<Arc<Listing>> {
        self.latest.load_full()
    }

    pub(super) fn has(&self, key: &str) -> bool {
        self.latest().is_some_and(|listing| listing.versions.contains_key(key))
    }

    /// When the listing was made, if it shows this version, or with `None`, that the key is absent.
    pub(super) fn shows(&self, key: &str, version: Option<&str>) -> Option<Timestamp> {
        let listing = self.latest()?;
        // Azure quotes an ETag in headers, but not in listings.
        let listed = listing.versions.get(key).map(|listed| listed.trim_matches('"'));
        (listed == version.map(|known| known.trim_matches('"'))).then_some(listing.made_at)
    }

    pub fn last_attempt(&self) -> Option<Arc<Attempt>> {
        self.last_attempt.borrow().clone()
    }

    pub fn is_failing(&self) -> bool {
        self.last_attempt().is_some_and(|attempt| attempt.failure.is_some())
    }

    pub(super) fn hurry(&self) {
        self.wake.notify_one();
    }

    /// Waits for a listing that began after `not_before`.
    pub(super) async fn list_after(&self, not_before: Instant) -> Result<(), Doubt> {
        let is_fresh = |attempt: &Option<Arc<Attempt>>| {
            attempt.as_ref().is_some_and(|attempt| attempt.began >= not_before)
        };
        let mut attempts = self.last_attempt.subscribe();
        if !is_fresh(&attempts.borrow()) {
            self.hurry();
        }
        let attempt = attempts.wait_for(is_fresh).await.map_err(|_| Doubt::timeout())?;
        attempt.as_ref().and_then(|attempt| attempt.failure.clone()).map_or(Ok(()), Err)
    }
}

impl Enroller {
    pub(super) async fn keep_listing(
        (enroller, family, lister): (Arc<Self>, Arc<Family>, Arc<Lister>),
    ) {
        let interval = enroller.poll_interval;
        loop {
            let began = Instant::now();
            let listed =
                tokio::time::timeout(LONGEST_LISTING, Box::pin(enroller.list(&family, &lister)))
                    .await;
            let failure = listed.unwrap_or(Err(Doubt::timeout())).err();
            if let Some(Doubt { code, detail }) = &failure {
                if !lister.is_failing() {
                    let entry = &family.entry.name;
                    tracing::warn!(entry, code, error = detail, "states cannot be listed");
                }
                enroller.poll_members(&family, |_| true);
            }
            let attempt = Attempt { began, finished_at: crate::time::now(), failure };
            lister.last_attempt.send_replace(Some(attempt.into()));

            let pause = SHORTEST_LISTING_PAUSE.min(interval);
            tokio::time::sleep(pause).await;
            let rest = crate::time::jittered(interval).saturating_sub(pause);
            tokio::time::timeout(rest, lister.wake.notified()).await.ok();
        }
    }

    async fn list(&self, family: &Family, lister: &Lister) -> Result<(), Doubt> {
        let (versions, before) = (self.fetcher.list(family).await?, lister.latest());
        // Before the roster is redrawn, since enrolment checks the new members anyway.
        self.poll_members(family, |key| {
            before.as_ref().is_none_or(|before| before.versions.get(key) != versions.get(key))
        });
        let id = format!("{} {}", family.entry.name, family.entry.source.location());
        let had_a_predecessor = self.store.was_listed(&id).await?;
        lister.latest.store(Some(
            Listing { versions, had_a_predecessor, made_at: crate::time::now() }.into(),
        ));
        self.redraw_roster().await?;
        if !had_a_predecessor {
            self.store.note_listed(&id).await?;
        }
        Ok(())
    }

    fn poll_members(&self, family: &Family, has_changed: impl Fn(&str) -> bool) {
        let active = self.config.active();
        for (name, binding) in &active.discovery.bindings {
            if has_changed(&binding.key)
                && self.cluster.owns(name)
                && family.name_of(&binding.key).as_ref() == Some(name)
                && let Some(producer) = active.producers.get(name)
            {
                producer.tracked.poll_now();
            }
        }
    }
}
