//! Tries everything that a policy names, with the calls that the server would make to read it.
//! It opens no database, and locks and sends nothing. It writes only when it is told to.

mod console;
mod mirrors;
mod states;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use futures::StreamExt;
use moka::future::Cache;
use serde::Serialize;

use super::{AT_ONCE, fetcher, first_roster};
use crate::connect::aws::Aws;
use crate::fetch::Fetcher;
use crate::mirror::Connections;
use crate::policy::{ALERTS, AwsAccess, Family, Issuer, Policy, Producer, Trigger};

pub struct Doctor {
    timeout: Duration,
    http: reqwest::Client,
    fetcher: Fetcher,
    mirrors: Connections,
    aws: Aws,
    identities: Cache<AwsAccess, String>,
    /// Whether to try writing to mirrors.
    pub writes: bool,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Health {
    #[default]
    Ok,
    Untried,
    Warning,
    Problem,
}

/// It names outputs, and never holds a value.
#[derive(Debug, Default, Serialize)]
pub struct Examination {
    pub kind: &'static str,
    pub name: String,
    pub status: Health,
    /// What was found to work.
    pub summary: Option<String>,
    /// Whom AWS was called as.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub identity: Option<String>,
    pub problems: Vec<String>,
    pub warnings: Vec<String>,
}

type Report<'a> = &'a dyn Fn(Examination);

impl Doctor {
    pub fn new(
        installation: String,
        max_state_bytes: u64,
        timeout: Duration,
    ) -> anyhow::Result<Self> {
        let (aws, http) =
            (Aws::new(), crate::connect::http::client().context("cannot set up TLS")?);
        Ok(Self {
            fetcher: fetcher(aws.clone(), http.clone(), max_state_bytes),
            mirrors: Connections::new(installation, aws.clone(), http.clone(), 1),
            aws,
            identities: Cache::builder().build(),
            writes: false,
            timeout,
            http,
        })
    }

    /// Reports each result as soon as it is known.
    pub async fn examine(&self, policy: &Policy, report: Report<'_>) {
        each(&policy.issuers, |(name, issuer)| {
            self.attempt(report, "issuer", name.clone(), async |found| {
                self.issuer(issuer, found).await
            })
        })
        .await;

        self.console(policy, report).await;

        let producers = self.producers(policy, report).await;
        let read = each(&producers, async |producer| {
            let read = async |found: &mut _| self.state(policy, producer, found).await;
            Some((
                producer.as_ref(),
                self.attempt(report, "producer", producer.name.clone(), read).await?,
            ))
        });
        let read = read.await;

        let mirrors = policy
            .consumers
            .values()
            .flat_map(|consumer| consumer.mirrors.iter().map(move |mirror| (consumer, mirror)));
        each(mirrors, |(consumer, mirror)| {
            let (name, read) = (format!("{}/{}", consumer.name, mirror.name), &read);
            self.attempt(report, "mirror", name, async move |found| {
                self.mirror(consumer, mirror, read, found).await
            })
        })
        .await;

        each(policy.triggers(), |(consumer, trigger)| {
            let (kind, name) = match consumer {
                ALERTS => ("alert", trigger.name.clone()),
                _ => ("trigger", format!("{consumer}/{}", trigger.name)),
            };
            self.attempt(report, kind, name, async |found| check_secrets(trigger, found).await)
        })
        .await;

        for name in policy.events.keys().cloned() {
            let summary = Some("receiving would hide messages from the server".into());
            report(Examination {
                kind: "queue",
                name,
                status: Health::Untried,
                summary,
                ..Examination::default()
            });
        }
    }

    async fn attempt<T>(
        &self,
        report: Report<'_>,
        kind: &'static str,
        name: String,
        work: impl AsyncFnOnce(&mut Examination) -> Result<T, String>,
    ) -> Option<T> {
        let mut found = Examination { kind, name, ..Examination::default() };
        let result = tokio::time::timeout(self.timeout, Box::pin(work(&mut found))).await;
        let late = |_| {
            Err("it did not finish in time: check the address and the network, or raise --timeout"
                .into())
        };
        let result = result.unwrap_or_else(late).map_err(|problem| found.problems.push(problem));
        found.status = match (found.problems.len(), found.warnings.len()) {
            (0, 0) => Health::Ok,
            (0, _) => Health::Warning,
            _ => Health::Problem,
        };
        report(found);
        result.ok()
    }

    async fn name_identity(&self, access: &AwsAccess, found: &mut Examination) {
        found.identity =
            Some(self.identities.get_with_by_ref(access, self.aws.identity(access)).await);
    }

    async fn issuer(&self, issuer: &Issuer, found: &mut Examination) -> Result<(), String> {
        let keys = crate::auth::fetch_keys(&self.http, &issuer.keys).await;
        let keys = keys
            .map_err(|why| format!("{why}. Check the issuer's `url`, `jwks_url` or `jwks_file`"))?;
        if keys.is_empty() {
            return Err(
                "its key set has no public key for signatures, so every token is refused".into()
            );
        }
        found.summary = Some(format!("signing keys: {}", keys.len()));
        Ok(())
    }

    /// The explicit ones, and those that a server without a history would discover.
    async fn producers(&self, policy: &Policy, report: Report<'_>) -> Vec<Arc<Producer>> {
        let listings = each(&policy.families, async |family| {
            let list = async |found: &mut _| self.list(family, found).await;
            Some((
                family,
                self.attempt(report, "discovery", family.entry.name.clone(), list).await?,
            ))
        });
        let listings = listings.await;
        let roster = first_roster(policy, &listings);
        let is_listed = listings.len() == policy.families.len();
        let unfound = policy.consumers.values().flat_map(|consumer| {
            let named = consumer.reads.iter().map(|(name, _)| name).filter(|name| is_listed && name.is_literal());
            let unfound = named.filter(|name| !policy.producers.contains_key(name.as_str()) && !policy.may_discover_ephemeral(name.as_str()) && !roster.members.contains_key(name.as_str()));
            unfound.map(|name| format!("`{}` is granted `{name}`, which no state is found for: correct the name, or apply that stack", consumer.name))
        });
        let problems: Vec<_> =
            unfound.chain(roster.problems.iter().map(|problem| problem.message.clone())).collect();
        if !problems.is_empty() {
            report(Examination {
                kind: "discovery",
                name: "names".into(),
                status: Health::Problem,
                problems,
                ..Examination::default()
            });
        }
        policy.producers.values().chain(roster.members.values()).cloned().collect()
    }

    async fn list(
        &self,
        family: &Family,
        found: &mut Examination,
    ) -> Result<BTreeMap<String, String>, String> {
        let keys = self.fetcher.list(family).await.map_err(|error| error.to_string())?;
        found.summary = Some(format!("states: {}", keys.len()));
        if keys.is_empty() {
            found.warnings.push(format!(
                "nothing matches {}: check the source",
                family.entry.source.location()
            ));
        }
        Ok(keys)
    }
}

async fn check_secrets(trigger: &Trigger, found: &mut Examination) -> Result<(), String> {
    crate::trigger::check(trigger).await?;
    found.summary = Some("its secrets are there; nothing was sent".into());
    Ok(())
}

/// The results of the attempts that succeeded.
async fn each<I: IntoIterator, T, F: Future<Output = Option<T>>>(
    items: I,
    attempt: impl FnMut(I::Item) -> F,
) -> Vec<T> {
    let attempts = futures::stream::iter(items).map(attempt).buffer_unordered(AT_ONCE);
    attempts.filter_map(std::future::ready).collect().await
}
