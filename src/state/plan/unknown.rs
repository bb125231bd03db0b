//! Values that are known only after an apply, and what stands in for them.

use std::collections::BTreeSet;

use serde_json::json;

use super::writing::{array, object, written};
use super::{CAPACITY, by_key};
use crate::state::types::Type;
use crate::state::{Json, Kind, Tree};

/// Takes the place of an unknown value, whatever its type will be.
const UNKNOWN: &str = "(known after apply)";

/// `marks` is what a plan has as `after_unknown`.
pub(super) fn with_marks(value: Option<Json>, marks: Option<Json>) -> String {
    let Some(marks) = marks.filter(|marks| super::outputs::has_true(*marks)) else {
        return value.map_or("null".into(), written);
    };
    match marks.kind() {
        Kind::Object => {
            let (values, marks) = (by_key(value), by_key(Some(marks)));
            let keys = BTreeSet::from_iter(values.keys().chain(marks.keys()));
            object(
                keys.into_iter().map(|key| {
                    (*key, with_marks(values.get(key).copied(), marks.get(key).copied()))
                }),
            )
        }
        Kind::Array => {
            let mut values = value.into_iter().flat_map(Json::children);
            array(marks.children().map(|mark| with_marks(values.next(), Some(mark))))
        }
        _ => json!(UNKNOWN).to_string(),
    }
}

/// The type that Terraform would give this JSON.
pub fn type_of(value: &str) -> Option<String> {
    Tree::default()
        .parse(&format!("{value} "), CAPACITY)
        .map(|value| json!(Type::infer(value)).to_string())
}

/// Gives each unknown part the shape that `earlier` has there, with marked strings and zeros in it.
pub fn with_stand_ins(value: &str, earlier: Option<&str>) -> Option<String> {
    let (mut tree, mut earlier_tree) = (Tree::default(), Tree::default());
    let earlier = earlier.and_then(|text| earlier_tree.parse(&format!("{text} "), CAPACITY));
    Some(fill(tree.parse(&format!("{value} "), CAPACITY)?, earlier, false, &mut 0))
}

/// Stand-ins are counted, so that those of a set stay distinct.
fn fill(value: Json, earlier: Option<Json>, is_shape: bool, count: &mut usize) -> String {
    if !is_shape && value.kind() == Kind::String && value.text() == UNKNOWN {
        return fill(
            earlier.filter(|it| it.kind() != Kind::Null).unwrap_or(value),
            None,
            true,
            count,
        );
    }
    match value.kind() {
        Kind::Object => {
            let earlier = by_key(earlier);
            object(
                value.children().map(|it| {
                    (it.key(), fill(it, earlier.get(it.key()).copied(), is_shape, count))
                }),
            )
        }
        Kind::Array => {
            let mut items = earlier.into_iter().flat_map(Json::children);
            let first = earlier.and_then(|it| it.children().next());
            array(value.children().map(|it| fill(it, items.next().or(first), is_shape, count)))
        }
        Kind::String if is_shape => {
            *count += 1;
            format!(r#""outcrop-unknown-{count}""#)
        }
        Kind::Number if is_shape => "0".into(),
        Kind::Bool if is_shape => "false".into(),
        _ => written(value),
    }
}
