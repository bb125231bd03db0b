//! Takes a state through its size limit, decryption and the guard, within bounds on memory.

use std::io::Read;

use tokio::sync::Semaphore;

use super::Input;
use super::keyring::Keyring;
use super::threads::Threads;
use crate::connect::aws::Aws;
use crate::guard::{self, Findings, Rules, Screened};
use crate::policy::Encryption;
use crate::state::{MAX_ENCRYPTED_BYTES, StateError};

/// Bounds the memory that parsing takes.
const CONCURRENT_PARSES: usize = 32;
/// The size of all encrypted files that are read at once. Each takes up to twice its size in memory.
const ENCRYPTED_MIB: usize = 512;

pub struct Screener {
    max_bytes: u64,
    parsers: Threads,
    encrypted_mebibytes: Semaphore,
    keyring: Keyring,
}

impl Screener {
    pub fn new(aws: Aws, max_bytes: u64) -> Self {
        Self {
            max_bytes,
            parsers: Threads::new(CONCURRENT_PARSES),
            encrypted_mebibytes: Semaphore::new(ENCRYPTED_MIB),
            keyring: Keyring::new(aws),
        }
    }

    /// `earlier` is what the guard found in the producer's earlier states.
    pub async fn screen(
        &self,
        input: Input,
        encryption: Option<&Encryption>,
        rules: &Rules,
        earlier: &Findings,
    ) -> Result<Screened, StateError> {
        let findings = earlier.clone();
        let parse =
            move |state, limit, rules: &Rules| guard::screen(state, limit, rules, &findings);
        self.screen_with(input, encryption, rules, earlier, parse).await
    }

    /// For callers that watch the guard's pass: a plain state goes to `parse` as it arrives. An
    /// encrypted one comes screened.
    pub async fn screen_with<T: From<Screened> + Send + 'static>(
        &self,
        Input { size, reader, wanted: _wanted }: Input,
        encryption: Option<&Encryption>,
        rules: &Rules,
        earlier: &Findings,
        parse: impl FnOnce(Box<dyn Read + Send>, u64, &Rules) -> Result<T, StateError> + Send + 'static,
    ) -> Result<T, StateError> {
        let Some(encryption) = encryption else {
            let (limit, rules) = (self.max_bytes, rules.clone());
            if size.is_some_and(|size| size > limit) {
                return Err(StateError::TooLarge { limit });
            }
            return self.parsers.run(move || parse(reader, limit, &rules)).await?;
        };
        let limit = self.max_bytes.min(MAX_ENCRYPTED_BYTES);
        let expected = size.unwrap_or(limit);
        StateError::check_encrypted_size(expected, limit)?;
        let mebibytes = expected.div_ceil(1 << 20).max(1);
        let _reserved = self.encrypted_mebibytes.acquire_many(mebibytes as u32).await;
        let file = self.parsers.run(move || read_whole(reader, size, limit)).await??;
        Ok(self.keyring.screen(file, encryption, rules, earlier).await?.into())
    }
}

fn read_whole(reader: impl Read, size: Option<u64>, limit: u64) -> Result<Vec<u8>, StateError> {
    // One byte more, or finding the end would double the buffer.
    let mut file = Vec::with_capacity(size.unwrap_or(0) as usize + 1);
    let read = reader.take(limit + 1).read_to_end(&mut file);
    let size = read.map_err(|error| StateError::Interrupted(error.kind()))?;
    StateError::check_encrypted_size(size as u64, limit)?;
    Ok(file)
}
