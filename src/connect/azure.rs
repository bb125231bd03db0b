//! Access tokens from Microsoft Entra ID, for any Azure service.

use secrecy::{ExposeSecret, SecretString};
use url::Url;

use super::oauth::{TokenError, Tokens};
use super::{http, secret};
use crate::policy::{AzureCloud, EntraAccess, EntraProof, Secret};

const ASSERTION: &str = "client_assertion";
const MACHINE_ENDPOINT: &str = "http://169.254.169.254/metadata/identity/oauth2/token";

/// A token for `scope`, such as `https://storage.azure.com/.default`.
pub async fn token(
    tokens: &Tokens,
    access: &EntraAccess,
    scope: &str,
) -> Result<SecretString, TokenError> {
    let setting = |given: &Option<String>, key: &str, variable: &str| {
        given.clone().or_else(|| std::env::var(variable).ok()).ok_or_else(|| {
            TokenError::Denied(format!("Entra ID needs `{key}`, or the variable {variable}"))
        })
    };
    let (name, kept) = match access.proof.clone() {
        Some(EntraProof::ManagedIdentity(endpoint)) => {
            return managed(tokens, access, endpoint, scope).await;
        }
        Some(EntraProof::ClientSecret(kept)) => ("client_secret", kept),
        Some(EntraProof::FederatedToken(kept)) => (ASSERTION, kept),
        None => (
            ASSERTION,
            Secret::File(
                setting(&None, "client_secret` or `use_msi", "AZURE_FEDERATED_TOKEN_FILE")?.into(),
            ),
        ),
    };
    let tenant = setting(&access.tenant_id, "tenant_id", "AZURE_TENANT_ID")?;
    let client = setting(&access.client_id, "client_id", "AZURE_CLIENT_ID")?;
    let url = format!("{}/{tenant}/oauth2/v2.0/token", authority(access).trim_end_matches('/'));

    let request = async {
        let revealed = secret::reveal(&kept).await.map_err(TokenError::Denied)?;
        let mut form = vec![
            ("grant_type", "client_credentials"),
            ("client_id", &client),
            ("scope", scope),
            (name, revealed.expose_secret()),
        ];
        form.extend((name == ASSERTION).then_some((
            "client_assertion_type",
            "urn:ietf:params:oauth:client-assertion-type:jwt-bearer",
        )));
        Ok(tokens.http.post(&url).form(&form))
    };
    tokens.get(format!("{client} {scope} {kept:?}"), &url, request).await
}

/// App Service and Container Apps name an endpoint in the environment. Machines have a fixed one.
async fn managed(
    tokens: &Tokens,
    access: &EntraAccess,
    endpoint: Option<Url>,
    scope: &str,
) -> Result<SecretString, TokenError> {
    let of_platform =
        std::env::var("IDENTITY_ENDPOINT").ok().zip(std::env::var("IDENTITY_HEADER").ok());
    let (url, version, header) = match (endpoint, of_platform) {
        (None, Some((url, secret))) => (url, "2019-08-01", ("x-identity-header", secret)),
        (endpoint, _) => (
            endpoint.map_or(MACHINE_ENDPOINT.into(), String::from),
            "2018-02-01",
            ("metadata", "true".into()),
        ),
    };
    let request = async {
        // No proxy can reach it.
        let client = http::builder()
            .no_proxy()
            .build()
            .map_err(|error| TokenError::Unavailable(http::describe(error)))?;
        let query = [
            ("api-version", Some(version)),
            ("resource", scope.strip_suffix("/.default")),
            ("client_id", access.client_id.as_deref()),
        ];
        Ok(client.get(&url).query(&query).header(header.0, header.1))
    };
    tokens.get(format!("{:?} {scope}", access.client_id), &url, request).await
}

fn authority(access: &EntraAccess) -> String {
    let named = access.authority_host.as_ref().map(ToString::to_string);
    named.or_else(|| std::env::var("AZURE_AUTHORITY_HOST").ok()).unwrap_or_else(|| {
        match access.cloud {
            AzureCloud::Public => "https://login.microsoftonline.com",
            AzureCloud::UsGovernment => "https://login.microsoftonline.us",
            AzureCloud::China => "https://login.chinacloudapi.cn",
        }
        .to_owned()
    })
}
