//! Shareable values and their types. Values stay text, so numbers stay exact.

use maud::{Markup, html};
use serde_json::Value;
use serde_json::value::RawValue;

use super::parts::{badge, counted, withheld};
use crate::guard::{Reason, Shareable};

const MAX_INLINE_CHARS: usize = 100;
const MAX_SHOWN_CHARS: usize = 20_000;
/// Deeper levels are not indented further, so that nesting cannot multiply a value's size.
const MAX_INDENT: usize = 12;

pub fn value(output: Result<&Shareable, Reason>) -> Markup {
    match output {
        Ok(output) => folded(output.value().get(), MAX_INLINE_CHARS, indented),
        Err(reason) => badge(withheld(reason)),
    }
}

/// The place of a text in a value that is folded.
pub fn excerpt(output: &Shareable, wanted: &str) -> Markup {
    let json = output.value().get();
    let found = json
        .to_ascii_lowercase()
        .find(&wanted.to_ascii_lowercase())
        .filter(|at| at + wanted.len() > MAX_INLINE_CHARS);
    let Some((before, rest)) = found.and_then(|at| json.split_at_checked(at)) else {
        return html! {};
    };
    let (text, after) = rest.split_at_checked(wanted.len()).unwrap_or_default();
    let start = before.char_indices().rev().nth(30).map_or(0, |(index, _)| index);
    html! { div { code { "…" (&before[start..]) mark { (text) } (cut(after, 30).0) "…" } } }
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
pub fn cut(text: &str, characters: usize) -> (&str, usize) {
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
pub fn type_text(ty: &RawValue) -> String {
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
