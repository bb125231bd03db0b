//! What operators may see and do. Each operation hangs on a proof that the caller is one.

mod actions;
pub mod attention;
pub mod deliveries;
pub mod diffs;
mod gauges;
pub mod journeys;
pub mod lookups;
pub mod purges;
mod reporting;
mod scope;
mod session_list;
mod sessions;
pub mod status;

use std::sync::Arc;

pub use session_list::ListedSession;
pub use sessions::{Applicant, SessionToken, Sessions};

use super::cluster::Cluster;
use super::config::{Config, Enroller, PolicyFolder, Queues, Session};
use super::events::EventLog;
use super::metrics::Metrics;
use super::mirrors::Mirrors;
use super::producers::{Checks, Heads, Polling};
use super::reads::{Explained, Reads, Subject};
use super::refusal::Refusal;
use super::rollouts::Rollouts;
use super::triggers::Triggers;
use super::wakeups::Wakeups;
use crate::release::Event;
use crate::store::{EventFilter, Store, StoreError};

/// Operators look at every part. This has no state of its own.
pub struct Operations {
    pub(super) config: Arc<Config>,
    pub(super) policy_folder: Arc<PolicyFolder>,
    pub(super) enroller: Arc<Enroller>,
    pub(super) queues: Arc<Queues>,
    pub(super) heads: Arc<Heads>,
    pub(super) checks: Arc<Checks>,
    pub(super) polling: Arc<Polling>,
    pub(super) reads: Arc<Reads>,
    pub(super) rollouts: Arc<Rollouts>,
    pub(super) mirrors: Arc<Mirrors>,
    pub(super) triggers: Arc<Triggers>,
    pub(super) cluster: Arc<Cluster>,
    pub(super) store: Arc<Store>,
    pub(super) events: Arc<EventLog>,
    pub(super) wakeups: Arc<Wakeups>,
    pub(super) metrics: Arc<Metrics>,
}

impl Operations {
    pub fn operator<'a>(&'a self, session: &'a Session) -> Result<Operator<'a>, Refusal> {
        session.is_operator().then_some(Operator { parts: self, session }).ok_or(Refusal::Forbidden)
    }

    /// Why the policy folder, as it is now, is not the active policy.
    fn policy_errors(&self) -> Vec<String> {
        let mut errors = self.policy_folder.errors();
        errors.extend(self.cluster.is_superseded().then(|| StoreError::Superseded.to_string()));
        errors
    }
}

pub struct Operator<'a> {
    parts: &'a Operations,
    session: &'a Session,
}

impl Operator<'_> {
    fn name(&self) -> String {
        let caller = &self.session.caller;
        format!("{} ({})", caller.operators.join(", "), caller.subject().unwrap_or(caller.issuer()))
    }

    pub fn issuer_names(&self) -> impl Iterator<Item = &String> {
        self.session.active.policy.issuers.keys()
    }

    /// About the operator's own producer, or about its own consumer's read of another's.
    pub async fn explain(
        &self,
        subject: Subject,
        producer: &str,
        output: Option<&str>,
        uses: Option<&[String]>,
    ) -> Result<Explained, Refusal> {
        if self.grantees(producer).is_empty() {
            self.admit_producer(producer)?;
        }
        let mut explained =
            self.parts.reads.explain_other(self.session, subject, producer, output, uses).await;
        if explained.consumers.iter().any(|name| !self.remit().has_consumer(name)) {
            self.admit_producer(producer)?;
        }
        explained.consumers = self.remit().named(explained.consumers);
        explained.near_misses.retain(|miss| miss.consumer.is_some());
        Ok(explained)
    }

    /// Newest first, each with its position in the log.
    pub async fn events(&self, filter: &EventFilter) -> Result<Vec<(i64, Event)>, Refusal> {
        let page = async |before, limit| {
            self.parts.store.events(&EventFilter { before, limit, ..filter.clone() }).await
        };
        self.sifted((filter.before, filter.limit), page, |event| self.shown(event)).await
    }
}
