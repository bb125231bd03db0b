//! `outcrop rollout`.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use clap::Args;
use jiff::Timestamp;
use reqwest::Method;

use super::client::{Client, is_passing};
use super::{Outcome, output};
use crate::broker::rollouts::{self, Stack};

const PAUSE: Duration = Duration::from_secs(1);

#[derive(Args)]
pub struct Rollout {
    producer: String,
    /// Follow it until every stack has settled, and exit with status 1 if the time runs out
    #[arg(long, env = "OUTCROP_WAIT")]
    wait: bool,
    /// How long to wait
    #[arg(long, env = "OUTCROP_TIMEOUT", value_name = "DURATION", default_value = "1h", value_parser = crate::time::parse_duration)]
    timeout: Duration,
    #[command(flatten)]
    client: Client,
}

impl Rollout {
    pub async fn run(self) -> Outcome {
        let (began, mut told) = (Instant::now(), BTreeMap::new());
        loop {
            let is_last = !self.wait || began.elapsed() >= self.timeout;
            let path = ["producers", &self.producer, "rollout"];
            // Waiting would not bring a token that is missing.
            let request = self.client.request(Method::GET, &path)?;
            let reply = match self.client.send(request).await {
                // A rollout outlasts a restart of the server.
                Err(error) if !is_last && is_passing(&error) => {
                    tell(&mut told, "server".into(), error.to_string());
                    tokio::time::sleep(PAUSE).await;
                    continue;
                }
                reply => reply?,
            };
            let rollout: rollouts::Rollout = reply.parse()?;
            if rollout.settled || is_last {
                let printed = self.client.print(&reply, |rollout| describe(&rollout))?;
                anyhow::ensure!(
                    rollout.settled || !self.wait,
                    "the rollout has not settled in time: {}",
                    self.obstacles(&rollout)
                );
                return Ok(printed);
            }
            for stack in &rollout.stacks {
                tell(&mut told, stack.consumer.clone(), progress(stack));
            }
            tokio::time::sleep(PAUSE).await;
        }
    }

    fn obstacles(&self, rollout: &rollouts::Rollout) -> String {
        if rollout.held {
            return format!("{} is held or being applied", self.producer);
        }
        let open = rollout.stacks.iter().filter(|it| !it.settled && it.waits_for.is_empty());
        Vec::from_iter(open.map(|it| format!("{} ({})", it.consumer, progress(it)))).join(", ")
    }
}

/// Each line once.
fn tell(told: &mut BTreeMap<String, String>, subject: String, news: String) {
    if told.get(&subject) != Some(&news) {
        output::warn(&format!("{} {subject}: {news}", Timestamp::now().strftime("%H:%M:%S")));
        told.insert(subject, news);
    }
}

fn progress(stack: &Stack) -> String {
    let (state, remark): (&str, _) = (stack.state.into(), stack.remark());
    if remark.is_empty() { state.to_owned() } else { format!("{state}; {remark}") }
}

fn describe(
    rollouts::Rollout { producer, release, published_at, held, settled, stacks }: &rollouts::Rollout,
) -> String {
    let Some((release, published_at)) = release.zip(*published_at) else {
        return output::at_release(producer, None) + "\n";
    };
    let after = |at: Option<Timestamp>| {
        at.map_or("-".into(), |at| format!("+{}", crate::time::age(published_at, at)))
    };
    let row = |stack: &Stack| {
        let name = format!("{}. {}", stack.depth, stack.consumer);
        [
            name,
            <&str>::from(stack.state).into(),
            after(stack.triggered_at),
            after(stack.read_at),
            after(stack.applied_at),
            stack.remark(),
        ]
    };
    let table = output::table(
        ["STACK", "STATE", "TRIGGERED", "READ", "APPLIED", ""],
        stacks.iter().map(row),
    );
    let unseen = stacks.iter().filter(|it| it.settled && !it.behind.is_empty()).count();
    let outcome = match (settled, held) {
        (true, _) if unseen > 0 => format!(
            "Settled, as far as can be seen: {} cannot be followed.",
            output::counted(unseen, "stack")
        ),
        (true, _) => "Settled.".into(),
        (_, true) => "Not settled: the producer is held or being applied.".into(),
        _ => format!(
            "Not settled: {} to go.",
            output::counted(stacks.iter().filter(|it| !it.settled).count(), "stack")
        ),
    };
    format!(
        "{producer} release {release}, published {} ago.\n\n{table}\n{outcome}\n",
        crate::time::age(published_at, Timestamp::now())
    )
}
