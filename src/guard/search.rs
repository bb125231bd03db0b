//! Looks for the collected secrets in the unflagged outputs, a batch at a time.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use super::alterations::Grams;
use super::budget::{Budget, WORK_PER_BYTE};
use super::decode;
use super::findings::{ALTERED_COPY, COPY, Evidence, Match};
use super::inflate::Inflater;
use super::needles::{Needle, Needles, distance_from_origin};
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
    /// By output.
    charges: BTreeMap<String, Charges>,
    pub grams: Grams,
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
}

#[derive(Default)]
struct Charges {
    best: Option<Match>,
    /// Strong matches whose text may yet prove to be part of a resource's name.
    pending: Vec<(Vec<u8>, Match)>,
}

impl Charges {
    /// `count` is that of all outputs' pending matches.
    fn add(&mut self, text: &[u8], cause: Match, count: &mut usize) {
        if cause.evidence == Evidence::Strong && fits_a_name(text) && *count < MAX_PENDING {
            *count += 1;
            self.pending.push((text.to_vec(), cause));
        } else {
            self.improve(cause);
        }
    }

    /// On equal evidence the value comes before the type, and the secret's origin before an output.
    fn improve(&mut self, cause: Match) {
        let rank = |it: &Match| {
            (
                it.evidence,
                !it.in_type,
                Reverse(distance_from_origin(&it.address)),
                it.rule != ALTERED_COPY,
                it.rule != COPY,
            )
        };
        if self.best.as_ref().is_none_or(|best| rank(best) < rank(&cause)) {
            self.best = Some(cause);
        }
    }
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
                    targets.push(Target { name, is_type, texts });
                }
            }
        }
    }

    /// Call it once the outputs are set, and before their text is added to `grams`.
    pub fn size_grams(&mut self) {
        self.grams =
            Grams::sized(self.targets.iter().flatten().map(|target| target.texts.len()).sum());
    }

    /// The output holds this text, which is a secret unless a resource's name has it.
    pub fn accuse(&mut self, output: &str, text: &[u8], cause: Match) {
        self.charges.entry(output.to_owned()).or_default().add(
            text,
            cause,
            &mut self.pending_count,
        );
    }

    pub fn convict(&mut self, output: &str, cause: Match) {
        self.charges.entry(output.to_owned()).or_default().improve(cause);
    }

    pub fn add_altered(&mut self, secret: &str, address: &str, is_generated: bool) {
        for text in self.grams.alterations(secret, is_generated) {
            self.add(Needle {
                text: text.as_bytes(),
                address,
                evidence: Evidence::Strong,
                is_altered: true,
            });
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
        let is_spare = self.targets.is_none() && needle.evidence < Evidence::Strong;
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
            let Target { name, is_type, texts } = target;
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
                    let cause = Match { in_type: *is_type, ..needle.cause() };
                    self.charges.entry(name.clone()).or_default().add(
                        needle.text,
                        cause,
                        &mut self.pending_count,
                    );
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
        let charges = std::mem::take(&mut self.charges);
        for (text, _) in charges.values().flat_map(|charges| &charges.pending) {
            self.batch.add(Needle::copy(text, "", Evidence::Strong));
        }
        // What is part of a resource's name is known to all who can list that resource.
        let mut public = BTreeSet::new();
        let max_steps = MAX_STEPS.min(self.names.len() as u64 * STEPS_PER_NAME_BYTE);
        self.batch.index().find(&self.names, max_steps, |_, needle, at| {
            if stands_out(needle, &self.names, at) {
                public.insert(needle.text);
            }
        });
        let settle = |(name, mut charges): (String, Charges)| {
            for (text, cause) in std::mem::take(&mut charges.pending) {
                let evidence = if public.contains(text.as_slice()) {
                    Evidence::Faint
                } else {
                    Evidence::Strong
                };
                charges.improve(Match { evidence, ..cause });
            }
            Some((name, charges.best?))
        };
        charges.into_iter().filter_map(settle).collect()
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
    if needle.evidence == Evidence::Strong
        && needle.text.len() >= if is_plain && !needle.is_altered { 12 } else { 8 }
    {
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
