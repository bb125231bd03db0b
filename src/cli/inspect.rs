//! `outcrop inspect`.

use std::fs::Metadata;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, anyhow};
use clap::Args;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use serde::Serialize;

use super::{Outcome, output};
use crate::api::bodies::Values;
use crate::connect::aws::Aws;
use crate::fetch::{Input, Screener};
use crate::guard::{Findings, Mode, Report, Rules};
use crate::policy::{Encryption, KeyProvider, Secret, StateKey};
use crate::state::StateError;

/// It has no flag, since every user of a machine can see a command's arguments.
const PASSPHRASE_VARIABLE: &str = "OUTCROP_PASSPHRASE";

#[derive(Args)]
pub struct Inspect {
    /// A state file, or - for standard input
    state: PathBuf,
    /// Print `values`, `types`, `withheld`, `findings` and `notes` as JSON
    #[arg(long, env = "OUTCROP_JSON")]
    json: bool,
    /// Exit with 1 if an output is suspected of holding a secret. Mere warnings do not count
    #[arg(long, env = "OUTCROP_CHECK")]
    check: bool,
    /// The producer's `leak_guard`
    #[arg(long, env = "OUTCROP_LEAK_GUARD", value_name = "MODE", default_value = "standard", value_parser = mode())]
    leak_guard: Mode,
    /// The producer's `trust`: outputs that are exempt from the leak guard
    #[arg(long, env = "OUTCROP_TRUST", value_name = "PATTERNS", value_delimiter = ',')]
    trust: Vec<String>,
    /// The producer's `withhold`: outputs that are never shared
    #[arg(long, env = "OUTCROP_WITHHOLD", value_name = "PATTERNS", value_delimiter = ',')]
    withhold: Vec<String>,
    /// Larger states are refused
    #[arg(long, env = "OUTCROP_MAX_STATE_SIZE", value_name = "BYTES", default_value_t = crate::state::DEFAULT_MAX_BYTES)]
    max_state_size: u64,
    /// A file with the passphrase of a state that OpenTofu encrypted. Or set OUTCROP_PASSPHRASE
    #[arg(long, env = "OUTCROP_PASSPHRASE_FILE", value_name = "FILE")]
    passphrase_file: Option<PathBuf>,
    /// The encryption method's `aad`, such as 1,2,3
    #[arg(long, env = "OUTCROP_AAD", value_name = "BYTES", value_delimiter = ',')]
    aad: Vec<u8>,
    /// Read a state that is not encrypted, even though there is a passphrase
    #[arg(long, env = "OUTCROP_ALLOW_UNENCRYPTED")]
    allow_unencrypted: bool,
}

#[derive(Serialize)]
struct Inspection {
    #[serde(flatten)]
    outputs: Values,
    #[serde(flatten)]
    report: Report,
}

impl Inspect {
    pub async fn run(self) -> Outcome {
        let refused =
            |error: StateError| anyhow!("{}: {error} [{}]", self.state.display(), error.code());
        let input = if self.state.as_os_str() == "-" {
            Input::from_reader(std::io::stdin(), None)
        } else {
            let file = std::fs::File::open(&self.state)
                .with_context(|| format!("cannot open {}", self.state.display()))?;
            // A pipe has no size to go by.
            let size = Some(file.metadata()?).filter(Metadata::is_file).map(|file| file.len());
            Input::from_reader(file, size)
        };
        let rules = Rules {
            withhold: self.withhold.iter().map(|pattern| pattern.trim()).collect(),
            trust: self.trust.iter().map(|pattern| pattern.trim()).collect(),
            mode: self.leak_guard,
        };
        let (screener, encryption) =
            (Screener::new(Aws::new(), self.max_state_size, u64::MAX), self.encryption());
        let screened = screener
            .screen(input, encryption.as_ref(), &rules, &Findings::default())
            .await
            .map_err(refused)?;
        let withheld = screened.outputs.withheld().iter().map(|(name, reason)| (name, *reason));
        let inspection = Inspection {
            outputs: Values::new(screened.outputs.shared(), withheld),
            report: screened.findings.report(),
        };
        if self.json {
            output::json(&inspection)?;
        } else {
            output::print(&inspection.for_people())?;
        }
        let is_suspected = inspection.report.findings.iter().any(|finding| finding.withheld);
        Ok(if self.check && is_suspected { ExitCode::FAILURE } else { ExitCode::SUCCESS })
    }

    fn encryption(&self) -> Option<Encryption> {
        let variable = || {
            std::env::var_os(PASSPHRASE_VARIABLE).map(|_| Secret::Env(PASSPHRASE_VARIABLE.into()))
        };
        let passphrase = self.passphrase_file.clone().map(Secret::File).or_else(variable)?;
        let provider = KeyProvider::Passphrase(passphrase);
        Some(Encryption {
            keys: vec![StateKey { provider, alias: None, aad: self.aad.clone() }],
            allows_unencrypted: self.allow_unencrypted,
        })
    }
}

impl Inspection {
    fn for_people(&self) -> String {
        let Self { outputs, report } = self;
        let mut sections = vec![output::values_table(outputs)];
        if !report.findings.is_empty() {
            let rows = report.findings.iter().map(|finding| {
                [
                    finding.output.clone(),
                    if finding.withheld { "withheld" } else { "warning" }.to_owned(),
                    finding.evidence.as_str().to_owned(),
                    finding.address.clone(),
                    finding.advice.clone(),
                ]
            });
            let heading = ["SUSPECTED", "RESULT", "EVIDENCE", "HOLDS TEXT OF", "IF HARMLESS, ADD"];
            sections.push(output::table(heading, rows));
        }
        sections
            .extend(report.notes.iter().map(|note| format!("Note: {}\n", output::printable(note))));
        sections.push(format!(
            "{} shared, {} withheld\n",
            outputs.values.len(),
            outputs.withheld.len()
        ));
        sections.join("\n")
    }
}

fn mode() -> impl TypedValueParser<Value = Mode> {
    PossibleValuesParser::new(Mode::NAMED.map(|(name, _)| name)).try_map(|chosen| {
        let named = Mode::NAMED.into_iter().find(|(name, _)| *name == chosen);
        named.map(|(_, mode)| mode).ok_or("unknown mode")
    })
}
