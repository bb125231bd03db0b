//! A screened state, for tests.

use crate::guard::{Findings, Rules, Screened, screen};

/// Screens a state with the given string outputs; `!` flags a name.
pub fn sample(lineage: &str, serial: u64, outputs: &[(&str, &str)]) -> Screened {
    let entry = |(name, value): &(&str, &str)| {
        let sensitive = name.starts_with('!');
        let entry = serde_json::json!({"value": value, "type": "string", "sensitive": sensitive});
        (name.trim_start_matches('!').to_owned(), entry)
    };
    let outputs: serde_json::Map<_, _> = outputs.iter().map(entry).collect();
    let state =
        serde_json::json!({"version": 4, "lineage": lineage, "serial": serial, "outputs": outputs});
    screen(state.to_string().as_bytes(), u64::MAX, &Rules::default(), &Findings::default()).unwrap()
}
