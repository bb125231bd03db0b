//! Two releases side by side, or a release beside the state that is held.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use utoipa::ToSchema;

use super::Operator;
use super::lookups::LastRelease;
use crate::broker::refusal::{Doubt, Refusal};
use crate::guard::{Outputs, Reason, Shareable};
use crate::policy::Grant;
use crate::store::Previous;

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Diff {
    pub producer: String,
    /// Null before the first release.
    pub from: Option<u64>,
    /// Null for the state that is held.
    pub to: Option<u64>,
    pub hold: Option<String>,
    pub outputs: BTreeMap<String, OutputDiff>,
    /// What the later side withholds.
    pub withheld: BTreeMap<String, Reason>,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct OutputDiff {
    /// Null if the output was added.
    pub before: Option<TypedValue>,
    /// Null if the output was removed.
    pub after: Option<TypedValue>,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct TypedValue {
    #[schema(value_type = serde_json::Value)]
    pub value: Box<RawValue>,
    #[schema(value_type = serde_json::Value)]
    pub r#type: Box<RawValue>,
}

impl Operator<'_> {
    /// By default, what a hold keeps back; without one, what the last release changed.
    pub async fn diff(
        &self,
        producer: &str,
        from: Option<u64>,
        to: Option<u64>,
    ) -> Result<Diff, Refusal> {
        self.diff_of(&self.last_release(producer).await?, from, to).await
    }

    /// As [`Self::diff`], without another check of the source.
    pub async fn diff_of(
        &self,
        LastRelease { enrolled, head }: &LastRelease,
        from: Option<u64>,
        to: Option<u64>,
    ) -> Result<Diff, Refusal> {
        let producer = enrolled.policy.name.as_str();
        let hold = head.record.hold.as_ref().filter(|_| to.is_none());
        let (from, to, later) = match hold {
            Some(_) => {
                let held = enrolled
                    .tracked
                    .held_outputs()
                    .ok_or(Refusal::Unconfirmed(Doubt::unsettled()))?;
                (from.or(head.number()), None, held)
            }
            None => {
                let to = to.or(head.number()).ok_or(Refusal::NoSuchRelease)?;
                let outline = self.parts.store.release_outline(producer, to).await?;
                let is_oldest = outline.is_some_and(|found| found.previous == Previous::Forgotten);
                // With nothing left to compare it with, a release shows no differences.
                let previous = if is_oldest { Some(to) } else { to.checked_sub(1) };
                (from.or(previous), Some(to), self.outputs(producer, to).await?)
            }
        };
        let from = from.filter(|from| *from > 0);
        let earlier = match from {
            Some(from) => self.outputs(producer, from).await?,
            None => Outputs::default(),
        };
        let view = |outputs| Grant::everything().view(&enrolled.policy, outputs);
        let (before, after) = (view(&earlier), view(&later));
        let typed = |output: &&Shareable| TypedValue {
            value: output.value().to_owned(),
            r#type: output.ty().to_owned(),
        };
        let side_by_side = |name: &str| {
            let diff = OutputDiff {
                before: before.shared.get(name).map(typed),
                after: after.shared.get(name).map(typed),
            };
            (name.to_owned(), diff)
        };
        Ok(Diff {
            producer: producer.to_owned(),
            from,
            to,
            hold: hold.map(|hold| hold.id.clone()),
            outputs: after.changes_since(&before).names().map(side_by_side).collect(),
            withheld: after
                .withheld
                .iter()
                .map(|(name, reason)| ((*name).to_owned(), *reason))
                .collect(),
        })
    }

    async fn outputs(&self, producer: &str, release: u64) -> Result<Outputs, Refusal> {
        let release = self.parts.heads.release(producer, release).await?;
        Ok(release.ok_or(Refusal::NoSuchRelease)?.outputs)
    }
}
