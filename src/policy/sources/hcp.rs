//! A state in HCP Terraform or Terraform Enterprise, in the words of the `cloud` block and the
//! `remote` backend.

use url::Url;

use crate::policy::syntax::{Field, Record, Secret, UrlRule};

pub(super) const ONE_WORKSPACE: &str =
    "give `workspaces.name` alone, or `workspaces.prefix` and `workspace`";

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct HcpSource {
    /// The only origin that gets the token.
    pub host: Url,
    pub organization: String,
    pub workspace: String,
    pub token: Secret,
}

impl HcpSource {
    pub(super) fn read(record: &mut Record) -> Option<Self> {
        let host = record.optional("hostname", |field| {
            field.parsed("a host such as app.terraform.io, with a port if it needs one", origin)
        });
        let organization = record.required("organization", name);
        let chosen = super::workspace(record);
        let workspace = record.required("workspaces", |field| {
            let given = field.record(|record| {
                super::pasted::HCP_WORKSPACES.settle(record);
                record.variant(&[("name", name), ("prefix", name)])
            });
            match (given?, chosen) {
                (("name", name), None) => Some(name),
                (("prefix", prefix), Some(chosen)) => {
                    Some(super::places::prefixed(&prefix, &chosen))
                }
                _ => field.fail(ONE_WORKSPACE),
            }
        });
        let token = record.required("token", Secret::read);
        Some(Self {
            host: host.or_else(|| origin("app.terraform.io"))?,
            organization: organization?,
            workspace: workspace?,
            token: token?,
        })
    }

    pub fn location(&self) -> String {
        format!("{}app/{}/workspaces/{}", self.host, self.organization, self.workspace)
    }
}

fn name(field: Field) -> Option<String> {
    field.text_where("a name without /", super::is_segment)
}

pub(super) fn origin(host: &str) -> Option<Url> {
    let scheme = if host.contains("://") { "" } else { "https://" };
    UrlRule::HTTPS_ORIGIN.judge(&format!("{scheme}{host}")).ok()
}
