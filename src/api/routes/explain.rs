//! Why a token can or cannot read something. Terraform hides error bodies, so this says it aloud.

use std::time::Duration;

use actix_web::web::Payload;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::states::Parameters;
use crate::api::answer::{Answer, Failures};
use crate::api::credentials::Call;
use crate::api::{Problem, Trail};
use crate::broker::reads::{Explained, RefusedRead, Subject};
use crate::broker::{Query, Refusal, Session};
use crate::policy::{Claims, NearMiss};

#[derive(Serialize, Deserialize, ToSchema)]
pub struct Explanation {
    pub allowed: bool,
    /// The one that was asked about, if the caller is granted it or looks after it.
    #[serde(default)]
    pub producer: Option<String>,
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
    /// A name, or an address that reads by location.
    producer: String,
    output: Option<String>,
}

/// Why the caller's own token can or cannot read something
#[utoipa::path(get, path = "/v1/explain", tag = "consumers", operation_id = "explain_own",
    params(OwnQuestion),
    responses((status = 200, description = "The explanation", body = Explanation), Failures))]
pub async fn own(call: Call) -> Answer {
    let OwnQuestion { producer, output } = call.query()?;
    let (found, uses) = find(&call, &producer, output.as_deref()).await?;
    let caller = &call.session.caller;
    let explained = match &found {
        Ok((session, name)) => {
            call.broker.reads.explain_own(session, name, output.as_deref(), uses.as_deref()).await
        }
        Err(refusal) => Explained::refused(
            caller.consumers.iter().map(|it| it.name.clone()).collect(),
            refusal.clone(),
        ),
    };
    let may_be_shown =
        |name: &String| caller.grant(name).is_some() || caller.remit.has_producer(name);
    answer(&call, found.ok().map(|(_, name)| name).filter(may_be_shown), explained)
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct Refusals {
    /// The newest first, and up to 20.
    pub refusals: Vec<RefusedRead>,
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
struct Period {
    /// How far to look back. Default: all, which is a day.
    #[param(value_type = Option<u64>, maximum = 4294967295u32)]
    milliseconds: Option<u32>,
}

/// The reads that the caller's own token was refused lately
#[utoipa::path(get, path = "/v1/refusals", tag = "consumers", operation_id = "list_refusals",
    params(Period),
    responses((status = 200, description = "The refusals", body = Refusals), Failures))]
pub async fn refusals(call: Call) -> Answer {
    let within =
        Duration::from_millis(call.query::<Period>()?.milliseconds.unwrap_or(u32::MAX).into());
    call.answer(&Refusals {
        refusals: call.granted(call.broker.reads.refusals(&call.session, within).await)?,
    })
}

type Found = Result<(Session, String), Refusal>;

/// The producer that a name or an address stands for, and the address's `uses`.
async fn find(
    call: &Call,
    asked: &str,
    output: Option<&str>,
) -> Result<(Found, Option<Vec<String>>), Problem> {
    let (found, uses) = match asked.split_once('?') {
        None => (Ok((call.session.clone(), asked.to_owned())), None),
        Some((path, query)) => {
            let mut parameters = Parameters::parse(query)?;
            let state = parameters.state_in(path.rsplit('/').next().unwrap_or_default())?;
            (
                call.broker.reads.locate(&call.session, &state, Query::fresh()).await,
                parameters.required.uses,
            )
        }
    };
    Trail::note_names(&call.request, found.as_ref().ok().map(|(_, name)| name.as_str()), output);
    Ok((found, uses))
}

/// Give `token`, or `issuer` with `claims`.
#[derive(Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Question {
    /// A name, or an address that reads by location.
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
    let (found, uses) = find(&call, &producer, output.as_deref()).await?;
    let (_, producer) = call.granted(found.map_err(|refusal| match refusal {
        Refusal::Forbidden if operator.remit().is_everything() => Refusal::NoSuchProducer,
        other => other,
    }))?;
    let subject = match (token, issuer) {
        (Some(token), None) if claims.is_empty() => Subject::Token(token),
        (None, Some(issuer)) => Subject::Claims { issuer, claims },
        _ => return Err(Problem::bad_request("Give `token`, or `issuer` with `claims`.")),
    };
    let explained = operator.explain(subject, &producer, output.as_deref(), uses.as_deref()).await;
    answer(&call, Some(producer), call.granted(explained)?)
}

fn answer(
    call: &Call,
    producer: Option<String>,
    Explained { consumers, read, as_state, near_misses }: Explained,
) -> Answer {
    let cause = |result: Result<(), Refusal>| {
        let Problem { status, code, detail } = call.problem(result.err()?, producer.as_deref());
        Some(Cause { status: status.as_u16(), code: code.to_owned(), detail })
    };
    call.answer(&Explanation {
        allowed: read.is_ok(),
        consumers,
        refusal: cause(read),
        state_refusal: cause(as_state),
        near_misses,
        producer: producer.clone(),
    })
}
