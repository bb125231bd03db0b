//! An operator's share of the installation. Every operation reaches producers and consumers through
//! these, so that none shows or changes what is another team's.

use std::sync::Arc;

use super::Operator;
use crate::analysis::graph::Graph;
use crate::broker::producers::Enrolled;
use crate::broker::refusal::Refusal;
use crate::policy::{Consumer, Grant, Remit};
use crate::release::Event;
use crate::store::StoreError;

/// How much of a log is read at a time, when only some of it may be shown.
const SIFTED_AT_ONCE: u32 = 1000;

impl Operator<'_> {
    pub fn remit(&self) -> &Remit {
        &self.session.caller.remit
    }

    /// The refusal is alike whether or not another team's name exists.
    pub(super) fn admit_producer(&self, name: &str) -> Result<(), Refusal> {
        self.remit().has_producer(name).then_some(()).ok_or(Refusal::Forbidden)
    }

    pub(super) fn admit_consumer(&self, name: &str) -> Result<(), Refusal> {
        self.remit().has_consumer(name).then_some(()).ok_or(Refusal::Forbidden)
    }

    pub(super) fn enrolled(&self, producer: &str) -> Result<&Arc<Enrolled>, Refusal> {
        self.admit_producer(producer)?;
        self.session.active.producers.get(producer).ok_or(Refusal::NoSuchProducer)
    }

    pub(super) fn producers(&self) -> impl Iterator<Item = &Arc<Enrolled>> {
        let all = self.session.active.producers.values();
        all.filter(|one| self.remit().has_producer(&one.policy.name))
    }

    pub fn producer_names(&self) -> impl Iterator<Item = &str> {
        self.producers().map(|one| one.policy.name.as_str())
    }

    /// `None` if there is none of that name.
    pub fn consumer(&self, name: &str) -> Result<Option<&Consumer>, Refusal> {
        self.admit_consumer(name)?;
        Ok(self.session.active.policy.consumers.get(name).map(Arc::as_ref))
    }

    pub fn consumers(&self) -> impl Iterator<Item = &Consumer> {
        let all = self.session.active.policy.consumers.values().map(Arc::as_ref);
        all.filter(|one| self.remit().has_consumer(&one.name))
    }

    /// The operator's consumers that are granted anything of the producer.
    pub fn grantees(&self, producer: &str) -> Vec<(&Consumer, Grant<'_>)> {
        let consumers = self.session.active.readership.consumers(producer).into_iter();
        let own = consumers.filter(|one| self.remit().has_consumer(&one.name));
        own.filter_map(|one| Some((one, Grant::of([one], producer)?))).collect()
    }

    /// Those whose grant on the producer counts, as [`Remit::named`] lists them.
    pub fn granted_to(&self, producer: &str, counts: impl Fn(&Grant) -> bool) -> Vec<String> {
        let consumers = self.session.active.readership.consumers(producer).into_iter();
        let granted =
            consumers.filter(|one| Grant::of([*one], producer).is_some_and(|grant| counts(&grant)));
        self.remit().named(granted.map(|one| &one.name))
    }

    /// All that one of the operator's consumers may read, whoever looks after it.
    pub fn read_by(&self, consumer: &Consumer) -> impl Iterator<Item = &str> {
        consumer.among(&self.session.active.producers).into_keys().map(String::as_str)
    }

    pub fn graph(&self) -> Graph<'_> {
        Graph::new(self.consumers(), self.producer_names())
    }

    /// What happens to a consumer's mirror or trigger is the consumer's, whichever producer it is about.
    pub(super) fn shown(&self, event: Event) -> Option<Event> {
        let remit = self.remit();
        let is_own = match (event.consumer(), &event.producer) {
            (Some(consumer), _) => remit.has_consumer(consumer),
            (None, Some(producer)) => remit.has_producer(producer),
            (None, None) => remit.is_everything(),
        };
        is_own.then(|| event.with_consumers_as(|names| remit.named(names)))
    }

    /// Up to `limit` of a log's entries, which `show` lets through. `page` takes a position to go back
    /// from and a number of entries, and gives each with its own position.
    pub(super) async fn sifted<T>(
        &self,
        (mut before, limit): (Option<i64>, u32),
        page: impl AsyncFn(Option<i64>, u32) -> Result<Vec<(i64, T)>, StoreError>,
        show: impl Fn(T) -> Option<T>,
    ) -> Result<Vec<(i64, T)>, Refusal> {
        let step = if self.remit().is_everything() { limit } else { SIFTED_AT_ONCE };
        let mut shown = Vec::new();
        loop {
            let entries = page(before, step).await?;
            let is_last = entries.len() < step as usize;
            before = entries.last().map(|(position, _)| *position);
            shown.extend(entries.into_iter().filter_map(|(at, entry)| Some((at, show(entry)?))));
            if is_last || shown.len() >= limit as usize {
                shown.truncate(limit as usize);
                return Ok(shown);
            }
        }
    }
}
