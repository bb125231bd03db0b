//! Why a token does not match the identities that are granted something.

use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::ToSchema;

use super::identity::{ClaimRule, Identity};
use super::{Consumer, Grant, Policy, Principal};
use crate::policy::syntax::Remit;

const MAX_NEAR_MISSES: usize = 10;

/// Claims that say how a workload is running, rather than which one it is.
pub const RUN_CLAIMS: [&str; 19] = [
    "base_ref",
    "branch",
    "env",
    "environment",
    "environment_protected",
    "event_name",
    "head_ref",
    "job_workflow_ref",
    "pipeline_source",
    "ref",
    "ref_path",
    "ref_protected",
    "ref_type",
    "runType",
    "runner_environment",
    "scope",
    "terraform_run_phase",
    "workflow",
    "workflow_ref",
];
/// Claims that many workloads have in common.
pub const COMMON_CLAIMS: [&str; 13] = [
    "aud",
    "enterprise",
    "enterprise_id",
    "iss",
    "namespace_id",
    "namespace_path",
    "repository_owner",
    "repository_owner_id",
    "terraform_organization_id",
    "terraform_organization_name",
    "terraform_project_id",
    "terraform_project_name",
    "tid",
];

/// An identity that has the grant, and how the token differs from it.
#[derive(Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct NearMiss {
    /// For operators only.
    pub consumer: Option<String>,
    pub differences: Vec<Difference>,
}

#[derive(Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Difference {
    pub claim: String,
    /// What the token has; null if the claim is missing.
    pub actual: Value,
    /// The patterns that would match. For operators only.
    pub expected: Option<Vec<String>>,
}

impl Policy {
    /// The identities that have the grant, starting with the one that the token comes closest to.
    /// Outside the asker's remit, it learns only of identities that are plainly the token's own, and
    /// not what they expect.
    pub fn near_misses(
        &self,
        principal: &Principal,
        producer: &str,
        output: Option<&str>,
        asker: &Remit,
    ) -> Vec<NearMiss> {
        let is_granted = |consumer: &&Consumer| {
            Grant::of([*consumer], producer)
                .is_some_and(|grant| output.is_none_or(|output| grant.covers(output)))
        };
        let mut misses = Vec::new();
        for consumer in self.consumers.values().map(AsRef::as_ref).filter(is_granted) {
            let is_operator = asker.has_consumer(&consumer.name);
            for identity in consumer
                .identities
                .iter()
                .filter(|identity| is_operator || is_own(identity, principal))
            {
                let name = is_operator.then(|| consumer.name.clone());
                let matched =
                    identity.claims.iter().filter(|rule| rule.matches(&principal.claims)).count();
                let miss = NearMiss {
                    consumer: name,
                    differences: differences(identity, principal, is_operator),
                };
                misses.push((
                    (
                        !is_own(identity, principal),
                        miss.differences.len(),
                        std::cmp::Reverse(matched),
                    ),
                    miss,
                ));
            }
        }
        misses.sort_by_key(|(distance, _)| *distance);
        let mut misses: Vec<_> = misses.into_iter().map(|(_, miss)| miss).collect();
        misses.dedup();
        misses.truncate(MAX_NEAR_MISSES);
        misses
    }
}

/// Whether the identity names this very workload, in other circumstances.
fn is_own(identity: &Identity, principal: &Principal) -> bool {
    let mut naming = identity.claims.iter().filter(|rule| !rule.is_among(&RUN_CLAIMS));
    let names_workload = |rule: &ClaimRule| {
        !rule.is_among(&COMMON_CLAIMS) && rule.any_of.iter().all(|pattern| pattern.is_literal())
    };
    principal.issuers.contains(&identity.issuer)
        && naming.clone().all(|rule| rule.matches(&principal.claims))
        && naming.any(names_workload)
}

fn differences(identity: &Identity, principal: &Principal, is_operator: bool) -> Vec<Difference> {
    let issuer = (!principal.issuers.contains(&identity.issuer)).then(|| Difference {
        claim: "iss".into(),
        actual: principal.issuers.join(", ").into(),
        expected: Some(vec![identity.issuer.clone()]),
    });
    let differing = identity.claims.iter().filter(|rule| !rule.matches(&principal.claims));
    let claims = differing.map(|rule| Difference {
        claim: rule.name(),
        actual: rule.value_in(&principal.claims).cloned().unwrap_or_default(),
        expected: is_operator
            .then(|| rule.any_of.iter().map(|pattern| pattern.as_str().to_owned()).collect()),
    });
    issuer.into_iter().chain(claims).collect()
}
