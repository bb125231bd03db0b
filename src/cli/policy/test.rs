//! `outcrop policy test`.

use std::path::PathBuf;

use anyhow::ensure;
use clap::Args;
use serde_json::json;

use crate::cli::{Outcome, output};
use crate::policy::CaseResult;

#[derive(Args)]
pub struct Test {
    #[arg(env = "OUTCROP_POLICIES", value_name = "DIR")]
    folder: PathBuf,
    /// Print `passed`, `failed` and `tests` as JSON
    #[arg(long, env = "OUTCROP_JSON")]
    json: bool,
}

impl Test {
    pub fn run(self) -> Outcome {
        let results = super::load(&self.folder)?.run_tests();
        ensure!(
            !results.is_empty(),
            "the policy has no tests: add cases under `tests:` in any of its files"
        );
        let failed = results.iter().filter(|result| !result.failures.is_empty()).count();
        let passed = results.len() - failed;
        if self.json {
            output::json(&json!({"passed": passed, "failed": failed, "tests": results}))?;
        } else {
            let lines = output::lines(results.iter().flat_map(describe));
            output::print(&format!("{lines}Passed: {passed}, failed: {failed}.\n"))?;
        }
        output::status(failed == 0)
    }
}

fn describe(CaseResult { name, position, failures }: &CaseResult) -> impl Iterator<Item = String> {
    let heading = match failures.is_empty() {
        true => format!("ok      {name}"),
        false => format!("FAILED  {name} ({position})"),
    };
    [heading].into_iter().chain(failures.iter().map(|failure| format!("        {failure}")))
}
