//! The operators' route for mirrors that have left the policy.

use actix_web::web::Payload;

use crate::api::Problem;
use crate::api::answer::{Answer, Failures};
use crate::api::credentials::Call;
use crate::broker::operator::purges::{PurgeAnswer, PurgeRequest};

/// Delete the entries of a mirror that has left the policy
///
/// The purge goes on in the background, until the mirror is no longer among the status's
/// `departed_mirrors`. Refused with 409 `cannot_purge` if it could hit a mirror that is in use.
#[utoipa::path(post, path = "/v1/admin/mirrors/purge", tag = "operators", security(("bearer" = [])),
    request_body = PurgeRequest,
    responses((status = 200, description = "It has begun, or what it would delete", body = PurgeAnswer), Failures))]
pub async fn purge(call: Call, body: Payload) -> Answer {
    let operator = call.operator()?;
    let request = call.body(body).await?;
    // The mirror is the operator's own, and so are the reasons why it fails.
    call.answer(&operator.purge(&request).await.map_err(|refusal| Problem::of(refusal, true))?)
}
