//! What `exec` does differently for a preview, or with placeholders.

use std::ffi::OsString;
use std::process::Command;

use anyhow::{anyhow, bail};

use super::client::Client;
use super::output;
use crate::auth::{PreviewId, Rehearsal};
use crate::broker::previews::Submission;

/// Terraform's commands that write what they have read into a state.
const WRITING: [&str; 4] = ["apply", "destroy", "import", "refresh"];

/// An empty id is none, as a pipeline has it for a real change.
pub fn wanted(
    preview: Option<&str>,
    placeholders: bool,
    command: &[OsString],
) -> anyhow::Result<Option<Rehearsal>> {
    let preview = preview
        .filter(|id| !id.is_empty())
        .map(str::parse)
        .transpose()
        .map_err(|why: &str| anyhow!(why))?;
    if preview.is_none() && !placeholders {
        return Ok(None);
    }
    if let Some(word) = WRITING.into_iter().find(|word| has_word(command, word)) {
        bail!("`{word}` is refused with a preview or placeholders: their values are not real");
    }
    Ok(Some(Rehearsal { preview, placeholders }))
}

/// For a Terraform that some script runs: it stops at a flag that it does not know.
pub fn forbid_writes(command: &mut Command) {
    command.envs(
        WRITING.map(|name| (format!("TF_CLI_ARGS_{name}"), "-refused-in-an-outcrop-preview")),
    );
}

/// A plan that fails leaves nothing to report it with.
pub async fn report_failure(client: &Client, id: PreviewId, command: &[OsString]) {
    if !has_word(command, "plan") {
        return;
    }
    let failure = Submission {
        stack: None,
        counts: None,
        outputs: None,
        lifetime_seconds: None,
        unmarked: false,
    };
    let report = client.post(&["previews", &id.to_string(), "plans"], &failure).await;
    output::warn(&report.map_or_else(
        |error| format!("note: the failure could not be reported: {error:#}"),
        |_| "note: the preview has been told that this plan failed".into(),
    ));
}

fn has_word(command: &[OsString], word: &str) -> bool {
    command
        .iter()
        .any(|argument| argument.to_string_lossy().split_whitespace().any(|it| it == word))
}
