//! Finds which pieces of a secret, in which case, are worth looking for. Trying them all would multiply the
//! search's memory, so a filter over the outputs' text is asked first.

use super::own::is_random;

/// The shortest piece of a generated secret that counts.
const GRAM_BYTES: usize = 8;
/// Of any other, whose start may be the same as that of a public key.
const PIECE_BYTES: usize = 16;
const SHARED_START_BYTES: usize = 26;
const MAX_SECRET_BYTES: usize = 128;
const MAX_FILTER_WORDS: usize = 1 << 19;

/// Two bits for each run of eight bytes in the outputs, whatever its case.
#[derive(Default)]
pub struct Grams(Vec<u64>);

impl Grams {
    /// Has room for about this much text.
    pub fn sized(bytes: usize) -> Self {
        Self(vec![0; bytes.next_power_of_two().clamp(64, MAX_FILTER_WORDS)])
    }

    pub fn add(&mut self, text: &[u8]) {
        for gram in text.windows(GRAM_BYTES) {
            if let Some((word, bits)) = self.slot(gram) {
                self.0[word] |= bits;
            }
        }
    }

    fn may_have(&self, text: &[u8]) -> bool {
        text.windows(GRAM_BYTES)
            .all(|gram| self.slot(gram).is_some_and(|(word, bits)| self.0[word] & bits == bits))
    }

    fn slot(&self, gram: &[u8]) -> Option<(usize, u64)> {
        let hash = (u64::from_le_bytes(*gram.first_chunk()?) | 0x2020_2020_2020_2020)
            .wrapping_mul(0x9E37_79B9_7F4A_7C15);
        let word = (hash >> 32) as usize & self.0.len().checked_sub(1)?;
        Some((word, 1 << (hash >> 58) | 1 << (hash >> 52 & 63)))
    }

    /// The secret in other cases, and its pieces in any.
    pub fn alterations(&self, secret: &str, is_generated: bool) -> Vec<String> {
        if !(GRAM_BYTES..=MAX_SECRET_BYTES).contains(&secret.len()) || !secret.is_ascii() {
            return Vec::new();
        }
        let length = if is_generated { GRAM_BYTES } else { PIECE_BYTES };
        let start =
            if !is_generated && secret.contains(['_', '.', ':']) { SHARED_START_BYTES } else { 0 };
        let pieces = (start..secret.len())
            .filter_map(|at| secret.get(at..at + length))
            .filter(|piece| self.may_have(piece.as_bytes()));
        let is_telling = |piece: &&str| match is_generated {
            true => piece.contains(|c: char| c.is_ascii_alphabetic()),
            false => piece.bytes().all(|byte| byte.is_ascii_alphanumeric()) && is_random(piece),
        };
        let whole = Some(secret).filter(|secret| self.may_have(secret.as_bytes()));
        let texts = whole.into_iter().chain(pieces.filter(is_telling).take(4));
        let cases = texts.flat_map(|text| {
            [text.to_owned(), text.to_ascii_uppercase(), text.to_ascii_lowercase()]
        });
        cases.filter(|text| text != secret).collect()
    }
}
