//! `outcrop policy`. None of its commands needs a secret or the network.

mod check;
mod diff;
mod expand;
mod iam;
mod test;

use std::path::Path;

use anyhow::{Context, anyhow};
use clap::Subcommand;

use super::{Outcome, output};
use crate::policy::{self, Policy, PolicyFile};
use crate::policy_folder;

#[derive(Subcommand)]
pub enum Command {
    /// Report every error in a policy folder, and warn of broad grants
    Check(check::Check),
    /// Print the policy with every `for_each` expanded
    Expand(expand::Expand),
    /// Run the cases under `tests:`
    Test(test::Test),
    /// Show the access and the parameters that a change adds and removes
    Diff(diff::Diff),
    /// Write the least that AWS must allow, as IAM documents
    Iam(iam::Iam),
    /// Print the JSON Schema of a policy file, for editors
    Schema {
        /// Changes nothing: a schema is JSON
        #[arg(long)]
        json: bool,
    },
}

impl Command {
    pub fn run(self) -> Outcome {
        match self {
            Self::Check(command) => command.run(),
            Self::Expand(command) => command.run(),
            Self::Test(command) => command.run(),
            Self::Diff(command) => command.run(),
            Self::Iam(command) => command.run(),
            Self::Schema { json: _ } => output::json(&policy::schema()),
        }
    }
}

/// The folder's policy, or one error that lists all of its mistakes.
pub fn load(folder: &Path) -> anyhow::Result<Policy> {
    parse(folder, &policy_folder::read(folder))
}

/// With relative paths made absolute, so that they compare with those of stacks.
pub fn load_absolute(folder: &Path) -> anyhow::Result<Policy> {
    load(&folder.canonicalize().with_context(|| format!("cannot read {}", folder.display()))?)
}

fn parse(folder: &Path, files: &[PolicyFile]) -> anyhow::Result<Policy> {
    policy::parse(folder, files).map_err(|errors| {
        let errors: Vec<_> = errors.iter().map(ToString::to_string).collect();
        anyhow!("the policy is invalid:\n{}", errors.join("\n"))
    })
}
