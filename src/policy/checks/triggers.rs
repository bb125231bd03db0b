//! Warnings of triggers that are valid, but would not do what their author hopes.

use crate::policy::syntax::{Diagnostic, Field};

pub fn of_consumer(entry: Field) -> Vec<Diagnostic> {
    let triggers = entry.child("triggers").into_iter().flat_map(Field::items);
    triggers.filter_map(|trigger| blocking_run(trigger).or_else(|| unplaced_ref(trigger))).collect()
}

fn blocking_run(trigger: Field) -> Option<Diagnostic> {
    let hcp = trigger.child("hcp").filter(|hcp| hcp.child("plan_only").is_none())?;
    let warning = "this trigger's run waits for a person, and blocks the workspace's later runs until then: say \
        `plan_only: true`, or `plan_only: false` to accept that";
    Some(hcp.remark(warning.into()))
}

fn unplaced_ref(trigger: Field) -> Option<Diagnostic> {
    let field =
        trigger.child("atlantis").filter(|it| it.child("base_branch").is_none())?.child("ref")?;
    let text = field.text()?;
    let is_version = text.contains('.')
        && text.trim_start_matches('v').starts_with(|first: char| first.is_ascii_digit());
    let is_commit = text.len() >= 7 && text.bytes().all(|byte| byte.is_ascii_hexdigit());
    (is_version || is_commit || text.starts_with("refs/tags/")).then(|| {
        field.remark("Atlantis refuses a tag or a commit as `ref` without a `base_branch`".into())
    })
}
