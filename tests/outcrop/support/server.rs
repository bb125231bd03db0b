//! A running `outcrop serve`. To restart it, end it and serve the same site again.

use std::process::Command;

use serde_json::Value;

use super::client::Client;
use super::command::{Finished, run};
use super::process::Process;
use super::site::Site;

pub struct Server<'site> {
    pub url: String,
    pub process: Process,
    site: &'site Site,
}

impl<'site> Server<'site> {
    pub async fn start(site: &'site Site, command: &mut Command) -> Self {
        let mut process = Process::spawn(command);
        let announced_url = |line: &str| {
            let entry: Value = serde_json::from_str(line).ok()?;
            (entry["message"] == "listening").then(|| entry["url"].as_str().unwrap().to_owned())
        };
        let url = process.wait_for_line("the server listens", announced_url).await;
        Self { url, process, site }
    }

    /// It trusts the site's `cert.pem`, if there is one.
    pub fn anonymous(&self) -> Client {
        let roots = std::fs::read(self.site.path("cert.pem"))
            .map(|pem| reqwest::Certificate::from_pem_bundle(&pem));
        Client::trusting(&self.url, roots.into_iter().flatten().flatten().collect())
    }

    /// A client with the token of the consumer or operator of that name.
    pub fn client(&self, subject: &str) -> Client {
        self.anonymous().with_token(&self.site.issuer.token(subject))
    }

    /// Runs a client command with that token.
    pub fn cli(&self, subject: &str, arguments: &[&str]) -> Finished {
        let token = self.site.issuer.token(subject);
        run(self.site.outcrop(arguments).env("OUTCROP_URL", &self.url).env("OUTCROP_TOKEN", token))
    }

    /// Waits until the operator `platform` is told this.
    pub async fn wait_for_status(&self, text: &str) {
        let says = async || self.cli("platform", &["status"]).success().contains(text);
        super::wait::eventually(&format!("the status mentions {text}"), says).await;
    }

    pub async fn wait_for_log(&mut self, text: &str) {
        let what = format!("the log mentions {text}");
        self.process.wait_for_line(&what, |line| line.contains(text).then_some(())).await;
    }

    /// Shuts down gracefully, and returns the log and the audit lines.
    pub async fn stop(mut self) -> String {
        self.process.signal("TERM");
        assert_eq!(self.process.wait().await.code(), Some(0));
        self.process.stderr() + &self.process.stdout()
    }

    pub async fn crash(mut self) {
        self.process.signal("KILL");
        self.process.wait().await;
    }
}
