//! Edits spans of a file's text, so that all else stays byte for byte.

use std::ops::Range;
use std::path::PathBuf;

use super::file::{self, Argument, BYTE_ORDER_MARK, File, RemoteState};
use crate::line_diff::{self, Hunk};

pub type Edit = (Range<usize>, String);

pub struct Rewritten {
    pub path: PathBuf,
    pub before: String,
    pub after: String,
    /// The hunks of a unified diff, with credentials hidden. `None` if `after` does not parse.
    pub diff: Option<String>,
}

impl Rewritten {
    /// `changes` has the edits of each block.
    pub(super) fn of(file: &File, changes: Vec<(&RemoteState, Vec<Edit>)>) -> Self {
        let (blocks, edits): (Vec<_>, Vec<_>) = changes.into_iter().unzip();
        let mut after = apply(&file.text, edits.concat());
        if let Some(edited) = File::parse(&file.path, &after).ok().filter(|_| !file.is_json()) {
            let changed = edited
                .remote_states
                .iter()
                .filter(|it| blocks.iter().any(|old| old.name == it.name));
            after = apply(&after, changed.flat_map(|block| realign(&after, block)).collect());
        }
        let diff = File::parse(&file.path, &after).map(|edited| {
            let (before, after) = (shown(file), shown(&edited));
            // More context could leave the block, and show a provider's credentials.
            let hunks = line_diff::hunks(&before, &after, 1).into_iter().flat_map(
                |Hunk { header, lines }| {
                    [header + "\n"]
                        .into_iter()
                        .chain(lines.into_iter().map(|(tag, line)| format!("{tag}{line}\n")))
                },
            );
            String::from_iter(hunks)
        });
        let mark = if file.has_byte_order_mark { BYTE_ORDER_MARK } else { "" };
        let (before, after) = (format!("{mark}{}", file.text), format!("{mark}{after}"));
        Self { path: file.path.clone(), before, after, diff: diff.ok() }
    }
}

/// The text with all that is private hidden, and without the record of what blocks used to read.
fn shown(file: &File) -> String {
    let mask = |span: &Range<usize>| {
        let text = file.text.get(span.clone()).unwrap_or_default();
        let mask = if text.starts_with(['#', '/']) { "/* (hidden) */" } else { "\"(hidden)\"" };
        (span.clone(), mask.to_owned() + &"\n".repeat(text.matches('\n').count()))
    };
    let records = file.remote_states.iter().flat_map(|block| &block.layout.records);
    let records =
        records.filter(|_| !file.is_json()).map(|it| (lines(&file.text, it), String::new()));
    apply(&file.text, records.chain(file.private.iter().map(mask)).collect())
}

/// An edit that lies inside an earlier one is dropped.
pub fn apply(text: &str, mut edits: Vec<Edit>) -> String {
    edits.sort_by_key(|(span, _)| span.start);
    let (mut result, mut done) = (String::new(), 0);
    for (span, replacement) in edits {
        if let Some(kept) = text.get(done..span.start) {
            result.extend([kept, &replacement]);
            done = span.end;
        }
    }
    result + text.get(done..).unwrap_or_default()
}

/// `terraform fmt` lines up the `=` of adjacent one-line arguments, and their comments.
fn realign(text: &str, block: &RemoteState) -> Vec<Edit> {
    let slice = |span: Range<usize>| text.get(span).unwrap_or_default();
    let is_one_line = |it: &Argument| !slice(it.value.clone()).contains('\n');
    let is_next = |one: &Argument, next: &Argument| {
        is_one_line(one)
            && is_one_line(next)
            && file::line_at(slice(one.start..next.start), usize::MAX) == 2
    };
    let (mut edits, mut remarked) = (Vec::new(), Vec::new());
    for run in block.layout.arguments.chunk_by(is_next) {
        let longest = run.iter().map(|it| it.name.len()).max().unwrap_or(0);
        for it in run {
            let padding = it.start + it.name.len()..it.value.start;
            if slice(padding.clone()).starts_with(' ')
                && slice(padding.clone()).trim_start() == "= "
            {
                edits.push((padding, " ".repeat(longest - it.name.len()) + " = "));
            }
            let after = slice(it.value.end..lines(text, &it.value).end);
            if is_one_line(it)
                && after.trim_start().starts_with(['#', '/'])
                && !after.contains("/*")
            {
                let gap = it.value.end..it.value.end + indentation(after).len();
                remarked.push((it, longest + slice(it.value.clone()).chars().count(), gap));
            }
        }
    }
    for run in remarked.chunk_by(|(one, ..), (next, ..)| is_next(one, next)) {
        let widest = run.iter().map(|(_, width, _)| *width).max().unwrap_or(0);
        edits.extend(
            run.iter().map(|(_, width, gap)| (gap.clone(), " ".repeat(1 + widest - width))),
        );
    }
    edits
}

/// The whole lines that a span is on, with the end of the last.
pub fn lines(text: &str, span: &Range<usize>) -> Range<usize> {
    let start =
        text.get(..span.start).and_then(|before| before.rfind('\n')).map_or(0, |end| end + 1);
    let end = text.get(span.end..).and_then(|after| after.find('\n'));
    start..end.map_or(text.len(), |end| span.end + end + 1)
}

pub fn indentation(line: &str) -> &str {
    &line[..line.len() - line.trim_start_matches([' ', '\t']).len()]
}
