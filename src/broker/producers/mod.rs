//! Producers: their heads, the checks that move them, and the polls that ask for checks.

mod check;
mod checks;
mod examining;
mod heads;
mod known_head;
mod polling;
mod readers;
mod tracked;
mod uptake;
mod versions;

use std::sync::Arc;

pub use checks::Checks;
pub use heads::Heads;
pub use polling::Polling;
pub use readers::Unsaved;
pub use tracked::Tracked;

use crate::policy::Producer;

/// When the last listing was made, if it shows a producer's state at this version, or with `None`,
/// as absent.
pub type ListedAt = Box<dyn Fn(Option<&str>) -> Option<jiff::Timestamp> + Send + Sync>;

/// Producers' names, by the places of their states.
pub type Places = std::collections::HashMap<String, Vec<String>>;

/// A producer as one policy has it.
pub struct Enrolled {
    pub policy: Arc<Producer>,
    /// Of the active policy that it is part of.
    pub generation: u64,
    pub tracked: Arc<Tracked>,
    /// Whether discovery saw its state come into being.
    pub appeared: bool,
    /// Only a discovered producer has one.
    pub listed_at: Option<ListedAt>,
}

impl Enrolled {
    /// For a producer that discovery has yet to find. Nothing checks it.
    pub fn awaited(policy: Producer) -> Self {
        let tracked = Tracked::new(policy.name.clone(), Default::default());
        Self { policy: policy.into(), generation: 0, tracked, appeared: false, listed_at: None }
    }

    /// Whether the policy in force says the same of this producer.
    fn is_in_force(&self) -> bool {
        self.tracked.enrolled().is_some_and(|now| now.policy.digest() == self.policy.digest())
    }

    /// If not, mirrors are left as they are: they may know more than the database does, as after a
    /// restore or a loss, or the release may hold what only this policy forbids.
    pub fn has_sure_release(&self) -> bool {
        let head = self.tracked.head();
        self.tracked.has_accepted_once()
            && head.release.is_some()
            && head.was_screened_under(self.policy.digest())
    }
}
