//! How far a change has come through the estate. All of it follows from the heads and the reports of plans,
//! so this part keeps nothing that a restart could lose.

mod lateness;
mod order;
mod progress;
mod survey;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use moka::future::Cache;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

pub use lateness::LeftBehind;
pub use order::Unsettled;
pub use progress::{Rollout, Stack, StackState};
pub use survey::{Evidence, Link};

use self::survey::Survey;
use super::base::Base;
use super::config::{Active, Config, Session};
use super::events::EventLog;
use super::producers::{Enrolled, Heads};
use super::refusal::Refusal;
use super::wakeups::Wakeups;
use crate::analysis::wave::Reached;
use crate::policy::{Consumer, Grant, Remit};
use crate::release::Head;
use crate::store::{PlanReport, Store, StoreError};

/// Counted in names.
const REMEMBERED_CHANGES: u64 = 200_000;

/// The outputs that differ between two releases, and when the later one came.
pub struct Step {
    pub names: Vec<String>,
    pub at: jiff::Timestamp,
}

/// A consumer's word that its plan had nothing to apply.
#[derive(Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct QuietPlan {
    /// The producer whose state the plan is of. It is needed if the consumer `produces` several.
    pub stack: Option<String>,
    /// What the plan read, by producer. With none, the consumer's last reads are taken.
    pub releases: BTreeMap<String, u64>,
}

impl Session {
    /// Whose names the caller may learn among the stacks below a producer. Its own pipeline learns all.
    pub(super) fn remit_below(&self, active: &Active, producer: &str) -> Remit {
        match active.producers.get(producer) {
            Some(it) if it.policy.is_written_by(&self.caller.principal) => Remit::everything(),
            _ => self.caller.remit.clone(),
        }
    }

    /// The producer whose state a caller's plan is of. Empty if its consumers write none.
    pub(super) fn own_stack(&self, named: Option<String>) -> Result<String, Refusal> {
        let consumers = &self.caller.consumers;
        let own = BTreeSet::from_iter(
            consumers.iter().flat_map(|it| it.stacks_among(&self.active.producers)),
        );
        match named {
            Some(stack) if own.contains(&*stack) => Ok(stack),
            // One that is not discovered yet, or the consumer's own name.
            Some(name)
                if consumers.iter().any(|it| {
                    it.produces.matches(&name) || (own.is_empty() && it.name == name)
                }) =>
            {
                Ok(String::new())
            }
            Some(_) => Err(Refusal::Forbidden),
            None if own.len() > 1 => Err(Refusal::WhichStack),
            None => Ok(own.first().copied().unwrap_or_default().to_owned()),
        }
    }
}

pub struct Rollouts {
    config: Arc<Config>,
    heads: Arc<Heads>,
    store: Arc<Store>,
    events: Arc<EventLog>,
    wakeups: Arc<Wakeups>,
    poll_interval: Duration,
    /// By producer, head and the two releases.
    steps: Cache<(String, u64, u64, u64), Option<Arc<Step>>>,
}

impl Rollouts {
    pub(super) fn new(base: &Base, config: Arc<Config>, heads: Arc<Heads>) -> Arc<Self> {
        let weight = |_: &_, step: &Option<Arc<Step>>| {
            step.as_ref().map_or(0, |it| it.names.len() as u32) + 4
        };
        Arc::new(Self {
            config,
            heads,
            store: base.store.clone(),
            events: base.events.clone(),
            wakeups: base.wakeups.clone(),
            poll_interval: base.poll_interval,
            steps: Cache::builder().weigher(weight).max_capacity(REMEMBERED_CHANGES).build(),
        })
    }

    pub async fn report(
        &self,
        session: &Session,
        QuietPlan { stack, releases }: QuietPlan,
    ) -> Result<(), Refusal> {
        let (active, consumers, at) =
            (&session.active, &session.caller.consumers, crate::time::now());
        if consumers.is_empty()
            || releases.keys().any(|producer| session.caller.grant(producer).is_none())
        {
            return Err(Refusal::Forbidden);
        }
        let stack = session.own_stack(stack)?;
        for (producer, release) in &releases {
            let Enrolled { tracked, .. } =
                &**active.producers.get(producer).ok_or(Refusal::NoSuchProducer)?;
            self.heads.catch_up(tracked).await?;
            if !(1..=tracked.head().number().unwrap_or(0)).contains(release) {
                return Err(Refusal::NoSuchRelease);
            }
        }
        for consumer in
            consumers.iter().filter(|it| stack.is_empty() || it.produces.matches(&stack))
        {
            let is_inferred = releases.is_empty();
            let read = if is_inferred {
                self.store.read_by(&consumer.name, at).await?
            } else {
                Vec::from_iter(releases.clone())
            };
            let report = |(producer, release)| PlanReport {
                consumer: consumer.name.clone(),
                stack: stack.clone(),
                producer,
                release,
                is_inferred,
                at,
            };
            self.store.note_plans(&Vec::from_iter(read.into_iter().map(report))).await?;
            self.wakeups.wake_triggers_on_any_replica(&consumer.name);
        }
        Ok(())
    }

    /// Every consumer that a change of this producer may reach, each after those that feed it.
    pub(super) async fn below<'a>(
        &'a self,
        active: &'a Active,
        producer: &'a str,
    ) -> Result<Vec<Reached<'a>>, StoreError> {
        Ok(Survey::wide(self, active).await?.below(producer).await?.below(&[producer]))
    }

    pub(super) async fn link<'a>(
        &'a self,
        active: &'a Active,
        consumer: &'a Consumer,
        producer: &'a str,
    ) -> Result<Arc<Link>, StoreError> {
        Survey::new(self, active).link(consumer, producer).await
    }

    /// `None` if either release is no longer kept. `from` is zero before the first.
    pub(super) async fn step(
        &self,
        producer: &Enrolled,
        head: &Head,
        from: u64,
        to: u64,
    ) -> Result<Option<Arc<Step>>, StoreError> {
        let name = &producer.policy.name;
        let key = (name.clone(), head.counter, from, to);
        if let Some(known) = self.steps.get(&key).await {
            return Ok(known);
        }
        let load = async |number| match &head.release {
            Some(newest) if newest.number == number => Ok::<_, StoreError>(Some(newest.clone())),
            _ if number == 0 => Ok(None),
            _ => Ok(self.heads.release(name, number).await?.map(Arc::new)),
        };
        let (earlier, later) = (load(from).await?, load(to).await?);
        let step = later.filter(|_| earlier.is_some() || from == 0).map(|later| {
            let view = |outputs| Grant::everything().view(&producer.policy, outputs);
            let before = earlier.as_ref().map(|release| view(&release.outputs)).unwrap_or_default();
            let names =
                view(&later.outputs).changes_since(&before).names().map(str::to_owned).collect();
            Arc::new(Step { names, at: later.published_at })
        });
        self.steps.insert(key, step.clone()).await;
        Ok(step)
    }
}
