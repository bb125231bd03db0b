//! The ways in, and the way out.

use actix_web::cookie::time::Duration;
use actix_web::http::StatusCode;
use actix_web::web::Payload;
use actix_web::{HttpMessage, HttpRequest, HttpResponse};
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use maud::html;
use serde::{Deserialize, Serialize};

use super::cookies::{cookie, removal, with};
use super::login::Login;
use super::parts::href;
use super::visit::{FormToken, SESSION_COOKIE, Visit, not_an_operator, turn_away};
use super::{Answer, HOME, HTML, frame, redirect};
use crate::api::{Problem, Shared, Trail, parse_query};
use crate::auth::oidc::Challenge;
use crate::auth::random_key;
use crate::broker::operator::Applicant;
use crate::broker::{Broker, Refusal};
use crate::connect::http::error_code;

pub const PAGE: &str = "/console/sign-in";
pub const LINK: &str = "/console/sign-in/link";
/// The secret behind the sign-in form's token.
const FORM_COOKIE: &str = "__Host-outcrop-form";
const CHALLENGE_COOKIE: &str = "__Host-outcrop-challenge";
/// Leaves room in a cookie.
const MAX_NEXT_BYTES: usize = 1024;

/// What a sign-in at the provider is for.
#[derive(Serialize, Deserialize)]
#[serde(untagged)]
pub enum Purpose {
    /// With the page to go to.
    Console(String),
    CommandLine(Login),
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Fields {
    next: String,
    token: String,
    key: String,
    code: String,
    state: String,
    error: Option<String>,
}

/// Where a sign-in that has failed was to lead.
pub struct Next(pub String);

fn query(request: &HttpRequest) -> Result<Fields, Problem> {
    parse_query(request.query_string())
}

/// Only a page of the console.
fn destination(next: &str) -> &str {
    let is_plain = next.bytes().all(|byte| byte.is_ascii_graphic() && byte != b'\\');
    let path = next.split('?').next().unwrap_or_default().to_ascii_lowercase();
    let stays = next.starts_with(HOME) && !path.contains("/..") && !path.contains("%2e");
    if is_plain && stays && next.len() <= MAX_NEXT_BYTES { next } else { HOME }
}

fn failed(detail: impl Into<String>) -> Problem {
    Problem::new(StatusCode::UNAUTHORIZED, "sign_in_failed", detail)
}

pub fn refused(refusal: Refusal) -> Problem {
    // A provider's failure is worded for anyone; the database's is not.
    let is_public =
        matches!(&refusal, Refusal::Unconfirmed(doubt) if doubt.code == "issuer_unavailable");
    Problem::of(refusal, is_public)
}

pub async fn page(broker: Shared, request: HttpRequest) -> Answer {
    let Fields { next, .. } = query(&request)?;
    let next = destination(&next);
    let secret = request.cookie(FORM_COOKIE).map_or_else(random_key, |kept| kept.value().into());
    let settings = broker.sessions.console_settings();
    // The provider returns to the policy's address, so the challenge must be set there.
    let start = href("/console/sign-in/start", &[("next", next)]);
    let start = settings.url.and_then(|url| url.join(&start).ok());
    let provider = settings.oidc.zip(start);
    let content = html! {
        h1 { "Sign in" }
        p.muted { "The console is for the operators in Outcrop's policy." }
        @if let Some((client, start)) = &provider {
            a.button.primary.wide href=(start.as_str()) autofocus { "Sign in with " (client.issuer) }
            p.divider { "or" }
        }
        form.stack method="post" action=(PAGE) {
            (FormToken::of(&secret).field())
            input type="hidden" name="next" value=(next);
            label { "Operator's token"
                input type="password" name="token" required autocomplete="off" placeholder="eyJ…"
                    autofocus[provider.is_none()];
            }
            button.wide.primary[provider.is_none()] { "Sign in with the token" }
        }
    };
    let response = HttpResponse::Ok().content_type(HTML).body(frame::lobby("Sign in", content));
    with(response, &cookie(FORM_COOKIE, secret))
}

pub async fn by_token(broker: Shared, request: HttpRequest, body: Payload) -> Answer {
    let secret = request.cookie(FORM_COOKIE).ok_or_else(|| {
        failed("The browser did not keep the console's cookie, which needs HTTPS or localhost.")
    })?;
    let Fields { token, next, .. } = FormToken::of(secret.value()).form(&request, body).await?;
    let token = token.trim().trim_start_matches("Bearer ").trim_matches(['"', '\'', ' ']);
    enter(&broker, &request, broker.sessions.applicant_by_token(token).await, &next).await
}

pub async fn by_link(broker: Shared, request: HttpRequest) -> Answer {
    let applicant = broker.sessions.applicant_by_link(&query(&request)?.key).await;
    enter(&broker, &request, applicant, HOME).await
}

pub async fn start(broker: Shared, request: HttpRequest) -> Answer {
    let Fields { next, .. } = query(&request)?;
    send_to_provider(&broker, Purpose::Console(destination(&next).to_owned())).await
}

pub async fn send_to_provider(broker: &Broker, purpose: Purpose) -> Answer {
    let (url, challenge) = broker.sessions.start_sign_in().await.map_err(refused)?;
    let kept = serde_json::to_vec(&(challenge, purpose)).map_err(Problem::internal)?;
    let mut cookie = cookie(CHALLENGE_COOKIE, BASE64_URL_SAFE_NO_PAD.encode(kept));
    cookie.set_max_age(Duration::minutes(10));
    with(redirect(url.as_str()), &cookie)
}

pub async fn by_code(broker: Shared, request: HttpRequest) -> Answer {
    let Fields { code, state, error, .. } = query(&request)?;
    let kept = request.cookie(CHALLENGE_COOKIE).and_then(|cookie| {
        let json = BASE64_URL_SAFE_NO_PAD.decode(cookie.value()).ok()?;
        serde_json::from_slice::<(Challenge, Purpose)>(&json).ok()
    });
    if let Some((_, Purpose::Console(next))) = &kept {
        request.extensions_mut().insert(Next(destination(next).to_owned()));
    }
    if let Some(error) = error {
        let code = error_code(&error).unwrap_or("no known reason");
        return Err(failed(format!("The provider did not sign you in ({code}).")));
    }
    let (challenge, purpose) =
        kept.filter(|(challenge, _)| challenge.state == state).ok_or_else(|| {
            failed("This sign-in was not started in this browser, or took over ten minutes.")
        })?;
    let applicant = broker.sessions.applicant_by_code(&code, &challenge).await;
    let answer = match purpose {
        Purpose::Console(next) => enter(&broker, &request, applicant, &next).await,
        Purpose::CommandLine(login) => {
            login.finish(&broker, &noted(&request, applicant)?.caller).await
        }
    };
    with(answer?, &removal(CHALLENGE_COOKIE))
}

fn noted(
    request: &HttpRequest,
    applicant: Result<Applicant, Refusal>,
) -> Result<Applicant, Problem> {
    let applicant = applicant.map_err(|refusal| turn_away(request, refused(refusal)))?;
    Trail::note(request, |trail| trail.caller = Some(applicant.caller.clone()));
    Ok(applicant)
}

async fn enter(
    broker: &Broker,
    request: &HttpRequest,
    applicant: Result<Applicant, Refusal>,
    next: &str,
) -> Answer {
    request.extensions_mut().insert(Next(destination(next).to_owned()));
    let applicant = noted(request, applicant)?;
    let key = broker.sessions.sign_in(&applicant).await.map_err(|refusal| match refusal {
        Refusal::Forbidden => not_an_operator(&applicant.caller),
        other => refused(other),
    })?;
    if let Some(replaced) = request.cookie(SESSION_COOKIE) {
        broker.sessions.sign_out(replaced.value()).await.map_err(refused)?;
    }
    with(redirect(destination(next)), &cookie(SESSION_COOKIE, key))
}

pub async fn sign_out(visit: Visit, body: Payload) -> Answer {
    visit.form::<Fields>(body).await?;
    if let Some(key) = &visit.visitor.session_key {
        visit.granted(visit.broker.sessions.sign_out(key).await)?;
    }
    with(redirect(PAGE), &removal(SESSION_COOKIE))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_sign_in_leads_only_into_the_console() {
        let page = "/console/search?q=10%2E0/..";
        assert_eq!(destination(page), page);
        for next in [
            "",
            "//a.example/console/",
            "https://a.example/console/",
            "/console/../v1",
            "/console/%2E%2E/v1",
            "/console/\\a",
            "/console/\r\nA: b",
        ] {
            assert_eq!(destination(next), HOME, "{next}");
        }
    }
}
