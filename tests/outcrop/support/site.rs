//! One installation's files: policies, local states, keys and the database.

use std::cell::Cell;
use std::fs;
use std::path::PathBuf;
use std::process::Command;

use serde_json::{Value, json};
use tempfile::TempDir;

use super::command::outcrop;
use super::issuer::{AUDIENCE, Issuer};
use super::postgres::Postgres;
use super::receiver::WEBHOOK_SECRET;
use super::server::Server;
use super::state::State;

thread_local! {
    static ON_POSTGRES: Cell<bool> = const { Cell::new(false) };
}

pub struct Site {
    folder: TempDir,
    pub postgres: Option<Postgres>,
    /// Known to the policy as `ci`. Its tokens' subjects name consumers and operators.
    pub issuer: Issuer,
}

impl Site {
    pub fn new() -> Self {
        let issuer = Issuer::new("https://ci.test", "ci-1");
        let postgres = ON_POSTGRES.get().then(Postgres::start);
        let site = Self { folder: TempDir::new().unwrap(), postgres, issuer };
        site.write("jwks.json", site.issuer.jwks().to_string());
        site.allow_sessions(Value::Null);
        site
    }

    /// Sets `session_lifetime` for `ci`, or takes it away with null.
    pub fn allow_sessions(&self, lifetime: Value) {
        let mut entry =
            json!({"url": self.issuer.url, "audience": AUDIENCE, "jwks_file": "../jwks.json"});
        entry
            .as_object_mut()
            .unwrap()
            .extend((!lifetime.is_null()).then(|| ("session_lifetime".into(), lifetime)));
        self.declare("issuers", "ci", entry);
    }

    /// Runs a test whose sites keep their data in PostgreSQL, not SQLite.
    pub fn on_postgres(test: fn()) {
        ON_POSTGRES.set(true);
        test();
        ON_POSTGRES.set(false);
    }

    /// The usual cast: `payments` may read `vpc_id` and `private_*` of the producer `network`.
    pub fn with_network() -> Self {
        let site = Self::new();
        site.local_producer("network", &Self::network("vpc-1"));
        site.consumer("payments", json!({"reads": {"network": ["vpc_id", "private_*"]}}));
        site
    }

    /// The state of that producer.
    pub fn network(vpc_id: &str) -> State {
        State::of(json!({"vpc_id": vpc_id, "private_subnets": ["a", "b"], "internal": "ungranted"}))
            .sensitive("private_key", "flagged-as-sensitive")
    }

    pub fn path(&self, relative: &str) -> PathBuf {
        self.folder.path().join(relative)
    }

    /// Replaces a file in one step, so that the server never sees half of it.
    pub fn write(&self, relative: &str, content: impl AsRef<[u8]>) {
        let (draft, path) = (self.path("draft"), self.path(relative));
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&draft, content).unwrap();
        fs::rename(draft, path).unwrap();
    }

    /// Sets one entry of the policy, in a file of its own. JSON is YAML too.
    pub fn declare(&self, section: &str, name: &str, entry: Value) {
        let policy = json!({section: {name: entry}});
        self.write(&format!("policies/{section}-{name}.yaml"), format!("{policy:#}\n"));
    }

    /// The `identities` that match [`Issuer::token`] for this subject.
    pub fn identities(subject: &str) -> Value {
        json!([{"issuer": "ci", "claims": {"sub": subject}}])
    }

    pub fn consumer(&self, name: &str, mut entry: Value) {
        entry["identities"] = Self::identities(name);
        self.declare("consumers", name, entry);
    }

    pub fn operator(&self, name: &str) {
        self.declare("operators", name, json!({"identities": Self::identities(name)}));
    }

    /// Declares a producer that reads `states/NAME.tfstate`, with any further keys in `entry`.
    pub fn declare_local(&self, name: &str, mut entry: Value) {
        entry["source"] = json!({"local": {"path": format!("../states/{name}.tfstate")}});
        self.declare("producers", name, entry);
    }

    pub fn local_producer(&self, name: &str, state: &State) {
        self.apply(name, state);
        self.declare_local(name, json!({}));
    }

    pub fn apply(&self, producer: &str, state: &State) {
        self.write_state(producer, state.render());
    }

    pub fn write_state(&self, producer: &str, content: impl AsRef<[u8]>) {
        self.write(&format!("states/{producer}.tfstate"), content);
    }

    /// The database with its journal files.
    pub fn database_files(&self) -> Vec<PathBuf> {
        let paths = fs::read_dir(self.folder.path()).unwrap().map(|entry| entry.unwrap().path());
        paths.filter(|path| path.to_string_lossy().contains("outcrop.db")).collect()
    }

    /// An `outcrop` command that runs in this site's folder.
    pub fn outcrop(&self, arguments: &[&str]) -> Command {
        let mut command = outcrop(arguments);
        command.current_dir(self.folder.path()).env("WEBHOOK_SECRET", WEBHOOK_SECRET);
        command
    }

    /// The defaults are variables, so that any of `flags` overrides them.
    pub fn serve_command(&self, flags: &[&str]) -> Command {
        let mut command = self.outcrop(&["serve"]);
        command
            .args(flags)
            .env("OUTCROP_POLICIES", "policies")
            .env("OUTCROP_LISTEN", "127.0.0.1:0")
            .env(
                "OUTCROP_DATABASE",
                self.postgres.as_ref().map_or("sqlite://outcrop.db".into(), Postgres::url),
            )
            .env("OUTCROP_POLL_INTERVAL", "200ms")
            .env("OUTCROP_SSM_WRITES_PER_SECOND", "100");
        command
    }

    pub async fn serve(&self) -> Server<'_> {
        self.serve_with(&[]).await
    }

    pub async fn serve_with(&self, flags: &[&str]) -> Server<'_> {
        Server::start(self, &mut self.serve_command(flags)).await
    }
}
