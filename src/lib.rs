//! Outcrop shares Terraform and OpenTofu outputs between stacks without sharing the state.
//!
//! This library exists for the `outcrop` binary. Its interface is the command line and HTTP.

mod address;
mod analysis;
mod api;
mod auth;
mod broker;
mod cli;
mod connect;
mod console;
mod fetch;
#[cfg(test)]
mod fuzzing;
mod line_diff;
mod migration;
mod mirror;
mod offline;
mod policy;
mod policy_folder;
mod release;
#[cfg(test)]
mod sample;
mod source;
mod store;
mod time;
mod traces;
mod trigger;

pub use cli::run;
use outcrop_screening::{digest, guard, pattern, state};
