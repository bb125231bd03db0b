//! Bounds a policy's errors. They go whole into a log line, an event and the status, and a file that
//! is no policy at all has one on every line.

use std::path::Path;

use super::Diagnostic;

pub const MAX_ERRORS: usize = 50;
const MAX_MESSAGE_BYTES: usize = 1000;

/// The first errors by file and line, and then one that says how many more there are.
pub fn first_errors(folder: &Path, mut errors: Vec<Diagnostic>) -> Vec<Diagnostic> {
    errors.sort();
    errors.dedup();
    let more = errors.len().saturating_sub(MAX_ERRORS);
    let rest = (more > 0).then(|| {
        let message = match more {
            1 => "1 more error is not shown".to_owned(),
            _ => format!("{more} more errors are not shown"),
        };
        Diagnostic { file: folder.to_owned(), line: 0, message }
    });
    errors.iter().take(MAX_ERRORS).map(shortened).chain(rest).collect()
}

fn shortened(error: &Diagnostic) -> Diagnostic {
    let (kept, cut) = error.message.split_at(error.message.floor_char_boundary(MAX_MESSAGE_BYTES));
    let message = if cut.is_empty() { kept.to_owned() } else { format!("{kept}…") };
    Diagnostic { file: error.file.clone(), line: error.line, message }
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
