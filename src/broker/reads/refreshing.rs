//! A check on demand, and the wait for its mirrors: the last step of a producer's pipeline.

use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use tokio::time::Instant;
use utoipa::ToSchema;

use super::{Confirmed, Query, Reads};
use crate::broker::config::Session;
use crate::broker::mirrors::mirror_statuses;
use crate::broker::refusal::Refusal;
use crate::policy::{Family, Producer};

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
    pub async fn refresh(&self, session: &Session, producer: &str) -> Result<Confirmed, Refusal> {
        let (mut session, query) = (session.clone(), Query::fresh());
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
            Some(enrolled) if may_refresh(&session, &enrolled.policy) => {
                self.confirmed(enrolled, query).await
            }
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
