//! The routes that give values.

use actix_web::web::Path;

use crate::api::Problem;
use crate::api::answer::{Answer, DEFAULT_MAX_AGE, Failures, ReadParameters, render};
use crate::api::bodies::{Output, Values, View};
use crate::api::credentials::Call;
use crate::broker::{Reading, Rendered};
use crate::policy;

/// The caller's view of a producer
#[utoipa::path(get, path = "/v1/producers/{producer}/outputs", tag = "consumers", operation_id = "get_outputs",
    params(("producer" = String, Path), ReadParameters),
    responses(
        (status = 200, description = "The view", body = View, headers(("ETag"), ("Outcrop-Freshness", description = "`current`, `held` or `stale`"))),
        (status = 304, description = "The view still has the ETag in `If-None-Match`"),
        Failures))]
pub async fn all(call: Call, producer: Path<String>) -> Answer {
    let reading = call.read(&producer, None, DEFAULT_MAX_AGE).await?;
    call.answer_view(
        &reading,
        "outputs",
        |reading| Ok(reading.view()),
        |view| as_outputs(&reading, view),
    )
    .await
}

fn as_outputs(reading: &Reading, view: policy::View) -> Result<Rendered, Problem> {
    let outputs = Values::new(view.shared, view.withheld);
    let body = View {
        producer: reading.producer(),
        release: reading.number,
        published_at: reading.published_at,
        outputs,
        deprecated: reading.deprecated(),
    };
    render(&body)
}

/// One output
#[utoipa::path(get, path = "/v1/producers/{producer}/outputs/{name}", tag = "consumers", operation_id = "get_output",
    params(("producer" = String, Path), ("name" = String, Path), ReadParameters),
    responses(
        (status = 200, description = "The value and its type", body = Output, headers(("ETag"), ("Outcrop-Freshness"))),
        (status = 304, description = "The output still has the ETag in `If-None-Match`"),
        Failures))]
pub async fn one(call: Call, path: Path<(String, String)>) -> Answer {
    let (producer, name) = path.into_inner();
    let reading = call.read(&producer, Some(&name), DEFAULT_MAX_AGE).await?;
    let output = call.granted(reading.output(&name))?;
    call.granted(call.broker.reads.note_read_of(&reading, &name).await)?;
    let body = Output::from(output).with_notice(reading.deprecated().remove(name.as_str()));
    let outcrop_preview = reading.mark.as_ref().map(|mark| mark.value());
    call.answer_about(Some(reading.number), reading.freshness, &Marked { body, outcrop_preview })
}

#[derive(serde::Serialize)]
struct Marked<'a> {
    #[serde(flatten)]
    body: Output<'a>,
    #[serde(skip_serializing_if = "Option::is_none")]
    outcrop_preview: Option<&'a serde_json::value::RawValue>,
}
