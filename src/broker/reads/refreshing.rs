//! A check on demand, and the wait for its mirrors: the last step of a producer's pipeline.

use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use tokio::time::Instant;
use utoipa::ToSchema;

use super::{Confirmed, Query, Reads};
use crate::broker::config::Session;
use crate::broker::mirrors::mirror_statuses;
use crate::broker::producers::Enrolled;
use crate::broker::refusal::{Doubt, Refusal};
use crate::policy::{Family, Producer};
use crate::release::HoldKind;
use crate::release::gate::Consent;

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
        let mut session = session.clone();
        let may_refresh = |session: &Session, producer: &Producer| {
            session.is_operator() || producer.is_written_by(&session.caller.principal)
        };
        let may_discover = |family: &Arc<Family>| {
            family.may_name(producer) && may_refresh(&session, &family.entry)
        };
        let searches = !session.active.producers.contains_key(producer)
            && session.active.policy.families.iter().any(may_discover);
        if searches {
            session = self.search(&session, producer, query).await?;
        }
        match session.active.producers.get(producer) {
            Some(enrolled) if may_refresh(&session, &enrolled.policy) => Ok(enrolled.clone()),
            None if searches || session.is_operator() => Err(Refusal::NoSuchProducer),
            _ => Err(Refusal::Forbidden),
        }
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
        for consumer in active.subscribers_of(producer) {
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
