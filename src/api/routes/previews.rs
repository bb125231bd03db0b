//! Previews: a plan's outputs, the plans that follow from them, and their effect on the estate.

use actix_web::web::{Path, Payload};
use serde::Deserialize;
use utoipa::IntoParams;

use crate::api::answer::{Answer, Failures};
use crate::api::credentials::Call;
use crate::broker::Refusal;
use crate::broker::previews::{Accepted, Effects, GuardRules, Submission};

pub const MAX_BODY_BYTES: usize = 1 << 20;

/// What the guard needs to screen a producer's plan
///
/// For operators and the producer's own `identities`. Its source is checked first.
#[utoipa::path(get, path = "/v1/producers/{producer}/guard", tag = "producers", operation_id = "get_guard_rules", params(("producer" = String, Path)),
    responses((status = 200, description = "The rules", body = GuardRules), Failures))]
pub async fn rules(call: Call, producer: Path<String>) -> Answer {
    call.check(&producer).await?;
    call.answer(&call.broker.previews.rules(&producer))
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct Stack {
    /// Needed if the consumer `produces` several.
    stack: Option<String>,
}

/// The same for the stack of a consumer with `previews: true`
#[utoipa::path(get, path = "/v1/guard", tag = "consumers", operation_id = "get_own_guard_rules", params(Stack),
    responses((status = 200, description = "The rules", body = GuardRules), Failures))]
pub async fn own_rules(call: Call) -> Answer {
    let stack =
        call.granted(call.broker.previews.stack_for(&call.session, call.query::<Stack>()?.stack))?;
    call.answer(&call.broker.previews.rules(&stack))
}

/// Begin a preview with a plan's shareable outputs
///
/// For operators and the producer's own `identities`. The body is limited to 1 MiB.
#[utoipa::path(post, path = "/v1/producers/{producer}/previews", tag = "producers", operation_id = "begin_preview", security(("bearer" = [])),
    params(("producer" = String, Path)), request_body = Submission,
    responses((status = 200, description = "The preview", body = Accepted), Failures))]
pub async fn begin(call: Call, producer: Path<String>, body: Payload) -> Answer {
    call.check(&producer).await?;
    let plan = call.body_up_to(body, MAX_BODY_BYTES).await?;
    call.answer(&call.granted(call.broker.previews.begin(&producer, plan).await)?)
}

/// Report a consumer's plan for a preview
#[utoipa::path(post, path = "/v1/previews/{id}/plans", tag = "consumers", operation_id = "answer_preview", security(("bearer" = [])),
    params(("id" = String, Path)), request_body = Submission,
    responses((status = 200, description = "The plan's part in the preview", body = Accepted), Failures))]
pub async fn answer(call: Call, id: Path<String>, body: Payload) -> Answer {
    call.granted(call.session.require_consumer())?;
    let id = call.granted(id.parse().map_err(|_| Refusal::NoSuchPreview))?;
    let plan = call.body_up_to(body, MAX_BODY_BYTES).await?;
    call.answer(&call.granted(call.broker.previews.answer(&call.session, id, plan).await)?)
}

/// What a preview does to each stack below it
///
/// For operators and the `identities` of the producer that it began with.
#[utoipa::path(get, path = "/v1/previews/{id}", tag = "producers", operation_id = "get_preview", params(("id" = String, Path)),
    responses((status = 200, description = "The stacks", body = Effects), Failures))]
pub async fn effects(call: Call, id: Path<String>) -> Answer {
    let (previews, id) = (&call.broker.previews, id.parse().ok());
    let producer = call.granted(previews.producer_of(&call.session, id).await)?;
    call.check(&producer).await?;
    call.answer(&call.granted(previews.effects(&call.session, id).await)?)
}
