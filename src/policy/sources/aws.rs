//! How to reach an AWS account, in the words of Terraform's `s3` backend.

use std::collections::BTreeMap;
use std::time::Duration;

use super::pasted;
use crate::policy::syntax::{Field, Record, Secret, UrlRule};

/// STS gives no more to a caller that is a role itself, as a server nearly always is. Sessions are renewed.
const LONGEST_SESSION: Duration = Duration::from_secs(3600);

#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub struct AwsAccess {
    pub region: Option<String>,
    pub sts_region: Option<String>,
    pub profile: Option<String>,
    /// They count over the profile's.
    pub keys: Option<AwsKeys>,
    /// A role to take with this token, which counts over both.
    pub web_identity: Option<(AssumeRole, Secret)>,
    pub assume_role: Option<AssumeRole>,
    /// URLs by service name.
    pub endpoints: BTreeMap<&'static str, String>,
    /// If any is given, the caller must be in one of the first, and in none of the second.
    pub allowed_accounts: Vec<String>,
    pub forbidden_accounts: Vec<String>,
    pub use_fips: bool,
    pub use_dual_stack: bool,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct AwsKeys {
    pub id: Secret,
    pub secret: Secret,
    pub session_token: Option<Secret>,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub struct AssumeRole {
    pub role_arn: String,
    pub external_id: Option<String>,
    pub session_name: Option<String>,
    pub duration: Option<Duration>,
    pub policy: Option<String>,
    pub policy_arns: Vec<String>,
    pub source_identity: Option<String>,
    pub tags: BTreeMap<String, String>,
    pub transitive_tag_keys: Vec<String>,
}

impl AwsAccess {
    pub(in crate::policy) fn read(record: &mut Record, services: &[&'static str]) -> Self {
        pasted::AWS.settle(record);
        let url =
            |field: Field| Some(field.url(UrlRule::ANY)?.as_str().trim_end_matches('/').to_owned());
        let services = || services.iter().chain(&["sts"]).copied();
        // As Terraform had them before 1.6.
        let older = |service| {
            if service == "s3" { "endpoint".to_owned() } else { format!("{service}_endpoint") }
        };
        let mut endpoints = BTreeMap::from_iter(
            services().filter_map(|service| Some((service, url(record.take(&older(service))?)?))),
        );
        record.optional("endpoints", |field| {
            field.record(|record| {
                pasted::AWS_ENDPOINTS.settle(record);
                endpoints.extend(
                    services()
                        .filter_map(|service| Some((service, record.optional(service, url)?))),
                );
                Some(())
            })
        });
        let region = |field: Field| {
            let is_region = |text: &str| {
                !text.is_empty()
                    && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-')
            };
            field.text_where("a region such as eu-central-1", is_region)
        };
        let older_role = AssumeRole::read_older(record);
        Self {
            region: record.optional("region", region),
            sts_region: record.optional("sts_region", region),
            profile: record.optional("profile", Field::text),
            keys: AwsKeys::read(record),
            web_identity: record.optional("assume_role_with_web_identity", |field| {
                field.record(AssumeRole::read_for_token)
            }),
            assume_role: record
                .optional("assume_role", |field| field.record(AssumeRole::read))
                .or(older_role),
            endpoints,
            allowed_accounts: record.list("allowed_account_ids", Field::text),
            forbidden_accounts: record.list("forbidden_account_ids", Field::text),
            use_fips: record.flag("use_fips_endpoint"),
            use_dual_stack: record.flag("use_dualstack_endpoint"),
        }
    }

    /// The last role that is taken, which makes the calls.
    pub fn role(&self) -> Option<&AssumeRole> {
        self.assume_role.as_ref().or(self.web_identity.as_ref().map(|(role, _)| role))
    }

    /// Tells accounts apart as far as a policy can. `None` is the server's own.
    pub fn account(&self) -> Option<&str> {
        match (self.role(), &self.keys) {
            (Some(role), _) => role.role_arn.split(':').nth(4),
            (None, Some(keys)) => keys.id.name(),
            (None, None) => self.profile.as_deref(),
        }
    }
}

impl AwsKeys {
    fn read(record: &mut Record) -> Option<Self> {
        let [id, secret, token] = ["access_key", "secret_key", "token"]
            .map(|key| record.get(key).map(|field| (field, Secret::read(field))));
        match (id, secret, token) {
            (Some((_, id)), Some((_, secret)), token) => {
                Some(Self { id: id?, secret: secret?, session_token: token.and_then(|(_, it)| it) })
            }
            (id, secret, token) => {
                id.or(secret).or(token)?.0.fail("give both `access_key` and `secret_key`")
            }
        }
    }
}

impl AssumeRole {
    fn read(record: &mut Record) -> Option<Self> {
        let session = Self::read_session(record);
        let tag = |field: Field| Some((field.key.to_owned(), field.text_or_empty()?));
        Some(Self {
            external_id: record.optional("external_id", external_id),
            source_identity: record.optional("source_identity", session_name),
            tags: record.entries("tags").into_iter().filter_map(tag).collect(),
            transitive_tag_keys: record.list("transitive_tag_keys", Field::text),
            ..session?
        })
    }

    fn read_for_token(record: &mut Record) -> Option<(Self, Secret)> {
        let session = Self::read_session(record);
        let token = record.at_most_one(&[
            ("web_identity_token", Secret::read),
            ("web_identity_token_file", Secret::at_path),
        ]);
        let of_pod = || {
            std::env::var_os("AWS_WEB_IDENTITY_TOKEN_FILE").map(|path| Secret::File(path.into()))
        };
        Some((
            session?,
            token.or_else(of_pod).unwrap_or(Secret::Env("AWS_WEB_IDENTITY_TOKEN".into())),
        ))
    }

    fn read_session(record: &mut Record) -> Option<Self> {
        let duration = record.optional("duration", |field| match field.duration()? {
            duration if (900..=43_200).contains(&duration.as_secs()) => {
                Some(duration.min(LONGEST_SESSION))
            }
            _ => field.must_be("between 15m and 12h"),
        });
        Some(Self {
            duration,
            session_name: record.optional("session_name", session_name),
            policy: record.optional("policy", Field::text),
            policy_arns: record.list("policy_arns", Field::text),
            role_arn: record.required("role_arn", role_arn)?,
            ..Self::default()
        })
    }

    /// The keys that Terraform had outside `assume_role` before 1.6.
    fn read_older(record: &mut Record) -> Option<Self> {
        let [role, id, name, _] =
            ["role_arn", "external_id", "session_name", "assume_role_duration_seconds"]
                .map(|key| record.take(key));
        if let Some(lone) = id.or(name).filter(|_| role.is_none()) {
            return lone.fail(format!("`{}` belongs in `assume_role`", lone.key));
        }
        Some(Self {
            external_id: id.and_then(external_id),
            session_name: name.and_then(session_name),
            role_arn: role_arn(role?)?,
            ..Self::default()
        })
    }
}

fn role_arn(field: Field) -> Option<String> {
    let is_role = |text: &str| text.starts_with("arn:") && text.contains(":role/");
    field.text_where("a role's ARN, such as arn:aws:iam::123456789012:role/outcrop", is_role)
}

fn external_id(field: Field) -> Option<String> {
    field.text_where("2 to 1224 characters long", |text| (2..=1224).contains(&text.len()))
}

fn session_name(field: Field) -> Option<String> {
    field.text_where("2 to 64 characters long", |text| (2..=64).contains(&text.len()))
}
