//! Runs each producer's checks one at a time, for everyone who is waiting for one.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;

use super::check::{Attempt, Checker};
use super::tracked::{Check, Sighting};
use super::{Heads, Tracked};
use crate::broker::base::Base;
use crate::broker::metrics::Metrics;
use crate::broker::refusal::Doubt;
use crate::broker::tasks::Tasks;
use crate::fetch::Fetcher;
use crate::release::gate::Consent;
use crate::traces::Span;

/// A failure answers for a short time only, however old a check the reader would accept.
const FAILURE_LIFETIME: Duration = Duration::from_secs(1);

const ATTEMPTS: usize = 5;
/// However slowly a source trickles, its check ends.
const LONGEST_CHECK: Duration = Duration::from_secs(600);

pub struct Checks {
    heads: Arc<Heads>,
    fetcher: Arc<Fetcher>,
    metrics: Arc<Metrics>,
    tasks: Tasks,
}

impl Checks {
    pub fn new(base: &Base, heads: Arc<Heads>, fetcher: Arc<Fetcher>) -> Arc<Self> {
        Arc::new(Self { heads, fetcher, metrics: base.metrics.clone(), tasks: base.tasks.clone() })
    }

    /// A check that began no more than `max_age` before `arrival`. Dropping this future leaves the
    /// check running.
    pub async fn confirm(
        self: &Arc<Self>,
        tracked: &Arc<Tracked>,
        arrival: Instant,
        max_age: Duration,
    ) -> Option<Arc<Check>> {
        let failed = tracked.last_check().is_some_and(|check| check.outcome.is_err());
        let max_age = if failed { max_age.min(FAILURE_LIFETIME) } else { max_age };
        let not_before = {
            let mut schedule = tracked.schedule.lock();
            let oldest = schedule.valid_since;
            let not_before = arrival.checked_sub(max_age).unwrap_or(oldest).max(oldest);
            if let Some(check) = tracked.last_check().filter(|check| check.began >= not_before) {
                return Some(check);
            }
            schedule.wanted = schedule.wanted.max(not_before);
            if !std::mem::replace(&mut schedule.is_running, true) {
                let checks = self.clone().run_while_wanted(tracked.clone(), Span::start("check"));
                drop(self.tasks.spawn("check", checks));
            }
            not_before
        };
        let mut checks = tracked.last_check.subscribe();
        let fresh = checks
            .wait_for(|check| check.as_ref().is_some_and(|check| check.began >= not_before))
            .await;
        fresh.ok()?.clone()
    }

    /// A check that may release what is held. It has a task of its own, so that a client that hangs
    /// up does not cut it short.
    pub async fn check_with(
        self: &Arc<Self>,
        tracked: Arc<Tracked>,
        consent: Consent,
    ) -> Result<(), Doubt> {
        let checks = self.clone();
        let check = async move { checks.check(&tracked, Some(&consent)).await.map(drop) };
        self.tasks.spawn("check", check).await.unwrap_or(Err(Doubt::timeout()))
    }

    /// The first check belongs to the trace of whoever asked for it, and later ones to none.
    async fn run_while_wanted(self: Arc<Self>, tracked: Arc<Tracked>, mut span: Span) {
        loop {
            let began = Instant::now();
            span.note("outcrop.producer", &tracked.name);
            let outcome = span.over(self.check(&tracked, None)).await;
            if tracked.enrolled().is_some() {
                self.report(&tracked, &outcome, began);
            }
            if let Err(doubt) = &outcome {
                span.fail(doubt.code);
            }
            let mut schedule = tracked.schedule.lock();
            let check = Check { began, finished_at: crate::time::now(), outcome };
            tracked.last_check.send_replace(Some(check.into()));
            tracked.has_news.notify_one();
            if schedule.wanted <= began {
                schedule.is_running = false;
                return;
            }
            span = Span::start("check");
        }
    }

    async fn check(&self, tracked: &Tracked, consent: Option<&Consent>) -> Result<Sighting, Doubt> {
        let attempts = async {
            for _ in 0..ATTEMPTS {
                let producer = &*tracked.enrolled().ok_or_else(Doubt::departed)?;
                let checker =
                    Checker { heads: &self.heads, fetcher: &self.fetcher, producer, consent };
                if let Attempt::Confirmed(sighting) = checker.attempt().await? {
                    if sighting
                        .lock
                        .as_ref()
                        .is_none_or(|lock| lock.is_abandoned(crate::time::now()))
                    {
                        self.heads.review_uptake(tracked);
                    }
                    return Ok(sighting);
                }
            }
            Err(Doubt::unsettled())
        };
        let attempts = tokio::time::timeout(LONGEST_CHECK, Box::pin(attempts));
        self.tasks.catch("check", attempts).await?.unwrap_or(Err(Doubt::timeout()))
    }

    fn report(&self, tracked: &Tracked, outcome: &Result<Sighting, Doubt>, began: Instant) {
        let producer = tracked.name.as_str();
        self.metrics
            .checked(outcome.as_ref().map_or_else(|doubt| doubt.code, |_| "ok"), began.elapsed());
        let last = tracked.last_check();
        let doubt_before = last.as_ref().and_then(|check| check.outcome.as_ref().err());
        match (outcome, doubt_before) {
            (Err(Doubt { code, detail }), before)
                if before.is_none_or(|before| before.code != *code) =>
            {
                tracing::warn!(producer, code, error = detail, "a producer cannot be confirmed");
            }
            (Ok(_), Some(_)) => tracing::info!(producer, "a producer is confirmed again"),
            _ => {}
        }
    }
}
