//! `outcrop exec` and `outcrop env`.

use std::ffi::OsString;
use std::io::ErrorKind;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, ExitCode};
use std::time::Instant;

use anyhow::{Context, anyhow, bail};
use clap::Args;

use super::client::Client;
use super::configurations::Configurations;
use super::terragrunt::setup::Setup;
use super::token_source::{TOKEN, TokenSource, Tokens, value};
use super::{Outcome, output, refusals, rehearsing, supervising};
use crate::auth::is_session_token;
use crate::migration::{Destination, Handover, PASSWORD};

#[derive(Args)]
pub struct Exec {
    #[command(flatten)]
    source: TokenSource,
    /// The command is Terragrunt: have every `dependency` read from Outcrop
    #[arg(long, env = "OUTCROP_TERRAGRUNT")]
    terragrunt: bool,
    /// Read this preview's values in place of the releases. Nothing can be applied
    #[arg(long, env = "OUTCROP_PREVIEW", value_name = "ID")]
    preview: Option<String>,
    /// Take the consumer's placeholders for producers and outputs that do not exist yet. Nothing can be applied
    #[arg(long, env = "OUTCROP_PLACEHOLDERS")]
    placeholders: bool,
    /// The program to run, and its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "COMMAND")]
    command: Vec<OsString>,
}

impl Exec {
    pub async fn run(self) -> Outcome {
        let (program, arguments) = self.command.split_first().context("no command was given")?;
        let rehearsal =
            rehearsing::wanted(self.preview.as_deref(), self.placeholders, &self.command)?;
        let mut tokens = self.source.tokens().await?;
        if let Some(rehearsal) = rehearsal {
            tokens.lasting = rehearsal.around(&tokens.lasting);
        }
        let mut command = Command::new(program);
        let mut used = tokens.lasting.as_str();
        if self.terragrunt {
            let url =
                tokens.url.as_deref().context("--terragrunt needs the server: set OUTCROP_URL")?;
            command = Setup::command(program, arguments, url)?;
            command.env(TOKEN, &tokens.lasting);
            command.envs(
                value(PASSWORD)
                    .filter(|it| *it == *tokens.given)
                    .map(|_| (PASSWORD, &tokens.lasting)),
            );
        } else {
            let (Handover { variables, note, .. }, token) = handover(self.folder(), &tokens)?;
            note.iter().for_each(|note| output::warn(&format!("note: {note}")));
            give(command.args(arguments), &variables, token);
            used = token;
        }
        if rehearsal.is_some() {
            anyhow::ensure!(
                used == tokens.lasting,
                "this stack reads another server than OUTCROP_URL"
            );
            rehearsing::forbid_writes(&mut command);
        }
        let began = Instant::now();
        let error = match tokens.url.as_deref().and_then(|url| url.parse().ok()) {
            // With no server to ask afterwards, the program can take this process's place.
            None => command.exec(),
            Some(url) => match supervising::run(command).await {
                Ok(status) => {
                    let client = Client::with_token(url, used);
                    if status.code().is_some_and(|code| code != 0) || rehearsal.is_some() {
                        refusals::tell(&client, began.elapsed()).await;
                    }
                    if let Some(id) =
                        rehearsal.and_then(|it| it.preview).filter(|_| status.code() == Some(1))
                    {
                        rehearsing::report_failure(&client, id, &self.command).await;
                    }
                    return Ok(supervising::end_as(status));
                }
                Err(error) => error,
            },
        };
        output::warn(&format!("error: cannot run {}: {error}", program.display()));
        Ok(ExitCode::from(if error.kind() == ErrorKind::NotFound { 127 } else { 126 }))
    }

    fn folder(&self) -> &Path {
        let mut arguments = self.command.iter().filter_map(|argument| argument.to_str());
        Path::new(arguments.find_map(|argument| argument.strip_prefix("-chdir=")).unwrap_or("."))
    }
}

#[derive(Args)]
pub struct Env {
    #[command(flatten)]
    source: TokenSource,
}

impl Env {
    pub async fn run(self) -> Outcome {
        let tokens = self.source.tokens().await?;
        let (Handover { variables, note, .. }, token) = handover(Path::new("."), &tokens)?;
        note.iter().for_each(|note| output::warn(&format!("note: {note}")));
        // No shell can export the name for a host with a port.
        let names = variables
            .iter()
            .filter(|name| name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_'));
        output::print(&String::from_iter(names.map(|name| format!("export {name}='{token}'\n"))))
    }
}

/// How Terraform gets a token in this folder, and which.
pub fn handover<'a>(
    folder: &Path,
    Tokens { given, lasting, url }: &'a Tokens,
) -> anyhow::Result<(Handover, &'a str)> {
    let destination =
        url.as_deref().map(Destination::parse).transpose().map_err(|why| anyhow!(why))?;
    let mut configurations = Configurations::default();
    let folder = folder.canonicalize().context("cannot find the stack's folder")?;
    configurations.read_module(&folder);
    let stacks = configurations.modules.stacks();
    let stack = stacks.iter().find(|stack| stack.folder == folder);
    let others = |name: &str| value(name).filter(|_| !holds_a_session(name));
    let handover =
        Handover::decide(stack, destination.as_ref(), given, others).map_err(|why| anyhow!(why))?;
    match &handover.other_server {
        Some(other) if is_session_token(given) => {
            bail!("this stack reads {other}, and the session is another server's")
        }
        Some(_) => Ok((handover, given)),
        None => Ok((handover, lasting)),
    }
}

pub fn give(command: &mut Command, variables: &[String], token: &str) {
    // One that `outcrop env` has left would reach this stack's own backend.
    if holds_a_session(PASSWORD) {
        command.env_remove(PASSWORD);
    }
    command.env(TOKEN, token).envs(variables.iter().map(|name| (name, token)));
}

fn holds_a_session(variable: &str) -> bool {
    value(variable).is_some_and(|it| it.to_str().is_some_and(is_session_token))
}
