//! Moves a producer's head: asks the gate, commits its change, and follows others' commits.

use std::sync::Arc;

use super::Broker;
use super::producer::{Entry, Tracked};
use crate::guard::Rules;
use crate::policy::Grant;
use crate::release::gate::Gate;
use crate::release::{Change, EventKind, Exposure, Head};
use crate::store::{CursorKey, StoreError};

impl Broker {
    /// Takes up what another check or replica has committed.
    pub(super) async fn catch_up(
        &self,
        producer: &str,
        tracked: &Tracked,
    ) -> Result<(), StoreError> {
        if let Some(newer) = self.store.head_after(producer, tracked.head().counter).await? {
            tracked.advance(newer);
            self.wake_consumers_of(producer);
        }
        Ok(())
    }

    /// Applies a step that needs no reading to the latest head, and gives the head after it.
    pub(super) async fn update(
        &self,
        entry: &Entry,
        step: impl Fn(&Gate) -> Option<Change>,
    ) -> Result<Arc<Head>, StoreError> {
        self.settle(&entry.policy.name, &entry.tracked, |head| self.at_gate(entry, head, &step))
            .await
    }

    /// Withdraws every output of a producer that has no policy entry.
    pub(super) async fn withdraw_all(
        &self,
        producer: &str,
        tracked: &Tracked,
    ) -> Result<Arc<Head>, StoreError> {
        let rules = Rules { withhold: ["*"].into_iter().collect(), ..Rules::default() };
        let withdraw = |head: &Head| {
            let gate = Gate {
                producer,
                head,
                location: "",
                entry: "",
                rules: &rules,
                holds: &[],
                is_granted_by_name: &|_| false,
                appeared: false,
                now: crate::time::now(),
            };
            gate.withdraw(None)
        };
        self.settle(producer, tracked, withdraw).await
    }

    async fn settle(
        &self,
        producer: &str,
        tracked: &Tracked,
        decide: impl Fn(&Head) -> Option<Change>,
    ) -> Result<Arc<Head>, StoreError> {
        loop {
            self.catch_up(producer, tracked).await?;
            let head = tracked.head();
            let Some(change) = decide(&head) else { return Ok(head) };
            if self.commit(producer, tracked, change).await? {
                return Ok(tracked.head());
            }
            if self.store.head_after(producer, head.counter).await?.is_none() {
                return Err(StoreError::Unusable(
                    "the database went back in time: restart Outcrop".into(),
                ));
            }
        }
    }

    pub(super) fn at_gate<T>(
        &self,
        entry: &Entry,
        head: &Head,
        decide: impl FnOnce(&Gate) -> T,
    ) -> T {
        let (active, producer) = (self.active.load(), &entry.policy);
        let is_granted_by_name = |output: &str| {
            let everyone = active.readership.consumers(&producer.name);
            Grant::of(everyone, &producer.name).is_some_and(|grant| grant.names_literally(output))
        };
        decide(&Gate {
            producer: &producer.name,
            head,
            location: &producer.source.location(),
            entry: &entry.digest,
            rules: &producer.rules,
            holds: &producer.holds,
            is_granted_by_name: &is_granted_by_name,
            appeared: entry.appeared,
            now: crate::time::now(),
        })
    }

    pub(super) async fn commit(
        &self,
        producer: &str,
        tracked: &Tracked,
        mut change: Change,
    ) -> Result<bool, StoreError> {
        let active = self.active.load_full();
        let mut cursors = Vec::new();
        for consumer in active.subscribers_of(producer) {
            cursors.extend(consumer.triggers.iter().map(|trigger| CursorKey {
                consumer: consumer.name.clone(),
                trigger: trigger.name.clone(),
                producer: producer.to_owned(),
            }));
        }
        let withdrawals =
            change.events.iter_mut().filter(|event| event.kind == EventKind::Withdrawal);
        for (event, output) in withdrawals.zip(change.erased.keys()) {
            let Exposure { read_by, mirrored_to } = self.store.exposure(producer, output).await?;
            event.details["read_by"] = read_by.into();
            event.details["mirrored_to"] = mirrored_to.into();
        }
        if !self.store.commit(producer, &change, &cursors).await? {
            return Ok(false);
        }
        let erases = change.erases();
        tracked.advance(change.head);
        self.wake_consumers_of(producer);
        change.events.iter().for_each(|event| self.announce(event));
        if erases {
            self.answers.clear().await;
            self.scrub().await;
        }
        Ok(true)
    }
}
