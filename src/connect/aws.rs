//! AWS clients. All users of one role in one region share its cached, renewed credentials.

use aws_config::SdkConfig;
use aws_config::retry::RetryConfig;
use aws_sdk_s3::error::{ErrorMetadata, ProvideErrorMetadata, SdkError};
use moka::future::Cache;

use super::aws_credentials::{load, sts};
use crate::policy::AwsAccess;

/// Refusals that no grant would cure.
const BAD_CREDENTIALS: [&str; 8] = [
    "ExpiredToken",
    "ExpiredTokenException",
    "InvalidAccessKeyId",
    "InvalidSignatureException",
    "InvalidToken",
    "RequestTimeTooSkewed",
    "SignatureDoesNotMatch",
    "UnrecognizedClientException",
];

#[derive(Clone)]
pub struct Aws {
    configs: Cache<AwsAccess, SdkConfig>,
    s3: Cache<(AwsAccess, bool), aws_sdk_s3::Client>,
    dynamodb: Cache<AwsAccess, aws_sdk_dynamodb::Client>,
    ssm: Cache<AwsAccess, aws_sdk_ssm::Client>,
}

/// Builds a service's configuration, with the policy's endpoint if it has one.
macro_rules! configure {
    ($sdk:ident, $service:literal, $aws:expr, $access:expr) => {{
        let builder = $sdk::config::Builder::from(&$aws.config($access).await);
        match $access.endpoints.get($service) {
            Some(url) => builder.endpoint_url(url),
            None => builder,
        }
    }};
}

impl Aws {
    pub fn new() -> Self {
        const ACCESSES: u64 = 10_000;
        Self {
            configs: Cache::new(ACCESSES),
            s3: Cache::new(ACCESSES),
            dynamodb: Cache::new(ACCESSES),
            ssm: Cache::new(ACCESSES),
        }
    }

    pub async fn s3(&self, access: &AwsAccess, path_style: bool) -> aws_sdk_s3::Client {
        let build = async {
            let config = configure!(aws_sdk_s3, "s3", self, access).force_path_style(path_style);
            aws_sdk_s3::Client::from_conf(config.build())
        };
        self.s3.get_with((access.clone(), path_style), build).await
    }

    /// It does not retry by itself: a write may have become wrong meanwhile.
    pub async fn s3_once(&self, access: &AwsAccess, path_style: bool) -> aws_sdk_s3::Client {
        let config = self.s3(access, path_style).await.config().to_builder();
        aws_sdk_s3::Client::from_conf(config.retry_config(RetryConfig::disabled()).build())
    }

    pub async fn dynamodb(&self, access: &AwsAccess) -> aws_sdk_dynamodb::Client {
        let build = async {
            aws_sdk_dynamodb::Client::from_conf(
                configure!(aws_sdk_dynamodb, "dynamodb", self, access).build(),
            )
        };
        self.dynamodb.get_with_by_ref(access, build).await
    }

    pub async fn sqs(&self, access: &AwsAccess) -> aws_sdk_sqs::Client {
        aws_sdk_sqs::Client::from_conf(configure!(aws_sdk_sqs, "sqs", self, access).build())
    }

    pub async fn kms(&self, access: &AwsAccess) -> aws_sdk_kms::Client {
        aws_sdk_kms::Client::from_conf(configure!(aws_sdk_kms, "kms", self, access).build())
    }

    pub async fn sts(&self, access: &AwsAccess) -> aws_sdk_sts::Client {
        sts(&self.config(access).await, access)
    }

    /// Whom the calls are made as. A store that is only like AWS has no STS, and AWS must not get its keys.
    pub async fn identity(&self, access: &AwsAccess) -> String {
        let is_set = |name: &str| std::env::var_os(name).is_some();
        let has_own_sts = access.endpoints.contains_key("sts") || is_set("AWS_ENDPOINT_URL_STS");
        let is_elsewhere = !access.endpoints.is_empty()
            || ["AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL_SSM"].into_iter().any(is_set);
        let asked = match has_own_sts || !is_elsewhere {
            true => Box::pin(self.sts(access).await.get_caller_identity().send())
                .await
                .ok()
                .and_then(|answer| answer.arn),
            false => None,
        };
        asked.unwrap_or_else(|| match (access.role(), &access.keys, &access.profile) {
            (Some(role), ..) => role.role_arn.clone(),
            (_, Some(keys), _) => format!("the key in {}", keys.id),
            (.., Some(profile)) => format!("the profile {profile}"),
            _ => "the environment's own credentials".into(),
        })
    }

    /// It does not retry by itself: retries must wait their turn like any other call.
    pub async fn ssm(&self, access: &AwsAccess) -> aws_sdk_ssm::Client {
        let build = async {
            let config =
                configure!(aws_sdk_ssm, "ssm", self, access).retry_config(RetryConfig::disabled());
            aws_sdk_ssm::Client::from_conf(config.build())
        };
        self.ssm.get_with_by_ref(access, build).await
    }

    async fn config(&self, access: &AwsAccess) -> SdkConfig {
        self.configs.get_with_by_ref(access, Box::pin(load(access))).await
    }
}

/// AWS's own code and message, or why there was no answer. Never the raw response.
pub fn describe<E>(error: &SdkError<E>) -> String
where
    E: ProvideErrorMetadata + std::error::Error + 'static,
{
    match (error.code(), error.raw_response()) {
        (Some(code), _) => format!("{code}: {}", error.message().unwrap_or("no message")),
        (None, Some(response)) => format!("HTTP {}", response.status().as_u16()),
        (None, None) => role_refusal(error).unwrap_or_else(|| super::chain(error)),
    }
}

/// If the call was refused: the description, with what to grant. `needs` is all that the call could
/// lack, for when AWS does not say.
pub fn denial<E>(error: &SdkError<E>, needs: &str) -> Option<String>
where
    E: ProvideErrorMetadata + std::error::Error + 'static,
{
    let advice = match (error.code(), status(error)) {
        (Some(code), _) if BAD_CREDENTIALS.contains(&code) => {
            "No permission is missing: check Outcrop's credentials and its clock".to_owned()
        }
        (Some("AccessDeniedException"), _) | (_, Some(403)) => {
            format!("Outcrop needs {}", error.message().and_then(refused_action).unwrap_or(needs))
        }
        (_, Some(_)) => return None,
        (_, None) => return role_refusal(error),
    };
    Some(format!("{}. {advice}", describe(error)))
}

/// A call fails before it is sent when STS gives it no credentials.
fn role_refusal(error: &(dyn std::error::Error + 'static)) -> Option<String> {
    let refusal = anyhow::Chain::new(error)
        .filter_map(|cause| cause.downcast_ref::<ErrorMetadata>())
        .find(|answer| answer.code() == Some("AccessDenied"))?;
    let message = refusal.message().unwrap_or("no message");
    let action = refused_action(message).unwrap_or("sts:AssumeRole");
    Some(format!(
        "cannot assume the role: {message}. Outcrop needs {action}, and the role's trust policy \
         must admit it, with any `external_id`"
    ))
}

fn refused_action(message: &str) -> Option<&str> {
    let (_, rest) = message.split_once("authorized to perform")?;
    rest.trim_start_matches(':').split_whitespace().next().filter(|action| action.contains(':'))
}

pub fn status<E>(error: &SdkError<E>) -> Option<u16> {
    error.raw_response().map(|response| response.status().as_u16())
}
