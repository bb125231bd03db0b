//! GitHub Enterprise Server, GitLab, Atlantis and HCP Terraform, as far as starting a plan goes.
//! It follows their documentation and refuses whatever that does not allow.

use std::collections::{BTreeMap, VecDeque};
use std::sync::{Arc, Mutex};

use aws_lc_rs::encoding::AsDer;
use aws_lc_rs::rsa::{KeyPair, KeySize};
use aws_lc_rs::signature::{KeyPair as _, RSA_PKCS1_2048_8192_SHA256, UnparsedPublicKey};
use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD, Engine};
use serde_json::{Value, json};

use super::fake_server::{FakeServer, Reply, Request};
use super::{eventually_some, now};

const INSTALLATION_TOKEN: &str = "ghs_installation";
const REPOSITORY: &str = "/api/v3/repos/acme/payments";

pub struct CiServer {
    pub server: FakeServer,
    service: Arc<Service>,
}

struct Service {
    app_key: KeyPair,
    /// What the installation token may write.
    permissions: Mutex<Value>,
    /// Answers that replace the next successes.
    script: Mutex<VecDeque<Reply>>,
    plans: Mutex<Vec<Value>>,
}

/// What was asked for and the answer, or the refusal.
type Handled = Result<(Value, Reply), Reply>;

fn require(holds: bool, status: u16, message: &str) -> Result<(), Reply> {
    holds.then_some(()).ok_or(Reply::status(status).body(json!({"message": message}).to_string()))
}

fn has_only(object: &Value, keys: &[&str]) -> bool {
    object.as_object().is_some_and(|object| object.keys().all(|key| keys.contains(&key.as_str())))
}

fn created(body: Value) -> Reply {
    Reply::status(201).body(body.to_string())
}

impl CiServer {
    pub const TOKEN: &str = "CANARY-ci-token";

    pub fn start() -> Self {
        let service = Arc::new(Service {
            app_key: KeyPair::generate(KeySize::Rsa2048).unwrap(),
            permissions: Mutex::default(),
            script: Mutex::default(),
            plans: Mutex::default(),
        });
        let shared = service.clone();
        let server =
            FakeServer::start(move |request| shared.answer(request).unwrap_or_else(|no| no));
        Self { server, service }
    }

    pub fn app_key_pem(&self) -> String {
        let der = self.service.app_key.as_der().unwrap();
        let lines: Vec<_> =
            der.as_ref().chunks(48).map(|line| BASE64_STANDARD.encode(line)).collect();
        format!("-----BEGIN PRIVATE KEY-----\n{}\n-----END PRIVATE KEY-----\n", lines.join("\n"))
    }

    pub fn answer_next(&self, reply: Reply) {
        self.service.script.lock().unwrap().push_back(reply);
    }

    /// Every valid request for a plan, once there are at least `count`.
    pub async fn plans(&self, count: usize) -> Vec<Value> {
        eventually_some(&format!("{count} plans are asked for"), async || {
            Some(self.service.plans.lock().unwrap().clone()).filter(|plans| plans.len() >= count)
        })
        .await
    }
}

impl Service {
    fn answer(&self, request: &Request) -> Result<Reply, Reply> {
        require(request.method == "POST" && request.query.is_empty(), 404, "Not Found")?;
        let (plan, reply) = match request.path.as_str() {
            "/api/v3/app/installations/99/access_tokens" => {
                return self.installation_token(request);
            }
            "/api/v4/projects/acme%2Fpayments/trigger/pipeline" => gitlab(request),
            "/api/plan" => atlantis(request),
            "/api/v2/runs" => hcp(request),
            _ => self.github(request),
        }?;
        self.plans.lock().unwrap().push(plan);
        Ok(self.script.lock().unwrap().pop_front().unwrap_or(reply))
    }

    fn installation_token(&self, request: &Request) -> Result<Reply, Reply> {
        let decode = |part: &str| BASE64_URL_SAFE_NO_PAD.decode(part).unwrap();
        let (signed, signature) = github_bearer(request)?.rsplit_once('.').unwrap();
        let key = UnparsedPublicKey::new(&RSA_PKCS1_2048_8192_SHA256, self.app_key.public_key());
        require(key.verify(signed.as_bytes(), &decode(signature)).is_ok(), 401, "Bad signature")?;
        let parts: Vec<Value> =
            signed.split('.').map(|part| serde_json::from_slice(&decode(part)).unwrap()).collect();
        let offset = |claim: &str| parts[1][claim].as_i64().unwrap() - now();
        require(parts[0]["alg"] == "RS256" && parts[1]["iss"] == "4711", 401, "Bad issuer")?;
        require(offset("iat") <= 0 && (1..=600).contains(&offset("exp")), 401, "Bad lifetime")?;
        let mut scope = request.json();
        require(scope["repositories"] == json!(["payments"]), 422, "No such repository")?;
        *self.permissions.lock().unwrap() = scope["permissions"].take();
        Ok(created(json!({"token": INSTALLATION_TOKEN})))
    }

    fn github(&self, request: &Request) -> Handled {
        let (token, body) = (github_bearer(request)?, request.json());
        require([CiServer::TOKEN, INSTALLATION_TOKEN].contains(&token), 401, "Bad credentials")?;
        let may_write = |what: &str| {
            let granted = *self.permissions.lock().unwrap() == json!({what: "write"});
            require(token == CiServer::TOKEN || granted, 403, "Resource not accessible")
        };
        if request.path == format!("{REPOSITORY}/dispatches") {
            may_write("contents")?;
            let payload = &body["client_payload"];
            let is_valid = has_only(&body, &["event_type", "client_payload"])
                && body["event_type"].as_str().is_some_and(|text| (1..=100).contains(&text.len()))
                && payload.as_object().is_some_and(|payload| payload.len() <= 10)
                && payload.to_string().len() < 64_000;
            require(is_valid, 422, "Invalid request")?;
        } else {
            let path = format!("{REPOSITORY}/actions/workflows/plan.yml/dispatches");
            require(request.path == path, 404, "Not Found")?;
            may_write("actions")?;
            require(has_only(&body, &["ref", "inputs"]) && body["ref"] == "main", 422, "No ref")?;
            require(has_only(&body["inputs"], &["reason"]), 422, "Unexpected inputs provided")?;
        }
        Ok((body, Reply::status(204)))
    }
}

fn github_bearer(request: &Request) -> Result<&str, Reply> {
    require(!request.header("user-agent").is_empty(), 403, "A User-Agent is required")?;
    require(request.header("accept") == "application/vnd.github+json", 415, "Unsupported")?;
    Ok(request.header("authorization").strip_prefix("Bearer ").unwrap_or_default())
}

fn gitlab(request: &Request) -> Handled {
    require(request.header("content-type") == "application/x-www-form-urlencoded", 415, "Form")?;
    let mut form: BTreeMap<_, _> =
        url::form_urlencoded::parse(request.body.as_bytes()).into_owned().collect();
    require(form.remove("token").is_some_and(|token| token == CiServer::TOKEN), 404, "Not Found")?;
    require(form.remove("ref").is_some_and(|name| name == "main"), 400, "Reference not found")?;
    let is_known = |key: &String| key.starts_with("variables[") || key.starts_with("inputs[");
    require(form.keys().all(|key| is_known(key) && key.ends_with(']')), 400, "Unknown field")?;
    Ok((json!(form), created(json!({"id": 42}))))
}

fn atlantis(request: &Request) -> Handled {
    require(request.header("x-atlantis-token") == CiServer::TOKEN, 401, "Wrong secret")?;
    let body = request.json();
    let mut paths = body["Paths"].as_array().into_iter().flatten();
    let is_valid =
        has_only(&body, &["Repository", "Ref", "Type", "Projects", "Paths", "base_branch"])
            && body["Ref"] == "main"
            && (body["Type"] == "Github" || body["Type"] == "Gitlab")
            && paths.all(|path| has_only(path, &["Directory", "Workspace"]));
    require(is_valid, 400, "Missing fields")?;
    require(body["Repository"] == "acme/payments", 403, "Not allowlisted")?;
    Ok((body, Reply::json(&json!({"ProjectResults": [{"PlanSuccess": {}}]}))))
}

fn hcp(request: &Request) -> Handled {
    require(request.header("authorization") == format!("Bearer {}", CiServer::TOKEN), 401, "No")?;
    require(request.header("content-type") == "application/vnd.api+json", 415, "JSON:API")?;
    let mut run = request.json()["data"].take();
    let workspace = json!({"workspace": {"data": {"type": "workspaces", "id": "ws-9"}}});
    require(run["type"] == "runs", 422, "Invalid type")?;
    require(run["relationships"] == workspace, 404, "Not Found")?;
    Ok((run["attributes"].take(), created(json!({"data": {"id": "run-1", "type": "runs"}}))))
}
