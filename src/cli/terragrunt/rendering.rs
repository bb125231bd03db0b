//! Asks Terragrunt where its units' states are.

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
/// Terragrunt reads every dependency to render a unit. To this Terraform, none has a state.
const NO_TERRAFORM: &str = "#!/bin/sh
case \"$1\" in
  *version) echo 'Terraform v1.99.0' ;;
  output) echo '{}' ;;
esac
";

/// Renders every unit, and those that they depend on. Gives what went wrong.
pub async fn render_all(configurations: &mut Configurations) -> anyhow::Result<Vec<String>> {
    let scratch = tempfile::tempdir()?;
    let terraform = scratch.path().join("terraform");
    std::fs::write(&terraform, NO_TERRAFORM)?;
    std::fs::set_permissions(&terraform, PermissionsExt::from_mode(0o700))?;
    let (mut pending, mut problems) =
        (Vec::from_iter(configurations.units.0.keys().cloned()), Vec::new());
    while !pending.is_empty() {
        output::warn(&format!("Asking Terragrunt about {}", counted(pending.len(), "unit")));
        let results =
            stream::iter(&pending).map(|folder| render(folder, &terraform)).buffered(AT_ONCE);
        for (folder, result) in pending.iter().zip(results.collect::<Vec<_>>().await) {
            match (result?, configurations.units.0.get_mut(folder)) {
                (Ok(rendered), Some(unit)) => unit.take(folder, rendered),
                (result, _) => {
                    problems.extend(result.err().map(|why| format!("{}: {why}", shown(folder))))
                }
            }
        }
        let units = &configurations.units.0;
        let is_new =
            |folder: &&PathBuf| !units.contains_key(*folder) && folder.join(UNIT_FILE).is_file();
        pending =
            units.values().flat_map(|unit| unit.dependencies()).filter(is_new).cloned().collect();
        pending.sort();
        pending.dedup();
        pending.iter().for_each(|folder| configurations.read_unit(folder));
    }
    Ok(problems)
}

/// Its own messages are left out, since they quote the files and their values.
async fn render(folder: &Path, terraform: &Path) -> anyhow::Result<Result<Rendered, &'static str>> {
    let downloads = tempfile::tempdir()?;
    let mut command = Command::new("terragrunt");
    command
        .args(["render", "--json", "--non-interactive"])
        .current_dir(folder)
        .env("TG_TF_PATH", terraform)
        .env("TG_DOWNLOAD_DIR", downloads.path())
        .env(super::session::NO_DIRECT_READS, "true")
        .stdin(Stdio::null())
        .kill_on_drop(true);
    let Ok(ended) = tokio::time::timeout(PATIENCE, command.output()).await else {
        return Ok(Err("`terragrunt render --json` did not end within two minutes"));
    };
    let ended = ended.context("cannot run terragrunt")?;
    let rendered = serde_json::from_slice(&ended.stdout).ok().filter(|_| ended.status.success());
    Ok(rendered.ok_or("`terragrunt render --json` fails: run it there to see why"))
}
