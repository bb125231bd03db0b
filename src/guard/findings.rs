//! What the guard found, and what it must remember: suspicion lasts until the value changes.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::fingerprint::Fingerprint;
use super::notices::Notices;
use super::{Mode, Rules};

/// How many values of one output are remembered while readings are held or in doubt.
const MAX_VALUES: usize = 8;
/// How many outputs are remembered while they are gone or flagged.
const MAX_DORMANT: usize = 10_000;

/// The rules by which a secret is traced from elsewhere in the state.
pub(super) const COPY: &str = "copy";
pub(super) const ALTERED_COPY: &str = "altered-copy";
const REMEDY: &str = "mark the output `sensitive`, and rotate the secret";

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Evidence {
    /// Marked text that reads like a host, a name or an id. Only `strict` heeds it.
    Faint,
    Weak,
    Strong,
}

#[derive(
    Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema, strum::IntoStaticStr,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
#[schema(as = Evidence)]
pub enum Strength {
    /// The state marks the text as sensitive, but it may well be a name or an identifier.
    Weak,
    /// The text's place or format says that it is a secret, or it is marked and looks like one.
    Strong,
}

impl Strength {
    pub fn as_str(self) -> &'static str {
        self.into()
    }
}

/// The leak guard's findings, for operators.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[schema(as = LeakReport)]
pub struct Report {
    pub findings: Vec<Finding>,
    /// What limited the search.
    pub notes: Vec<String>,
}

/// An unflagged output that holds a secret.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Finding {
    pub output: String,
    pub evidence: Strength,
    /// If not, the output is shared and this is a warning.
    pub withheld: bool,
    /// Where the secret lives, such as `random_password.db.result`.
    pub address: String,
    /// What found it, such as `copy` or `github-token`.
    #[serde(default = "copy")]
    pub rule: String,
    /// What to do if it is a leak.
    #[serde(default)]
    pub remedy: String,
    /// The line to add to the producer's policy if this is a false alarm.
    pub advice: String,
}

fn copy() -> String {
    COPY.to_owned()
}

impl Finding {
    /// What the output holds, to follow its name.
    pub fn cause(&self) -> String {
        let Self { address, rule, .. } = self;
        match address.strip_prefix("output.") == Some(&self.output) {
            true => format!("looks like a secret by the rule `{rule}`"),
            false => format!("holds text of {address}, by the rule `{rule}`"),
        }
    }

    pub fn next_steps(&self) -> String {
        format!("{REMEDY}; or if it is harmless, add `{}`", self.advice)
    }
}

/// The store keeps this as JSON, so a new field needs a default.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Findings {
    verdicts: BTreeMap<String, Verdict>,
    suspicions: BTreeMap<String, Vec<Suspicion>>,
    notes: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) notices: Option<Box<Notices>>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Match {
    pub evidence: Evidence,
    pub address: String,
    #[serde(default = "copy")]
    pub rule: String,
    /// Whether the secret is in the output's type, and not in its value.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub in_type: bool,
}

/// The texts of an output that would be shared.
#[derive(Clone, Copy)]
pub(super) struct Contents<'a> {
    pub value: &'a str,
    pub ty: &'a str,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
struct Verdict {
    cause: Match,
    withheld: bool,
    /// Only an earlier state gives this evidence.
    remembered: bool,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
struct Suspicion {
    cause: Match,
    value: Fingerprint,
}

impl Match {
    pub fn new(evidence: Evidence, address: &str, rule: &str) -> Self {
        Self { evidence, address: address.to_owned(), rule: rule.to_owned(), in_type: false }
    }

    /// The part that holds the secret. Suspicion lasts until that part changes.
    fn part<'a>(&self, contents: Contents<'a>) -> &'a str {
        if self.in_type { contents.ty } else { contents.value }
    }

    fn lasts(&self, mode: Mode) -> bool {
        self.evidence == Evidence::Strong || mode == Mode::Strict
    }

    fn withholds(&self, mode: Mode) -> bool {
        self.lasts(mode) && mode != Mode::Report
    }
}

impl Findings {
    /// Judges the unflagged outputs, given by name, by this state and by earlier ones.
    pub(super) fn judge(
        &self,
        outputs: &BTreeMap<&str, Contents>,
        mut matches: BTreeMap<String, Match>,
        notes: Vec<String>,
        rules: &Rules,
        lineage: &str,
    ) -> Self {
        let lasts = |cause: &Match| cause.lasts(rules.mode);
        let lasting = matches.values().filter(|cause| lasts(cause)).count();
        // An output that is gone or flagged may come back with the value that it had.
        let dormant = self
            .suspicions
            .iter()
            .filter(|(name, _)| !outputs.contains_key(name.as_str()) && !rules.trust.matches(name))
            .take(MAX_DORMANT)
            .map(|(name, suspicions)| (name.clone(), suspicions.clone()));
        let mut next = Self { suspicions: dormant.collect(), notes, ..Self::default() };

        for (&name, &contents) in outputs.iter().filter(|(name, _)| !rules.trust.matches(name)) {
            let earlier = (self.suspicions.get(name).into_iter().flatten())
                .filter(|earlier| lasts(&earlier.cause))
                .filter(|earlier| earlier.value.matches(earlier.cause.part(contents)))
                .max_by_key(|earlier| earlier.cause.evidence);
            let (cause, remembered) = match (matches.remove(name), earlier) {
                (Some(now), Some(earlier)) if now.evidence < earlier.cause.evidence => {
                    (earlier.cause.clone(), true)
                }
                (Some(now), _) => (now, false),
                (None, Some(earlier)) => (earlier.cause.clone(), true),
                (None, None) => continue,
            };
            if lasts(&cause) {
                let same_part = earlier.filter(|earlier| earlier.cause.in_type == cause.in_type);
                let value = same_part.map_or_else(
                    || {
                        Fingerprint::new(
                            cause.part(contents),
                            &format!("{lineage}/{name}"),
                            lasting,
                        )
                    },
                    |earlier| earlier.value.clone(),
                );
                let suspicion = Suspicion { cause: cause.clone(), value };
                next.suspicions.insert(name.to_owned(), vec![suspicion]);
            }
            if !rules.withhold.matches(name) {
                let withheld = cause.withholds(rules.mode);
                next.verdicts.insert(name.to_owned(), Verdict { cause, withheld, remembered });
            }
        }
        next
    }

    pub(super) fn withholds(&self, output: &str) -> bool {
        self.verdicts.get(output).is_some_and(|verdict| verdict.withheld)
    }

    /// Whether today's rules would withhold this output on the evidence that is already known.
    pub fn condemns(&self, output: &str, rules: &Rules) -> bool {
        self.verdicts.get(output).is_some_and(|verdict| verdict.cause.withholds(rules.mode))
            && !rules.trust.matches(output)
    }

    /// Adds what a reading found that is held or in doubt. Such a reading clears nothing.
    pub fn include(&mut self, seen: &Self) {
        for (name, verdict) in &seen.verdicts {
            if verdict.withheld || !self.withholds(name) {
                self.verdicts.insert(name.clone(), verdict.clone());
            }
        }
        for (name, suspicions) in &seen.suspicions {
            let known = self.suspicions.entry(name.clone()).or_default();
            for suspicion in suspicions {
                if !known.contains(suspicion) {
                    known.push(suspicion.clone());
                }
            }
            // The first is the accepted reading's, to which the state may well return.
            while known.len() > MAX_VALUES
                && let Some(oldest) = known.iter().skip(1).position(|old| !suspicions.contains(old))
            {
                known.remove(oldest + 1);
            }
        }
        self.notes.clone_from(&seen.notes);
        if self.notices.is_some() || seen.notices.is_some() {
            let mut notices = self.notices.take().unwrap_or_default();
            notices.include(&seen.notices.clone().unwrap_or_default());
            self.set_notices(*notices);
        }
    }

    /// What remains when there is no state: nothing to report, and nothing forgotten.
    pub fn without_state(&self) -> Self {
        let notices = self.notices.as_ref().map(|notices| notices.without_state().into());
        Self { suspicions: self.suspicions.clone(), notices, ..Self::default() }
    }

    pub fn report(&self) -> Report {
        let finding = |(name, verdict): (&String, &Verdict)| Finding {
            output: name.clone(),
            evidence: if verdict.cause.evidence == Evidence::Strong {
                Strength::Strong
            } else {
                Strength::Weak
            },
            rule: verdict.cause.rule.clone(),
            remedy: REMEDY.to_owned(),
            withheld: verdict.withheld,
            address: verdict.cause.address.clone(),
            advice: advice_to_trust([name.as_str()]),
        };
        let remembered =
            self.verdicts.iter().filter(|(_, verdict)| verdict.remembered).map(|(name, _)| {
                format!("`{name}` still has the value in which an earlier state showed a secret")
            });
        let notices = self.notices.iter().flat_map(|notices| notices.notes());
        Report {
            findings: self
                .verdicts
                .iter()
                .filter(|(_, it)| it.withheld || it.cause.evidence > Evidence::Faint)
                .map(finding)
                .collect(),
            notes: self.notes.iter().cloned().chain(remembered).chain(notices).collect(),
        }
    }
}

pub fn advice_to_trust<'a>(outputs: impl IntoIterator<Item = &'a str>) -> String {
    format!("trust: [{}]", Vec::from_iter(outputs.into_iter().map(yaml_text)).join(", "))
}

/// Quoted only if it has to be.
pub fn yaml_text(name: &str) -> String {
    let is_plain = name.starts_with(|first: char| first.is_alphabetic() || first == '_')
        && name.chars().all(|character| character.is_alphanumeric() || "_-".contains(character))
        && !name.eq_ignore_ascii_case("null");
    if is_plain { name.to_owned() } else { serde_json::Value::from(name).to_string() }
}
