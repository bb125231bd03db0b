//! Gives every request an id, a span, a place in the metrics and a line in the audit log.

use std::net::IpAddr;
use std::time::Instant;

use actix_web::body::{BoxBody, MessageBody};
use actix_web::dev::{ServiceRequest, ServiceResponse};
use actix_web::http::header::{self, HeaderName, HeaderValue};
use actix_web::middleware::Next;
use actix_web::{Error, HttpMessage, HttpRequest, web};
use serde::Serialize;
use tracing::Instrument;

use super::audit::{Recorder, Trail};
use super::{large, trace};
use crate::api::routes::hcp;
use crate::api::{Problem, Shared};
use crate::broker::Freshness;
use crate::broker::reads::RefusedRead;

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
const MAX_PLACE_BYTES: usize = 1200;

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
    let trail = response.request().extensions_mut().remove::<Trail>().unwrap_or_default();
    if let Some((read, caller)) = refused_read(&response, &trail).zip(trail.caller.as_ref()) {
        Box::pin(broker.reads.note_refusal(caller, read)).await;
    }
    let response = hcp::translate(with_problem(response.map_into_boxed_body()));
    // Before the wait for the audit log, in which copies would pile up.
    let mut response = large::share(response);
    let route = response.request().match_pattern().unwrap_or_else(|| "unmatched".into());
    if !UNAUDITED.iter().any(|unaudited| route.starts_with(unaudited)) {
        let written = match audit_line(&response, &trail, &id, &route) {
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

/// The producer and the output that a request is about.
fn names<'a>(request: &'a HttpRequest, trail: &'a Trail) -> [Option<&'a str>; 2] {
    [("producer", &trail.producer), ("name", &trail.output)].map(|(key, noted)| {
        request
            .match_info()
            .get(key)
            .or(noted.as_deref())
            .filter(|name| name.len() <= MAX_NAME_BYTES)
    })
}

fn refused_read<B>(response: &ServiceResponse<B>, trail: &Trail) -> Option<RefusedRead> {
    let (Problem { status, code, detail }, request) =
        (Problem::behind(response)?, response.request());
    let [producer, output] = names(request, trail).map(|name| name.map(str::to_owned));
    let place = trail.place.clone().filter(|place| place.len() <= MAX_PLACE_BYTES);
    let is_read = request.method().is_safe() && (producer.is_some() || place.is_some());
    let (status, code, detail) = (status.as_u16(), (*code).to_owned(), detail.clone());
    is_read.then_some(RefusedRead { producer, place, output, status, code, detail, owner: None })
}

fn audit_line(
    response: &ServiceResponse<BoxBody>,
    trail: &Trail,
    request_id: &str,
    route: &str,
) -> serde_json::Result<Vec<u8>> {
    let request = response.request();
    let caller = trail.caller.as_deref();
    let [producer, output] = names(request, trail);
    let problem = Problem::behind(response);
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
        producer,
        output,
        release: trail.release,
        freshness: trail.freshness,
        status: response.status().as_u16(),
        result: problem.map_or("ok", |problem| problem.code),
    };
    let mut bytes = Vec::with_capacity(512);
    serde_json::to_writer(&mut bytes, &line).map(|()| bytes)
}
