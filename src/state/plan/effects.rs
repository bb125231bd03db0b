//! What a plan would do to its own stack, and whether it may be applied at all.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Plan, at, is_true};
use crate::state::{Json, Kind};

/// The output that a view gains when a preview or a placeholder has gone into it.
pub const PREVIEW_MARK: &str = "outcrop_preview";

/// Of resources.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(as = PlanCounts)]
pub struct Counts {
    pub create: u32,
    pub change: u32,
    pub replace: u32,
    pub destroy: u32,
}

impl Plan {
    /// Whether it covers the whole stack, and an apply would change nothing.
    pub fn changes_nothing(&self) -> bool {
        let acts = |change: Json| {
            change.get("actions").is_none_or(|all| !all.children().map(Json::text).eq(["no-op"]))
        };
        let mut resources = self.members(&["resource_changes"]).peekable();
        let had_resources = self
            .prior_resources()
            .any(|it| it.get("mode").is_some_and(|mode| mode.text() == "managed"));
        // A plan with `-refresh-only` lists no resource, and one with `-target` is not `complete`.
        (resources.peek().is_some() || !had_resources)
            && self.at(&["complete"]).is_none_or(is_true)
            && !resources.any(|resource| resource.get("change").is_none_or(acts))
            && !self.members(&["output_changes"]).any(acts)
    }

    pub fn counts(&self) -> Counts {
        let mut counts = Counts::default();
        for actions in
            self.members(&["resource_changes"]).filter_map(|it| at(it, &["change", "actions"]))
        {
            match Vec::from_iter(actions.children().map(Json::text))[..] {
                ["create"] => counts.create += 1,
                ["update"] => counts.change += 1,
                ["delete"] => counts.destroy += 1,
                [_, _] => counts.replace += 1,
                _ => {}
            }
        }
        counts
    }

    /// Whether a data source or a variable has [`PREVIEW_MARK`], as a key or in the text of an answer.
    pub fn is_from_a_preview(&self) -> bool {
        fn is_marked(value: Json, in_text: &str) -> bool {
            value.key() == PREVIEW_MARK
                || (value.kind() == Kind::String && value.text().contains(in_text))
                || value.children().any(|child| is_marked(child, in_text))
        }
        let data_sources = self
            .prior_resources()
            .filter(|it| it.get("mode").is_some_and(|mode| mode.text() == "data"));
        self.members(&["variables"])
            .chain(data_sources)
            .any(|value| is_marked(value, &format!("\"{PREVIEW_MARK}\":")))
    }
}
