//! One look at the estate. Each head is taken once, so that a stack which commits meanwhile is seen either
//! with its old verdicts and outputs, or with its new ones.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::Rollouts;
use crate::analysis::wave::Feeds;
use crate::broker::config::Active;
use crate::policy::{Consumer, Grant, MirrorKind};
use crate::release::{Applied, Changes, Head};
use crate::store::{PlanReport, StoreError};

type Result<T> = std::result::Result<T, StoreError>;

/// The surest first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
#[schema(as = RolloutEvidence)]
pub enum Evidence {
    /// The stack's state has the values.
    Recorded,
    /// A plan with the values had nothing to apply.
    Reported,
    /// The consumer read the values, and its state was written afterwards.
    Inferred,
}

/// Where a consumer stands with one producer.
pub enum Link {
    /// Its states show what they read, and this is not among it.
    Unused,
    Unknown,
    Known(Position),
}

#[derive(Clone)]
pub struct Position {
    pub applied: Applied,
    pub evidence: Evidence,
    /// The outputs that it uses, and that differ in the newest release.
    pub pending: Vec<String>,
}

impl Position {
    pub fn uses(&self, output: &str) -> bool {
        self.applied.outputs.as_ref().is_none_or(|names| names.contains(output))
    }
}

pub struct Survey<'a> {
    pub rollouts: &'a Rollouts,
    pub active: &'a Active,
    heads: HashMap<&'a str, Arc<Head>>,
    links: HashMap<(&'a str, &'a str), Arc<Link>>,
    /// By consumer.
    reports: HashMap<String, Vec<PlanReport>>,
    has_all_reports: bool,
}

/// A change and all that it has led to.
pub struct Wave<'a> {
    /// Its first producers, each with the release before the change.
    pub roots: BTreeMap<&'a str, u64>,
    /// The head counter at which it began.
    pub since: u64,
}

impl<'a> Survey<'a> {
    pub fn new(rollouts: &'a Rollouts, active: &'a Active) -> Self {
        Self {
            rollouts,
            active,
            heads: HashMap::new(),
            links: HashMap::new(),
            reports: HashMap::new(),
            has_all_reports: false,
        }
    }

    /// For a look at many consumers.
    pub async fn wide(rollouts: &'a Rollouts, active: &'a Active) -> Result<Self> {
        let mut survey = Self { has_all_reports: true, ..Self::new(rollouts, active) };
        for report in rollouts.store.plan_reports(None).await? {
            survey.reports.entry(report.consumer.clone()).or_default().push(report);
        }
        Ok(survey)
    }

    pub fn head(&mut self, producer: &'a str) -> Arc<Head> {
        let now =
            || self.active.producers.get(producer).map(|it| it.tracked.head()).unwrap_or_default();
        self.heads.entry(producer).or_insert_with(now).clone()
    }

    pub fn consumer(&self, name: &str) -> Option<&'a Consumer> {
        self.active.policy.consumers.get(name).map(Arc::as_ref)
    }

    pub fn has_failed(&mut self, consumer: &Consumer) -> bool {
        consumer
            .stacks_among(&self.active.producers)
            .into_iter()
            .any(|stack| self.head(stack).record.uptake.has_failed)
    }

    pub fn wave(&mut self, roots: BTreeMap<&'a str, u64>) -> Wave<'a> {
        Wave {
            since: roots.keys().map(|root| self.head(root).record.released_in).min().unwrap_or(0),
            roots,
        }
    }

    /// What the consumer is granted, and differs between `from` and the newest release.
    async fn changed(
        &mut self,
        consumer: &Consumer,
        producer: &'a str,
        from: u64,
    ) -> Result<Option<Vec<String>>> {
        let head = self.head(producer);
        let (Some(newest), Some(enrolled), Some(grant)) = (
            head.number().filter(|newest| from < *newest),
            self.active.producers.get(producer),
            Grant::of([consumer], producer),
        ) else {
            return Ok(Some(Vec::new()));
        };
        let step = self.rollouts.step(enrolled, &head, from, newest).await?;
        Ok(step.map(|step| step.names.iter().filter(|name| grant.covers(name)).cloned().collect()))
    }

    /// What the wave has changed of all that the consumer may use.
    pub async fn changed_by(
        &mut self,
        wave: &Wave<'a>,
        consumer: &'a Consumer,
        producer: &'a str,
    ) -> Result<Vec<String>> {
        let head = self.head(producer);
        let before = head
            .number()
            .unwrap_or(0)
            .saturating_sub(u64::from(head.record.released_in > wave.since));
        let names = match self
            .changed(consumer, producer, wave.roots.get(producer).copied().unwrap_or(before))
            .await?
        {
            Some(names) => names,
            None => self.changed(consumer, producer, 0).await?.unwrap_or_default(),
        };
        Ok(match &*self.link(consumer, producer).await? {
            Link::Known(position) => worth_a_plan(
                consumer,
                producer,
                names.into_iter().filter(|name| position.uses(name)).collect(),
            ),
            Link::Unknown => worth_a_plan(consumer, producer, names),
            Link::Unused => Vec::new(),
        })
    }

    /// What it has yet to apply. With no evidence, that is all that the wave has changed.
    pub async fn pending(
        &mut self,
        wave: &Wave<'a>,
        consumer: &'a Consumer,
        producer: &'a str,
    ) -> Result<Vec<String>> {
        match &*self.link(consumer, producer).await? {
            Link::Known(position) => Ok(worth_a_plan(consumer, producer, position.pending.clone())),
            _ => self.changed_by(wave, consumer, producer).await,
        }
    }

    pub async fn link(&mut self, consumer: &'a Consumer, producer: &'a str) -> Result<Arc<Link>> {
        if let Some(known) = self.links.get(&(&*consumer.name, producer)) {
            return Ok(known.clone());
        }
        let link = Arc::new(self.judge(consumer, producer).await?);
        self.links.insert((&consumer.name, producer), link.clone());
        Ok(link)
    }

    async fn judge(&mut self, consumer: &'a Consumer, producer: &'a str) -> Result<Link> {
        let stacks = consumer
            .stacks_among(&self.active.producers)
            .into_iter()
            .filter(|stack| *stack != producer);
        let heads = Vec::from_iter(stacks.map(|stack| (stack, self.head(stack))));
        let verdicts = heads
            .iter()
            .filter_map(|(stack, head)| Some((*stack, head.record.uptake.applied.get(producer)?)));
        let has_record = verdicts.clone().any(|(_, it)| !it.is_inferred);
        // Beside a stack with a record, the consumer's reads say nothing of one that shows what it read.
        let counts = |(stack, it): &(&str, &Applied)| {
            !has_record
                || !it.is_inferred
                || heads
                    .iter()
                    .any(|(name, head)| name == stack && !head.record.uptake.has_records())
        };
        let life = self.head(producer).record.first_released_in;
        let mut positions = Vec::new();
        for (stack, applied) in verdicts.filter(counts) {
            let evidence =
                if applied.is_inferred { Evidence::Inferred } else { Evidence::Recorded };
            let applied = Applied {
                release: if applied.life == life { applied.release } else { 0 },
                ..applied.clone()
            };
            let own = self.position(consumer, producer, applied.clone(), evidence).await?;
            positions.push(match own {
                Some(current) if current.pending.is_empty() => Some(current),
                behind => {
                    self.reported(consumer, producer, Some((stack, applied))).await?.or(behind)
                }
            });
        }
        if positions.is_empty() {
            positions.extend(self.reported(consumer, producer, None).await?.map(Some));
        }
        let tells_all =
            |head: &Head| head.record.uptake.has_records() && !head.record.uptake.has_failed;
        let is_transparent = !heads.is_empty()
            && heads.iter().all(|(_, head)| tells_all(head))
            && consumer
                .mirrors
                .iter()
                .all(|mirror| matches!(mirror.kind, MirrorKind::Ssm(_) | MirrorKind::S3(_)));
        // Of several stacks, the one that is furthest behind counts.
        let furthest = |all: Vec<Position>| {
            all.into_iter().min_by_key(|it| (it.pending.is_empty(), it.applied.release))
        };
        Ok(match positions.into_iter().collect::<Option<Vec<_>>>().map(furthest) {
            Some(Some(position)) => Link::Known(position),
            Some(None) if is_transparent => Link::Unused,
            _ => Link::Unknown,
        })
    }

    /// `None` if the release is no longer kept.
    async fn position(
        &mut self,
        consumer: &Consumer,
        producer: &'a str,
        applied: Applied,
        evidence: Evidence,
    ) -> Result<Option<Position>> {
        let Some(names) = self.changed(consumer, producer, applied.release).await? else {
            return Ok(None);
        };
        let position = Position { applied, evidence, pending: Vec::new() };
        Ok(Some(Position {
            pending: names.into_iter().filter(|name| position.uses(name)).collect(),
            ..position
        }))
    }

    /// A report counts if it is further than the stack's own verdict, and no older.
    async fn reported(
        &mut self,
        consumer: &Consumer,
        producer: &'a str,
        verdict: Option<(&str, Applied)>,
    ) -> Result<Option<Position>> {
        if !self.has_all_reports && !self.reports.contains_key(&consumer.name) {
            self.reports.insert(
                consumer.name.clone(),
                self.rollouts.store.plan_reports(Some(&consumer.name)).await?,
            );
        }
        let counts = |report: &&PlanReport| {
            report.producer == producer
                && verdict.as_ref().is_none_or(|(stack, it)| {
                    report.stack == *stack
                        && report.release > it.release
                        && Some(report.at.as_second()) >= it.at.map(Timestamp::as_second)
                        && (it.is_inferred || !report.is_inferred)
                })
        };
        let report = self
            .reports
            .get(&consumer.name)
            .into_iter()
            .flatten()
            .filter(counts)
            .min_by_key(|it| it.release)
            .cloned();
        let Some(PlanReport { release, is_inferred, at, .. }) = report else { return Ok(None) };
        let applied =
            Applied { release, at: Some(at), ..verdict.map(|(_, it)| it).unwrap_or_default() };
        self.position(
            consumer,
            producer,
            applied,
            if is_inferred { Evidence::Inferred } else { Evidence::Reported },
        )
        .await
    }

    /// All that these consumers may use, however indirectly.
    pub async fn above(&mut self, mut next: Vec<&'a Consumer>) -> Result<Feeds<'a>> {
        let mut feeds = Feeds::default();
        while let Some(consumer) = next.pop() {
            if feeds
                .stacks
                .insert(&consumer.name, consumer.stacks_among(&self.active.producers))
                .is_some()
            {
                continue;
            }
            for producer in consumer.among(&self.active.producers).into_keys() {
                if !consumer.produces.matches(producer)
                    && !matches!(*self.link(consumer, producer).await?, Link::Unused)
                {
                    feeds.readers.entry(producer).or_default().push(&consumer.name);
                    next.extend(self.active.readership.writers(producer));
                }
            }
        }
        Ok(feeds)
    }

    /// All that may use this producer. A consumer that is granted it and does not is there, and leads no further.
    pub async fn below(&mut self, root: &'a str) -> Result<Feeds<'a>> {
        let (mut feeds, mut next) = (Feeds::default(), vec![root]);
        while let Some(producer) = next.pop() {
            if feeds.readers.contains_key(producer) {
                continue;
            }
            let mut readers = Vec::new();
            for consumer in self
                .active
                .readership
                .consumers(producer)
                .into_iter()
                .filter(|it| !it.produces.matches(producer))
            {
                let is_used = !matches!(*self.link(consumer, producer).await?, Link::Unused);
                readers.extend((is_used || producer == root).then_some(consumer.name.as_str()));
                if is_used && !feeds.stacks.contains_key(&*consumer.name) {
                    let stacks = consumer.stacks_among(&self.active.producers);
                    next.extend(&stacks);
                    feeds.stacks.insert(&consumer.name, stacks);
                }
            }
            feeds.readers.insert(producer, readers);
        }
        Ok(feeds)
    }
}

/// With `on`, a consumer says which changes need no plan, and so none is waited for.
fn worth_a_plan(consumer: &Consumer, producer: &str, changed: Vec<String>) -> Vec<String> {
    let changes = Changes { changed, ..Changes::default() };
    let matters = consumer.triggers.is_empty()
        || consumer.triggers.iter().any(|it| it.fires_on(producer, &changes));
    if matters { changes.changed } else { Vec::new() }
}
