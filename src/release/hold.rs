//! Why a state that was read is not released.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Changes, Lock};

#[derive(
    Debug,
    Clone,
    Copy,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    ToSchema,
    strum::IntoStaticStr,
)]
#[cfg_attr(test, derive(strum::VariantArray))]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum HoldKind {
    Applying,
    StaleLock,
    Missing,
    Emptied,
    Lineage,
    Rollback,
    Tainted,
    Breaking,
    Interrupted,
    Unconfirmed,
    BreakingTypes,
}

impl HoldKind {
    pub const DEFAULT: [Self; 4] = [Self::Emptied, Self::Missing, Self::Lineage, Self::Rollback];
    /// What a producer's `holds` may list. Locks always hold.
    pub const OPTIONAL: [Self; 8] = [
        Self::Emptied,
        Self::Missing,
        Self::Lineage,
        Self::Rollback,
        Self::Tainted,
        Self::Breaking,
        Self::BreakingTypes,
        Self::Unconfirmed,
    ];

    pub fn as_str(self) -> &'static str {
        self.into()
    }

    pub fn describe(reasons: &[Self]) -> String {
        let described =
            reasons.iter().map(|kind| format!("{} ({})", kind.meaning(), kind.as_str()));
        described.collect::<Vec<_>>().join("; ")
    }

    pub fn remedy(self) -> &'static str {
        match self {
            Self::Applying => "Wait for the apply to end.",
            Self::StaleLock => "If its job is dead, run `terraform force-unlock` and apply again.",
            Self::Interrupted | Self::Tainted => {
                "Apply the stack again, or approve if its outputs are right as they are."
            }
            Self::Unconfirmed => {
                "Run the stack's pipeline again, or approve if its apply ended well."
            }
            Self::Missing => {
                "Restore the state or correct `source`, or approve if the stack was deleted."
            }
            Self::Emptied => {
                "Restore the outputs, or approve if the stack was destroyed on purpose."
            }
            Self::Lineage => {
                "Check that `source` names the right state, and approve if the stack was rebuilt."
            }
            Self::Rollback => {
                "Restore the newer state, or approve if the older one was put back on purpose."
            }
            Self::Breaking | Self::BreakingTypes => {
                "Put the output back as it was, or approve once its consumers have moved."
            }
        }
    }

    pub fn meaning(self) -> &'static str {
        match self {
            Self::Applying => "an apply is in progress",
            Self::StaleLock => "the state changed under a lock that is over 6 hours old",
            Self::Interrupted => {
                "an apply lost its lock without a last write, as a killed one does"
            }
            Self::Unconfirmed => "the stack's pipeline has not confirmed this state with `refresh`",
            Self::Missing => "the state is gone",
            Self::Emptied => "the state has lost all of its outputs",
            Self::Lineage => "this is a different state from the one that was released",
            Self::Rollback => "the state is older than the one that was released",
            Self::Tainted => "a failed apply left tainted resources",
            Self::BreakingTypes => {
                "an output that is granted by name was removed, or lost an attribute, or changed a type within it"
            }
            Self::Breaking => {
                "an output that is granted by name was removed or changed its kind of type"
            }
        }
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Hold {
    /// Changes whenever the held state or the reasons do.
    pub id: String,
    pub reasons: Vec<HoldKind>,
    pub since: Timestamp,
    /// Until then, a state that only waits for its pipeline's `refresh` counts as an apply in progress.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub confirm_by: Option<Timestamp>,
    /// The serial of the held state.
    pub serial: Option<u64>,
    pub lock: Option<Lock>,
    /// What an approval would change. The held values themselves are never stored.
    pub changes: Changes,
}

impl Hold {
    /// During an ordinary apply the last release is still the right answer.
    pub fn blocks_reads(&self) -> bool {
        self.reasons != [HoldKind::Applying] && self.confirm_by.is_none()
    }

    pub fn is_applying(&self) -> bool {
        self.reasons.contains(&HoldKind::Applying)
    }
}
