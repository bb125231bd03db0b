//! `outcrop refresh`.

use std::time::{Duration, Instant};

use anyhow::bail;
use clap::Args;
use reqwest::Method;

use super::client::Client;
use super::{Outcome, output};
use crate::api::bodies::Refreshed;
use crate::broker::Freshness;
use crate::release::HoldKind;

#[derive(Args)]
pub struct Refresh {
    producer: String,
    /// Return only when any apply has ended and every mirror is current
    #[arg(long, env = "OUTCROP_WAIT")]
    wait: bool,
    /// Wait, and exit with status 1 if an output that a consumer is granted by name is no longer shared
    #[arg(long, env = "OUTCROP_FAIL_ON_BREAKING")]
    fail_on_breaking: bool,
    /// How long to wait
    #[arg(long, env = "OUTCROP_TIMEOUT", value_name = "DURATION", default_value = "10m", value_parser = crate::time::parse_duration)]
    timeout: Duration,
    #[command(flatten)]
    client: Client,
}

impl Refresh {
    pub async fn run(mut self) -> Outcome {
        // During an apply, the release is still the one before it.
        self.wait |= self.fail_on_breaking;
        let (began, mut confirm) = (Instant::now(), None);
        loop {
            let request =
                self.client.request(Method::POST, &["producers", &self.producer, "refresh"])?;
            let reply = self
                .client
                .send(request.query(&[("wait", Some(self.wait)), ("confirm", confirm)]))
                .await?;
            // By the next request, the state may be that of a later apply which failed.
            confirm = Some(false);
            let Refreshed {
                release,
                freshness,
                no_state,
                ephemeral,
                no_outputs,
                broken_grants,
                hold,
                mirrors,
                ..
            } = reply.parse()?;
            let mirrors = mirrors.unwrap_or_default();
            let blocking = hold.filter(|hold| hold.reasons != [HoldKind::Applying]);
            let unfinished = match freshness {
                Freshness::Held => Some(HoldKind::Applying.meaning().to_owned()),
                _ => (mirrors.behind > 0)
                    .then(|| format!("mirrors that are behind: {}", mirrors.behind)),
            };
            let is_stuck =
                blocking.is_some() || mirrors.failing > 0 || began.elapsed() >= self.timeout;
            if let Some(why) = unfinished.as_ref().filter(|_| self.wait && !is_stuck) {
                output::warn(&format!("waiting: {why}"));
                tokio::time::sleep(Duration::from_secs(1)).await;
                continue;
            }
            let printed = self.client.print(&reply, |_: Refreshed| {
                match (no_state && ephemeral, no_outputs) {
                    (true, _) => format!("{} is ephemeral, and has no state.\n", self.producer),
                    (_, true) => {
                        format!("{} has no release: its state has no outputs.\n", self.producer)
                    }
                    _ => output::at_release(&self.producer, release) + "\n",
                }
            });
            for broken in &broken_grants {
                output::warn(&output::printable(&format!("warning: {broken}")));
            }
            if !mirrors.unmirrored.is_empty() {
                output::warn(&format!(
                    "warning: not mirrored: {}. `outcrop status` says why",
                    mirrors.unmirrored.join(", ")
                ));
            }
            match (blocking, unfinished) {
                (Some(hold), _) => bail!(
                    "the new state is held: {}. Hold: {} [held]",
                    HoldKind::describe(&hold.reasons),
                    hold.id
                ),
                (_, None) if no_state && !ephemeral => bail!(
                    "the producer has no state: is its `source` where this stack writes? [no_state]"
                ),
                _ if mirrors.failing > 0 => bail!(
                    "mirrors that are failing: {}. `outcrop status` says why",
                    mirrors.failing
                ),
                (_, Some(why)) if self.wait => bail!("gave up waiting: {why}"),
                (_, Some(why)) => output::warn(&format!("note: {why}")),
                (None, None) => {}
            }
            if self.fail_on_breaking && broken_grants.iter().any(|broken| broken.was_shared) {
                bail!("the release lacks outputs that consumers are granted by name [breaking]");
            }
            return printed;
        }
    }
}
