//! How to reach a Kubernetes API server, in the words of Terraform's `kubernetes` backend.

use std::path::PathBuf;

use url::Url;

use super::ClientTls;
use crate::policy::syntax::{Field, Record, Secret, UrlRule};

/// What is given here counts over the kubeconfig, or over the pod's service account.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct KubernetesAccess {
    pub config_paths: Vec<PathBuf>,
    pub config_context: Option<String>,
    pub in_cluster_config: bool,
    pub host: Option<Url>,
    pub token: Option<Secret>,
    pub tls: ClientTls,
}

/// A state in Secrets.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct KubernetesSource {
    pub namespace: String,
    pub suffix: String,
    pub workspace: String,
    pub access: KubernetesAccess,
}

impl KubernetesSource {
    pub(super) fn read(record: &mut Record) -> Option<Self> {
        super::pasted::KUBERNETES.settle(record);
        let part = |field: Field| {
            field.text_where(
                "a part of a Secret's name: small letters, digits, `.` and `-`",
                KubernetesAccess::is_object_name,
            )
        };
        Some(Self {
            namespace: record
                .optional("namespace", KubernetesAccess::namespace)
                .unwrap_or("default".into()),
            workspace: record.optional("workspace", part).unwrap_or("default".into()),
            access: KubernetesAccess::read(record),
            suffix: record.required("secret_suffix", part)?,
        })
    }

    /// That of its first Secret.
    pub fn name(&self) -> String {
        super::places::secret_name(&self.workspace, &self.suffix)
    }
}

impl KubernetesAccess {
    pub(in crate::policy) fn read(record: &mut Record) -> Self {
        let mut config_paths = record.list("config_path", Field::path);
        config_paths.extend(record.list("config_paths", Field::path));
        Self {
            config_paths,
            config_context: record.optional("config_context", Field::text),
            in_cluster_config: record.flag("in_cluster_config"),
            host: record.optional("host", |field| field.url(UrlRule::HTTPS)),
            token: record.optional("token", Secret::read),
            tls: ClientTls::read(
                record,
                ["cluster_ca_certificate", "client_certificate", "client_key"],
                Secret::read,
            ),
        }
    }

    /// Tells clusters apart as far as a policy can. `None` is the server's own.
    pub fn cluster(&self) -> Option<&str> {
        let path = || self.config_paths.first()?.to_str();
        self.host.as_ref().map(Url::as_str).or(self.config_context.as_deref()).or_else(path)
    }

    /// Whether it can name a ConfigMap or a Secret.
    pub fn is_object_name(text: &str) -> bool {
        text.len() <= 253 && text.split('.').all(is_label)
    }

    pub(in crate::policy) fn namespace(field: Field) -> Option<String> {
        field.text_where("a namespace: up to 63 small letters, digits and `-`", |text| {
            text.len() <= 63 && is_label(text)
        })
    }
}

fn is_label(text: &str) -> bool {
    let fits = |byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-');
    !text.is_empty() && text.trim_matches('-') == text && text.bytes().all(fits)
}
