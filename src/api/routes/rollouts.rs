//! How far a change has come, and what a consumer tells and asks about it.

use actix_web::HttpResponse;
use actix_web::web::{Path, Payload};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::api::answer::{Answer, Failures};
use crate::api::credentials::Call;
use crate::broker::Freshness;
use crate::broker::rollouts::{QuietPlan, Rollout, Unsettled};

#[derive(Serialize, Deserialize, ToSchema)]
pub struct Upstream {
    pub unsettled: Vec<Unsettled>,
}

/// Where each stack below a producer stands with its newest release
///
/// For operators and the producer's own `identities`. Its source is checked first.
#[utoipa::path(get, path = "/v1/producers/{producer}/rollout", tag = "producers", params(("producer" = String, Path)),
    responses((status = 200, description = "The stacks", body = Rollout), Failures))]
pub async fn rollout(call: Call, producer: Path<String>) -> Answer {
    let freshness = call.check(&producer).await?.freshness;
    let held = freshness != Freshness::Current;
    let rollout =
        call.granted(call.broker.rollouts.rollout(&call.session, &producer, held).await)?;
    call.answer_about(rollout.release, freshness, &rollout)
}

/// The stacks above the caller's consumers that have a change to apply
#[utoipa::path(get, path = "/v1/upstream", tag = "consumers",
    responses((status = 200, description = "Those stacks, the highest first", body = Upstream), Failures))]
pub async fn upstream(call: Call) -> Answer {
    call.answer(&Upstream {
        unsettled: call.granted(call.broker.rollouts.upstream(&call.session).await)?,
    })
}

/// Report a plan that had nothing to apply
#[utoipa::path(post, path = "/v1/reports", tag = "consumers", operation_id = "report_plan", security(("bearer" = [])), request_body = QuietPlan,
    responses((status = 204, description = "Its stack counts as having applied those releases"), Failures))]
pub async fn report(call: Call, body: Payload) -> Answer {
    call.granted(call.session.require_consumer())?;
    if call.rehearsal.is_some() {
        return Err(crate::api::Problem::bad_request("A plan for a preview settles no stack."));
    }
    let plan = call.body(body).await?;
    call.granted(call.broker.rollouts.report(&call.session, plan).await)?;
    Ok(HttpResponse::NoContent().finish())
}
