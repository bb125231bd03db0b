//! `outcrop impact --preview`.

use std::time::{Duration, Instant};

use clap::Args;
use reqwest::Method;

use super::client::{Client, is_passing};
use super::style::Style;
use super::{Outcome, output};
use crate::auth::PreviewId;
use crate::broker::previews::{self, Effects, StackEffect};

const PAUSE: Duration = Duration::from_secs(1);

#[derive(Args)]
pub struct PreviewEffects {
    /// Show what a preview does to every stack below it, in place of a plan
    #[arg(long, env = "OUTCROP_PREVIEW", value_name = "ID")]
    pub preview: Option<PreviewId>,
    /// Wait until every stack has answered, or the time has run out
    #[arg(long, env = "OUTCROP_WAIT")]
    wait: bool,
    /// How long to wait
    #[arg(long, env = "OUTCROP_TIMEOUT", value_name = "DURATION", default_value = "15m", value_parser = crate::time::parse_duration)]
    timeout: Duration,
    /// Also exit with status 1 if a plan destroys or replaces a resource
    #[arg(long, env = "OUTCROP_FAIL_ON_DESTROY")]
    fail_on_destroy: bool,
}

impl PreviewEffects {
    pub async fn show(&self, id: PreviewId, client: &Client, style: Style) -> Outcome {
        let began = Instant::now();
        let reply = loop {
            let is_last = !self.wait || began.elapsed() >= self.timeout;
            // Waiting would not bring a token that is missing.
            let request = client.request(Method::GET, &["previews", &id.to_string()])?;
            match client.send(request).await {
                Ok(reply) if is_last || reply.parse::<Effects>()?.complete => break reply,
                Err(error) if is_last || !is_passing(&error) => return Err(error),
                _ => tokio::time::sleep(PAUSE).await,
            }
        };
        client.print(&reply, |effects| describe(&effects, style))?;
        let is_finding = |stack: &StackEffect| match stack.state {
            previews::Outcome::Failed => true,
            // A plan knows better than a type whether something breaks.
            previews::Outcome::Planned => self.fail_on_destroy && destroys(stack),
            _ => !stack.breaks.is_empty(),
        };
        output::status(!reply.parse::<Effects>()?.stacks.iter().any(is_finding))
    }
}

fn destroys(stack: &StackEffect) -> bool {
    stack.counts.is_some_and(|counts| counts.replace > 0 || counts.destroy > 0)
}

fn describe(Effects { producer, stacks, unknown, .. }: &Effects, style: Style) -> String {
    use previews::Outcome::*;
    let row = |stack: &StackEffect| {
        let result = match stack.state {
            Waiting => "not answered: waits for upstream",
            Unanswered => "not answered",
            Planned => "planned",
            Failed => "FAILED",
            OptedOut => "takes no part",
            Unknown => "unknown: no plan above it",
            Unaffected => "unaffected",
        };
        let [create, change, replace, destroy] =
            stack.counts.map_or([(); 4].map(|()| "-".into()), |it| {
                [it.create, it.change, it.replace, it.destroy].map(|count| count.to_string())
            });
        let changed = stack.changed.iter().flat_map(|(producer, names)| {
            names.iter().map(move |name| format!("{producer}.{name}"))
        });
        let breaks = Vec::from_iter(stack.breaks.iter().chain(&stack.may_break).cloned());
        let why = if breaks.is_empty() { changed.collect() } else { breaks };
        [
            style.name(&stack.consumer),
            stack.depth.to_string(),
            result.into(),
            create,
            change,
            replace,
            destroy,
            style.names(why),
        ]
    };
    let count =
        |counts: &dyn Fn(&StackEffect) -> bool| stacks.iter().filter(|it| counts(it)).count();
    let mut parts = vec![format!(
        "A preview of {} reaches {}: {} failed, {} would destroy or replace, {} not answered.",
        style.name(producer),
        output::counted(count(&|it| it.state != Unaffected), "stack"),
        count(&|it| it.state == Failed),
        count(&destroys),
        count(&|it| matches!(it.state, Waiting | Unanswered | OptedOut | Unknown)),
    )];
    parts.extend((!stacks.is_empty()).then(|| {
        style.table(
            ["Stack", "Hops", "Plan", "Create", "Change", "Replace", "Destroy", "Because of"],
            stacks.iter().map(row),
        )
    }));
    parts.extend(style.section(
        "Known only after the apply, so stand-ins were planned with",
        unknown.iter().map(|name| style.name(name)),
    ));
    parts.join("\n\n") + "\n"
}
