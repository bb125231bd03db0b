//! Why a token can or cannot read something. Terraform hides error bodies, so this says it aloud.

use actix_web::web::Payload;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use crate::api::Problem;
use crate::api::Trail;
use crate::api::answer::{Answer, Failures};
use crate::api::credentials::Call;
use crate::broker::Refusal;
use crate::broker::reads::{Explained, Subject};
use crate::policy::{Claims, NearMiss};

#[derive(Serialize, Deserialize, ToSchema)]
pub struct Explanation {
    pub allowed: bool,
    /// The consumers that the token matches.
    pub consumers: Vec<String>,
    /// What the read would be answered with, unless it is allowed.
    pub refusal: Option<Cause>,
    /// The same for `terraform_remote_state`, which refuses a view with gaps.
    pub state_refusal: Option<Cause>,
    /// Identities that have the grant. A consumer sees only those of its own workload.
    pub near_misses: Vec<NearMiss>,
}

#[derive(Serialize, Deserialize, ToSchema, PartialEq)]
pub struct Cause {
    pub status: u16,
    pub code: String,
    pub detail: String,
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
struct OwnQuestion {
    producer: String,
    output: Option<String>,
}

/// Why the caller's own token can or cannot read something
#[utoipa::path(get, path = "/v1/explain", tag = "consumers", operation_id = "explain_own",
    params(OwnQuestion),
    responses((status = 200, description = "The explanation", body = Explanation), Failures))]
pub async fn own(call: Call) -> Answer {
    let OwnQuestion { producer, output } = call.query()?;
    Trail::note_names(&call.request, Some(&producer), output.as_deref());
    let explained =
        call.broker.reads.explain_own(&call.session, &producer, output.as_deref()).await;
    answer(&call, &producer, explained)
}

/// Give `token`, or `issuer` with `claims`.
#[derive(Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Question {
    pub producer: String,
    pub output: Option<String>,
    pub token: Option<String>,
    /// An issuer's name in the policy.
    pub issuer: Option<String>,
    #[serde(default)]
    #[schema(value_type = Object)]
    pub claims: Claims,
}

/// Why another token, or one with given claims, can or cannot read something
#[utoipa::path(post, path = "/v1/admin/explain", tag = "operators", operation_id = "explain", security(("bearer" = [])),
    request_body = Question,
    responses((status = 200, description = "The explanation", body = Explanation), Failures))]
pub async fn other(call: Call, body: Payload) -> Answer {
    let operator = call.operator()?;
    let Question { producer, output, token, issuer, claims } = call.body(body).await?;
    Trail::note_names(&call.request, Some(&producer), output.as_deref());
    let subject = match (token, issuer) {
        (Some(token), None) if claims.is_empty() => Subject::Token(token),
        (None, Some(issuer)) => Subject::Claims { issuer, claims },
        _ => return Err(Problem::bad_request("Give `token`, or `issuer` with `claims`.")),
    };
    answer(
        &call,
        &producer,
        call.granted(operator.explain(subject, &producer, output.as_deref()).await)?,
    )
}

fn answer(
    call: &Call,
    producer: &str,
    Explained { consumers, read, as_state, near_misses }: Explained,
) -> Answer {
    let cause = |result: Result<(), Refusal>| {
        let Problem { status, code, detail } = call.problem(result.err()?, Some(producer));
        Some(Cause { status: status.as_u16(), code: code.to_owned(), detail })
    };
    call.answer(&Explanation {
        allowed: read.is_ok(),
        consumers,
        refusal: cause(read),
        state_refusal: cause(as_state),
        near_misses,
    })
}
