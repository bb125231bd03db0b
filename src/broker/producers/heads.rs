//! Keeps every producer's head: asks the gate, commits its change, and follows others' commits.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use arc_swap::ArcSwap;
use parking_lot::Mutex;

use super::{Enrolled, Tracked};
use crate::broker::base::Base;
use crate::broker::events::EventLog;
use crate::broker::upkeep;
use crate::broker::wakeups::Wakeups;
use crate::guard::Rules;
use crate::policy::{Grant, Readership};
use crate::release::gate::Gate;
use crate::release::{Change, EventKind, Exposure, Head, Release};
use crate::store::{CursorKey, Store, StoreError};

pub struct Heads {
    store: Arc<Store>,
    events: Arc<EventLog>,
    wakeups: Arc<Wakeups>,
    /// Also those that have left the policy.
    tracked: Mutex<HashMap<String, Arc<Tracked>>>,
    readership: ArcSwap<Readership>,
}

impl Heads {
    pub async fn load(base: &Base) -> Result<Arc<Self>, StoreError> {
        let stored = base.store.heads().await?.into_iter();
        let tracked = stored.map(|(name, head)| (name.clone(), Tracked::new(name, head)));
        Ok(Arc::new(Self {
            store: base.store.clone(),
            events: base.events.clone(),
            wakeups: base.wakeups.clone(),
            tracked: Mutex::new(tracked.collect()),
            readership: ArcSwap::default(),
        }))
    }

    /// Begins to track a producer that is new.
    pub fn tracked(&self, producer: &str) -> Arc<Tracked> {
        let new = || Tracked::new(producer.to_owned(), Head::default());
        self.tracked.lock().entry(producer.to_owned()).or_insert_with(new).clone()
    }

    pub fn head(&self, producer: &str) -> Option<Arc<Head>> {
        self.tracked.lock().get(producer).map(|tracked| tracked.head())
    }

    /// Those that have a head, and are not in the policy.
    pub fn unenrolled(&self) -> Vec<Arc<Tracked>> {
        let tracked = self.tracked.lock();
        let is_unenrolled =
            |one: &&Arc<Tracked>| one.enrolled().is_none() && one.head().counter > 0;
        tracked.values().filter(is_unenrolled).cloned().collect()
    }

    /// Makes these the producers that are checked, and no others.
    pub fn enrol(&self, producers: &BTreeMap<String, Arc<Enrolled>>, readership: Arc<Readership>) {
        self.readership.store(readership);
        for (name, tracked) in self.tracked.lock().iter() {
            tracked.enrol(producers.get(name).cloned());
        }
    }

    /// Withdraws what these producers' policy no longer lets them share.
    pub async fn apply_policy(
        &self,
        producers: impl Iterator<Item = &Arc<Enrolled>>,
    ) -> Result<(), StoreError> {
        let mut result = Ok(());
        for producer in producers {
            if self
                .at_gate(producer, &producer.tracked.head(), |gate| gate.withdraw(None))
                .is_some()
            {
                result =
                    result.and(self.update(producer, |gate| gate.withdraw(None)).await.map(drop));
            }
        }
        result
    }

    /// Any release, past or present.
    pub async fn release(
        &self,
        producer: &str,
        number: u64,
    ) -> Result<Option<Release>, StoreError> {
        self.store.release(producer, number).await
    }

    /// Takes up what another check or replica has committed.
    pub async fn catch_up(&self, tracked: &Tracked) -> Result<(), StoreError> {
        if let Some(newer) = self.store.head_after(&tracked.name, tracked.head().counter).await? {
            tracked.advance(newer);
            self.wake_consumers_of(&tracked.name);
        }
        Ok(())
    }

    pub async fn catch_up_on_all(&self) -> Result<(), StoreError> {
        for (producer, counter) in self.store.head_counters().await? {
            let tracked = self.tracked(&producer);
            if tracked.head().counter < counter {
                self.catch_up(&tracked).await?;
            }
        }
        Ok(())
    }

    /// Applies a step that needs no state to the latest head, and gives the head after it.
    pub async fn update(
        &self,
        producer: &Enrolled,
        step: impl Fn(&Gate) -> Option<Change>,
    ) -> Result<Arc<Head>, StoreError> {
        self.commit_onto_latest(&producer.tracked, |head| self.at_gate(producer, head, &step)).await
    }

    /// Withdraws every output of a producer that is not in the policy.
    pub async fn withdraw_all(&self, tracked: &Tracked) -> Result<Arc<Head>, StoreError> {
        let rules = Rules { withhold: ["*"].into_iter().collect(), ..Rules::default() };
        let withdraw = |head: &Head| {
            let gate = Gate {
                producer: &tracked.name,
                head,
                location: "",
                policy_digest: "",
                rules: &rules,
                holds: &[],
                is_granted_by_name: &|_| false,
                appeared: false,
                now: crate::time::now(),
            };
            gate.withdraw(None)
        };
        self.commit_onto_latest(tracked, withdraw).await
    }

    async fn commit_onto_latest(
        &self,
        tracked: &Tracked,
        decide: impl Fn(&Head) -> Option<Change>,
    ) -> Result<Arc<Head>, StoreError> {
        loop {
            self.catch_up(tracked).await?;
            let head = tracked.head();
            let Some(change) = decide(&head) else { return Ok(head) };
            if self.commit(tracked, change).await? {
                return Ok(tracked.head());
            }
            if self.store.head_after(&tracked.name, head.counter).await?.is_none() {
                return Err(StoreError::Unusable(
                    "the database went back in time: restart Outcrop".into(),
                ));
            }
        }
    }

    pub(super) fn at_gate<T>(
        &self,
        producer: &Enrolled,
        head: &Head,
        decide: impl FnOnce(&Gate) -> T,
    ) -> T {
        let (readership, policy) = (self.readership.load(), &producer.policy);
        let is_granted_by_name = |output: &str| {
            let everyone = readership.consumers(&policy.name);
            Grant::of(everyone, &policy.name).is_some_and(|grant| grant.names_literally(output))
        };
        decide(&Gate {
            producer: &policy.name,
            head,
            location: &policy.source.location(),
            policy_digest: policy.digest(),
            rules: &policy.rules,
            holds: &policy.holds,
            is_granted_by_name: &is_granted_by_name,
            appeared: producer.appeared,
            now: crate::time::now(),
        })
    }

    /// Returns `false` if the head has moved since the change was decided.
    pub(super) async fn commit(
        &self,
        tracked: &Tracked,
        mut change: Change,
    ) -> Result<bool, StoreError> {
        let producer = &tracked.name;
        let withdrawals =
            change.events.iter_mut().filter(|event| event.kind == EventKind::Withdrawal);
        for (event, output) in withdrawals.zip(change.erased.keys()) {
            let Exposure { read_by, mirrored_to } = self.store.exposure(producer, output).await?;
            event.details["read_by"] = read_by.into();
            event.details["mirrored_to"] = mirrored_to.into();
        }
        if !self.store.commit(producer, &change, &self.cursors_of(producer)).await? {
            return Ok(false);
        }
        let erases = change.erases();
        tracked.advance(change.head);
        self.wake_consumers_of(producer);
        change.events.iter().for_each(|event| self.events.show(event));
        if erases {
            self.wakeups.withdrawal.notify_one();
            upkeep::scrub(&self.store).await;
        }
        Ok(true)
    }

    /// One for each trigger that should hear of the producer's releases.
    fn cursors_of(&self, producer: &str) -> Vec<CursorKey> {
        let readership = self.readership.load();
        let cursors = readership.consumers(producer).into_iter().flat_map(|consumer| {
            consumer.triggers.iter().map(|trigger| CursorKey {
                consumer: consumer.name.clone(),
                trigger: trigger.name.clone(),
                producer: producer.to_owned(),
            })
        });
        cursors.collect()
    }

    pub(super) fn wake_consumers_of(&self, producer: &str) {
        for consumer in self.readership.load().consumers(producer) {
            self.wakeups.wake_consumer(&consumer.name);
        }
    }
}
