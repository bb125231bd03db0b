//! `outcrop scan`.

use std::collections::BTreeSet;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::{Duration, Instant};

use anyhow::{Context, bail, ensure};
use clap::Args;
use serde::Serialize;

use super::Outcome;
use super::configurations::{Configurations, shown};
use super::output::{self, counted};
use super::policy::load_absolute;
use crate::migration::{self, Survey};
use crate::offline::scanning::Scanner;
use crate::policy::{LocalSource, Policy, Source};

const BETWEEN_REPORTS: Duration = Duration::from_secs(2);

#[derive(Args)]
pub struct Scan {
    /// Folders of Terraform files and local states, state files, and s3://BUCKET/PREFIX
    #[arg(required_unless_present = "policies", value_name = "LOCATION")]
    locations: Vec<String>,
    /// Draft a policy in this folder. No file is overwritten
    #[arg(long, env = "OUTCROP_OUT", value_name = "DIR")]
    out: Option<PathBuf>,
    /// An existing policy: its producers' states are read too, and keep their names
    #[arg(long, env = "OUTCROP_POLICIES", value_name = "DIR")]
    policies: Option<PathBuf>,
    /// Print `producers`, `consumers`, `problems` and `drafted` as JSON
    #[arg(long, env = "OUTCROP_JSON")]
    json: bool,
}

#[derive(Serialize)]
struct Report {
    #[serde(flatten)]
    survey: Survey,
    problems: BTreeSet<String>,
    drafted: Vec<PathBuf>,
}

impl Scan {
    pub async fn run(self) -> Outcome {
        let scanner = Scanner::new()?;
        let policy = self.policies.as_deref().map(load_absolute).transpose()?.unwrap_or_default();
        let producers = scanner.producers(&policy).await?;
        let (configurations, sources) = self.find(&scanner).await?;
        let (known, mut problems) =
            scanner.known_states(&producers, &sources, &mut progress()).await;
        let stacks = configurations.modules.stacks();
        problems.extend(stacks.iter().flat_map(|stack| stack.faults.clone()));
        ensure!(
            !stacks.is_empty() || !known.is_empty(),
            "there is no Terraform file and no state in these locations"
        );

        let survey = Survey::new(&stacks, &known);
        let drafted = self.out.as_deref().map(|folder| write_draft(folder, &survey, &policy));
        let report = Report { drafted: drafted.transpose()?.unwrap_or_default(), survey, problems };
        match self.json {
            true => output::json(&report)?,
            false => output::print(&report.for_people())?,
        };
        Ok(if report.has_findings() { ExitCode::FAILURE } else { ExitCode::SUCCESS })
    }

    async fn find(&self, scanner: &Scanner) -> anyhow::Result<(Configurations, Vec<Source>)> {
        let (mut configurations, mut sources) = (Configurations::default(), Vec::new());
        for location in &self.locations {
            let path = Path::new(location);
            if let Some(location) = location.strip_prefix("s3://") {
                output::warn(&format!("Listing s3://{location}"));
                sources.extend(scanner.list_s3(location).await?);
            } else if location.contains("://") {
                bail!(
                    "only s3:// can be listed: name other states in a policy, and give --policies"
                );
            } else if path.is_file() {
                ensure!(
                    !migration::File::is_configuration(
                        &path.file_name().unwrap_or_default().to_string_lossy()
                    ),
                    "{location} is a part of a stack: give its folder"
                );
                configurations.states.push(path.canonicalize()?);
            } else {
                configurations.read_tree(path)?;
            }
        }
        let files = configurations.states.iter().cloned();
        sources.extend(files.map(|path| Source::Local(LocalSource { path })));
        Ok((configurations, sources))
    }
}

/// Says now and then how many states have been read.
pub fn progress() -> impl FnMut(usize, usize) {
    let mut reported = Instant::now();
    move |done, total| {
        if done == 0 {
            output::warn(&format!("Reading {}", counted(total, "state")));
        } else if reported.elapsed() >= BETWEEN_REPORTS {
            output::warn(&format!("Read {done} of {total}"));
            reported = Instant::now();
        }
    }
}

fn write_draft(folder: &Path, survey: &Survey, existing: &Policy) -> anyhow::Result<Vec<PathBuf>> {
    let files = migration::draft(survey, existing);
    let files: Vec<_> = files.into_iter().map(|(name, text)| (folder.join(name), text)).collect();
    if let Some((path, _)) = files.iter().find(|(path, _)| path.symlink_metadata().is_ok()) {
        bail!("{} exists, so nothing was drafted: give --out another folder", path.display());
    }
    for (path, text) in &files {
        std::fs::create_dir_all(folder)
            .and_then(|()| std::fs::File::create_new(path)?.write_all(text.as_bytes()))
            .with_context(|| format!("cannot write {}", path.display()))?;
    }
    Ok(files.into_iter().map(|(path, _)| path).collect())
}

impl Report {
    fn has_findings(&self) -> bool {
        !self.problems.is_empty() || !self.survey.is_migrated()
    }

    fn for_people(&self) -> String {
        let Survey { producers, consumers } = &self.survey;
        let mut lines = Vec::new();
        for (name, consumer) in consumers {
            for (producer, reading) in &consumer.reads {
                let exposed = match producers.get(producer).and_then(|it| it.secrets) {
                    Some(secrets) => format!("{} in {producer}", counted(secrets, "secret")),
                    None => format!("all of {producer}, whose state was not read"),
                };
                let names: Vec<_> = reading.outputs.iter().map(String::as_str).collect();
                let used = match (reading.all_outputs, names.len()) {
                    (true, _) => "may use any output".to_owned(),
                    (false, 0) => "uses no output".to_owned(),
                    (false, many) => {
                        format!("uses {}: {}", counted(many, "output"), names.join(", "))
                    }
                };
                lines.push(format!("{name} can read {exposed}, and {used}"));
                for (output, reason) in &reading.withheld {
                    lines.push(format!("  Outcrop will withhold {output} ({})", reason.as_str()));
                }
            }
            for producer in &consumer.through_outcrop {
                lines.push(format!("{name} reads {producer} through Outcrop"));
            }
            if !consumer.through_outcrop.is_empty() && consumer.state.is_none() {
                lines
                    .push("  Its own state was not scanned, and may still hold an old copy".into());
            }
            for block in &consumer.not_applied {
                lines.push(format!(
                    "{name} has the old copy of {block} in its state until the next apply"
                ));
            }
            for unresolved in &consumer.unresolved {
                let (block, cause) = (&unresolved.block, &unresolved.cause);
                let hint = if consumer.state.is_none() { "; scan its state too" } else { "" };
                lines.push(format!("{name} reads an unknown state with {block}: {cause}{hint}"));
            }
        }
        lines.extend(self.problems.iter().map(|problem| format!("Not read: {problem}")));
        let direct = consumers.values().filter(|it| !it.reads.is_empty()).count();
        lines.push(format!(
            "Stacks that read a state directly: {direct}. States that they read: {}.",
            producers.len()
        ));
        lines.extend(self.drafted.iter().map(|path| format!("Drafted {}", shown(path))));
        lines.iter().map(|line| output::printable(line) + "\n").collect()
    }
}
