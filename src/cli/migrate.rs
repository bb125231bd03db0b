//! `outcrop migrate`.

use std::collections::BTreeSet;
use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, anyhow, ensure};
use clap::Args;
use serde::Serialize;

use super::configurations::{Configurations, shown};
use super::{Outcome, output, policy, scan};
use crate::migration::{Block, Decision, Destination, Direction, Judge, Rewritten};
use crate::offline::scanning::Scanner;

#[derive(Args)]
pub struct Migrate {
    /// A stack, or a folder of stacks and their modules
    #[arg(value_name = "DIR")]
    folder: PathBuf,
    /// The server's policy, which names the producers and says what they withhold
    #[arg(long, env = "OUTCROP_POLICIES", value_name = "DIR", required_unless_present_any = ["by_location", "revert"])]
    policies: Option<PathBuf>,
    /// The server, as the stacks' runs will reach it
    #[arg(long, env = "OUTCROP_URL", required_unless_present = "revert")]
    url: Option<String>,
    /// Keep each block's expressions, and let the server find the producer. Needs no policy
    #[arg(long, env = "OUTCROP_BY_LOCATION")]
    by_location: bool,
    /// Point blocks at their states again
    #[arg(long, env = "OUTCROP_REVERT", conflicts_with = "by_location")]
    revert: bool,
    /// Leave alone the blocks that use an output that this consumer is not granted
    #[arg(long, env = "OUTCROP_CONSUMER", value_name = "NAME", requires = "policies")]
    consumer: Option<String>,
    /// Change the files, instead of only showing how
    #[arg(long, env = "OUTCROP_WRITE")]
    write: bool,
    /// Print `blocks`, `diff`, `written` and `problems` as JSON
    #[arg(long, env = "OUTCROP_JSON")]
    json: bool,
}

#[derive(Serialize)]
struct Report {
    blocks: Vec<Block>,
    diff: String,
    written: Vec<PathBuf>,
    problems: BTreeSet<String>,
}

impl Migrate {
    pub async fn run(self) -> Outcome {
        let destination = self.url.as_deref().filter(|_| !self.revert).map(Destination::parse);
        let destination = destination.transpose().map_err(|why| anyhow!(why))?;
        let policy =
            self.policies.as_deref().map(policy::load_absolute).transpose()?.unwrap_or_default();
        let consumer = self.consumer.as_ref().map(|name| {
            policy.consumers.get(name).with_context(|| format!("the policy has no consumer {name}"))
        });
        let consumer = consumer.transpose()?.map(|consumer| &**consumer);
        let mut configurations = Configurations::default();
        configurations.read_tree(&self.folder)?;
        let stacks = configurations.modules.stacks();
        if !configurations.units.0.is_empty() && !self.revert {
            output::warn(
                "note: Terragrunt's dependencies need no edit: run it with `outcrop exec --terragrunt`",
            );
        }
        ensure!(!stacks.is_empty(), "there is no Terraform file in {}", self.folder.display());

        let scanner = Scanner::new()?;
        let producers = scanner.producers(&policy).await?;
        let mut judge = Judge {
            folder: &self.folder.canonicalize()?,
            direction: match &destination {
                Some(destination) if self.by_location => Direction::ByLocation(destination),
                Some(destination) => Direction::ByName(destination),
                None => Direction::Back,
            },
            producers: self.policies.is_some().then_some(&producers),
            consumer,
            facts: Default::default(),
        };
        scanner.inform(&mut judge, &stacks, &mut scan::progress()).await;
        let (blocks, files) = judge.decide(&stacks);

        let problems = stacks.iter().flat_map(|stack| stack.faults.clone()).collect();
        let mut report = Report { blocks, diff: String::new(), written: Vec::new(), problems };
        for file in &files {
            let path = shown(&file.path);
            let Some(diff) = &file.diff else {
                report
                    .problems
                    .insert(format!("{path}: the result would not parse; edit it by hand"));
                continue;
            };
            report.diff += &format!("--- {path}\n+++ {path}\n{diff}");
            match self.write.then(|| replace(file)) {
                Some(Ok(())) => report.written.push(file.path.clone()),
                Some(Err(why)) => _ = report.problems.insert(format!("{path}: not written: {why}")),
                None => {}
            }
        }
        match self.json {
            true => output::json(&report)?,
            false => output::print(&self.describe(&report))?,
        };
        let is_left = |block: &Block| matches!(block.decision, Decision::LeftAlone { .. });
        output::status(report.problems.is_empty() && !report.blocks.iter().any(is_left))
    }

    fn describe(&self, report: &Report) -> String {
        let mut lines: Vec<_> = report.diff.lines().map(str::to_owned).collect();
        let (mut pending, mut written, mut earlier, mut left) = (0, 0, 0, 0);
        for Block { file, line, name, decision } in &report.blocks {
            match decision {
                Decision::Migrate { .. } | Decision::Locate { .. } | Decision::Revert { .. } => {
                    *(if report.written.contains(file) { &mut written } else { &mut pending }) += 1;
                    let remarks = decision.remarks();
                    lines.extend(
                        (!remarks.is_empty()).then(|| format!("{}:{line}: {name}", shown(file))),
                    );
                    lines.extend(remarks.iter().map(|remark| format!("  {remark}")));
                }
                Decision::AlreadyMigrated { .. } | Decision::Direct => earlier += 1,
                Decision::LeftAlone { cause, advice } => {
                    left += 1;
                    lines.push(format!("{}:{line}: left {name} alone: {cause}", shown(file)));
                    lines.push(format!("  {advice}"));
                }
            }
        }
        lines.extend(report.problems.iter().cloned());
        let (verb, done, before) = match self.revert {
            true => ("revert", "reverted", "Direct already"),
            false => ("migrate", "migrated", "Migrated before"),
        };
        let done = match self.write {
            true => format!("Blocks {done}: {written}"),
            false => format!("Blocks to {verb} with --write: {pending}"),
        };
        lines.push(format!("{done}. {before}: {earlier}. Left alone: {left}."));
        if self.consumer.is_none() && !self.revert && pending + written > 0 {
            lines.push("Grants were not checked: give --consumer for that.".into());
        }
        let printable = |line: &String| {
            line.split('\t').map(output::printable).collect::<Vec<_>>().join("\t") + "\n"
        };
        lines.iter().map(printable).collect()
    }
}

/// Replaces a file in one step.
fn replace(Rewritten { path, before, after, .. }: &Rewritten) -> io::Result<()> {
    let mut draft = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(Path::new(".")))?;
    draft.write_all(after.as_bytes())?;
    draft.as_file().set_permissions(path.metadata()?.permissions())?;
    draft.as_file().sync_all()?;
    if fs::read(path)? != before.as_bytes() {
        return Err(io::Error::other("it has changed since it was read"));
    }
    draft.persist(path)?;
    Ok(())
}
