//! Operators' routes.

use actix_web::web::{Path, Payload};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use crate::api::answer::{Answer, Failures};
use crate::api::credentials::Call;
use crate::api::{Problem, Trail};
use crate::broker::operator::diffs::Diff;
use crate::broker::operator::status::{ProducerStatus, Status};
use crate::release::{Event, EventKind, Head};
use crate::store::EventFilter;

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
struct StatusParameters {
    /// Only this producer.
    producer: Option<String>,
}

/// Every producer's release, checks, holds, withdrawals, mirrors, triggers and readers
#[utoipa::path(get, path = "/v1/admin/status", tag = "operators", security(("bearer" = [])),
    params(StatusParameters),
    responses((status = 200, description = "As last seen; no source is checked", body = Status), Failures))]
pub async fn status(call: Call) -> Answer {
    let operator = call.operator()?;
    let StatusParameters { producer } = call.query()?;
    Trail::note_names(&call.request, producer.as_deref(), None);
    let mut status = call.granted(operator.status(producer.as_deref()).await)?;
    status.upstream.retain(ProducerStatus::troubles_a_consumer);
    call.answer(&status)
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
struct DiffParameters {
    /// Default: the release before `to`, or the last one during a hold.
    from: Option<u64>,
    /// Default: the held state, or else the last release.
    to: Option<u64>,
}

/// The shareable values that differ between two releases, or that a hold keeps back
#[utoipa::path(get, path = "/v1/admin/producers/{producer}/diff", tag = "operators", security(("bearer" = [])),
    params(("producer" = String, Path), DiffParameters),
    responses((status = 200, description = "The differences", body = Diff), Failures))]
pub async fn diff(call: Call, producer: Path<String>) -> Answer {
    let operator = call.operator()?;
    let DiffParameters { from, to } = call.query()?;
    let diff = call.granted(operator.diff(&producer, from, to).await)?;
    Trail::note(&call.request, |trail| trail.release = diff.to);
    call.answer(&diff)
}

#[derive(Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Approve {
    /// The hold's id.
    pub hold: String,
}

#[derive(Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Acknowledge {
    pub output: String,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct Done {
    pub producer: String,
    /// The current release afterwards.
    pub release: Option<u64>,
}

/// Release a held state
///
/// Refused with 409 `hold_changed` if the state is no longer the one that the id names.
#[utoipa::path(post, path = "/v1/admin/producers/{producer}/approve", tag = "operators", security(("bearer" = [])),
    params(("producer" = String, Path)), request_body = Approve,
    responses((status = 200, description = "The state has passed", body = Done), Failures))]
pub async fn approve(call: Call, producer: Path<String>, body: Payload) -> Answer {
    let operator = call.operator()?;
    let Approve { hold } = call.body(body).await?;
    done(&call, &producer, &*call.granted(operator.approve(&producer, &hold).await)?)
}

/// Acknowledge a withdrawal
///
/// States may then leave the output out for consumers that are granted it only by a pattern.
#[utoipa::path(post, path = "/v1/admin/producers/{producer}/acknowledge", tag = "operators", security(("bearer" = [])),
    params(("producer" = String, Path)), request_body = Acknowledge,
    responses((status = 200, description = "It is acknowledged", body = Done), Failures))]
pub async fn acknowledge(call: Call, producer: Path<String>, body: Payload) -> Answer {
    let operator = call.operator()?;
    let Acknowledge { output } = call.body(body).await?;
    Trail::note_names(&call.request, None, Some(&output));
    done(&call, &producer, &*call.granted(operator.acknowledge(&producer, &output).await)?)
}

/// Erase the stored values of a producer that has left the policy
#[utoipa::path(post, path = "/v1/admin/producers/{producer}/forget", tag = "operators", security(("bearer" = [])),
    params(("producer" = String, Path)),
    responses((status = 200, description = "They are erased", body = Done), Failures))]
pub async fn forget(call: Call, producer: Path<String>) -> Answer {
    done(&call, &producer, &*call.granted(call.operator()?.forget(&producer).await)?)
}

fn done(call: &Call, producer: &str, head: &Head) -> Answer {
    Trail::note(&call.request, |trail| trail.release = head.number());
    call.answer(&Done { producer: producer.to_owned(), release: head.number() })
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
struct EventParameters {
    producer: Option<String>,
    #[param(inline)]
    kind: Option<EventKind>,
    /// The `next_before` of the previous page.
    before: Option<i64>,
    /// Default: 50.
    #[param(minimum = 1, maximum = 1000)]
    limit: Option<u32>,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct Events {
    /// Newest first.
    pub events: Vec<Event>,
    pub next_before: Option<i64>,
}

pub(super) fn page_size(limit: Option<u32>) -> Result<u32, Problem> {
    let limit = Some(limit.unwrap_or(50)).filter(|limit| (1..=1000).contains(limit));
    limit.ok_or_else(|| Problem::bad_request("`limit` must be from 1 to 1000."))
}

/// Releases, holds, approvals, withdrawals and policy loads
#[utoipa::path(get, path = "/v1/admin/events", tag = "operators", security(("bearer" = [])),
    params(EventParameters),
    responses((status = 200, description = "One page", body = Events), Failures))]
pub async fn events(call: Call) -> Answer {
    let operator = call.operator()?;
    let EventParameters { producer, kind, before, limit } = call.query()?;
    Trail::note_names(&call.request, producer.as_deref(), None);
    let limit = page_size(limit)?;
    let page = call.granted(
        operator.events(&EventFilter { producer, part: None, kind, before, limit }).await,
    )?;
    let next_before =
        page.last().map(|(position, _)| *position).filter(|_| page.len() == limit as usize);
    call.answer(&Events { events: page.into_iter().map(|(_, event)| event).collect(), next_before })
}
