//! The routes that stand in for remote state: by a producer's name, and by its state's location.

use std::collections::BTreeMap;

use actix_web::web::Path;
use url::form_urlencoded;
use utoipa::IntoParams;

use crate::api::answer::{Answer, Failures, ReadParameters, render};
use crate::api::bodies::State;
use crate::api::credentials::Call;
use crate::api::{Problem, Trail, parse_query};
use crate::broker::{Reading, Refusal};
use crate::policy::{View, Whereabouts, quoted};

#[derive(IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Required {
    /// Outputs, with commas between them, or `*`. The read fails if one is withheld or not granted, and
    /// no longer fails for an empty view.
    #[param(value_type = Option<String>)]
    pub uses: Option<Vec<String>>,
}

/// A query, sorted into its three parts.
pub struct Parameters {
    read: ReadParameters,
    pub required: Required,
    others: BTreeMap<String, String>,
}

impl Parameters {
    pub fn parse(query: &str) -> Result<Self, Problem> {
        let mut others = BTreeMap::new();
        for (name, value) in form_urlencoded::parse(query.as_bytes()).into_owned() {
            if others.insert(name.clone(), value).is_some() {
                return Err(Problem::bad_request(format!("{} is given twice", quoted(&name))));
            }
        }
        let mut read = form_urlencoded::Serializer::new(String::new());
        read.extend_pairs(
            ReadParameters::NAMES.into_iter().filter_map(|name| others.remove_entry(name)),
        );
        let read = parse_query(&read.finish())?;
        let uses = others
            .remove("uses")
            .map(|names| names.split_terminator(',').map(str::to_owned).collect());
        Ok(Self { read, required: Required { uses }, others })
    }

    pub fn state_in(&mut self, backend: &str) -> Result<Whereabouts, Problem> {
        Whereabouts::of(backend, std::mem::take(&mut self.others)).map_err(Problem::bad_request)
    }
}

/// The view as a state
///
/// For `terraform_remote_state` with `backend = "http"`. Fails with `incomplete_view` rather than
/// leave out an output that the caller counts on.
#[utoipa::path(get, path = "/v1/producers/{producer}/state", tag = "consumers", operation_id = "get_state",
    params(("producer" = String, Path), ReadParameters, Required),
    responses(
        (status = 200, description = "A state with no resources", body = State, headers(("ETag"), ("Outcrop-Freshness"))),
        (status = 304, description = "The state still has the ETag in `If-None-Match`"),
        Failures))]
pub async fn by_name(call: Call, producer: Path<String>) -> Answer {
    let Parameters { read, required, others } = Parameters::parse(call.request.query_string())?;
    if let Some(name) = others.keys().next() {
        return Err(Problem::bad_request(format!("unknown field {}", quoted(name))));
    }
    let reading =
        call.broker.reads.read(&call.session, &producer, None, read.for_call(&call, 0)).await;
    answer(&call, &call.granted(reading)?, required).await
}

/// The same, for the producer whose state is at a place
///
/// A place that no producer has gets the same 403 as one that is not granted.
#[utoipa::path(get, path = "/v1/states/{backend}", tag = "consumers", operation_id = "get_state_by_location",
    params(
        ("backend" = String, Path, description = "`s3`, `azurerm`, `gcs`, `http`, `pg`, `consul`, `kubernetes`, `remote` or `local`"),
        ("location" = BTreeMap<String, String>, Query, style = Form, explode,
            description = "The backend's own arguments that locate the state, such as `bucket` and `key`, and `workspace`"),
        ReadParameters, Required),
    responses(
        (status = 200, description = "A state with no resources", body = State, headers(("ETag"), ("Outcrop-Freshness"))),
        (status = 304, description = "The state still has the ETag in `If-None-Match`"),
        Failures))]
pub async fn by_location(call: Call, backend: Path<String>) -> Answer {
    let mut parameters = Parameters::parse(call.request.query_string())?;
    let state = parameters.state_in(&backend)?;
    Trail::note(&call.request, |trail| trail.place = Some(state.place.clone()));
    let (reads, query) = (&call.broker.reads, parameters.read.for_call(&call, 0));
    let (session, producer) = call.granted(reads.locate(&call.session, &state, query).await)?;
    Trail::note_names(&call.request, Some(&producer), None);
    let reading = reads.read(&session, &producer, None, query).await;
    // A new policy may have given the name to another state meanwhile.
    let reading =
        reading.and_then(|it| Some(it).filter(|it| it.is_at(&state)).ok_or(Refusal::Forbidden));
    let reading = reading.map_err(|refusal| call.problem(refusal, Some(&producer)))?;
    answer(&call, &reading, parameters.required).await
}

async fn answer(call: &Call, reading: &Reading, Required { uses }: Required) -> Answer {
    let render = |view: View| render(&reading.as_state(&view));
    let Some(outputs) = uses else {
        return call.answer_view(reading, "state", Reading::complete_view, render).await;
    };
    call.granted(reading.require(&outputs))?;
    call.answer_view(reading, "state that may be empty", Reading::complete_or_empty_view, render)
        .await
}
