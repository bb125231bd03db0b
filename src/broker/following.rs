//! What the parts do with the news that this replica's seat brings.

use std::sync::Arc;

use super::cluster::{Follower, shard_of};
use super::config::{Config, Enroller};
use super::producers::Heads;
use super::wakeups::Wakeups;
use crate::store::{Notice, StoreError};

pub struct Following {
    pub config: Arc<Config>,
    pub enroller: Arc<Enroller>,
    pub heads: Arc<Heads>,
    pub wakeups: Arc<Wakeups>,
}

impl Follower for Following {
    async fn catch_up(&self) -> Result<(), StoreError> {
        self.enroller.catch_up().await
    }

    fn lost_seat(&self) {
        self.heads.save_readers_again();
    }

    fn took_over(&self, shards: &[usize]) {
        // The last owner may have died with a poll undone.
        for (name, producer) in &self.config.active().producers {
            if shards.contains(&shard_of(name)) {
                producer.tracked.poll_now();
            }
        }
    }

    async fn hear(&self, notice: Notice) -> Result<(), StoreError> {
        let active = self.config.active();
        match notice {
            Notice::Head { producer } => {
                self.heads.catch_up(&self.heads.tracked(&producer)).await?;
                if !active.producers.contains_key(&producer) {
                    active.discovery.look_for(&producer);
                }
            }
            Notice::Polled { producer, clear } => {
                if let Some(producer) = active.producers.get(&producer) {
                    producer.tracked.note_polled_elsewhere(clear);
                }
            }
            Notice::Wake { consumer } => self.wakeups.wake_consumer(&consumer),
        }
        Ok(())
    }
}
