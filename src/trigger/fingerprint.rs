//! Tells whether a trigger has been edited or resumed since its endpoint made it wait. Pure.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

/// Version 0.1.0 stored digests without this, of a text that cannot be made again.
const FORM: &str = "v2:";

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Fingerprint(String);

impl Fingerprint {
    pub fn new(trigger_digest: &str, resumed_at: Option<Timestamp>) -> Self {
        let resumed_at = resumed_at.map_or(0, Timestamp::as_nanosecond);
        Self(format!("{FORM}{}", crate::digest::of(format!("{trigger_digest} {resumed_at}"))))
    }

    /// Takes a fingerprint of the older form to mean the trigger as it is now, so that an upgrade
    /// ends no wait. Returns whether it was of that form.
    pub(super) fn upgrade(&mut self, current: &Self) -> bool {
        let is_old = !self.0.starts_with(FORM);
        if is_old {
            self.clone_from(current);
        }
        is_old
    }
}
