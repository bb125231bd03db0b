//! What surrounds every page.

use std::sync::LazyLock;

use actix_web::http::{StatusCode, header};
use actix_web::web::Path;
use actix_web::{HttpMessage, HttpRequest, HttpResponse};
use maud::{DOCTYPE, Markup, html};

use super::outcome::Outcome;
use super::visit::{Visit, Visitor};
use super::{Answer, HOME, HTML, not_found, sign_in};
use crate::api::Problem;

const ASSETS: [(&str, &str, &str); 3] = [
    ("console.css", "text/css; charset=utf-8", include_str!("console.css")),
    ("console.js", "text/javascript; charset=utf-8", include_str!("console.js")),
    ("icon.svg", "image/svg+xml", include_str!("icon.svg")),
];
const SECTIONS: [(&str, &str); 6] = [
    ("Overview", HOME),
    ("Producers", "/console/producers"),
    ("Consumers", "/console/consumers"),
    ("Deliveries", "/console/deliveries"),
    ("Access", "/console/explain"),
    ("Events", "/console/events"),
];

pub async fn asset(file: Path<String>) -> Answer {
    let found = ASSETS.iter().find(|(name, ..)| *name == file.as_str());
    let (_, content_type, text) = found.ok_or_else(|| not_found("There is no such file."))?;
    let mut response = HttpResponse::Ok();
    response.insert_header((header::CACHE_CONTROL, "public, max-age=3600"));
    Ok(response.content_type(*content_type).body(*text))
}

/// Changes with the contents, so that an upgrade shows at once.
fn asset_url(name: &str) -> String {
    static VERSION: LazyLock<String> =
        LazyLock::new(|| crate::digest::of(ASSETS.map(|(.., text)| text).concat()));
    format!("/console/assets/{name}?v={}", *VERSION)
}

impl Visit {
    pub fn page(&self, title: &str, content: Markup) -> Answer {
        let mut response = HttpResponse::Ok();
        let content = match Outcome::take(&self.request) {
            Some((outcome, removal)) => {
                response.cookie(removal);
                html! { (outcome.notice()) (content) }
            }
            None => content,
        };
        let body = signed_in(&self.visitor, self.request.path(), title, content);
        Ok(response.content_type(HTML).body(body))
    }
}

fn document(title: &str, body: Markup) -> String {
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                meta name="color-scheme" content="light dark";
                title { (title) " · Outcrop" }
                link rel="icon" href=(asset_url("icon.svg"));
                link rel="stylesheet" href=(asset_url("console.css"));
                script defer src=(asset_url("console.js")) {}
            }
            body { (body) }
        }
    };
    page.into_string()
}

fn brand() -> Markup {
    html! { a.brand href=(HOME) { img src=(asset_url("icon.svg")) alt="" width="22" height="22"; "Outcrop" } }
}

fn signed_in(visitor: &Visitor, path: &str, title: &str, content: Markup) -> String {
    let is_current = |to: &str| path == to || (to != HOME && path.starts_with(to));
    let body = html! {
        a.skip href="#main" { "Skip to the content" }
        header.bar { div.inner {
            (brand())
            nav aria-label="Sections" {
                @for (name, to) in SECTIONS {
                    a href=(to) aria-current=[is_current(to).then_some("page")] { (name) }
                }
            }
            form.find role="search" action="/console/search" {
                input #find type="search" name="q" placeholder="Search outputs and values"
                    aria-label="Search outputs and values" aria-keyshortcuts="/";
            }
            form.visitor method="post" action="/console/sign-out" {
                span.muted title=(visitor.name) { (visitor.name) }
                @if visitor.session_key.is_some() {
                    (visitor.form_token.field())
                    button.small { "Sign out" }
                }
            }
        } }
        main #main.inner tabindex="-1" { (content) }
    };
    document(title, body)
}

/// A page for somebody who is not signed in.
pub fn lobby(title: &str, content: Markup) -> String {
    document(title, html! { main.lobby { (brand()) div.card.padded { (content) } } })
}

pub fn failure(request: &HttpRequest, problem: &Problem) -> String {
    let title = match problem.status {
        StatusCode::UNAUTHORIZED => "Not signed in",
        StatusCode::FORBIDDEN => "Not allowed",
        StatusCode::NOT_FOUND => "Not found",
        StatusCode::BAD_REQUEST => "Not understood",
        StatusCode::CONFLICT => "Nothing was done",
        _ => "Not available",
    };
    let content = |to: &str, label: &str| {
        html! {
            h1 { (title) }
            p role="alert" { (problem.detail) " " code.muted { (problem.code) } }
            p { a.button href=(to) { (label) } }
        }
    };
    let visitor = request.extensions().get::<Visitor>().cloned();
    let producer = request.match_info().get("producer").filter(|name| crate::policy::is_name(name));
    let content = match (&visitor, producer.filter(|_| problem.code != "no_such_producer")) {
        (Some(_), Some(name)) => content(&super::parts::producer_url(name), "Back to the producer"),
        (Some(_), None) => content(HOME, "Back to the overview"),
        (None, _) if problem.status == StatusCode::NOT_FOUND => content(HOME, "Open the console"),
        (None, _) => content(
            &super::parts::href(
                sign_in::PAGE,
                &[("next", request.extensions().get::<sign_in::Next>().map_or("", |next| &next.0))],
            ),
            "Sign in",
        ),
    };
    match visitor {
        Some(visitor) => signed_in(
            &visitor,
            request.path(),
            title,
            html! { div.card.padded.failure { (content) } },
        ),
        None => lobby(title, content),
    }
}
