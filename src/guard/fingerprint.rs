//! Recognises a value again without keeping it, or a cheap way to guess it.

use std::num::NonZeroU32;

use aws_lc_rs::pbkdf2;
use serde::{Deserialize, Serialize};

/// Fewer in unit tests, where they would take a third of the simulation's time.
const MAX_ROUNDS: usize = if cfg!(test) { 200 } else { 20_000 };
const MIN_ROUNDS: usize = 100;
/// Shared by a state's suspected outputs, so that thousands of them do not stall its check.
const ROUNDS_PER_STATE: usize = 500_000;

/// Only 16 bits are kept, so one wrong guess in 65,536 matches too. A changed value stays
/// suspected as rarely, which is the safe mistake.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Fingerprint {
    salt: String,
    rounds: NonZeroU32,
    bits: u16,
}

impl Fingerprint {
    /// `owner` is unique to the output, and `among` counts the state's suspected outputs.
    pub fn new(value: &str, owner: &str, among: usize) -> Self {
        let rounds = (ROUNDS_PER_STATE / among.max(1)).clamp(MIN_ROUNDS, MAX_ROUNDS);
        let rounds = NonZeroU32::new(rounds as u32).unwrap_or(NonZeroU32::MIN);
        let salt = crate::digest::of(owner);
        Self { bits: derive(value, &salt, rounds), salt, rounds }
    }

    pub fn matches(&self, value: &str) -> bool {
        derive(value, &self.salt, self.rounds) == self.bits
    }
}

fn derive(value: &str, salt: &str, rounds: NonZeroU32) -> u16 {
    let mut bits = [0; 2];
    let algorithm = pbkdf2::PBKDF2_HMAC_SHA256;
    pbkdf2::derive(algorithm, rounds, salt.as_bytes(), value.as_bytes(), &mut bits);
    u16::from_be_bytes(bits)
}
