//! What is wrong with a policy. Errors are bounded: they go whole into a log line, an event and the
//! status, and a file that is no policy at all has one on every line.

use std::collections::{BTreeSet, HashMap};
use std::fmt;
use std::path::{Path, PathBuf};

use serde::Serialize;

pub const MAX_ERRORS: usize = 50;
const MAX_MESSAGE_BYTES: usize = 1000;

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Diagnostic {
    pub file: PathBuf,
    /// Zero when the whole file or folder is meant.
    pub line: usize,
    pub message: String,
    /// Which of a template's entries it is about, until [`once_for_each_line`] has put that in words.
    #[serde(skip)]
    pub instance: Option<String>,
}

impl Diagnostic {
    pub fn new(file: &Path, line: usize, message: String) -> Self {
        Self { file: file.to_owned(), line, message, instance: None }
    }
}

impl fmt::Display for Diagnostic {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self.line {
            0 => write!(formatter, "{}: {}", self.file.display(), self.message),
            line => write!(formatter, "{}:{line}: {}", self.file.display(), self.message),
        }
    }
}

/// Sorted. A template's mistake is told of the first instance that has it, and the others are counted.
pub fn once_for_each_line(all: Vec<Diagnostic>) -> Vec<Diagnostic> {
    let mut instances = HashMap::<_, BTreeSet<_>>::new();
    for one in &all {
        instances.entry((&one.file, one.line)).or_default().extend(&one.instance);
    }
    let worded = |one: &Diagnostic| {
        let Some(instance) = &one.instance else { return Some(one.clone()) };
        let at_line = instances.get(&(&one.file, one.line))?;
        let others = match at_line.len() {
            1 => String::new(),
            count => format!("; and in {} more", count - 1),
        };
        let message = format!("{} (in {instance}{others})", one.message);
        (at_line.first() == Some(&instance)).then(|| Diagnostic::new(&one.file, one.line, message))
    };
    Vec::from_iter(all.iter().filter_map(worded).collect::<BTreeSet<_>>())
}

/// The first errors by file and line, and then one that says how many more there are.
pub fn first_errors(folder: &Path, errors: Vec<Diagnostic>) -> Vec<Diagnostic> {
    let errors = once_for_each_line(errors);
    let more = errors.len().saturating_sub(MAX_ERRORS);
    let rest = (more > 0).then(|| {
        let message = match more {
            1 => "1 more error is not shown".to_owned(),
            _ => format!("{more} more errors are not shown"),
        };
        Diagnostic::new(folder, 0, message)
    });
    errors.iter().take(MAX_ERRORS).map(shortened).chain(rest).collect()
}

fn shortened(error: &Diagnostic) -> Diagnostic {
    let (kept, cut) = error.message.split_at(error.message.floor_char_boundary(MAX_MESSAGE_BYTES));
    let message = if cut.is_empty() { kept.to_owned() } else { format!("{kept}…") };
    Diagnostic::new(&error.file, error.line, message)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::policy::{PolicyFile, parse};

    fn errors(text: Result<String, String>) -> Vec<Diagnostic> {
        let files = [PolicyFile { path: "policies/a.yaml".into(), text }];
        parse(Path::new("policies"), &files).err().unwrap()
    }

    #[test]
    fn errors_past_the_limit_are_counted() {
        let with_unknown_keys =
            |count| errors(Ok((0..count).map(|number: usize| format!("k{number}: 1\n")).collect()));
        let lines: Vec<_> = with_unknown_keys(MAX_ERRORS).iter().map(|error| error.line).collect();
        assert_eq!(lines, Vec::from_iter(1..=MAX_ERRORS));
        for (more, last) in [
            (1, "policies: 1 more error is not shown"),
            (2000, "policies: 2000 more errors are not shown"),
        ] {
            let found = with_unknown_keys(MAX_ERRORS + more);
            assert_eq!(found[..MAX_ERRORS], with_unknown_keys(MAX_ERRORS));
            assert_eq!(Vec::from_iter(found[MAX_ERRORS..].iter().map(ToString::to_string)), [last]);
        }
    }

    #[test]
    fn a_long_message_is_cut_between_characters() {
        let found = errors(Err("€".repeat(100_000)));
        assert_eq!(found[0].message, "€".repeat(MAX_MESSAGE_BYTES / 3) + "…");
    }
}
