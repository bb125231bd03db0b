//! Shareable values, their types and their differences. Values stay text, so numbers stay exact.

use actix_web::HttpRequest;
use maud::{Markup, html};
use serde_json::Value;
use serde_json::value::RawValue;
use similar::ChangeTag;

use super::paging;
use super::parts::{Tone, badge, counted, nothing, withheld};
use crate::broker::operator::diffs::{Diff, OutputDiff, TypedValue};
use crate::guard::{Reason, Shareable};
use crate::line_diff;

const MAX_INLINE_CHARS: usize = 100;
const MAX_SHOWN_CHARS: usize = 20_000;
const MAX_DIFF_LINES: usize = 400;
const MAX_DIFF_LINE_CHARS: usize = 2000;
/// Deeper levels are not indented further, so that nesting cannot multiply a value's size.
const MAX_INDENT: usize = 12;

pub fn value(output: Result<&Shareable, Reason>) -> Markup {
    match output {
        Ok(output) => folded(output.value().get(), MAX_INLINE_CHARS, indented),
        Err(reason) => badge(withheld(reason)),
    }
}

pub fn type_of(output: &Shareable) -> Markup {
    html! { div.type { (folded(&type_text(output.ty()), 28, str::to_owned)) } }
}

fn folded(text: &str, inline: usize, unfold: fn(&str) -> String) -> Markup {
    let (start, rest) = cut(text, inline);
    if rest == 0 {
        return html! { code.value { (text) } };
    }
    let (shown, left_out) = cut(text, MAX_SHOWN_CHARS);
    html! {
        details.value {
            summary { code { (start) "…" } }
            pre tabindex="0" { (unfold(shown)) }
            @if left_out > 0 { p.muted { "And " (counted(left_out, "more byte")) ", which the API has." } }
        }
    }
}

/// The first characters, and how many bytes follow them.
fn cut(text: &str, characters: usize) -> (&str, usize) {
    let end = text.char_indices().nth(characters).map_or(text.len(), |(index, _)| index);
    (&text[..end], text.len() - end)
}

/// Lays compact JSON out with one member on each line.
fn indented(json: &str) -> String {
    let (mut text, mut depth, mut in_string) = (String::new(), 0_usize, false);
    let new_line = |text: &mut String, depth: usize| {
        text.push('\n');
        text.push_str(&"  ".repeat(depth.min(MAX_INDENT)));
    };
    let mut characters = json.chars().peekable();
    while let Some(character) = characters.next() {
        if !in_string && matches!(character, ']' | '}') {
            depth = depth.saturating_sub(1);
            new_line(&mut text, depth);
        }
        text.push(character);
        match character {
            '"' => in_string = !in_string,
            '\\' => text.extend(characters.next()),
            _ if in_string => {}
            '[' | '{' => match characters.next_if(|next| matches!(next, ']' | '}')) {
                Some(end) => text.push(end),
                None => {
                    depth += 1;
                    new_line(&mut text, depth);
                }
            },
            ',' => new_line(&mut text, depth),
            ':' => text.push(' '),
            _ => {}
        }
    }
    text
}

/// As it is written in HCL.
fn type_text(ty: &RawValue) -> String {
    fn spell(ty: &Value) -> String {
        let joined = |parts: Vec<String>| parts.join(", ");
        match (ty.as_str(), ty[0].as_str(), &ty[1]) {
            (Some(primitive), ..) => primitive.to_owned(),
            (_, Some("tuple"), Value::Array(items)) => {
                format!("tuple([{}])", joined(items.iter().map(spell).collect()))
            }
            (_, Some("object"), Value::Object(members)) => {
                let members = members.iter().map(|(name, ty)| format!("{name} = {}", spell(ty)));
                format!("object({{{}}})", joined(members.collect()))
            }
            (_, Some(collection), element) => format!("{collection}({})", spell(element)),
            _ => ty.to_string(),
        }
    }
    serde_json::from_str(ty.get()).map_or_else(|_| ty.get().to_owned(), |ty| spell(&ty))
}

/// `list` names it for paging.
pub fn differences(request: &HttpRequest, list: &str, diff: &Diff) -> Markup {
    if diff.outputs.is_empty() {
        return nothing("No shareable value differs.");
    }
    let outputs = Vec::from_iter(&diff.outputs);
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
        // Without commas, an item that becomes the last does not look changed.
        let lines = |side: &TypedValue| indented(side.value.get()).replace(",\n", "\n") + "\n";
        side.as_ref().map(lines).unwrap_or_default()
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
                    @let (line, left_out) = cut(line, MAX_DIFF_LINE_CHARS);
                    @let line = html! { (line) @if left_out > 0 { "… (" (counted(left_out, "more byte")) ")" } };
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn indenting_keeps_numbers_and_strings_as_they_are() {
        assert_eq!(
            indented(r#"{"a":[12345678901234567890.10,[]],"b":"x\",[:\\"}"#),
            "{\n  \"a\": [\n    12345678901234567890.10,\n    []\n  ],\n  \"b\": \"x\\\",[:\\\\\"\n}"
        );
    }

    #[test]
    fn types_are_spelt_as_in_hcl() {
        let ty = r#"["object",{"a":["list",["map","string"]],"b":["tuple",["number","bool"]]}]"#;
        assert_eq!(
            type_text(&RawValue::from_string(ty.into()).unwrap()),
            "object({a = list(map(string)), b = tuple([number, bool])})"
        );
    }
}
