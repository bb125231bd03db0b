//! How each backend builds a state's place from its arguments, so that two spellings are one place.

use std::collections::BTreeMap;
use std::path::{Component, Path, PathBuf};

use url::{Position, Url};

use super::{Source, hcp};
use crate::policy::syntax::quoted;

/// A state, as a reader names it with a backend's own arguments.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Whereabouts {
    /// As [`Source::place`] gives it.
    pub place: String,
    /// As [`Source::key`] gives it.
    pub key: Option<String>,
}

struct Arguments(BTreeMap<String, String>);

impl Arguments {
    fn optional(&mut self, name: &str) -> Option<String> {
        self.0.remove(name)
    }

    fn or(&mut self, name: &str, default: &str) -> String {
        self.optional(name).filter(|text| !text.is_empty()).unwrap_or_else(|| default.to_owned())
    }

    fn required(&mut self, name: &str) -> Result<String, String> {
        self.optional(name).filter(|text| !text.is_empty()).ok_or(format!("`{name}` is missing"))
    }

    /// With a slash in it, a bucket's name could spell a part of the key.
    fn segment(&mut self, name: &str) -> Result<String, String> {
        Some(self.required(name)?)
            .filter(|text| super::is_segment(text))
            .ok_or(format!("`{name}` cannot have a /"))
    }
}

impl Whereabouts {
    /// An argument that is not known is refused, since it may have been meant to choose another state.
    pub fn of(backend: &str, arguments: BTreeMap<String, String>) -> Result<Self, String> {
        let mut given = Arguments(arguments);
        let workspace = Some(given.or("workspace", "default")).filter(|name| name != "default");
        let workspace = workspace.as_deref();
        let in_store =
            |store: String, key: String| Self { place: format!("{store}/{key}"), key: Some(key) };
        let unlistable = |place| Self { place, key: None };
        let found = match backend {
            "s3" => {
                let key = s3_key(
                    &given.required("key")?,
                    workspace,
                    given.optional("workspace_key_prefix").as_deref(),
                );
                in_store(format!("s3://{}", given.required("bucket")?), key)
            }
            "azurerm" => {
                let (account, container) =
                    (given.segment("storage_account_name")?, given.segment("container_name")?);
                in_store(
                    format!("azurerm://{account}/{container}"),
                    blob_key(&given.required("key")?, workspace),
                )
            }
            "gcs" => in_store(
                format!("gs://{}", given.segment("bucket")?),
                gcs_key(&given.or("prefix", ""), workspace),
            ),
            "local" => {
                let (path, folder) = (given.required("path"), given.required("workspace_dir"));
                let path = match workspace {
                    Some(name) => Path::new(&folder?).join(name).join("terraform.tfstate"),
                    None => path?.into(),
                };
                let path = Some(path)
                    .filter(|path| path.is_absolute())
                    .ok_or("the path must be absolute")?;
                let place = plain_path(&path).display().to_string();
                Self { key: Some(place.clone()), place }
            }
            "http" if workspace.is_some() => {
                return Err("the http backend has no workspaces".into());
            }
            "http" => {
                let url = Url::parse(&given.required("address")?).ok();
                let url = url.filter(|url| !url.authority().contains('@'));
                let url = url.ok_or("`address` must be a URL with no user or password")?;
                unlistable(http_place(&url))
            }
            "pg" => {
                let schema = given.or("schema_name", "terraform_remote_state");
                let table = given.or("table_name", "states");
                unlistable(format!("pg:{schema}.{table}/{}", workspace.unwrap_or("default")))
            }
            "consul" => {
                unlistable(format!("consul:{}", consul_key(&given.required("path")?, workspace)))
            }
            "kubernetes" => {
                let name =
                    secret_name(workspace.unwrap_or("default"), &given.segment("secret_suffix")?);
                unlistable(format!("kubernetes:{}/{name}", given.or("namespace", "default")))
            }
            "remote" | "cloud" | "hcp" => {
                let host = hcp::origin(&given.or("hostname", "app.terraform.io"))
                    .ok_or("`hostname` is no host")?;
                let [name, prefix] =
                    ["workspaces.name", "workspaces.prefix"].map(|it| given.segment(it));
                let name = match (name, prefix, workspace) {
                    (Ok(name), Err(_), None) => name,
                    (Err(_), Ok(prefix), Some(name)) => prefixed(&prefix, name),
                    _ => return Err(hcp::ONE_WORKSPACE.into()),
                };
                unlistable(format!(
                    "{host}app/{}/workspaces/{name}",
                    given.segment("organization")?
                ))
            }
            _ => {
                return Err(
                    "the backend must be s3, azurerm, gcs, http, pg, consul, kubernetes, remote or local".into()
                );
            }
        };
        match given.0.keys().next() {
            Some(other) => {
                Err(format!("{} does not locate a state in this backend", quoted(other)))
            }
            None => Ok(found),
        }
    }
}

impl Source {
    /// The location, the same however a path to it is spelt.
    pub fn place(&self) -> String {
        match self {
            Self::Local(local) => plain_path(&local.path).display().to_string(),
            Self::Consul(consul) => format!("consul:{}", consul.path),
            Self::Kubernetes(secret) => {
                format!("kubernetes:{}/{}", secret.namespace, secret.name())
            }
            _ => self.location(),
        }
    }

    /// The backend that reads it directly, with the arguments that locate it.
    pub fn arguments(&self) -> (&'static str, Vec<(&'static str, String)>) {
        let of = |backend, all: &[(&'static str, &str)]| {
            (backend, all.iter().map(|&(name, text)| (name, text.to_owned())).collect())
        };
        match self {
            Self::Local(_) => of("local", &[("path", &self.place())]),
            Self::S3(s3) => of("s3", &[("bucket", &s3.bucket), ("key", &s3.key)]),
            Self::Azure(blob) => of(
                "azurerm",
                &[
                    ("storage_account_name", &blob.account),
                    ("container_name", &blob.container),
                    ("key", &blob.key),
                ],
            ),
            Self::Gcs(gcs) => {
                let (prefix, file) = gcs.key.rsplit_once('/').unwrap_or(("", &gcs.key));
                let workspace = file.strip_suffix(".tfstate").filter(|name| *name != "default");
                let mut all = vec![("bucket", gcs.bucket.as_str()), ("prefix", prefix)];
                all.extend(workspace.map(|name| ("workspace", name)));
                of("gcs", &all)
            }
            Self::Http(http) => of("http", &[("address", &http.address[..Position::AfterPath])]),
            Self::Pg(pg) => of(
                "pg",
                &[
                    ("schema_name", &pg.schema),
                    ("table_name", &pg.table),
                    ("workspace", &pg.workspace),
                ],
            ),
            Self::Consul(consul) => of("consul", &[("path", &consul.path)]),
            Self::Kubernetes(secret) => of(
                "kubernetes",
                &[
                    ("namespace", &secret.namespace),
                    ("secret_suffix", &secret.suffix),
                    ("workspace", &secret.workspace),
                ],
            ),
            Self::Hcp(hcp) => of(
                "remote",
                &[
                    ("hostname", hcp.host.authority()),
                    ("organization", &hcp.organization),
                    ("workspaces.name", &hcp.workspace),
                ],
            ),
        }
    }
}

/// Without `.` and `..`. No link is followed.
pub fn plain_path(path: &Path) -> PathBuf {
    let mut plain = PathBuf::new();
    for component in path.components() {
        match component {
            Component::ParentDir => _ = plain.pop(),
            other => plain.push(other),
        }
    }
    plain
}

/// As Go's `path.Join`, with which the backends build their keys.
fn joined(parts: &[&str]) -> String {
    let mut levels = Vec::new();
    for level in parts.iter().flat_map(|part| part.split('/')) {
        match level {
            "" | "." => {}
            ".." if levels.last().is_some_and(|last| *last != "..") => _ = levels.pop(),
            _ => levels.push(level),
        }
    }
    levels.join("/")
}

pub(super) fn s3_key(key: &str, workspace: Option<&str>, prefix: Option<&str>) -> String {
    workspace.map_or(key.to_owned(), |name| joined(&[prefix.unwrap_or("env:"), name, key]))
}

pub(super) fn gcs_key(prefix: &str, workspace: Option<&str>) -> String {
    joined(&[prefix, &format!("{}.tfstate", workspace.unwrap_or("default"))])
}

pub(super) fn blob_key(key: &str, workspace: Option<&str>) -> String {
    workspace.map_or(key.to_owned(), |name| format!("{key}env:{name}"))
}

pub(super) fn consul_key(path: &str, workspace: Option<&str>) -> String {
    workspace.map_or(path.to_owned(), |name| format!("{path}-env:{name}"))
}

pub(super) fn secret_name(workspace: &str, suffix: &str) -> String {
    format!("tfstate-{workspace}-{suffix}")
}

pub(super) fn prefixed(prefix: &str, workspace: &str) -> String {
    format!("{prefix}{}", workspace.strip_prefix(prefix).unwrap_or(workspace))
}

/// A query tells states apart, and may be a secret.
pub(super) fn http_place(address: &Url) -> String {
    let path = &address[..Position::AfterPath];
    address
        .query()
        .map_or(path.to_owned(), |query| format!("{path}?{:.8}", crate::digest::of(query)))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::policy::{PolicyFile, parse};

    fn place(address: &str) -> Result<String, String> {
        let (backend, query) = address.split_once('?').unwrap();
        let arguments = url::form_urlencoded::parse(query.as_bytes()).into_owned().collect();
        Whereabouts::of(backend, arguments).map(|found| found.place)
    }

    #[test]
    fn a_reader_and_a_policy_name_the_place_that_terraform_writes_to() {
        let token = json!({"env": "T"});
        for (address, source, expected) in [
            (
                "s3?bucket=b&key=k&workspace=default",
                json!({"s3": {"bucket": "b", "key": "k"}}),
                "s3://b/k",
            ),
            (
                "s3?bucket=b&key=k&workspace=w",
                json!({"s3": {"bucket": "b", "key": "env:/w/k"}}),
                "s3://b/env:/w/k",
            ),
            (
                "s3?bucket=b&key=w/k",
                json!({"s3": {"bucket": "b", "key": "k", "workspace": "w", "workspace_key_prefix": ""}}),
                "s3://b/w/k",
            ),
            (
                "s3?bucket=b&key=./k&workspace=w&workspace_key_prefix=org/x/../site",
                json!({"s3": {"bucket": "b", "key": "k", "workspace": "w", "workspace_key_prefix": "org//site"}}),
                "s3://b/org/site/w/k",
            ),
            (
                "gcs?bucket=b&prefix=/a/b/../c/",
                json!({"gcs": {"bucket": "b", "prefix": "a//c"}}),
                "gs://b/a/c/default.tfstate",
            ),
            (
                "azurerm?storage_account_name=acct&container_name=c&key=kenv:w",
                json!({"azurerm": {"storage_account_name": "acct", "container_name": "c", "key": "k", "workspace": "w", "access_key": token}}),
                "azurerm://acct/c/kenv:w",
            ),
            (
                "local?workspace_dir=/a/./d&workspace=w",
                json!({"local": {"path": "/a/x/../d/w/terraform.tfstate"}}),
                "/a/d/w/terraform.tfstate",
            ),
            (
                "http?address=https://Host:443/s",
                json!({"http": {"address": "https://host/s"}}),
                "https://host/s",
            ),
            (
                "consul?path=a/b&workspace=w",
                json!({"consul": {"address": "c:8500", "path": "a/b", "workspace": "w"}}),
                "consul:a/b-env:w",
            ),
            (
                "kubernetes?secret_suffix=s",
                json!({"kubernetes": {"secret_suffix": "s"}}),
                "kubernetes:default/tfstate-default-s",
            ),
            ("pg?", json!({"pg": {"conn_str": token}}), "pg:terraform_remote_state.states/default"),
            (
                "remote?organization=o&workspaces.prefix=net-&workspace=net-prod",
                json!({"hcp": {"organization": "o", "workspaces": {"prefix": "net-"}, "workspace": "prod", "token": token}}),
                "https://app.terraform.io/app/o/workspaces/net-prod",
            ),
        ] {
            let text = Ok(json!({"producers": {"it": {"source": source}}}).to_string());
            let policy =
                parse(Path::new("/"), &[PolicyFile { path: "/p.yaml".into(), text }]).unwrap();
            let source = &policy.producers["it"].source;
            assert_eq!([place(address).unwrap(), source.place()], [expected; 2]);
            let (backend, arguments) = source.arguments();
            let arguments = arguments.into_iter().map(|(name, value)| (name.to_owned(), value));
            assert_eq!(Whereabouts::of(backend, arguments.collect()).unwrap().place, expected);
        }
    }

    #[test]
    fn what_does_not_name_one_state_is_refused() {
        for (address, cause) in [
            ("s3?bucket=b", "`key` is missing"),
            ("s3?bucket=b&key=k&workspce=w", "workspce"),
            ("local?path=../a", "absolute"),
            ("http?address=https://u:p@host/s", "no user or password"),
            ("remote?organization=o&workspaces.name=n&workspace=w", "alone"),
            ("oss?path=p", "must be s3"),
        ] {
            assert!(place(address).unwrap_err().contains(cause), "{address}");
        }
    }
}
