//! Routes about the server itself. They need no token, so they name no producer or consumer.

use actix_web::HttpResponse;
use serde_json::json;

use crate::api::answer::Answer;
use crate::api::{Problem, ProblemBody, Shared};

/// Whether the process answers
#[utoipa::path(get, path = "/healthz", tag = "service", security(()),
    responses((status = 200, description = "It does")))]
pub async fn health() -> HttpResponse {
    HttpResponse::Ok().json(json!({"status": "ok"}))
}

/// Whether the server can serve reads
///
/// A failing producer does not make it unready, since the others can still be read.
#[utoipa::path(get, path = "/readyz", tag = "service", security(()),
    responses(
        (status = 200, description = "A policy is loaded and the database answers"),
        (status = 503, description = "It cannot", body = ProblemBody, content_type = "application/problem+json")))]
pub async fn readiness(broker: Shared) -> Answer {
    match broker.is_ready().await {
        true => Ok(HttpResponse::Ok().json(json!({"status": "ready"}))),
        false => Err(Problem::unavailable(
            "not_ready",
            "The server is stopping, its database does not answer, or another replica has a newer policy.",
        )),
    }
}

/// Prometheus metrics
#[utoipa::path(get, path = "/metrics", tag = "service", security(()),
    responses((status = 200, description = "OpenMetrics text", body = String, content_type = "application/openmetrics-text")))]
pub async fn metrics(broker: Shared) -> Answer {
    let text = broker.operations.render_metrics().map_err(Problem::internal)?;
    Ok(HttpResponse::Ok()
        .content_type("application/openmetrics-text; version=1.0.0; charset=utf-8")
        .body(text))
}
