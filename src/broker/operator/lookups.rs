//! What operators may look up: outputs, histories, grants, and how far a release has come.

use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};

use super::Operator;
use crate::broker::producers::Enrolled;
use crate::broker::reads::Query;
use crate::broker::refusal::Refusal;
use crate::guard::{Reason, Shareable};
use crate::pattern::{Pattern, Patterns};
use crate::policy::{Consumer, Grant, View};
use crate::release::{Changes, Head, LastRead};

const UNUSED_AFTER: SignedDuration = SignedDuration::from_hours(30 * 24);

/// A producer's last release.
pub struct LastRelease {
    pub(super) enrolled: Arc<Enrolled>,
    pub(super) head: Arc<Head>,
}

impl LastRelease {
    pub fn release(&self) -> Option<u64> {
        self.head.number()
    }

    pub fn view(&self) -> View<'_> {
        let view = |outputs| Grant::everything().view(&self.enrolled.policy, outputs);
        self.head.outputs().map(view).unwrap_or_default()
    }

    /// The shared ones, and then the withheld ones.
    pub fn outputs(&self) -> impl Iterator<Item = (&str, Result<&Shareable, Reason>)> {
        let View { shared, withheld } = self.view();
        let shared = shared.into_iter().map(|(name, output)| (name, Ok(output)));
        shared.chain(withheld.into_iter().map(|(name, why)| (name, Err(why))))
    }
}

pub struct Hit<'a> {
    pub producer: &'a str,
    pub output: String,
    pub value: Result<Shareable, Reason>,
}

/// One line of a consumer's `reads`.
pub struct GrantUse<'a> {
    pub pattern: &'a Pattern,
    pub outputs: &'a Patterns,
    pub producers: Vec<&'a str>,
    /// Those of `outputs` that match nothing which any of these shares today.
    pub unmatched: Vec<&'a Pattern>,
    pub last_read: Option<Timestamp>,
    /// Whether it was last read over 30 days ago. Never for a consumer with a mirror, whose readers
    /// are not known, or for one that only has triggers.
    pub is_unused: bool,
}

impl Operator<'_> {
    /// Checks the source, and makes do with the last release if that fails.
    pub async fn last_release(&self, producer: &str) -> Result<LastRelease, Refusal> {
        let enrolled = self.enrolled(producer)?.clone();
        let query = Query { allow_stale: true, ..Query::fresh() };
        Ok(LastRelease { head: self.parts.reads.confirmed(&enrolled, query).await?.head, enrolled })
    }

    /// The shared outputs of the last release that a consumer is granted, each with whether it is
    /// a string. No source is checked.
    pub fn granted_outputs(&self, consumer: &Consumer, producer: &str) -> Vec<(String, bool)> {
        let granted =
            self.session.active.producers.get(producer).zip(Grant::of([consumer], producer));
        let Some((enrolled, grant)) = granted else { return Vec::new() };
        let head = enrolled.tracked.head();
        let view = head.outputs().map(|outputs| grant.view(&enrolled.policy, outputs));
        let shared = view.unwrap_or_default().shared.into_iter();
        shared
            .map(|(name, output)| (name.to_owned(), output.value().get().starts_with('"')))
            .collect()
    }

    /// The outputs of last releases that have the text in their name or shareable value, in any case.
    pub async fn find(&self, text: &str) -> Result<Vec<Hit<'_>>, Refusal> {
        // Another replica may have just withdrawn a value.
        self.parts.enroller.catch_up().await?;
        let plain = text.to_lowercase();
        let quoted = serde_json::Value::from(plain.as_str()).to_string();
        let escaped = quoted.get(1..quoted.len() - 1).unwrap_or(&plain);
        let mut hits = Vec::new();
        for enrolled in self.producers() {
            let producer = &enrolled.policy.name;
            let last = LastRelease { enrolled: enrolled.clone(), head: enrolled.tracked.head() };
            for (name, value) in last.outputs() {
                let holds = |output: &Shareable| {
                    let json = output.value().get().to_lowercase();
                    json.contains(&plain) || json.contains(escaped)
                };
                if name.to_lowercase().contains(&plain) || value.is_ok_and(holds) {
                    hits.push(Hit { producer, output: name.to_owned(), value: value.cloned() });
                }
            }
        }
        Ok(hits)
    }

    /// Up to `limit` releases from `newest` back in time, with the names that each changed.
    pub async fn releases(
        &self,
        producer: &str,
        newest: u64,
        limit: usize,
    ) -> Result<Vec<(u64, Timestamp, Changes)>, Refusal> {
        self.parts
            .reads
            .history_under(self.enrolled(producer)?, &Grant::everything(), newest, limit)
            .await
    }

    /// `reads` are the consumer's last ones, by producer.
    pub fn grant_uses<'c>(
        &'c self,
        consumer: &'c Consumer,
        reads: &[(&str, &LastRead)],
    ) -> Vec<GrantUse<'c>> {
        let now = crate::time::exact_now();
        let reads_by_token = consumer.mirrors.is_empty() && !consumer.identities.is_empty();
        let granted = Vec::from_iter(self.read_by(consumer));
        let grants = consumer.reads.iter().map(|(pattern, outputs)| {
            let matching = reads.iter().filter(|(producer, _)| pattern.matches(producer));
            let last_read = matching.map(|(_, read)| read.at).max();
            let producers =
                Vec::from_iter(granted.iter().copied().filter(|name| pattern.matches(name)));
            GrantUse {
                pattern,
                outputs,
                unmatched: self.unmatched(consumer, &producers, outputs),
                producers,
                last_read,
                is_unused: reads_by_token
                    && last_read.is_some_and(|at| now.duration_since(at) >= UNUSED_AFTER),
            }
        });
        grants.collect()
    }

    fn unmatched<'c>(
        &self,
        consumer: &Consumer,
        producers: &[&str],
        outputs: &'c Patterns,
    ) -> Vec<&'c Pattern> {
        let (mut unmatched, mut producers) = (Vec::from_iter(outputs.iter()), producers.iter());
        while !unmatched.is_empty()
            && let Some(producer) = producers.next()
        {
            let shared = self.granted_outputs(consumer, producer);
            unmatched.retain(|output| !shared.iter().any(|(name, _)| output.matches(name)));
        }
        unmatched
    }
}
