//! This program as Terragrunt's Terraform. It answers for dependencies, and hands all else to the real one.

use std::collections::BTreeMap;
use std::io::Write;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode, Stdio};
use std::{env, fs};

use anyhow::{Context, anyhow, bail, ensure};
use serde::Deserialize;
use serde_json::value::RawValue;
use url::Url;

use super::required;
use super::setup::{FOLDER, Setup};
use crate::cli::client::{Client, problem};
use crate::cli::configurations::{Configurations, add_arguments};
use crate::cli::token_source::{TOKEN, Tokens};
use crate::cli::{Outcome, exec, output};
use crate::migration::{Backend, Inputs, Treatment, unit_of};
use crate::policy::Source;

/// The producer is granted, and has nothing yet. Terragrunt then takes the mocks.
const NOT_APPLIED: [&str; 3] = ["no_state", "no_such_producer", "no_such_release"];

struct Call {
    setup: Setup,
    real: PathBuf,
    folder: PathBuf,
    token: String,
}

pub async fn run(setup: Setup, real: PathBuf) -> Outcome {
    let token = env::var(TOKEN).with_context(|| format!("{TOKEN} is not set"))?;
    let call = Call { setup, real, folder: env::current_dir()?, token };
    let arguments =
        Vec::from_iter(env::args_os().skip(1).map(|it| it.to_string_lossy().into_owned()));
    let arguments = Vec::from_iter(arguments.iter().map(String::as_str));
    let treatment = match env::var_os("TG_CTX_HOOK_NAME") {
        Some(_) => Treatment::Run,
        None => call.setup.invocation.treatment(&arguments, &call.folder),
    };
    if arguments.first() == Some(&"init") {
        call.note_init(&arguments)?;
    }
    match treatment {
        Treatment::Run => call.hand_over(),
        Treatment::Skip => Ok(ExitCode::SUCCESS),
        Treatment::RunAndDefer => call.run_and_defer(),
        Treatment::ReadFromOutcrop => call.read().await,
        Treatment::Ambiguous => bail!(
            "with another download folder, this unit's `output -json` cannot be told from a dependency's: add -no-color"
        ),
    }
}

impl Call {
    /// Where something is kept for the next call in this folder.
    fn note(&self, kind: &str) -> PathBuf {
        self.setup.folder.join(format!(
            "{}.{kind}",
            crate::digest::of(self.folder.as_os_str().as_encoded_bytes())
        ))
    }

    /// Only the backend's arguments that locate the state are kept, and no credential.
    fn note_init(&self, arguments: &[&str]) -> anyhow::Result<()> {
        let more = ["TF_CLI_ARGS_init", "TF_CLI_ARGS"]
            .map(|name| env::var(name).unwrap_or_default())
            .join(" ");
        let more = shlex::split(&more).context("TF_CLI_ARGS has an open quote")?;
        let all = Vec::from_iter(more.iter().map(String::as_str).chain(arguments.iter().copied()));
        let given = all.iter().enumerate().filter_map(|(position, argument)| {
            match argument.trim_start_matches('-').strip_prefix("backend-config")? {
                "" => all.get(position + 1).copied(),
                rest => rest.strip_prefix('='),
            }
        });
        let given =
            given.filter(|it| it.split_once('=').is_none_or(|(name, _)| Backend::needs(name)));
        fs::remove_file(self.note("failure")).ok();
        Ok(fs::write(self.note("init"), serde_json::to_vec(&Vec::from_iter(given))?)?)
    }

    fn command(&self) -> anyhow::Result<Command> {
        let (given, url) = (self.token.clone(), Some(self.setup.url.clone()));
        let tokens = Tokens { lasting: given.clone(), given, url };
        let (handover, token) = exec::handover(&self.folder, &tokens)?;
        let mut command = Command::new(&self.real);
        command.args(env::args_os().skip(1)).env("PATH", &self.setup.path).env_remove(FOLDER);
        exec::give(&mut command, &handover.variables, token);
        Ok(command)
    }

    fn hand_over(&self) -> Outcome {
        if let Ok(failure) = fs::read(self.note("failure")) {
            std::io::stderr().write_all(&failure)?;
            bail!("`init` has failed");
        }
        Err(self.command()?.exec()).with_context(|| format!("cannot run {}", self.real.display()))
    }

    fn run_and_defer(&self) -> Outcome {
        let ended = self.command()?.stdin(Stdio::inherit()).stdout(Stdio::inherit()).output()?;
        match ended.status.success() {
            true => std::io::stderr().write_all(&ended.stderr)?,
            false => fs::write(self.note("failure"), ended.stderr)?,
        }
        Ok(ExitCode::SUCCESS)
    }

    async fn read(&self) -> Outcome {
        #[derive(Deserialize)]
        struct State<'a> {
            #[serde(borrow)]
            outputs: BTreeMap<String, &'a RawValue>,
        }
        let (source, url) = (self.source()?, Url::parse(&self.setup.url)?);
        let ((backend, mut query), place) = (source.arguments(), source.place());
        let required = required::outputs_of(unit_of(&self.folder), &self.setup)?;
        query.extend((!required.is_empty()).then(|| ("uses", required.join(","))));
        let client = Client::with_token(url, &self.token);
        let reply = match client.query(&["states", backend], &query).await {
            Err(error) if problem(&error).is_some_and(|it| NOT_APPLIED.contains(&&*it.code)) => {
                return output::print("{}\n");
            }
            Err(error) if required.is_empty() => bail!("Outcrop does not give {place}: {error:#}"),
            reply => reply.with_context(|| {
                format!("Outcrop does not give {place} with {}", required.join(", "))
            })?,
        };
        let State { outputs } = reply.parse()?;
        ensure!(!outputs.is_empty(), "{place} has no output that is granted and shareable");
        output::print(&serde_json::to_string(&outputs)?)
    }

    /// The state that Terraform would read here.
    fn source(&self) -> anyhow::Result<Source> {
        let mut configurations = Configurations::default();
        configurations.read_module(&self.folder);
        let mut module = configurations.modules.0.remove(&self.folder).unwrap_or_default();
        let given = fs::read(self.note("init"))
            .ok()
            .map(|it| serde_json::from_slice::<Vec<String>>(&it))
            .transpose()?;
        let mut inputs = Inputs::default();
        for argument in given.iter().flatten() {
            match argument.split_once('=') {
                Some((name, value)) => inputs.backend.add(name, value),
                None => add_arguments(&mut inputs.backend, Path::new(argument))
                    .map_err(|why| anyhow!(why))?,
            }
        }
        module.inputs = Some(inputs);
        let data = self.folder.join(env::var_os("TF_DATA_DIR").unwrap_or(".terraform".into()));
        let mut backend = match module.backend(&self.folder) {
            Some(backend) => backend,
            None if module.faults.is_empty() => Backend::local(),
            None => bail!("the dependency's backend is not known: {}", module.faults.join("; ")),
        };
        if given.is_none_or(|given| given.is_empty())
            && let Ok(file) = fs::read(data.join("terraform.tfstate"))
        {
            backend = backend.as_initialised(
                &serde_json::from_slice(&file).ok().context("cannot read what `init` recorded")?,
            );
        }
        let workspace = env::var("TF_WORKSPACE").ok().filter(|name| !name.is_empty());
        let workspace = workspace
            .or(fs::read_to_string(data.join("environment")).ok())
            .unwrap_or("default".into());
        let place = backend.in_workspace(workspace.trim()).place(Some(&self.folder));
        Ok(place
            .map_err(|why| anyhow!("where the dependency's state is cannot be told: {why}"))?
            .source)
    }
}
