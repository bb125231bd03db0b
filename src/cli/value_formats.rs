//! Writes outputs for other programs, so that each value stays data. Numbers are never parsed.

use std::collections::BTreeMap;

use anyhow::{bail, ensure};
use clap::ValueEnum;
use serde_json::value::RawValue;

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Format {
    Tfvars,
    /// As a POSIX shell reads it
    Dotenv,
    Yaml,
    Json,
}

impl Format {
    pub fn write(self, values: &BTreeMap<String, &RawValue>) -> anyhow::Result<String> {
        let mut lines = BTreeMap::new();
        for (name, value) in values {
            let (key, line) = match self {
                Self::Json => return Ok(serde_json::to_string(values)? + "\n"),
                Self::Yaml => (name.clone(), format!("{}: {}", quoted(name), requoted(value)?)),
                Self::Tfvars => (identifier(name, "-")?, format!("{name} = {}", requoted(value)?)),
                Self::Dotenv => {
                    let variable = identifier(&name.replace('-', "_"), "")?;
                    let text = unquoted(value);
                    ensure!(
                        !text.contains('\0'),
                        "{name} has a NUL character, which no variable can hold"
                    );
                    let line = format!("{variable}='{}'", text.replace('\'', r"'\''"));
                    (variable, line)
                }
            };
            if lines.insert(key.clone(), line + "\n").is_some() {
                bail!("two outputs would be the variable {key}");
            }
        }
        Ok(lines.into_values().collect())
    }
}

/// A string as it is, and anything else as JSON.
pub fn unquoted(value: &RawValue) -> String {
    serde_json::from_str(value.get()).unwrap_or_else(|_| value.get().to_owned())
}

/// Whether a shell or a program may act on a variable of this name, as on `PATH`, `RANDOM` or `https_proxy`.
pub fn may_be_special(name: &str) -> bool {
    !name.contains(char::is_lowercase) || name.to_lowercase().ends_with("proxy")
}

/// HCL takes any letter, and shells only ASCII.
fn identifier(name: &str, signs: &str) -> anyhow::Result<String> {
    let is_allowed = |it: char| {
        (it.is_alphanumeric() && (it.is_ascii() || !signs.is_empty()))
            || it == '_'
            || signs.contains(it)
    };
    let is_valid = name.starts_with(|it: char| it.is_alphabetic() || it == '_')
        && name.chars().all(is_allowed);
    ensure!(is_valid, "{name:?} cannot be a variable's name in this format");
    Ok(name.to_owned())
}

/// JSON, with only what HCL and YAML read alike.
fn requoted(value: &RawValue) -> anyhow::Result<String> {
    let (mut rest, mut written) = (value.get(), String::new());
    loop {
        let (between, string) = rest.split_at(rest.find('"').unwrap_or(rest.len()));
        written += &between.replace(char::is_whitespace, "").replace(':', ": ").replace(',', ", ");
        let mut strings = serde_json::Deserializer::from_str(string).into_iter::<String>();
        let Some(text) = strings.next().transpose()? else { return Ok(written) };
        written += &quoted(&text);
        rest = &string[strings.byte_offset()..];
    }
}

fn quoted(text: &str) -> String {
    let nexts = text.chars().skip(1).chain([' ']);
    let escaped = text.chars().zip(nexts).map(|(character, next)| match character {
        '"' | '\\' => format!("\\{character}"),
        '\n' => r"\n".to_owned(),
        '$' | '%' if next == '{' => format!("\\u{:04X}", u32::from(character)),
        ' '..='~' => character.into(),
        _ if character.is_alphanumeric() => character.into(),
        _ => format!("\\U{:08X}", u32::from(character)),
    });
    format!("\"{}\"", String::from_iter(escaped))
}
