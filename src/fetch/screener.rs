//! Takes a state through its size limit, decryption and the guard, within bounds on memory.

use std::io::{Cursor, Read};
use std::sync::Arc;

use super::Waits;
use super::budget::{Budget, Reservation, Weight, cost};
use super::download::{Input, head_start};
use super::keyring::Keyring;
use super::threads::Threads;
use crate::connect::aws::Aws;
use crate::guard::{self, Findings, Rules, Screened};
use crate::policy::Encryption;
use crate::source::Object;
use crate::state::{MAX_ENCRYPTED_BYTES, StateError};

/// Twice the budget's reservations, so that small states always find a thread.
const THREADS: usize = 64;

pub struct Screener {
    max_bytes: u64,
    budget: Arc<Budget>,
    parsers: Threads,
    keyring: Keyring,
}

impl Screener {
    /// Larger states than `max_bytes` are refused. `work_bytes` is for all that are read at once.
    pub fn new(aws: Aws, http: reqwest::Client, max_bytes: u64, work_bytes: u64) -> Self {
        let (budget, parsers) = (Budget::new(work_bytes).into(), Threads::new(THREADS));
        Self { max_bytes, budget, parsers, keyring: Keyring::new(aws, http) }
    }

    /// Waits until there is memory to read a download. A small state needs no reservation.
    /// `waits` counts the time in that queue.
    pub async fn admit(
        &self,
        Object { size, mut body, .. }: Object,
        is_encrypted: bool,
        last: Option<Weight>,
        waits: &Waits,
    ) -> Result<(Input, Reservation), StateError> {
        let limit = self.limit(size, is_encrypted)?;
        let (start, is_all) =
            head_start(&mut body).await.map_err(|error| StateError::Interrupted(error.kind()))?;
        if is_all {
            return Ok((Input::from_reader(Cursor::new(start), size), Reservation::default()));
        }
        let reservation = waits
            .during(self.budget.reserve(cost(size.unwrap_or(limit), is_encrypted, last)))
            .await;
        Ok((Input::streamed(start, body, size, self.budget.clone()), reservation))
    }

    /// The most bytes that a state may have, unless it is known to have more.
    fn limit(&self, size: Option<u64>, is_encrypted: bool) -> Result<u64, StateError> {
        let (limit, size) = (self.max_bytes, size.unwrap_or(0));
        if is_encrypted {
            let limit = limit.min(MAX_ENCRYPTED_BYTES);
            return StateError::check_encrypted_size(size, limit).map(|()| limit);
        }
        if size > limit { Err(StateError::TooLarge { limit }) } else { Ok(limit) }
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
        let limit = self.limit(size, encryption.is_some())?;
        let Some(encryption) = encryption else {
            let rules = rules.clone();
            return self.parsers.run(move || parse(reader, limit, &rules)).await?;
        };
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
