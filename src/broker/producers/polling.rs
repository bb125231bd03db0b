//! Checks every producer on a timer.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use parking_lot::Mutex;
use tokio::sync::Semaphore;
use tokio::time::{Instant, sleep_until, timeout_at};
use tokio_util::sync::DropGuard;

use super::{Checks, Enrolled, Tracked};
use crate::broker::base::Base;
use crate::broker::cluster::Cluster;
use crate::broker::refusal::Doubt;
use crate::broker::tasks::Tasks;
use crate::broker::wakeups::Wakeups;
use crate::policy::Source;
use crate::store::Notice;

/// A check that waits longer for its source goes on, but gives up its place in its lane.
const SLOW: Duration = Duration::from_secs(1);
/// A producer needs attention when it has not been checked for so many intervals, and this long too.
const OVERDUE_AFTER: (u32, Duration) = (3, Duration::from_secs(30));
/// How often a state that an apply holds is checked at least: the end of a DynamoDB lock or a
/// lease sends no event, and changes no listing.
const DURING_APPLY: Duration = Duration::from_secs(5);

pub struct Polling {
    checks: Arc<Checks>,
    cluster: Arc<Cluster>,
    wakeups: Arc<Wakeups>,
    tasks: Tasks,
    interval: Duration,
    /// The task of each producer that is in the policy.
    pollers: Mutex<HashMap<String, DropGuard>>,
    /// These bound concurrent polls. Failing and slow producers queue apart, so they hold up no
    /// healthy one.
    healthy_lane: Semaphore,
    troubled_lane: Semaphore,
}

impl Polling {
    pub fn new(base: &Base, checks: Arc<Checks>, cluster: Arc<Cluster>) -> Arc<Self> {
        Arc::new(Self {
            checks,
            cluster,
            wakeups: base.wakeups.clone(),
            tasks: base.tasks.clone(),
            interval: base.poll_interval,
            pollers: Mutex::default(),
            healthy_lane: Semaphore::new(16),
            troubled_lane: Semaphore::new(8),
        })
    }

    /// Starts to poll those that are new, and ends the tasks of those that have left.
    pub fn poll_only(self: &Arc<Self>, producers: &BTreeMap<String, Arc<Enrolled>>) {
        let mut pollers = self.pollers.lock();
        pollers.retain(|name, _| producers.contains_key(name));
        let mut new =
            Vec::from_iter(producers.iter().filter(|(name, _)| !pollers.contains_key(*name)));
        // Replicas that went in one order would each read every new state, and wait for each other's commits.
        fastrand::shuffle(&mut new);
        for (name, producer) in new {
            let with = (self.clone(), producer.tracked.clone());
            pollers
                .insert(name.clone(), self.tasks.supervise_until_dropped("poll", with, Self::poll));
        }
    }

    /// Why the producer cannot be vouched for: its last check failed, or is too long ago.
    pub fn doubt_about(&self, producer: &Enrolled) -> Option<Doubt> {
        let tracked = &producer.tracked;
        let failure = tracked.last_check().and_then(|check| check.outcome.clone().err());
        let longest = self.interval * OVERDUE_AFTER.0 + OVERDUE_AFTER.1;
        let last = tracked.checked_at().max(confirmed_by_listing(producer));
        let is_recent = |last: Timestamp| {
            last.saturating_add(longest).is_ok_and(|due| due >= crate::time::now())
        };
        let is_overdue = !last.is_some_and(is_recent)
            && (last.is_some() || tracked.schedule.lock().valid_since.elapsed() > longest);
        failure.or_else(|| is_overdue.then(|| Doubt::overdue(longest)))
    }

    async fn poll((polling, tracked): (Arc<Self>, Arc<Tracked>)) {
        polling.keep_polling(&tracked).await;
    }

    async fn keep_polling(&self, tracked: &Arc<Tracked>) {
        let (mut is_troubled, mut max_age) = (false, Duration::ZERO);
        loop {
            let lane = if is_troubled { &self.troubled_lane } else { &self.healthy_lane };
            let (mut place, began) = (lane.acquire().await.ok(), Instant::now());
            let mut check = std::pin::pin!(self.checks.confirm(tracked, began, max_age));
            let check = loop {
                match tokio::time::timeout(SLOW, &mut check).await {
                    Ok(check) => break check,
                    // More polls would only lengthen the server's own queues.
                    Err(_) if tracked.own_waits.any() => {}
                    Err(_) => place = None,
                }
            };
            is_troubled =
                place.take().is_none() || check.is_none_or(|check| check.outcome.is_err());
            if self.cluster.owns(&tracked.name) {
                let clear = tracked.is_clear();
                self.wakeups
                    .notify_replicas(|| Notice::Polled { producer: tracked.name.clone(), clear });
            }
            max_age = tokio::select! {
                () = tracked.poll_asked.notified() => Duration::ZERO,
                // A read may have just done this poll's work.
                () = self.poll_is_due(tracked) => self.interval.min(DURING_APPLY) / 4,
            };
        }
    }

    /// A producer without news sleeps through its interval, since there may be very many.
    async fn poll_is_due(&self, tracked: &Tracked) {
        let due = Instant::now() + crate::time::jittered(self.interval);
        loop {
            let wake = if Instant::now() < due { due } else { Instant::now() + self.interval };
            if is_applying(tracked) || timeout_at(wake, tracked.has_news.notified()).await.is_ok() {
                sleep_until(wake.min(Instant::now() + DURING_APPLY)).await;
            }
            let is_needed = || tracked.enrolled().is_some_and(|it| self.needs_polling(&it));
            if is_applying(tracked) || (Instant::now() >= due && is_needed()) {
                return;
            }
        }
    }

    /// A replica polls what it owns, and what it has seen trouble with until that is over.
    fn needs_polling(&self, producer: &Enrolled) -> bool {
        !producer.tracked.is_clear()
            || (self.cluster.owns(&producer.policy.name)
                && confirmed_by_listing(producer).is_none())
    }
}

/// A discovered producer needs no check while the listing shows what was accepted. No listing shows
/// a lock in a table, and reads during an apply depend on its being seen early.
fn confirmed_by_listing(
    Enrolled { policy, tracked, listed_at, .. }: &Enrolled,
) -> Option<Timestamp> {
    let head = tracked.head();
    let version = head.settled_version(policy.digest());
    let is_settled = version.is_some() || (head.has_no_state() && head.record.hold.is_none());
    let has_lock_table = matches!(&policy.source, Source::S3(s3) if s3.dynamodb_table.is_some());
    listed_at.as_ref().filter(|_| is_settled && !has_lock_table)?(version)
}

/// A lock that was seen here counts too: another replica may be the one to see it go.
fn is_applying(tracked: &Tracked) -> bool {
    let (head, check) = (tracked.head(), tracked.last_check());
    head.record.hold.as_ref().is_some_and(|hold| hold.is_applying() || !hold.blocks_reads())
        || check
            .as_ref()
            .and_then(|check| check.lock())
            .is_some_and(|lock| !lock.is_abandoned(crate::time::now()))
}
