//! Where each stack below a producer stands with its newest release.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::Rollouts;
use super::survey::{Evidence, Link, Survey, Wave};
use crate::analysis::wave::Reached;
use crate::broker::config::Session;
use crate::broker::refusal::Refusal;
use crate::policy::{ANOTHER_TEAMS, Consumer};
use crate::store::{StoreError, Traffic};

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Rollout {
    pub producer: String,
    /// Null before the first.
    pub release: Option<u64>,
    pub published_at: Option<Timestamp>,
    /// Whether the producer is held or being applied, so that another release may follow.
    pub held: bool,
    /// Whether it is not, and every stack has settled.
    pub settled: bool,
    /// Each after those that feed it.
    pub stacks: Vec<Stack>,
}

#[derive(
    Debug,
    Clone,
    Copy,
    Default,
    PartialEq,
    Eq,
    Serialize,
    Deserialize,
    ToSchema,
    strum::IntoStaticStr,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum StackState {
    Waiting,
    Triggered,
    Read,
    Applied,
    Unaffected,
    #[default]
    Unknown,
}

#[derive(Debug, Default, Serialize, Deserialize, ToSchema)]
#[schema(as = RolloutStack)]
pub struct Stack {
    pub consumer: String,
    pub state: StackState,
    /// Whether nothing more is to be expected of it, or of any stack above it.
    pub settled: bool,
    /// False if it `produces` no state, so that no apply of it can be seen or waited for.
    pub followed: bool,
    /// 1 if no other stack lies between the producer and it.
    pub depth: usize,
    /// The producers whose changes it has not applied.
    pub behind: Vec<String>,
    /// The consumers just above it that have not settled.
    pub waits_for: Vec<String>,
    /// Whether its state shows that its last apply failed.
    pub failed: bool,
    /// The least sure that `applied` rests on.
    pub evidence: Option<Evidence>,
    pub triggered_at: Option<Timestamp>,
    pub read_at: Option<Timestamp>,
    pub applied_at: Option<Timestamp>,
}

impl Stack {
    /// What its state leaves unsaid.
    pub fn remark(&self) -> String {
        let remarks = [
            self.failed.then(|| "its apply failed".to_owned()),
            (!self.waits_for.is_empty())
                .then(|| format!("waits for {}", self.waits_for.join(", "))),
            (!self.behind.is_empty() && self.followed)
                .then(|| format!("has not applied {}", self.behind.join(", "))),
            (!self.behind.is_empty() && !self.followed)
                .then(|| "not followed: it `produces` no state".to_owned()),
            (self.evidence == Some(Evidence::Inferred))
                .then(|| "inferred from a read and a later write".to_owned()),
            (self.evidence == Some(Evidence::Reported))
                .then(|| "its plan had nothing to apply".to_owned()),
        ];
        Vec::from_iter(remarks.into_iter().flatten()).join("; ")
    }
}

impl Rollouts {
    /// For a caller who is known to be the producer's pipeline or operator.
    pub async fn rollout(
        &self,
        session: &Session,
        producer: &str,
        held: bool,
    ) -> Result<Rollout, Refusal> {
        let active = self.config.active();
        let (producer, _) =
            active.producers.get_key_value(producer).ok_or(Refusal::NoSuchProducer)?;
        let mut survey = Survey::wide(self, &active).await?;
        let release = survey.head(producer).release.clone();
        let wave = survey
            .wave([(producer.as_str(), release.as_ref().map_or(0, |it| it.number - 1))].into());
        let (feeds, traffic) =
            (survey.below(producer).await?, self.store.traffic(wave.since).await?);
        let mut stacks = Vec::<Stack>::new();
        for reached in feeds.below(&[producer]) {
            let consumer = survey.consumer(reached.consumer).ok_or(Refusal::NoSuchProducer)?;
            let waits_for = reached
                .after
                .iter()
                .map(|at| &stacks[*at])
                .filter(|it| !it.settled)
                .map(|it| it.consumer.clone())
                .collect();
            stacks.push(survey.stack(&wave, &traffic, consumer, reached, waits_for).await?);
        }
        stacks
            .sort_by(|one, other| (one.depth, &one.consumer).cmp(&(other.depth, &other.consumer)));
        let remit = session.remit_below(&active, producer);
        for Stack { consumer, waits_for, behind, .. } in &mut stacks {
            let consumers = waits_for.iter_mut().chain([consumer]);
            let consumers = consumers.filter(|name| !remit.has_consumer(name));
            let producers = behind.iter_mut().filter(|name| !remit.has_producer(name));
            consumers.chain(producers).for_each(|name| *name = ANOTHER_TEAMS.into());
        }
        Ok(Rollout {
            producer: producer.clone(),
            release: release.as_ref().map(|it| it.number),
            published_at: release.map(|it| it.published_at),
            settled: !held && stacks.iter().all(|stack| stack.settled),
            held,
            stacks,
        })
    }
}

impl<'a> Survey<'a> {
    async fn stack(
        &mut self,
        wave: &Wave<'a>,
        traffic: &Traffic,
        consumer: &'a Consumer,
        reached: Reached<'a>,
        waits_for: Vec<String>,
    ) -> Result<Stack, StoreError> {
        let mut stack = Stack {
            consumer: consumer.name.clone(),
            followed: !consumer.stacks_among(&self.active.producers).is_empty(),
            depth: reached.depth,
            failed: self.has_failed(consumer),
            waits_for,
            ..Stack::default()
        };
        let (mut is_affected, mut is_known_behind, mut is_unannounced, mut has_read_all) =
            (false, false, false, true);
        for producer in reached.producers {
            let pending = self.pending(wave, consumer, producer).await?;
            let (is_behind, pair) =
                (!pending.is_empty(), (producer.to_owned(), consumer.name.clone()));
            let names =
                if is_behind { pending } else { self.changed_by(wave, consumer, producer).await? };
            if names.is_empty() {
                continue;
            }
            is_affected = true;
            let reads = traffic.reads.get(&pair).into_iter().flatten();
            let read_at = reads
                .filter(|(only, _)| only.as_ref().is_none_or(|name| names.contains(name)))
                .map(|(_, at)| *at)
                .min();
            stack.read_at = stack.read_at.max(read_at);
            if let Link::Known(position) = &*self.link(consumer, producer).await? {
                is_known_behind |= is_behind;
                stack.evidence = stack.evidence.max(Some(position.evidence));
                stack.applied_at = stack.applied_at.max(position.applied.at);
            }
            if is_behind {
                has_read_all &= read_at.is_some();
                is_unannounced |= traffic.unannounced.contains(&pair);
                stack.behind.push(pair.0);
            }
        }
        stack.triggered_at = traffic.triggered.get(&consumer.name).copied().filter(|_| is_affected);
        let is_current = stack.behind.is_empty();
        stack.state = match is_current {
            true if is_affected => StackState::Applied,
            true if stack.waits_for.is_empty() => StackState::Unaffected,
            true => StackState::Waiting,
            false if has_read_all => StackState::Read,
            false if is_unannounced => StackState::Waiting,
            false if stack.triggered_at.is_some() => StackState::Triggered,
            false if is_known_behind => StackState::Waiting,
            false => StackState::Unknown,
        };
        if stack.state != StackState::Applied {
            (stack.evidence, stack.applied_at) = (None, None);
        }
        stack.failed &= !is_current;
        stack.settled =
            stack.waits_for.is_empty() && (is_current || (!stack.followed && !is_unannounced));
        Ok(stack)
    }
}
