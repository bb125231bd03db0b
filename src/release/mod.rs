//! Releases, their differences, and the gate that decides when there is a new one. Pure.

mod applied;
mod applying;
mod changes;
mod comparison;
mod ephemeral;
mod event;
pub mod gate;
mod head;
mod hold;
mod holding;
mod lock;
pub mod preview;
mod readers;
#[cfg(test)]
mod tests;
mod types;
mod withdrawing;

use jiff::Timestamp;

pub use applied::{Applied, Uptake};
pub use changes::Changes;
pub use event::{Event, EventKind};
pub use head::{Candidate, Change, Head, Origin, Publication, Standing, Withdrawal};
pub use hold::{Hold, HoldKind};
pub use lock::Lock;
pub use readers::{Exposure, LastRead};
pub use types::breakage;
pub use withdrawing::Secrets;

use crate::guard::Outputs;

/// The numbered, shareable outputs of a producer.
#[derive(Debug, Clone, PartialEq)]
pub struct Release {
    pub number: u64,
    pub published_at: Timestamp,
    pub outputs: Outputs,
}
