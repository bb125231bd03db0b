//! Compares texts by lines. `similar::TextDiff` would put all its algorithms into the binary, twice.

use std::time::{Duration, Instant};

use similar::algorithms::{Capture, Compact, Replace, myers};
use similar::udiff::UnifiedHunkHeader;
use similar::{ChangeTag, DiffOp};

/// After this, the result is still right, and no longer the shortest.
const PATIENCE: Duration = Duration::from_millis(100);

pub struct Hunk<'a> {
    pub header: String,
    /// Without their line feeds.
    pub lines: Vec<(ChangeTag, &'a str)>,
}

pub fn hunks<'a>(before: &'a str, after: &'a str, context: usize) -> Vec<Hunk<'a>> {
    let [old, new] = [before, after].map(|text| Vec::from_iter(text.split_terminator('\n')));
    let mut capture = Compact::new(Replace::new(Capture::new()), &old, &new);
    let Ok(()) = myers::diff_deadline(
        &mut capture,
        &old,
        0..old.len(),
        &new,
        0..new.len(),
        Some(Instant::now() + PATIENCE),
    );
    let hunk = |group: Vec<DiffOp>| Hunk {
        header: UnifiedHunkHeader::new(&group).to_string(),
        lines: group
            .iter()
            .flat_map(|it| it.iter_changes(&old, &new))
            .map(|it| (it.tag(), it.value()))
            .collect(),
    };
    similar::group_diff_ops(capture.into_inner().into_inner().into_ops(), context)
        .into_iter()
        .map(hunk)
        .collect()
}
