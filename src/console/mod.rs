//! The operators' console: pages drawn on the server from the broker's operations.

mod attention;
mod cookies;
mod differences;
mod frame;
mod graph;
mod login;
mod outcome;
mod pages;
mod paging;
mod parts;
mod sign_in;
mod values;
mod visit;

use actix_web::body::{BoxBody, MessageBody};
use actix_web::dev::{ServiceRequest, ServiceResponse};
use actix_web::http::header::{self, HeaderValue};
use actix_web::http::{Method, StatusCode};
use actix_web::middleware::{Next, from_fn};
use actix_web::{Error, HttpResponse, web};

use crate::api::{Answer, Problem};
use pages::{actions, consumer, delivery, events, explain, lists, overview, producer, search};

pub use sign_in::LINK;

const HOME: &str = "/console/";
const HTML: &str = "text/html; charset=utf-8";
const CONTENT_POLICY: &str = "default-src 'none'; style-src 'self'; script-src 'self'; \
    img-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'";

pub fn routes(app: &mut web::ServiceConfig) {
    use web::{get, post};
    let pages = web::scope("/console")
        .route("", get().to(async || redirect(HOME)))
        .route("/", get().to(overview::page))
        .route("/assets/{file}", get().to(frame::asset))
        .service(
            web::resource("/sign-in")
                .route(get().to(sign_in::page))
                .route(post().to(sign_in::by_token)),
        )
        .route("/sign-in/start", get().to(sign_in::start))
        .route("/sign-in/callback", get().to(sign_in::by_code))
        .route("/sign-in/link", get().to(sign_in::by_link))
        .route("/sign-in/command-line", get().to(login::start))
        .route("/sign-in/token", post().to(login::token))
        .route("/sign-out", post().to(sign_in::sign_out))
        .route("/producers", get().to(lists::producers))
        .route("/producers/{producer}", get().to(producer::page))
        .route("/producers/{producer}/approve", post().to(actions::approve))
        .route("/producers/{producer}/acknowledge", post().to(actions::acknowledge))
        .route("/consumers", get().to(lists::consumers))
        .route("/consumers/{consumer}", get().to(consumer::page))
        .route("/consumers/{consumer}/resume", post().to(actions::resume))
        .route("/deliveries", get().to(delivery::list))
        .route("/deliveries/{id}", get().to(delivery::page))
        .route("/deliveries/{id}/replay", post().to(actions::replay))
        .route("/search", get().to(search::page))
        .service(
            web::resource("/explain")
                .route(get().to(explain::form))
                .route(post().to(explain::answer)),
        )
        .route("/events", get().to(events::page))
        .default_service(web::to(async || Answer::Err(not_found("There is no such page."))));
    app.service(pages.wrap(from_fn(dress))).route("/", get().to(async || redirect(HOME)));
}

fn redirect(to: &str) -> HttpResponse {
    HttpResponse::SeeOther().insert_header((header::LOCATION, to)).finish()
}

fn not_found(detail: &str) -> Problem {
    Problem::new(StatusCode::NOT_FOUND, "not_found", detail)
}

/// Adds the security headers, and makes a page of a problem. The problem stays on the response,
/// where the audit log finds it.
async fn dress(
    request: ServiceRequest,
    next: Next<impl MessageBody + 'static>,
) -> Result<ServiceResponse<BoxBody>, Error> {
    let mut response = next.call(request).await?.map_into_boxed_body();
    let problem = Problem::behind(&response).cloned();
    if let Some(problem) = problem {
        let request = response.request().clone();
        if problem.code == visit::SIGNED_OUT && request.method() == Method::GET {
            let asked = request.uri().path_and_query().map_or(HOME, |path| path.as_str());
            let to = parts::href(sign_in::PAGE, &[("next", asked)]);
            *response.response_mut().status_mut() = StatusCode::SEE_OTHER;
            response.headers_mut().insert(header::LOCATION, HeaderValue::from_str(&to)?);
        }
        response.headers_mut().insert(header::CONTENT_TYPE, HeaderValue::from_static(HTML));
        response = response.map_body(|_, _| BoxBody::new(frame::failure(&request, &problem)));
    }
    let headers = response.headers_mut();
    for (name, value) in [
        (header::CONTENT_SECURITY_POLICY, CONTENT_POLICY),
        (header::REFERRER_POLICY, "same-origin"),
        (header::CROSS_ORIGIN_OPENER_POLICY, "same-origin"),
        (header::CACHE_CONTROL, "no-store"),
    ] {
        if !headers.contains_key(&name) {
            headers.insert(name, HeaderValue::from_static(value));
        }
    }
    Ok(response)
}
