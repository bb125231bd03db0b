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
mod digest;
#[cfg(test)]
mod fuzzing;
mod guard;
mod migration;
mod mirror;
mod pattern;
mod policy;
mod release;
mod source;
mod state;
mod store;
mod time;
mod traces;
mod trigger;

pub use cli::run;
