//! Whether a valid policy says what its author means: warnings, and the policy's own tests.

pub mod breadth;
mod cases;
pub mod mirrors;
pub mod overlaps;
pub mod triggers;

pub use cases::CaseResult;
