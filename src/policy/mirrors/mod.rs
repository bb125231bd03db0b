//! A consumer's mirrors: what all kinds share, and where each one writes.

mod documents;
mod kinds;

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::path::PathBuf;

use serde_json::json;
use strum::VariantArray;

pub use documents::{KubernetesMirror, S3Mirror};
pub use kinds::{AppConfigurationAccess, AppConfigurationMirror, ConsulMirror, SsmMirror, Tier};

use crate::policy::syntax::yaml;
use crate::policy::syntax::{Field, Record};
use crate::state::plan::KnownMirror;

#[derive(Debug, Clone, PartialEq)]
pub struct Mirror {
    pub name: String,
    pub kind: MirrorKind,
    pub layout: Layout,
    /// The policy entry as text, which is kept so that the mirror can be purged once it has left.
    pub definition: String,
}

#[derive(Debug, Clone, PartialEq, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum MirrorKind {
    Ssm(SsmMirror),
    Consul(ConsulMirror),
    #[strum(serialize = "azure_app_configuration")]
    AppConfiguration(AppConfigurationMirror),
    S3(S3Mirror),
    Kubernetes(Box<KubernetesMirror>),
}

/// How outputs become entries.
#[derive(Debug, Clone, PartialEq)]
pub struct Layout {
    pub shape: Shape,
    /// Does not end with `/`.
    pub prefix: String,
    pub encoding: Encoding,
    pub adopt: bool,
    /// The tags to set besides Outcrop's own, which record the owner.
    pub tags: BTreeMap<String, String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, strum::IntoStaticStr, strum::VariantArray)]
#[strum(serialize_all = "snake_case")]
pub enum Encoding {
    Plain,
    Json,
}

/// What one entry holds.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Shape {
    Output,
    /// A view, as the state route gives it.
    State,
    /// A view, with a key for each output.
    ConfigMap,
}

impl From<&Mirror> for KnownMirror {
    fn from(Mirror { kind, layout, .. }: &Mirror) -> Self {
        let container = match kind {
            MirrorKind::S3(s3) => Some(s3.bucket.clone()),
            MirrorKind::Kubernetes(cluster) => Some(cluster.namespace.clone()),
            _ => None,
        };
        let (kind, encoding): (&str, &str) = (kind.into(), layout.encoding.into());
        Self {
            kind: kind.into(),
            prefix: layout.prefix.clone(),
            encoding: encoding.into(),
            container,
        }
    }
}

impl Mirror {
    pub(in crate::policy) fn read(field: Field) -> Option<Self> {
        field.record(|record| {
            let name = record.optional("name", Field::name);
            let (kind_name, (kind, layout)) = record.variant(&[
                ("ssm", |field| field.record(SsmMirror::read)),
                ("consul", |field| field.record(ConsulMirror::read)),
                ("azure_app_configuration", |field| field.record(AppConfigurationMirror::read)),
                ("s3", |field| field.record(S3Mirror::read)),
                ("kubernetes", |field| field.record(KubernetesMirror::read)),
            ])?;
            let file = std::path::absolute(field.file).unwrap_or_else(|_| field.file.to_owned());
            // JSON is YAML too, so `restore` can read it as an entry.
            let entry = field.node.to_json().to_string();
            let definition = json!([file.to_string_lossy(), entry]).to_string();
            Some(Self { name: name.unwrap_or(kind_name.to_owned()), kind, layout, definition })
        })
    }

    /// The mirror that had this `definition`.
    pub fn restore(definition: &str) -> Option<Self> {
        let (file, entry): (PathBuf, String) = serde_json::from_str(definition).ok()?;
        let (node, diagnostics) = (yaml::documents(&entry).ok()?.pop()?, RefCell::default());
        let paths = RefCell::default();
        let field = Field::root("mirrors", &file, &node, &diagnostics, &paths);
        Self::read(field).filter(|_| diagnostics.borrow().is_empty())
    }

    /// Names the place that this mirror writes to.
    pub fn location(&self) -> String {
        let prefix = &self.layout.prefix;
        let or_empty = |text: &Option<String>| text.clone().unwrap_or_default();
        match &self.kind {
            MirrorKind::Ssm(SsmMirror { access, .. }) => {
                let account = access.account().unwrap_or_default();
                format!("ssm:{account}:{}:{prefix}", or_empty(&access.region))
            }
            MirrorKind::Consul(ConsulMirror { address, datacenter, .. }) => {
                format!("consul:{address}:{}:{prefix}", or_empty(datacenter))
            }
            MirrorKind::AppConfiguration(AppConfigurationMirror { endpoint, label, .. }) => {
                format!("azure_app_configuration:{endpoint}:{}:{prefix}", or_empty(label))
            }
            MirrorKind::S3(S3Mirror { bucket, access, .. }) => match access.endpoints.get("s3") {
                Some(endpoint) => format!("s3:{endpoint}:{bucket}:{prefix}"),
                None => format!("s3:{bucket}:{prefix}"),
            },
            MirrorKind::Kubernetes(mirror) => {
                format!(
                    "kubernetes:{}:{}:{prefix}",
                    mirror.access.cluster().unwrap_or_default(),
                    mirror.namespace
                )
            }
        }
    }

    /// Mirrors that differ in this cannot overlap.
    pub(in crate::policy) fn store(&self) -> (&'static str, Option<&str>, Option<&str>) {
        let (first, second) = match &self.kind {
            MirrorKind::Ssm(SsmMirror { access, .. }) => {
                (access.account(), access.endpoints.get("ssm").map(String::as_str))
            }
            MirrorKind::Consul(consul) => (Some(consul.address.as_str()), None),
            MirrorKind::AppConfiguration(store) => {
                (Some(store.endpoint.as_str()), store.label.as_deref())
            }
            MirrorKind::S3(s3) => {
                (Some(s3.bucket.as_str()), s3.access.endpoints.get("s3").map(String::as_str))
            }
            MirrorKind::Kubernetes(mirror) => {
                (Some(mirror.namespace.as_str()), mirror.access.cluster())
            }
        };
        ((&self.kind).into(), first, second)
    }

    /// Whether reading or writing under one prefix can reach the other's entries.
    pub(in crate::policy) fn overlaps(&self, other: &Self) -> bool {
        let (here, there) = (&self.layout, &other.layout);
        (here.folders().any(|folder| folder == there.prefix)
            || there.folders().any(|folder| folder == here.prefix))
            && self.store() == other.store()
            && self.kind.may_be_same_store(&other.kind)
    }

    /// Whether the two could be one place under two names: a profile and a role may lead to one
    /// account, and two addresses to one cluster.
    pub fn may_share_entries(&self, other: &Self) -> bool {
        self.layout.prefix == other.layout.prefix && self.kind.may_be_same_store(&other.kind)
    }
}

impl MirrorKind {
    /// False only if the policy proves that the stores differ.
    fn may_be_same_store(&self, other: &Self) -> bool {
        let may_equal = |one: Option<&str>, other: Option<&str>| {
            one.zip(other).is_none_or(|(one, other)| one == other)
        };
        match (self, other) {
            (Self::Ssm(one), Self::Ssm(other)) => {
                may_equal(one.access.region.as_deref(), other.access.region.as_deref())
                    && may_equal(one.account_of_role(), other.account_of_role())
            }
            (Self::Consul(one), Self::Consul(other)) => {
                may_equal(one.datacenter.as_deref(), other.datacenter.as_deref())
            }
            (Self::AppConfiguration(one), Self::AppConfiguration(other)) => {
                (&one.endpoint, &one.label) == (&other.endpoint, &other.label)
            }
            (Self::S3(one), Self::S3(other)) => one.bucket == other.bucket,
            (Self::Kubernetes(one), Self::Kubernetes(other)) => one.namespace == other.namespace,
            _ => false,
        }
    }
}

impl Layout {
    /// The name of the entry that has this output.
    pub fn name(&self, producer: &str, output: &str) -> String {
        let prefix = &self.prefix;
        match self.shape {
            Shape::Output => format!("{prefix}/{producer}/{output}"),
            Shape::State => format!("{prefix}/{producer}/terraform.tfstate"),
            Shape::ConfigMap => format!("{prefix}{producer}"),
        }
    }

    /// The prefix, and each shorter one whose entries could be among its own.
    pub(in crate::policy) fn folders(&self) -> impl Iterator<Item = &str> {
        let may_end = |sign: char| sign == '/' || self.shape == Shape::ConfigMap;
        let ends = self.prefix.match_indices(may_end).map(|(end, _)| end);
        ends.chain([self.prefix.len()]).map(|end| &self.prefix[..end])
    }

    fn read(record: &mut Record, read_prefix: fn(Field) -> Option<String>) -> Option<Self> {
        let prefix = record.required("prefix", read_prefix);
        Some(Self {
            shape: Shape::Output,
            encoding: record
                .optional("encoding", |field| field.choice(Encoding::VARIANTS))
                .unwrap_or(Encoding::Plain),
            adopt: record.flag("adopt"),
            tags: BTreeMap::new(),
            prefix: prefix?,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn mirror(entry: &str) -> Option<Mirror> {
        Mirror::restore(&json!(["/policies/a.yaml", entry]).to_string())
    }

    #[test]
    fn a_definition_restores_the_same_mirror() {
        for entry in [
            "ssm: { prefix: /a, tags: { cost: 007, é: '' }, assume_role: { role_arn: 'arn:aws:iam::012345678901:role/x' } }",
            "{ name: kv, consul: { address: 'https://c.example', prefix: a, token: { file: ../token } } }",
        ] {
            let mirror = mirror(entry).unwrap();
            assert_eq!(Mirror::restore(&mirror.definition), Some(mirror));
        }
    }

    #[test]
    fn overlaps_need_one_store_and_sharing_needs_only_a_doubt() {
        let role =
            |account| format!("assume_role: {{ role_arn: 'arn:aws:iam::{account}:role/x' }}");
        let ssm = |rest: &str| format!("ssm: {{ prefix: /a, {rest} }}");
        let consul = |host, rest| format!("consul: {{ address: 'http://{host}', {rest} }}");
        let s3 = |bucket, prefix| format!("s3: {{ bucket: {bucket}, prefix: {prefix} }}");
        let maps = |namespace, prefix| {
            format!("kubernetes: {{ namespace: {namespace}, prefix: {prefix} }}")
        };
        let azure = |rest| {
            format!(
                "azure_app_configuration: {{ endpoint: 'https://s.example', connection_string: {{ env: C }}, {rest} }}"
            )
        };
        for (one, other, overlaps, may_share) in [
            (ssm("region: a"), ssm(""), true, true),
            (ssm("region: a"), ssm("region: b"), false, false),
            (ssm(&role(1)), ssm(&role(2)), false, false),
            (ssm(&role(1)), ssm(""), false, true),
            (consul("a", "prefix: a"), consul("a", "prefix: a/b"), true, false),
            (consul("a", "prefix: a"), consul("a", "prefix: ab"), false, false),
            (consul("a", "prefix: a"), consul("b", "prefix: a"), false, true),
            (consul("a", "prefix: a"), consul("A/", "prefix: /a/, datacenter: x"), true, true),
            (azure("prefix: a"), azure("prefix: a/b"), true, false),
            (azure("prefix: a"), azure("prefix: a, label: x"), false, false),
            (azure("prefix: /a"), ssm(""), false, false),
            (s3("b", "a"), s3("b", "a/b"), true, false),
            (s3("b", "a"), s3("c", "a"), false, false),
            (maps("n", "a-"), maps("n", "a-b"), true, false),
            (maps("n", "a-"), maps("m", "a-"), false, false),
        ] {
            let (first, second) = (mirror(&one).unwrap(), mirror(&other).unwrap());
            let found = (first.overlaps(&second), first.may_share_entries(&second));
            assert_eq!(found, (overlaps, may_share), "{one} and {other}");
        }
    }

    #[test]
    fn what_a_store_would_refuse_is_refused_in_the_policy() {
        for entry in [
            "ssm: { prefix: /a, tags: { 'outcrop:consumer': other } }",
            "ssm: { prefix: /a, tags: { 'AWS:x': y } }",
            "ssm: { prefix: /a, tags: { team: 'a,b' } }",
            "consul: { address: 'http://c', prefix: a, tags: { team: a } }",
            "consul: { address: 'http://c', prefix: a/../b }",
            "consul: { address: 'http://c', prefix: / }",
            "s3: { bucket: b, prefix: a/../b }",
            "kubernetes: { namespace: n, prefix: Out_ }",
            "kubernetes: { namespace: n/../m, prefix: a }",
            "kubernetes: { namespace: n, prefix: a, labels: { 'outcrop:consumer': other } }",
            "azure_app_configuration: { endpoint: 'https://s', prefix: a, connection_string: { env: C }, client_id: x }",
            "consul: { address: 'http://c?dc=x', prefix: a }",
            "consul: { address: 'http://[fe80::1]', prefix: a }",
            "azure_app_configuration: { endpoint: 'http://s', prefix: a, connection_string: { env: C } }",
            "azure_app_configuration: { endpoint: 'https://s', prefix: 'a*', connection_string: { env: C } }",
        ] {
            assert_eq!(mirror(entry), None, "{entry}");
        }
    }
}
