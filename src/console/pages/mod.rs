//! One file for each page, or for a large part of one.

pub mod actions;
pub mod consumer;
pub mod delivery;
pub mod events;
pub mod explain;
pub mod lists;
mod notices;
pub mod overview;
pub mod producer;
mod rollout;
pub mod search;
mod snippets;
mod timeline;

use serde::de::DeserializeOwned;

use crate::api::Problem;
use crate::policy::{ALERTS, is_name};

/// A filter's field, which is empty when it is not in use.
fn name_filter(text: &str) -> Result<Option<String>, Problem> {
    match text.trim() {
        "" => Ok(None),
        name if is_name(name) || name == ALERTS => Ok(Some(name.to_owned())),
        _ => Err(Problem::bad_request("A filter takes one whole name, with no pattern.")),
    }
}

fn choice_filter<T: DeserializeOwned>(text: &str) -> Result<Option<T>, Problem> {
    let chosen = (!text.is_empty()).then(|| serde_json::from_value(text.into()));
    chosen.transpose().map_err(Problem::bad_request)
}

/// The names of an enum's variants, as the API spells them.
fn choices<T: utoipa::PartialSchema>() -> Vec<String> {
    let mut schema = serde_json::to_value(T::schema()).unwrap_or_default();
    serde_json::from_value(schema["enum"].take()).unwrap_or_default()
}
