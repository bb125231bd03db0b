//! Makes sure that a producer's head is as fresh as a caller needs.

use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use strum::IntoStaticStr;
use tokio::time::Instant;
use utoipa::ToSchema;

use super::Reads;
use crate::auth::Rehearsal;
use crate::broker::config::{SHORTEST_LISTING_PAUSE, Session};
use crate::broker::producers::Enrolled;
use crate::broker::refusal::{Doubt, Refusal};
use crate::release::{Head, Hold, Standing};
use crate::store::StoreError;

const PATIENCE: Duration = Duration::from_secs(30);
const PATIENCE_IF_STALE_WILL_DO: Duration = Duration::from_secs(2);
/// How often a read that waits for an apply looks again.
const APPLY_PAUSE: Duration = Duration::from_secs(1);
/// However old a check a reader accepts, another replica may have withdrawn a value since.
const TRUST_IN_MEMORY: Duration = Duration::from_secs(1);

#[derive(Debug, Clone, Copy)]
pub struct Query {
    pub release: Option<u64>,
    pub allow_stale: bool,
    pub max_age: Duration,
    pub arrival: Instant,
    pub rehearsal: Option<Rehearsal>,
}

impl Query {
    pub(super) fn deadline(&self) -> Instant {
        self.arrival + if self.allow_stale { PATIENCE_IF_STALE_WILL_DO } else { PATIENCE }
    }

    pub fn fresh() -> Self {
        Self {
            release: None,
            allow_stale: false,
            max_age: Duration::ZERO,
            arrival: Instant::now(),
            rehearsal: None,
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema, IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Freshness {
    Current,
    Held,
    Stale,
}

impl Freshness {
    pub fn as_str(self) -> &'static str {
        self.into()
    }
}

/// A producer's head, with how far a check has vouched for it.
pub struct Confirmed {
    pub head: Arc<Head>,
    pub freshness: Freshness,
    /// Whether an apply that has not been released may have finished before the one in progress.
    may_be_behind: bool,
    pub(super) doubt: Option<Doubt>,
}

impl Confirmed {
    /// For an ephemeral producer that a fresh listing does not have.
    pub fn destroyed() -> Self {
        Self {
            head: Head::destroyed().into(),
            freshness: Freshness::Current,
            may_be_behind: false,
            doubt: None,
        }
    }
}

impl Reads {
    /// For a read that must not get an older state than the last finished one. Where that cannot be
    /// known, it waits for the running apply.
    pub(super) async fn confirmed_finished(
        &self,
        producer: &Enrolled,
        query: Query,
    ) -> Result<Confirmed, Refusal> {
        let must_wait = |confirmed: &Confirmed| {
            let is_blocked = confirmed.head.record.hold.as_ref().is_some_and(Hold::blocks_reads);
            confirmed.may_be_behind && !is_blocked && !query.allow_stale && query.release.is_none()
        };
        let mut confirmed = self.confirmed(producer, query).await?;
        while must_wait(&confirmed) {
            let again = Box::pin(async {
                tokio::time::sleep(APPLY_PAUSE).await;
                // All who wait share a check, which began after each of them arrived.
                self.confirmed(producer, Query { max_age: APPLY_PAUSE, ..Query::fresh() }).await
            });
            let again = tokio::time::timeout_at(query.deadline(), again).await;
            confirmed = again.map_err(|_| Refusal::MayBeBehind)??;
        }
        Ok(confirmed)
    }

    pub(in crate::broker) async fn confirmed(
        &self,
        producer: &Enrolled,
        query: Query,
    ) -> Result<Confirmed, Refusal> {
        let check = self.checks.confirm(&producer.tracked, query.arrival, query.max_age);
        let check = tokio::time::timeout_at(query.deadline(), check).await.ok().flatten();
        let is_recent = check.as_ref().is_some_and(|check| {
            query.arrival.saturating_duration_since(check.began) <= TRUST_IN_MEMORY
        });
        if self.store.is_shared() && !is_recent {
            let catching_up = self.heads.catch_up(&producer.tracked);
            let caught_up = tokio::time::timeout(TRUST_IN_MEMORY, catching_up).await;
            caught_up.unwrap_or(Err(StoreError::Silent))?;
        }
        let (head, now) = (producer.tracked.head(), crate::time::exact_now());
        let outcome = check.map_or_else(|| Err(Doubt::timeout()), |check| check.outcome.clone());
        let may_be_behind = outcome.as_ref().is_ok_and(|sighting| sighting.may_be_behind);
        let (freshness, doubt) = match outcome {
            Ok(sighting) if head.standing(sighting.lock.as_ref(), now) == Standing::Current => {
                (Freshness::Current, None)
            }
            Ok(_) => (Freshness::Held, None),
            Err(doubt) if query.allow_stale && doubt.permits_stale_reads() => {
                (Freshness::Stale, Some(doubt))
            }
            Err(doubt) => return Err(Refusal::Unconfirmed(doubt)),
        };
        Ok(Confirmed { head, freshness, may_be_behind, doubt })
    }

    /// Looks for a producer that is not known yet, so that a stack's first apply is seen as
    /// promptly as any other. The caller must have been authorized for the name.
    pub(super) async fn search(
        &self,
        session: &Session,
        producer: &str,
        query: Query,
    ) -> Result<Session, Refusal> {
        let max_age = query.max_age.min(SHORTEST_LISTING_PAUSE);
        let not_before = query.arrival.checked_sub(max_age).unwrap_or(query.arrival);
        let listing = session.active.discovery.list_for(producer, not_before);
        let listed = tokio::time::timeout_at(query.deadline(), listing).await;
        let session = self.config.renewed(session).await?.unwrap_or_else(|| session.clone());
        if session.active.discovery.contested.contains(producer) {
            let detail = "several states would have this name, so none is shared".into();
            return Err(Refusal::Unconfirmed(Doubt { code: "name_collision", detail }));
        }
        match listed.unwrap_or(Err(Doubt::timeout())) {
            Err(doubt) if !session.active.producers.contains_key(producer) => {
                Err(Refusal::Unconfirmed(doubt))
            }
            _ => Ok(session),
        }
    }

    /// Returns once every producer has been checked.
    pub async fn check_all(&self) {
        for producer in self.config.active().producers.values() {
            self.checks.confirm(&producer.tracked, Instant::now(), Duration::ZERO).await;
        }
    }
}
