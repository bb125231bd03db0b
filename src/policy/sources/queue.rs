//! Queues that carry S3's notifications.

use super::AwsAccess;
use crate::policy::syntax::{Record, UrlRule};

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct EventQueue {
    pub url: String,
    pub access: AwsAccess,
}

impl EventQueue {
    pub(in crate::policy) fn read(record: &mut Record) -> Option<Self> {
        record.variant(&[("sqs", |field| field.record(Self::read_sqs))]).map(|(_, queue)| queue)
    }

    fn read_sqs(record: &mut Record) -> Option<Self> {
        let url = record.required("queue_url", |field| field.url(UrlRule::ANY));
        let mut access = AwsAccess::read(record, &["sqs"]);
        let url = url?;
        let in_host = url.domain().and_then(|host| host.strip_prefix("sqs.")?.split('.').next());
        access.region = access.region.or(in_host.map(str::to_owned));
        Some(Self { url: url.into(), access })
    }
}
