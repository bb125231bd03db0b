//! How far mirrors have come, for whoever waits for them. It is read from the database, since the
//! mirror's worker may be on another replica.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::mirror::Slot;
use crate::policy::Consumer;
use crate::release::Changes;
use crate::store::{MirrorReports, Progress, Store, StoreError};

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct MirrorStatus {
    pub consumer: String,
    pub name: String,
    /// Whether it holds all that it can of the current release.
    pub current: bool,
    /// Outputs that are still to be written or deleted.
    pub behind: Vec<String>,
    /// Why outputs are not mirrored.
    pub problems: BTreeMap<String, String>,
    /// Why the mirror as a whole cannot be served.
    pub error: Option<String>,
}

/// How far a consumer's mirrors have come with one head.
pub fn mirror_statuses(
    reports: &MirrorReports,
    consumer: &Consumer,
    producer: &str,
    head: u64,
) -> Vec<MirrorStatus> {
    let statuses = consumer.mirrors.iter().map(|mirror| {
        let report = reports.get(&consumer.name, &mirror.location(), producer);
        let has_seen = report.progress.as_ref().is_some_and(|progress| progress.head >= head);
        let Progress { behind, problems, .. } = report.progress.unwrap_or_default();
        MirrorStatus {
            consumer: consumer.name.clone(),
            name: mirror.name.clone(),
            current: has_seen && behind.is_empty(),
            behind: behind.into_iter().collect(),
            problems,
            error: report.failure,
        }
    });
    statuses.collect()
}

/// Why a plan that started now would not find these changes in the consumer's mirrors.
pub async fn mirror_obstacle(
    store: &Store,
    policy: &str,
    consumer: &Consumer,
    producer: &str,
    head: u64,
    changes: &Changes,
) -> Result<Option<String>, StoreError> {
    let covers = |slots: &BTreeSet<String>, output: &str| {
        slots.contains(output) || slots.contains(Slot::WHOLE)
    };
    for mirror in &consumer.mirrors {
        let location = mirror.location();
        let report = store.mirror_report(&consumer.name, &location, policy, producer).await?;
        let why = match report.progress.filter(|progress| progress.head >= head) {
            // One such output among others does not hold the others up.
            Some(seen) if changes.names().all(|output| covers(&seen.unholdable, output)) => {
                "cannot hold what changed"
            }
            Some(seen) if !changes.names().any(|output| covers(&seen.behind, output)) => {
                continue;
            }
            _ => "is not current yet",
        };
        return Ok(Some(format!("the mirror `{}` {why}", mirror.name)));
    }
    Ok(None)
}
