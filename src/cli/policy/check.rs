//! `outcrop policy check`.

use std::path::PathBuf;

use clap::Args;
use serde_json::json;

use crate::cli::{Outcome, output};
use crate::policy::{self, Diagnostic};
use crate::policy_folder;

#[derive(Args)]
pub struct Check {
    #[arg(env = "OUTCROP_POLICIES", value_name = "DIR")]
    folder: PathBuf,
    /// Exit with 1 for warnings too
    #[arg(long, env = "OUTCROP_STRICT")]
    strict: bool,
    /// Print `valid`, `errors` and `warnings` as JSON
    #[arg(long, env = "OUTCROP_JSON")]
    json: bool,
}

impl Check {
    pub fn run(self) -> Outcome {
        let parsed = policy::parse(&self.folder, &policy_folder::read(&self.folder));
        let (errors, warnings) = match &parsed {
            Ok(policy) => (&[][..], &policy.warnings[..]),
            Err(errors) => (&errors[..], &[][..]),
        };
        if self.json {
            output::json(
                &json!({"valid": parsed.is_ok(), "errors": errors, "warnings": warnings}),
            )?;
        } else if let Ok(policy) = &parsed {
            for warning in warnings {
                let message = format!("warning: {}", warning.message);
                output::warn(&Diagnostic { message, ..warning.clone() }.to_string());
            }
            output::print(&format!(
                "The policy is valid. Issuers: {}, producers: {}, consumers: {}, operators: {}. \
                 Warnings: {}.\n",
                policy.issuers.len(),
                policy.producer_entries().count(),
                policy.consumers.len(),
                policy.operators.len(),
                warnings.len()
            ))?;
        } else {
            errors.iter().for_each(|error| output::warn(&error.to_string()));
            let count = match errors.len() {
                count @ ..=policy::MAX_ERRORS => count.to_string(),
                _ => format!("over {}", policy::MAX_ERRORS),
            };
            output::warn(&format!("The policy is invalid. Errors: {count}."));
        }
        output::status(errors.is_empty() && (warnings.is_empty() || !self.strict))
    }
}
