//! Writes the parts of a plan as JSON text.

use serde_json::json;

use crate::state::{Json, Kind};

/// Numbers stay as they were written.
pub fn written(json: Json) -> String {
    match json.kind() {
        Kind::Array => array(json.children().map(written)),
        Kind::Object => object(json.children().map(|member| (member.key(), written(member)))),
        Kind::String => json!(json.text()).to_string(),
        Kind::Null => "null".into(),
        Kind::Number | Kind::Bool => json.text().to_owned(),
    }
}

pub fn object<'a>(members: impl Iterator<Item = (&'a str, String)>) -> String {
    format!(
        "{{{}}}",
        Vec::from_iter(members.map(|(key, value)| format!("{}:{value}", json!(key)))).join(",")
    )
}

pub fn array(items: impl Iterator<Item = String>) -> String {
    format!("[{}]", Vec::from_iter(items).join(","))
}
