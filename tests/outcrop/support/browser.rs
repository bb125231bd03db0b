//! A headless browser, and an OpenID provider for it to sign in at. Selectors are Playwright's.

use std::cell::Cell;
use std::fs;
use std::process::Command;

use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tempfile::TempDir;

use super::client::Client;
use super::command::isolated;
use super::process::Process;
use super::server::Server;
use super::site::Site;
use super::tools::{project_path, tool};
use super::wait::eventually;

/// With characters that forms and Basic authentication encode differently.
const CLIENT_SECRET: &str = "s3cret+/=:~client";

thread_local! {
    static BROWSER: Cell<&str> = const { Cell::new("chromium") };
}

fn node(script: &str) -> Command {
    let mut command = isolated(tool("programs/bin/node"));
    command.arg(project_path("tests/outcrop/support").join(script));
    command.env("NODE_PATH", tool("node/node_modules"));
    command
}

async fn start(command: &mut Command) -> (Process, String) {
    let mut process = Process::spawn(command);
    let url = |line: &str| line.strip_prefix("ready at ").map(str::to_owned);
    let url = process.wait_for_line("the script is ready", url).await;
    (process, url)
}

pub struct Browser {
    driver: Client,
    process: Process,
    _home: TempDir,
}

impl Browser {
    /// Runs a test whose browsers are Firefox, not Chromium.
    pub fn in_firefox(test: fn()) {
        let usual = BROWSER.replace("firefox");
        test();
        BROWSER.set(usual);
    }

    pub fn name() -> &'static str {
        BROWSER.get()
    }

    pub async fn start() -> Self {
        let (home, mut command) = (TempDir::new().unwrap(), node("browser.js"));
        command.arg(Self::name()).arg(fs::read_link(tool(Self::name())).unwrap());
        let (process, url) =
            start(command.env("HOME", home.path()).env("TMPDIR", home.path())).await;
        Self { driver: Client::new(&url), process, _home: home }
    }

    /// One of the steps in `browser.js`.
    pub async fn ask<T: DeserializeOwned>(&self, step: &str, words: &[&str]) -> T {
        let answer = self.driver.post_json(&format!("/{step}"), json!(words)).await;
        serde_json::from_value(answer.ok()).unwrap()
    }

    pub async fn step(&self, step: &str, words: &[&str]) {
        self.ask::<Value>(step, words).await;
    }

    pub async fn open(&self, url: &str) {
        self.step("open", &[url]).await;
    }

    pub async fn fill(&self, selector: &str, text: &str) {
        self.step("fill", &[selector, text]).await;
    }

    /// Clicks, and waits for the next page.
    pub async fn follow(&self, selector: &str) {
        self.step("follow", &[selector]).await;
    }

    /// The same with Tab and Enter.
    pub async fn follow_by_keyboard(&self, selector: &str) {
        self.step("tabTo", &[selector]).await;
        self.step("enter", &[]).await;
    }

    /// What is visible in every match, with single spaces.
    pub async fn text(&self, selector: &str) -> String {
        let texts: Vec<String> = self.ask("text", &[selector]).await;
        Vec::from_iter(texts.iter().flat_map(|text| text.split_whitespace())).join(" ")
    }

    pub async fn assert_shows(&self, selector: &str, expected: &[&str]) {
        let text = self.text(selector).await;
        for expected in expected {
            assert!(text.contains(expected), "`{selector}` lacks {expected:?}: {text}");
        }
    }

    /// Loads the page again and again until it does.
    pub async fn wait_until_shown(&self, url: &str, selector: &str, expected: &str) {
        eventually(&format!("`{selector}` shows {expected:?}"), async || {
            self.open(url).await;
            self.text(selector).await.contains(expected)
        })
        .await;
    }

    pub async fn sign_in(&self, url: &str, token: &str) {
        self.open(&format!("{url}/console/sign-in")).await;
        self.fill("[name=token]", token).await;
        self.follow("text=Sign in with the token").await;
    }

    /// From the console's sign-in page.
    pub async fn sign_in_at_provider(&self, name: &str) {
        self.follow("text=Sign in with sso").await;
        self.answer_provider(name).await;
    }

    pub async fn answer_provider(&self, name: &str) {
        self.fill("[name=login]", name).await;
        self.fill("[name=password]", "anything").await;
        self.follow("button[type=submit]").await;
        self.follow("button[type=submit]").await;
    }

    pub async fn assert_no_incident(&self) {
        assert_eq!(self.ask::<Vec<String>>("incidents", &[]).await, [""; 0]);
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        self.process.end_with("TERM");
    }
}

pub struct OidcProvider {
    _process: Process,
}

impl OidcProvider {
    /// Adds it to the server's policy as `sso`. The user `sre` is an operator, by a group.
    pub async fn start(site: &Site, server: &Server<'_>) -> Self {
        let callback = format!("{}/console/sign-in/callback", server.url);
        let (process, url) = start(node("oidc_provider.js").args([&callback, CLIENT_SECRET])).await;
        site.write("client-secret", format!("{CLIENT_SECRET}\n"));
        let secret = json!({"file": "../client-secret"});
        let oidc = json!({"issuer": "sso", "client_id": "console", "client_secret": secret});
        let policy = json!({
            "issuers": {"sso": {"url": url, "audience": "outcrop", "session_lifetime": "1h"}},
            "console": {"url": server.url, "oidc": oidc},
            "operators": {"people": {"identities": [{"issuer": "sso", "claims": {"groups": "sre"}}]}},
        });
        site.write("policies/console.yaml", policy.to_string());
        let anyone = server.anonymous();
        let is_offered = async || anyone.get("/console/sign-in").await.body.contains("with sso");
        eventually("the console offers the provider", is_offered).await;
        Self { _process: process }
    }
}
