//! Where `exec` and `env` get a token from, and its trade for a session.

use std::env;
use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, anyhow, bail, ensure};
use clap::Args;
use reqwest::Method;
use secrecy::{ExposeSecret, SecretString};
use serde::Deserialize;
use url::Url;

use super::client::{Client, problem, small_answer};
use super::{output, saved_login};
use crate::address;
use crate::api::ProblemBody;
use crate::auth::is_session_token;
use crate::broker::operator::SessionToken;
use crate::connect::aws::{self, Aws};
use crate::connect::{http, secret};
use crate::migration::Destination;
use crate::policy::{AwsAccess, Secret};

pub const TOKEN: &str = "OUTCROP_TOKEN";
const GITHUB_URL: &str = "ACTIONS_ID_TOKEN_REQUEST_URL";
const GITHUB_BEARER: &str = "ACTIONS_ID_TOKEN_REQUEST_TOKEN";
/// The command may not need the server at all.
const PATIENCE_FOR_A_SESSION: Duration = Duration::from_secs(5);

#[derive(Args)]
pub struct TokenSource {
    /// Take the token from this file
    #[arg(long, env = "OUTCROP_TOKEN_FILE", value_name = "FILE")]
    token_file: Option<PathBuf>,
    /// Or from this variable. Otherwise it comes from OUTCROP_TOKEN, GitHub Actions or `outcrop login`
    #[arg(long, env = "OUTCROP_TOKEN_ENV", value_name = "NAME", conflicts_with = "token_file")]
    token_env: Option<String>,
    /// Or ask AWS STS for one, with the AWS credentials at hand
    #[arg(long, env = "OUTCROP_AWS", conflicts_with_all = ["token_file", "token_env"])]
    aws: bool,
    /// The audience to ask GitHub Actions or AWS for
    #[arg(long, env = "OUTCROP_AUDIENCE", default_value = "outcrop")]
    audience: String,
    /// The server. Needed for a session, by --terragrunt, and by blocks that read it with the `remote` backend
    #[arg(long, env = "OUTCROP_URL")]
    url: Option<String>,
}

pub struct Tokens {
    pub given: String,
    /// A session if one was to be had, and otherwise the same.
    pub lasting: String,
    /// The remembered server counts only for the remembered session.
    pub url: Option<String>,
}

impl TokenSource {
    fn url(&self) -> Option<&str> {
        self.url.as_deref().filter(|url| !url.is_empty())
    }

    pub async fn tokens(&self) -> anyhow::Result<Tokens> {
        self.url().map(Destination::parse).transpose().map_err(|why| anyhow!(why))?;
        let (given, url) = match (self.token().await?, self.url().or(saved_login::url())) {
            (Some(token), _) => (token.expose_secret().trim().to_owned(), self.url()),
            (None, Some(url)) if saved_login::get().is_some() => {
                (saved_login::token_for(&url.parse()?)?.to_owned(), Some(url))
            }
            (None, _) => bail!(
                "there is no token: set {TOKEN}, or give --token-env or --token-file, or run `outcrop login`"
            ),
        };
        let is_plain = |token: &str| {
            token.bytes().all(|byte| byte.is_ascii_alphanumeric() || b".-_".contains(&byte))
        };
        ensure!(
            is_plain(&given) && (given.split('.').count() == 3 || is_session_token(&given)),
            "the token is not a JWT"
        );
        let session = match url.filter(|_| !is_session_token(&given)) {
            Some(url) => trade(url, &given).await.unwrap_or_else(|error| {
                output::warn(&format!(
                    "note: the command gets the token itself, and no session: {error:#}"
                ));
                None
            }),
            None => None,
        };
        Ok(Tokens {
            lasting: session.filter(|it| is_plain(it)).unwrap_or_else(|| given.clone()),
            given,
            url: url.map(str::to_owned),
        })
    }

    async fn token(&self) -> anyhow::Result<Option<SecretString>> {
        let secret = match (&self.token_file, &self.token_env) {
            _ if self.aws => {
                return self.ask_aws().await.map(Some).context("cannot get a token from AWS");
            }
            (Some(path), _) => Secret::File(path.clone()),
            // It would be printed as the name of a variable that is not set.
            (_, Some(name)) if name.contains('.') => {
                bail!("--token-env takes a variable's name, and not its value")
            }
            (_, Some(name)) => Secret::Env(name.clone()),
            _ if is_set(TOKEN) => Secret::Env(TOKEN.into()),
            _ if is_set(GITHUB_URL) => {
                return self
                    .ask_github()
                    .await
                    .map(Some)
                    .context("cannot get a token from GitHub Actions");
            }
            _ if is_set("GITHUB_ACTIONS") => {
                bail!(
                    "this job cannot ask for a token: give it `permissions: {{ id-token: write }}`"
                )
            }
            _ => return Ok(None),
        };
        secret::reveal(&secret).await.map(Some).map_err(|why| anyhow!(why))
    }

    async fn ask_aws(&self) -> anyhow::Result<SecretString> {
        let sts = Aws::new().sts(&AwsAccess::default()).await;
        ensure!(
            sts.config().region().is_some(),
            "only a regional endpoint gives one: set AWS_REGION"
        );
        let request =
            sts.get_web_identity_token().audience(&self.audience).signing_algorithm("RS256");
        let answer = request.send().await.map_err(|error| match aws::describe(&error) {
            why if why.starts_with("OutboundWebIdentityFederationDisabled") => {
                anyhow!(
                    "{why}. Run `aws iam enable-outbound-web-identity-federation` in this account"
                )
            }
            why => anyhow!(aws::denial(&error, "sts:GetWebIdentityToken").unwrap_or(why)),
        })?;
        Ok(answer.web_identity_token.context("its answer has no token")?.into())
    }

    async fn ask_github(&self) -> anyhow::Result<SecretString> {
        #[derive(Deserialize)]
        struct Answer {
            value: String,
        }
        let url = env::var(GITHUB_URL).ok().and_then(|url| Url::parse(&url).ok());
        let mut url = url
            .filter(address::is_safe)
            .with_context(|| format!("{GITHUB_URL} is no https URL"))?;
        url.query_pairs_mut().append_pair("audience", &self.audience);
        let bearer = secret::reveal(&Secret::Env(GITHUB_BEARER.into())).await;
        let request = http::client()?
            .get(url)
            .bearer_auth(bearer.map_err(|why| anyhow!(why))?.expose_secret());
        let Answer { value } =
            small_answer(request, "it").await?.context("its answer has no token")?;
        Ok(value.into())
    }
}

/// `None` if the server has no sessions for such tokens.
async fn trade(url: &str, token: &str) -> anyhow::Result<Option<String>> {
    let client = Client::with_token(url.parse()?, token);
    let request = client.request(Method::POST, &["sessions"])?.timeout(PATIENCE_FOR_A_SESSION);
    let has_none = |it: &ProblemBody| ["no_session", "not_found"].contains(&it.code.as_str());
    match client.send(request).await {
        Err(error) if problem(&error).is_some_and(has_none) => Ok(None),
        reply => Ok(Some(reply?.parse::<SessionToken>()?.token)),
    }
}

fn is_set(variable: &str) -> bool {
    value(variable).is_some()
}

pub fn value(variable: &str) -> Option<OsString> {
    env::var_os(variable).filter(|value| !value.is_empty())
}
