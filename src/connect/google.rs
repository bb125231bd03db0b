//! Access tokens for Google Cloud. All users of one credential share its cached, renewed token.

use std::time::Duration;

use futures::future::BoxFuture;
use moka::future::Cache;
use object_store::RetryConfig;
use object_store::gcp::{GcpCredentialProvider, GoogleCloudStorageBuilder};
use secrecy::{ExposeSecret, SecretString};
use serde_json::{Value, json};
use url::Url;

use super::oauth::{TokenError, Tokens};
use super::{http, secret};
use crate::address;
use crate::digest;
use crate::policy::{GoogleAccess, GoogleCredential, Secret};

const TIMEOUT: Duration = Duration::from_secs(15);
/// After this, the file of the application default credentials is read again.
const PROVIDER_LIFETIME: Duration = Duration::from_secs(1800);
const SCOPE: &str = "https://www.googleapis.com/auth/cloud-platform";
const MAX_TOKEN_BYTES: usize = 64 * 1024;

type Token = Result<SecretString, TokenError>;

#[derive(Clone)]
pub struct Google {
    tokens: Tokens,
    /// By the digest of a service account's key.
    providers: Cache<Option<String>, GcpCredentialProvider>,
}

impl Google {
    pub fn new(http: reqwest::Client) -> Self {
        Self {
            tokens: Tokens::new(http),
            providers: Cache::builder().time_to_live(PROVIDER_LIFETIME).build(),
        }
    }

    pub async fn token(&self, access: &GoogleAccess) -> Token {
        let default = std::env::var_os("GOOGLE_APPLICATION_CREDENTIALS")
            .map(|path| Secret::File(path.into()));
        let own = match (&access.credential, &default) {
            (Some(GoogleCredential::AccessToken(kept)), _) => reveal(kept).await?,
            (Some(GoogleCredential::Document(kept)), _) | (None, Some(kept)) => {
                self.by_document(
                    &serde_json::from_str(reveal(kept).await?.expose_secret()).unwrap_or_default(),
                    kept,
                )
                .await?
            }
            (None, None) => {
                self.by_library(None, "the application default credentials are of no use".into())
                    .await?
            }
        };
        let Some((account, delegates)) = &access.impersonated else { return Ok(own) };
        let root = access
            .iam_endpoint
            .as_ref()
            .map_or("https://iamcredentials.googleapis.com/v1", Url::as_str)
            .trim_end_matches('/');
        self.impersonate(
            own,
            &format!("{root}/projects/-/serviceAccounts/{account}:generateAccessToken"),
            json!(delegates),
        )
        .await
    }

    /// `object_store` knows only keys and users' logins, and only the latter from a file of its own choice.
    fn by_document<'a>(&'a self, document: &'a Value, kept: &'a Secret) -> BoxFuture<'a, Token> {
        Box::pin(async move {
            let text = |key: &str| document[key].as_str().unwrap_or_default();
            let id = digest::of(document.to_string());
            let own = match text("type") {
                "impersonated_service_account" => {
                    self.by_document(&document["source_credentials"], kept).await?
                }
                "external_account" => {
                    let request = async {
                        let subject = self.subject_token(&document["credential_source"]).await?;
                        Ok(self.tokens.http.post(protected(text("token_url"))?).form(&[
                            ("grant_type", "urn:ietf:params:oauth:grant-type:token-exchange"),
                            (
                                "requested_token_type",
                                "urn:ietf:params:oauth:token-type:access_token",
                            ),
                            ("scope", SCOPE),
                            ("audience", text("audience")),
                            ("subject_token_type", text("subject_token_type")),
                            ("subject_token", subject.trim()),
                        ]))
                    };
                    self.tokens.get(id, text("token_url"), request).await?
                }
                "authorized_user" => {
                    let url = document["token_uri"]
                        .as_str()
                        .unwrap_or("https://oauth2.googleapis.com/token");
                    let mut form = vec![("grant_type", "refresh_token")];
                    form.extend(
                        ["client_id", "client_secret", "refresh_token"].map(|key| (key, text(key))),
                    );
                    self.tokens
                        .get(id, url, async {
                            Ok(self.tokens.http.post(protected(url)?).form(&form))
                        })
                        .await?
                }
                _ => {
                    self.by_library(
                        Some(document.to_string()),
                        format!("{kept} is not a service account's JSON key"),
                    )
                    .await?
                }
            };
            match text("service_account_impersonation_url") {
                "" => Ok(own),
                url => self.impersonate(own, url, document["delegates"].clone()).await,
            }
        })
    }

    /// The token of another platform, which Google's STS takes.
    async fn subject_token(&self, source: &Value) -> Result<String, TokenError> {
        let whole = match (source["file"].as_str(), source["url"].as_str().filter(|_| source["environment_id"].is_null())) {
            (Some(path), _) => reveal(&Secret::File(path.into())).await?.expose_secret().to_owned(),
            (None, Some(url)) => {
                let headers = source["headers"].as_object().into_iter().flatten();
                let request = headers.fold(self.tokens.http.get(protected(url)?), |request, (name, value)| request.header(name, value.as_str().unwrap_or_default()));
                let answer = request.timeout(TIMEOUT).send().await.and_then(reqwest::Response::error_for_status);
                let answer = answer.map_err(|error| TokenError::Unavailable(http::describe(error)))?;
                String::from_utf8_lossy(&http::bounded_body(answer, MAX_TOKEN_BYTES).await.map_err(TokenError::Unavailable)?).into_owned()
            }
            (None, None) => return Err(TokenError::Denied("a federated identity's `credential_source` must be a `file` or a `url`: on AWS, use the pod's projected token".into())),
        };
        let Some(field) = source["format"]["subject_token_field_name"].as_str() else {
            return Ok(whole);
        };
        let token = serde_json::from_str::<Value>(&whole)
            .ok()
            .and_then(|it| Some(it[field].as_str()?.to_owned()));
        token.ok_or_else(|| {
            TokenError::Denied(
                "the `credential_source` lacks its `subject_token_field_name`".into(),
            )
        })
    }

    async fn impersonate(&self, own: SecretString, url: &str, delegates: Value) -> Token {
        let in_full = |name: &str| {
            if name.contains('/') {
                name.to_owned()
            } else {
                format!("projects/-/serviceAccounts/{name}")
            }
        };
        let delegates = Vec::from_iter(
            delegates.as_array().into_iter().flatten().filter_map(Value::as_str).map(in_full),
        );
        let body = json!({"scope": [SCOPE], "delegates": delegates});
        let request = async {
            Ok(self.tokens.http.post(protected(url)?).bearer_auth(own.expose_secret()).json(&body))
        };
        self.tokens.get(format!("{} {body}", digest::of(own.expose_secret())), url, request).await
    }

    async fn by_library(&self, key: Option<String>, unusable: String) -> Token {
        // The library's own message may quote the key.
        let provider = self
            .providers
            .optionally_get_with(key.as_ref().map(digest::of), async { provider(key) })
            .await;
        let provider = provider.ok_or(TokenError::Denied(unusable))?;
        let cannot = |why: String| format!("cannot get a token from Google: {why}");
        match tokio::time::timeout(TIMEOUT, provider.get_credential()).await {
            Ok(Ok(credential)) => Ok(credential.bearer.as_str().into()),
            Ok(Err(error)) => Err(TokenError::Unavailable(cannot(error.to_string()))),
            Err(_) => Err(TokenError::Unavailable(cannot("no answer in time".into()))),
        }
    }
}

async fn reveal(kept: &Secret) -> Token {
    secret::reveal(kept).await.map_err(TokenError::Denied)
}

fn protected(url: &str) -> Result<Url, TokenError> {
    let url = Url::parse(url).ok().filter(address::is_safe);
    url.ok_or_else(|| {
        TokenError::Denied("a URL in Google's credentials is not https, or is link-local".into())
    })
}

/// The library hands out its credential providers only as part of a bucket's client.
fn provider(key: Option<String>) -> Option<GcpCredentialProvider> {
    let builder = GoogleCloudStorageBuilder::new()
        .with_bucket_name("unused")
        .with_retry(RetryConfig { max_retries: 2, ..RetryConfig::default() });
    Some(
        key.into_iter()
            .fold(builder, GoogleCloudStorageBuilder::with_service_account_key)
            .build()
            .ok()?
            .credentials()
            .clone(),
    )
}
