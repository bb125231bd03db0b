//! Takes the plan that begins a preview, and those that consumers make with it.

use std::collections::{BTreeMap, BTreeSet};

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use utoipa::ToSchema;

use super::Previews;
use crate::auth::PreviewId;
use crate::broker::config::Session;
use crate::broker::producers::Enrolled;
use crate::broker::refusal::Refusal;
use crate::guard::{self, Mode, Outputs, Reason, Rules};
use crate::pattern::Patterns;
use crate::release::preview::{Preview, Stage, Summary};
use crate::state::plan::Counts;

const DEFAULT_LIFETIME_SECONDS: u32 = 24 * 3600;
const LONGEST_LIFETIME_SECONDS: u32 = 7 * DEFAULT_LIFETIME_SECONDS;
/// One more erases the oldest.
const MOST_FOR_A_PRODUCER: usize = 20;

/// What the guard needs to screen a producer's plan on the caller's machine.
#[derive(Default, Serialize, Deserialize, ToSchema)]
pub struct GuardRules {
    /// Null if the plan is of no producer, and its outputs are not wanted.
    pub producer: Option<String>,
    pub withhold: Vec<String>,
    pub trust: Vec<String>,
    pub strict: bool,
    /// What the server withholds already.
    pub withheld: BTreeMap<String, Reason>,
}

#[derive(Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Submission {
    /// The producer whose state the plan is of.
    pub stack: Option<String>,
    /// Null if planning failed.
    pub counts: Option<Counts>,
    pub outputs: Option<PlannedOutputs>,
    /// Whether the plan shows no sign of a preview.
    #[serde(default)]
    pub unmarked: bool,
    /// For a new preview. Default: a day. At most a week.
    pub lifetime_seconds: Option<u32>,
}

#[derive(Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct PlannedOutputs {
    /// As a state's `outputs`.
    #[schema(value_type = Object)]
    pub shared: Box<RawValue>,
    pub withheld: BTreeMap<String, Reason>,
    /// Those with a part that is known only after the apply.
    pub unknown: BTreeSet<String>,
}

#[derive(Serialize, Deserialize, ToSchema)]
#[schema(as = AcceptedPlan)]
pub struct Accepted {
    pub id: String,
    pub expires_at: Timestamp,
    pub changed: Vec<String>,
    pub unknown: BTreeSet<String>,
    pub withheld: BTreeMap<String, Reason>,
}

impl Previews {
    /// For a caller who is known to be the producer's pipeline or operator, or [`Self::stack_for`] it.
    pub fn rules(&self, producer: &str) -> GuardRules {
        let active = self.config.active();
        let Some(enrolled) = active.producers.get(producer) else { return GuardRules::default() };
        let rules = &enrolled.policy.rules;
        let texts =
            |patterns: &Patterns| patterns.iter().map(|it| it.as_str().to_owned()).collect();
        GuardRules {
            producer: Some(producer.to_owned()),
            withhold: texts(&rules.withhold),
            trust: texts(&rules.trust),
            strict: rules.mode == Mode::Strict,
            withheld: withheld(enrolled),
        }
    }

    /// The producer that a consumer's plan for a preview is of.
    pub fn stack_for(&self, session: &Session, named: Option<String>) -> Result<String, Refusal> {
        match session.caller.consumers.iter().any(|consumer| consumer.previews) {
            true => session.own_stack(named),
            false if session.caller.consumers.is_empty() => Err(Refusal::Forbidden),
            false => Err(Refusal::NoPreviews),
        }
    }

    /// For a caller who is known to be the producer's pipeline or operator.
    pub async fn begin(&self, producer: &str, plan: Submission) -> Result<Accepted, Refusal> {
        if plan.counts.is_none() || plan.outputs.is_none() {
            return Err(Refusal::BadPlan(
                "A preview begins with a plan that has not failed: give `counts` and `outputs`."
                    .into(),
            ));
        }
        let seconds =
            plan.lifetime_seconds.unwrap_or(DEFAULT_LIFETIME_SECONDS).min(LONGEST_LIFETIME_SECONDS);
        let (id, expires_at) =
            (PreviewId::random(), crate::time::now() + SignedDuration::from_secs(seconds.into()));
        for old in self.store.previews_of(producer).await?.iter().skip(MOST_FOR_A_PRODUCER - 1) {
            self.store.erase_preview(old).await?;
        }
        self.add(
            id,
            &Preview { id: id.to_string(), expires_at, stages: Vec::new() },
            &[""],
            producer,
            plan,
        )
        .await
    }

    pub async fn answer(
        &self,
        session: &Session,
        id: PreviewId,
        plan: Submission,
    ) -> Result<Accepted, Refusal> {
        // A failure needs no stack: it carries nothing further.
        let stack = match self.stack_for(session, plan.stack.clone()) {
            Err(Refusal::WhichStack) if plan.counts.is_none() => String::new(),
            stack => stack?,
        };
        let preview = self.load(id).await?;
        let below = self.rollouts.below(&session.active, preview.producer()).await?;
        let own = session
            .caller
            .consumers
            .iter()
            .filter(|it| it.previews && (stack.is_empty() || it.produces.matches(&stack)));
        let own = Vec::from_iter(
            own.map(|it| it.name.as_str())
                .filter(|name| below.iter().any(|it| it.consumer == *name)),
        );
        if own.is_empty() || stack == preview.producer() {
            return Err(Refusal::Forbidden);
        }
        let head = self.heads.head(&stack).unwrap_or_default();
        let has_record_of = |stage: &Stage| {
            stage.stack != stack
                && head
                    .record
                    .uptake
                    .applied
                    .get(&stage.stack)
                    .is_some_and(|it| !it.is_inferred && it.outputs.is_none())
        };
        if plan.unmarked
            && preview
                .stages
                .iter()
                .any(|stage| stage.summary.counts.is_some() && has_record_of(stage))
        {
            return Err(Refusal::BadPlan("The plan has not read the preview. Make it under `outcrop exec --preview ID`; no mirror has a preview.".into()));
        }
        self.add(id, &preview, &own, &stack, plan).await
    }

    async fn add(
        &self,
        id: PreviewId,
        preview: &Preview,
        consumers: &[&str],
        stack: &str,
        plan: Submission,
    ) -> Result<Accepted, Refusal> {
        let (active, mut outputs) = (self.config.active(), Outputs::default());
        let summary = match (active.producers.get(stack), plan.counts, plan.outputs) {
            (Some(producer), Some(counts), Some(planned)) => {
                outputs = read(&planned, producer)?;
                Summary::of(
                    &mut outputs,
                    planned.unknown,
                    counts,
                    &producer.tracked.head(),
                    &producer.policy.rules,
                )
            }
            (Some(_), Some(_), None) => {
                return Err(Refusal::BadPlan("The plan of a producer needs its `outputs`.".into()));
            }
            (_, counts, _) => Summary { counts, ..Summary::default() },
        };
        let mut stage = Stage {
            consumer: String::new(),
            stack: stack.to_owned(),
            made_at: crate::time::exact_now(),
            summary,
        };
        for consumer in consumers {
            stage.consumer = (*consumer).to_owned();
            self.store
                .save_stage(preview, &stage, &outputs)
                .await?
                .then_some(())
                .ok_or(Refusal::NoSuchPreview)?;
        }
        self.ask_those_due(&self.load(id).await?).await?;
        let Summary { changed, unknown, .. } = stage.summary;
        Ok(Accepted {
            id: preview.id.clone(),
            expires_at: preview.expires_at,
            changed: changed.into_keys().collect(),
            unknown,
            withheld: outputs.withheld().clone(),
        })
    }
}

/// What the server withholds already, of the release or of a state that is held.
fn withheld(Enrolled { policy, tracked, .. }: &Enrolled) -> BTreeMap<String, Reason> {
    let head = tracked.head();
    let mut withheld = tracked.held_outputs().unwrap_or_default().withheld().clone();
    let released = head.outputs().into_iter().flat_map(|it| it.withheld().keys());
    let names = released.chain(head.record.withdrawn.keys());
    withheld.extend(names.filter_map(|it| Some((it.clone(), head.forbids(&policy.rules, it)?))));
    withheld
}

/// The caller's guard has seen the whole plan. This one, with only the outputs, would judge worse.
fn read(planned: &PlannedOutputs, producer: &Enrolled) -> Result<Outputs, Refusal> {
    let state = format!(r#"{{"version":4,"outputs":{}}}"#, planned.shared);
    let screened = guard::screen(
        state.as_bytes(),
        u64::MAX,
        &Rules { mode: Mode::Report, ..Rules::default() },
        &Default::default(),
    );
    let mut outputs = screened
        .map_err(|error| Refusal::BadPlan(format!("`outputs` cannot be read: {error}")))?
        .outputs;
    planned.withheld.iter().for_each(|(name, reason)| outputs.note_withheld(name, *reason));
    withheld(producer).iter().for_each(|(name, reason)| _ = outputs.withhold(name, *reason));
    Ok(outputs)
}
