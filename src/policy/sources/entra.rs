//! How to sign in to Microsoft Entra ID, in the words of Terraform's `azurerm` backend.

use strum::VariantArray;
use url::Url;

use crate::policy::syntax::{Field, Record, Secret, UrlRule};

#[derive(
    Debug, Clone, Copy, Default, PartialEq, Eq, Hash, strum::IntoStaticStr, strum::VariantArray,
)]
#[strum(serialize_all = "lowercase")]
pub enum AzureCloud {
    #[default]
    Public,
    UsGovernment,
    China,
}

/// A field that is `None` comes from the variables that AKS gives to a pod with a workload identity.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct EntraAccess {
    pub cloud: AzureCloud,
    pub authority_host: Option<Url>,
    pub tenant_id: Option<String>,
    pub client_id: Option<String>,
    pub proof: Option<EntraProof>,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum EntraProof {
    ClientSecret(Secret),
    /// A token of an issuer that the application trusts.
    FederatedToken(Secret),
    /// The machine's own, from this endpoint or else from the platform's.
    ManagedIdentity(Option<Url>),
}

impl EntraAccess {
    pub(in crate::policy) fn read(record: &mut Record) -> Self {
        let id = |field: Field| {
            let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"-.".contains(&byte);
            field.text_where("an ID of letters, digits, dots and hyphens", |text| {
                text.starts_with(|first: char| first.is_ascii_alphanumeric())
                    && text.bytes().all(is_plain)
            })
        };
        super::pasted::ENTRA.settle(record);
        let endpoint = record.optional("msi_endpoint", |field| field.url(UrlRule::ANY));
        let managed = record
            .optional("use_msi", Field::flag)
            .filter(|on| *on)
            .map(|_| EntraProof::ManagedIdentity(endpoint));
        Self {
            cloud: record
                .optional("environment", |field| field.choice(AzureCloud::VARIANTS))
                .unwrap_or_default(),
            authority_host: record.optional("authority_host", |field| field.url(UrlRule::HTTPS)),
            tenant_id: record.optional("tenant_id", id),
            client_id: record.optional("client_id", id),
            proof: record
                .at_most_one(&[
                    ("client_secret_file_path", |field| {
                        Secret::at_path(field).map(EntraProof::ClientSecret)
                    }),
                    ("client_secret", |field| Secret::read(field).map(EntraProof::ClientSecret)),
                    ("oidc_token", |field| Secret::read(field).map(EntraProof::FederatedToken)),
                    ("oidc_token_file_path", |field| {
                        Secret::at_path(field).map(EntraProof::FederatedToken)
                    }),
                ])
                .or(managed),
        }
    }
}
