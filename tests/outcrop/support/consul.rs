//! A real Consul on loopback, with access control, one for each test that needs it.

use std::collections::BTreeMap;
use std::net::TcpListener;

use base64::prelude::{BASE64_STANDARD, Engine};
use reqwest::Method;
use serde_json::{Value, json};

use super::client::{Answer, Client};
use super::command::isolated;
use super::process::Process;
use super::tools::tool;
use super::wait::{eventually, eventually_some};

const ROOT_TOKEN: &str = "0b6c1d7e-5a44-4c3f-9d55-2f1e8a7b6c01";

pub struct Consul {
    pub url: String,
    root: Client,
    _process: Process,
}

impl Consul {
    pub async fn start() -> Self {
        loop {
            let listeners = [(); 3].map(|()| TcpListener::bind("127.0.0.1:0").unwrap());
            let [http, serf, server] = listeners.map(|held| held.local_addr().unwrap().port());
            let settings = format!(
                r#"disable_update_check = true
                connect {{ enabled = false }}
                ports {{ http = {http}, serf_lan = {serf}, server = {server}, serf_wan = -1, dns = -1, grpc = -1 }}
                acl {{ enabled = true, default_policy = "deny", tokens {{ master = "{ROOT_TOKEN}" }} }}"#
            );
            let mut command = isolated(tool("programs/bin/consul"));
            command.args(["agent", "-dev", "-bind=127.0.0.1", "-client=127.0.0.1", "-node=test"]);
            let process = Process::spawn(command.args(["-log-level=info", "-hcl", &settings]));
            let listens = eventually_some("Consul starts", async || {
                let log = process.stdout() + &process.stderr();
                // Another test may have taken a port in the meantime.
                let lost = log.contains("address already in use");
                (lost || log.contains("Consul agent running")).then_some(!lost)
            });
            if listens.await {
                let url = format!("http://127.0.0.1:{http}");
                let root = Client::new(&url).with_token(ROOT_TOKEN);
                let is_ready = async || root.get("/v1/acl/policies").await.status == 200;
                eventually("Consul has a leader and its access rules", is_ready).await;
                return Self { url, root, _process: process };
            }
        }
    }

    /// A new token that may `read` or `write` under a prefix, and the sessions of locks.
    pub async fn token(&self, access: &str, prefix: &str) -> String {
        let create = async |path, body: Value| {
            Answer::to(self.root.request(Method::PUT, path).json(&body)).await.ok()
        };
        let rules = format!(
            r#"key_prefix "{prefix}/" {{ policy = "{access}" }} session_prefix "" {{ policy = "{access}" }}"#
        );
        let policy = create("/v1/acl/policy", json!({"Name": access, "Rules": rules})).await;
        let token = create("/v1/acl/token", json!({"Policies": [{"ID": policy["ID"]}]})).await;
        token["SecretID"].as_str().unwrap().to_owned()
    }

    /// Writes as `consul kv put` does, with no flags.
    pub async fn set(&self, key: &str, value: &str) {
        let request = self.root.request(Method::PUT, &format!("/v1/kv/{key}"));
        assert_eq!(Answer::to(request.body(value.to_owned())).await.ok(), true);
    }

    pub async fn remove(&self, key: &str) {
        Answer::to(self.root.request(Method::DELETE, &format!("/v1/kv/{key}"))).await.ok();
    }

    /// Consul's own records under a folder, keyed by the rest of the key.
    pub async fn pairs(&self, folder: &str) -> BTreeMap<String, Value> {
        let answer = self.root.get(&format!("/v1/kv/{folder}/?recurse")).await;
        let pairs = if answer.status == 404 { json!([]) } else { answer.ok() };
        let rest = |pair: &Value| pair["Key"].as_str().unwrap()[folder.len() + 1..].to_owned();
        pairs.as_array().unwrap().iter().map(|pair| (rest(pair), pair.clone())).collect()
    }

    pub async fn values(&self, folder: &str) -> Value {
        let text = |pair: Value| {
            let bytes = BASE64_STANDARD.decode(pair["Value"].as_str().unwrap_or_default());
            String::from_utf8(bytes.unwrap()).unwrap()
        };
        self.pairs(folder).await.into_iter().map(|(key, pair)| (key, text(pair))).collect()
    }

    pub async fn wait_for_values(&self, folder: &str, expected: Value) {
        let what = format!("{folder} holds {:.300}", expected.to_string());
        eventually(&what, async || self.values(folder).await == expected).await;
    }
}
