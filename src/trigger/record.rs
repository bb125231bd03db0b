//! What is on record of a delivery, and shown to operators.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use strum::IntoStaticStr;
use utoipa::ToSchema;

use super::Message;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema, IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum DeliveryState {
    Pending,
    Delivered,
    Failed,
    Skipped,
}

impl DeliveryState {
    pub fn as_str(self) -> &'static str {
        self.into()
    }
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct DeliveryRecord {
    #[serde(flatten)]
    pub message: Message,
    pub state: DeliveryState,
    /// Why it is in that state.
    pub reason: String,
    pub attempt_count: u64,
}

/// Written before the call, so that one which a crash cut short is on record too.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[schema(as = DeliveryAttempt)]
pub struct Attempt {
    pub at: Timestamp,
    /// Null while it is in flight, or if the server stopped meanwhile.
    pub result: Option<AttemptResult>,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct AttemptResult {
    pub succeeded: bool,
    pub milliseconds: u64,
    pub detail: String,
}
