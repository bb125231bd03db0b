//! Reads a Terraform or OpenTofu state of formats 1 to 4, in one pass and in bounded memory.

#[cfg(test)]
mod ambiguity_tests;
mod document;
mod envelope;
mod error;
mod fields;
pub mod inputs;
mod observer;
mod outputs;
pub mod plan;
mod recipe;
mod relay;
mod resources;
mod scanner;
mod taints;
#[cfg(test)]
mod tests;
mod tree;
mod types;

use std::collections::{BTreeMap, BTreeSet};
use std::io::Read;

pub use envelope::{Envelope, MAX_ENCRYPTED_BYTES, Plaintext};
pub use error::StateError;
pub use observer::{Instance, Observer, RawOutput};
pub use outputs::Output;
pub use recipe::{DataKey, Derivation, Recipe, WrappedKey};
pub use scanner::Kind;
pub use tree::{Capacity, Json, Tree};

pub const DEFAULT_MAX_BYTES: u64 = 1 << 30;

pub struct State {
    pub lineage: String,
    pub serial: u64,
    /// The major and minor version of the program that wrote it.
    pub writer: Option<(u32, u32)>,
    /// Digests of the addresses of the instances that a failed apply left half made.
    pub taints: BTreeSet<String>,
    /// Whether a precondition or postcondition failed, which ends an apply.
    pub has_failed_check: bool,
    pub outputs: BTreeMap<String, Output>,
}

pub fn read(
    mut input: impl Read,
    max_bytes: u64,
    observer: &mut impl Observer,
) -> Result<State, StateError> {
    let mut start = Vec::new();
    let started = input.by_ref().take(4).read_to_end(&mut start);
    started.map_err(|error| StateError::Interrupted(error.kind()))?;
    let mut input = match start.as_slice() {
        b"PK\x03\x04" => return Err(StateError::Plan),
        [0xFF, 0xFE, ..] | [0xFE, 0xFF, ..] => {
            return Err(StateError::NotAState("it is UTF-16 text; save it as UTF-8"));
        }
        [0xEF, 0xBB, 0xBF, rest @ ..] | rest => rest.chain(input),
    };
    let mut scanner = scanner::Scanner::new(&mut input, max_bytes);
    match scanner.peek()? {
        None => Err(StateError::Empty),
        Some(b'{') => document::Document::scan(&mut scanner, observer)?.into_state(),
        Some(_) => Err(StateError::NotAState("it is not a JSON object")),
    }
}
