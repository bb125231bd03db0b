//! The root outputs of each state format, in one form.

use std::collections::BTreeMap;

use serde_json::value::{RawValue, to_raw_value};

use super::fields::{Fields, is_spelling_of};
use super::types::Type;
use super::{Json, Kind, RawOutput, StateError};

/// A root output before the guard has seen it. It has no `Debug`, because it may be a secret.
pub enum Output {
    /// Neither the value nor the type is kept: a type's attribute names can be secret too.
    Sensitive,
    Unflagged {
        value: Box<RawValue>,
        ty: Box<RawValue>,
    },
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Format {
    /// Format 1: names map to bare values.
    Bare,
    /// Formats 2 and 3: a value and a flag, with a type that Terraform ignores.
    Untyped,
    /// Format 4.
    Typed,
}

pub fn convert(outputs: Json, format: Format) -> Result<BTreeMap<String, Output>, StateError> {
    if !matches!(outputs.kind(), Kind::Object | Kind::Null) {
        return Err(outputs.malformed("`outputs` is not an object"));
    }
    check_keys(outputs)?;
    let named = |entry: Json| Ok((entry.key().to_owned(), convert_one(entry, format)?));
    outputs.sorted_members()?.into_iter().map(named).collect()
}

/// Flagged outputs are checked too: their values are what the guard looks for in the others.
pub fn check_keys(outputs: Json) -> Result<(), StateError> {
    let check = |entry| Fields::new(["value", "type", "deprecated"]).check_all(entry);
    outputs.children().try_for_each(check)
}

/// The entries as they are, before the format is known. `convert` refuses the malformed ones.
pub fn raw(outputs: Json<'_>) -> impl Iterator<Item = RawOutput<'_>> {
    outputs.children().map(|entry| RawOutput {
        name: entry.key(),
        value: entry.get("value").unwrap_or(entry),
        ty: entry.get("type"),
        sensitive: is_flagged(entry).unwrap_or(true),
        deprecated: (entry.get("deprecated"))
            .filter(|message| message.kind() == Kind::String && !message.text().trim().is_empty()),
    })
}

fn convert_one(entry: Json, format: Format) -> Result<Output, StateError> {
    if format == Format::Bare {
        // An object here would be a later format's entry, flag and all, under the wrong version.
        if entry.kind() == Kind::Object {
            return Err(entry.malformed("an output of format 1 is not a string"));
        }
        return unflagged(entry, Type::infer(entry));
    }
    if entry.kind() != Kind::Object {
        return Err(entry.malformed("an output is not an object"));
    }
    if is_flagged(entry)? {
        return Ok(Output::Sensitive);
    }
    entry.sorted_members()?;
    let value = entry.get("value").ok_or(entry.malformed("an output has no `value`"))?;
    let ty = match format {
        Format::Typed => {
            Type::parse(entry.get("type").ok_or(entry.malformed("an output has no `type`"))?)?
        }
        _ => Type::infer(value),
    };
    unflagged(value, ty)
}

/// Terraform matches field names without regard to case, so any spelling of the flag counts.
/// Refusing the state instead would leave an earlier release of the value in place.
fn is_flagged(entry: Json) -> Result<bool, StateError> {
    let mut flagged = false;
    let is_flag = |field: &Json| is_spelling_of(field.key().as_bytes(), "sensitive");
    for flag in entry.children().filter(is_flag) {
        if !matches!(flag.kind(), Kind::Bool | Kind::Null) {
            return Err(flag.malformed("`sensitive` is neither true nor false"));
        }
        flagged |= flag.text() == "true";
    }
    Ok(flagged)
}

fn unflagged(value: Json, ty: Type) -> Result<Output, StateError> {
    let mut text = String::new();
    ty.write_value(value, &mut text)?;
    let invalid = |_| value.malformed("an output's value is not JSON");
    Ok(Output::Unflagged {
        value: RawValue::from_string(text).map_err(invalid)?,
        ty: to_raw_value(&ty).map_err(invalid)?,
    })
}
