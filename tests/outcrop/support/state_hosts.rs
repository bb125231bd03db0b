//! Stand-ins for the hosts of states that cannot be installed. Each keeps one state, and answers
//! only to [`StateHost::TOKEN`].

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard};

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use super::fake_server::{FakeServer, Reply, Request};

#[derive(Default)]
pub struct Hosted {
    pub state: Option<String>,
    pub writes: u64,
    pub locked: bool,
    /// The status of the HCP Terraform run that holds the lock, unless a user does.
    pub run: Option<&'static str>,
    /// Where HCP Terraform redirects a download to, if not to itself.
    pub archive: String,
    /// Whether the token may see the HCP Terraform workspace, but not its state.
    pub hides_state: bool,
    /// Where service discovery says that the API is, if not at `/api/v2/`.
    pub api: Option<&'static str>,
}

impl Hosted {
    pub fn write(&mut self, state: String) {
        (self.state, self.writes) = (Some(state), self.writes + 1);
    }
}

pub struct StateHost {
    pub server: FakeServer,
    hosted: Arc<Mutex<Hosted>>,
}

impl StateHost {
    pub const TOKEN: &str = "token-of-the-state-host";
    pub const GITLAB_PATH: &str = "/api/v4/projects/42/terraform/state/network";
    pub const DOWNLOAD_PATH: &str = "/object/secret-of-the-download";

    /// An `http` backend. At GitLab's paths it has ETags and GraphQL, and at others neither.
    pub fn http() -> Self {
        Self::start(http)
    }

    /// HCP Terraform, with the workspace `network-prod` of the organization `acme`.
    pub fn hcp() -> Self {
        Self::start(hcp)
    }

    fn start(answer: fn(&Request, &mut Hosted) -> Reply) -> Self {
        let hosted = Arc::<Mutex<Hosted>>::default();
        let shared = hosted.clone();
        let server = FakeServer::start(move |request| answer(request, &mut shared.lock().unwrap()));
        Self { server, hosted }
    }

    pub fn hosted(&self) -> MutexGuard<'_, Hosted> {
        self.hosted.lock().unwrap()
    }
}

fn has_bearer(request: &Request) -> bool {
    request.header("authorization") == format!("Bearer {}", StateHost::TOKEN)
}

fn http(request: &Request, hosted: &mut Hosted) -> Reply {
    if request.path == "/api/graphql" {
        return if has_bearer(request) { graphql(request, hosted) } else { Reply::status(401) };
    }
    let basic = format!("Basic {}", BASE64_STANDARD.encode(format!("ci:{}", StateHost::TOKEN)));
    if request.header("authorization") != basic {
        return Reply::status(401);
    }
    let etag = request.path.starts_with("/api/v4/").then(|| format!("W/\"{}\"", hosted.writes));
    let not_found = |message| Reply::status(404).body(json!({"message": message}).to_string());
    match (request.method.as_str(), &hosted.state, etag) {
        _ if request.path.starts_with("/api/v4/projects/7/") => not_found("404 Project Not Found"),
        ("GET", None, _) => not_found("404 Not found"),
        ("GET", _, Some(etag)) if request.header("if-none-match") == etag => Reply::status(304),
        ("GET", Some(state), Some(etag)) => Reply::status(200).header("etag", etag).body(state),
        ("GET", Some(state), None) => Reply::status(200).body(state),
        ("POST", ..) => {
            hosted.write(request.body.clone());
            Reply::status(200)
        }
        (method, ..) => {
            hosted.locked = method == "LOCK";
            Reply::status(200)
        }
    }
}

fn graphql(request: &Request, hosted: &Hosted) -> Reply {
    let query: HashMap<_, _> = url::form_urlencoded::parse(request.query.as_bytes()).collect();
    let variables: Value = serde_json::from_str(&query["variables"]).unwrap();
    let lock = json!({"lockedAt": hosted.locked.then_some(*LOCKED_AT), "lockedByUser": {"username": "ci"}});
    let project = json!({"terraformState": (variables["name"] == "network").then_some(lock)});
    let data = match variables["project"].as_str().unwrap() {
        "gid://gitlab/Project/42" => json!({"projects": {"nodes": [project]}}),
        "acme/infra" => json!({"project": project}),
        _ => json!({"project": null}),
    };
    Reply::json(&json!({"data": data}))
}

fn hcp(request: &Request, hosted: &mut Hosted) -> Reply {
    let api = hosted.api.unwrap_or("/api/v2/");
    if request.path == "/.well-known/terraform.json" {
        return Reply::json(&json!({"tfe.v2": api, "state.v2": api}));
    }
    if !has_bearer(request) {
        return Reply::status(401);
    }
    let version = hosted.state.as_ref().map(|_| json!({"id": format!("sv-{}", hosted.writes)}));
    let data = match (request.path.strip_prefix(api).unwrap_or(&request.path), version) {
        ("organizations/acme/workspaces/network-prod", version) => {
            let holder = match hosted.run {
                Some(_) => json!({"type": "runs", "id": "run-1"}),
                None => json!({"type": "users", "id": "user-1"}),
            };
            let relationships = json!({
                "current-state-version": {"data": version},
                "locked-by": {"data": hosted.locked.then_some(holder)},
            });
            json!({"id": "ws-1", "attributes": {"locked": hosted.locked}, "relationships": relationships})
        }
        ("workspaces/ws-1/current-state-version", Some(version)) if !hosted.hides_state => {
            json!({"id": version["id"], "attributes": {"hosted-state-download-url": "/hosted_state"}})
        }
        ("runs/run-1", _) => json!({"attributes": {"status": hosted.run}}),
        ("/hosted_state", _) => {
            let location = format!("{}{}", hosted.archive, StateHost::DOWNLOAD_PATH);
            return Reply::status(302).header("location", location);
        }
        (StateHost::DOWNLOAD_PATH, _) => {
            return Reply::status(200).body(hosted.state.clone().unwrap());
        }
        _ => return Reply::status(404),
    };
    Reply::json(&json!({"data": data}))
}

/// A lock keeps its time for as long as it is held.
static LOCKED_AT: std::sync::LazyLock<jiff::Timestamp> =
    std::sync::LazyLock::new(jiff::Timestamp::now);
