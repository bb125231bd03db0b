//! Moving off remote state: what Terraform's and Terragrunt's files and states say about who reads whom,
//! the policy that would replace that, and the edits that point it at Outcrop and back. Pure.

mod address;
mod backends;
mod draft;
mod expression;
mod facts;
mod file;
mod functions;
mod handover;
mod hcl;
mod inputs;
mod invocation;
mod json;
mod layout;
mod locating;
#[cfg(test)]
mod location_tests;
mod names;
mod pairing;
mod place;
mod records;
mod regularity;
mod reverting;
mod rewrite;
mod stack;
mod survey;
mod terragrunt;
#[cfg(test)]
mod tests;
mod usage;
mod value;
mod verdict;

pub use draft::draft;
pub use facts::Facts;
pub use file::File;
pub use handover::{Handover, PASSWORD};
pub use inputs::{Arguments, Inputs};
pub use invocation::{Invocation, Treatment, unit_of};
pub use layout::Rewritten;
pub use pairing::Pair;
use place::Transport;
pub use place::{Backend, Place, Target};
pub use rewrite::Destination;
pub use stack::{Module, Modules, Stack};
pub use survey::{KnownState, Survey};
pub use terragrunt::{Rendered, UNIT_FILE, Unit, Units};
pub use verdict::{Block, Decision, Direction, Judge};
