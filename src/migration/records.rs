//! The record of what a block read before, which stays in it as a comment so that it can go back.

use std::collections::BTreeMap;

use super::file::{Argument, File, JSON_RECORD, RECORD, REPLACED, RemoteState};
use super::layout::{Edit, indentation, lines};

/// After the mark: the line has the mark's indentation, or it has its own.
const INDENTED: char = ':';
const VERBATIM: char = '|';

fn replaced(block: &RemoteState) -> impl Iterator<Item = &Argument> {
    block.layout.arguments.iter().filter(|it| REPLACED.contains(&it.name.as_str()))
}

/// Records the arguments, and gives them the values of `new`. One that gets none is left out.
pub fn replace(
    file: &File,
    block: &RemoteState,
    new: impl Fn(&Argument) -> Option<String>,
) -> Vec<Edit> {
    let text = &file.text;
    if file.is_json() {
        let old: BTreeMap<_, _> =
            replaced(block).map(|it| (&it.name, &text[it.value.clone()])).collect();
        let record = serde_json::Value::from(format!("{JSON_RECORD}{}", serde_json::json!(old)));
        let edit = |it: &Argument| {
            let record =
                if it.name == "backend" { format!("{JSON_KEY}{record}") } else { String::new() };
            (it.value.clone(), new(it).unwrap_or("null".into()) + &record)
        };
        return replaced(block).map(edit).collect();
    }
    let edit = |it: &Argument| {
        let span = lines(text, &(it.start..it.value.end));
        let (old, indent) = (&text[span.clone()], indentation(&text[span.clone()]));
        let recorded = old.split_inclusive('\n').map(|line| match line.strip_prefix(indent) {
            Some(rest) if !rest.trim().is_empty() => format!("{indent}{RECORD}{INDENTED} {rest}"),
            _ => format!("{indent}{RECORD}{VERBATIM}{line}"),
        });
        let newline = if old.ends_with("\r\n") { "\r\n" } else { "\n" };
        let new = new(it).map(|value| format!("{indent}{} = {value}{newline}", it.name));
        (span, recorded.chain(new).collect())
    };
    replaced(block).map(edit).collect()
}

const JSON_KEY: &str = ", \"//\": ";

/// `None` if there is no record, or it has been changed beyond reading.
pub fn restore(file: &File, block: &RemoteState) -> Option<Vec<Edit>> {
    let (text, records) = (&file.text, &block.layout.records);
    let first = records.first()?;
    if file.is_json() {
        let record: String = serde_json::from_str(&text[first.clone()]).ok()?;
        let mut old: BTreeMap<String, String> =
            serde_json::from_str(record.strip_prefix(JSON_RECORD)?).ok()?;
        // A formatter may have moved the record since. With its key, it takes one comma along.
        let key = text[..first.start].rfind("\"//\"")?;
        let span = match text[..key].trim_end().strip_suffix(',') {
            Some(before) => before.len()..first.end,
            None => key..first.end + text[first.end..].find(',')? + 1,
        };
        let values =
            replaced(block).filter_map(|it| Some((it.value.clone(), old.remove(&it.name)?)));
        let edits = values.chain([(span, String::new())]).collect();
        return old.is_empty().then_some(edits);
    }
    let restored = records.iter().map(|record| {
        let span = lines(text, record);
        let (indent, line) = text[span.clone()].split_once(RECORD)?;
        let indented = line.strip_prefix(INDENTED).and_then(|line| line.strip_prefix(' '));
        let line = indented
            .map(|line| format!("{indent}{line}"))
            .or(line.strip_prefix(VERBATIM).map(Into::into));
        Some((span, line?))
    });
    let removed =
        replaced(block).map(|it| Some((lines(text, &(it.start..it.value.end)), String::new())));
    restored.chain(removed).collect()
}
