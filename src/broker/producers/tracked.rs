//! A producer in memory: its head, its last check, and the checks that reads are waiting for.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use jiff::Timestamp;
use parking_lot::Mutex;
use tokio::sync::{Notify, watch};
use tokio::time::Instant;

use super::Enrolled;
use super::examining::Memory;
use super::known_head::{Adoption, KnownHead};
use super::readers::Readers;
use crate::broker::refusal::Doubt;
use crate::fetch::Waits;
use crate::guard::Outputs;
use crate::release::{Head, Lock};

pub struct Check {
    pub began: Instant,
    pub finished_at: Timestamp,
    pub outcome: Result<Sighting, Doubt>,
}

/// What a check that confirmed its producer found.
#[derive(Clone, PartialEq, Default)]
pub struct Sighting {
    pub lock: Option<Lock>,
    /// Whether an apply that has not been released may have finished before the one in progress.
    pub may_be_behind: bool,
}

impl Check {
    pub fn lock(&self) -> Option<&Lock> {
        self.outcome.as_ref().ok()?.lock.as_ref()
    }
}

/// It outlasts policies: the history of a producer that leaves goes on if it returns.
pub struct Tracked {
    pub name: String,
    pub readers: Readers,
    pub(super) known: KnownHead,
    /// Whether a state has passed the gate, here or on another replica, since this process began or
    /// the database lost commits.
    accepted_once: AtomicBool,
    /// When the replica that polls this producer last found it clear.
    clear_elsewhere: Mutex<Option<Timestamp>>,
    pub(super) last_check: watch::Sender<Option<Arc<Check>>>,
    pub(super) schedule: Mutex<Schedule>,
    pub(super) memory: Mutex<Memory>,
    pub(super) poll_asked: Notify,
    /// The head or the last check is new.
    pub(super) has_news: Notify,
    /// For the server's own database or memory, as opposed to the source.
    pub(super) own_waits: Waits,
}

/// One check runs at a time. Reads that arrive during it share the next one.
pub(super) struct Schedule {
    /// `None` while the producer is not in the policy.
    pub enrolled: Option<Arc<Enrolled>>,
    /// Checks that began earlier were made under another policy, or onto a head that was lost.
    pub valid_since: Instant,
    /// The latest moment that a waiting read needs a check to have begun after.
    pub wanted: Instant,
    pub is_running: bool,
}

impl Tracked {
    pub(super) fn new(name: String, head: Head) -> Arc<Self> {
        let now = Instant::now();
        Arc::new(Self {
            name,
            readers: Readers::default(),
            known: KnownHead::new(head),
            accepted_once: AtomicBool::new(false),
            clear_elsewhere: Mutex::default(),
            last_check: watch::Sender::new(None),
            schedule: Mutex::new(Schedule {
                enrolled: None,
                valid_since: now,
                wanted: now,
                is_running: false,
            }),
            memory: Mutex::default(),
            poll_asked: Notify::new(),
            has_news: Notify::new(),
            own_waits: Waits::default(),
        })
    }

    /// Without any secret that has been seen, whether or not the database knows of it yet.
    pub fn head(&self) -> Arc<Head> {
        self.known.served()
    }

    /// Takes up a head that the database had when memory's counter was `onto`, or later.
    pub(super) fn adopt(&self, onto: u64, head: Head) {
        let was_cleared_away = head.counter == 0 && self.head().record.is_ephemeral;
        match self.known.adopt(onto, head) {
            Adoption::Accepted => _ = self.note_accepted(),
            Adoption::AfterLoss => {
                if !was_cleared_away {
                    tracing::error!(
                        producer = self.name,
                        "the database has lost commits; they are being made again"
                    );
                }
                self.accepted_once.store(false, Ordering::Release);
                self.schedule.lock().valid_since = Instant::now();
                self.poll_now();
            }
            Adoption::Other => {}
        }
        self.has_news.notify_one();
    }

    /// Returns `true` if that was not known.
    pub(super) fn note_accepted(&self) -> bool {
        !self.accepted_once.swap(true, Ordering::AcqRel)
    }

    pub fn last_check(&self) -> Option<Arc<Check>> {
        self.last_check.borrow().clone()
    }

    /// Whether the last check here found neither a fault nor a lock.
    pub(super) fn is_clear(&self) -> bool {
        self.last_check().is_some_and(|check| check.outcome == Ok(Sighting::default()))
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

    pub(super) fn has_accepted_once(&self) -> bool {
        self.accepted_once.load(Ordering::Acquire)
    }

    /// The outputs of the state that is held, which only memory has.
    pub fn held_outputs(&self) -> Option<Outputs> {
        let unreleased = self.memory.lock().unreleased.clone()?;
        let state = unreleased.candidate.as_ref().ok()?.state.as_ref();
        Some(state.map(|state| state.outputs.clone()).unwrap_or_default())
    }

    /// The identity of a lock before which this head's state is known to be the last that finished.
    pub(super) fn last_finished_before(&self, head: &Head) -> Option<String> {
        let (lock, origin) = self.memory.lock().last_finished.clone()?;
        (head.accepted_origin() == Some(&origin)).then_some(lock)
    }

    pub fn enrolled(&self) -> Option<Arc<Enrolled>> {
        self.schedule.lock().enrolled.clone()
    }

    /// If the producer's own policy has changed, what that forbids is hidden at once, earlier checks
    /// no longer count, and it is polled.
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
            if let Some(enrolled) = &schedule.enrolled {
                self.known.set_rules(enrolled.policy.rules.clone());
            }
            schedule.valid_since = Instant::now();
            self.memory.lock().unreleased = None;
        }
    }
}
