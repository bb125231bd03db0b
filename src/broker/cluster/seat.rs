//! Keeps this process's place among the replicas of one PostgreSQL database: takes and hands over
//! shards, and follows what the others commit.

use std::convert::Infallible;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use futures::future::{Fuse, FusedFuture, FutureExt};
use tokio::time::Instant;

use super::Cluster;
use super::leases::{SHARDS, rightful_owner};
use crate::store::{Notice, Seat, StoreError};

const TICK: Duration = Duration::from_millis(500);
/// Leaves three seconds for calls in flight before PostgreSQL frees a silent replica's locks.
const LEASE: Duration = Seat::LONGEST_SILENCE.saturating_sub(Duration::from_secs(3));

/// How long the active policy may go without a replica before another takes its place. It lets a
/// new replica take its seat, and one that was out of touch return.
const ABANDONED_AFTER: Duration = Duration::from_secs(15);

/// Acts on what the seat learns. An error costs the seat.
pub trait Follower: Send + Sync + 'static {
    /// Takes up all that other replicas have committed.
    fn catch_up(&self) -> impl Future<Output = Result<(), StoreError>> + Send;
    fn lost_seat(&self);
    fn took_over(&self, shards: &[usize]);
    fn hear(&self, notice: Notice) -> impl Future<Output = Result<(), StoreError>> + Send;
}

/// Ends this replica's leases however its seat is lost, a panic included.
struct Seated<'a>(&'a Cluster);

impl Drop for Seated<'_> {
    fn drop(&mut self) {
        self.0.leases.end_all();
        self.0.wakeups.stop_collecting_notices();
    }
}

/// What a seat has locked.
struct Locks {
    offered: bool,
    shards: [bool; SHARDS],
    /// Since when no replica has offered to work under the active policy.
    vacant_since: Option<Instant>,
}

impl Cluster {
    pub async fn keep_seat((cluster, follower): (Arc<Self>, Arc<impl Follower>)) {
        loop {
            let Err(error) = cluster.hold_seat(&follower).await;
            follower.lost_seat();
            tracing::warn!(%error, "out of touch with the database; other replicas take over");
            tokio::time::sleep(crate::time::jittered(TICK * 2)).await;
        }
    }

    async fn hold_seat(&self, follower: &Arc<impl Follower>) -> Result<Infallible, StoreError> {
        let _seated = Seated(self);
        let mut expiry = Instant::now() + LEASE;
        let mut seat = before(expiry, self.store.take_seat()).await?;
        let mut locks = Locks { offered: false, shards: [false; SHARDS], vacant_since: None };
        let (mut catching_up, mut next_catch_up) = (pin!(Fuse::terminated()), Instant::now());
        // Work must start from the latest heads, or it could bring back a withdrawn value. These shards
        // have been locked since before the running catch-up began.
        let mut awaited = Vec::new();
        loop {
            let began = Instant::now();
            let gained = before(expiry, self.share_out(&mut seat, &mut locks)).await?;
            expiry = began + LEASE;
            self.leases.extend(expiry);
            awaited.retain(|shard| gained.contains(shard));
            if catching_up.is_terminated() && (!gained.is_empty() || began >= next_catch_up) {
                // In a task of its own: after many commits at once, it takes longer than a lease.
                let follower = follower.clone();
                let work = async move { follower.catch_up().await };
                catching_up.set(self.tasks.spawn("catch_up", work).fuse());
                (awaited, next_catch_up) = (gained, began + self.poll_interval.max(LEASE));
            }
            let next_tick = Instant::now() + TICK;
            while Instant::now() < next_tick {
                tokio::select! {
                    Some(caught_up) = &mut catching_up => {
                        caught_up?;
                        if !awaited.is_empty() {
                            awaited.iter().for_each(|shard| self.leases.set(*shard, true));
                            follower.took_over(&std::mem::take(&mut awaited));
                        }
                    }
                    heard = tokio::time::timeout_at(next_tick, seat.hear()) => {
                        if let Some(notice) = heard.unwrap_or(Ok(None))? {
                            before(expiry, follower.hear(notice)).await?;
                        }
                    }
                }
            }
        }
    }

    /// Moves each shard one step towards its rightful owner, and gives those whose work may start.
    /// A tick passes between work and lock on both sides, so that calls in flight can land.
    async fn share_out(
        &self,
        seat: &mut Seat<'_>,
        locks: &mut Locks,
    ) -> Result<Vec<usize>, StoreError> {
        if self.must_claim.load(Ordering::Relaxed) {
            self.store.claim_policy().await?;
            self.must_claim.store(false, Ordering::Relaxed);
        }
        let is_active = seat.has_active_policy().await?;
        if !self.superseded.swap(!is_active, Ordering::Relaxed) && !is_active {
            tracing::warn!(error = %StoreError::Superseded, "this replica has stopped writing");
        }
        if locks.offered != is_active && seat.offer(self.replica_id, is_active).await? {
            locks.offered = is_active;
        }
        let (replicas, mut gained) = (seat.replicas().await?, Vec::new());
        let is_vacant = !is_active && replicas.is_empty();
        locks.vacant_since = is_vacant.then(|| locks.vacant_since.unwrap_or_else(Instant::now));
        if locks.vacant_since.is_some_and(|since| since.elapsed() >= ABANDONED_AFTER) {
            tracing::warn!("no replica has the active policy any more; this one's takes its place");
            self.must_claim.store(true, Ordering::Relaxed);
        }
        for (shard, locked) in locks.shards.iter_mut().enumerate() {
            let is_ours =
                locks.offered && rightful_owner(shard, &replicas) == Some(self.replica_id);
            match (is_ours, *locked, self.leases.lease(shard).is_some()) {
                (true, false, _) => *locked = seat.hold(shard, true).await?,
                (true, true, false) => gained.push(shard),
                (false, _, true) => self.leases.set(shard, false),
                (false, true, false) => *locked = !seat.hold(shard, false).await?,
                _ => {}
            }
        }
        seat.tell(&self.wakeups.take_notices()).await?;
        Ok(gained)
    }
}

/// An answer that comes late, as after a freeze, does not count.
async fn before<T>(
    expiry: Instant,
    work: impl Future<Output = Result<T, StoreError>>,
) -> Result<T, StoreError> {
    let finished = tokio::time::timeout_at(expiry, work).await.ok();
    finished.filter(|_| Instant::now() < expiry).unwrap_or(Err(StoreError::Silent))
}
