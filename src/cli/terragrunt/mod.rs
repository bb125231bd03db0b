//! Running Terragrunt, with something else in Terraform's place.

pub mod rendering;
mod required;
pub mod setup;
pub mod stand_in;
