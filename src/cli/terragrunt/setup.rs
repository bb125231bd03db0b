//! What `exec --terragrunt` leaves in a temporary folder: links to this program under Terraform's names,
//! and what it must know when Terragrunt calls it by them. No token is written there.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{env, fs};

use anyhow::{Context, ensure};
use serde::{Deserialize, Serialize};

use crate::migration::Invocation;

pub const FOLDER: &str = "OUTCROP_STAND_IN";
/// Otherwise Terragrunt may download a dependency's state by itself.
pub const NO_DIRECT_READS: &str = "TG_NO_DEPENDENCY_FETCH_OUTPUT_FROM_STATE";
const CHOSEN_PROGRAM: &str = "TG_TF_PATH";
const FILE: &str = "setup.json";
/// Terragrunt takes this process's place, so something else has to clean up after it.
const CLEANER: &str = r#"while kill -0 "$0"; do sleep 1; done; rm -r "$1""#;

#[derive(Serialize, Deserialize)]
pub struct Setup {
    pub folder: PathBuf,
    pub url: String,
    pub invocation: Invocation,
    /// The real ones, by name.
    pub programs: BTreeMap<String, PathBuf>,
    /// `PATH` as it was.
    pub path: OsString,
}

impl Setup {
    pub fn command(
        program: &OsString,
        arguments: &[OsString],
        url: &str,
    ) -> anyhow::Result<Command> {
        let texts = Vec::from_iter(arguments.iter().map(|it| it.to_str().unwrap_or_default()));
        let mut invocation =
            Invocation::of(&texts, &env::current_dir()?, |name| env::var(name).ok());
        invocation.folder =
            invocation.folder.canonicalize().context("cannot find Terragrunt's working folder")?;
        let (path, flag) =
            (env::var_os("PATH").unwrap_or_default(), Invocation::flag(&texts, "--tf-path"));
        let chosen = flag
            .map(|(_, it)| it.to_owned())
            .or(env::var(CHOSEN_PROGRAM).ok())
            .filter(|it| !it.is_empty());
        let names = ["terraform", "tofu"].into_iter().chain(chosen.as_deref());
        let programs: BTreeMap<_, _> =
            names.filter_map(|name| Some((file_name(name), find(name, &path)?))).collect();
        ensure!(!programs.is_empty(), "neither terraform nor tofu is on the PATH");

        let temporary = tempfile::Builder::new().prefix("outcrop-").tempdir()?;
        let folder = temporary.path().to_owned();
        for name in programs.keys() {
            std::os::unix::fs::symlink(env::current_exe()?, folder.join(name))?;
        }
        let (mut command, mut arguments) = (Command::new(program), arguments.to_vec());
        if let Some(chosen) = &chosen {
            ensure!(find(chosen, &path).is_some(), "there is no program {chosen}");
            let link = folder.join(file_name(chosen));
            if let Some((position, _)) = flag {
                arguments[position] =
                    texts[position].strip_suffix(chosen).unwrap_or_default().into();
                arguments[position].push(&link);
            }
            command.env(CHOSEN_PROGRAM, link);
        }
        command.args(arguments).env(FOLDER, &folder).env(NO_DIRECT_READS, "true");
        command.env(
            "PATH",
            env::join_paths([folder.clone()].into_iter().chain(env::split_paths(&path)))?,
        );
        let setup = Self { folder, url: url.to_owned(), invocation, programs, path };
        fs::write(setup.folder.join(FILE), serde_json::to_vec(&setup)?)?;
        let mut cleaner = Command::new("sh");
        cleaner
            .args(["-c", CLEANER, &std::process::id().to_string()])
            .arg(temporary.keep())
            .process_group(0);
        cleaner
            .stdin(Stdio::null())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()
            .context("cannot run sh")?;
        Ok(command)
    }

    /// If this process was called by one of the links: what was left with them, and the real program.
    pub fn of_this_process() -> Option<(Self, PathBuf)> {
        let file = fs::read(Path::new(&env::var_os(FOLDER)?).join(FILE)).ok()?;
        let setup: Self = serde_json::from_slice(&file).ok()?;
        let real = setup.programs.get(&file_name(env::args_os().next()?.to_str()?))?.clone();
        Some((setup, real))
    }
}

fn file_name(program: &str) -> String {
    program.rsplit('/').take(1).collect()
}

fn find(program: &str, path: &OsString) -> Option<PathBuf> {
    let folders =
        if program.contains('/') { vec![PathBuf::new()] } else { env::split_paths(path).collect() };
    std::path::absolute(folders.iter().map(|folder| folder.join(program)).find(|it| it.is_file())?)
        .ok()
}
