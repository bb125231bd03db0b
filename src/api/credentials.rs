//! Authenticates in an extractor, so that no handler runs before a token is verified.

use std::borrow::Cow;
use std::time::Duration;

use actix_web::dev::Payload;
use actix_web::http::{Method, header};
use actix_web::{FromRequest, HttpRequest, web};
use base64::prelude::{BASE64_STANDARD, Engine};
use futures::future::LocalBoxFuture;
use serde::de::DeserializeOwned;
use tokio::time::Instant;

use super::{Problem, Rates, Shared, Trail};
use crate::auth::Rehearsal;
use crate::broker::operator::Operator;
use crate::broker::reads::Confirmed;
use crate::broker::{Refusal, Session};

const MAX_BODY_BYTES: usize = 64 * 1024;
const BODY_PATIENCE: Duration = Duration::from_secs(10);

/// A request with a valid token.
pub struct Call {
    pub broker: Shared,
    pub session: Session,
    pub request: HttpRequest,
    pub arrival: Instant,
    pub rehearsal: Option<Rehearsal>,
}

impl Call {
    /// The broker's answer, with a refusal worded for this caller.
    pub fn granted<T>(&self, result: Result<T, Refusal>) -> Result<T, Problem> {
        result.map_err(|refusal| self.problem(refusal, self.request.match_info().get("producer")))
    }

    /// Only the producer's own operators learn why its check failed.
    pub fn problem(&self, refusal: Refusal, producer: Option<&str>) -> Problem {
        let remit = &self.session.caller.remit;
        Problem::of(
            refusal,
            producer.map_or(remit.is_everything(), |name| remit.has_producer(name)),
        )
    }

    pub fn operator(&self) -> Result<Operator<'_>, Problem> {
        self.granted(self.broker.operations.operator(&self.session))
    }

    /// Checks the source of a producer, if the caller is its pipeline or its operator.
    pub async fn check(&self, producer: &str) -> Result<Confirmed, Problem> {
        self.granted(self.broker.reads.check(&self.session, producer).await)
    }

    pub async fn body<T: DeserializeOwned>(&self, payload: web::Payload) -> Result<T, Problem> {
        self.body_up_to(payload, MAX_BODY_BYTES).await
    }

    pub async fn body_up_to<T: DeserializeOwned>(
        &self,
        payload: web::Payload,
        max_bytes: usize,
    ) -> Result<T, Problem> {
        serde_json::from_slice(&read_body(payload, max_bytes).await?).map_err(Problem::bad_request)
    }

    pub fn query<T: DeserializeOwned>(&self) -> Result<T, Problem> {
        parse_query(self.request.query_string())
    }
}

impl FromRequest for Call {
    type Error = Problem;
    type Future = LocalBoxFuture<'static, Result<Self, Problem>>;

    fn from_request(request: &HttpRequest, _: &mut Payload) -> Self::Future {
        let (request, arrival) = (request.clone(), Instant::now());
        Box::pin(async move {
            let shared = request.app_data::<Shared>().cloned();
            let (broker, rates) = (shared.zip(request.app_data::<web::Data<Rates>>()))
                .ok_or_else(|| Problem::internal("no broker"))?;
            let refuse = |problem| rates.refuse(&request, problem);
            let given = token(&request).map_err(refuse)?;
            let (rehearsal, token) = Rehearsal::split(given.trim());
            let session = broker.config.authenticate(token).await;
            drop(given);
            let session = session.map_err(|refusal| refuse(Problem::of(refusal, false)))?;
            Trail::note(&request, |trail| trail.caller = Some(session.caller.clone()));
            rates.admit(&session.caller)?;
            Ok(Self { broker, session, request, arrival, rehearsal })
        })
    }
}

/// A URL's query, or a form.
pub fn parse_query<T: DeserializeOwned>(text: &str) -> Result<T, Problem> {
    web::Query::from_query(text).map(web::Query::into_inner).map_err(Problem::bad_request)
}

pub async fn read_body(payload: web::Payload, max_bytes: usize) -> Result<web::Bytes, Problem> {
    let late = |_| Problem::bad_request("The body did not arrive within 10 seconds.");
    let bytes = tokio::time::timeout(BODY_PATIENCE, payload.to_bytes_limited(max_bytes)).await;
    let bytes = bytes.map_err(late)?.map_err(|_| {
        Problem::bad_request(format!("The body is over the limit of {} KiB.", max_bytes / 1024))
    })?;
    bytes.map_err(Problem::bad_request)
}

pub fn token(request: &HttpRequest) -> Result<Cow<'_, str>, Problem> {
    // `to_str` checks a byte at a time, which shows with tokens of a kilobyte.
    let header = request.headers().get(header::AUTHORIZATION);
    let header = header.and_then(|value| str::from_utf8(value.as_bytes()).ok());
    let (scheme, credentials) = header.and_then(|text| text.split_once(' ')).unwrap_or_default();
    let token = if scheme.eq_ignore_ascii_case("bearer") {
        Some(Cow::Borrowed(credentials))
    } else if scheme.eq_ignore_ascii_case("basic") && accepts_basic(request) {
        let decoded = BASE64_STANDARD
            .decode(credentials.trim())
            .ok()
            .and_then(|bytes| String::from_utf8(bytes).ok());
        decoded.and_then(|text| Some(text.split_once(':')?.1.to_owned().into()))
    } else {
        None
    };
    token.filter(|token| !token.trim().is_empty()).ok_or_else(|| {
        Problem::missing_token(match accepts_basic(request) {
            true => "Send a JWT as `Authorization: Bearer`, or as the password of Basic authentication with any user name.",
            false => "Send a JWT as `Authorization: Bearer`.",
        })
    })
}

/// Terraform's http backend knows only Basic. Browsers resend it unasked, so it changes nothing
/// and opens no operator's route.
fn accepts_basic(request: &HttpRequest) -> bool {
    let is_consumers =
        |route: String| route.starts_with("/v1/") && !route.starts_with("/v1/admin/");
    request.method() == Method::GET && request.match_pattern().is_some_and(is_consumers)
}
