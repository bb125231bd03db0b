//! What a producer's plan does to its outputs, in terms that cannot hold a secret.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use strum::{Display, EnumString};
use utoipa::ToSchema;

use super::{Plan, is_true};
use crate::state::{Json, Kind};

/// This leaves the machine, so it has no room for text.
#[derive(Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct PlannedOutput {
    pub action: Action,
    #[serde(default)]
    pub sensitive: bool,
    /// The kinds of type that it may have afterwards. Empty if that is unknown, or it is sensitive.
    #[serde(default)]
    pub kinds: Vec<TypeKind>,
    /// Whether the value, or a part of it, is.
    #[serde(default)]
    pub known_after_apply: bool,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "kebab-case")]
#[schema(as = PlannedAction)]
pub enum Action {
    Create,
    Update,
    /// Also for an output that becomes null, since states leave those out.
    Delete,
    #[default]
    NoOp,
}

/// The first word of a type. The rest can hold object keys, which are values.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, ToSchema, Display, EnumString)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum TypeKind {
    String,
    Number,
    Bool,
    List,
    Set,
    Tuple,
    Map,
    Object,
}

impl TypeKind {
    pub fn named(word: &str) -> Option<Self> {
        word.parse().ok()
    }
}

impl Plan {
    /// Every output that the stack has before or after the plan.
    pub fn outputs(&self) -> BTreeMap<String, PlannedOutput> {
        let planned = self.by_key(&["planned_values", "outputs"]);
        let declared = self.by_key(&["configuration", "root_module", "outputs"]);
        // A plan with `-target` lists no change for the outputs that it leaves alone.
        let untouched = self.members(&["prior_state", "values", "outputs"]).map(|output| {
            let sensitive = output.get("sensitive").is_some_and(has_true);
            (output.key().to_owned(), PlannedOutput { sensitive, ..PlannedOutput::default() })
        });
        let changed = self.members(&["output_changes"]).map(|change| {
            let name = change.key();
            let (planned, declared) = (planned.get(name).copied(), declared.get(name).copied());
            (name.to_owned(), summarize(change, planned, declared))
        });
        untouched.chain(changed).collect()
    }
}

fn summarize(change: Json, planned: Option<Json>, declared: Option<Json>) -> PlannedOutput {
    let known_after_apply = change.get("after_unknown").is_some_and(has_true);
    let after = change.get("after").map_or(Kind::Null, Json::kind);
    if after == Kind::Null && !known_after_apply {
        return PlannedOutput { action: Action::Delete, ..PlannedOutput::default() };
    }
    let action = match change.get("actions").and_then(|all| all.children().last()).map(Json::text) {
        Some("no-op") => Action::NoOp,
        Some("create") => Action::Create,
        _ => Action::Update,
    };
    // A plan also masks an output that only was sensitive. The configuration tells the two apart.
    let masked = change.get("after_sensitive").is_some_and(has_true);
    let sensitive = declared.map_or(masked, |output| output.get("sensitive").is_some_and(is_true));
    let ty = planned.and_then(|planned| planned.get("type"));
    let kind = ty.and_then(|ty| TypeKind::named(ty.children().next().unwrap_or(ty).text()));
    // An old plan gives no type, nor does a new one for a partly unknown value. Both show its shape.
    let kinds = match (kind, after) {
        _ if sensitive || masked => Vec::new(),
        (Some(kind), _) => vec![kind],
        (None, Kind::Array) => vec![TypeKind::List, TypeKind::Set, TypeKind::Tuple],
        (None, Kind::Object) => vec![TypeKind::Map, TypeKind::Object],
        (None, Kind::String) => vec![TypeKind::String],
        (None, Kind::Number) => vec![TypeKind::Number],
        (None, Kind::Bool) => vec![TypeKind::Bool],
        (None, Kind::Null) => Vec::new(),
    };
    PlannedOutput { action, sensitive, kinds, known_after_apply }
}

pub(super) fn has_true(marks: Json) -> bool {
    is_true(marks) || marks.children().any(has_true)
}
