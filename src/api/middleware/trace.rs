//! A request's span. A token can be put anywhere in a request, so the span repeats almost none of it.

use actix_web::dev::{ServiceRequest, ServiceResponse};

use crate::api::Problem;
use crate::traces::Span;

const PROBES: [&str; 3] = ["/healthz", "/readyz", "/metrics"];
const METHODS: [&str; 7] = ["GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS"];

pub fn begin(request: &ServiceRequest) -> Span {
    if PROBES.contains(&request.path()) {
        return Span::default();
    }
    Span::serving(|| request.headers().get("traceparent")?.to_str().ok())
}

pub fn end(span: Span, response: &ServiceResponse, request_id: &str, route: &str) {
    if !span.is_recording() {
        return;
    }
    let (request, status) = (response.request(), response.status());
    let method = METHODS.into_iter().find(|known| request.method() == known).unwrap_or("_OTHER");
    span.rename(format!("{method} {route}"));
    span.note("http.request.method", method);
    span.note("http.route", route);
    span.note_number("http.response.status_code", status.as_u16());
    span.note("outcrop.request_id", request_id);
    // Only an answer proves that the path named a producer.
    if let Some(producer) = request.match_info().get("producer").filter(|_| status.is_success()) {
        span.note("outcrop.producer", producer);
    }
    let problem = Problem::behind(response);
    let result = problem.map_or("ok", |problem| problem.code);
    span.note("outcrop.result", result);
    if status.is_server_error() {
        span.fail(result);
    }
}
