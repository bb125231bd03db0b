//! Prints for people and for programs.

use std::io::Write;
use std::process::ExitCode;

use serde::Serialize;
use serde_json::value::RawValue;

use super::Outcome;
use crate::api::bodies::Values;

const MAX_VALUE_CHARS: usize = 100;

/// Prints text as it is, and succeeds.
pub fn print(text: &str) -> Outcome {
    let mut stdout = std::io::stdout().lock();
    stdout.write_all(text.as_bytes())?;
    stdout.flush()?;
    Ok(ExitCode::SUCCESS)
}

pub fn json(value: &impl Serialize) -> Outcome {
    print(&(serde_json::to_string_pretty(value)? + "\n"))
}

/// The exit status of a command that has printed its findings itself.
pub fn status(has_passed: bool) -> Outcome {
    Ok(if has_passed { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

pub fn warn(text: &str) {
    for line in text.lines() {
        writeln!(std::io::stderr(), "{}", printable(line)).ok();
    }
}

/// Tells a person at a terminal what the wait is for.
pub fn checking(producer: &str) {
    if std::io::IsTerminal::is_terminal(&std::io::stderr()) {
        warn(&format!("checking {}", printable(producer)));
    }
}

/// Names and values come from states, and must not steer the terminal.
pub fn printable(text: &str) -> String {
    let steers = |character: char| {
        character.is_control()
            || matches!(character, '\u{202A}'..='\u{202E}' | '\u{2066}'..='\u{2069}')
    };
    let show = |character: char| {
        if steers(character) { character.escape_default().collect() } else { character.to_string() }
    };
    text.chars().map(show).collect()
}

/// Each made printable, and ended.
pub fn lines(lines: impl IntoIterator<Item = String>) -> String {
    lines.into_iter().map(|line| printable(&line) + "\n").collect()
}

pub fn at_release(producer: &str, release: Option<u64>) -> String {
    release.map_or_else(
        || format!("{producer} has no release."),
        |number| format!("{producer} is at release {number}."),
    )
}

/// Such as `1 secret` or `3 secrets`.
pub fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

pub fn deprecation(producer: &str, output: &str, message: &str) -> String {
    printable(&format!("warning: {output} of {producer} is deprecated: {message}"))
}

pub fn shortened(text: &str, max_chars: usize) -> String {
    match text.char_indices().nth(max_chars) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text.to_owned(),
    }
}

pub fn table<const COLUMNS: usize>(
    heading: [&str; COLUMNS],
    rows: impl IntoIterator<Item = [String; COLUMNS]>,
) -> String {
    let rows = rows.into_iter().map(|row| row.map(|cell| printable(&cell)));
    let rows: Vec<_> = [heading.map(str::to_owned)].into_iter().chain(rows).collect();
    let width = |column: usize| {
        rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0).min(60)
    };
    let widths: [usize; COLUMNS] = std::array::from_fn(width);
    let line = |row: &[String; COLUMNS]| {
        let cells: String =
            row.iter().zip(widths).map(|(cell, width)| format!("{cell:width$}  ")).collect();
        format!("{}\n", cells.trim_end())
    };
    rows.iter().map(line).collect()
}

pub fn values_table(outputs: &Values) -> String {
    let shared = outputs.values.iter().map(|(name, value)| {
        let ty = outputs.types.get(name).map_or("-".into(), |ty| type_name(ty));
        [name.clone(), ty, shortened(value.get(), MAX_VALUE_CHARS)]
    });
    let withheld = outputs.withheld.iter().map(|(name, reason)| {
        [name.clone(), "-".into(), format!("(withheld: {})", reason.as_str())]
    });
    table(["OUTPUT", "TYPE", "VALUE"], shared.chain(withheld))
}

/// A type as HCL writes it, without the members of objects and tuples.
pub fn type_name(ty: &RawValue) -> String {
    fn spell(ty: &serde_json::Value) -> String {
        match ty.as_str().or(ty[0].as_str()).unwrap_or("-") {
            collection @ ("list" | "set" | "map") => format!("{collection}({})", spell(&ty[1])),
            name => name.to_owned(),
        }
    }
    spell(&serde_json::from_str(ty.get()).unwrap_or_default())
}
