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
            let reply = match self
                .client
                .send(self.client.request(Method::GET, &["producers", &self.producer, "rollout"])?)
                .await
            {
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
                self.client.print(&reply, |rollout| describe(&rollout))?;
                let open = Vec::from_iter(
                    rollout
                        .stacks
                        .iter()
                        .filter(|it| !it.settled && it.waits_for.is_empty())
                        .map(|it| format!("{} ({})", it.consumer, progress(it))),
                );
                let open = if rollout.held {
                    format!("{} is held or being applied", self.producer)
                } else {
                    open.join(", ")
                };
                anyhow::ensure!(
                    rollout.settled || !self.wait,
                    "the rollout has not settled in time: {open}"
                );
                return output::findings(0);
            }
            rollout
                .stacks
                .iter()
                .for_each(|stack| tell(&mut told, stack.consumer.clone(), progress(stack)));
            tokio::time::sleep(PAUSE).await;
        }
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
