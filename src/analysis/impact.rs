//! What a producer's plan would do to its consumers.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::guard::{Outputs, Reason};
use crate::policy::{Consumer, Grant, Policy, Producer, View};
use crate::state::plan::{Action, PlannedOutput, TypeKind};

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Impact {
    /// The outputs that would differ from the release.
    pub outputs: BTreeMap<String, OutputImpact>,
    /// Released outputs that the plan has neither before nor after. They count as removed.
    pub unplanned: Vec<String>,
    /// The worst off first.
    pub consumers: Vec<ConsumerImpact>,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct OutputImpact {
    pub effect: Effect,
    /// In the release.
    pub kind: Option<TypeKind>,
    /// One of these. Empty if the plan does not say.
    pub planned_kinds: Vec<TypeKind>,
    pub known_after_apply: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
#[schema(as = ImpactEffect)]
pub enum Effect {
    Added,
    Changed,
    Removed,
    TypeChanged,
    TurnedSensitive,
    /// New and not shareable, which makes the view of whoever is granted it by name incomplete.
    AddedWithheld,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct ConsumerImpact {
    pub name: String,
    /// The worst of those of its outputs.
    pub verdict: Verdict,
    pub outputs: BTreeMap<String, Verdict>,
    /// Those that would fire. A withdrawal alone fires none.
    pub triggers: Vec<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
#[schema(as = ImpactVerdict)]
pub enum Verdict {
    /// It is granted the output by name.
    Breaks,
    /// Only a pattern grants it the output.
    MayBreak,
    Replans,
}

impl Impact {
    /// Compares with the release and not with the plan's own "before": consumers have the release.
    pub fn of(
        policy: &Policy,
        producer: &Producer,
        released: Option<&Outputs>,
        planned: &BTreeMap<String, PlannedOutput>,
    ) -> Self {
        let view = released.map(|outputs| Grant::everything().view(producer, outputs));
        let view = view.unwrap_or_default();
        let unplanned = view.names().into_iter().filter(|name| !planned.contains_key(*name));
        let unplanned: Vec<_> = unplanned.map(str::to_owned).collect();
        let gone = PlannedOutput { action: Action::Delete, ..PlannedOutput::default() };
        let outputs = (planned.iter().chain(unplanned.iter().map(|name| (name, &gone))))
            .filter_map(|(name, plan)| {
                Some((name.clone(), impact_on_output(producer, &view, name, plan)?))
            })
            .collect();
        let consumers = policy.consumers.values();
        let mut consumers: Vec<_> = consumers
            .filter_map(|consumer| impact_on_consumer(consumer, &producer.name, &outputs))
            .collect();
        consumers.sort_by_key(|consumer| consumer.verdict);
        Self { outputs, unplanned, consumers }
    }

    pub fn count(&self, verdict: Verdict) -> usize {
        self.consumers.iter().filter(|consumer| consumer.verdict == verdict).count()
    }
}

fn impact_on_output(
    producer: &Producer,
    view: &View,
    name: &str,
    plan: &PlannedOutput,
) -> Option<OutputImpact> {
    let released = view.shared.get(name);
    let kind = released.and_then(|output| TypeKind::named(output.kind_of_type()?));
    let is_other_kind = |kind| !plan.kinds.is_empty() && !plan.kinds.contains(&kind);
    let is_withheld = plan.sensitive || producer.rules.withhold.matches(name);
    let effect = match (released, view.withheld.get(name), plan.action) {
        (Some(_), _, Action::Delete) => Effect::Removed,
        (Some(_), _, _) if plan.sensitive => Effect::TurnedSensitive,
        (Some(_), _, _) if kind.is_some_and(is_other_kind) => Effect::TypeChanged,
        (Some(_), _, Action::NoOp) | (None, _, Action::Delete) => return None,
        (Some(_), _, _) => Effect::Changed,
        (None, None, _) if is_withheld => Effect::AddedWithheld,
        (None, Some(_), _) if is_withheld => return None,
        (None, Some(Reason::SuspectedSecret), Action::NoOp) => return None,
        (None, _, _) => Effect::Added,
    };
    let (planned_kinds, known_after_apply) = (plan.kinds.clone(), plan.known_after_apply);
    Some(OutputImpact { effect, kind, planned_kinds, known_after_apply })
}

fn impact_on_consumer(
    consumer: &Consumer,
    producer: &str,
    changed: &BTreeMap<String, OutputImpact>,
) -> Option<ConsumerImpact> {
    let grant = Grant::of([consumer], producer)?;
    let (mut outputs, mut fires) = (BTreeMap::new(), false);
    for (name, OutputImpact { effect, .. }) in changed.iter().filter(|(name, _)| grant.covers(name))
    {
        let verdict = match effect {
            Effect::Added | Effect::Changed => Verdict::Replans,
            _ if grant.names_literally(name) => Verdict::Breaks,
            Effect::AddedWithheld => continue,
            _ => Verdict::MayBreak,
        };
        fires |= !matches!(effect, Effect::TurnedSensitive | Effect::AddedWithheld);
        outputs.insert(name.clone(), verdict);
    }
    let triggers = consumer.triggers.iter().filter(|_| fires);
    Some(ConsumerImpact {
        name: consumer.name.clone(),
        verdict: *outputs.values().min()?,
        outputs,
        triggers: triggers.map(|trigger| trigger.name.clone()).collect(),
    })
}
