//! What operators are told of the installation.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::analysis::breakage::BrokenGrant;
pub use crate::broker::mirrors::MirrorStatus;
use crate::broker::refusal::Doubt;
use crate::broker::rollouts::LeftBehind;
use crate::guard::{Reason, Report};
use crate::release::{Exposure, Hold, LastRead, Lock};

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Status {
    pub policy: PolicyStatus,
    /// Why issuers' keys cannot be fetched, by name.
    pub issuer_errors: BTreeMap<String, String>,
    pub producers: Vec<ProducerStatus>,
    /// Other teams' producers that the operator's consumers have trouble with. Each has only its name,
    /// condition and release, and those consumers' mirrors, triggers, reads and broken grants.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub upstream: Vec<ProducerStatus>,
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
    /// Identities that admit every customer of a platform.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<String>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Condition {
    Current,
    Applying,
    Held,
    Failing,
    NoState,
    #[default]
    Unchecked,
}

#[derive(Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct ProducerStatus {
    pub name: String,
    pub owner: Option<String>,
    pub source: String,
    /// Its name as the policy writes it, with any placeholders.
    #[serde(default)]
    pub entry: String,
    #[serde(default)]
    pub ephemeral: bool,
    /// Whether it has a state that has never had an output.
    #[serde(default)]
    pub no_outputs: bool,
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
    #[serde(default)]
    pub broken_grants: Vec<BrokenGrant>,
    pub withdrawals: Vec<WithdrawalStatus>,
    pub mirrors: Vec<MirrorStatus>,
    pub triggers: Vec<TriggerStatus>,
    pub last_reads: Vec<LastRead>,
    /// The consumers that have not applied its changes within their `apply_within`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub left_behind: Vec<LeftBehind>,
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
    #[serde(default)]
    pub failing: bool,
    #[serde(default)]
    pub paused: bool,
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

impl Status {
    /// With other teams' producers, for what they say of the operator's consumers.
    pub fn feeds(&self) -> impl Iterator<Item = &ProducerStatus> {
        self.producers.iter().chain(&self.upstream)
    }
}

impl ProducerStatus {
    pub fn troubles_a_consumer(&self) -> bool {
        matches!(self.condition, Condition::Held | Condition::Failing)
            || !self.broken_grants.is_empty()
            || !self.left_behind.is_empty()
            || self.mirrors.iter().any(|one| one.error.is_some() || !one.problems.is_empty())
            || self.triggers.iter().any(|one| one.waiting.is_some())
    }
}
