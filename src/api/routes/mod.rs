//! Every path of the HTTP interface, and its handler.

pub mod admin;
pub mod explain;
mod graph;
pub(super) mod hcp;
pub mod impact;
mod openapi;
mod outputs;
pub mod previews;
mod producers;
mod purge;
pub mod rollouts;
mod service;
pub mod sessions;
mod states;
pub mod triggers;

use actix_web::{Resource, Route, web};

pub(super) fn configure(app: &mut web::ServiceConfig) {
    use web::{get, post};
    app.service(only("/v1/producers/{producer}/outputs", get().to(outputs::all)))
        .service(only("/v1/producers/{producer}/state", get().to(states::by_name)))
        .service(only("/v1/states/{backend}", get().to(states::by_location)))
        .service(only("/v1/producers/{producer}/outputs/{name}", get().to(outputs::one)))
        .service(only("/v1/producers/{producer}/releases", get().to(producers::releases)))
        .service(only("/v1/producers/{producer}/refresh", post().to(producers::refresh)))
        .service(only("/v1/producers/{producer}/impact", post().to(impact::impact)))
        .service(only("/v1/producers/{producer}/rollout", get().to(rollouts::rollout)))
        .service(only("/v1/producers/{producer}/guard", get().to(previews::rules)))
        .service(only("/v1/producers/{producer}/previews", post().to(previews::begin)))
        .service(only("/v1/guard", get().to(previews::own_rules)))
        .service(only("/v1/previews/{id}", get().to(previews::effects)))
        .service(only("/v1/previews/{id}/plans", post().to(previews::answer)))
        .service(only("/v1/upstream", get().to(rollouts::upstream)))
        .service(only("/v1/reports", post().to(rollouts::report)))
        .service(only("/v1/producers", get().to(producers::list)))
        .service(only("/v1/catalog", get().to(producers::catalog)))
        .service(only("/v1/whoami", get().to(producers::whoami)))
        .service(only("/v1/explain", get().to(explain::own)))
        .service(only("/v1/refusals", get().to(explain::refusals)))
        .service(only("/v1/sessions", post().to(sessions::begin)))
        .service(only("/v1/sessions/end", post().to(sessions::end_own)))
        .service(only("/v1/admin/sessions", get().to(sessions::list)))
        .service(only("/v1/admin/sessions/{session}/end", post().to(sessions::end)))
        .service(only("/v1/admin/status", get().to(admin::status)))
        .service(only("/v1/admin/mirrors/purge", post().to(purge::purge)))
        .service(only("/v1/admin/producers/{producer}/forget", post().to(admin::forget)))
        .service(only("/v1/admin/events", get().to(admin::events)))
        .service(only("/v1/admin/graph", get().to(graph::graph)))
        .service(only("/v1/admin/explain", post().to(explain::other)))
        .service(only("/v1/admin/producers/{producer}/diff", get().to(admin::diff)))
        .service(only("/v1/admin/producers/{producer}/approve", post().to(admin::approve)))
        .service(only("/v1/admin/producers/{producer}/acknowledge", post().to(admin::acknowledge)))
        .service(only("/v1/admin/triggers", get().to(triggers::list)))
        .service(only("/v1/admin/triggers/test", post().to(triggers::test_trigger)))
        .service(only("/v1/admin/triggers/resume", post().to(triggers::resume_trigger)))
        .service(only("/v1/admin/deliveries", get().to(triggers::deliveries)))
        .service(only("/v1/admin/deliveries/{id}", get().to(triggers::delivery)))
        .service(only("/v1/admin/deliveries/{id}/replay", post().to(triggers::replay)))
        .service(only("/healthz", get().to(service::health)))
        .service(only("/readyz", get().to(service::readiness)))
        .service(only("/metrics", get().to(service::metrics)))
        .configure(hcp::routes)
        .configure(openapi::routes);
}

/// A path with one method.
fn only(path: &str, route: Route) -> Resource {
    web::resource(path).route(route)
}
