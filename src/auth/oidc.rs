//! The authorization code flow with PKCE, as far as the ID token. The verifier judges that.

use std::time::Duration;

use moka::future::Cache;
use oauth2::basic::{
    BasicErrorResponse, BasicRevocationErrorResponse, BasicTokenIntrospectionResponse,
    BasicTokenType,
};
use oauth2::{
    AuthType, AuthUrl, AuthorizationCode, ClientId, ClientSecret, CsrfToken, EndpointNotSet,
    EndpointSet, ExtraTokenFields, HttpRequest, HttpResponse, PkceCodeChallenge, PkceCodeVerifier,
    RedirectUrl, RequestTokenError, Scope, StandardRevocableToken, StandardTokenResponse,
    TokenResponse, TokenUrl,
};
use secrecy::ExposeSecret;
use serde::{Deserialize, Serialize};
use url::Url;

use super::jwks;
use crate::address::is_safe;
use crate::connect::{http, secret};
use crate::policy::{Claims, OidcClient, Policy};

pub const CALLBACK: &str = "/console/sign-in/callback";
const TIMEOUT: Duration = Duration::from_secs(10);
/// Anyone can start a sign-in, so that must not turn into a flood at the provider.
const DISCOVERY_LIFETIME: Duration = Duration::from_secs(10);
const MAX_ANSWER_BYTES: usize = 256 * 1024;

/// What the browser keeps while it is at the provider, so that it may return to any replica.
#[derive(Serialize, Deserialize)]
pub struct Challenge {
    pub state: String,
    pub nonce: String,
    verifier: String,
}

/// The providers' recent answers to discovery, failures included, by URL.
pub struct Directory(Cache<String, Result<Discovery, String>>);

impl Default for Directory {
    fn default() -> Self {
        Self(Cache::builder().time_to_live(DISCOVERY_LIFETIME).build())
    }
}

#[derive(Clone, Deserialize)]
struct Discovery {
    issuer: String,
    authorization_endpoint: Url,
    token_endpoint: Url,
    userinfo_endpoint: Option<Url>,
    #[serde(default)]
    token_endpoint_auth_methods_supported: Vec<String>,
}

#[derive(Debug, Serialize, Deserialize)]
struct IdToken {
    id_token: String,
}

impl ExtraTokenFields for IdToken {}

type Client<Endpoint> = oauth2::Client<
    BasicErrorResponse,
    StandardTokenResponse<IdToken, BasicTokenType>,
    BasicTokenIntrospectionResponse,
    StandardRevocableToken,
    BasicRevocationErrorResponse,
    Endpoint,
    EndpointNotSet,
    EndpointNotSet,
    EndpointNotSet,
    Endpoint,
>;

pub struct Provider<'a> {
    http: &'a reqwest::Client,
    settings: &'a OidcClient,
    client: Client<EndpointSet>,
    userinfo: Option<Url>,
}

pub struct Redeemed {
    pub id_token: String,
    /// Okta's own server leaves `groups` out of the ID token, and has them here.
    pub userinfo: Option<reqwest::RequestBuilder>,
}

impl<'a> Provider<'a> {
    pub async fn discover(
        http: &'a reqwest::Client,
        directory: &Directory,
        issuer: &str,
        settings: &'a OidcClient,
        callback: Url,
    ) -> Result<Self, String> {
        let url = jwks::discovery_url(issuer);
        if !Url::parse(&url).is_ok_and(|url| is_safe(&url)) {
            return Err("the issuer's `url` is not https, or is link-local".into());
        }
        let found = directory.0.get_with_by_ref(&url, Box::pin(jwks::get(http, &url))).await?;
        if found.issuer != issuer {
            return Err(format!("{url} names another issuer than the policy's `url`"));
        }
        if !is_safe(&found.authorization_endpoint) || !is_safe(&found.token_endpoint) {
            return Err(format!("{url} has an endpoint that is not https, or is link-local"));
        }
        let supports = |method: &str| {
            found.token_endpoint_auth_methods_supported.iter().any(|named| named == method)
        };
        // Providers disagree on how a secret is encoded for Basic, and agree on forms.
        let auth_type = if supports("client_secret_post") {
            AuthType::RequestBody
        } else {
            AuthType::BasicAuth
        };
        let client = Client::<EndpointNotSet>::new(ClientId::new(settings.client_id.clone()))
            .set_auth_type(auth_type)
            .set_auth_uri(AuthUrl::from_url(found.authorization_endpoint))
            .set_token_uri(TokenUrl::from_url(found.token_endpoint))
            .set_redirect_uri(RedirectUrl::from_url(callback));
        Ok(Self { http, settings, client, userinfo: found.userinfo_endpoint.filter(is_safe) })
    }

    /// Where to send the browser.
    pub fn challenge(&self) -> (Url, Challenge) {
        let (pkce, verifier) = PkceCodeChallenge::new_random_sha256();
        let nonce = super::random_key();
        let (url, state) = (self.client.authorize_url(CsrfToken::new_random))
            .add_scope(Scope::new("openid".into()))
            .add_scopes(self.settings.scopes.iter().cloned().map(Scope::new))
            .add_extra_param("nonce", &nonce)
            .set_pkce_challenge(pkce)
            .url();
        (url, Challenge { state: state.into_secret(), nonce, verifier: verifier.into_secret() })
    }

    /// Trades the code for an ID token.
    pub async fn redeem(self, code: &str, challenge: &Challenge) -> Result<Redeemed, String> {
        let mut client = self.client;
        if let Some(secret) = &self.settings.client_secret {
            let secret = secret::reveal(secret).await?;
            client = client.set_client_secret(ClientSecret::new(secret.expose_secret().into()));
        }
        let call = |request| {
            let http = self.http.clone();
            async move { send(&http, request).await.map_err(std::io::Error::other) }
        };
        let answer = client
            .exchange_code(AuthorizationCode::new(code.to_owned()))
            .set_pkce_verifier(PkceCodeVerifier::new(challenge.verifier.clone()))
            .request_async(&call)
            .await;
        let redeemed = |answer: StandardTokenResponse<IdToken, _>| Redeemed {
            userinfo: self
                .userinfo
                .map(|url| self.http.get(url).bearer_auth(answer.access_token().secret())),
            id_token: answer.extra_fields().id_token.clone(),
        };
        // The library's own messages can quote the answer, and so a token.
        answer.map(redeemed).map_err(|error| match error {
            RequestTokenError::ServerResponse(refusal) => format!(
                "the provider refused the code ({})",
                http::error_code(refusal.error().as_ref()).unwrap_or("for no known reason")
            ),
            RequestTokenError::Request(error) => format!("cannot reach the provider: {error}"),
            _ => "the provider's answer holds no ID token".into(),
        })
    }
}

async fn send(client: &reqwest::Client, request: HttpRequest) -> Result<HttpResponse, String> {
    let mut request = reqwest::Request::try_from(request).map_err(http::describe)?;
    *request.timeout_mut() = Some(TIMEOUT);
    let response = client.execute(request).await.map_err(http::describe)?;
    let (status, headers) = (response.status(), response.headers().clone());
    let mut body: Claims =
        serde_json::from_slice(&http::bounded_body(response, MAX_ANSWER_BYTES).await?)
            .unwrap_or_default();
    // Entra's v1 endpoint writes it as text, which the library refuses. It is not needed.
    body.remove("expires_in");
    let mut answer = HttpResponse::new(serde_json::Value::from(body).to_string().into_bytes());
    (*answer.status_mut(), *answer.headers_mut()) = (status, headers);
    Ok(answer)
}

/// The client, its issuer's URL, and where the provider returns to.
pub fn settings(policy: &Policy) -> Option<(&OidcClient, &str, Url)> {
    let client = policy.console.oidc.as_ref()?;
    let callback = policy.console.url.as_ref()?.join(CALLBACK).ok()?;
    Some((client, &policy.issuers.get(&client.issuer)?.url, callback))
}
