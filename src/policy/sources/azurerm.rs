//! A state in Azure Blob Storage, in the words of Terraform's `azurerm` backend.

use url::Url;

use super::{AzureCloud, EntraAccess};
use crate::policy::syntax::{Record, Secret, UrlRule};

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct AzureSource {
    pub account: String,
    pub container: String,
    /// The blob of the chosen workspace.
    pub key: String,
    /// The account's blob service.
    pub endpoint: Url,
    pub credential: BlobCredential,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum BlobCredential {
    AccessKey(Secret),
    Sas(Secret),
    Entra(EntraAccess),
}

impl AzureSource {
    pub(super) fn read(record: &mut Record) -> Option<Self> {
        let account = record.required("storage_account_name", |field| {
            field.text_where("3 to 24 lowercase letters and digits", |text| {
                (3..=24).contains(&text.len())
                    && text.bytes().all(|byte| byte.is_ascii_lowercase() || byte.is_ascii_digit())
            })
        });
        let container = record.required("container_name", |field| {
            field.text_where("a container's name", super::is_segment)
        });
        let key = record.required("key", |field| {
            field.text_where("a blob's name with no empty, `.` or `..` part", |text| {
                text.split('/').all(super::is_segment)
            })
        });
        let workspace = super::workspace(record);
        let endpoint = record.optional("endpoint", |field| match field.url(UrlRule::HTTPS)? {
            url if url.domain().is_some_and(|host| host.starts_with("management.")) => field.fail("here `endpoint` is the account's blob service, and not Resource Manager: leave it out"),
            url => Some(url),
        });
        super::pasted::AZURERM.settle(record);
        let entra = EntraAccess::read(record);
        let suffix = match entra.cloud {
            AzureCloud::Public => "core.windows.net",
            AzureCloud::UsGovernment => "core.usgovcloudapi.net",
            AzureCloud::China => "core.chinacloudapi.cn",
        };
        let shared = record.at_most_one(&[
            ("access_key", |field| Some((field, BlobCredential::AccessKey(Secret::read(field)?)))),
            ("sas_token", |field| Some((field, BlobCredential::Sas(Secret::read(field)?)))),
        ]);
        let credential = match shared {
            Some((field, _)) if entra.proof.is_some() => {
                field.fail(format!("give `{}` or an Entra ID credential, not both", field.key))?
            }
            Some((_, credential)) => credential,
            None => BlobCredential::Entra(entra),
        };
        let account = account?;
        Some(Self {
            endpoint: endpoint
                .or_else(|| format!("https://{account}.blob.{suffix}").parse().ok())?,
            key: super::places::blob_key(&key?, workspace.as_deref()),
            container: container?,
            account,
            credential,
        })
    }
}
