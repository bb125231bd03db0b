//! Decides which outputs are shareable. Nothing else of a state gets past this module.

mod alterations;
mod budget;
#[cfg(test)]
mod budget_tests;
mod decode;
mod documents;
mod extract;
mod findings;
mod fingerprint;
mod formats;
mod hunt;
mod inflate;
mod invented;
mod keys;
#[cfg(test)]
mod kind_tests;
mod maps;
mod needles;
mod notices;
mod outputs;
mod own;
mod own_names;
mod places;
mod rules;
mod search;
mod settings;
mod shapes;
mod signs;
#[cfg(test)]
mod tests;
#[cfg(test)]
mod type_tests;
mod urls;

use std::collections::BTreeSet;
use std::io::Read;

pub use findings::{Finding, Findings, Report, advice_to_trust, yaml_text};
pub use outputs::{Outputs, Reason, Shareable};

use crate::pattern::Patterns;
use crate::state::inputs::Inputs;
use crate::state::plan::Plan;
use crate::state::{self, Output, StateError};

/// A producer's say in what is shared.
#[derive(Debug, Clone, Default)]
pub struct Rules {
    pub withhold: Patterns,
    /// Exempt from the leak guard, and from nothing else.
    pub trust: Patterns,
    pub mode: Mode,
}

/// Which evidence of a leak withholds an output.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, strum::IntoStaticStr, strum::VariantArray)]
#[strum(serialize_all = "snake_case")]
pub enum Mode {
    /// Strong evidence.
    #[default]
    Standard,
    /// Weak evidence too.
    Strict,
    /// None: findings are only warnings.
    Report,
}

impl Mode {
    pub fn as_str(self) -> &'static str {
        self.into()
    }
}

/// All that later stages may know of a state.
#[derive(Debug, Clone)]
pub struct Screened {
    /// A digest of the lineage: states are compared by it, and its text is not needed.
    pub lineage: String,
    pub serial: u64,
    /// Digests of the tainted instances' addresses, 1,000 at most. Past that, a new one may be left out.
    pub taints: BTreeSet<String>,
    /// Whether the state shows that its last apply failed. Not every failure does show.
    pub has_failed: bool,
    pub inputs: Inputs,
    pub outputs: Outputs,
    pub findings: Findings,
}

/// `earlier` is what the producer's earlier readings found.
pub fn screen(
    mut input: impl Read,
    max_bytes: u64,
    rules: &Rules,
    earlier: &Findings,
) -> Result<Screened, StateError> {
    screen_here(&mut input, max_bytes, rules, earlier)
}

/// Generic code would be compiled in the caller's crate, which is optimised for size.
#[inline(never)]
fn screen_here(
    input: &mut dyn Read,
    max_bytes: u64,
    rules: &Rules,
    earlier: &Findings,
) -> Result<Screened, StateError> {
    let (mut hunt, mut inputs) = (hunt::Hunt::default(), Inputs::default());
    let state = state::read(input, max_bytes, &mut (&mut hunt, &mut inputs))?;
    Ok(Screened { inputs, ..judge(state, hunt, rules, earlier) })
}

/// The same, with a second observer of the one pass. It sees secrets, and must keep none.
pub fn screen_watched(
    input: impl Read,
    max_bytes: u64,
    rules: &Rules,
    earlier: &Findings,
    watcher: &mut impl state::Observer,
) -> Result<Screened, StateError> {
    let mut hunt = hunt::Hunt::default();
    let state = state::read(input, max_bytes, &mut (&mut hunt, watcher))?;
    Ok(judge(state, hunt, rules, earlier))
}

/// The state that a plan would leave, as far as it is known.
pub fn screen_plan(plan: &Plan, rules: &Rules) -> Result<Screened, StateError> {
    let mut hunt = hunt::Hunt::default();
    let state = state::read(plan.as_state().as_bytes(), u64::MAX, &mut hunt)?;
    for (output, address) in plan.outputs_made_of_secrets() {
        hunt.search.convict(
            &output,
            findings::Match::new(findings::Evidence::Strong, &address, "reference"),
        );
    }
    Ok(judge(state, hunt, rules, &Findings::default()))
}

fn judge(state: state::State, mut hunt: hunt::Hunt, rules: &Rules, earlier: &Findings) -> Screened {
    let messages = std::mem::take(&mut hunt.messages);
    let (matches, notes) = hunt.finish(state.writer);
    let notices = notices::RawNotices::new(messages, &matches);
    let unflagged = state.outputs.iter().filter_map(|(name, output)| match output {
        Output::Sensitive => None,
        Output::Unflagged { value, ty } => {
            Some((name.as_str(), findings::Contents { value: value.get(), ty: ty.get() }))
        }
    });
    let mut findings = earlier.judge(&unflagged.collect(), matches, notes, rules, &state.lineage);
    let mut outputs = Outputs::default();
    for (name, output) in state.outputs {
        let reason = match output {
            Output::Sensitive => Reason::Sensitive,
            _ if rules.withhold.matches(&name) => Reason::Policy,
            _ if findings.withholds(&name) => Reason::SuspectedSecret,
            Output::Unflagged { value, ty } => {
                outputs.shared.insert(name, Shareable::new(value, ty));
                continue;
            }
        };
        outputs.withheld.insert(name, reason);
    }
    let earlier = earlier.notices.clone().unwrap_or_default();
    findings.set_notices(earlier.judge(notices, &outputs, &state.lineage));
    Screened {
        lineage: crate::digest::of(&state.lineage),
        serial: state.serial,
        has_failed: state.has_failed_check || !state.taints.is_empty(),
        inputs: Inputs::default(),
        taints: state.taints,
        outputs,
        findings,
    }
}
