//! What consumers ask of the broker. Authorization comes before any check of a source.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::producer::Entry;
use super::refusal::Doubt;
use super::{Broker, Refusal, Session};
use crate::auth::Caller;
use crate::guard::{Reason, Shareable};
use crate::policy::{Grant, View};
use crate::release::{Changes, Head, Release, Standing};
use crate::store::{Outline, Previous, StoreError};

const PATIENCE: Duration = Duration::from_secs(30);
const PATIENCE_IF_STALE_WILL_DO: Duration = Duration::from_secs(2);
/// However old a check a reader accepts, another replica may have withdrawn a value since.
const TRUST_IN_MEMORY: Duration = Duration::from_secs(1);

#[derive(Debug, Clone, Copy)]
pub struct Query {
    pub release: Option<u64>,
    pub allow_stale: bool,
    pub max_age: Duration,
    pub arrival: Instant,
}

impl Query {
    pub(super) fn deadline(&self) -> tokio::time::Instant {
        (self.arrival + if self.allow_stale { PATIENCE_IF_STALE_WILL_DO } else { PATIENCE }).into()
    }

    pub fn fresh() -> Self {
        Self { release: None, allow_stale: false, max_age: Duration::ZERO, arrival: Instant::now() }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Freshness {
    Current,
    Held,
    Stale,
}

impl Freshness {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Current => "current",
            Self::Held => "held",
            Self::Stale => "stale",
        }
    }
}

/// A release that a caller may see part of.
pub struct Reading {
    pub freshness: Freshness,
    pub number: u64,
    pub published_at: Timestamp,
    release: Arc<Release>,
    pub(super) head: Arc<Head>,
    pub(super) entry: Arc<Entry>,
    pub(super) caller: Arc<Caller>,
}

impl Reading {
    pub fn producer(&self) -> &str {
        &self.entry.policy.name
    }

    pub fn view(&self) -> View<'_> {
        self.view_of(&self.release)
    }

    fn view_of<'a>(&self, release: &'a Release) -> View<'a> {
        let grant = self.caller.grant(self.producer());
        grant.map(|grant| grant.view(&self.entry.policy, &release.outputs)).unwrap_or_default()
    }

    /// Today's messages, for the deprecated outputs of the view.
    pub fn deprecated(&self) -> BTreeMap<&str, &str> {
        self.entry.policy.deprecated_among(self.view().names(), &self.head.record.findings)
    }

    pub fn output(&self, name: &str) -> Result<&Shareable, Refusal> {
        let view = self.view();
        match (view.shared.get(name), view.withheld.get(name)) {
            (Some(output), _) => Ok(output),
            (None, Some(reason)) => Err(Refusal::Withheld(*reason)),
            (None, None) => Err(Refusal::NoSuchOutput),
        }
    }

    /// The view for routes that cannot show what is withheld, where a gap could become deletions.
    pub fn complete_view(&self) -> Result<View<'_>, Refusal> {
        let (view, grant) =
            (self.view(), self.caller.grant(self.producer()).ok_or(Refusal::Forbidden)?);
        let is_missed = |name: &str, reason: Reason| {
            let unacknowledged = self
                .head
                .record
                .withdrawn
                .get(name)
                .is_some_and(|withdrawal| !withdrawal.acknowledged);
            grant.names_literally(name) || (reason == Reason::SuspectedSecret && unacknowledged)
        };
        let missed = view.withheld.iter().filter(|(name, reason)| is_missed(name, **reason));
        match missed.map(|(name, _)| (*name).to_owned()).collect::<Vec<_>>() {
            missed if !missed.is_empty() => Err(Refusal::IncompleteView(missed)),
            _ if view.shared.is_empty() => Err(Refusal::EmptyView),
            _ => Ok(view),
        }
    }
}

/// A producer's head, with how far a check has vouched for it.
pub struct Confirmed {
    pub head: Arc<Head>,
    pub freshness: Freshness,
    doubt: Option<Doubt>,
}

impl Broker {
    /// `output` names the one output that the caller wants, if it wants only one.
    pub async fn read(
        self: &Arc<Self>,
        session: &Session,
        producer: &str,
        output: Option<&str>,
        query: Query,
    ) -> Result<Reading, Refusal> {
        let mut session = self.knowing(session, producer, output, query).await?;
        loop {
            let entry = session.active.authorize(&session.caller, producer, output)?;
            let confirmed = self.confirmed(&entry, query).await;
            match self.renewed(&session).await? {
                Some(renewed) => session = renewed,
                None => return self.reading(session.caller, entry, confirmed?, query).await,
            }
        }
    }

    /// The session, after a search if the caller is granted a producer that is not known yet.
    async fn knowing(
        &self,
        session: &Session,
        producer: &str,
        output: Option<&str>,
        query: Query,
    ) -> Result<Session, Refusal> {
        match session.active.authorize(&session.caller, producer, output) {
            Err(Refusal::NoSuchProducer) => Box::pin(self.search(session, producer, query)).await,
            _ => Ok(session.clone()),
        }
    }

    pub(super) async fn reading(
        &self,
        caller: Arc<Caller>,
        entry: Arc<Entry>,
        confirmed: Confirmed,
        query: Query,
    ) -> Result<Reading, Refusal> {
        let (producer, Confirmed { head, freshness, doubt }) = (&entry.policy.name, confirmed);
        // A caller that names its release gets that one, whatever is held back after it.
        if let Some(hold) = head.record.hold.as_ref().filter(|hold| hold.blocks_reads())
            && !query.allow_stale
            && query.release.is_none()
        {
            return Err(Refusal::Held(hold.reasons.clone()));
        }
        let release = match query.release {
            Some(number) => self
                .store
                .release(producer, number)
                .await?
                .map(Arc::new)
                .ok_or(Refusal::NoSuchRelease)?,
            None => match (head.release.clone().filter(|_| !head.has_no_state()), doubt) {
                (Some(release), _) => release,
                (None, Some(doubt)) => return Err(Refusal::Unconfirmed(doubt)),
                (None, None) if head.has_no_state() => return Err(Refusal::NoState),
                (None, None) => return Err(Refusal::NoSuchRelease),
            },
        };
        let (number, published_at) = (release.number, release.published_at);
        Ok(Reading { freshness, number, published_at, release, head, entry, caller })
    }

    /// Up to `limit` releases, from the reading's own back in time, with what each changed for the caller.
    pub async fn history(
        &self,
        reading: &Reading,
        before: Option<u64>,
        limit: usize,
    ) -> Result<Vec<(u64, Timestamp, Changes)>, Refusal> {
        let newest =
            before.map_or(reading.number, |before| reading.number.min(before.saturating_sub(1)));
        let Some(grant) = reading.caller.grant(reading.producer()) else { return Ok(Vec::new()) };
        self.history_under(&reading.entry, &grant, newest, limit).await
    }

    pub(super) async fn history_under(
        &self,
        entry: &Entry,
        grant: &Grant<'_>,
        mut newest: u64,
        limit: usize,
    ) -> Result<Vec<(u64, Timestamp, Changes)>, Refusal> {
        let mut history = Vec::new();
        while history.len() < limit
            && let Some(outline) = self.store.release_outline(&entry.policy.name, newest).await?
        {
            history.push((outline.number, outline.published_at, changes(entry, grant, &outline)));
            newest = outline.number - 1;
        }
        Ok(history)
    }

    /// The producers that the caller may read, as last seen. No source is checked.
    pub fn readable(&self, session: &Session) -> Result<Vec<Arc<Entry>>, Refusal> {
        if session.caller.consumers.is_empty() {
            return Err(Refusal::Forbidden);
        }
        let granted = session
            .active
            .producers
            .iter()
            .filter(|(name, _)| session.caller.grant(name).is_some());
        Ok(granted.map(|(_, entry)| entry.clone()).collect())
    }

    pub(super) async fn confirmed(
        self: &Arc<Self>,
        entry: &Entry,
        query: Query,
    ) -> Result<Confirmed, Refusal> {
        let check = tokio::time::timeout_at(
            query.deadline(),
            self.confirm(&entry.tracked, query.arrival, query.max_age),
        );
        let check = check.await.ok().flatten();
        let is_recent = check.as_ref().is_some_and(|check| {
            query.arrival.saturating_duration_since(check.began) <= TRUST_IN_MEMORY
        });
        if self.store.is_shared() && !is_recent {
            let catching_up = self.catch_up(&entry.policy.name, &entry.tracked);
            let caught_up = tokio::time::timeout(TRUST_IN_MEMORY, catching_up).await;
            caught_up.unwrap_or(Err(StoreError::Silent))?;
        }
        let head = entry.tracked.head();
        let (freshness, doubt) =
            match check.as_ref().map_or(Err(Doubt::timeout()), |check| check.outcome.clone()) {
                Ok(lock) if head.standing(lock.as_ref(), Timestamp::now()) == Standing::Current => {
                    (Freshness::Current, None)
                }
                Ok(_) => (Freshness::Held, None),
                Err(doubt) if query.allow_stale && doubt.permits_stale_reads() => {
                    (Freshness::Stale, Some(doubt))
                }
                Err(doubt) => return Err(Refusal::Unconfirmed(doubt)),
            };
        Ok(Confirmed { head, freshness, doubt })
    }
}

/// Nothing, if retention has removed the release to compare with.
pub(super) fn changes(entry: &Entry, grant: &Grant, outline: &Outline) -> Changes {
    let before = match &outline.previous {
        Previous::None => View::default(),
        Previous::Forgotten => return Changes::default(),
        Previous::Kept(outputs) => grant.view(&entry.policy, outputs),
    };
    grant.view(&entry.policy, &outline.outputs).changes_since(&before)
}
