//! `outcrop exec`.

use std::env;
use std::ffi::OsString;
use std::io::ErrorKind;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};
use std::time::Duration;

use anyhow::{Context, anyhow, bail, ensure};
use clap::Args;
use secrecy::{ExposeSecret, SecretString};
use serde::Deserialize;
use url::Url;

use super::configurations::Configurations;
use super::terragrunt::session::Session;
use super::{Outcome, output};
use crate::address;
use crate::connect::{http, secret};
use crate::migration::{Destination, Handover};
use crate::policy::Secret;

pub const TOKEN: &str = "OUTCROP_TOKEN";
const GITHUB_URL: &str = "ACTIONS_ID_TOKEN_REQUEST_URL";
const GITHUB_BEARER: &str = "ACTIONS_ID_TOKEN_REQUEST_TOKEN";
const MAX_ANSWER_BYTES: usize = 64 * 1024;

#[derive(Args)]
pub struct Exec {
    /// Take the token from this file
    #[arg(long, env = "OUTCROP_TOKEN_FILE", value_name = "FILE")]
    token_file: Option<PathBuf>,
    /// Or from this variable. Otherwise it comes from OUTCROP_TOKEN, or from GitHub Actions
    #[arg(long, env = "OUTCROP_TOKEN_ENV", value_name = "NAME", conflicts_with = "token_file")]
    token_env: Option<String>,
    /// The audience to ask GitHub Actions for
    #[arg(long, env = "OUTCROP_AUDIENCE", default_value = "outcrop")]
    audience: String,
    /// The server. Needed by --terragrunt, and by blocks that read it with the `remote` backend
    #[arg(long, env = "OUTCROP_URL")]
    url: Option<String>,
    /// The command is Terragrunt: have every `dependency` read from Outcrop
    #[arg(long, env = "OUTCROP_TERRAGRUNT")]
    terragrunt: bool,
    /// The program to run, and its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "COMMAND")]
    command: Vec<OsString>,
}

impl Exec {
    pub async fn run(self) -> Outcome {
        let (program, arguments) = self.command.split_first().context("no command was given")?;
        let token = self.token().await?;
        let token = token.expose_secret().trim();
        let is_jwt = token.split('.').count() == 3
            && token.bytes().all(|byte| byte.is_ascii_alphanumeric() || b".-_".contains(&byte));
        ensure!(is_jwt, "the token is not a JWT");
        let url = self.url.as_deref().filter(|url| !url.is_empty());
        let mut command = Command::new(program);
        if self.terragrunt {
            let url = url.context("--terragrunt needs the server: set OUTCROP_URL")?;
            Destination::parse(url).map_err(|why| anyhow!(why))?;
            command = Session::command(program, arguments, url)?;
        } else {
            let Handover { variables, note } = handover(self.folder(), url, token)?;
            note.iter().for_each(|note| output::warn(&format!("note: {note}")));
            command.args(arguments).envs(variables.iter().map(|name| (name, token)));
        }
        command.env(TOKEN, token);
        // The program takes this process's place, and so gets its signals and gives its status.
        let error = command.exec();
        output::warn(&format!("error: cannot run {}: {error}", program.display()));
        Ok(ExitCode::from(if error.kind() == ErrorKind::NotFound { 127 } else { 126 }))
    }

    fn folder(&self) -> &Path {
        let mut arguments = self.command.iter().filter_map(|argument| argument.to_str());
        Path::new(arguments.find_map(|argument| argument.strip_prefix("-chdir=")).unwrap_or("."))
    }

    async fn token(&self) -> anyhow::Result<SecretString> {
        let secret = match (&self.token_file, &self.token_env) {
            (Some(path), _) => Secret::File(path.clone()),
            // It would be printed as the name of a variable that is not set.
            (_, Some(name)) if name.contains('.') => {
                bail!("--token-env takes a variable's name, and not its value")
            }
            (_, Some(name)) => Secret::Env(name.clone()),
            _ if is_set(TOKEN) => Secret::Env(TOKEN.into()),
            _ if is_set(GITHUB_URL) => {
                return self.ask_github().await.context("cannot get a token from GitHub Actions");
            }
            _ if is_set("GITHUB_ACTIONS") => {
                bail!(
                    "this job cannot ask for a token: give it `permissions: {{ id-token: write }}`"
                )
            }
            _ => bail!("there is no token: set {TOKEN}, or give --token-env or --token-file"),
        };
        secret::reveal(&secret).await.map_err(|why| anyhow!(why))
    }

    async fn ask_github(&self) -> anyhow::Result<SecretString> {
        #[derive(Deserialize)]
        struct Answer {
            value: String,
        }
        let url = env::var(GITHUB_URL).ok().and_then(|url| Url::parse(&url).ok());
        let mut url = url
            .filter(|url| address::is_protected(url) && !address::names_forbidden_address(url))
            .with_context(|| format!("{GITHUB_URL} is no https URL"))?;
        url.query_pairs_mut().append_pair("audience", &self.audience);
        let bearer = secret::reveal(&Secret::Env(GITHUB_BEARER.into())).await;
        let request = http::client()?
            .get(url)
            .bearer_auth(bearer.map_err(|why| anyhow!(why))?.expose_secret())
            .timeout(Duration::from_secs(30));
        let response = request.send().await.map_err(|error| anyhow!(http::describe(error)))?;
        ensure!(response.status().is_success(), "it answered {}", response.status());
        let body =
            http::bounded_body(response, MAX_ANSWER_BYTES).await.map_err(|it| anyhow!(it))?;
        let answer: Answer =
            serde_json::from_slice(&body).ok().context("its answer has no token")?;
        Ok(answer.value.into())
    }
}

/// How Terraform gets the token in this folder.
pub fn handover(folder: &Path, url: Option<&str>, token: &str) -> anyhow::Result<Handover> {
    let destination = url.map(Destination::parse).transpose().map_err(|why| anyhow!(why))?;
    let mut configurations = Configurations::default();
    let folder = folder.canonicalize().context("cannot find the stack's folder")?;
    configurations.read_module(&folder);
    let stacks = configurations.modules.stacks();
    let stack = stacks.iter().find(|stack| stack.folder == folder);
    Handover::decide(stack, destination.as_ref(), token, value).map_err(|why| anyhow!(why))
}

fn is_set(variable: &str) -> bool {
    value(variable).is_some()
}

fn value(variable: &str) -> Option<OsString> {
    env::var_os(variable).filter(|value| !value.is_empty())
}
