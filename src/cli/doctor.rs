//! `outcrop doctor`.

use std::cell::RefCell;
use std::convert::Infallible;
use std::path::PathBuf;
use std::time::Duration;

use clap::Args;
use serde_json::json;

use super::{Outcome, output};
use crate::offline::doctor::{self, Examination, Health};
use crate::time::parse_duration;

const PROGRESS_INTERVAL: Duration = Duration::from_secs(2);

#[derive(Args)]
pub struct Doctor {
    /// The folder of policy files
    #[arg(long, env = "OUTCROP_POLICIES", value_name = "DIR")]
    policies: PathBuf,
    /// The server's, to tell its entries in mirrors from others
    #[arg(long, env = "OUTCROP_INSTALLATION", value_name = "NAME", default_value = "outcrop")]
    installation: String,
    /// Larger states are refused
    #[arg(long, env = "OUTCROP_MAX_STATE_SIZE", value_name = "BYTES", default_value_t = crate::state::DEFAULT_MAX_BYTES)]
    max_state_size: u64,
    /// For each issuer, source and mirror
    #[arg(long, env = "OUTCROP_DOCTOR_TIMEOUT", value_name = "DURATION", default_value = "2m", value_parser = parse_duration)]
    timeout: Duration,
    /// Create, overwrite and delete one entry in each mirror, which tries every permission that it needs
    #[arg(long, env = "OUTCROP_DOCTOR_WRITE")]
    write: bool,
    /// Print `problems`, `warnings` and `checks` as JSON
    #[arg(long, env = "OUTCROP_JSON")]
    json: bool,
}

impl Doctor {
    pub async fn run(self) -> Outcome {
        let policy = super::policy::load(&self.policies)?;
        let mut doctor = doctor::Doctor::new(self.installation, self.max_state_size, self.timeout)?;
        doctor.writes = self.write;
        let done = RefCell::new(Vec::new());
        let note = |examination: Examination| {
            if !self.json {
                // A closed pipe fails the summary below too.
                output::print(&describe(&examination)).ok();
            }
            done.borrow_mut().push(examination);
        };
        tokio::select! {
            () = Box::pin(doctor.examine(&policy, &note)) => {}
            never = show_progress(&done) => match never {},
        }
        let mut done = done.into_inner();
        let count = |health| done.iter().filter(|examination| examination.status == health).count();
        let (problems, warnings) = (count(Health::Problem), count(Health::Warning));
        if self.json {
            done.sort_by(|one, other| (one.kind, &one.name).cmp(&(other.kind, &other.name)));
            output::json(&json!({"problems": problems, "warnings": warnings, "checks": done}))?;
        } else {
            output::print(&format!(
                "Checks: {}, with problems: {problems}, with warnings: {warnings}.\n",
                done.len()
            ))?;
        }
        output::status(problems == 0)
    }
}

async fn show_progress(done: &RefCell<Vec<Examination>>) -> Infallible {
    loop {
        tokio::time::sleep(PROGRESS_INTERVAL).await;
        output::warn(&format!("still trying; checks done: {}", done.borrow().len()));
    }
}

fn describe(
    Examination { kind, name, status, summary, identity, problems, warnings }: &Examination,
) -> String {
    let status = match status {
        Health::Ok => "ok",
        Health::Untried => "untried",
        Health::Warning => "warning",
        Health::Problem => "PROBLEM",
    };
    let summary = summary.as_ref().map(|summary| format!(": {summary}")).unwrap_or_default();
    let identity = identity.as_ref().map(|identity| format!("as {identity}"));
    let details =
        identity.iter().chain(problems).chain(warnings).map(|detail| format!("         {detail}"));
    output::lines([format!("{status:7}  {kind} {name}{summary}")].into_iter().chain(details))
}
