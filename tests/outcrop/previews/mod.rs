//! A change that is not merged yet, in the plans of the stacks below it.

mod pull_request;
mod safety;

use serde_json::{Value, json};

/// A block that reads a producer's state, as `data.terraform_remote_state.NAME`.
fn reading(url: &str, producer: &str) -> String {
    let config: Value =
        json!({"address": format!("{url}/v1/producers/{producer}/state"), "username": "ci"});
    format!(
        "data \"terraform_remote_state\" \"{producer}\" {{\n  backend = \"http\"\n  config = {config}\n}}\n"
    )
}
