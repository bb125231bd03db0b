//! The state of the whole installation, for operators.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::Operator;
pub use crate::broker::mirrors::MirrorStatus;
use crate::broker::mirrors::mirror_statuses;
use crate::broker::producers::Enrolled;
use crate::broker::refusal::{Doubt, Refusal};
use crate::guard::{Reason, Report};
use crate::policy::{ALERTS, Consumer, Grant, Trigger};
use crate::release::{Exposure, Hold, LastRead, Lock, Standing};
use crate::store::{Controls, MirrorReports};

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Status {
    pub policy: PolicyStatus,
    /// Why issuers' keys cannot be fetched, by name.
    pub issuer_errors: BTreeMap<String, String>,
    pub producers: Vec<ProducerStatus>,
    pub discovery: DiscoveryStatus,
    /// Why event queues are failing, by name.
    pub event_errors: BTreeMap<String, String>,
    /// Producers that left the policy, and whose values are still in the database.
    pub departed_producers: Vec<String>,
    /// Why alerts are not arriving, by name.
    pub alert_errors: BTreeMap<String, String>,
    /// Mirrors that left the policy. Their entries are still in their stores.
    pub departed_mirrors: Vec<DepartedMirror>,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct DiscoveryStatus {
    /// By the name of the producer entry that has the placeholders.
    pub listings: BTreeMap<String, ListingStatus>,
    /// States that were found and are not shared, with the reason.
    pub problems: Vec<String>,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct ListingStatus {
    pub last_attempt: Option<Timestamp>,
    pub error: Option<CheckError>,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct PolicyStatus {
    pub digest: String,
    pub loaded_at: Timestamp,
    /// Why the folder, as it is now, is not the policy in force.
    pub errors: Vec<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Condition {
    Current,
    Applying,
    Held,
    Failing,
    NoState,
    Unchecked,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct ProducerStatus {
    pub name: String,
    pub owner: Option<String>,
    pub source: String,
    pub condition: Condition,
    pub release: Option<u64>,
    pub published_at: Option<Timestamp>,
    /// The serial and the time of the state behind the release.
    pub serial: Option<u64>,
    pub state_written_at: Option<Timestamp>,
    pub last_check: Option<Timestamp>,
    /// Why the last check failed.
    pub error: Option<CheckError>,
    pub lock: Option<Lock>,
    /// Whether the lock is so old that a killed job must have left it.
    pub lock_abandoned: bool,
    pub hold: Option<Hold>,
    /// Whether reads wait for the running apply, because an earlier one may have been missed.
    #[serde(default)]
    pub reads_wait: bool,
    /// How many resources became tainted together with a release, as they do when an apply fails.
    #[serde(default)]
    pub newly_tainted: usize,
    pub withheld: BTreeMap<String, Reason>,
    /// Of the released state, and of any that was held since.
    pub leak_guard: Report,
    pub deprecated: Vec<crate::policy::Deprecation>,
    pub withdrawals: Vec<WithdrawalStatus>,
    pub mirrors: Vec<MirrorStatus>,
    pub triggers: Vec<TriggerStatus>,
    pub last_reads: Vec<LastRead>,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct CheckError {
    pub code: String,
    pub detail: String,
}

impl From<Doubt> for CheckError {
    fn from(doubt: Doubt) -> Self {
        Self { code: doubt.code.into(), detail: doubt.detail }
    }
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct WithdrawalStatus {
    pub output: String,
    pub reason: Reason,
    pub at: Timestamp,
    pub acknowledged: bool,
    #[serde(flatten)]
    pub exposure: Exposure,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct TriggerStatus {
    pub consumer: String,
    pub name: String,
    /// Why a release has not been announced yet. Null when all have.
    pub waiting: Option<String>,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct DepartedMirror {
    pub consumer: String,
    pub name: String,
    pub location: String,
    /// Whether an operator has asked for a purge that has not ended yet.
    pub purging: bool,
    /// Why that purge is failing.
    pub error: Option<String>,
}

impl Operator<'_> {
    /// As last seen: no source is checked.
    pub async fn status(&self, only: Option<&str>) -> Result<Status, Refusal> {
        let active = &self.session.active;
        let wanted = match only {
            Some(producer) => vec![self.enrolled(producer)?],
            None => active.producers.values().collect(),
        };
        let mut reads = self.parts.store.last_reads().await?;
        let controls = self.parts.store.controls().await?;
        let reports = self.parts.store.mirror_reports(&active.digest, only).await?;
        let mut producers = Vec::new();
        for enrolled in wanted {
            producers.push(
                self.producer_status(
                    enrolled,
                    &controls,
                    &reports,
                    reads.remove(&enrolled.policy.name).unwrap_or_default(),
                )
                .await?,
            );
        }
        let departed_mirrors = self.departed_mirrors().await?;
        let errors = self.parts.policy_errors();
        let policy =
            PolicyStatus { digest: active.digest.clone(), loaded_at: active.loaded_at, errors };
        let listings = active.discovery.families.iter().map(|(family, lister)| {
            let attempt = lister.last_attempt();
            let error =
                attempt.as_ref().and_then(|attempt| attempt.failure.clone()).map(CheckError::from);
            (
                family.entry.name.clone(),
                ListingStatus { last_attempt: attempt.map(|attempt| attempt.finished_at), error },
            )
        });
        let discovery = DiscoveryStatus {
            listings: listings.collect(),
            problems: active.discovery.problems.clone(),
        };
        let event_errors = self.parts.queues.failures();
        let alerts = controls.into_iter().filter(|((consumer, _), _)| consumer == ALERTS);
        let alert_errors = alerts.filter_map(|((_, name), control)| Some((name, control.failure?)));
        Ok(Status {
            policy,
            issuer_errors: active.verifier.key_failures(),
            producers,
            discovery,
            event_errors,
            departed_mirrors,
            departed_producers: self.departed_producers(),
            alert_errors: alert_errors.collect(),
        })
    }

    async fn producer_status(
        &self,
        enrolled: &Enrolled,
        controls: &Controls,
        reports: &MirrorReports,
        stored_reads: Vec<LastRead>,
    ) -> Result<ProducerStatus, Refusal> {
        let Enrolled { policy, tracked, .. } = enrolled;
        let (head, check, now) = (tracked.head(), tracked.last_check(), crate::time::exact_now());
        let doubt = self.parts.polling.doubt_about(enrolled);
        let sighting = check.as_ref().and_then(|check| check.outcome.clone().ok());
        let (lock, reads_wait) =
            sighting.map(|seen| (seen.lock, seen.may_be_behind)).unwrap_or_default();
        let accepted = head.record.accepted.as_ref();
        let view = head
            .outputs()
            .map(|outputs| Grant::everything().view(policy, outputs))
            .unwrap_or_default();
        let mut withdrawals = Vec::new();
        for (output, withdrawal) in &head.record.withdrawn {
            let exposure = self.parts.heads.exposure(tracked, output).await?;
            let (reason, at, acknowledged) =
                (withdrawal.reason, withdrawal.at, withdrawal.acknowledged);
            withdrawals.push(WithdrawalStatus {
                output: output.clone(),
                reason,
                at,
                acknowledged,
                exposure,
            });
        }
        let latest = |stored| tracked.readers.latest(stored);
        let (mut mirrors, mut triggers) = (Vec::new(), Vec::new());
        for consumer in self.session.active.subscribers_of(&policy.name) {
            mirrors.extend(mirror_statuses(reports, consumer, &policy.name, head.counter));
            triggers.extend(
                consumer
                    .triggers
                    .iter()
                    .map(|trigger| trigger_status(controls, consumer, trigger, &policy.name)),
            );
        }
        Ok(ProducerStatus {
            name: policy.name.clone(),
            owner: policy.owner.clone(),
            source: policy.source.location(),
            condition: match (&check, head.standing(lock.as_ref(), now)) {
                _ if doubt.is_some() => Condition::Failing,
                (_, Standing::Held(_)) => Condition::Held,
                (None, _) => Condition::Unchecked,
                (_, Standing::Applying) => Condition::Applying,
                _ if head.has_no_state() => Condition::NoState,
                _ => Condition::Current,
            },
            release: head.number(),
            published_at: head.release.as_ref().map(|release| release.published_at),
            serial: accepted.and_then(|accepted| Some(accepted.origin.state.as_ref()?.serial)),
            state_written_at: accepted.and_then(|accepted| accepted.written_at),
            last_check: tracked.checked_at(),
            error: doubt.map(CheckError::from),
            lock_abandoned: lock.as_ref().is_some_and(|lock| lock.is_abandoned(now)),
            lock,
            hold: head.record.hold.clone(),
            reads_wait,
            newly_tainted: head.record.new_taints.len(),
            withheld: view
                .withheld
                .into_iter()
                .map(|(name, reason)| (name.to_owned(), reason))
                .collect(),
            leak_guard: head.record.findings.report(),
            deprecated: self.session.active.policy.deprecations(policy, &head),
            withdrawals,
            mirrors,
            triggers,
            last_reads: stored_reads.into_iter().map(latest).collect(),
        })
    }
}

fn trigger_status(
    controls: &Controls,
    consumer: &Consumer,
    trigger: &Trigger,
    producer: &str,
) -> TriggerStatus {
    let key = (consumer.name.clone(), trigger.name.clone());
    let waiting = controls.get(&key).and_then(|control| control.waiting.get(producer).cloned());
    TriggerStatus { consumer: key.0, name: key.1, waiting }
}
