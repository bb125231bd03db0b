//! What all reads share: their parameters, and how their answers are sent.

use std::collections::BTreeMap;
use std::time::Duration;

use actix_web::http::header::{
    CONTENT_TYPE, ETAG, EntityTag, HeaderName, HeaderValue, IfNoneMatch,
};
use actix_web::{HttpMessage, HttpResponse};
use serde::{Deserialize, Serialize};
use utoipa::openapi::{Content, Ref, RefOr, Response};
use utoipa::{IntoParams, IntoResponses, ToSchema};

use super::credentials::Call;
use super::{Problem, Trail};
use crate::broker::{Freshness, Query, Reading, Refusal, Rendered};
use crate::policy::View;

pub type Answer = Result<HttpResponse, Problem>;

/// A misspelt parameter is refused, since ignoring it would give another answer than was meant.
#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct ReadParameters {
    /// An earlier release, seen under today's grants.
    release: Option<u64>,
    /// Take the last release if the producer is held or cannot be confirmed.
    #[param(inline)]
    stale: Option<Stale>,
    /// How many seconds old the check of the source may be. Default: 0 for `/state`, else 1.
    #[param(value_type = Option<u64>, maximum = 4294967295u32)]
    max_age: Option<u32>,
}

impl ReadParameters {
    pub const NAMES: [&str; 3] = ["release", "stale", "max_age"];

    pub fn for_call(self, call: &Call, default_max_age: u32) -> Query {
        call.read_query(self.release, self.stale, self.max_age.unwrap_or(default_max_age))
    }
}

#[derive(Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Stale {
    Allow,
}

pub const DEFAULT_MAX_AGE: u32 = 1;
const FRESHNESS: HeaderName = HeaderName::from_static("outcrop-freshness");

impl Call {
    pub async fn read(
        &self,
        producer: &str,
        output: Option<&str>,
        default_max_age: u32,
    ) -> Result<Reading, Problem> {
        let query = self.query::<ReadParameters>()?.for_call(self, default_max_age);
        self.granted(self.broker.reads.read(&self.session, producer, output, query).await)
    }

    pub fn read_query(&self, release: Option<u64>, stale: Option<Stale>, max_age: u32) -> Query {
        Query {
            release,
            allow_stale: stale.is_some(),
            max_age: Duration::from_secs(max_age.into()),
            arrival: self.arrival,
            rehearsal: self.rehearsal,
        }
    }

    pub fn answer(&self, body: &impl Serialize) -> Answer {
        self.send(render(body)?)
    }

    pub fn answer_about(
        &self,
        release: Option<u64>,
        freshness: Freshness,
        body: &impl Serialize,
    ) -> Answer {
        self.send_about(release, freshness, render(body)?)
    }

    /// Answers with a whole view. `view` is the part of the reading that this form shows.
    pub async fn answer_view<'a>(
        &self,
        reading: &'a Reading,
        form: &'static str,
        view: fn(&'a Reading) -> Result<View<'a>, Refusal>,
        render: impl FnOnce(View<'a>) -> Result<Rendered, Problem>,
    ) -> Answer {
        let answer =
            self.granted(self.broker.reads.rendered(reading, form, view, render).await)??;
        self.send_about(Some(reading.number), reading.freshness, answer)
    }

    fn send_about(&self, release: Option<u64>, freshness: Freshness, answer: Rendered) -> Answer {
        Trail::note(&self.request, |trail| {
            (trail.release, trail.freshness) = (release, Some(freshness))
        });
        let mut response = self.send(answer)?;
        response.headers_mut().insert(FRESHNESS, HeaderValue::from_static(freshness.as_str()));
        Ok(response)
    }

    fn send(&self, Rendered { body, etag }: Rendered) -> Answer {
        let is_ours =
            |known: &EntityTag| etag.get(1..etag.len() - 1) == Some(known.tag().as_bytes());
        let is_known = match self.request.get_header::<IfNoneMatch>() {
            Some(IfNoneMatch::Any) => true,
            Some(IfNoneMatch::Items(known)) => known.iter().any(is_ours),
            None => false,
        };
        let etag = (ETAG, HeaderValue::from_maybe_shared(etag).map_err(Problem::internal)?);
        let json = (CONTENT_TYPE, HeaderValue::from_static("application/json"));
        Ok(match is_known && self.request.method().is_safe() {
            true => HttpResponse::NotModified().insert_header(etag).finish(),
            false => HttpResponse::Ok().insert_header(etag).insert_header(json).body(body),
        })
    }
}

pub fn render(body: &impl Serialize) -> Result<Rendered, Problem> {
    Ok(serde_json::to_vec(body).map_err(Problem::internal)?.into())
}

/// Describes the failures of a route in the OpenAPI document.
pub struct Failures;

impl IntoResponses for Failures {
    fn responses() -> BTreeMap<String, RefOr<Response>> {
        let failures = [
            ("400", "A parameter or the body is wrong"),
            ("401", "No valid token"),
            ("403", "Not granted, whether or not the name exists; or withheld"),
            ("404", "Granted, but there is no such producer, state, release or output"),
            ("409", "The producer is held, or the view is incomplete"),
            ("429", "Over a rate limit"),
            ("503", "The answer could not be confirmed; `code` gives the cause"),
        ];
        let describe = |(status, meaning): (&str, &str)| {
            let problem = Content::new(Some(Ref::from_schema_name("Problem")));
            let response = Response::builder()
                .description(meaning)
                .content("application/problem+json", problem);
            (status.to_owned(), response.build().into())
        };
        failures.map(describe).into()
    }
}
