//! Sessions, which outlast the token that they were traded for.

use actix_web::HttpResponse;
use actix_web::web::Path;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::api::answer::{Answer, Failures};
use crate::api::credentials::Call;
use crate::broker::operator::{ListedSession, SessionToken};

#[derive(Serialize, Deserialize, ToSchema)]
pub struct SessionList {
    pub sessions: Vec<ListedSession>,
}

/// Trade a JWT for a session
///
/// Its issuer needs `session_lifetime`. A session is accepted wherever a JWT is, but here.
#[utoipa::path(post, path = "/v1/sessions", tag = "consumers", operation_id = "begin_session", security(("bearer" = [])),
    responses((status = 200, description = "The session", body = SessionToken), Failures))]
pub async fn begin(call: Call) -> Answer {
    if call.rehearsal.is_some() {
        return call.granted(Err(crate::broker::Refusal::NoSession(
            "A token for a preview cannot be traded.",
        )));
    }
    let session = call.granted(call.broker.sessions.trade(&call.session.caller).await)?;
    Ok(HttpResponse::Ok().json(session))
}

/// End the caller's own session
#[utoipa::path(post, path = "/v1/sessions/end", tag = "consumers", operation_id = "end_own_session", security(("bearer" = [])),
    responses((status = 204, description = "It has ended"), Failures))]
pub async fn end_own(call: Call) -> Answer {
    call.granted(call.broker.sessions.end_own(&call.session.caller).await)?;
    Ok(HttpResponse::NoContent().finish())
}

/// The sessions that have not ended
#[utoipa::path(get, path = "/v1/admin/sessions", tag = "operators", operation_id = "list_sessions", security(("bearer" = [])),
    responses((status = 200, description = "The sessions", body = SessionList), Failures))]
pub async fn list(call: Call) -> Answer {
    call.answer(&SessionList { sessions: call.granted(call.operator()?.sessions().await)? })
}

/// End a session
#[utoipa::path(post, path = "/v1/admin/sessions/{session}/end", tag = "operators", operation_id = "end_session", security(("bearer" = [])),
    params(("session" = String, Path, description = "Its id")),
    responses((status = 200, description = "The session that has ended", body = ListedSession), Failures))]
pub async fn end(call: Call, id: Path<String>) -> Answer {
    call.answer(&call.granted(call.operator()?.end_session(&id).await)?)
}
