//! Every error that the API answers with, as an RFC 9457 document.

use actix_web::dev::ServiceResponse;
use actix_web::http::{StatusCode, header};
use actix_web::{HttpResponse, ResponseError};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::auth::AuthError;
use crate::broker::Refusal;
use crate::release::HoldKind;

pub const STALE_ADVICE: &str = "; `?stale=allow` gives the last release";

#[derive(Debug, Clone, thiserror::Error)]
#[error("{code}: {detail}")]
pub struct Problem {
    pub status: StatusCode,
    pub code: &'static str,
    pub detail: String,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[schema(as = Problem)]
pub struct ProblemBody {
    pub r#type: String,
    pub title: String,
    pub status: u16,
    /// Stable: programs should decide by this.
    pub code: String,
    pub detail: String,
}

impl Problem {
    pub fn new(status: StatusCode, code: &'static str, detail: impl Into<String>) -> Self {
        Self { status, code, detail: detail.into() }
    }

    pub fn bad_request(detail: impl ToString) -> Self {
        Self::new(StatusCode::BAD_REQUEST, "bad_request", detail.to_string())
    }

    pub fn missing_token(detail: &str) -> Self {
        Self::new(StatusCode::UNAUTHORIZED, "missing_token", detail)
    }

    pub fn not_found() -> Self {
        Self::new(StatusCode::NOT_FOUND, "not_found", "There is no such route. See /docs.")
    }

    pub fn method_not_allowed() -> Self {
        Self::new(
            StatusCode::METHOD_NOT_ALLOWED,
            "method_not_allowed",
            "This route does not take that method.",
        )
    }

    pub fn unavailable(code: &'static str, detail: impl Into<String>) -> Self {
        Self::new(StatusCode::SERVICE_UNAVAILABLE, code, detail)
    }

    pub fn internal(error: impl std::fmt::Display) -> Self {
        tracing::error!(%error, "an answer could not be written");
        Self::new(StatusCode::INTERNAL_SERVER_ERROR, "internal", "The answer could not be written.")
    }

    /// The one that a response was made from.
    pub fn behind<B>(response: &ServiceResponse<B>) -> Option<&Self> {
        response.response().error()?.as_error()
    }

    /// Only operators learn the details of a failed check, which name buckets, keys and roles.
    pub fn of(refusal: Refusal, to_operator: bool) -> Self {
        let missing = |code, detail: &str| Self::new(StatusCode::NOT_FOUND, code, detail);
        let forbidden = |code, detail: &str| Self::new(StatusCode::FORBIDDEN, code, detail);
        let conflict = |code, detail: &str| Self::new(StatusCode::CONFLICT, code, detail);
        match refusal {
            Refusal::Unauthenticated(AuthError::Invalid(why)) => {
                Self::new(StatusCode::UNAUTHORIZED, "invalid_token", format!("Refused: {why}."))
            }
            Refusal::Unauthenticated(error) => {
                Self::unavailable("issuer_unavailable", format!("Try again later: {error}."))
            }
            Refusal::Forbidden => {
                forbidden("forbidden", "The policy does not grant this to the token.")
            }
            Refusal::Withheld(reason) => {
                forbidden("withheld", &format!("This output is withheld: {}.", reason.as_str()))
            }
            Refusal::NoSuchProducer => missing("no_such_producer", "There is no such producer."),
            Refusal::NoState => missing("no_state", "The producer has no state."),
            Refusal::NoSuchRelease => {
                missing("no_such_release", "The producer has no such release.")
            }
            Refusal::NoOutputs => missing(
                "no_such_release",
                "The producer's state has no outputs, so there is no release. Only its root module's `output` blocks are shared.",
            ),
            Refusal::NoSuchOutput => missing("no_such_output", "The release has no such output."),
            Refusal::NoSuchWithdrawal => {
                missing("no_such_withdrawal", "That output has not been withdrawn.")
            }
            Refusal::NoSuchMirror => {
                missing("no_such_mirror", "No such mirror of that consumer has left the policy.")
            }
            Refusal::CannotPurge(why) => conflict("cannot_purge", &why),
            Refusal::WhichStack => Self::bad_request(
                "The consumer `produces` several states. Say which one the plan is of, with --stack.",
            ),
            Refusal::NoSuchPreview => missing(
                "no_such_preview",
                "There is no such preview. It may have expired, or been erased with a secret.",
            ),
            Refusal::NoPreviews => forbidden(
                "previews_not_enabled",
                "The consumer takes no part in previews: it needs `previews: true`.",
            ),
            Refusal::BadPlan(why) => Self::bad_request(why),
            Refusal::NoSuchTrigger => missing("no_such_trigger", "The policy has no such trigger."),
            Refusal::NoSuchDelivery => missing("no_such_delivery", "There is no such delivery."),
            Refusal::NothingToReplay => conflict(
                "nothing_to_replay",
                "Under today's grants, that delivery announces no change.",
            ),
            Refusal::HoldChanged => conflict(
                "hold_changed",
                "That hold is over, or the state has changed since. Look at it again.",
            ),
            Refusal::NotDeparted => conflict(
                "not_departed",
                "Only a producer that has left the policy, and still has stored values, can be forgotten.",
            ),
            Refusal::NoSuchSession => missing("no_such_session", "There is no such session."),
            Refusal::NoSession(why) => forbidden("no_session", why),
            Refusal::EmptyView => {
                missing("empty_view", "The release has no output that is granted and shareable.")
            }
            Refusal::Held(reasons) => {
                let why = HoldKind::describe(&reasons);
                let advice = format!("An operator can approve it{STALE_ADVICE}.");
                conflict("held", &format!("The producer is held: {why}. {advice}"))
            }
            Refusal::MayBeBehind => conflict(
                "held",
                &format!(
                    "An apply is in progress, and the one before it may not have been released. \
                     Try again when it has ended{STALE_ADVICE}."
                ),
            ),
            Refusal::ApplyRunning => conflict(
                "apply_running",
                "An apply is in progress, and an approval would release half of it. Wait for its end.",
            ),
            Refusal::AmbiguousLocation(names) => {
                let detail = format!(
                    "Several producers are at this place. Read one by name: {}.",
                    names.join(", ")
                );
                conflict("ambiguous_location", &detail)
            }
            Refusal::IncompleteView(names) => {
                let detail = format!(
                    "Granted outputs are withheld, and a state cannot show that: {}.",
                    names.join(", ")
                );
                conflict("incomplete_view", &detail)
            }
            Refusal::Unconfirmed(doubt) if to_operator => {
                Self::unavailable(doubt.code, doubt.detail)
            }
            Refusal::Unconfirmed(doubt) if !doubt.permits_stale_reads() => Self::unavailable(
                doubt.code,
                "This server cannot vouch for any release now. Try again.",
            ),
            Refusal::Unconfirmed(doubt) => Self::unavailable(
                doubt.code,
                format!(
                    "The producer's state could not be confirmed. Operators can see why{STALE_ADVICE}."
                ),
            ),
        }
    }
}

impl ResponseError for Problem {
    fn status_code(&self) -> StatusCode {
        self.status
    }

    fn error_response(&self) -> HttpResponse {
        let mut response = HttpResponse::build(self.status);
        if self.status == StatusCode::UNAUTHORIZED {
            response.insert_header((header::WWW_AUTHENTICATE, r#"Bearer realm="outcrop""#));
        }
        if self.status == StatusCode::TOO_MANY_REQUESTS {
            response.insert_header((header::RETRY_AFTER, "1"));
        }
        response.content_type("application/problem+json").json(ProblemBody {
            r#type: "about:blank".into(),
            title: self.status.canonical_reason().unwrap_or_default().into(),
            status: self.status.as_u16(),
            code: self.code.into(),
            detail: self.detail.clone(),
        })
    }
}
