//! What is worth remembering about an installation. Events carry names, never values.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::ToSchema;

use super::HoldKind;

#[derive(
    Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema, strum::IntoStaticStr,
)]
#[cfg_attr(test, derive(strum::VariantArray))]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum EventKind {
    Release,
    Hold,
    HoldEnded,
    Approval,
    Withdrawal,
    Acknowledgement,
    Purge,
    MirrorFailing,
    MirrorRecovered,
    TriggerFailing,
    TriggerRecovered,
    TriggerPaused,
    TriggerResumed,
    TriggerTest,
    LeftBehind,
    Replay,
    PolicyLoaded,
    PolicyRejected,
}

impl EventKind {
    pub fn as_str(self) -> &'static str {
        self.into()
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Event {
    pub at: Timestamp,
    pub kind: EventKind,
    pub producer: Option<String>,
    /// An object whose fields depend on the kind.
    pub details: Value,
}

impl Event {
    /// With its lists of consumers as one team may see them.
    pub fn with_consumers_as(mut self, shown: impl Fn(Vec<&str>) -> Vec<String>) -> Self {
        for key in ["read_by", "mirrored_to"] {
            if let Some(Value::Array(names)) = self.details.get(key) {
                self.details[key] = shown(names.iter().filter_map(Value::as_str).collect()).into();
            }
        }
        self
    }

    /// Whose mirror or trigger it is about.
    pub fn consumer(&self) -> Option<&str> {
        self.details["consumer"].as_str()
    }

    /// Every apply holds its producer for a while, which needs nobody's attention.
    pub fn is_routine_hold(&self) -> bool {
        let mut reasons = self.details["reasons"].as_array().into_iter().flatten();
        self.kind == EventKind::Hold
            && (reasons.any(|reason| reason == HoldKind::Applying.as_str())
                || !self.details["confirm_by"].is_null())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;
    use strum::VariantArray;

    use super::*;

    #[test]
    fn a_kind_is_spelled_the_same_as_text_and_in_json() {
        for kind in EventKind::VARIANTS {
            assert_eq!(json!(kind), kind.as_str());
        }
        for kind in HoldKind::VARIANTS {
            assert_eq!(json!(kind), kind.as_str());
        }
    }
}
