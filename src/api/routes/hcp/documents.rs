//! The JSON:API documents. Values stay raw text, since `json!` would round their numbers.

use serde::Serialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::BASE;
use crate::broker::Reading;
use crate::guard::Shareable;
use crate::policy::View;

/// Clients check these, and the same output has one or the other by where it appears.
const IN_WORKSPACE: &str = "workspace-outputs";
const IN_STATE_VERSION: &str = "state-version-outputs";

#[derive(Serialize)]
pub struct Document<'a, Data> {
    data: Data,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    included: Vec<Output<'a>>,
    #[serde(skip_serializing_if = "Value::is_null")]
    meta: Value,
}

impl<Data> Document<'_, Data> {
    fn of(data: Data) -> Self {
        Self { data, included: Vec::new(), meta: Value::Null }
    }
}

#[derive(Serialize)]
pub struct Output<'a> {
    r#type: &'static str,
    id: String,
    attributes: Attributes<'a>,
}

#[derive(Serialize)]
#[serde(rename_all = "kebab-case")]
struct Attributes<'a> {
    name: &'a str,
    sensitive: bool,
    value: &'a RawValue,
    #[serde(skip_serializing_if = "Option::is_none")]
    r#type: Option<&'static str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    output_type: Option<&'static str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    detailed_type: Option<&'a RawValue>,
}

impl<'a> Output<'a> {
    fn new(r#type: &'static str, producer: &str, name: &'a str, output: &'a Shareable) -> Self {
        let (value, kind) = (output.value(), json_kind(output.value().get()));
        let attributes = Attributes {
            name,
            sensitive: false,
            value,
            r#type: (r#type == IN_STATE_VERSION).then_some(kind),
            output_type: (r#type == IN_WORKSPACE).then_some(kind),
            // `terraform output` rounds these values, but downloads the state if a type is missing.
            detailed_type: survives_floats(value.get()).then(|| output.ty()),
        };
        // Clients allow fewer characters in an id than an output's name can have.
        Self { r#type, id: format!("wsout-{producer}.{}", hex::encode(name)), attributes }
    }

    fn all(r#type: &'static str, producer: &str, view: &View<'a>) -> Vec<Self> {
        view.shared.iter().map(|(name, output)| Self::new(r#type, producer, name, output)).collect()
    }
}

pub fn entitlements(organization: &str) -> Document<'static, Value> {
    let attributes = json!({"operations": false, "state-storage": true});
    Document::of(json!({"type": "entitlement-sets", "id": organization, "attributes": attributes}))
}

pub fn workspace<'a>(
    organization: &str,
    producer: &str,
    outputs: Option<&View<'a>>,
) -> Document<'a, Value> {
    let included = outputs.map(|view| Output::all(IN_WORKSPACE, producer, view));
    let mut relationships =
        json!({"organization": {"data": {"type": "organizations", "id": organization}}});
    if let Some(outputs) = &included {
        let links = outputs.iter().map(|output| json!({"type": output.r#type, "id": output.id}));
        relationships["outputs"] = json!({"data": links.collect::<Value>()});
    }
    let data = json!({
        "type": "workspaces",
        "id": format!("ws-{producer}"),
        // Terraform refuses a workspace of any other version than its own or `latest`.
        "attributes": {"name": producer, "execution-mode": "local", "terraform-version": "latest"},
        "relationships": relationships,
    });
    Document { included: included.unwrap_or_default(), ..Document::of(data) }
}

pub fn state_version(reading: &Reading) -> Document<'static, Value> {
    let producer = reading.producer();
    Document::of(json!({
        "type": "state-versions",
        "id": format!("sv-{producer}.{}", reading.number),
        "attributes": {
            "serial": reading.number,
            "status": "finalized",
            // With no host, so that no forged header can send the token elsewhere.
            "hosted-state-download-url": format!("{BASE}workspaces/ws-{producer}/state"),
        },
    }))
}

pub fn all_outputs<'a>(producer: &str, view: &View<'a>) -> Document<'a, Vec<Output<'a>>> {
    let meta = json!({"pagination": {
        "current-page": 1,
        "prev-page": null,
        "next-page": null,
        "total-pages": 1,
        "total-count": view.shared.len(),
    }});
    Document { meta, ..Document::of(Output::all(IN_STATE_VERSION, producer, view)) }
}

pub fn one_output<'a>(
    producer: &str,
    name: &'a str,
    output: &'a Shareable,
) -> Document<'a, Output<'a>> {
    Document::of(Output::new(IN_STATE_VERSION, producer, name, output))
}

fn json_kind(json: &str) -> &'static str {
    match json.bytes().next() {
        Some(b'"') => "string",
        Some(b'[') => "array",
        Some(b'{') => "object",
        Some(b't' | b'f') => "boolean",
        Some(b'n') => "null",
        _ => "number",
    }
}

/// Whether a client that parses this JSON into floats would print the same numbers.
fn survives_floats(json: &str) -> bool {
    // With the escapes gone, every second piece between quotes is a string.
    let unescaped = json.replace(r"\\", "").replace(r#"\""#, "");
    let outside_strings = unescaped.split('"').step_by(2);
    let words = outside_strings.flat_map(|text| text.split([',', ':', '[', ']', '{', '}']));
    !words
        .map(str::trim)
        .any(|word| word.parse::<f64>().is_ok_and(|float| float.to_string() != word))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_that_a_float_would_change_are_found_outside_strings_only() {
        for json in ["0.1", "[-3,true,null,9007199254740992]", r#"{"a\"":"x,9007199254740993,"}"#] {
            assert!(survives_floats(json), "{json}");
        }
        for json in ["9007199254740993", "[1, 1e-400]", r#"{"a\\":[1,0.12345678901234567890]}"#] {
            assert!(!survives_floats(json), "{json}");
        }
    }
}
