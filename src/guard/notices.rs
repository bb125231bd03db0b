//! OpenTofu's `deprecated` messages. They are text of the state, so they are searched like values.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::findings::{Contents, Match};
use super::{Findings, Mode, Outputs, Rules};

const MAX_CHARS: usize = 500;

/// The name under which an output's message is searched. No output has it.
pub fn search_name(output: &str) -> String {
    format!("{output}\0deprecated")
}

/// The output that is searched under this name, in its value or in its message.
pub fn output_of(search_name: &str) -> &str {
    search_name.strip_suffix("\0deprecated").unwrap_or(search_name)
}

/// What one state says, with what the search found in it.
pub struct RawNotices {
    texts: BTreeMap<String, String>,
    matches: BTreeMap<String, Match>,
}

impl RawNotices {
    pub fn new(texts: BTreeMap<String, String>, found: &BTreeMap<String, Match>) -> Self {
        let matched = |name: &String| Some((name.clone(), found.get(&search_name(name))?.clone()));
        Self { matches: texts.keys().filter_map(matched).collect(), texts }
    }
}

/// Only the head has them, so no earlier release keeps a message that turns out to be secret.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Notices {
    /// By output. `None` if the message is kept back.
    texts: BTreeMap<String, Option<String>>,
    judged: Findings,
}

impl Notices {
    /// A message is dispensable, so any evidence keeps it back, whatever `trust` and `leak_guard` say.
    pub fn judge(&self, raw: RawNotices, outputs: &Outputs, lineage: &str) -> Self {
        let texts = raw.texts.iter().map(|(name, text)| (name.as_str(), text.as_str()));
        let contents = texts.clone().map(|(name, value)| (name, Contents { value, ty: "" }));
        let rules = Rules { mode: Mode::Strict, ..Rules::default() };
        let judged =
            self.judged.judge(&contents.collect(), raw.matches, Vec::new(), &rules, lineage);
        let shared = texts.filter(|(name, _)| outputs.shared.contains_key(*name));
        let screen = |(name, text): (&str, &str)| {
            let passes = !judged.withholds(name);
            (name.to_owned(), passes.then(|| text.trim().chars().take(MAX_CHARS).collect()))
        };
        Self { texts: shared.map(screen).collect(), judged }
    }

    /// A reading that is held or in doubt adds no message, and drops those that it does not vouch for.
    pub fn include(&mut self, seen: &Self) {
        self.judged.include(&seen.judged);
        for (name, text) in &mut self.texts {
            if seen.texts.get(name) != Some(text) {
                *text = None;
            }
        }
    }

    pub fn without_state(&self) -> Self {
        Self { texts: BTreeMap::new(), judged: self.judged.without_state() }
    }

    pub fn notes(&self) -> impl Iterator<Item = String> {
        self.judged.report().findings.into_iter().map(|finding| {
            format!(
                "the `deprecated` message of `{}` {}, so it is not shown",
                finding.output,
                finding.cause()
            )
        })
    }
}

impl Findings {
    /// `None` unless the state deprecates the output, and `Some(None)` if its message is kept back.
    pub fn notice(&self, output: &str) -> Option<Option<&str>> {
        self.notices.as_ref()?.texts.get(output).map(Option::as_deref)
    }

    /// Whether a message that was stored is gone from `later`.
    pub fn loses_notice_in(&self, later: &Self) -> bool {
        let mut texts = self.notices.iter().flat_map(|notices| &notices.texts);
        texts.any(|(name, text)| text.is_some() && later.notice(name) != Some(text.as_deref()))
    }

    /// Most producers have none, and store none.
    pub(super) fn set_notices(&mut self, notices: Notices) {
        self.notices = (notices != Notices::default()).then(|| notices.into());
    }
}
