//! Running Terragrunt, with something else in Terraform's place.

pub mod rendering;
pub mod session;
pub mod stand_in;
