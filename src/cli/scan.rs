//! `outcrop scan`.

use std::collections::BTreeSet;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, bail, ensure};
use clap::Args;
use serde::Serialize;

use super::Outcome;
use super::configurations::{Configurations, shown};
use super::output::{self, counted};
use super::policy::load_absolute;
use super::run_inputs::RunInputs;
use super::terragrunt::rendering;
use crate::migration::{self, KnownState, Pair, Stack, Survey};
use crate::offline::scanning::Scanner;
use crate::pattern::Pattern;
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
    #[command(flatten)]
    inputs: RunInputs,
    /// Say that a folder's stack wrote the state at a location, which may have *
    #[arg(long, env = "OUTCROP_PAIR", value_name = "FOLDER=LOCATION")]
    pair: Vec<String>,
    /// Ask Terragrunt where its units' states are. That runs their functions, such as run_cmd
    #[arg(long, env = "OUTCROP_TERRAGRUNT")]
    terragrunt: bool,
    /// Print `producers`, `consumers`, `blocks`, `dependencies`, `problems` and `drafted` as JSON
    #[arg(long, env = "OUTCROP_JSON")]
    json: bool,
}

#[derive(Serialize)]
struct Report {
    #[serde(flatten)]
    survey: Survey,
    blocks: Tally,
    dependencies: Tally,
    problems: BTreeSet<String>,
    drafted: Vec<PathBuf>,
}

#[derive(Serialize)]
struct Tally {
    found: usize,
    unresolved: usize,
}

impl Tally {
    /// Of Terragrunt's dependencies, or of all other blocks.
    fn of(stacks: &[Stack], survey: &Survey, are_dependencies: bool) -> Self {
        let unresolved = survey.consumers.values().flat_map(|consumer| {
            consumer
                .unresolved
                .iter()
                .filter_map(|it| Some((consumer.folder.as_deref()?, it.block.as_str())))
        });
        let unresolved = BTreeSet::from_iter(unresolved);
        let all =
            stacks.iter().flat_map(|stack| stack.reads.iter().map(|read| (stack.folder, read)));
        let found = all.filter(|(_, read)| read.is_dependency() == are_dependencies);
        let found =
            BTreeSet::from_iter(found.map(|(folder, read)| (folder, read.address.as_str())));
        Self { found: found.len(), unresolved: found.intersection(&unresolved).count() }
    }
}

impl Scan {
    pub async fn run(self) -> Outcome {
        let scanner = Scanner::new()?;
        let policy = self.policies.as_deref().map(load_absolute).transpose()?.unwrap_or_default();
        let producers = scanner.producers(&policy).await?;
        let (mut configurations, sources) = self.find(&scanner).await?;
        self.inputs.give_to(&mut configurations.modules)?;
        let (known, mut problems) =
            scanner.known_states(&producers, &sources, &mut progress()).await;
        if self.terragrunt {
            problems.extend(rendering::render_all(&mut configurations).await?);
        }
        let mut stacks = configurations.modules.stacks();
        configurations.units.add_to(&mut stacks);
        problems.extend(stacks.iter().flat_map(|stack| stack.faults.clone()));
        ensure!(
            !stacks.is_empty() || !known.is_empty(),
            "there is no Terraform file and no state in these locations"
        );

        let pairs = self.pair.iter().map(|text| pair(text, &stacks, &known));
        let survey = Survey::new(&stacks, &known, &pairs.collect::<Result<Vec<_>, _>>()?);
        let [blocks, dependencies] = [false, true].map(|kind| Tally::of(&stacks, &survey, kind));
        let drafted = self.out.as_deref().map(|folder| write_draft(folder, &survey, &policy));
        let report = Report {
            drafted: drafted.transpose()?.unwrap_or_default(),
            survey,
            blocks,
            dependencies,
            problems,
        };
        match self.json {
            true => output::json(&report)?,
            false => output::print(&report.for_people())?,
        };
        output::status(report.problems.is_empty() && report.survey.is_migrated())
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

fn pair(text: &str, stacks: &[Stack], known: &[KnownState]) -> anyhow::Result<Pair> {
    let (folder, location) = text.split_once('=').context("--pair takes FOLDER=LOCATION")?;
    let found = Path::new(folder)
        .canonicalize()
        .ok()
        .filter(|it| stacks.iter().any(|stack| stack.folder == it));
    let path = Path::new(location).canonicalize().map(|path| path.display().to_string());
    let places = Pattern::new(path.unwrap_or(location.to_owned()));
    ensure!(
        known.iter().any(|state| places.matches(&state.source.place())),
        "--pair: no state was scanned at {location}"
    );
    Ok(Pair {
        folder: found.with_context(|| format!("--pair: no stack was scanned in {folder}"))?,
        places,
    })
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
                let could_help = consumer.state.is_none() && !block.starts_with("dependency.");
                let hint = if could_help { "; scan its state too" } else { "" };
                lines.push(format!("{name} reads an unknown state with {block}: {cause}{hint}"));
            }
        }
        lines.extend(self.problems.iter().map(|problem| format!("Not read: {problem}")));
        for (what, Tally { found, unresolved }) in
            [("Blocks", &self.blocks), ("Terragrunt dependencies", &self.dependencies)]
        {
            lines.extend(
                (*found > 0).then(|| format!("{what}: {found}. Not resolved: {unresolved}.")),
            );
        }
        let direct = consumers.values().filter(|it| !it.reads.is_empty()).count();
        lines.push(format!(
            "Stacks that read a state directly: {direct}. States that they read: {}.",
            producers.len()
        ));
        lines.extend(self.drafted.iter().map(|path| format!("Drafted {}", shown(path))));
        output::lines(lines)
    }
}
