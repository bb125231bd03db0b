//! Operators' routes for triggers and their deliveries.

use actix_web::web::{Path, Payload};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::admin::page_size;
use crate::api::Problem;
use crate::api::answer::{Answer, Failures};
use crate::api::credentials::Call;
use crate::broker::operator::deliveries::{DeliveryDetail, TriggerReport};
use crate::policy::{ALERTS, is_name};
use crate::store::DeliveryFilter;
use crate::trigger::{DeliveryRecord, DeliveryState};

#[derive(Serialize, Deserialize, ToSchema)]
pub struct Triggers {
    pub triggers: Vec<TriggerReport>,
}

/// Every trigger and alert, and why it is waiting, failing or paused
#[utoipa::path(get, path = "/v1/admin/triggers", tag = "operators", security(("bearer" = [])),
    operation_id = "triggers",
    responses((status = 200, description = "As of each trigger's last round", body = Triggers), Failures))]
pub async fn list(call: Call) -> Answer {
    call.answer(&Triggers { triggers: call.granted(call.operator()?.triggers().await)? })
}

#[derive(Clone, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct TriggerName {
    /// `_alerts` for one of the policy's alerts.
    pub consumer: String,
    pub trigger: String,
}

/// Send a test
///
/// It is tried once. In a CI service it starts a real plan.
#[utoipa::path(post, path = "/v1/admin/triggers/test", tag = "operators", security(("bearer" = [])),
    request_body = TriggerName,
    responses((status = 200, description = "The result, or `pending` after 20 seconds", body = DeliveryDetail), Failures))]
pub async fn test_trigger(call: Call, body: Payload) -> Answer {
    let operator = call.operator()?;
    let TriggerName { consumer, trigger } = call.body(body).await?;
    call.answer(&call.granted(operator.test_trigger(&consumer, &trigger).await)?)
}

/// Resume a trigger
///
/// Ends a pause, a backoff, a rate limit's wait and the effect of a 410.
#[utoipa::path(post, path = "/v1/admin/triggers/resume", tag = "operators", security(("bearer" = [])),
    request_body = TriggerName,
    responses((status = 200, description = "It is resumed", body = TriggerReport), Failures))]
pub async fn resume_trigger(call: Call, body: Payload) -> Answer {
    let operator = call.operator()?;
    let TriggerName { consumer, trigger } = call.body(body).await?;
    call.answer(&call.granted(operator.resume_trigger(&consumer, &trigger).await)?)
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
struct DeliveryParameters {
    consumer: Option<String>,
    trigger: Option<String>,
    producer: Option<String>,
    #[param(inline)]
    state: Option<DeliveryState>,
    /// The `next_before` of the previous page.
    before: Option<i64>,
    /// Default: 50.
    #[param(minimum = 1, maximum = 1000)]
    limit: Option<u32>,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct Deliveries {
    /// Newest first.
    pub deliveries: Vec<DeliveryRecord>,
    pub next_before: Option<i64>,
}

/// What triggers have sent, are sending or have skipped, with the reason
#[utoipa::path(get, path = "/v1/admin/deliveries", tag = "operators", security(("bearer" = [])),
    params(DeliveryParameters),
    responses((status = 200, description = "One page", body = Deliveries), Failures))]
pub async fn deliveries(call: Call) -> Answer {
    let operator = call.operator()?;
    let DeliveryParameters { consumer, trigger, producer, state, before, limit } = call.query()?;
    if ![&consumer, &trigger, &producer]
        .into_iter()
        .flatten()
        .all(|name| is_name(name) || name == ALERTS)
    {
        return Err(Problem::bad_request(
            "`consumer`, `trigger` and `producer` each take one name.",
        ));
    }
    let limit = page_size(limit)?;
    let filter = DeliveryFilter { consumer, trigger, producer, state, before, limit };
    let deliveries = call.granted(operator.deliveries(&filter).await)?;
    let last = deliveries.last().filter(|_| deliveries.len() == limit as usize);
    let next_before = last.map(|last| last.message.created_at.as_microsecond());
    call.answer(&Deliveries { deliveries, next_before })
}

/// One delivery, with every attempt
#[utoipa::path(get, path = "/v1/admin/deliveries/{id}", tag = "operators", security(("bearer" = [])),
    params(("id" = String, Path)),
    responses((status = 200, description = "The delivery", body = DeliveryDetail), Failures))]
pub async fn delivery(call: Call, id: Path<String>) -> Answer {
    call.answer(&call.granted(call.operator()?.delivery(&id).await)?)
}

/// Send a delivery again
///
/// It is tried once, under today's grants and with a new id.
#[utoipa::path(post, path = "/v1/admin/deliveries/{id}/replay", tag = "operators", security(("bearer" = [])),
    params(("id" = String, Path)),
    responses((status = 200, description = "The result, or `pending` after 20 seconds", body = DeliveryDetail), Failures))]
pub async fn replay(call: Call, id: Path<String>) -> Answer {
    call.answer(&call.granted(call.operator()?.replay(&id, None).await)?)
}
