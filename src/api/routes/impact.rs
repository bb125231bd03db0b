//! What a producer's plan would do to its consumers.

use std::collections::BTreeMap;

use actix_web::web::{Path, Payload};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::api::answer::{Answer, Failures};
use crate::api::credentials::Call;
use crate::broker::reads::Assessment;
use crate::state::plan::PlannedOutput;

/// Room for tens of thousands of outputs.
const MAX_BODY_BYTES: usize = 4 << 20;

#[derive(Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct PlanSummary {
    /// Every output of the stack, changed or not.
    pub outputs: BTreeMap<String, PlannedOutput>,
}

/// The consumers that a plan would break or re-plan
///
/// For operators and the producer's own `identities`. The source is checked first.
#[utoipa::path(post, path = "/v1/producers/{producer}/impact", tag = "producers", security(("bearer" = [])),
    params(("producer" = String, Path)), request_body = PlanSummary,
    responses((status = 200, description = "The plan beside the last release", body = Assessment), Failures))]
pub async fn impact(call: Call, producer: Path<String>, body: Payload) -> Answer {
    let confirmed = call.check(&producer).await?;
    let PlanSummary { outputs } = call.body_up_to(body, MAX_BODY_BYTES).await?;
    let assessment =
        call.granted(call.broker.reads.assess(&call.session, &producer, confirmed, &outputs))?;
    call.answer_about(assessment.release, assessment.freshness, &assessment)
}
