//! What is under `deploy/`, and the crate's package, each with its real tool.

mod alert_rules;
mod aws_module;
mod chart;
mod package;
