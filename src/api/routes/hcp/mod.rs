//! The read side of the HCP Terraform API. A producer is a workspace, in any organization.
//!
//! An id only spells out names, so it works on every replica and grants nothing.

mod documents;
mod errors;

use actix_web::HttpResponse;
use actix_web::http::{Method, StatusCode, header};
use actix_web::web::{self, Path};
use serde::{Deserialize, Serialize};
use serde_json::json;

pub use errors::translate;

use super::{only, states};
use crate::api::answer::Answer;
use crate::api::credentials::Call;
use crate::api::{Problem, Trail};
use crate::broker::Reading;

pub const DISCOVERY: &str = "/.well-known/terraform.json";
const LOGIN_PAGE: &str = "/console/sign-in/command-line";
const LOGIN_TOKEN: &str = "/console/sign-in/token";
const BASE: &str = "/api/v2/";
const JSON_API: header::HeaderValue = header::HeaderValue::from_static("application/vnd.api+json");

pub fn routes(app: &mut web::ServiceConfig) {
    use web::get;
    let reads = [
        ("ping", get().to(ping)),
        ("organizations/{organization}/entitlement-set", get().to(entitlements)),
        ("organizations/{organization}/workspaces/{producer}", get().to(workspace)),
        ("workspaces/ws-{producer}/current-state-version", get().to(state_version)),
        ("workspaces/ws-{producer}/current-state-version-outputs", get().to(all_outputs)),
        ("workspaces/ws-{producer}/state", get().to(states::by_name)),
        ("state-version-outputs/wsout-{producer}.{hex_name}", get().to(one_output)),
    ];
    for (path, route) in reads {
        app.service(web::resource(format!("{BASE}{path}")).route(route).to(unsupported));
    }
    app.service(web::resource(format!("{BASE}{{other:.*}}")).to(unsupported))
        .service(only(DISCOVERY, get().to(discovery)));
}

/// With no `versions.v1`, clients ask for no version constraints.
async fn discovery(broker: crate::api::Shared) -> HttpResponse {
    let mut services =
        json!({"tfe.v2": BASE, "tfe.v2.1": BASE, "tfe.v2.2": BASE, "state.v2": BASE});
    // The provider returns to the console's address, so the browser must start there.
    if let Some(page) =
        broker.sessions.login_origin().and_then(|origin| origin.join(LOGIN_PAGE).ok())
    {
        services["login.v1"] = json!({
            "client": "terraform-cli", "grant_types": ["authz_code"], "ports": [10000, 10999],
            "authz": page.as_str(), "token": LOGIN_TOKEN,
        });
    }
    HttpResponse::Ok().json(services)
}

async fn ping(_: Call) -> HttpResponse {
    HttpResponse::NoContent().finish()
}

async fn entitlements(call: Call, organization: Path<String>) -> Answer {
    call.answer(&documents::entitlements(&organization)).map(as_json_api)
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct WorkspaceParameters {
    include: Option<Included>,
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Included {
    Outputs,
}

async fn workspace(call: Call, path: Path<(String, String)>) -> Answer {
    let (organization, producer) = path.into_inner();
    let WorkspaceParameters { include } = call.query()?;
    let reading = read(&call, &producer, None).await?;
    let view = call.granted(reading.complete_view())?;
    let included = include.map(|Included::Outputs| &view);
    if let Some(view) = included {
        call.granted(call.broker.reads.note_read(&reading, &view.names()).await)?;
    }
    answer(&call, &reading, &documents::workspace(&organization, &producer, included))
}

/// Ignoring an `include` would look like a state with no outputs.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct NoParameters {}

async fn state_version(call: Call, producer: Path<String>) -> Answer {
    let NoParameters {} = call.query()?;
    let reading = read(&call, &producer, None).await?;
    call.granted(reading.complete_view())?;
    answer(&call, &reading, &documents::state_version(&reading))
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Paging {
    #[serde(rename = "page[number]")]
    number: Option<u32>,
    #[serde(rename = "page[size]")]
    _size: Option<u32>,
}

/// One page of any size: Terraform reads only the first, and two could be of different releases.
async fn all_outputs(call: Call, producer: Path<String>) -> Answer {
    if call.query::<Paging>()?.number.is_some_and(|number| number > 1) {
        return Err(Problem::bad_request("The first page has every output."));
    }
    let reading = read(&call, &producer, None).await?;
    let view = call.granted(reading.complete_view())?;
    call.granted(call.broker.reads.note_read(&reading, &view.names()).await)?;
    answer(&call, &reading, &documents::all_outputs(&producer, &view))
}

async fn one_output(call: Call, path: Path<(String, String)>) -> Answer {
    let (producer, hex_name) = path.into_inner();
    let NoParameters {} = call.query()?;
    let name = hex::decode(hex_name).ok().and_then(|bytes| String::from_utf8(bytes).ok());
    let name = name.ok_or_else(|| Problem::bad_request("That is not the id of an output."))?;
    Trail::note(&call.request, |trail| trail.output = Some(name.clone()));
    let reading = read(&call, &producer, Some(&name)).await?;
    let output = call.granted(reading.output(&name))?;
    call.granted(call.broker.reads.note_read_of(&reading, &name).await)?;
    answer(&call, &reading, &documents::one_output(&producer, &name, output))
}

async fn unsupported(call: Call) -> Answer {
    Err(match *call.request.method() {
        Method::GET | Method::HEAD => Problem::new(
            StatusCode::BAD_REQUEST,
            "unsupported",
            "This is Outcrop. Of the HCP Terraform API it serves only the outputs of a workspace that is given by name.",
        ),
        _ => Problem::new(
            StatusCode::FORBIDDEN,
            "read_only",
            "This is Outcrop, which only serves outputs. It cannot be a stack's own backend.",
        ),
    })
}

/// These routes stand in for remote state, so only a check that began after the request will do.
async fn read(call: &Call, producer: &str, output: Option<&str>) -> Result<Reading, Problem> {
    let query = call.read_query(None, None, 0);
    call.granted(call.broker.reads.read(&call.session, producer, output, query).await)
}

fn answer(call: &Call, reading: &Reading, document: &impl Serialize) -> Answer {
    call.answer_about(Some(reading.number), reading.freshness, document).map(as_json_api)
}

fn as_json_api(mut response: HttpResponse) -> HttpResponse {
    response.headers_mut().insert(header::CONTENT_TYPE, JSON_API);
    response
}
