//! `outcrop preview`. The plan is screened here, and only what passes is sent.

use std::path::Path;
use std::time::Duration;

use anyhow::{bail, ensure};
use clap::Args;
use reqwest::Method;

use super::client::Client;
use super::{Outcome, output, plan_file};
use crate::api::previews::MAX_BODY_BYTES;
use crate::auth::PreviewId;
use crate::broker::previews::{Accepted, GuardRules, PlannedOutputs, Submission};
use crate::guard::{self, Mode, Rules};
use crate::state::plan::{Plan, PlanError};

#[derive(Args)]
#[command(
    override_usage = "outcrop preview PRODUCER PLAN.json\n       outcrop preview [PRODUCER] PLAN.json --of ID\n       outcrop preview [PRODUCER] --failed --of ID"
)]
pub struct Preview {
    /// The producer that the plan is of, and what `terraform show -json PLAN` prints, or - for standard input
    #[arg(value_name = "PRODUCER PLAN.json", num_args = 0..=2)]
    arguments: Vec<String>,
    /// Report a consumer's plan, which was made under `exec --preview ID`
    #[arg(long, env = "OUTCROP_OF", value_name = "ID")]
    of: Option<PreviewId>,
    /// Report that there is no plan, because planning failed
    #[arg(long, env = "OUTCROP_FAILED", requires = "of")]
    failed: bool,
    /// How long a new preview lasts, up to 7d. Default: 1d
    #[arg(long, env = "OUTCROP_LIFETIME", value_name = "DURATION", value_parser = crate::time::parse_duration, conflicts_with = "of")]
    lifetime: Option<Duration>,
    #[command(flatten)]
    client: Client,
}

impl Preview {
    pub async fn run(self) -> Outcome {
        let (stack, path) = match (&self.arguments[..], self.failed) {
            ([stack, path], false) => (Some(stack), Some(path)),
            ([path], false) if self.of.is_some() => (None, Some(path)),
            ([] | [_], true) => (self.arguments.first(), None),
            _ => bail!(
                "give the producer and the plan, as in: terraform show -json tfplan | outcrop preview network -"
            ),
        };
        let plan = match path.map(|path| plan_file::read(Path::new(path))).transpose() {
            Err(error)
                if self.of.is_some() && error.downcast_ref() == Some(&PlanError::Errored) =>
            {
                None
            }
            plan => plan?,
        };
        let (producer, id) = (stack.map_or("", String::as_str), self.of.map(|id| id.to_string()));
        let (rules, destination) = match &id {
            Some(id) => (
                self.client.request(Method::GET, &["guard"])?.query(&[("stack", stack)]),
                ["previews", id, "plans"],
            ),
            None => (
                self.client.request(Method::GET, &["producers", producer, "guard"])?,
                ["producers", producer, "previews"],
            ),
        };
        let outputs = match &plan {
            Some(plan) => screened(plan, self.client.send(rules).await?.parse()?)?,
            None => None,
        };
        let lifetime_seconds = self.lifetime.map(|it| it.as_secs().max(1) as u32);
        let body = serde_json::to_vec(&Submission {
            stack: stack.cloned(),
            counts: plan.as_ref().map(Plan::counts),
            outputs,
            lifetime_seconds,
            unmarked: plan.is_some_and(|plan| !plan.is_from_a_preview()),
        })?;
        ensure!(
            body.len() <= MAX_BODY_BYTES,
            "the plan's shareable outputs are over a preview's limit of 1 MiB"
        );
        let request = self.client.request(Method::POST, &destination)?;
        let request = request.header("content-type", "application/json").body(body);
        let reply = self.client.send(request).await?;
        // Standard output has only the id, for a script to take.
        self.client.print(&reply, |Accepted { id, changed, unknown, withheld, .. }| {
            let withheld = withheld
                .iter()
                .map(|(name, reason)| format!("{name} ({})", reason.as_str()))
                .collect();
            for (title, names) in [
                ("changed", changed),
                ("known only after the apply", Vec::from_iter(unknown)),
                ("withheld", withheld),
            ] {
                if !names.is_empty() {
                    output::warn(&format!("{title}: {}", names.join(", ")));
                }
            }
            id + "\n"
        })
    }
}

/// `leak_guard: report` counts as `standard`: nobody has reviewed this change yet.
fn screened(
    plan: &Plan,
    GuardRules { producer, withhold, trust, strict, withheld }: GuardRules,
) -> anyhow::Result<Option<PlannedOutputs>> {
    if producer.is_none() {
        return Ok(None);
    }
    let [withhold, trust] =
        [withhold, trust].map(|patterns| patterns.iter().map(String::as_str).collect());
    let mode = if strict { Mode::Strict } else { Mode::Standard };
    let mut outputs = guard::screen_plan(plan, &Rules { withhold, trust, mode })?.outputs;
    withheld.iter().for_each(|(name, reason)| _ = outputs.withhold(name, *reason));
    Ok(Some(PlannedOutputs {
        shared: serde_json::value::to_raw_value(outputs.shared())?,
        withheld: outputs.withheld().clone(),
        unknown: plan
            .outputs()
            .into_iter()
            .filter(|(_, it)| it.known_after_apply)
            .map(|(name, _)| name)
            .collect(),
    }))
}
