//! The OpenAPI document, and a browser for it that needs no network.

use actix_web::{HttpResponse, web};
use utoipa::openapi::security::{Http, HttpAuthScheme, SecurityScheme};
use utoipa::{Modify, OpenApi};
use utoipa_swagger_ui::{Config, SwaggerUi};

use super::{admin, explain, only, outputs, producers, service, sessions, states, triggers};
use crate::api::ProblemBody;

#[derive(OpenApi)]
#[openapi(
    info(title = "Outcrop", description = "Shares Terraform and OpenTofu outputs without sharing the state."),
    paths(
        producers::list, outputs::all, outputs::one, states::by_name, states::by_location, producers::releases,
        producers::refresh, producers::catalog, producers::whoami, explain::own, explain::refusals,
        super::purge::purge, super::rollouts::rollout, super::rollouts::upstream, super::rollouts::report,
        super::previews::rules, super::previews::own_rules, super::previews::begin, super::previews::answer, super::previews::effects,
        super::graph::graph, super::impact::impact,
        admin::status, admin::diff, admin::approve, admin::acknowledge, admin::forget, admin::events, explain::other,
        triggers::list, triggers::test_trigger, triggers::resume_trigger,
        triggers::deliveries, triggers::delivery, triggers::replay,
        sessions::begin, sessions::end_own, sessions::list, sessions::end,
        service::health, service::readiness, service::metrics,
    ),
    components(schemas(ProblemBody)),
    security(("bearer" = []), ("basic" = [])),
    modifiers(&Authentication),
)]
struct Document;

struct Authentication;

impl Modify for Authentication {
    fn modify(&self, document: &mut utoipa::openapi::OpenApi) {
        let scheme = |scheme, description| {
            SecurityScheme::Http(
                Http::builder().scheme(scheme).description(Some(description)).build(),
            )
        };
        let components = document.components.get_or_insert_default();
        components.add_security_scheme("bearer", scheme(HttpAuthScheme::Bearer, "A JWT"));
        components
            .add_security_scheme("basic", scheme(HttpAuthScheme::Basic, "A JWT as the password"));
        // utoipa fills in an empty one.
        document.info.license = None;
    }
}

pub fn routes(app: &mut web::ServiceConfig) {
    let config = Config::from("../openapi.json").validator_url("none");
    app.service(only(
        "/openapi.json",
        web::get().to(async || HttpResponse::Ok().json(Document::openapi())),
    ))
    .service(web::redirect("/docs", "docs/"))
    .service(SwaggerUi::new("/docs/{file:.*}").config(config));
}
