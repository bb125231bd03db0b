//! The outputs for which a mock or a fallback would silently stand in, if Outcrop kept them back.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use super::setup::Setup;
use crate::cli::configurations::Configurations;
use crate::cli::output;
use crate::migration::Invocation;
use crate::pattern::Pattern;

/// By a pattern for the units' folders.
type Required = BTreeMap<PathBuf, BTreeSet<String>>;

/// `unit` is the dependency. If that is not known, what goes for any goes for it.
pub fn outputs_of(unit: Option<&Path>, setup: &Setup) -> anyhow::Result<Vec<String>> {
    // It is worked out at the first read, since Terragrunt may generate units until then.
    let file = setup.folder.join("required.json");
    let required: Required = match std::fs::read(&file) {
        Ok(known) => serde_json::from_slice(&known)?,
        Err(_) => {
            let (found, draft) =
                (find(&setup.invocation), tempfile::NamedTempFile::new_in(&setup.folder)?);
            std::fs::write(&draft, serde_json::to_vec(&found)?)?;
            draft.persist(file).map(|_| found)?
        }
    };
    let applies = |folders: &Path| {
        unit.is_none_or(|unit| {
            Pattern::new(folders.to_string_lossy()).matches(&unit.to_string_lossy())
        })
    };
    let names =
        required.into_iter().filter(|(folders, _)| applies(folders)).flat_map(|(_, names)| names);
    Ok(Vec::from_iter(BTreeSet::from_iter(names)))
}

fn find(Invocation { folder, file, runs_many, runs_dependents, .. }: &Invocation) -> Required {
    let (mut configurations, mut required) = (Configurations::default(), Required::new());
    let repository =
        folder.ancestors().find(|above| *runs_dependents && above.join(".git").exists());
    match runs_many {
        true => configurations
            .read_units(repository.unwrap_or(folder), file.file_name().unwrap_or_default()),
        false => configurations.read_unit(&folder.join(file)),
    }
    for fault in configurations.units.0.values().flat_map(|unit| &unit.module.faults) {
        output::warn(&format!(
            "warning: {fault}. So a mock or `try` there may stand in for an output that is not shared"
        ));
    }
    for (folders, names) in configurations.units.may_be_missed() {
        required.entry(folders.canonicalize().unwrap_or(folders)).or_default().extend(names);
    }
    required
}
