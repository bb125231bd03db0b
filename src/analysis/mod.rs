//! What follows from a policy: how it differs from another, who feeds whom, what a plan would do to
//! consumers, and what AWS must allow. Pure.

pub mod breakage;
pub mod comparison;
pub mod graph;
pub mod iam;
pub mod impact;
pub mod uptake;
pub mod wave;
