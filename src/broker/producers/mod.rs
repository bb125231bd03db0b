//! Producers: their heads, the checks that move them, and the polls that ask for checks.

mod check;
mod checks;
mod heads;
mod polling;
mod tracked;

use std::sync::Arc;

pub use checks::Checks;
pub use heads::Heads;
pub use polling::Polling;
pub use tracked::Tracked;

use crate::policy::Producer;

/// Whether the last listing shows a producer's state at this version, or with `None`, as absent.
pub type IsListedAt = Box<dyn Fn(Option<&str>) -> bool + Send + Sync>;

/// A producer as one policy has it.
pub struct Enrolled {
    pub policy: Arc<Producer>,
    /// Of the active policy that it is part of.
    pub generation: u64,
    pub tracked: Arc<Tracked>,
    /// Whether discovery saw its state come into being.
    pub appeared: bool,
    /// Only a discovered producer has one.
    pub is_listed_at: Option<IsListedAt>,
}
