//! Turns a JWT into a caller, and signs JWTs for teams that have no issuer.

mod jwks;
mod keys;
pub mod oidc;
mod rehearsal;
mod session_key;
pub mod signing;
mod verifier;

pub use jwks::fetch as fetch_keys;
pub use rehearsal::{PreviewId, Rehearsal};
pub use session_key::{SessionKind, is_session_token, new_session_token, session_id};
pub use verifier::{Caller, Proof, Verifier};

#[derive(Debug, Clone, PartialEq, thiserror::Error)]
pub enum AuthError {
    /// The reason goes to whoever sent the token, so it repeats nothing of the policy.
    #[error("{0}")]
    Invalid(String),
    #[error("the keys of the token's issuer cannot be fetched")]
    IssuerUnavailable,
}

/// 256 random bits, as text that is safe in a URL or a cookie.
pub fn random_key() -> String {
    oauth2::CsrfToken::new_random_len(32).into_secret()
}

fn invalid(reason: impl Into<String>) -> AuthError {
    AuthError::Invalid(reason.into())
}
