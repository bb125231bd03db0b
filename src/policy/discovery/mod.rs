//! Turns listings of states into the producers that a policy's families stand for.

mod members;
mod roster;

pub use members::Scope;
pub use roster::{Binding, FamilyListing, Occupancy, Roster, Unshared};
