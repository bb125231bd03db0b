//! Authenticates in an extractor, so that no page is drawn for anyone but an operator.

use std::ops::Deref;

use actix_web::dev::Payload;
use actix_web::http::{StatusCode, header};
use actix_web::{FromRequest, HttpMessage, HttpRequest, web};
use futures::future::LocalBoxFuture;
use maud::{Markup, html};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use tokio::time::Instant;

use crate::api::{Call, Problem, Rates, Shared, Trail, parse_query, read_body, token};
use crate::auth::Caller;
use crate::digest;

/// The prefix keeps other hosts of the domain from planting it.
pub const SESSION_COOKIE: &str = "__Host-outcrop-session";
pub const SIGNED_OUT: &str = "signed_out";
const MAX_FORM_BYTES: usize = 64 * 1024;

/// A request of an operator's.
pub struct Visit {
    call: Call,
    pub visitor: Visitor,
}

/// What every page's frame needs, also a failure's.
#[derive(Clone)]
pub struct Visitor {
    pub name: String,
    /// `None` for a Bearer header.
    pub session_key: Option<String>,
    pub form_token: FormToken,
}

/// Shows that a form came from one of our pages: it derives from a secret that no other site has.
#[derive(Clone)]
pub struct FormToken(String);

impl FormToken {
    pub fn of(secret: &str) -> Self {
        Self(digest::of(format!("form:{secret}")))
    }

    pub fn field(&self) -> Markup {
        html! { input type="hidden" name="csrf" value=(self.0); }
    }

    /// The form's fields, if it has this token.
    pub async fn form<T: DeserializeOwned>(
        &self,
        request: &HttpRequest,
        payload: web::Payload,
    ) -> Result<T, Problem> {
        #[derive(Deserialize)]
        struct Token {
            csrf: String,
        }
        let bytes = read_body(payload, MAX_FORM_BYTES).await?;
        let text = String::from_utf8_lossy(&bytes);
        // Digests are compared, so the time taken tells nothing of the token.
        let has_token = parse_query::<Token>(&text)
            .is_ok_and(|sent| digest::of(&sent.csrf) == digest::of(&self.0));
        let site = request.headers().get("sec-fetch-site");
        if !has_token || site.is_some_and(|site| site != "same-origin") {
            let detail = "This form is out of date, or came from another site. Nothing was done. \
                Load its page again.";
            return Err(Problem::new(StatusCode::FORBIDDEN, "forged_form", detail));
        }
        parse_query(&text)
    }
}

impl Visit {
    pub async fn form<T: DeserializeOwned>(&self, payload: web::Payload) -> Result<T, Problem> {
        self.visitor.form_token.form(&self.request, payload).await
    }
}

impl Deref for Visit {
    type Target = Call;

    fn deref(&self) -> &Call {
        &self.call
    }
}

impl FromRequest for Visit {
    type Error = Problem;
    type Future = LocalBoxFuture<'static, Result<Self, Problem>>;

    fn from_request(request: &HttpRequest, _: &mut Payload) -> Self::Future {
        let request = request.clone();
        Box::pin(async move {
            let visit =
                admit(request.clone()).await.map_err(|problem| turn_away(&request, problem))?;
            rates(&request)?.admit(&visit.session.caller).map(|()| visit)
        })
    }
}

fn rates(request: &HttpRequest) -> Result<&web::Data<Rates>, Problem> {
    request.app_data().ok_or_else(|| Problem::internal("no rate limits"))
}

/// Counts a refusal against the address, as the API does.
pub fn turn_away(request: &HttpRequest, problem: Problem) -> Problem {
    rates(request).map_or_else(|failure| failure, |rates| rates.refuse(request, problem))
}

async fn admit(request: HttpRequest) -> Result<Visit, Problem> {
    let signed_out = || {
        let detail = "You are not signed in, or your session has ended. Nothing was done.";
        Problem::new(StatusCode::UNAUTHORIZED, SIGNED_OUT, detail)
    };
    let broker = request.app_data::<Shared>().cloned();
    let broker = broker.ok_or_else(|| Problem::internal("no broker"))?;
    let bearer = request.headers().contains_key(header::AUTHORIZATION).then(|| token(&request));
    let (session, secret, session_key) = match bearer.and_then(Result::ok) {
        Some(token) => {
            let session = broker.config.authenticate(token.trim()).await;
            (session.map_err(|refusal| Problem::of(refusal, false))?, token.into_owned(), None)
        }
        None => {
            let key = request.cookie(SESSION_COOKIE).ok_or_else(signed_out)?.value().to_owned();
            let session = broker.sessions.resume(&key).await.map_err(|refusal| {
                Some(Problem::of(refusal, false))
                    .filter(|problem| problem.status != StatusCode::UNAUTHORIZED)
                    .unwrap_or_else(signed_out)
            })?;
            (session, key.clone(), Some(key))
        }
    };
    Trail::note(&request, |trail| trail.caller = Some(session.caller.clone()));
    if !session.is_operator() {
        return Err(not_an_operator(&session.caller));
    }
    let name = name_of(&session.caller).to_owned();
    let visitor = Visitor { name, session_key, form_token: FormToken::of(&secret) };
    request.extensions_mut().insert(visitor.clone());
    Ok(Visit {
        call: Call { rehearsal: None, broker, session, request, arrival: Instant::now() },
        visitor,
    })
}

fn name_of(caller: &Caller) -> &str {
    let claim = |name| caller.principal.claims.get(name)?.as_str();
    ["email", "preferred_username", "sub"].into_iter().find_map(claim).unwrap_or(caller.issuer())
}

pub fn not_an_operator(caller: &Caller) -> Problem {
    not_matched("The console is for operators", caller)
}

pub fn not_matched(rule: &str, caller: &Caller) -> Problem {
    let claims = Vec::from_iter(caller.principal.claims.keys().map(String::as_str)).join(", ");
    let detail = format!(
        "{rule}, and {} matches none in the policy. The token has these \
         claims: {claims}.",
        name_of(caller)
    );
    Problem::new(StatusCode::FORBIDDEN, "forbidden", detail)
}
