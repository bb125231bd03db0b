//! The functions and operators of which people build a state's location.

use std::collections::BTreeMap;
use std::path::Path;

use super::expression::Form;
use super::value::Value::{self, List, Map, Null, Text, Unknown};

const MAX_BYTES: usize = 64 * 1024;

/// Whether it is worth passing on. Otherwise a few loops could double it until memory runs out.
pub fn is_small(value: &Value) -> bool {
    fn size(value: &Value) -> usize {
        match value {
            Null => 1,
            Text(text) | Unknown(text) => 1 + text.len(),
            List(items) => 1 + items.iter().map(size).sum::<usize>(),
            Map(members) => 1 + members.iter().map(|(key, it)| key.len() + size(it)).sum::<usize>(),
        }
    }
    size(value) <= MAX_BYTES
}

pub fn call(function: &str, arguments: &[Value]) -> Option<Value> {
    let result = match (function, arguments) {
        ("merge", maps) => {
            let mut merged = BTreeMap::new();
            for map in maps.iter().filter(|map| **map != Null) {
                let Map(members) = map else { return None };
                merged.extend(members.clone());
            }
            Map(merged)
        }
        ("lookup", [Map(members), Text(key), default @ ..]) => {
            members.get(key).or(default.first())?.clone()
        }
        ("toset", [List(items)]) => Map(items
            .iter()
            .map(|it| Some((it.text()?.to_owned(), it.clone())))
            .collect::<Option<_>>()?),
        // What cannot be evaluated here may be what fails there, so `try` has no other known result.
        ("tomap" | "tostring", [value]) | ("try", [value @ (Text(_) | Map(_) | List(_)), ..]) => {
            value.clone()
        }
        ("coalesce", values) => {
            values.iter().find(|it| **it != Null && it.text() != Some(""))?.clone()
        }
        ("format", [Text(format), values @ ..]) => formatted(format, values)?,
        ("join", [separator @ Text(_), List(items)]) => {
            let parts = items.iter().flat_map(|item| [separator, item]).skip(1);
            parts.cloned().try_fold(Text(String::new()), |start, end| {
                Some(start.then(end)).filter(is_small)
            })?
        }
        ("replace", [Text(text), Text(old), Text(new)])
            if !old.starts_with('/') && new.len() < 256 =>
        {
            Text(text.replace(old, new))
        }
        ("lower", [Text(text)]) => Text(text.to_lowercase()),
        ("upper", [Text(text)]) => Text(text.to_uppercase()),
        ("trimspace", [Text(text)]) => Text(text.trim().to_owned()),
        ("dirname", [Text(path)]) => Text(Path::new(path).parent()?.to_str()?.to_owned()),
        _ => return None,
    };
    Some(result).filter(is_small)
}

fn formatted(format: &str, values: &[Value]) -> Option<Value> {
    let mut pieces = format.split('%');
    let start = Text(pieces.next()?.to_owned());
    let pieces = Some(Vec::from_iter(pieces)).filter(|pieces| pieces.len() == values.len())?;
    pieces.into_iter().zip(values).try_fold(start, |start, (piece, value)| {
        Some(start.then(value.clone()).then(Text(piece.strip_prefix(['s', 'v', 'd'])?.to_owned())))
    })
}

pub fn operate(form: &Form, operands: &[Value]) -> Option<Value> {
    let holds = match (form, operands) {
        (Form::Prefix("!"), [Text(flag)]) => flag == "false",
        (Form::Operators(signs), [one @ (Text(_) | Null), other @ (Text(_) | Null)]) => {
            match signs[..] {
                ["=="] => one == other,
                ["!="] => one != other,
                _ => return None,
            }
        }
        _ => return None,
    };
    Some(Text(holds.to_string()))
}
