//! `outcrop purge`.

use std::time::{Duration, Instant};

use anyhow::bail;
use clap::Args;

use super::client::Client;
use super::{Outcome, output};
use crate::broker::operator::purges::{PurgeAnswer, PurgeRequest};
use crate::broker::operator::status::Status;

#[derive(Args)]
pub struct Purge {
    consumer: String,
    /// The mirror's name or location, from `outcrop status`
    mirror: String,
    /// Only list what would be deleted
    #[arg(long, env = "OUTCROP_DRY_RUN")]
    dry_run: bool,
    /// Delete even though a mirror in the policy may be the same place
    #[arg(long, env = "OUTCROP_FORCE")]
    force: bool,
    /// Stop reporting the mirror, and delete nothing
    #[arg(long, env = "OUTCROP_FORGET", conflicts_with_all = ["dry_run", "force"])]
    forget: bool,
    /// How long to wait for the end. The server carries on regardless
    #[arg(long, env = "OUTCROP_TIMEOUT", value_name = "DURATION", default_value = "10m", value_parser = crate::time::parse_duration)]
    timeout: Duration,
    #[command(flatten)]
    client: Client,
}

impl Purge {
    pub async fn run(self) -> Outcome {
        let Self { dry_run, force, forget, .. } = self;
        let (consumer, mirror) = (self.consumer.clone(), self.mirror.clone());
        let body = PurgeRequest { consumer, mirror, dry_run, force, forget };
        let reply = self.client.post(&["admin", "mirrors", "purge"], &body).await?;
        if !dry_run && !forget {
            self.wait_for_end(&reply.parse::<PurgeAnswer>()?.location).await?;
        }
        self.client.print(&reply, |PurgeAnswer { location, owned, foreign, unchecked }| {
            let location = output::printable(&location);
            if forget {
                return format!("Forgot {location}. Its entries remain.\n");
            } else if !dry_run {
                return format!("Purged {location}.\n");
            }
            let fates = [
                (owned, "delete"),
                (unchecked, "delete if this mirror created it"),
                (foreign, "keep: this mirror did not create it"),
            ];
            let rows = fates
                .into_iter()
                .flat_map(|(names, fate)| names.into_iter().map(|name| [name, fate.to_owned()]));
            let table = output::table(["ENTRY", "A PURGE WOULD"], rows);
            format!("{table}\nNothing was deleted from {location}.\n")
        })
    }

    async fn wait_for_end(&self, location: &str) -> anyhow::Result<()> {
        let began = Instant::now();
        loop {
            let status: Status = self.client.get(&["admin", "status"]).await?.parse()?;
            let mut departed = status.departed_mirrors.into_iter();
            let Some(mirror) = departed
                .find(|mirror| mirror.consumer == self.consumer && mirror.location == location)
            else {
                return Ok(());
            };
            if let Some(why) = mirror.error {
                bail!("the purge is failing, and the server keeps trying: {why}");
            } else if began.elapsed() >= self.timeout {
                bail!("gave up waiting; the purge goes on, and `outcrop status` shows it");
            }
            tokio::time::sleep(Duration::from_secs(1)).await;
        }
    }
}
