//! How a part hurries another that it cannot import, here or on another replica. A wake-up that is
//! lost only delays work, since timers do the same.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::Notify;

use crate::store::Notice;

#[derive(Default)]
pub struct Wakeups {
    pub mirrors: Arc<Sleepers>,
    pub triggers: Arc<Sleepers>,
    /// A value has been withdrawn, so cached answers may hold a secret.
    pub withdrawal: Notify,
    /// The consumers whose triggers wait for another to settle, by that other.
    waiting: Mutex<HashMap<String, HashSet<String>>>,
    /// Notices for the other replicas. `None` while there is no way to send them.
    outbox: Mutex<Option<Vec<Notice>>>,
}

impl Wakeups {
    /// Wakes a consumer's mirrors and triggers on this replica.
    pub fn wake_consumer(&self, consumer: &str) {
        self.mirrors.wake(consumer);
        self.triggers.wake(consumer);
        self.wake_those_waiting_for(consumer);
    }

    /// Returns `true` if it was not waiting yet, and so may have missed the news.
    pub fn wait_for(&self, upstream: &str, consumer: &str) -> bool {
        self.waiting.lock().entry(upstream.to_owned()).or_default().insert(consumer.to_owned())
    }

    pub fn wake_those_waiting_for(&self, upstream: &str) {
        let waiting = self.waiting.lock().remove(upstream);
        waiting.iter().flatten().for_each(|consumer| self.triggers.wake(consumer));
    }

    pub fn wake_triggers_on_any_replica(&self, consumer: &str) {
        self.triggers.wake(consumer);
        self.wake_those_waiting_for(consumer);
        self.notify_replicas(|| Notice::Wake { consumer: consumer.to_owned() });
    }

    pub fn notify_replicas(&self, notice: impl FnOnce() -> Notice) {
        if let Some(outbox) = self.outbox.lock().as_mut() {
            outbox.push(notice());
        }
    }

    /// Takes the notices that are waiting, and collects more from now on.
    pub fn take_notices(&self) -> Vec<Notice> {
        self.outbox.lock().replace(Vec::new()).unwrap_or_default()
    }

    pub fn stop_collecting_notices(&self) {
        *self.outbox.lock() = None;
    }
}

/// Workers that wait to be woken, by consumer.
#[derive(Default)]
pub struct Sleepers(Mutex<HashMap<String, Vec<Arc<Notify>>>>);

impl Sleepers {
    pub fn add(&self, consumer: &str) -> Arc<Notify> {
        let sleeper = Arc::new(Notify::new());
        self.0.lock().entry(consumer.to_owned()).or_default().push(sleeper.clone());
        sleeper
    }

    pub fn wake(&self, consumer: &str) {
        self.0.lock().get(consumer).into_iter().flatten().for_each(|one| one.notify_one());
    }

    pub fn wake_all(&self) {
        self.0.lock().values().flatten().for_each(|one| one.notify_one());
    }
}
