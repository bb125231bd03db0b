//! How to reach an AWS account, in the words of Terraform's `s3` backend.

use std::collections::BTreeMap;
use std::time::Duration;

use crate::policy::syntax::{Field, Record, UrlRule};

#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub struct AwsAccess {
    pub region: Option<String>,
    pub profile: Option<String>,
    pub assume_role: Option<AssumeRole>,
    /// URLs by service name.
    pub endpoints: BTreeMap<&'static str, String>,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct AssumeRole {
    pub role_arn: String,
    pub external_id: Option<String>,
    pub session_name: Option<String>,
    pub duration: Option<Duration>,
}

impl AwsAccess {
    pub(in crate::policy) fn read(record: &mut Record, services: &[&'static str]) -> Self {
        let endpoints = |record: &mut Record| {
            let endpoint = |&service| {
                let url = record.optional(service, |field| field.url(UrlRule::ANY))?;
                Some((service, url.as_str().trim_end_matches('/').to_owned()))
            };
            Some(services.iter().chain(&["sts"]).filter_map(endpoint).collect())
        };
        let is_region = |text: &str| {
            !text.is_empty()
                && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-')
        };
        Self {
            region: record.optional("region", |field| {
                field.text_where("a region such as eu-central-1", is_region)
            }),
            profile: record.optional("profile", Field::text),
            assume_role: record.optional("assume_role", |field| field.record(AssumeRole::read)),
            endpoints: record
                .optional("endpoints", |field| field.record(endpoints))
                .unwrap_or_default(),
        }
    }

    /// Tells accounts apart as far as a policy can. `None` is the server's own.
    pub fn account(&self) -> Option<&str> {
        match &self.assume_role {
            Some(role) => role.role_arn.split(':').nth(4),
            None => self.profile.as_deref(),
        }
    }
}

impl AssumeRole {
    fn read(record: &mut Record) -> Option<Self> {
        let is_role = |text: &str| text.starts_with("arn:") && text.contains(":role/");
        let role_arn = record.required("role_arn", |field| {
            field
                .text_where("a role's ARN, such as arn:aws:iam::123456789012:role/outcrop", is_role)
        });
        let external_id = record.optional("external_id", |field| {
            field.text_where("2 to 1224 characters long", |text| (2..=1224).contains(&text.len()))
        });
        let session_name = record.optional("session_name", |field| {
            field.text_where("2 to 64 characters long", |text| (2..=64).contains(&text.len()))
        });
        let duration = record.optional("duration", |field| match field.duration()? {
            duration if (900..=43_200).contains(&duration.as_secs()) => Some(duration),
            _ => field.must_be("between 15m and 12h"),
        });
        Some(Self { role_arn: role_arn?, external_id, session_name, duration })
    }
}
