//! Which work is this replica's. Producers and consumers fall into shards by name, and each shard
//! has one owner. A process on SQLite owns them all.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::pin::pin;
use std::task::Poll;

use aws_lc_rs::digest::{SHA256, digest};
use parking_lot::Mutex;
use tokio::sync::watch;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

pub const SHARDS: usize = 64;

/// By a hash that every version computes alike, since one lock must mean the same work to all.
pub fn shard_of(name: &str) -> usize {
    digest(&SHA256, name.as_bytes()).as_ref().first().map_or(0, |byte| usize::from(*byte) % SHARDS)
}

/// Rendezvous hashing: a replica that comes or goes moves no shards but its own.
pub fn rightful_owner(shard: usize, replicas: &[u32]) -> Option<u32> {
    replicas.iter().copied().max_by_key(|replica| {
        let mut hasher = DefaultHasher::new();
        (shard, replica).hash(&mut hasher);
        hasher.finish()
    })
}

pub struct Leases {
    /// For each shard that is owned, a token that is cancelled when that lease ends.
    held: watch::Sender<Vec<Option<CancellationToken>>>,
    /// When another replica might have the locks, unless the database answers first.
    expiry: Mutex<Option<Instant>>,
}

impl Leases {
    pub fn new(owns_all: bool) -> Self {
        let held = (0..SHARDS).map(|_| owns_all.then(CancellationToken::new)).collect();
        Self { held: watch::Sender::new(held), expiry: Mutex::default() }
    }

    pub fn owns(&self, name: &str) -> bool {
        self.lease(shard_of(name)).is_some() && !self.have_expired()
    }

    pub fn lease(&self, shard: usize) -> Option<CancellationToken> {
        self.held.borrow().get(shard).cloned().flatten()
    }

    pub fn have_expired(&self) -> bool {
        self.expiry.lock().is_some_and(|expiry| Instant::now() >= expiry)
    }

    /// Leases do not outlast an expiry, however briefly it came before this.
    pub fn extend(&self, until: Instant) {
        let mut expiry = self.expiry.lock();
        if expiry.replace(until).is_some_and(|expiry| Instant::now() >= expiry) {
            self.end_all();
        }
    }

    pub fn end_all(&self) {
        (0..SHARDS).for_each(|shard| self.set(shard, false));
    }

    pub fn set(&self, shard: usize, owned: bool) {
        self.held.send_if_modified(|held| {
            let Some(lease) = held.get_mut(shard).filter(|lease| lease.is_some() != owned) else {
                return false;
            };
            let ended = std::mem::replace(lease, owned.then(CancellationToken::new));
            ended.inspect(CancellationToken::cancel);
            owned
        });
    }

    /// Waits until this replica owns `name`.
    pub async fn acquired(&self, name: &str) -> CancellationToken {
        let mut changes = self.held.subscribe();
        loop {
            if let Some(lease) = self.lease(shard_of(name)) {
                return lease;
            }
            changes.changed().await.ok();
        }
    }

    /// Runs work until it ends, or the lease does. The clock is read before every step, so that a
    /// process that thaws takes none under a lease that ran out while it was frozen.
    pub async fn during(&self, lease: &CancellationToken, work: impl Future<Output = ()>) {
        let mut work = pin!(work);
        let fenced = std::future::poll_fn(|context| match self.have_expired() {
            true => Poll::Pending,
            false => work.as_mut().poll(context),
        });
        tokio::select! {
            biased;
            () = lease.cancelled() => {}
            () = fenced => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_replica_that_leaves_moves_only_its_own_shards() {
        let mut random = fastrand::Rng::with_seed(5);
        for _ in 0..100 {
            let replicas = [random.u32(..), random.u32(..), random.u32(..)];
            let mut owned = [0; 3];
            for shard in 0..SHARDS {
                let owner = rightful_owner(shard, &replicas);
                let index = replicas.iter().position(|replica| Some(*replica) == owner).unwrap();
                owned[index] += 1;
                assert!(index == 2 || rightful_owner(shard, &replicas[..2]) == owner);
            }
            assert!(owned.iter().all(|count| *count >= 6), "{owned:?}");
        }
    }

    #[test]
    fn names_keep_their_shards_in_every_version() {
        assert_eq!(["", "a", "abc"].map(shard_of), [0xe3 % 64, 0xca % 64, 0xba % 64]);
    }

    #[tokio::test]
    async fn work_takes_no_step_once_the_lease_has_expired() {
        let leases = Leases::new(true);
        let lease = leases.acquired("payments").await;
        let mut steps = 0;
        let work = async {
            steps += 1;
            leases.extend(Instant::now());
            tokio::task::yield_now().await;
            steps += 1;
        };
        let lose = async {
            for _ in 0..5 {
                tokio::task::yield_now().await;
            }
            leases.set(shard_of("payments"), false);
        };
        tokio::join!(leases.during(&lease, work), lose);
        assert_eq!(steps, 1);
    }
}
