//! Tells the calls with which Terragrunt reads a dependency from those that run a unit.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::UNIT_FILE;
use crate::policy::plain_path;

const CACHE: &str = ".terragrunt-cache";

/// What the user asked of Terragrunt.
#[derive(Serialize, Deserialize)]
pub struct Invocation {
    pub folder: PathBuf,
    /// A unit's file, from its folder.
    pub file: PathBuf,
    /// Whether it may run other units than the one in that folder.
    pub runs_many: bool,
    /// With `--graph` those need not be under the folder.
    reaches_out: bool,
    /// Whether it runs the units that depend on this one, from anywhere in the repository.
    pub runs_dependents: bool,
    asks_for_init: bool,
    asks_for_output: bool,
}

#[derive(Debug, PartialEq)]
pub enum Treatment {
    Run,
    /// The `init` of a dependency, which would read its state.
    Skip,
    /// An `init` that only what follows will show to be one or the other. So its failure is kept until then.
    RunAndDefer,
    ReadFromOutcrop,
    Ambiguous,
}

impl Invocation {
    /// `variable` gives the value of an environment variable.
    pub fn of(arguments: &[&str], here: &Path, variable: impl Fn(&str) -> Option<String>) -> Self {
        let has = |word| arguments.iter().any(|it| it.strip_suffix("=true").unwrap_or(it) == word);
        let is_on = |name| variable(name).is_some_and(|value| value == "true" || value == "1");
        let setting = |flag, name| {
            Self::flag(arguments, flag).map(|(_, it)| it.to_owned()).or_else(|| variable(name))
        };
        let folder = setting("--working-dir", "TG_WORKING_DIR").unwrap_or_default();
        let runs_dependents = has("--graph") || is_on("TG_GRAPH");
        let reaches_out = runs_dependents
            || has("--queue-include-external")
            || setting("--filter", "TG_FILTER").is_some();
        Self {
            folder: plain_path(&here.join(folder)),
            runs_many: reaches_out
                || ["--all", "-a", "run-all", "stack"].into_iter().any(has)
                || is_on("TG_ALL"),
            reaches_out,
            runs_dependents,
            file: setting("--config", "TG_CONFIG").unwrap_or(UNIT_FILE.into()).into(),
            asks_for_init: has("init"),
            asks_for_output: has("output"),
        }
    }

    /// The position of the argument that ends with a flag's value, and that value.
    pub fn flag<'a>(arguments: &[&'a str], name: &str) -> Option<(usize, &'a str)> {
        arguments.iter().enumerate().find_map(|(position, argument)| {
            match argument.strip_prefix(name)? {
                "" => Some((position + 1, *arguments.get(position + 1)?)),
                rest => Some((position, rest.strip_prefix('=')?)),
            }
        })
    }

    /// For a call of Terraform in this folder.
    pub fn treatment(&self, arguments: &[&str], folder: &Path) -> Treatment {
        // Terragrunt names a scratch folder with a random number.
        let is_scratch = folder
            .file_name()
            .is_some_and(|name| name.as_encoded_bytes().iter().all(u8::is_ascii_digit))
            && folder != self.folder;
        let is_own = match unit_of(folder) {
            _ if is_scratch => Some(false),
            Some(unit) if unit == self.folder && !self.runs_many => Some(true),
            Some(unit)
                if !self.runs_many || !(self.reaches_out || unit.starts_with(&self.folder)) =>
            {
                Some(false)
            }
            _ => None,
        };
        match (arguments, is_own) {
            (["init", ..], Some(false)) => Treatment::Skip,
            (["init", ..], None) if !self.asks_for_init => Treatment::RunAndDefer,
            (["output", "-json"], _) if !self.asks_for_output => Treatment::ReadFromOutcrop,
            (["output", "-json"], Some(false)) => Treatment::ReadFromOutcrop,
            (["output", "-json"], None) if !self.runs_many => Treatment::Ambiguous,
            _ => Treatment::Run,
        }
    }
}

/// The unit whose working folder this is. `None` if Terragrunt was told to keep those elsewhere.
pub fn unit_of(folder: &Path) -> Option<&Path> {
    folder.ancestors().find(|above| above.ends_with(CACHE))?.parent()
}

#[cfg(test)]
mod tests {
    use super::Treatment::*;
    use super::*;

    #[test]
    fn only_a_dependencys_calls_are_kept_from_terraform() {
        let [own, other, scratch] = [
            "/live/app/.terragrunt-cache/x/y",
            "/live/vpc/.terragrunt-cache/x/y",
            "/live/vpc/.terragrunt-cache/4711",
        ];
        for (asked, folder, init, output) in [
            ("plan", own, Run, ReadFromOutcrop),
            ("plan", other, Skip, ReadFromOutcrop),
            ("output -json", own, Run, Run),
            ("output -json", other, Skip, ReadFromOutcrop),
            ("output -json --working-dir ../vpc", other, Run, Run),
            ("output -json --working-dir=../vpc", scratch, Skip, ReadFromOutcrop),
            ("run --all apply", other, Skip, ReadFromOutcrop),
            ("run --all apply --working-dir ..", other, RunAndDefer, ReadFromOutcrop),
            ("run --all init --working-dir ..", other, Run, ReadFromOutcrop),
            ("run --all --working-dir .. -- output -json", other, RunAndDefer, Run),
            ("run --graph plan", other, RunAndDefer, ReadFromOutcrop),
            ("output -json", "/downloads/x/y", RunAndDefer, Ambiguous),
        ] {
            let invocation =
                Invocation::of(&Vec::from_iter(asked.split(' ')), Path::new("/live/app"), |_| None);
            let treatments = [&["init"][..], &["output", "-json"], &["plan"]]
                .map(|call| invocation.treatment(call, Path::new(folder)));
            assert_eq!(treatments, [init, output, Run], "{asked} in {folder}");
        }
    }
}
