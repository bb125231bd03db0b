//! Reads each unflagged output for the secrets that it shows by itself.

use std::collections::BTreeMap;

use super::budget::{Budget, WORK_PER_BYTE};
use super::documents::private_parts;
use super::extract::{Extractor, Scratch};
use super::findings::{Evidence, Match};
use super::inflate::Inflater;
use super::needles::{Needle, tail};
use super::own::{Verdict, has_both_cases, is_random};
use super::places::Place;
use super::search::Search;
use super::shapes::{is_uuid, looks_generated};
use super::{decode, rules};
use crate::state::{Instance, Json, Kind};

/// A value under a name or key that calls it a secret, which it looks like.
const NAMED: &str = "secret-name";
const GENERATED: &str = "generated-secret";
const WORK_TO_TAKE_APART: u64 = 16;
const MAX_WAITING: usize = 20_000;

#[derive(Default)]
pub struct Signs {
    scratch: Scratch,
    inflater: Inflater,
    budget: Budget,
    /// Values that are secrets if a `random_*` resource turns out to have made them, with their outputs.
    waiting: BTreeMap<Vec<u8>, Vec<(String, Verdict)>>,
}

/// What one output shows.
#[derive(Default)]
struct Shown {
    formats: Vec<(&'static str, Vec<u8>)>,
    suspects: Vec<(Verdict, Vec<u8>)>,
}

impl Signs {
    /// A type's attribute names are shared too, but only a format can give one of those away.
    pub fn read_type(&mut self, target: &str, address: &str, ty: Json, search: &mut Search) {
        let mut shown = Shown::default();
        self.texts(ty, search, &mut shown);
        for (rule, _) in shown.formats {
            search.convict(
                target,
                Match { in_type: true, ..Match::new(Evidence::Strong, address, rule) },
            );
        }
    }

    /// `target` is the name that the search knows the value by, and `key` the one that speaks of it.
    pub fn read(
        &mut self,
        (target, key): (&str, &str),
        address: &str,
        value: Json,
        search: &mut Search,
    ) {
        let (mut shown, shortfalls) =
            (Shown::default(), self.budget.shortfalls() + self.scratch.budget.shortfalls());
        let mut extractor = Extractor::new(&mut self.scratch, &[], search, "");
        extractor.suspects = Some(&mut shown.suspects);
        extractor.output(key, value);
        self.texts(value, search, &mut shown);
        if std::mem::take(&mut self.scratch.has_skipped)
            || self.budget.shortfalls() + self.scratch.budget.shortfalls() > shortfalls
        {
            search.limits.cut_short.insert(target.to_owned());
        }
        for (rule, secret) in &shown.formats {
            search.convict(target, Match::new(Evidence::Strong, address, rule));
            trace(secret, address, search);
        }
        for (verdict, text) in shown.suspects {
            if verdict == Verdict::Secret {
                search.accuse(target, &text, Match::new(Evidence::Strong, address, NAMED));
                trace(&text, address, search);
            }
            if self.waiting.len() < MAX_WAITING {
                self.waiting.entry(text).or_default().push((target.to_owned(), verdict));
            }
        }
    }

    fn texts(&mut self, value: Json, search: &mut Search, shown: &mut Shown) {
        let own = [value.key(), if value.kind() == Kind::String { value.text() } else { "" }];
        for text in own.into_iter().filter(|text| text.len() >= 8) {
            self.budget.earn(text.len(), WORK_PER_BYTE);
            decode::layers(
                text.as_bytes(),
                &mut self.inflater,
                &mut self.budget,
                &mut |layer, budget| {
                    if layer
                        .iter()
                        .filter(|byte| byte.is_ascii_graphic() || byte.is_ascii_whitespace())
                        .count()
                        * 10
                        < layer.len() * 8
                        && layer != text.as_bytes()
                    {
                        return;
                    }
                    search.grams.add(layer);
                    let passes =
                        rules::find(layer, |rule, secret| shown.add(rule, secret.as_bytes()));
                    let paid = budget.take(layer.len(), passes + WORK_TO_TAKE_APART);
                    let layer = String::from_utf8_lossy(&layer[..paid]);
                    private_keys(&layer, |part| shown.add("private-key", part));
                    if layer != text {
                        let mut extractor = Extractor::new(&mut self.scratch, &[], search, "");
                        extractor.suspects = Some(&mut shown.suspects);
                        extractor.text(&layer, Place::PLAIN);
                    }
                },
            );
        }
        value.children().for_each(|child| self.texts(child, search, shown));
    }

    pub fn is_called_a_secret(&self, text: &str) -> bool {
        self.waiting
            .get(text.as_bytes())
            .is_some_and(|all| all.iter().any(|(_, verdict)| *verdict == Verdict::Secret))
    }

    /// `address` is the instance's.
    pub fn compare(&mut self, instance: &Instance, address: &str, search: &mut Search) {
        if !matches!(instance.resource.ty.as_str(), "random_string" | "random_id" | "random_uuid") {
            return;
        }
        for attribute in instance
            .attributes
            .children()
            .filter(|it| matches!(it.key(), "result" | "hex" | "b64_url" | "b64_std"))
        {
            let text = attribute.text();
            let is_text = has_both_cases(text) && attribute.key() != "b64_url";
            for (target, verdict) in self.waiting.remove(text.as_bytes()).unwrap_or_default() {
                if verdict != Verdict::IfGeneratedAsText || is_text {
                    search.accuse(
                        &target,
                        text.as_bytes(),
                        Match::new(
                            Evidence::Strong,
                            &format!("{address}.{}", attribute.key()),
                            GENERATED,
                        ),
                    );
                }
            }
        }
    }
}

impl Shown {
    fn add(&mut self, rule: &'static str, secret: &[u8]) {
        if self.formats.len() < MAX_WAITING {
            self.formats.push((rule, tail(secret).to_vec()));
        }
    }
}

/// Other outputs may have it too. A word would be found in them by chance.
fn trace(secret: &[u8], address: &str, search: &mut Search) {
    if str::from_utf8(secret)
        .is_ok_and(|text| (is_random(text) || looks_generated(text)) && !is_uuid(text))
    {
        search.add(Needle::copy(secret, address, Evidence::Strong));
    }
}

fn private_keys(text: &str, mut add: impl FnMut(&[u8])) {
    for block in text.split("-----BEGIN ").skip(1) {
        if let Some((label, rest)) = block.split_once("-----")
            && let Some((body, _)) = rest.split_once("-----END ")
            && label.contains("PRIVATE KEY")
        {
            private_parts(label, body, &mut add);
        }
    }
}
