//! A set of texts to look for, each with its evidence and address. An automaton would take tens of
//! bytes for each of theirs, so they are kept sorted in one buffer, behind a filter.

use std::ops::Range;

use super::findings::{ALTERED_COPY, COPY, Evidence, Match};

const MIN_NEEDLE_BYTES: usize = 4;
const MAX_NEEDLE_BYTES: usize = 256;
const FILTER_BITS: u32 = 21;

/// It has no `Debug`, because it holds secrets.
#[derive(Default)]
pub struct Needles {
    entries: Vec<Entry>,
    texts: Vec<u8>,
    addresses: String,
    last_address: Range<u32>,
}

struct Entry {
    text: Range<u32>,
    address: Range<u32>,
    evidence: Evidence,
    is_altered: bool,
}

#[derive(Clone, Copy)]
pub struct Needle<'a> {
    pub text: &'a [u8],
    pub address: &'a str,
    pub evidence: Evidence,
    /// Whether it is the secret in another case, or a piece of it.
    pub is_altered: bool,
}

impl<'a> Needle<'a> {
    pub fn copy(text: &'a [u8], address: &'a str, evidence: Evidence) -> Self {
        Self { text, address, evidence, is_altered: false }
    }

    pub fn cause(self) -> Match {
        Match::new(self.evidence, self.address, if self.is_altered { ALTERED_COPY } else { COPY })
    }
}

impl Needles {
    pub fn add(&mut self, Needle { text, address, evidence, is_altered }: Needle) {
        if text.len() < MIN_NEEDLE_BYTES {
            return;
        }
        if self.addresses.get(widen(&self.last_address)) != Some(address) {
            let start = self.addresses.len() as u32;
            self.addresses.push_str(address);
            self.last_address = start..self.addresses.len() as u32;
        }
        let start = self.texts.len() as u32;
        self.texts.extend_from_slice(text);
        let text = start..self.texts.len() as u32;
        self.entries.push(Entry { text, address: self.last_address.clone(), evidence, is_altered });
    }

    pub fn bytes(&self) -> usize {
        self.texts.len() + self.addresses.len() + size_of_val(self.entries.as_slice())
    }

    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    pub fn clear(&mut self) {
        self.entries.clear();
        self.texts.clear();
        self.addresses.clear();
    }

    /// Of equal texts it keeps the one with the best evidence, and then the likeliest origin.
    pub fn index(&mut self) -> Index<'_> {
        let Self { entries, texts, addresses, .. } = self;
        let text = |entry: &Entry| texts.get(widen(&entry.text)).unwrap_or_default();
        let rank = |entry: &Entry| {
            let address = addresses.get(widen(&entry.address)).unwrap_or_default();
            (std::cmp::Reverse(entry.evidence), distance_from_origin(address), entry.text.start)
        };
        // Ranking takes time, so it is left out of the sort, which compares each entry many times.
        entries.sort_unstable_by(|a, b| text(a).cmp(text(b)));
        entries.dedup_by(|later, kept| {
            let is_equal = text(later) == text(kept);
            if is_equal && rank(later) < rank(kept) {
                std::mem::swap(later, kept);
            }
            is_equal
        });
        let mut filter = vec![0u64; 1 << (FILTER_BITS - 6)];
        for (word, bit) in entries.iter().filter_map(|entry| slot(text(entry))) {
            if let Some(word) = filter.get_mut(word) {
                *word |= bit;
            }
        }
        Index { needles: self, filter }
    }

    fn text(&self, entry: &Entry) -> &[u8] {
        self.texts.get(widen(&entry.text)).unwrap_or_default()
    }
}

/// The end of a text, as much of it as a needle may hold.
pub fn tail(text: &[u8]) -> &[u8] {
    text.rchunks(MAX_NEEDLE_BYTES).next().unwrap_or_default()
}

/// A secret is in many places. The one that made it is the most useful to name.
pub fn distance_from_origin(address: &str) -> u8 {
    match address {
        _ if address.starts_with("output.") => 2,
        _ if address.contains("random_") || address.contains("tls_private_key.") => 0,
        _ => 1,
    }
}

pub struct Index<'a> {
    needles: &'a Needles,
    /// One bit for each needle's first bytes.
    filter: Vec<u64>,
}

impl<'a> Index<'a> {
    pub fn len(&self) -> usize {
        self.needles.entries.len()
    }

    /// Calls `found` with the number, the needle and the position of each occurrence. Returns how
    /// many steps that took beyond one for each byte, and stops at `max_steps`.
    pub fn find(
        &self,
        text: &[u8],
        max_steps: u64,
        mut found: impl FnMut(usize, Needle<'a>, usize),
    ) -> u64 {
        let Needles { entries, addresses, .. } = self.needles;
        let mut steps = 0;
        for (at, window) in text.windows(MIN_NEEDLE_BYTES).enumerate() {
            if slot(window)
                .is_none_or(|(word, bit)| self.filter.get(word).is_none_or(|word| word & bit == 0))
            {
                continue;
            }
            // The needles that start `rest` sort at or before it. Take the last such candidate,
            // then shorten `rest` to what the two have in common.
            let mut rest = text.get(at..).unwrap_or_default();
            let mut candidates = entries.as_slice();
            while rest.len() >= MIN_NEEDLE_BYTES {
                steps += 1;
                if steps >= max_steps {
                    return steps;
                }
                let count = candidates.partition_point(|entry| self.needles.text(entry) <= rest);
                let Some((entry, earlier)) = candidates.get(..count).and_then(<[_]>::split_last)
                else {
                    break;
                };
                let needle = self.needles.text(entry);
                let common = needle.iter().zip(rest).take_while(|(a, b)| a == b).count();
                if common == needle.len() {
                    let address = addresses.get(widen(&entry.address)).unwrap_or_default();
                    found(
                        earlier.len(),
                        Needle {
                            text: needle,
                            address,
                            evidence: entry.evidence,
                            is_altered: entry.is_altered,
                        },
                        at,
                    );
                }
                (rest, candidates) = (rest.get(..common).unwrap_or_default(), earlier);
            }
        }
        steps
    }
}

fn slot(text: &[u8]) -> Option<(usize, u64)> {
    let hash =
        u32::from_le_bytes(*text.first_chunk()?).wrapping_mul(0x9E37_79B1) >> (32 - FILTER_BITS);
    Some((hash as usize >> 6, 1 << (hash & 63)))
}

fn widen(range: &Range<u32>) -> Range<usize> {
    range.start as usize..range.end as usize
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn finding_agrees_with_a_plain_search() {
        let mut random = fastrand::Rng::with_seed(3);
        let mut word = |lengths: Range<usize>| -> Vec<u8> {
            (0..random.usize(lengths)).map(|_| random.u8(b'a'..=b'b')).collect()
        };
        for _ in 0..200 {
            let (words, text): (Vec<_>, _) = ((0..30).map(|_| word(4..9)).collect(), word(0..60));
            let mut needles = Needles::default();
            for text in &words {
                needles.add(Needle::copy(text, "a", Evidence::Strong));
            }
            let mut found = BTreeSet::new();
            needles.index().find(&text, u64::MAX, |_, needle, at| {
                found.insert((at, needle.text.to_vec()));
            });
            let everywhere =
                (0..text.len()).flat_map(|at| words.iter().map(move |word| (at, word.clone())));
            assert_eq!(
                found,
                everywhere.filter(|(at, word)| text[*at..].starts_with(word)).collect()
            );
        }
    }
}
