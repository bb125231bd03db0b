//! One worker for each mirror and each trigger, so that each has one writer and none delays another.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use parking_lot::Mutex;
use tokio::sync::Notify;

use super::Cluster;
use crate::broker::wakeups::Sleepers;

/// A worker stays, idle, when its mirror or trigger leaves the policy, so that one which returns
/// never has two.
pub struct Worker<State> {
    pub consumer: String,
    /// A mirror's location, or a trigger's name.
    pub id: String,
    /// What this replica knows of the work while it does it.
    pub state: Mutex<State>,
    wake: Arc<Notify>,
    cluster: Arc<Cluster>,
}

impl<State: Default> Worker<State> {
    pub fn wake(&self) {
        self.wake.notify_one();
    }

    pub fn was_woken(&self) -> bool {
        self.wake.notified().now_or_never().is_some()
    }

    /// Returns `true` if it was woken, and `false` if the time ran out or the broker is stopping.
    pub async fn rest(&self, longest: Duration) -> bool {
        let woken = tokio::time::timeout(longest, self.wake.notified());
        self.cluster.tasks.unless_stopping(woken).await.is_some_and(|woken| woken.is_ok())
    }

    /// Runs `serve` whenever the consumer is this replica's. A consumer's mirrors and triggers stay
    /// together, since its triggers wait for its mirrors.
    pub async fn while_owned<Work: Future<Output = ()>>(&self, serve: impl Fn() -> Work) {
        let Cluster { leases, tasks, .. } = &*self.cluster;
        while let Some(lease) = tasks.unless_stopping(leases.acquired(&self.consumer)).await {
            leases.during(&lease, Box::pin(serve())).await;
            *self.state.lock() = State::default();
        }
    }
}

/// By consumer and id.
type ById<State> = HashMap<(String, String), Arc<Worker<State>>>;

pub struct Workers<State> {
    all: Mutex<ById<State>>,
    sleepers: Arc<Sleepers>,
    cluster: Arc<Cluster>,
}

impl<State: Default> Workers<State> {
    pub fn new(cluster: Arc<Cluster>, sleepers: Arc<Sleepers>) -> Self {
        Self { all: Mutex::default(), sleepers, cluster }
    }

    pub fn count(&self, counts: impl Fn(&State) -> bool) -> usize {
        self.all.lock().values().filter(|worker| counts(&worker.state.lock())).count()
    }

    /// Gives a new worker for the caller to start, or wakes the one that there is already.
    pub fn add_or_wake(&self, consumer: &str, id: String) -> Option<Arc<Worker<State>>> {
        match self.all.lock().entry((consumer.to_owned(), id.clone())) {
            Entry::Occupied(known) => {
                known.get().wake();
                None
            }
            Entry::Vacant(place) => {
                let (wake, cluster) = (self.sleepers.add(consumer), self.cluster.clone());
                let (consumer, state) = (consumer.to_owned(), Mutex::default());
                Some(place.insert(Arc::new(Worker { consumer, id, state, wake, cluster })).clone())
            }
        }
    }
}
