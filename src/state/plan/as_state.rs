//! A plan in the form of a state, so that the guard has one way to read both.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::outputs::{Action, has_true};
use super::unknown::{type_of, with_marks};
use super::writing::written;
use super::{Plan, at, is_true};
use crate::state::observer::push_without_keys;
use crate::state::{Json, Kind};

impl Plan {
    /// It has the planned outputs. Its resources are all that the plan knows from before and after, with
    /// the variables and the outputs that were sensitive.
    pub fn as_state(&self) -> String {
        let mut resources = Vec::new();
        for change in self.members(&["resource_changes"]) {
            let part = |key| at(change, &["change", key]);
            for (values, marks) in [("after", "after_sensitive"), ("before", "before_sensitive")] {
                resources.extend(part(values).map(|values| resource(change, values, part(marks))));
            }
        }
        let prior = self.prior_resources();
        resources
            .extend(prior.filter_map(|it| {
                Some(resource(it, it.get("values")?, it.get("sensitive_values")))
            }));
        let marked = self.sensitive_variables();
        resources.extend(
            self.members(&["variables"]).map(|it| named("var", it, marked.contains(it.key()))),
        );
        let earlier = self.members(&["prior_state", "values", "outputs"]);
        resources.extend(
            earlier
                .filter(|it| it.get("sensitive").is_some_and(has_true))
                .map(|it| named("earlier_output", it, true)),
        );
        format!(
            r#"{{"version":4,"outputs":{{{}}},"resources":[{}]}}"#,
            self.planned_outputs().join(","),
            resources.join(",")
        )
    }

    fn planned_outputs(&self) -> Vec<String> {
        let [changes, planned, earlier] = [
            &["output_changes"][..],
            &["planned_values", "outputs"],
            &["prior_state", "values", "outputs"],
        ]
        .map(|path| self.by_key(path));
        let remaining =
            self.outputs().into_iter().filter(|(_, output)| output.action != Action::Delete);
        let entries = remaining.map(|(name, output)| {
            let (value, described) = match changes.get(&*name) {
                Some(change) => (
                    with_marks(change.get("after"), change.get("after_unknown")),
                    planned.get(&*name).filter(|_| !output.known_after_apply),
                ),
                None => (
                    with_marks(earlier.get(&*name).and_then(|it| it.get("value")), None),
                    earlier.get(&*name),
                ),
            };
            let ty = described
                .and_then(|it| it.get("type"))
                .map(written)
                .or_else(|| type_of(&value))
                .unwrap_or_default();
            format!(
                r#"{}:{{"value":{value},"type":{ty},"sensitive":{}}}"#,
                json!(name),
                output.sensitive
            )
        });
        entries.collect()
    }

    /// The outputs that are not known yet and refer to something sensitive, with its address. A plan does
    /// not show what goes through a local value.
    pub fn outputs_made_of_secrets(&self) -> Vec<(String, String)> {
        let mut secrets = BTreeSet::from_iter(
            self.sensitive_variables().into_iter().map(|name| format!("var.{name}")),
        );
        for change in self.members(&["resource_changes"]) {
            let marks =
                at(change, &["change", "after_sensitive"]).into_iter().flat_map(Json::children);
            let address = change.get("address").map_or("", Json::text);
            secrets.extend(
                marks.filter(|mark| is_true(*mark)).map(|mark| format!("{address}.{}", mark.key())),
            );
        }
        let declared = self.by_key(&["configuration", "root_module", "outputs"]);
        let unknown = self
            .outputs()
            .into_iter()
            .filter(|(_, output)| output.known_after_apply && !output.sensitive);
        let with_source = unknown.filter_map(|(name, _)| {
            let mut references =
                at(*declared.get(&*name)?, &["expression", "references"])?.children();
            let mut address = String::new();
            push_without_keys(
                references.find(|it| secrets.contains(it.text()))?.text(),
                &mut address,
            );
            Some((name, address))
        });
        with_source.collect()
    }

    fn sensitive_variables(&self) -> BTreeSet<&str> {
        let declared = self.members(&["configuration", "root_module", "variables"]);
        declared.filter(|it| it.get("sensitive").is_some_and(is_true)).map(Json::key).collect()
    }
}

fn resource(described: Json, values: Json, marks: Option<Json>) -> String {
    let mut paths = Vec::new();
    marks.into_iter().for_each(|marks| marked_paths(marks, &mut Vec::new(), &mut paths));
    let [module, mode, ty, name] = ["module_address", "mode", "type", "name"]
        .map(|key| json!(described.get(key).map_or("", Json::text)));
    let (index, values, paths) =
        (described.get("index").map_or("null".into(), written), written(values), json!(paths));
    let instance =
        format!(r#"{{"index_key":{index},"attributes":{values},"sensitive_attributes":{paths}}}"#);
    format!(
        r#"{{"module":{module},"mode":{mode},"type":{ty},"name":{name},"instances":[{instance}]}}"#
    )
}

/// A resource with no name, whose one attribute is the entry's `value`.
fn named(ty: &str, entry: Json, is_marked: bool) -> String {
    let (key, value) = (json!(entry.key()), entry.get("value").map_or("null".into(), written));
    let paths = if is_marked { "[[]]" } else { "[]" };
    format!(
        r#"{{"type":"{ty}","instances":[{{"attributes":{{{key}:{value}}},"sensitive_attributes":{paths}}}]}}"#
    )
}

fn marked_paths(marks: Json, path: &mut Vec<Value>, paths: &mut Vec<Value>) {
    paths.extend(is_true(marks).then(|| json!(path)));
    for (index, child) in marks.children().enumerate() {
        path.push(if marks.kind() == Kind::Array {
            json!({"value": index})
        } else {
            json!({"value": child.key()})
        });
        marked_paths(child, path, paths);
        path.pop();
    }
}
