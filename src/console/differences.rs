//! How values differ, line by line. Each line has its path, and a long string has many.

use actix_web::HttpRequest;
use maud::{Markup, html};
use serde_json::json;
use similar::ChangeTag;

use super::paging;
use super::parts::{Tone, badge, counted, nothing};
use super::values::{cut, type_text};
use crate::broker::operator::diffs::{Diff, OutputDiff, TypedValue};
use crate::line_diff;
use crate::state::{Capacity, Json, Kind, Tree};

const MAX_DIFF_LINES: usize = 400;
const MAX_PATH_CHARS: usize = 200;
/// A longer line of a string is cut into pieces, of about a third of this.
const LONGEST_PIECE: usize = 300;
const ANY_SIZE: Capacity =
    Capacity { text_bytes: usize::MAX, scalar_bytes: usize::MAX, values: usize::MAX };

/// `list` names it for paging. What some consumer is granted comes first.
pub fn all(
    request: &HttpRequest,
    list: &str,
    diff: &Diff,
    is_granted: impl Fn(&str) -> bool,
) -> Markup {
    if diff.outputs.is_empty() {
        return nothing("No shareable value differs.");
    }
    let mut outputs = Vec::from_iter(&diff.outputs);
    outputs.sort_by_cached_key(|(name, _)| !is_granted(name));
    let page = paging::page(request, list, &outputs, 20);
    html! {
        div.card.diffs { @for (name, output) in page.items { (difference(name, output)) } }
        (page.links)
    }
}

fn difference(name: &str, OutputDiff { before, after }: &OutputDiff) -> Markup {
    let kind = match (before, after) {
        (None, _) => (Tone::Good, "added"),
        (_, None) => (Tone::Bad, "removed"),
        _ => (Tone::Busy, "changed"),
    };
    let types = [before, after].map(|side| side.as_ref().map(|side| type_text(&side.r#type)));
    let text = |side: &Option<TypedValue>| {
        let (mut tree, mut lines) = (Tree::default(), String::new());
        let value =
            side.as_ref().and_then(|side| tree.parse(&format!("{} ", side.value), ANY_SIZE));
        value.into_iter().for_each(|value| flatten(value, "", &mut lines));
        lines
    };
    let (before, after) = (text(before), text(after));
    let mut lines = Vec::new();
    for (index, hunk) in line_diff::hunks(&before, &after, 3).into_iter().enumerate() {
        lines.extend((index > 0).then_some((ChangeTag::Equal, "…")));
        lines.extend(hunk.lines);
    }
    html! {
        div.diff {
            div.heading {
                code { (name) } (badge(kind))
                @if let [Some(before), Some(after)] = &types { @if before != after {
                    span.muted { "type " code { (cut(before, 80).0) } " → " code { (cut(after, 80).0) } }
                } }
            }
            div.lines {
                @for (tag, line) in lines.iter().take(MAX_DIFF_LINES) {
                    @match tag {
                        ChangeTag::Delete => { del { (line) } }
                        ChangeTag::Insert => { ins { (line) } }
                        ChangeTag::Equal => { span { (line) } }
                    }
                }
                @if lines.len() > MAX_DIFF_LINES {
                    span.muted { (counted(lines.len() - MAX_DIFF_LINES, "more line")) ": see outcrop diff" }
                }
            }
        }
    }
}

/// A list's items have no index, so that one more does not make all the others look changed.
fn flatten(value: Json, path: &str, lines: &mut String) {
    let mut line = |text: &str| {
        *lines += &if path.is_empty() { format!("{text}\n") } else { format!("{path} = {text}\n") }
    };
    // Without this, what moves from one item of a list to the next would not show.
    if path.ends_with("[]") && value.children().next().is_some() {
        line(if value.kind() == Kind::Array { "[" } else { "{" });
    }
    match value.kind() {
        Kind::String => {
            pieces(value.text()).into_iter().for_each(|piece| line(&json!(piece).to_string()))
        }
        Kind::Null => line("null"),
        Kind::Array | Kind::Object if value.children().next().is_none() => {
            line(if value.kind() == Kind::Array { "[]" } else { "{}" })
        }
        Kind::Array => value
            .children()
            .for_each(|item| flatten(item, cut(&format!("{path}[]"), MAX_PATH_CHARS).0, lines)),
        Kind::Object => value.children().for_each(|member| {
            flatten(
                member,
                cut(&format!("{path}.{}", member.key().escape_debug()), MAX_PATH_CHARS).0,
                lines,
            )
        }),
        Kind::Number | Kind::Bool => line(value.text()),
    }
}

/// Where a piece ends depends on the text there, so that an insertion moves no later cut.
fn pieces(text: &str) -> Vec<&str> {
    let mut pieces = Vec::new();
    for line in text.split_inclusive('\n') {
        let (mut start, mut recent) = (0, 0_u32);
        for (index, character) in line.char_indices().filter(|_| line.len() > LONGEST_PIECE) {
            recent = recent << 8 | u32::from(character) & 0xFF;
            if index - start >= LONGEST_PIECE
                || (index - start >= 40 && recent.wrapping_mul(0x9E37_79B1) >> 26 == 0)
            {
                pieces.push(&line[start..index]);
                start = index;
            }
        }
        pieces.push(&line[start..]);
    }
    if pieces.is_empty() { vec![""] } else { pieces }
}

#[cfg(test)]
mod tests {
    use serde_json::value::to_raw_value;

    use super::*;

    #[test]
    fn what_moves_between_the_items_of_a_list_is_shown() {
        let side = |value| {
            Some(TypedValue {
                value: to_raw_value(&value).unwrap(),
                r#type: to_raw_value("dynamic").unwrap(),
            })
        };
        let moved =
            OutputDiff { before: side(json!([[1, 2], [3]])), after: side(json!([[1], [2, 3]])) };
        assert!(difference("x", &moved).into_string().contains("<ins>"));
    }

    #[test]
    fn a_change_deep_in_a_long_string_is_shown_with_its_path_and_without_the_rest() {
        let side = |middle: &str| {
            let text =
                String::from_iter((0..2000).map(|index| {
                    if index == 1500 { middle.to_owned() } else { format!("w{index} ") }
                }));
            Some(TypedValue {
                value: to_raw_value(&json!({"a": [{"b": text}]})).unwrap(),
                r#type: to_raw_value("string").unwrap(),
            })
        };
        let page =
            difference("x", &OutputDiff { before: side("old "), after: side("much newer ") })
                .into_string();
        assert!(
            page.contains("<ins>.a[].b = ")
                && page.contains("newer")
                && !page.contains("w100 ")
                && !page.contains("w1900"),
            "{page}"
        );
    }
}
