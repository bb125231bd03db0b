//! The root of the crate that turns a state into shareable outputs. It is Outcrop's own, with no
//! stable interface.

pub mod digest;
pub mod guard;
pub mod pattern;
pub mod state;
