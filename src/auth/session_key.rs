//! The secrets that stand for sessions, and the names under which they are stored.

use crate::digest;

/// Tells a session from a JWT, and lets secret scanners find one.
pub(super) const PREFIX: &str = "outcrop_session_";

/// Each kind has digests of its own, so that no key can stand in for one of another kind.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum SessionKind {
    Console,
    /// A link that signs in to the console.
    Link,
    /// It is sent in place of a JWT.
    Token,
    /// What a login hands to the command line, to be traded for a token.
    Code,
}

impl SessionKind {
    fn prefix(self) -> &'static str {
        match self {
            Self::Console => "",
            Self::Link => "link:",
            Self::Token => "token:",
            Self::Code => "code:",
        }
    }

    pub fn digest(self, key: &str) -> String {
        format!("{}{}", self.prefix(), digest::of(key))
    }

    pub fn of(digest: &str) -> Self {
        let mut prefixed = [Self::Link, Self::Token, Self::Code].into_iter();
        prefixed.find(|kind| digest.starts_with(kind.prefix())).unwrap_or(Self::Console)
    }
}

pub fn new_session_token() -> String {
    format!("{PREFIX}{}", super::random_key())
}

pub fn is_session_token(token: &str) -> bool {
    token.starts_with(PREFIX)
}

/// Names a session in lists and logs.
pub fn session_id(digest: &str) -> &str {
    digest.get(digest.len().saturating_sub(16)..).unwrap_or_default()
}
