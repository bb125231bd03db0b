//! What a preview does to each stack below it, and whose turn it is to plan.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::Previews;
use crate::analysis::wave::Reached;
use crate::auth::PreviewId;
use crate::broker::config::{Active, Session};
use crate::broker::refusal::Refusal;
use crate::policy::{ANOTHER_TEAMS, Consumer, Grant, Trigger};
use crate::release::preview::Preview;
use crate::release::{Changes, Head};
use crate::state::plan::Counts;
use crate::trigger::{Message, Subject};

#[derive(Serialize, Deserialize, ToSchema)]
#[schema(as = PreviewEffects)]
pub struct Effects {
    pub id: String,
    pub producer: String,
    pub expires_at: Timestamp,
    /// Whether no more answers are to be expected.
    pub complete: bool,
    /// The producer's outputs that are known only after its apply.
    pub unknown: Vec<String>,
    /// Each after those that feed it.
    pub stacks: Vec<StackEffect>,
}

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
#[schema(as = PreviewOutcome)]
pub enum Outcome {
    /// A stack above it has yet to answer.
    Waiting,
    /// It is its turn.
    Unanswered,
    Planned,
    Failed,
    /// It is affected, and lacks `previews: true`.
    OptedOut,
    /// A stack above it has failed or opted out.
    Unknown,
    #[default]
    Unaffected,
}

#[derive(Default, Serialize, Deserialize, ToSchema)]
pub struct StackEffect {
    pub consumer: String,
    pub depth: usize,
    pub state: Outcome,
    pub counts: Option<Counts>,
    /// The outputs that it is granted and that would change, by producer.
    pub changed: BTreeMap<String, Vec<String>>,
    /// How those that it is granted by name could break it.
    pub breaks: Vec<String>,
    /// The same for those that only a pattern grants.
    pub may_break: Vec<String>,
    /// When the newest of the plans that change them came.
    #[serde(skip)]
    inputs_at: Option<Timestamp>,
}

impl Previews {
    /// The producer that it began with, whose pipeline and operators may see [`Self::effects`].
    pub async fn producer_of(
        &self,
        session: &Session,
        id: Option<PreviewId>,
    ) -> Result<String, Refusal> {
        if session.caller.consumers.is_empty()
            && !session.is_operator()
            && !session.active.policy.is_pipeline(&session.caller.principal)
        {
            return Err(Refusal::Forbidden);
        }
        Ok(self.load(id.ok_or(Refusal::NoSuchPreview)?).await?.producer().to_owned())
    }

    pub async fn effects(
        &self,
        session: &Session,
        id: Option<PreviewId>,
    ) -> Result<Effects, Refusal> {
        let preview = self.load(id.ok_or(Refusal::NoSuchPreview)?).await?;
        let (active, producer) = (self.config.active(), preview.producer().to_owned());
        let mut stacks = self.stacks(&active, &preview).await?;
        stacks
            .sort_by(|one, other| (one.depth, &one.consumer).cmp(&(other.depth, &other.consumer)));
        let remit = session.remit_below(&active, &producer);
        for other in stacks.iter_mut().filter(|it| !remit.has_consumer(&it.consumer)) {
            *other = StackEffect {
                consumer: ANOTHER_TEAMS.into(),
                depth: other.depth,
                state: other.state,
                counts: other.counts,
                ..StackEffect::default()
            };
        }
        Ok(Effects {
            complete: !stacks
                .iter()
                .any(|it| matches!(it.state, Outcome::Waiting | Outcome::Unanswered)),
            unknown: preview
                .stage_of(&producer)
                .into_iter()
                .flat_map(|it| it.summary.unknown.clone())
                .collect(),
            id: preview.id,
            expires_at: preview.expires_at,
            producer,
            stacks,
        })
    }

    async fn stacks(
        &self,
        active: &Active,
        preview: &Preview,
    ) -> Result<Vec<StackEffect>, Refusal> {
        let mut stacks = Vec::<StackEffect>::new();
        for reached in self.rollouts.below(active, preview.producer()).await? {
            let consumer =
                active.policy.consumers.get(reached.consumer).ok_or(Refusal::NoSuchProducer)?;
            let above = Vec::from_iter(reached.after.iter().map(|at| stacks[*at].state));
            stacks.push(effect(active, preview, consumer, &reached, &above));
        }
        Ok(stacks)
    }

    /// A message's id follows from what it is about, so no replica or retry sends one twice.
    pub(super) async fn ask_those_due(&self, preview: &Preview) -> Result<(), Refusal> {
        let active = self.config.active();
        let due = Vec::from_iter(
            self.stacks(&active, preview)
                .await?
                .into_iter()
                .filter(|it| it.state == Outcome::Unanswered),
        );
        let mut writes = self.store.trigger_writes().await?;
        for StackEffect { consumer, changed, inputs_at, .. } in &due {
            for trigger in active
                .policy
                .consumers
                .get(consumer)
                .into_iter()
                .flat_map(|it| &it.triggers)
                .filter(|it| it.previews)
            {
                let Some((producer, outputs)) = cause(trigger, changed) else { continue };
                let subject = Subject::Preview {
                    preview: preview.id.clone(),
                    producer: producer.clone(),
                    outputs: outputs.clone(),
                };
                let seed = format!("{} {consumer} {} {inputs_at:?}", preview.id, trigger.name);
                let message = Message::new(consumer, &trigger.name, subject);
                writes.enqueue(&Message { id: Message::id_from(&seed), ..message }).await?;
            }
        }
        writes.commit().await?;
        due.iter().for_each(|stack| self.wakeups.wake_triggers_on_any_replica(&stack.consumer));
        Ok(())
    }
}

/// `above` is what has become of the stacks that feed it.
fn effect(
    active: &Active,
    preview: &Preview,
    consumer: &Consumer,
    reached: &Reached,
    above: &[Outcome],
) -> StackEffect {
    let mut effect = StackEffect {
        consumer: consumer.name.clone(),
        depth: reached.depth,
        ..StackEffect::default()
    };
    for producer in &reached.producers {
        let Some((stage, grant)) = preview.stage_of(producer).zip(Grant::of([consumer], producer))
        else {
            continue;
        };
        for (name, breakage) in stage.summary.changed.iter().filter(|(name, _)| grant.covers(name))
        {
            effect.changed.entry((*producer).to_owned()).or_default().push(name.clone());
            // On a cycle, what its own answer has led to must not ask it again.
            if stage.consumer.is_empty() || !reached.feeds_back.contains(producer) {
                effect.inputs_at = effect.inputs_at.max(Some(stage.made_at));
            }
            let list = if grant.names_literally(name) {
                &mut effect.breaks
            } else {
                &mut effect.may_break
            };
            list.extend(breakage.as_ref().map(|how| format!("{name} of {producer} {how}")));
        }
    }
    let answers = Vec::from_iter(
        preview
            .stages
            .iter()
            .filter(|it| it.consumer == consumer.name && Some(it.made_at) > effect.inputs_at),
    );
    let mut concerned = consumer.stacks_among(&active.producers);
    concerned.retain(|stack| {
        active
            .producers
            .get(*stack)
            .is_some_and(|it| may_use(&it.tracked.head(), effect.changed.keys()))
    });
    let has_answered = !answers.is_empty()
        && concerned.iter().all(|stack| answers.iter().any(|it| it.stack == *stack));
    // A failure that names no stack stands until each has answered, and one of them since.
    let last_success = answers
        .iter()
        .filter(|it| has_answered && it.summary.counts.is_some())
        .map(|it| it.made_at)
        .max();
    let has_failed = answers.iter().any(|it| {
        it.summary.counts.is_none() && (!it.stack.is_empty() || Some(it.made_at) > last_success)
    });
    // With `on`, a consumer says which changes need no plan.
    let mut asking = consumer.triggers.iter().filter(|it| it.previews).peekable();
    let needs_plan = !effect.changed.is_empty()
        && (asking.peek().is_none() || asking.any(|it| cause(it, &effect.changed).is_some()));
    let sum = |one: Counts, other: Counts| Counts {
        create: one.create.saturating_add(other.create),
        change: one.change.saturating_add(other.change),
        replace: one.replace.saturating_add(other.replace),
        destroy: one.destroy.saturating_add(other.destroy),
    };
    effect.counts = answers.iter().filter_map(|it| it.summary.counts).reduce(sum);
    let is_above = |states: &[Outcome]| above.iter().any(|state| states.contains(state));
    effect.state = match needs_plan {
        _ if has_failed => Outcome::Failed,
        true if !consumer.previews => Outcome::OptedOut,
        _ if is_above(&[Outcome::Waiting, Outcome::Unanswered]) => Outcome::Waiting,
        _ if has_answered => Outcome::Planned,
        true => Outcome::Unanswered,
        false if is_above(&[Outcome::Failed, Outcome::OptedOut, Outcome::Unknown]) => {
            Outcome::Unknown
        }
        false => Outcome::Unaffected,
    };
    effect
}

/// The first producer that the trigger fires for, with its outputs.
fn cause<'a>(
    trigger: &Trigger,
    changed: &'a BTreeMap<String, Vec<String>>,
) -> Option<(&'a String, &'a Vec<String>)> {
    changed.iter().find(|(producer, names)| {
        trigger.fires_on(producer, &Changes { changed: (*names).clone(), ..Changes::default() })
    })
}

fn may_use<'a>(stack: &Head, mut producers: impl Iterator<Item = &'a String>) -> bool {
    let uptake = &stack.record.uptake;
    !stack.has_no_state()
        && (!uptake.has_records()
            || producers.any(|name| uptake.applied.get(name).is_some_and(|it| !it.is_inferred)))
}
