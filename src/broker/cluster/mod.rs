//! This process's place among the replicas: which work is its own, and whether its policy is the
//! active one. On SQLite there is one replica, which owns everything.

mod leases;
mod seat;
mod workers;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

pub use leases::shard_of;
pub use seat::Follower;
pub use workers::{Worker, Workers};

use self::leases::Leases;
use super::base::Base;
use super::tasks::Tasks;
use super::wakeups::Wakeups;
use crate::store::Store;

pub struct Cluster {
    store: Arc<Store>,
    wakeups: Arc<Wakeups>,
    tasks: Tasks,
    poll_interval: Duration,
    replica_id: u32,
    leases: Leases,
    /// Set while the database has not heard of the policy that was loaded last.
    must_claim: AtomicBool,
    superseded: AtomicBool,
}

impl Cluster {
    pub fn new(base: &Base) -> Arc<Self> {
        Arc::new(Self {
            store: base.store.clone(),
            wakeups: base.wakeups.clone(),
            tasks: base.tasks.clone(),
            poll_interval: base.poll_interval,
            replica_id: fastrand::u32(..),
            leases: Leases::new(!base.store.is_shared()),
            must_claim: AtomicBool::default(),
            superseded: AtomicBool::default(),
        })
    }

    /// Whether this replica polls the producer, or serves the consumer, of that name.
    pub fn owns(&self, name: &str) -> bool {
        self.leases.owns(name)
    }

    /// Whether another replica has loaded a different policy since.
    pub fn is_superseded(&self) -> bool {
        self.superseded.load(Ordering::Relaxed)
    }

    /// Makes this replica's policy the active one, now or as soon as the database answers.
    pub async fn claim_policy(&self, claim: String) {
        self.store.write_under(claim);
        let claimed = self.store.claim_policy().await;
        self.must_claim.store(claimed.is_err(), Ordering::Relaxed);
    }
}
