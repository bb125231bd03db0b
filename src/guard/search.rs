//! Looks for the collected secrets in the unflagged outputs, a batch at a time.

use std::collections::{BTreeMap, BTreeSet};

use super::budget::{Budget, WORK_PER_BYTE};
use super::decode;
use super::findings::{Evidence, Match};
use super::inflate::Inflater;
use super::needles::{Needle, Needles};
use super::shapes::fits_a_name;
use crate::state::{Json, Kind};

/// The memory for one batch of secrets.
const BATCH_BYTES: usize = 12 << 20;
/// The memory for resources' names. Past it the guard withholds more, never less.
const MAX_NAMES_BYTES: usize = 4 << 20;
const MAX_PENDING: usize = 10_000;
/// Only text made to resemble many secrets at once comes near this.
const MAX_STEPS: u64 = 50_000_000;
/// A step is a binary search among the secrets.
const WORK_PER_STEP: u64 = 32;
/// The outputs are searched again for each batch, so what the secrets come from pays a share.
const WORK_PER_SOURCE_BYTE: u64 = 32;
/// For the search in resources' names. Past it the guard withholds more, never less.
const STEPS_PER_NAME_BYTE: u64 = 8;
/// Ends each of an output's keys and scalars. It is never part of UTF-8.
const END: u8 = 0xFF;

#[derive(Default)]
pub struct Search {
    batch: Needles,
    /// `None` until the outputs have gone by.
    targets: Option<Vec<Target>>,
    /// The ids, ARNs and names of resources.
    names: Vec<u8>,
    pending_count: usize,
    steps: u64,
    has_searched: bool,
    pub budget: Budget,
    pub limits: Limits,
}

/// The bounds that made the search miss something.
#[derive(Default)]
pub struct Limits {
    pub secrets_before_outputs: bool,
    pub inflation: bool,
    pub steps: bool,
    /// The outputs that the budget did not cover.
    pub cut_short: BTreeSet<String>,
}

struct Target {
    name: String,
    is_type: bool,
    texts: Vec<u8>,
    best: Option<Match>,
    /// Strong matches, with their addresses, that may yet prove to be part of a resource's name.
    pending: Vec<(Vec<u8>, String)>,
}

impl Search {
    /// Takes each output's name, value and type. A type is shared too, and that of a null or an empty
    /// collection has attribute names that the value lacks.
    pub fn set_outputs<'a>(
        &mut self,
        outputs: impl Iterator<Item = (&'a str, Json<'a>, Option<Json<'a>>)>,
    ) {
        self.limits.secrets_before_outputs |= self.has_searched;
        let targets = self.targets.get_or_insert_default();
        for (name, value, ty) in outputs {
            for (part, is_type) in [(Some(value), false), (ty, true)] {
                let mut texts = Vec::new();
                part.into_iter().for_each(|part| flatten(part, is_type, &mut texts));
                if !texts.is_empty() {
                    self.budget.earn(texts.len(), WORK_PER_BYTE);
                    let name = name.to_owned();
                    targets.push(Target { name, is_type, texts, best: None, pending: Vec::new() });
                }
            }
        }
    }

    /// Counts bytes of the state that are read for secrets.
    pub fn earn(&mut self, bytes: usize) {
        self.budget.earn(bytes, WORK_PER_SOURCE_BYTE);
    }

    pub fn add(&mut self, needle: Needle) {
        if self.targets.is_some() && self.batch.bytes() >= BATCH_BYTES {
            self.search_batch();
        }
        // While the outputs are still to come, weak evidence leaves room for strong.
        let is_spare = self.targets.is_none() && needle.evidence == Evidence::Weak;
        if self.batch.bytes() < if is_spare { BATCH_BYTES / 2 } else { BATCH_BYTES } {
            self.batch.add(needle);
        } else {
            self.limits.secrets_before_outputs = true;
        }
    }

    pub fn add_name(&mut self, name: &str) {
        if self.names.len() + name.len() < MAX_NAMES_BYTES {
            self.names.extend_from_slice(name.as_bytes());
            self.names.push(END);
        }
    }

    fn search_batch(&mut self) {
        if self.batch.is_empty() {
            return;
        }
        self.has_searched = true;
        let index = self.batch.index();
        let mut inflater = Inflater::default();
        // The last output that each needle was found in.
        let mut seen_in = vec![u32::MAX; index.len()];
        // Each text has its share kept for it, so that a costly one cannot starve those after it.
        let mut unread: u64 = self.targets.iter().flatten().map(|it| it.texts.len() as u64).sum();
        let share = WORK_PER_BYTE.min(self.budget.left() / unread.max(1));
        for (number, target) in (0..).zip(self.targets.iter_mut().flatten()) {
            let Target { name, is_type, texts, best, pending } = target;
            let mut look = |text: &[u8], budget: &mut Budget| {
                // One more than can be paid for, so that being stopped shows as a shortfall.
                let room =
                    MAX_STEPS.saturating_sub(self.steps).min(budget.left() / WORK_PER_STEP + 1);
                let steps = index.find(text, room, |id, needle, at| {
                    if !stands_out(needle, text, at)
                        || seen_in
                            .get_mut(id)
                            .is_none_or(|seen| std::mem::replace(seen, number) == number)
                    {
                        return;
                    }
                    let Needle { text, address, evidence } = needle;
                    if evidence == Evidence::Strong
                        && fits_a_name(text)
                        && self.pending_count < MAX_PENDING
                    {
                        self.pending_count += 1;
                        pending.push((text.to_vec(), address.to_owned()));
                    } else {
                        improve(best, evidence, address, *is_type);
                    }
                });
                self.steps += steps;
                budget.take(steps as usize, WORK_PER_STEP);
            };
            let shortfalls = self.budget.shortfalls();
            for ended in texts.split_inclusive(|byte| *byte == END) {
                unread = unread.saturating_sub(ended.len() as u64);
                self.budget.reserve(unread * share);
                if let Some(text) = ended.strip_suffix(&[END]).filter(|text| !text.is_empty()) {
                    decode::readings(text, &mut inflater, &mut self.budget, &mut look);
                }
            }
            if self.budget.shortfalls() > shortfalls {
                self.limits.cut_short.insert(name.clone());
            }
        }
        self.limits.inflation |= inflater.exhausted;
        self.limits.steps |= self.steps >= MAX_STEPS;
        self.batch.clear();
    }

    /// The best match of each output that has one.
    pub fn finish(&mut self) -> BTreeMap<String, Match> {
        self.search_batch();
        let targets = self.targets.take().unwrap_or_default();
        for (text, _) in targets.iter().flat_map(|target| &target.pending) {
            self.batch.add(Needle { text, address: "", evidence: Evidence::Strong });
        }
        // What is part of a resource's name is known to all who can list that resource.
        let mut public = BTreeSet::new();
        let max_steps = MAX_STEPS.min(self.names.len() as u64 * STEPS_PER_NAME_BYTE);
        self.batch.index().find(&self.names, max_steps, |_, needle, at| {
            if stands_out(needle, &self.names, at) {
                public.insert(needle.text);
            }
        });
        let mut matches = BTreeMap::<String, Match>::new();
        for Target { name, is_type, mut best, pending, .. } in targets {
            for (text, address) in pending {
                let is_public = public.contains(text.as_slice());
                let evidence = if is_public { Evidence::Weak } else { Evidence::Strong };
                improve(&mut best, evidence, &address, is_type);
            }
            // An output's value comes before its type, and so wins a tie.
            if let Some(best) = best
                && matches.get(&name).is_none_or(|known| known.evidence < best.evidence)
            {
                matches.insert(name, best);
            }
        }
        matches
    }
}

fn improve(best: &mut Option<Match>, evidence: Evidence, address: &str, in_type: bool) {
    if best.as_ref().is_none_or(|best| best.evidence < evidence) {
        *best = Some(Match { evidence, address: address.to_owned(), in_type });
    }
}

/// Of a type it takes only the keys, since its other words are Terraform's own.
fn flatten(value: Json, is_type: bool, texts: &mut Vec<u8>) {
    if !is_type && matches!(value.kind(), Kind::String | Kind::Number) {
        texts.extend_from_slice(value.text().as_bytes());
        texts.push(END);
    }
    for child in value.children() {
        if value.kind() == Kind::Object {
            texts.extend_from_slice(child.key().as_bytes());
            texts.push(END);
        }
        flatten(child, is_type, texts);
    }
}

/// Short texts and plain words occur inside others by chance, so they count only on their own.
fn stands_out(needle: Needle, text: &[u8], at: usize) -> bool {
    let all = |class: fn(&u8) -> bool| needle.text.iter().all(class);
    let is_plain = all(u8::is_ascii_digit) || all(u8::is_ascii_lowercase);
    if needle.evidence == Evidence::Strong && needle.text.len() >= if is_plain { 12 } else { 8 } {
        return true;
    }
    let before = text.get(..at).unwrap_or_default();
    let after = text.get(at + needle.text.len());
    // Binary data is full of apparent boundaries, and a short word is often part of a name.
    let is_short = needle.text.len() < 8 && all(u8::is_ascii_alphanumeric);
    let joins = |byte: &u8| {
        byte.is_ascii_alphanumeric()
            || (is_short && (b"-_.".contains(byte) || (!byte.is_ascii() && *byte != END)))
    };
    (!before.last().is_some_and(joins) || before.ends_with(b" -p")) && !after.is_some_and(joins)
}
