//! Whom AWS calls are made as. What the policy names counts over the server's own surroundings, and
//! nothing falls back to those.

use std::time::{Duration, SystemTime};

use aws_config::profile::ProfileFileCredentialsProvider;
use aws_config::provider_config::ProviderConfig;
use aws_config::timeout::TimeoutConfig;
use aws_config::{BehaviorVersion, Region, SdkConfig};
use aws_credential_types::Credentials;
use aws_credential_types::provider::error::CredentialsError;
use aws_credential_types::provider::{self, ProvideCredentials, SharedCredentialsProvider, future};
use aws_sdk_sts::config::{IdentityCache, SharedHttpClient};
use aws_sdk_sts::types::{PolicyDescriptorType, Tag};
use aws_smithy_http_client::proxy::ProxyConfig;
use aws_smithy_http_client::tls::rustls_provider::CryptoMode;
use aws_smithy_http_client::tls::{self, TlsContext, TrustStore};
use aws_smithy_http_client::{Builder, Connector};
use secrecy::ExposeSecret;

use super::{secret, trust};
use crate::policy::{AssumeRole, AwsAccess, AwsKeys, Secret};

/// After this, the files or variables that hold keys are read again.
const KEYS_LIFETIME: Duration = Duration::from_secs(60);

pub async fn load(access: &AwsAccess) -> SdkConfig {
    let timeouts = TimeoutConfig::builder()
        .connect_timeout(Duration::from_secs(5))
        .operation_attempt_timeout(Duration::from_secs(15));
    let mut loader =
        aws_config::defaults(BehaviorVersion::latest()).timeout_config(timeouts.build());
    if let Some(client) = trusting_client() {
        loader = loader.http_client(client);
    }
    if let Some(region) = &access.region {
        loader = loader.region(Region::new(region.clone()));
    }
    if let Some(profile) = &access.profile {
        loader = loader.profile_name(profile);
    }
    if access.use_fips {
        loader = loader.use_fips(true);
    }
    if access.use_dual_stack {
        loader = loader.use_dual_stack(true);
    }
    let mut config = loader.load().await;
    if let Some((role, token)) = &access.web_identity {
        config = acting_as(
            &config,
            Named::WebIdentity(sts(&config, access), role.clone(), token.clone()),
        );
    } else if let Some(keys) = &access.keys {
        config = acting_as(&config, Named::Keys(keys.clone()));
    } else if let Some(profile) = &access.profile {
        let mut settings = ProviderConfig::without_region().with_region(config.region().cloned());
        if let Some(client) = config.http_client() {
            settings = settings.with_http_client(client);
        }
        config = acting_as(
            &config,
            Named::Profile(
                profile.clone(),
                ProfileFileCredentialsProvider::builder()
                    .configure(&settings)
                    .profile_name(profile)
                    .build(),
            ),
        );
    }
    if let Some(role) = &access.assume_role {
        config = acting_as(&config, Named::Role(sts(&config, access), role.clone()));
    }
    match config
        .credentials_provider()
        .filter(|_| access.allowed_accounts.len() + access.forbidden_accounts.len() > 0)
    {
        Some(provider) => acting_as(
            &config,
            Named::InAccount(sts(&config, access), provider, access.clone().into()),
        ),
        None => config,
    }
}

pub fn sts(config: &SdkConfig, access: &AwsAccess) -> aws_sdk_sts::Client {
    let mut builder = aws_sdk_sts::config::Builder::from(config);
    if let Some(url) = access.endpoints.get("sts") {
        builder = builder.endpoint_url(url);
    }
    if let Some(region) = &access.sts_region {
        builder = builder.region(Region::new(region.clone()));
    }
    aws_sdk_sts::Client::from_conf(builder.build())
}

fn acting_as(config: &SdkConfig, provider: impl ProvideCredentials + 'static) -> SdkConfig {
    config
        .to_builder()
        .credentials_provider(SharedCredentialsProvider::new(provider))
        .identity_cache(IdentityCache::lazy().build())
        .build()
}

/// `None` if the SDK's own will do.
fn trusting_client() -> Option<SharedHttpClient> {
    let bundles = Some(trust::for_aws()).filter(|bundles| !bundles.is_empty())?;
    let roots = bundles.into_iter().fold(TrustStore::default(), TrustStore::with_pem_certificate);
    let context = TlsContext::builder().with_trust_store(roots).build().ok()?;
    // As the SDK builds its own: the plain builder would ignore the proxy variables.
    Some(Builder::new().build_with_connector_fn(move |settings, components| {
        let mut connector = Connector::builder()
            .tls_provider(tls::Provider::Rustls(CryptoMode::AwsLc))
            .tls_context(context.clone());
        connector.set_connector_settings(settings.cloned());
        connector.set_sleep_impl(components.and_then(|it| it.sleep_impl()));
        connector.proxy_config(ProxyConfig::from_env()).build()
    }))
}

#[derive(Debug)]
enum Named {
    Keys(AwsKeys),
    Profile(String, ProfileFileCredentialsProvider),
    /// Gives what the provider does, once STS has said whose that is.
    InAccount(aws_sdk_sts::Client, SharedCredentialsProvider, Box<AwsAccess>),
    Role(aws_sdk_sts::Client, AssumeRole),
    WebIdentity(aws_sdk_sts::Client, AssumeRole, Secret),
}

/// Sets what both ways to take a role have in common.
macro_rules! session {
    ($request:expr, $role:expr) => {
        $request
            .role_arn(&$role.role_arn)
            .role_session_name($role.session_name.as_deref().unwrap_or("outcrop"))
            .set_duration_seconds($role.duration.map(|it| it.as_secs() as i32))
            .set_policy($role.policy.clone())
            .set_policy_arns(unless_empty(
                $role
                    .policy_arns
                    .iter()
                    .map(|arn| PolicyDescriptorType::builder().arn(arn).build()),
            ))
    };
}

impl Named {
    async fn credentials(&self) -> provider::Result {
        let reveal = async |kept| {
            secret::reveal(kept)
                .await
                .map(|it| it.expose_secret().to_owned())
                .map_err(CredentialsError::invalid_configuration)
        };
        let issued = match self {
            Self::Keys(AwsKeys { id, secret, session_token }) => {
                let token = match session_token {
                    Some(kept) => Some(reveal(kept).await?),
                    None => None,
                };
                return Ok(Credentials::new(
                    reveal(id).await?,
                    reveal(secret).await?,
                    token,
                    Some(SystemTime::now() + KEYS_LIFETIME),
                    "policy",
                ));
            }
            Self::Profile(name, provider) => {
                return provider.provide_credentials().await.map_err(|error| {
                    CredentialsError::invalid_configuration(format!("the profile `{name}` gives no credentials: is it in the server's AWS_CONFIG_FILE or ~/.aws? {}", super::chain(&error)))
                });
            }
            Self::InAccount(sts, provider, access) => {
                let account = sts
                    .get_caller_identity()
                    .send()
                    .await
                    .map_err(CredentialsError::provider_error)?
                    .account
                    .unwrap_or_default();
                if access.forbidden_accounts.contains(&account)
                    || !(access.allowed_accounts.is_empty()
                        || access.allowed_accounts.contains(&account))
                {
                    return Err(CredentialsError::invalid_configuration(format!(
                        "the credentials are of the account {account}, which the policy's account ids rule out"
                    )));
                }
                return provider.provide_credentials().await;
            }
            Self::Role(sts, role) => {
                let request = session!(sts.assume_role(), role)
                    .set_external_id(role.external_id.clone())
                    .set_source_identity(role.source_identity.clone())
                    .set_tags(unless_empty(
                        role.tags
                            .iter()
                            .flat_map(|(key, value)| Tag::builder().key(key).value(value).build()),
                    ))
                    .set_transitive_tag_keys(unless_empty(
                        role.transitive_tag_keys.iter().cloned(),
                    ));
                request.send().await.map_err(CredentialsError::provider_error)?.credentials
            }
            Self::WebIdentity(sts, role, token) => {
                let request = session!(sts.assume_role_with_web_identity(), role)
                    .web_identity_token(reveal(token).await?);
                request.send().await.map_err(CredentialsError::provider_error)?.credentials
            }
        };
        let issued = issued
            .ok_or_else(|| CredentialsError::unhandled("STS answered without credentials"))?;
        Ok(Credentials::new(
            issued.access_key_id,
            issued.secret_access_key,
            Some(issued.session_token),
            issued.expiration.try_into().ok(),
            "sts",
        ))
    }
}

impl ProvideCredentials for Named {
    fn provide_credentials<'a>(&'a self) -> future::ProvideCredentials<'a>
    where
        Self: 'a,
    {
        future::ProvideCredentials::new(self.credentials())
    }
}

fn unless_empty<T>(items: impl Iterator<Item = T>) -> Option<Vec<T>> {
    Some(Vec::from_iter(items)).filter(|items| !items.is_empty())
}
