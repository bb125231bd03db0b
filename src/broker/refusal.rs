//! Why the broker gives no answer.

use super::tasks::Panicked;
use crate::auth::AuthError;
use crate::guard::Reason;
use crate::release::HoldKind;
use crate::source::SourceError;
use crate::state::StateError;
use crate::store::StoreError;

#[derive(Debug, Clone)]
pub enum Refusal {
    Unauthenticated(AuthError),
    /// Alike whether or not the name exists.
    Forbidden,
    Withheld(Reason),
    NoSuchProducer,
    NoState,
    NoSuchRelease,
    /// The state has never had any.
    NoOutputs,
    NoSuchOutput,
    NoSuchWithdrawal,
    NoSuchMirror,
    NoSuchSession,
    /// Why the token cannot be traded for one.
    NoSession(&'static str),
    CannotPurge(String),
    /// The producer is in the policy, or has no stored values.
    NotDeparted,
    /// The caller `produces` several, and has named none.
    WhichStack,
    NoSuchPreview,
    /// No consumer of the caller has opted in.
    NoPreviews,
    /// Why a plan's outputs cannot be taken.
    BadPlan(String),
    NoSuchTrigger,
    NoSuchDelivery,
    /// Under today's grants, the delivery announces no change.
    NothingToReplay,
    EmptyView,
    /// The caller is granted several producers at the place that it named.
    AmbiguousLocation(Vec<String>),
    /// An approval names a hold that is not the current one.
    HoldChanged,
    Held(Vec<HoldKind>),
    /// An apply is running, and an earlier one may have finished without being released.
    MayBeBehind,
    /// An approval would release half of an apply.
    ApplyRunning,
    /// The granted outputs that the view lacks.
    IncompleteView(Vec<String>),
    Unconfirmed(Doubt),
}

impl Refusal {
    pub fn session_ended() -> Self {
        AuthError::Invalid("the session has ended".into()).into()
    }
}

/// Why a producer could not be confirmed. Consumers get the code, and operators the detail.
#[derive(Debug, Clone, PartialEq)]
pub struct Doubt {
    pub code: &'static str,
    pub detail: String,
}

const DATABASE: &str = "database_unavailable";
const WITHDRAWN: &str = "withdrawn_meanwhile";
const SUPERSEDED: &str = "policy_superseded";

impl Doubt {
    pub fn timeout() -> Self {
        Self { code: "check_timeout", detail: "the source did not answer in time".into() }
    }

    pub fn unsettled() -> Self {
        Self {
            code: "source_unsettled",
            detail: "the state changed every time that it was read".into(),
        }
    }

    pub fn overdue(longest: std::time::Duration) -> Self {
        let detail =
            format!("no check of the source has ended for over {} seconds", longest.as_secs());
        Self { code: "check_overdue", detail }
    }

    pub fn departed() -> Self {
        Self { code: "source_unavailable", detail: "the producer has left the policy".into() }
    }

    pub fn withdrawn_meanwhile() -> Self {
        Self {
            code: WITHDRAWN,
            detail: "an output was withdrawn during the read: try again".into(),
        }
    }

    /// Without the database, memory may have missed a withdrawal.
    pub fn permits_stale_reads(&self) -> bool {
        ![DATABASE, SUPERSEDED, WITHDRAWN].contains(&self.code)
    }
}

impl From<Panicked> for Doubt {
    fn from(panicked: Panicked) -> Self {
        Self { code: "check_crashed", detail: panicked.to_string() }
    }
}

impl From<StateError> for Doubt {
    fn from(error: StateError) -> Self {
        Self { code: error.code(), detail: error.to_string() }
    }
}

impl From<SourceError> for Doubt {
    fn from(error: SourceError) -> Self {
        Self { code: error.code(), detail: error.to_string() }
    }
}

impl From<StoreError> for Doubt {
    fn from(error: StoreError) -> Self {
        let code = if matches!(error, StoreError::Superseded) { SUPERSEDED } else { DATABASE };
        Self { code, detail: error.to_string() }
    }
}

impl From<StoreError> for Refusal {
    fn from(error: StoreError) -> Self {
        tracing::error!(%error, "a request could not use the database");
        Self::Unconfirmed(error.into())
    }
}

impl From<AuthError> for Refusal {
    fn from(error: AuthError) -> Self {
        Self::Unauthenticated(error)
    }
}
