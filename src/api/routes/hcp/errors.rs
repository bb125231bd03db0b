//! Rewords failures, so that this API's clients stop at once and show the cause.

use actix_web::body::BoxBody;
use actix_web::dev::ServiceResponse;
use actix_web::http::StatusCode;
use actix_web::http::header::{CONTENT_TYPE, HeaderName, HeaderValue};
use serde_json::json;

use super::{BASE, JSON_API};
use crate::api::problem::{Problem, STALE_ADVICE};

/// The least that a `cloud` block accepts.
const API_VERSION: HeaderValue = HeaderValue::from_static("2.5");

/// Puts a response under `/api/v2/` into that API's form, and leaves any other alone.
pub fn translate(mut response: ServiceResponse) -> ServiceResponse {
    if !response.request().match_info().as_str().starts_with(BASE) {
        return response;
    }
    // On failures too, or a bad token would be reported as a server that is too old.
    response.headers_mut().insert(HeaderName::from_static("tfp-api-version"), API_VERSION);
    let Some(problem) = Problem::behind(&response) else {
        return response;
    };
    let status = status_for_clients(problem.status);
    // Clients show only the title and detail, and cannot ask for a stale release.
    let detail = format!("{} [{}]", problem.detail.replace(STALE_ADVICE, ""), problem.code);
    let body = json!({"errors": [{
        "status": status.as_str(),
        "code": problem.code,
        "title": status.canonical_reason(),
        "detail": detail,
    }]});
    response.map_body(|head, _| {
        head.status = status;
        head.headers.insert(CONTENT_TYPE, JSON_API);
        BoxBody::new(body.to_string())
    })
}

fn status_for_clients(status: StatusCode) -> StatusCode {
    match status {
        // Terraform would try to create the workspace, or take its state for empty.
        StatusCode::NOT_FOUND => StatusCode::UNPROCESSABLE_ENTITY,
        // Terraform and the tfe provider would retry for minutes.
        _ if status.is_server_error() => StatusCode::FAILED_DEPENDENCY,
        _ => status,
    }
}
