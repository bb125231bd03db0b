//! What consumers and producers' pipelines ask. Authorization comes before any check of a source.

mod answers;
mod assessing;
pub mod catalog;
mod confirming;
mod explaining;
mod history;
mod locating;
mod reading;
mod recording;
mod refreshing;
mod refusals;
mod rehearsing;

use std::sync::Arc;

pub use answers::Rendered;
pub use assessing::Assessment;
pub use confirming::{Confirmed, Freshness, Query};
pub use explaining::{Explained, Subject};
pub(super) use history::changes_in;
pub use reading::Reading;
pub use refreshing::MirrorProgress;
pub use refusals::RefusedRead;

use self::answers::Answers;
use super::base::Base;
use super::config::{Config, Session};
use super::previews::Previews;
use super::producers::{Checks, Enrolled, Heads};
use super::refusal::Refusal;
use super::tasks::Tasks;
use super::wakeups::Wakeups;
use crate::auth::Caller;
use crate::store::Store;

impl Session {
    pub fn require_consumer(&self) -> Result<(), Refusal> {
        if self.caller.consumers.is_empty() { Err(Refusal::Forbidden) } else { Ok(()) }
    }
}

pub struct Reads {
    config: Arc<Config>,
    heads: Arc<Heads>,
    checks: Arc<Checks>,
    previews: Arc<Previews>,
    store: Arc<Store>,
    wakeups: Arc<Wakeups>,
    tasks: Tasks,
    answers: Answers,
    allowances: refusals::Allowances,
}

impl Reads {
    pub(super) fn new(
        base: &Base,
        config: Arc<Config>,
        heads: Arc<Heads>,
        checks: Arc<Checks>,
        previews: Arc<Previews>,
    ) -> Arc<Self> {
        let (store, wakeups) = (base.store.clone(), base.wakeups.clone());
        Arc::new(Self {
            config,
            heads,
            checks,
            previews,
            store,
            wakeups,
            tasks: base.tasks.clone(),
            answers: Answers::default(),
            allowances: Default::default(),
        })
    }

    /// `output` names the one output that the caller wants, if it wants only one.
    pub async fn read(
        &self,
        session: &Session,
        producer: &str,
        output: Option<&str>,
        query: Query,
    ) -> Result<Reading, Refusal> {
        match query.rehearsal {
            Some(rehearsal) => {
                Box::pin(self.rehearse(session, producer, output, query, rehearsal)).await
            }
            None => self.read_release(session, producer, output, query).await,
        }
    }

    async fn read_release(
        &self,
        session: &Session,
        producer: &str,
        output: Option<&str>,
        query: Query,
    ) -> Result<Reading, Refusal> {
        let mut session = self.search_if_unknown(session, producer, output, query).await?;
        loop {
            let enrolled = session.active.authorize(&session.caller, producer, output)?;
            let confirmed = self.confirmed_finished(&enrolled, query).await;
            match self.config.renewed(&session).await? {
                Some(renewed) => session = renewed,
                None => return self.reading(session.caller, enrolled, confirmed?, query).await,
            }
        }
    }

    /// The session, after a search if the caller is granted a producer that is not known yet.
    async fn search_if_unknown(
        &self,
        session: &Session,
        producer: &str,
        output: Option<&str>,
        query: Query,
    ) -> Result<Session, Refusal> {
        match session.active.authorize(&session.caller, producer, output) {
            Err(Refusal::NoSuchProducer | Refusal::NoState) => {
                Box::pin(self.search(session, producer, query)).await
            }
            _ => Ok(session.clone()),
        }
    }

    async fn reading(
        &self,
        caller: Arc<Caller>,
        enrolled: Arc<Enrolled>,
        confirmed: Confirmed,
        query: Query,
    ) -> Result<Reading, Refusal> {
        let (producer, Confirmed { head, freshness, doubt, .. }) =
            (&enrolled.policy.name, confirmed);
        // A caller that names its release gets that one, whatever is held back after it.
        if let Some(hold) = head.record.hold.as_ref().filter(|hold| hold.blocks_reads())
            && !query.allow_stale
            && query.release.is_none()
        {
            return Err(Refusal::Held(hold.reasons.clone()));
        }
        let release = match query.release {
            Some(_) if head.is_destroyed() => return Err(Refusal::NoState),
            Some(number) if number < head.record.oldest_release => {
                return Err(Refusal::NoSuchRelease);
            }
            Some(number) => self
                .heads
                .release(producer, number)
                .await?
                .map(Arc::new)
                .ok_or(Refusal::NoSuchRelease)?,
            None => match (head.release.clone().filter(|_| !head.has_no_state()), doubt) {
                (Some(release), _) => release,
                (None, Some(doubt)) => return Err(Refusal::Unconfirmed(doubt)),
                (None, None) if head.has_no_state() => return Err(Refusal::NoState),
                (None, None) if head.has_no_outputs() => return Err(Refusal::NoOutputs),
                (None, None) => return Err(Refusal::NoSuchRelease),
            },
        };
        let (number, published_at) = (release.number, release.published_at);
        Ok(Reading {
            freshness,
            number,
            published_at,
            release,
            head,
            enrolled,
            caller,
            is_rehearsal: false,
            mark: None,
        })
    }

    /// The producers that the caller may read, as last seen. No source is checked.
    pub fn readable(&self, session: &Session) -> Result<Vec<Arc<Enrolled>>, Refusal> {
        session.require_consumer()?;
        let granted = session
            .active
            .producers
            .iter()
            .filter(|(name, _)| session.caller.grant(name).is_some());
        Ok(granted.map(|(_, enrolled)| enrolled.clone()).collect())
    }
}
