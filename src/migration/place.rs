//! Turns a backend's arguments into a policy's source. Only the arguments named here and in
//! `backends` get through, so no credential does.

use std::path::Path;

use serde_json::{Map, json};
use url::Url;

use super::backends::{self, Role};
use super::file::{DataSource, RemoteState, argument};
use super::value::{Scope, UNKNOWN, Value};
use super::{Arguments, Module};
use crate::pattern::Pattern;
use crate::policy::{self, PolicyFile, Source, plain_path};

/// Any name would do for the server. This one marks a `remote` block as migrated.
pub const ORGANIZATION: &str = "outcrop";
/// Terraform sends no password without a user name.
pub const USERNAME: &str = "outcrop";

pub const STATES_ROUTE: &str = "/v1/states/";
/// Stands for what is not known of a location. It is valid in every argument.
const ANY: &str = "0any0";

/// Arguments that help to reach a state, and are copied if they are known: the backend, and the names
/// there and in a policy.
const HINTS: [(&str, &str, &str); 6] = [
    ("s3", "region", "region"),
    ("s3", "dynamodb_table", "dynamodb_table"),
    ("s3", "kms_key_id", "kms_key_id"),
    ("s3", "force_path_style", "use_path_style"),
    ("s3", "use_path_style", "use_path_style"),
    ("azurerm", "environment", "environment"),
];

/// The arguments of a `terraform_remote_state` or of a `backend` block.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Backend {
    pub kind: Value,
    pub config: Value,
    pub workspace: Value,
}

#[derive(Clone)]
pub enum Target {
    State(Place),
    /// Read through Outcrop already: a producer, or the end of an address. What is computed is `*`.
    Outcrop(String, Transport),
    /// With the cause.
    Unknown(String),
}

/// The backend with which a block reads from Outcrop.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Transport {
    Http,
    Remote,
}

#[derive(Clone)]
pub struct Place {
    pub source: Source,
    /// The same, as a policy file says it.
    pub(super) written: serde_json::Value,
}

impl Backend {
    pub(super) const UNKNOWN: Self =
        Self { kind: UNKNOWN, config: UNKNOWN, workspace: Value::Null };

    /// That of a stack with no `backend` block.
    pub fn local() -> Self {
        Self { kind: Value::Text("local".into()), config: Value::Null, workspace: Value::Null }
    }

    pub(super) fn read_by(block: &RemoteState, scope: &Scope, root: &Module) -> Self {
        let value = |name| scope.evaluate(argument(&block.body, name));
        if block.kind != DataSource::TfeOutputs {
            return Self {
                kind: value("backend"),
                config: value("config"),
                workspace: value("workspace"),
            };
        }
        let provider = root.files.iter().flat_map(|file| &file.tfe_providers).next();
        let setting = |name| match value(name) {
            Value::Null => Scope::of(root, scope.root, scope.root)
                .evaluate(provider.and_then(|it| argument(it, name))),
            own => own,
        };
        let workspaces =
            ("workspaces", Value::Map([("name".to_owned(), value("workspace"))].into()));
        let config = [
            ("hostname", setting("hostname")),
            ("organization", setting("organization")),
            workspaces,
        ];
        let config = Value::Map(config.map(|(name, it)| (name.to_owned(), it)).into());
        Self { kind: Value::Text("remote".into()), config, workspace: Value::Null }
    }

    /// As Terraform and Terragrunt record one. Only the arguments that locate the state are kept.
    pub fn of_json(kind: &str, config: &serde_json::Value) -> Self {
        fn value(json: &serde_json::Value) -> Value {
            match json {
                serde_json::Value::Null => Value::Null,
                serde_json::Value::String(text) => Value::Text(text.clone()),
                serde_json::Value::Object(members) => {
                    Value::Map(members.iter().map(|(key, it)| (key.clone(), value(it))).collect())
                }
                serde_json::Value::Array(items) => items.first().map_or(Value::Null, value),
                other => Value::Text(other.to_string()),
            }
        }
        let needed = config.as_object().into_iter().flatten().filter(|(name, _)| Self::needs(name));
        let config = Value::Map(needed.map(|(name, it)| (name.clone(), value(it))).collect());
        let kind = Value::Text(if kind == "cloud" { "remote" } else { kind }.to_owned());
        Self { kind, config, workspace: Value::Null }
    }

    pub fn in_workspace(&self, name: &str) -> Self {
        let names_one =
            self.config.get("workspaces").get("name").text().is_some_and(|it| !it.is_empty());
        let workspace = if names_one { Value::Null } else { Value::Text(name.to_owned()) };
        Self { workspace, ..self.clone() }
    }

    /// With the arguments that it lacks, from the `terraform.tfstate` that `init` has left.
    pub fn as_initialised(&self, file: &serde_json::Value) -> Self {
        let recorded = Self::of_json(
            file["backend"]["type"].as_str().unwrap_or_default(),
            &file["backend"]["config"],
        );
        match recorded.config {
            Value::Map(arguments) if recorded.kind == self.kind => self.or(Arguments(arguments)),
            _ => self.clone(),
        }
    }

    /// With these for the arguments that it lacks.
    pub(super) fn or(&self, others: Arguments) -> Self {
        let Value::Map(own) = self.config.clone() else { return self.clone() };
        Self { config: Value::Map(others.0.into_iter().chain(own).collect()), ..self.clone() }
    }

    /// Patterns for the places that it could mean, whatever is computed in it.
    pub(super) fn places(&self, folder: &Path) -> Vec<Pattern> {
        fn supposed(value: &Value) -> Value {
            match value {
                Value::Unknown(_) => Value::Text(value.pattern().replace('*', ANY)),
                Value::Map(members) => Value::Map(
                    members.iter().map(|(key, it)| (key.clone(), supposed(it))).collect(),
                ),
                known => known.clone(),
            }
        }
        let is_computed = matches!(self.workspace, Value::Unknown(_));
        let workspaces =
            [supposed(&self.workspace)].into_iter().chain(is_computed.then_some(Value::Null));
        let pattern = |workspace| {
            let place = Self { kind: self.kind.clone(), config: supposed(&self.config), workspace }
                .place(Some(folder));
            let place = place.map_or("*".into(), |place| place.source.place().replace(ANY, "*"));
            // A computed path may be absolute, or lead up.
            let computed = place.find('*').filter(|_| self.kind.text() == Some("local"));
            Pattern::new(&place[computed.unwrap_or(0)..])
        };
        workspaces.map(pattern).collect()
    }

    /// Whether an argument is worth keeping.
    pub fn needs(argument: &str) -> bool {
        backends::locates(argument)
            || HINTS.iter().any(|(_, name, _)| *name == argument)
            || matches!(argument, "endpoint" | "endpoints")
    }

    /// Whether it would take a password from `TF_HTTP_PASSWORD` to a server other than Outcrop.
    pub fn takes_http_password(&self) -> bool {
        self.kind.text() == Some("http")
            && self.outcrop().is_none()
            && self.config.get("password").text().is_none_or(str::is_empty)
    }

    /// Relative paths start at `folder`.
    pub fn target(&self, folder: Option<&Path>) -> Target {
        self.outcrop()
            .unwrap_or_else(|| self.place(folder).map_or_else(Target::Unknown, Target::State))
    }

    fn outcrop(&self) -> Option<Target> {
        let (producer, transport) = match self.kind.text()? {
            "http" => {
                let address = self.config.get("address");
                if let Some((_, place)) = address.pattern().split_once(STATES_ROUTE) {
                    return Some(Target::Outcrop(place.to_owned(), Transport::Http));
                }
                let (_, route) =
                    address.pattern().split('?').next()?.rsplit_once("/v1/producers/")?;
                (route.strip_suffix("/state")?.to_owned(), Transport::Http)
            }
            "remote" if self.config.get("organization").text() == Some(ORGANIZATION) => {
                self.config.get("hostname").text().filter(|host| *host != "app.terraform.io")?;
                (self.config.get("workspaces").get("name").pattern().to_owned(), Transport::Remote)
            }
            _ => return None,
        };
        policy::is_name(&producer.replace('*', "x")).then_some(Target::Outcrop(producer, transport))
    }

    pub fn place(&self, folder: Option<&Path>) -> Result<Place, String> {
        let kind = self.kind.text().ok_or("`backend` is computed")?;
        let has_workspace =
            self.workspace != Value::Null && self.workspace.text() != Some("default");
        let arguments = backends::locating(kind, has_workspace)?;
        if !matches!(self.config, Value::Map(_) | Value::Null) {
            return Err("`config` is computed".into());
        }
        let mut settings = Map::new();
        let workspace = literal("workspace", &self.workspace)?.filter(|_| has_workspace);
        settings.extend(workspace.map(|name| ("workspace".into(), name)));
        for name in arguments.iter().map(|(name, _)| backends::key_of(name)) {
            let value = literal(name, &self.config.get(name))?;
            settings.extend(value.map(|value| (name.to_owned(), value)));
        }
        let mut settings = serde_json::Value::Object(settings);
        for (_, name, key) in HINTS.into_iter().filter(|(backend, ..)| *backend == kind) {
            if let Some(text) = self.config.get(name).text().filter(|text| !text.is_empty()) {
                settings[key] = text.into();
            }
        }
        match kind {
            "s3" => self.add_endpoints(&mut settings),
            "http" => {
                let address = settings["address"].as_str().and_then(without_credentials);
                settings["address"] = address.ok_or("`address` is no URL without a query")?.into();
            }
            "pg" => settings["conn_str"] = json!({"env": "PG_CONN_STR"}),
            "remote" => settings["token"] = json!({"env": "TFE_TOKEN"}),
            "local" => {
                for (name, role) in arguments {
                    let Role::Optional(default) = role else { continue };
                    let path = Path::new(settings[name].as_str().unwrap_or(default));
                    let start = folder.or(path.is_absolute().then_some(path));
                    let start = start.ok_or("`path` is relative to a folder that is not known")?;
                    settings[name] = plain_path(&start.join(path)).to_string_lossy().into();
                }
            }
            _ => {}
        }
        Place::new(if kind == "remote" { "hcp" } else { kind }, settings)
    }

    fn add_endpoints(&self, settings: &mut serde_json::Value) {
        let endpoints = self.config.get("endpoints");
        let given = [
            ("s3", self.config.get("endpoint")),
            ("s3", endpoints.get("s3")),
            ("dynamodb", endpoints.get("dynamodb")),
        ];
        for (service, url) in given {
            if let Some(url) = url.text().and_then(without_credentials) {
                settings["endpoints"][service] = url.trim_end_matches('/').into();
            }
        }
    }
}

impl Place {
    /// The policy's own parser decides what is valid, so a draft that holds this place is too.
    pub fn new(kind: &str, settings: serde_json::Value) -> Result<Self, String> {
        let written = json!({kind: settings});
        let text = json!({"producers": {"it": {"source": written}}}).to_string();
        let file = PolicyFile { path: "/it.yaml".into(), text: Ok(text) };
        let policy = policy::parse(Path::new("/"), &[file]).map_err(|diagnostics| {
            diagnostics.into_iter().next().map(|first| first.message).unwrap_or_default()
        })?;
        let producer = policy.producers.get("it").ok_or("it is no source")?;
        Ok(Self { source: producer.source.clone(), written })
    }

    /// Takes over the settings that it lacks from another spelling of the same place.
    pub(super) fn learn_from(&mut self, other: &Self) {
        for (kind, _, key) in HINTS {
            if let (Some(own), Some(hint)) =
                (self.written.get_mut(kind), other.written[kind].get(key))
                && own.get(key).is_none()
            {
                own[key] = hint.clone();
            }
        }
    }

    pub fn is_at(&self, other: &Source) -> bool {
        // Two S3-compatible stores can each have a bucket of one name.
        let is_elsewhere = matches!((&self.source, other), (Source::S3(one), Source::S3(other))
            if one.access.endpoints.get("s3").zip(other.access.endpoints.get("s3"))
                .is_some_and(|(one, other)| one != other));
        !is_elsewhere && self.source.place() == other.place()
    }
}

fn literal(name: &str, value: &Value) -> Result<Option<serde_json::Value>, String> {
    Ok(match value {
        Value::Null => None,
        Value::Text(text) => Some(text.as_str().into()),
        Value::Map(members) => {
            let mut object = Map::new();
            for (key, member) in members {
                object.extend(literal(name, member)?.map(|member| (key.clone(), member)));
            }
            Some(object.into())
        }
        Value::Unknown(_) | Value::List(_) => return Err(format!("`{name}` is computed")),
    })
}

/// `None` if it has a query, which can both tell states apart and be a secret.
pub(super) fn without_credentials(address: &str) -> Option<String> {
    let mut url = Url::parse(address).ok().filter(|url| url.query().is_none())?;
    url.set_username("").and(url.set_password(None)).ok()?;
    Some(url.into())
}
