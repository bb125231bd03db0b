//! A producer in memory: its head, its last check, and the checks that reads are waiting for.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use arc_swap::ArcSwap;
use jiff::Timestamp;
use parking_lot::Mutex;
use tokio::sync::{Notify, watch};
use tokio::time::Instant;

use super::Enrolled;
use super::check::Examined;
use crate::broker::refusal::Doubt;
use crate::guard::Outputs;
use crate::release::{Head, Lock};

pub struct Check {
    pub began: Instant,
    pub finished_at: Timestamp,
    /// The lock that was found, if the producer was confirmed.
    pub outcome: Result<Option<Lock>, Doubt>,
}

/// It outlasts policies: the history of a producer that leaves goes on if it returns.
pub struct Tracked {
    pub name: String,
    head: ArcSwap<Head>,
    /// Whether a state has passed the gate since this process began, here or on another replica.
    accepted_once: AtomicBool,
    /// When the replica that polls this producer last found it clear.
    clear_elsewhere: Mutex<Option<Timestamp>>,
    pub(super) last_check: watch::Sender<Option<Arc<Check>>>,
    pub(super) schedule: Mutex<Schedule>,
    /// The version that is held or unreadable, so that it is not downloaded at every check. Held
    /// values live only here, never in the database.
    pub(super) unreleased: Mutex<Option<Arc<Examined>>>,
    pub(super) poll_asked: Notify,
}

/// One check runs at a time. Reads that arrive during it share the next one.
pub(super) struct Schedule {
    /// `None` while the producer is not in the policy.
    pub enrolled: Option<Arc<Enrolled>>,
    /// Checks that began earlier were made under another policy for this producer.
    pub enrolled_since: Instant,
    /// The latest moment that a waiting read needs a check to have begun after.
    pub wanted: Instant,
    pub is_running: bool,
}

impl Tracked {
    pub(super) fn new(name: String, head: Head) -> Arc<Self> {
        let now = Instant::now();
        Arc::new(Self {
            name,
            head: ArcSwap::from_pointee(head),
            accepted_once: AtomicBool::new(false),
            clear_elsewhere: Mutex::default(),
            last_check: watch::Sender::new(None),
            schedule: Mutex::new(Schedule {
                enrolled: None,
                enrolled_since: now,
                wanted: now,
                is_running: false,
            }),
            unreleased: Mutex::default(),
            poll_asked: Notify::new(),
        })
    }

    pub fn head(&self) -> Arc<Head> {
        self.head.load_full()
    }

    /// Never moves back, in whatever order racing commits report.
    pub(super) fn advance(&self, head: Head) {
        let head = Arc::new(head);
        let before = self
            .head
            .rcu(|known| if known.counter < head.counter { head.clone() } else { known.clone() });
        if head.has_accepted_since(&before) {
            self.note_accepted();
        }
    }

    /// Returns `true` the first time in this process.
    pub(super) fn note_accepted(&self) -> bool {
        !self.accepted_once.swap(true, Ordering::AcqRel)
    }

    pub fn last_check(&self) -> Option<Arc<Check>> {
        self.last_check.borrow().clone()
    }

    /// Whether the last check here found neither a fault nor a lock.
    pub(super) fn is_clear(&self) -> bool {
        self.last_check().is_some_and(|check| check.outcome == Ok(None))
    }

    /// By this replica, or by another that found the same.
    pub fn checked_at(&self) -> Option<Timestamp> {
        let elsewhere = self.clear_elsewhere.lock().filter(|_| self.is_clear());
        self.last_check().map(|check| check.finished_at).max(elsewhere)
    }

    pub fn poll_now(&self) {
        self.poll_asked.notify_one();
    }

    /// Trouble is looked at here too, so that every replica's status shows it.
    pub fn note_polled_elsewhere(&self, clear: bool) {
        if clear {
            *self.clear_elsewhere.lock() = Some(crate::time::now());
        } else if self.is_clear() {
            self.poll_now();
        }
    }

    /// If not, the mirrors may know more than the database does, as after a restore or a loss.
    pub fn has_sure_release(&self) -> bool {
        self.accepted_once.load(Ordering::Acquire) && self.head().release.is_some()
    }

    /// The outputs of the state that is held, which only memory has.
    pub fn held_outputs(&self) -> Option<Outputs> {
        let unreleased = self.unreleased.lock().clone()?;
        let state = unreleased.candidate.as_ref().ok()?.state.as_ref();
        Some(state.map(|state| state.outputs.clone()).unwrap_or_default())
    }

    pub fn enrolled(&self) -> Option<Arc<Enrolled>> {
        self.schedule.lock().enrolled.clone()
    }

    /// If the producer's own policy has changed, earlier checks no longer count, and it is polled.
    pub(super) fn enrol(&self, enrolled: Option<Arc<Enrolled>>) {
        let mut schedule = self.schedule.lock();
        let before = std::mem::replace(&mut schedule.enrolled, enrolled);
        let [before, now] =
            [&before, &schedule.enrolled].map(|one| one.as_ref().map(|one| one.policy.digest()));
        if before != now {
            // A producer that was not enrolled gets a new poll task, which begins with a poll.
            if before.is_some() {
                self.poll_now();
            }
            schedule.enrolled_since = Instant::now();
            *self.unreleased.lock() = None;
        }
    }
}
