//! `outcrop policy expand`.

use std::path::PathBuf;

use clap::Args;

use crate::cli::{Outcome, output};
use crate::policy;
use crate::policy_folder;

#[derive(Args)]
pub struct Expand {
    #[arg(env = "OUTCROP_POLICIES", value_name = "DIR")]
    folder: PathBuf,
    /// Print a JSON object with each file's entries
    #[arg(long, env = "OUTCROP_JSON")]
    json: bool,
}

impl Expand {
    pub fn run(self) -> Outcome {
        let files = policy_folder::read(&self.folder);
        super::parse(&self.folder, &files)?;
        let files = policy::expanded(&files);
        if self.json {
            return output::json(&files);
        }
        let mut text = String::new();
        for (path, entries) in &files {
            let path = output::printable(&path.display().to_string());
            text += &format!("---\n# {path}\n{}", serde_saphyr::to_string(entries)?);
        }
        output::print(&text)
    }
}
