//! A view in the shapes that Terraform reads, for routes and mirrors alike.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use utoipa::ToSchema;

use super::{Producer, View};
use crate::guard::Shareable;
use crate::release::Head;

#[derive(Serialize, Deserialize, ToSchema)]
pub struct Output<'a> {
    #[serde(borrow)]
    #[schema(value_type = serde_json::Value)]
    pub value: &'a RawValue,
    #[serde(borrow)]
    #[schema(value_type = serde_json::Value)]
    pub r#type: &'a RawValue,
    /// A message, if the output is on its way out.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub deprecated: Option<String>,
}

impl<'a> From<&'a Shareable> for Output<'a> {
    fn from(output: &'a Shareable) -> Self {
        Self { value: output.value(), r#type: output.ty(), deprecated: None }
    }
}

impl Output<'_> {
    pub fn with_notice(self, message: Option<&str>) -> Self {
        Self { deprecated: message.map(str::to_owned), ..self }
    }
}

/// A Terraform state of format 4, with no resources.
#[derive(Serialize, ToSchema)]
pub struct State<'a> {
    pub version: u8,
    /// The release's number.
    pub serial: u64,
    pub lineage: String,
    pub outputs: BTreeMap<&'a str, Output<'a>>,
    pub resources: Vec<serde_json::Value>,
}

impl<'a> State<'a> {
    pub fn of(view: &View<'a>, producer: &Producer, head: &Head, release: u64) -> Self {
        let mut deprecated = producer.deprecated_among(view.names(), &head.record.findings);
        let entry = |(&name, &output): (&&'a str, &&'a Shareable)| {
            (name, Output::from(output).with_notice(deprecated.remove(name)))
        };
        Self {
            version: 4,
            serial: release,
            lineage: format!("outcrop-{}", producer.name),
            outputs: view.shared.iter().map(entry).collect(),
            resources: Vec::new(),
        }
    }
}
