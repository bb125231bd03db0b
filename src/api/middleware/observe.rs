//! Gives every request an id, a span, a place in the metrics and a line in the audit log.

use std::net::IpAddr;
use std::time::Instant;

use actix_web::body::{BoxBody, MessageBody};
use actix_web::dev::{ServiceRequest, ServiceResponse};
use actix_web::http::header::{self, HeaderName, HeaderValue};
use actix_web::middleware::Next;
use actix_web::{Error, HttpMessage, web};
use serde::Serialize;
use tracing::Instrument;

use super::audit::{Recorder, Trail};
use super::{large, trace};
use crate::api::routes::hcp;
use crate::api::{Problem, Shared};
use crate::broker::Freshness;

const REQUEST_ID: HeaderName = HeaderName::from_static("x-request-id");
/// They need no token and tell nothing, and probes must work while the audit log does not.
const UNAUDITED: [&str; 7] = [
    "/healthz",
    "/readyz",
    "/metrics",
    "/openapi.json",
    "/docs",
    "/console/assets/",
    hcp::DISCOVERY,
];
/// Longer than any name, and shorter than any token that was put in a path by mistake.
const MAX_NAME_BYTES: usize = 128;

#[derive(Serialize)]
struct Line<'a> {
    time: jiff::Timestamp,
    request_id: &'a str,
    peer: Option<IpAddr>,
    method: &'a str,
    route: &'a str,
    issuer: Option<&'a str>,
    subject: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    session: Option<&'a str>,
    consumers: Vec<&'a str>,
    operators: &'a [String],
    producer: Option<&'a str>,
    output: Option<&'a str>,
    release: Option<u64>,
    freshness: Option<Freshness>,
    status: u16,
    result: &'a str,
}

pub async fn observe(
    broker: Shared,
    audit: web::ThinData<Recorder>,
    request: ServiceRequest,
    next: Next<impl MessageBody + 'static>,
) -> Result<ServiceResponse<BoxBody>, Error> {
    let began = Instant::now();
    let id = request_id(&request);
    let span = tracing::info_span!("request", request_id = id);
    let trace = trace::begin(&request);
    let response = trace.over(next.call(request).instrument(span)).await?;
    let response = hcp::translate(with_problem(response.map_into_boxed_body()));
    // Before the wait for the audit log, in which copies would pile up.
    let mut response = large::share(response);
    let route = response.request().match_pattern().unwrap_or_else(|| "unmatched".into());
    if !UNAUDITED.iter().any(|unaudited| route.starts_with(unaudited)) {
        let written = match audit_line(&response, &id, &route) {
            Ok(line) => audit.write(&line).await,
            Err(_) => false,
        };
        if !written {
            response = response.error_response(Problem::unavailable(
                "audit_unavailable",
                "The audit log cannot be written.",
            ));
            response = hcp::translate(response);
        }
    }
    trace::end(trace, &response, &id, &route);
    broker.metrics.answered(route, response.status().as_u16(), began.elapsed());
    let headers = response.headers_mut();
    headers.insert(REQUEST_ID, HeaderValue::from_str(&id)?);
    headers.insert(header::X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
    if !headers.contains_key(header::CACHE_CONTROL) {
        headers.insert(header::CACHE_CONTROL, HeaderValue::from_static("private, no-cache"));
    }
    Ok(response)
}

/// The router's own 405 names the right method, but has no body.
fn with_problem(response: ServiceResponse) -> ServiceResponse {
    let Some(allow) = response.headers().get(header::ALLOW).cloned() else { return response };
    let mut response = response.error_response(Problem::method_not_allowed());
    response.headers_mut().insert(header::ALLOW, allow);
    response
}

/// A proxy's id is kept if it is plainly an id.
fn request_id(request: &ServiceRequest) -> String {
    let is_plain = |id: &&str| {
        (1..=64).contains(&id.len())
            && id.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte))
    };
    let given =
        request.headers().get(REQUEST_ID).and_then(|value| value.to_str().ok()).filter(is_plain);
    given.map_or_else(|| format!("{:032x}", fastrand::u128(..)), str::to_owned)
}

fn audit_line(
    response: &ServiceResponse<BoxBody>,
    request_id: &str,
    route: &str,
) -> serde_json::Result<Vec<u8>> {
    let request = response.request();
    let trail = request.extensions_mut().remove::<Trail>().unwrap_or_default();
    let caller = trail.caller.as_deref();
    let name = |key, noted| {
        request.match_info().get(key).or(noted).filter(|name| name.len() <= MAX_NAME_BYTES)
    };
    let problem = response.response().error().and_then(Error::as_error::<Problem>);
    let line = Line {
        time: jiff::Timestamp::now(),
        request_id,
        peer: request.peer_addr().map(|address| address.ip()),
        method: request.method().as_str(),
        route,
        issuer: caller.map(|caller| caller.issuer()),
        subject: caller.and_then(|caller| caller.subject()),
        session: caller.and_then(|caller| caller.session.as_deref()),
        consumers: caller
            .iter()
            .flat_map(|caller| &caller.consumers)
            .map(|consumer| &*consumer.name)
            .collect(),
        operators: caller.map_or(&[], |caller| &caller.operators),
        producer: name("producer", trail.producer.as_deref()),
        output: name("name", trail.output.as_deref()),
        release: trail.release,
        freshness: trail.freshness,
        status: response.status().as_u16(),
        result: problem.map_or("ok", |problem| problem.code),
    };
    let mut bytes = Vec::with_capacity(512);
    serde_json::to_writer(&mut bytes, &line).map(|()| bytes)
}
