//! Keeps every producer's head: asks the gate, commits its change, and follows others' commits.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::Duration;

use arc_swap::ArcSwap;
use parking_lot::Mutex;

use super::uptake::Expectant;
use super::{Enrolled, Places, Tracked};
use crate::broker::base::Base;
use crate::broker::events::EventLog;
use crate::broker::tasks::Tasks;
use crate::broker::upkeep;
use crate::broker::wakeups::Wakeups;
use crate::guard::Rules;
use crate::policy::{Grant, Readership};
use crate::release::gate::Gate;
use crate::release::{Candidate, Change, EventKind, Exposure, Head, Release, Secrets};
use crate::store::{CursorKey, Store, StoreError};

/// Whoever caused a withdrawal usually finds the files clean. A long scrub goes on by itself.
const PATIENCE_FOR_SCRUB: Duration = Duration::from_secs(1);

pub struct Heads {
    pub(super) store: Arc<Store>,
    events: Arc<EventLog>,
    wakeups: Arc<Wakeups>,
    tasks: Tasks,
    /// Also those that have left the policy.
    tracked: Mutex<HashMap<String, Arc<Tracked>>>,
    pub(super) readership: ArcSwap<Readership>,
    pub(super) places: ArcSwap<Places>,
    pub(super) expectant: Expectant,
}

impl Heads {
    pub async fn load(base: &Base) -> Result<Arc<Self>, StoreError> {
        let stored = base.store.heads().await?.into_iter();
        let tracked = stored.map(|(name, head)| (name.clone(), Tracked::new(name, head)));
        Ok(Arc::new(Self {
            store: base.store.clone(),
            events: base.events.clone(),
            wakeups: base.wakeups.clone(),
            tasks: base.tasks.clone(),
            tracked: Mutex::new(tracked.collect()),
            readership: ArcSwap::default(),
            places: ArcSwap::default(),
            expectant: Expectant::default(),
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

    pub fn ephemeral(&self) -> Vec<Arc<Tracked>> {
        self.tracked.lock().values().filter(|one| one.head().record.is_ephemeral).cloned().collect()
    }

    /// For a producer that is not enrolled, and that the database no longer has.
    pub fn stop_tracking(&self, producer: &str) {
        self.tracked.lock().remove(producer);
    }

    /// Makes these the producers that are checked, and no others.
    pub fn enrol(
        &self,
        producers: &BTreeMap<String, Arc<Enrolled>>,
        readership: Arc<Readership>,
        places: Arc<Places>,
    ) {
        let is_new_policy = !Arc::ptr_eq(&self.readership.swap(readership.clone()), &readership);
        self.places.store(places);
        let mut all = self.tracked.lock();
        all.retain(|name, tracked| {
            tracked.enrol(producers.get(name).cloned());
            producers.contains_key(name) || tracked.head().counter > 0
        });
        drop(all);
        if is_new_policy {
            producers.values().for_each(|producer| self.review_uptake(&producer.tracked));
        }
    }

    pub(super) fn enrolled(&self, producer: &str) -> Option<Arc<Tracked>> {
        self.tracked.lock().get(producer).cloned().filter(|tracked| tracked.enrolled().is_some())
    }

    /// Commits the withdrawals that these producers' policy demands. Memory has made them already.
    pub async fn apply_policy(
        &self,
        producers: impl Iterator<Item = &Arc<Enrolled>>,
    ) -> Result<(), StoreError> {
        let mut result = Ok(());
        for producer in producers {
            if !producer
                .tracked
                .known
                .committed()
                .to_withdraw(&producer.policy.rules, &[])
                .is_empty()
            {
                self.wakeups.withdrawal.notify_one();
                result =
                    result.and(self.update(producer, |gate| gate.withdraw(None)).await.map(drop));
            }
        }
        result
    }

    /// For a stop, which may have cut a check short between seeing a secret and committing that.
    pub async fn commit_seen_secrets(&self) -> Result<(), StoreError> {
        let all = Vec::from_iter(self.tracked.lock().values().cloned());
        let unsaved = all.iter().filter(|one| !Arc::ptr_eq(&one.head(), &one.known.committed()));
        for producer in Vec::from_iter(unsaved.filter_map(|one| one.enrolled())) {
            self.update(&producer, |gate| gate.withdraw(None)).await?;
        }
        Ok(())
    }

    /// Stops serving what a candidate shows to be secret. Returns `true` if any of that was released.
    pub(super) fn note_secrets(&self, tracked: &Tracked, candidate: &Candidate) -> bool {
        let was_released = candidate
            .state
            .as_ref()
            .is_some_and(|state| tracked.known.note_secrets(state.outputs.withheld()));
        if was_released {
            self.wakeups.withdrawal.notify_one();
            self.wake_consumers_of(&tracked.name);
        }
        was_released
    }

    /// Any release, past or present, without what has been withdrawn from it.
    pub async fn release(
        &self,
        producer: &str,
        number: u64,
    ) -> Result<Option<Release>, StoreError> {
        let mut release = self.store.release(producer, number).await?;
        if let Some((release, head)) = release.as_mut().zip(self.head(producer)) {
            head.hide_withdrawn(number, &mut release.outputs);
        }
        Ok(release)
    }

    /// Takes up what another check or replica has committed, or what is left after a failover.
    pub async fn catch_up(&self, tracked: &Tracked) -> Result<(), StoreError> {
        let known = tracked.known.committed().counter;
        if let Some(stored) =
            tracked.own_waits.during(self.store.head_unless(&tracked.name, known)).await?
        {
            tracked.adopt(known, stored);
            self.wake_consumers_of(&tracked.name);
        }
        Ok(())
    }

    pub async fn catch_up_on_all(&self) -> Result<(), StoreError> {
        let mut counters: HashMap<_, _> = self.store.head_counters().await?.collect();
        for producer in self.tracked.lock().keys() {
            counters.entry(producer.clone()).or_insert(0);
        }
        for (producer, counter) in counters {
            let tracked = self.tracked(&producer);
            if tracked.known.committed().counter != counter {
                self.catch_up(&tracked).await?;
            }
        }
        Ok(())
    }

    /// For when the database may have failed over, and lost the record of who read what.
    pub fn save_readers_again(&self) {
        self.tracked.lock().values().for_each(|tracked| tracked.readers.save_again());
    }

    /// Applies a step that needs no state to the latest head, and gives the committed head after it.
    pub async fn update(
        &self,
        producer: &Enrolled,
        step: impl Fn(&Gate) -> Option<Change>,
    ) -> Result<Arc<Head>, StoreError> {
        let decide = |head: &Head| {
            // A step that an earlier policy asked for is judged by the one in force.
            let in_force = producer.tracked.enrolled();
            self.at_gate(in_force.as_deref().unwrap_or(producer), head, &step)
        };
        self.commit_onto_latest(&producer.tracked, decide).await
    }

    /// Withdraws every output of a producer that is not in the policy.
    pub async fn withdraw_all(&self, tracked: &Tracked) -> Result<Arc<Head>, StoreError> {
        let rules = Rules { withhold: ["*"].into_iter().collect(), ..Rules::default() };
        let withdraw = |head: &Head| {
            let gate = Gate {
                producer: &tracked.name,
                head,
                next_counter: next_counter(head),
                location: "",
                policy_digest: "",
                rules: &rules,
                holds: &[],
                is_ephemeral: false,
                is_granted_by_name: &|_| false,
                appeared: false,
                seen_secrets: &Secrets::new(),
                last_finished_before: None,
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
            let head = tracked.known.committed();
            let Some(change) = decide(&head) else { return Ok(head) };
            if Box::pin(self.commit(tracked, change)).await? {
                return Ok(tracked.known.committed());
            }
        }
    }

    pub(super) fn at_gate<T>(
        &self,
        producer: &Enrolled,
        head: &Head,
        decide: impl FnOnce(&Gate) -> T,
    ) -> T {
        let (readership, Enrolled { policy, tracked, .. }) = (self.readership.load(), producer);
        let is_granted_by_name = |output: &str| {
            let everyone = readership.consumers(&policy.name);
            Grant::of(everyone, &policy.name).is_some_and(|grant| grant.names_literally(output))
        };
        decide(&Gate {
            producer: &policy.name,
            head,
            next_counter: next_counter(head),
            location: &policy.source.location(),
            policy_digest: policy.digest(),
            rules: &policy.rules,
            holds: &policy.holds,
            is_ephemeral: policy.ephemeral,
            is_granted_by_name: &is_granted_by_name,
            appeared: producer.appeared,
            seen_secrets: &tracked.known.seen_secrets(),
            last_finished_before: tracked.last_finished_before(head).as_deref(),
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
            let Exposure { read_by, mirrored_to } = self.exposure(tracked, output).await?;
            event.details["read_by"] = read_by.into();
            event.details["mirrored_to"] = mirrored_to.into();
        }
        let cursors = self.cursors_of(producer);
        if !tracked.own_waits.during(self.store.commit(producer, &change, &cursors)).await? {
            return Ok(false);
        }
        let erases = change.erases();
        tracked.adopt(change.onto, change.head);
        self.wake_consumers_of(producer);
        change.events.iter().for_each(|event| self.events.show(event));
        if erases {
            self.wakeups.withdrawal.notify_one();
            let store = self.store.clone();
            let scrub = self.tasks.spawn("scrub", async move { upkeep::scrub(&store).await });
            tokio::time::timeout(PATIENCE_FOR_SCRUB, scrub).await.ok();
        }
        Ok(true)
    }

    /// With the readers that the database has not heard of yet.
    pub async fn exposure(&self, tracked: &Tracked, output: &str) -> Result<Exposure, StoreError> {
        let mut exposure = self.store.exposure(&tracked.name, output).await?;
        exposure.read_by.extend(tracked.readers.of_output(output));
        exposure.read_by.sort();
        exposure.read_by.dedup();
        Ok(exposure)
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
        let readership = self.readership.load();
        readership
            .consumers(producer)
            .iter()
            .for_each(|consumer| self.wakeups.wake_consumer(&consumer.name));
        readership
            .writers(producer)
            .iter()
            .for_each(|writer| self.wakeups.wake_those_waiting_for(&writer.name));
        self.review_those_expecting(producer);
    }
}

fn next_counter(head: &Head) -> u64 {
    let clock = u64::try_from(crate::time::exact_now().as_microsecond()).unwrap_or(0);
    clock.max(head.counter + 1)
}
