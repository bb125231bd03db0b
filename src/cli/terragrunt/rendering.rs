//! Asks Terragrunt where its units' states are.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use anyhow::Context;
use futures::{StreamExt, stream};
use tokio::process::Command;

use crate::cli::configurations::{Configurations, shown};
use crate::cli::output::{self, counted};
use crate::migration::{Rendered, UNIT_FILE};

const AT_ONCE: usize = 4;
const PATIENCE: Duration = Duration::from_secs(120);
/// Terragrunt reads a unit's dependencies to render it. This Terraform contacts nothing: it answers with
/// the file `outputs` beside it, and keeps the files of the last folder that it was asked about.
const NO_TERRAFORM: &str = r#"#!/bin/sh
case "$1" in
  *version) echo 'Terraform v1.99.0' ;;
  output) for file in *.tf; do cat "$file"; echo; done > "${0%/*}/files" 2> /dev/null; cat "${0%/*}/outputs" ;;
esac
"#;

/// Renders every unit, and those that they depend on. Gives what went wrong.
pub async fn render_all(configurations: &mut Configurations) -> anyhow::Result<Vec<String>> {
    let (mut pending, mut problems) =
        (Vec::from_iter(configurations.units.0.keys().cloned()), Vec::new());
    while !pending.is_empty() {
        output::warn(&format!("Asking Terragrunt about {}", counted(pending.len(), "unit")));
        let made_up = configurations.units.made_up_outputs();
        let results = stream::iter(&pending).map(|folder| ask(folder, &made_up)).buffered(AT_ONCE);
        for (folder, result) in pending.iter().zip(results.collect::<Vec<_>>().await) {
            match (result?, configurations.units.0.get_mut(folder)) {
                (Some(rendered), Some(unit)) => unit.take(folder, rendered),
                _ => problems.push(format!(
                    "{}: `terragrunt render` fails: run it there to see why",
                    shown(folder)
                )),
            }
        }
        let units = &configurations.units.0;
        let is_new =
            |folder: &&PathBuf| !units.contains_key(*folder) && folder.join(UNIT_FILE).is_file();
        pending =
            units.values().flat_map(|unit| unit.dependencies()).filter(is_new).cloned().collect();
        pending.sort();
        pending.dedup();
        pending.iter().for_each(|folder| configurations.read_unit(&folder.join(UNIT_FILE)));
    }
    Ok(problems)
}

async fn ask(unit: &Path, made_up_outputs: &str) -> anyhow::Result<Option<Rendered>> {
    let scratch = tempfile::tempdir()?;
    let scratch = scratch.path();
    fs::write(scratch.join("terraform"), NO_TERRAFORM)?;
    fs::set_permissions(scratch.join("terraform"), PermissionsExt::from_mode(0o700))?;
    fs::write(scratch.join("outputs"), "{}")?;
    if let Some(rendered) = render_in(unit, unit, scratch).await? {
        return Ok(Some(rendered));
    }
    // Without mocks, its inputs cannot be rendered. As another unit's dependency it needs only its backend.
    fs::write(scratch.join("outputs"), made_up_outputs)?;
    fs::write(scratch.join("files"), "")?;
    fs::write(
        scratch.join(UNIT_FILE),
        "dependency \"it\" {\n  config_path = get_env(\"OUTCROP_UNIT\")\n}\n",
    )?;
    let rendered = render_in(scratch, unit, scratch).await?;
    Ok(rendered.and(fs::read_to_string(scratch.join("files")).ok()).map(Rendered::generating))
}

/// Its own messages are left out, since they quote the files and their values.
async fn render_in(folder: &Path, unit: &Path, scratch: &Path) -> anyhow::Result<Option<Rendered>> {
    let mut command = Command::new("terragrunt");
    command
        .args(["render", "--json", "--non-interactive"])
        .current_dir(folder)
        .env("OUTCROP_UNIT", unit)
        .env("TG_TF_PATH", scratch.join("terraform"))
        .env("TG_DOWNLOAD_DIR", scratch.join(".downloads"))
        .env(super::setup::NO_DIRECT_READS, "true")
        .stdin(Stdio::null())
        .kill_on_drop(true);
    let Ok(ended) = tokio::time::timeout(PATIENCE, command.output()).await else { return Ok(None) };
    let ended = ended.context("cannot run terragrunt")?;
    Ok(serde_json::from_slice(&ended.stdout).ok().filter(|_| ended.status.success()))
}
