//! `outcrop inspect`.

use std::fs::Metadata;
use std::io::{Cursor, Read};
use std::path::PathBuf;

use anyhow::{Context, anyhow, bail};
use clap::Args;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use serde::Serialize;
use strum::VariantArray;

use super::{Outcome, output};
use crate::api::bodies::Values;
use crate::connect::aws::Aws;
use crate::fetch::{Input, Screener};
use crate::guard::{self, Findings, Mode, Reason, Report, Rules, Screened};
use crate::policy::{Encryption, KeyProvider, Secret, StateKey};
use crate::state::StateError;
use crate::state::plan::{self, Plan, PlanError};

/// It has no flag, since every user of a machine can see a command's arguments.
const PASSPHRASE_VARIABLE: &str = "OUTCROP_PASSPHRASE";

#[derive(Args)]
pub struct Inspect {
    /// A state, or what `terraform show -json PLAN` prints. - for standard input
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
        let rules = Rules {
            withhold: self.withhold.iter().map(|pattern| pattern.trim()).collect(),
            trust: self.trust.iter().map(|pattern| pattern.trim()).collect(),
            mode: self.leak_guard,
        };
        let (Screened { mut outputs, findings, .. }, unknown) = self.screen(&rules).await?;
        let mut report = findings.report();
        if !unknown.is_empty() {
            report.notes.push(format!(
                "known only after the apply, so not searched in full: {}",
                unknown.join(", ")
            ));
        }
        let withheld = outputs.withheld().clone();
        unknown.iter().for_each(|name| _ = outputs.withhold(name, Reason::Policy));
        let inspection = Inspection {
            outputs: Values::new(
                outputs.shared(),
                withheld.iter().map(|(name, reason)| (name, *reason)),
            ),
            report,
        };
        if self.json {
            output::json(&inspection)?;
        } else {
            output::print(&inspection.for_people())?;
        }
        let is_suspected = inspection.report.findings.iter().any(|finding| finding.withheld);
        output::status(!(self.check && is_suspected))
    }

    /// With the outputs of a plan that are not known yet.
    async fn screen(&self, rules: &Rules) -> anyhow::Result<(Screened, Vec<String>)> {
        let name = self.state.display();
        let refused = |error: StateError| anyhow!("{name}: {error} [{}]", error.code());
        let (mut reader, size): (Box<dyn Read + Send>, _) = if self.state.as_os_str() == "-" {
            (Box::new(std::io::stdin()), None)
        } else {
            let file =
                std::fs::File::open(&self.state).with_context(|| format!("cannot open {name}"))?;
            // A pipe has no size to go by.
            let size = Some(file.metadata()?).filter(Metadata::is_file).map(|file| file.len());
            (Box::new(file), size)
        };
        // A state is read as it arrives, and a plan whole.
        let mut start = Vec::new();
        let interrupted = |error: std::io::Error| refused(StateError::Interrupted(error.kind()));
        reader.by_ref().take(64).read_to_end(&mut start).map_err(interrupted)?;
        if Plan::may_start_with(&start) {
            reader
                .by_ref()
                .take(plan::MAX_BYTES as u64)
                .read_to_end(&mut start)
                .map_err(interrupted)?;
            match Plan::read(&start) {
                Err(PlanError::NotAPlan(_) | PlanError::Malformed(_)) => {}
                Err(error) => bail!("{name}: {error}"),
                Ok(plan) => {
                    let unknown = plan
                        .outputs()
                        .into_iter()
                        .filter(|(_, it)| it.known_after_apply && !it.sensitive);
                    return Ok((
                        guard::screen_plan(&plan, rules).map_err(refused)?,
                        unknown.map(|(name, _)| name).collect(),
                    ));
                }
            }
        }
        let http = crate::connect::http::client()?;
        let screener = Screener::new(Aws::new(), http, self.max_state_size, u64::MAX);
        let input = Input::from_reader(Cursor::new(start).chain(reader), size);
        let screened =
            screener.screen(input, self.encryption().as_ref(), rules, &Findings::default()).await;
        Ok((screened.map_err(refused)?, Vec::new()))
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
                    finding.rule.clone(),
                    finding.address.clone(),
                    finding.advice.clone(),
                ]
            });
            let heading = ["SUSPECTED", "RESULT", "EVIDENCE", "RULE", "SOURCE", "IF HARMLESS, ADD"];
            sections.push(format!(
                "If one of these is a leak, {}.\n{}",
                report.findings[0].remedy,
                output::table(heading, rows)
            ));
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
    PossibleValuesParser::new(Mode::VARIANTS.iter().map(|mode| mode.as_str())).try_map(|chosen| {
        Mode::VARIANTS.iter().copied().find(|mode| mode.as_str() == chosen).ok_or("unknown mode")
    })
}
