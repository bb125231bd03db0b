//! Logins from the command line: OAuth's code flow with PKCE, around a sign-in at the provider.

use actix_web::http::StatusCode;
use actix_web::web::Payload;
use actix_web::{HttpRequest, HttpResponse};
use maud::html;
use oauth2::{PkceCodeChallenge, PkceCodeVerifier};
use serde::{Deserialize, Serialize};
use serde_json::json;
use url::Url;

use super::sign_in::{Purpose, refused, send_to_provider};
use super::visit::{not_matched, turn_away};
use super::{Answer, HTML, frame, redirect};
use crate::api::{Problem, Shared, Trail, parse_query, read_body};
use crate::auth::Caller;
use crate::broker::{Broker, Refusal};

const MAX_BYTES: usize = 1024;
/// By RFC 7636.
const VERIFIER_LENGTHS: std::ops::RangeInclusive<usize> = 43..=128;

#[derive(Serialize, Deserialize)]
pub struct Login {
    code_challenge: String,
    code_challenge_method: String,
    /// Without it, the person copies the code.
    redirect_uri: Option<String>,
    #[serde(default)]
    state: String,
}

impl Login {
    /// Only a program on the browser's own machine may be sent the code.
    fn destination(&self) -> Result<Option<Url>, Problem> {
        let is_local = |url: &Url| {
            url.scheme() == "http"
                && matches!(url.host_str(), Some("localhost" | "127.0.0.1" | "[::1]"))
        };
        let parse = |text: &String| Url::parse(text).ok().filter(is_local);
        let refusal =
            || Problem::bad_request("`redirect_uri` must be an http address on this machine.");
        self.redirect_uri.as_ref().map(|text| parse(text).ok_or_else(refusal)).transpose()
    }

    pub async fn finish(&self, broker: &Broker, caller: &Caller) -> Answer {
        let code =
            broker.sessions.login_code(caller, &self.code_challenge).await.map_err(|refusal| {
                match refusal {
                    Refusal::Forbidden => {
                        not_matched("Logins are for consumers and operators", caller)
                    }
                    other => refused(other),
                }
            })?;
        if let Some(mut destination) = self.destination()? {
            destination
                .query_pairs_mut()
                .append_pair("code", &code)
                .append_pair("state", &self.state);
            return Ok(redirect(destination.as_str()));
        }
        let content = html! {
            h1 { "Your code" }
            p { "Paste it where you ran " code { "outcrop login" } ". It works once, for five minutes." }
            pre { code #code { (code) } }
            p.muted { "If somebody else sent you here, do not give it to them: they would act as you." }
        };
        Ok(HttpResponse::Ok().content_type(HTML).body(frame::lobby("Your code", content)))
    }
}

pub async fn start(broker: Shared, request: HttpRequest) -> Answer {
    let login: Login = parse_query(request.query_string())?;
    if login.code_challenge_method != "S256" || request.query_string().len() > MAX_BYTES {
        return Err(Problem::bad_request(
            "A login needs PKCE with S256, and a query of at most 1 KB.",
        ));
    }
    login.destination()?;
    send_to_provider(&broker, Purpose::CommandLine(login)).await
}

pub async fn token(broker: Shared, request: HttpRequest, body: Payload) -> Answer {
    #[derive(Deserialize)]
    struct Grant {
        code: String,
        code_verifier: String,
    }
    let body = read_body(body, MAX_BYTES).await?;
    let Grant { code, code_verifier } = parse_query(&String::from_utf8_lossy(&body))?;
    if !VERIFIER_LENGTHS.contains(&code_verifier.len()) {
        return Err(Problem::bad_request("`code_verifier` must have 43 to 128 characters."));
    }
    let challenge =
        PkceCodeChallenge::from_code_verifier_sha256(&PkceCodeVerifier::new(code_verifier));
    match broker.sessions.redeem(&code, challenge.as_str()).await {
        Ok((caller, session)) => {
            Trail::note(&request, |trail| trail.caller = Some(caller));
            let expires_in = session.expires_at.as_second() - crate::time::now().as_second();
            Ok(HttpResponse::Ok().json(json!({"access_token": session.token, "token_type": "bearer", "expires_in": expires_in})))
        }
        Err(refusal) => match turn_away(&request, refused(refusal)) {
            // The clients expect OAuth's own form of an error.
            Problem { status: StatusCode::UNAUTHORIZED, .. } => {
                Ok(HttpResponse::BadRequest().json(json!({"error": "invalid_grant"})))
            }
            other => Err(other),
        },
    }
}
