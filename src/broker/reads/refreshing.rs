//! A check on demand, and the wait for its mirrors: the last step of a producer's pipeline.

use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use tokio::time::Instant;
use utoipa::ToSchema;

use super::{Confirmed, Query, Reads};
use crate::analysis::breakage::BrokenGrant;
use crate::broker::config::Session;
use crate::broker::mirrors::mirror_statuses;
use crate::broker::producers::Enrolled;
use crate::broker::refusal::{Doubt, Refusal};
use crate::policy::Family;
use crate::release::gate::Consent;
use crate::release::{Head, HoldKind};

/// Short enough for any proxy. A client that wants to wait longer asks again.
const LONGEST_WAIT: Duration = Duration::from_secs(20);
const LOOK_INTERVAL: Duration = Duration::from_millis(100);

/// A producer's pipeline is not told whose mirrors these are.
#[derive(Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct MirrorProgress {
    /// How many mirrors do not hold the release yet.
    pub behind: usize,
    /// How many of those are stuck on an error or a conflict.
    pub failing: usize,
    /// Outputs that a mirror which is otherwise current has a problem with.
    pub unmirrored: Vec<String>,
}

impl Reads {
    /// From the producer's own pipeline, this also confirms that its apply has ended well.
    pub async fn refresh(&self, session: &Session, producer: &str) -> Result<Confirmed, Refusal> {
        let query = Query::fresh();
        let enrolled = self.writable(session, producer, query).await?;
        let Enrolled { policy, tracked, .. } = &*enrolled;
        if policy.holds.contains(&HoldKind::Unconfirmed)
            && policy.is_written_by(&session.caller.principal)
        {
            let confirming = self.checks.check_with(tracked.clone(), Consent::Confirmation);
            let confirmed = tokio::time::timeout_at(query.deadline(), confirming).await;
            confirmed.unwrap_or(Err(Doubt::timeout())).map_err(Refusal::Unconfirmed)?;
        }
        self.confirmed(&enrolled, query).await
    }

    /// A check for the same callers as a refresh, which confirms nothing.
    pub async fn check(&self, session: &Session, producer: &str) -> Result<Confirmed, Refusal> {
        let query = Query::fresh();
        self.confirmed(&*self.writable(session, producer, query).await?, query).await
    }

    async fn writable(
        &self,
        session: &Session,
        producer: &str,
        query: Query,
    ) -> Result<Arc<Enrolled>, Refusal> {
        let (mut session, caller) = (session.clone(), &session.caller);
        let families = &session.active.policy.families;
        if !session.active.producers.contains_key(producer)
            && families.iter().any(|family| {
                (caller.remit.has_producer(producer) && family.may_name(producer))
                    || family.may_be_written_by(producer, &caller.principal)
            })
        {
            session = self.search(&session, producer, query).await?;
        }
        let Session { caller, active, .. } = &session;
        let (is_operator, principal) = (caller.remit.has_producer(producer), &caller.principal);
        let seems_own = |family: &Arc<Family>| family.seems_written_by(producer, principal);
        match active.producers.get(producer) {
            Some(found) if is_operator || found.policy.is_written_by(principal) => {
                Ok(found.clone())
            }
            None if is_operator || active.policy.families.iter().any(seems_own) => {
                Err(active.absence_of(producer))
            }
            _ => Err(Refusal::Forbidden),
        }
    }

    /// For a caller whom [`Self::check`] has let in.
    pub fn broken_grants(
        &self,
        session: &Session,
        producer: &str,
        head: &Head,
    ) -> Vec<BrokenGrant> {
        let active = self.config.active();
        let Some(Enrolled { policy, .. }) = active.producers.get(producer).map(Arc::as_ref) else {
            return Vec::new();
        };
        let mut broken = BrokenGrant::in_head(&active.readership.consumers(producer), policy, head);
        let remit = session.remit_below(&active, producer);
        broken.iter_mut().for_each(|one| one.consumers = remit.named(&one.consumers));
        broken
    }

    pub async fn wait_for_mirrors(
        &self,
        producer: &str,
        confirmed: &Confirmed,
    ) -> Result<MirrorProgress, Refusal> {
        let began = Instant::now();
        loop {
            let progress = self.mirror_progress(producer, confirmed.head.counter).await?;
            if progress.behind == 0 || began.elapsed() >= LONGEST_WAIT {
                return Ok(progress);
            }
            tokio::time::sleep(LOOK_INTERVAL).await;
        }
    }

    async fn mirror_progress(&self, producer: &str, head: u64) -> Result<MirrorProgress, Refusal> {
        let (active, mut progress) = (self.config.active(), MirrorProgress::default());
        let reports = self.store.mirror_reports(&active.digest, Some(producer)).await?;
        // Mirrors do not report on a producer that has been cleared away.
        for consumer in
            active.subscribers_of(producer).filter(|_| active.producers.contains_key(producer))
        {
            for status in mirror_statuses(&reports, consumer, producer, head) {
                if status.current {
                    progress.unmirrored.extend(status.problems.into_keys());
                } else {
                    let is_stuck = status.error.is_some()
                        || status.behind.iter().any(|output| status.problems.contains_key(output));
                    progress.behind += 1;
                    progress.failing += usize::from(is_stuck);
                }
            }
        }
        progress.unmirrored.sort();
        progress.unmirrored.dedup();
        Ok(progress)
    }
}
