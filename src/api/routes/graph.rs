//! The graph of producers and consumers.

use serde::Deserialize;
use utoipa::IntoParams;

use crate::analysis::graph::{Drawing, MAX_EDGES, Node};
use crate::api::Problem;
use crate::api::answer::{Answer, Failures};
use crate::api::credentials::Call;

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
struct GraphParameters {
    /// Only this producer, with what is upstream and downstream of it.
    producer: Option<String>,
    /// The same for a consumer.
    consumer: Option<String>,
}

/// Producers, consumers, who feeds whom, and the cycles
#[utoipa::path(get, path = "/v1/admin/graph", tag = "operators", security(("bearer" = [])),
    params(GraphParameters),
    responses((status = 200, description = "The graph, with up to 100,000 edges", body = Drawing), Failures))]
pub async fn graph(call: Call) -> Answer {
    let operator = call.operator()?;
    let GraphParameters { producer, consumer } = call.query()?;
    if producer.is_some() && consumer.is_some() {
        return Err(Problem::bad_request("Give `producer` or `consumer`, not both."));
    }
    let around = producer.map(Node::Producer).or(consumer.map(Node::Consumer));
    let drawing = operator.graph().draw(around.as_ref(), MAX_EDGES);
    call.answer(&drawing.ok_or_else(|| Problem::bad_request("The graph has no such name."))?)
}
