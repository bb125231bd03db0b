//! `outcrop impact`.

use std::path::PathBuf;

use clap::Args;
use reqwest::Method;

use super::client::Client;
use super::preview_effects::PreviewEffects;
use super::style::Style;
use super::{Outcome, output, plan_file};
use crate::analysis::impact::{ConsumerImpact, Effect, OutputImpact, Verdict};
use crate::api::impact::PlanSummary;
use crate::broker::Freshness;
use crate::broker::reads::Assessment;

#[derive(Args)]
pub struct Impact {
    #[arg(required_unless_present = "preview")]
    producer: Option<String>,
    /// What `terraform show -json PLAN` prints, or - for standard input. No value is sent or shown
    #[arg(value_name = "PLAN.json", required_unless_present = "preview")]
    plan: Option<PathBuf>,
    #[command(flatten)]
    effects: PreviewEffects,
    /// Print Markdown, for a pull request
    #[arg(long, env = "OUTCROP_MARKDOWN", conflicts_with = "json")]
    markdown: bool,
    #[command(flatten)]
    client: Client,
}

impl Impact {
    pub async fn run(self) -> Outcome {
        let style = Style::of(self.markdown);
        let (producer, plan) =
            match (self.producer.as_ref().zip(self.plan.as_ref()), self.effects.preview) {
                (Some(given), None) => given,
                (None, Some(id)) => return self.effects.show(id, &self.client, style).await,
                _ => anyhow::bail!("give a producer and its plan, or else --preview"),
            };
        let summary = PlanSummary { outputs: plan_file::read(plan)?.outputs() };
        let request = self.client.request(Method::POST, &["producers", producer, "impact"])?;
        output::checking(producer);
        let reply = self.client.send(request.json(&summary)).await?;
        self.client.print(&reply, |assessment| style.describe(&assessment))?;
        output::status(reply.parse::<Assessment>()?.impact.count(Verdict::Breaks) == 0)
    }
}

impl Style {
    fn describe(self, Assessment { producer, release, freshness, impact }: &Assessment) -> String {
        let [breaks, may_break, replans] = [Verdict::Breaks, Verdict::MayBreak, Verdict::Replans];
        let basis = release.map_or(", which has no release yet".to_owned(), |release| {
            format!(", against release {release}")
        });
        let outcome = match impact.consumers.is_empty() {
            true => "No consumer is affected.".to_owned(),
            false => format!(
                "Consumers: {} would break, {} may break, {} would only re-plan.",
                impact.count(breaks),
                impact.count(may_break),
                impact.count(replans)
            ),
        };
        let mut parts = vec![format!("The plan of {}{basis}. {outcome}", self.name(producer))];
        if *freshness != Freshness::Current {
            parts.push(
                "Warning: the producer is held or being applied, so changes that are in its state \
                 and not in this release may be missing here."
                    .to_owned(),
            );
        }
        if !impact.unplanned.is_empty() {
            parts.push(format!(
                "Warning: the plan knows nothing of the released {}. Is it a current plan of this \
                 producer?",
                self.names(&impact.unplanned)
            ));
        }
        for (verdict, title) in [
            (breaks, "Would break (granted by name)"),
            (may_break, "May break (granted by pattern)"),
            (replans, "Would re-plan"),
        ] {
            let consumers = impact.consumers.iter().filter(|consumer| consumer.verdict == verdict);
            parts.extend(self.section(title, consumers.map(|consumer| self.consumer(consumer))));
        }
        let outputs = impact.outputs.iter();
        let outputs =
            outputs.map(|(name, output)| format!("{}: {}", self.name(name), what(output)));
        parts.extend(self.section("Outputs", outputs));
        parts.join("\n\n") + "\n"
    }

    fn consumer(
        self,
        ConsumerImpact { name, verdict, outputs, triggers }: &ConsumerImpact,
    ) -> String {
        let causes = outputs.iter().filter(|(_, each)| *each == verdict).map(|(name, _)| name);
        let fires = match triggers.is_empty() {
            true => "no trigger fires".to_owned(),
            false => format!("fires {}", self.names(triggers)),
        };
        format!("{}: {} ({fires})", self.name(name), self.names(causes))
    }
}

fn what(OutputImpact { effect, kind, planned_kinds, known_after_apply }: &OutputImpact) -> String {
    let effect = match effect {
        Effect::Added => "added".to_owned(),
        Effect::Changed => "changed".to_owned(),
        Effect::Removed => return "removed".to_owned(),
        Effect::TurnedSensitive => return "turned sensitive".to_owned(),
        Effect::AddedWithheld => return "added, but sensitive or withheld".to_owned(),
        Effect::TypeChanged => format!(
            "changed from {} to {}",
            kind.map(|kind| kind.to_string()).unwrap_or_default(),
            planned_kinds.iter().map(ToString::to_string).collect::<Vec<_>>().join(" or ")
        ),
    };
    match (known_after_apply, planned_kinds.len()) {
        (false, _) => effect,
        (true, 1) => format!("{effect} (value known after apply)"),
        (true, _) => format!("{effect} (value and type known after apply)"),
    }
}
