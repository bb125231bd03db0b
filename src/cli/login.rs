//! `outcrop login` and `outcrop logout`.

use std::collections::BTreeMap;
use std::process::{Command, Stdio};
use std::time::Duration;

use anyhow::{Context, anyhow, ensure};
use clap::Args;
use futures::StreamExt;
use jiff::{SignedDuration, Timestamp};
use oauth2::PkceCodeChallenge;
use reqwest::{Method, RequestBuilder};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};
use url::Url;

use super::client::{Client, problem, small_answer};
use super::saved_login::{self, SavedLogin};
use super::{Outcome, output};
use crate::address;
use crate::api::DISCOVERY;
use crate::auth::random_key;
use crate::connect::http;
use crate::migration::Destination;

/// As long as the server waits for the provider.
const PATIENCE: Duration = Duration::from_secs(600);
const MAX_REQUEST_BYTES: u64 = 64 * 1024;
const THANKS: &str = "HTTP/1.1 200 OK\r\nContent-Type: text/plain\r\nConnection: close\r\n\r\nYou can go back to the terminal.\n";

#[derive(Args)]
pub struct Login {
    /// The server. It is remembered
    #[arg(long, env = "OUTCROP_URL", default_value = saved_login::url(), required = saved_login::url().is_none())]
    url: Url,
    /// Print an address to open on any machine, and ask for the code that it shows
    #[arg(long, env = "OUTCROP_NO_BROWSER")]
    no_browser: bool,
}

#[derive(Deserialize)]
struct Services {
    #[serde(rename = "login.v1")]
    login: Option<Endpoints>,
}

#[derive(Deserialize)]
struct Endpoints {
    authz: String,
    token: String,
}

#[derive(Deserialize)]
struct Granted {
    access_token: String,
    expires_in: i32,
}

impl Login {
    pub async fn run(self) -> Outcome {
        let server = Destination::parse(self.url.as_str()).map_err(|why| anyhow!(why))?;
        let http = http::client()?;
        let Services { login } = answer(http.get(server.route(DISCOVERY)))
            .await
            .context("cannot ask the server how to log in")?;
        let login = login.context("this server has no logins: its policy needs `console.oidc`, whose issuer has `session_lifetime`")?;
        let mut page = Url::parse(&login.authz)
            .ok()
            .filter(address::is_protected)
            .context("the login page is not https")?;
        ensure!(login.token.starts_with('/'), "the server names another for its tokens");
        let (challenge, verifier) = PkceCodeChallenge::new_random_sha256();
        page.query_pairs_mut().extend_pairs([
            ("code_challenge", challenge.as_str()),
            ("code_challenge_method", "S256"),
        ]);

        let code = if self.no_browser { pasted_code(&page)? } else { returned_code(page).await? };
        let request = http.post(server.route(&login.token)).form(&[
            ("grant_type", "authorization_code"),
            ("code", code.trim()),
            ("code_verifier", verifier.secret()),
        ]);
        let Granted { access_token, expires_in } =
            answer(request).await.context("the code was not accepted")?;
        let expires_at = crate::time::now()
            .checked_add(SignedDuration::from_secs(expires_in.into()))
            .unwrap_or(Timestamp::MAX);
        SavedLogin { url: self.url.to_string(), session: Some((access_token, expires_at)) }
            .save()?;
        output::print(&format!("Logged in to {} until {expires_at}.\n", self.url))
    }
}

async fn answer<T: DeserializeOwned>(request: RequestBuilder) -> anyhow::Result<T> {
    small_answer(request, "the server").await?.context("the answer is not an Outcrop server's")
}

fn pasted_code(page: &Url) -> anyhow::Result<String> {
    output::warn("Open this in a browser, sign in, and paste the code here:");
    output::warn(page.as_str());
    Ok(std::io::stdin().lines().next().context("no code was given")??)
}

async fn returned_code(mut page: Url) -> anyhow::Result<String> {
    let (listener, state) = (TcpListener::bind("127.0.0.1:0").await?, random_key());
    let back = format!("http://{}/", listener.local_addr()?);
    page.query_pairs_mut().extend_pairs([("redirect_uri", &back), ("state", &state)]);
    output::warn(
        "Sign in with your browser. If none opens here, use --no-browser. The address is:",
    );
    output::warn(page.as_str());
    let mut browser = Command::new(std::env::var_os("BROWSER").unwrap_or("xdg-open".into()));
    browser
        .arg(page.as_str())
        .stdin(Stdio::null())
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .spawn()
        .ok();

    // Browsers open connections on which they send nothing.
    let connections = futures::stream::repeat(()).then(|()| listener.accept());
    let codes = connections
        .map(async |accepted| code_from(accepted.ok()?.0, &state).await)
        .buffer_unordered(16);
    let mut codes = std::pin::pin!(codes.filter_map(async |code| code));
    tokio::time::timeout(PATIENCE, codes.next())
        .await
        .ok()
        .flatten()
        .context("the sign-in did not end within ten minutes")
}

async fn code_from(mut connection: TcpStream, state: &str) -> Option<String> {
    let mut lines = BufReader::new((&mut connection).take(MAX_REQUEST_BYTES)).lines();
    let first = lines.next_line().await.ok()??;
    while !lines.next_line().await.ok()??.is_empty() {}
    let (_, query) = first.split(' ').nth(1)?.split_once('?')?;
    let mut fields: BTreeMap<_, _> =
        url::form_urlencoded::parse(query.as_bytes()).into_owned().collect();
    let code =
        fields.remove("code").filter(|_| fields.get("state").is_some_and(|sent| sent == state))?;
    connection.write_all(THANKS.as_bytes()).await.ok();
    Some(code)
}

pub async fn log_out() -> Outcome {
    let Some(SavedLogin { url, session: Some((token, _)) }) = saved_login::get() else {
        return output::print("You are not logged in.\n");
    };
    SavedLogin { url: url.clone(), session: None }.save()?;
    let client = Client::with_token(url.parse()?, token);
    match client.send(client.request(Method::POST, &["sessions", "end"])?).await {
        Err(error) if problem(&error).is_none_or(|it| it.status != 401) => {
            Err(error.context("the session is forgotten here, but the server has not ended it"))
        }
        _ => output::print("Logged out.\n"),
    }
}
