//! Clears away ephemeral producers: first the releases of a life that has ended, and then, once the
//! producer is neither listed nor in the policy, all the rest.

use std::sync::Arc;
use std::time::Duration;

use super::Enroller;
use crate::broker::producers::{Enrolled, Tracked};
use crate::policy::Family;
use crate::store::StoreError;

const LONGEST_PAUSE: Duration = Duration::from_secs(5);

impl Enroller {
    pub async fn keep_clearing(self: Arc<Self>) {
        loop {
            tokio::time::sleep(self.poll_interval.min(LONGEST_PAUSE)).await;
            for tracked in self.heads.ephemeral().iter().filter(|one| self.cluster.owns(&one.name))
            {
                let cleared = match tracked.enrolled() {
                    Some(producer) => self.delete_ended_life(&producer).await,
                    None => self.delete_if_gone(tracked).await,
                };
                if let Err(error) = cleared {
                    let producer = &tracked.name;
                    tracing::error!(producer, %error, "an ephemeral producer could not be cleared away");
                    break;
                }
            }
        }
    }

    async fn delete_ended_life(&self, producer: &Enrolled) -> Result<(), StoreError> {
        let (name, head) = (&producer.policy.name, producer.tracked.head());
        let keep = head.record.oldest_release;
        if head.record.ended_at.is_none()
            || (head.waits_for_triggers(crate::time::now())
                && !self.store.has_announced(name, keep).await?)
        {
            return Ok(());
        }
        if !self.store.delete_releases_before(name, keep, head.counter).await? {
            return Ok(());
        }
        self.heads.update(producer, |gate| gate.note_deleted_before(keep)).await.map(drop)
    }

    /// By the database, since another replica may have discovered it before this one.
    async fn is_discovered(&self, name: &str) -> Result<bool, StoreError> {
        let Some(binding) = self.store.bindings().await?.remove(name) else { return Ok(false) };
        let is_its_place = |family: &Arc<Family>| {
            family
                .member(&binding.key)
                .is_some_and(|it| it.name == name && it.source.location() == binding.location)
        };
        Ok(self.config.active().policy.families.iter().any(is_its_place))
    }

    async fn delete_if_gone(&self, tracked: &Tracked) -> Result<(), StoreError> {
        // Under this lock nothing enrols it again.
        let mut carried = self.carried.lock().await;
        let (name, head) = (&tracked.name, tracked.head());
        let is_gone = (head.is_destroyed() && !head.waits_for_triggers(crate::time::now()))
            || !self.is_discovered(name).await?;
        if is_gone
            && tracked.enrolled().is_none()
            && self.store.delete_producer(name, head.counter).await?
        {
            carried.bindings.remove(name);
            carried.drawn_from = None;
            self.heads.stop_tracking(name);
        }
        Ok(())
    }
}
