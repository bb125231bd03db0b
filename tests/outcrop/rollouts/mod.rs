//! Which stacks have applied a change, and the order in which they are triggered.

mod evidence;
mod waves;

use serde_json::Value;

use crate::support::{Server, eventually_some};

/// The rollout of `network`, once each of these consumers is in its state.
async fn wait_for(server: &Server<'_>, states: &[(&str, &str)]) -> Value {
    eventually_some(&format!("the rollout has {states:?}"), async || {
        let rollout = server.client("platform").get("/v1/producers/network/rollout").await.ok();
        states
            .iter()
            .all(|(name, state)| stack(&rollout, name)["state"] == *state)
            .then_some(rollout)
    })
    .await
}

fn stack<'a>(rollout: &'a Value, consumer: &str) -> &'a Value {
    rollout["stacks"]
        .as_array()
        .unwrap()
        .iter()
        .find(|it| it["consumer"] == consumer)
        .unwrap_or(&Value::Null)
}
