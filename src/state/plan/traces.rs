//! Signs that a data source which cannot be compared has read from Outcrop all the same.

use super::reads::{Installation, Origin};
use crate::state::{Json, Kind};

impl Installation {
    /// For a data source of a type that is not known here.
    pub(super) fn unknown(&self, ty: &str, values: Json) -> Option<Origin> {
        let is_in_mirror = |text: &str| {
            let mut rests = self.ssm_mirrors().filter_map(|each| text.strip_prefix(&each.prefix));
            rests.any(|rest| rest.starts_with('/'))
        };
        let is_command = |text: &str| {
            text.split_whitespace().any(|word| word.rsplit('/').next() == Some("outcrop"))
        };
        let program = values.get("program").filter(|_| ty == "external");
        let has_trace = program
            .is_some_and(|program| any_text(program, &|text| is_command(text.text())))
            || any_text(values, &|text| {
                text.text().contains("/v1/producers/") || is_in_mirror(text.text())
            });
        has_trace.then_some(Origin::Doubtful(
            "it seems to read from Outcrop, in a way that cannot be compared",
        ))
    }

    /// For a data source of the store in which mirrors of this `kind` live.
    pub(super) fn unsupported(&self, kind: &str, values: Json) -> Origin {
        // A mirror for everyone belongs to another consumer, and shows only in the key.
        let names_producer = |text: Json| {
            matches!(text.key(), "key" | "path" | "path_prefix")
                && text.text().split(['/', ':']).any(|level| self.producers.contains(level))
        };
        if self.mirrors.iter().any(|mirror| mirror.kind == kind)
            || any_text(values, &names_producer)
        {
            Origin::Doubtful(
                "it may read a mirror, and only those in SSM, S3 and Kubernetes can be checked",
            )
        } else {
            Origin::Elsewhere
        }
    }
}

fn any_text(json: Json, is_wanted: &impl Fn(Json) -> bool) -> bool {
    match json.kind() {
        Kind::String => is_wanted(json),
        _ => json.children().any(|child| any_text(child, is_wanted)),
    }
}
