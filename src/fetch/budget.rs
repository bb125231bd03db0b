//! Bounds, in bytes, the memory that states take between their download and their commit.

use std::sync::Arc;

use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::Waits;
use crate::guard::Screened;

pub const DEFAULT_WORK_BYTES: u64 = 128 << 20;
/// A state's outputs are refused beyond this.
const MOST_OUTPUT_BYTES: u64 = 16 << 20;
/// Outputs are parsed, searched, compared and stored, each in a form of its own.
const COPIES_OF_OUTPUTS: u64 = 4;
/// The guard keeps a part of the rest of a state, to search the outputs for.
const STATE_BYTES_PER_BYTE_KEPT: u64 = 8;
/// Each reservation takes a thread too, so there are no more of them than this.
const MOST_RESERVATIONS: u64 = 32;

/// How large a producer's state was when it was last read.
#[derive(Debug, Clone, Copy)]
pub struct Weight {
    state_bytes: u64,
    output_bytes: u64,
}

impl Weight {
    pub fn of(size: Option<u64>, state: &Screened) -> Self {
        let sizes = state
            .outputs
            .shared()
            .values()
            .map(|one| one.value().get().len() + one.ty().get().len());
        Self { state_bytes: size.unwrap_or(0), output_bytes: sizes.sum::<usize>() as u64 }
    }
}

/// The memory that reading a state may take. All that is new in it is taken to be outputs.
pub(super) fn cost(size: u64, is_encrypted: bool, last: Option<Weight>) -> u64 {
    let outputs =
        last.map_or(size, |last| last.output_bytes + size.saturating_sub(last.state_bytes));
    let whole_file_twice = if is_encrypted { size.saturating_mul(2) } else { 0 };
    let rest = (size / STATE_BYTES_PER_BYTE_KEPT).min(MOST_OUTPUT_BYTES);
    (outputs.min(MOST_OUTPUT_BYTES) * COPIES_OF_OUTPUTS + rest).saturating_add(whole_file_twice)
}

pub(super) struct Budget {
    kibibytes: u32,
    free: Arc<Semaphore>,
    waits: Waits,
}

#[derive(Default)]
pub struct Reservation(Option<OwnedSemaphorePermit>);

impl Budget {
    pub fn new(bytes: u64) -> Self {
        let kibibytes = kibibytes(bytes).max(1);
        Self { kibibytes, free: Semaphore::new(kibibytes as usize).into(), waits: Waits::default() }
    }

    /// In order of arrival. What needs more than the whole budget runs alone.
    pub async fn reserve(&self, bytes: u64) -> Reservation {
        let least = self.kibibytes.div_ceil(MOST_RESERVATIONS as u32);
        let wanted = kibibytes(bytes).clamp(least, self.kibibytes);
        Reservation(self.waits.during(self.free.clone().acquire_many_owned(wanted)).await.ok())
    }

    pub fn is_contended(&self) -> bool {
        self.waits.any()
    }
}

impl Reservation {
    /// Gives back all that a screened state's outputs do not need until they are stored.
    pub fn shrink_to(&mut self, weight: Option<Weight>) {
        let needed = kibibytes(weight.map_or(0, |weight| weight.output_bytes * COPIES_OF_OUTPUTS));
        if let Some(permit) = &mut self.0 {
            drop(permit.split(permit.num_permits().saturating_sub(needed as usize)));
        }
    }
}

fn kibibytes(bytes: u64) -> u32 {
    u32::try_from(bytes / 1024).unwrap_or(u32::MAX)
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    #[test]
    fn only_two_states_full_of_outputs_fit_at_once_but_many_that_are_known_to_have_few() {
        let fitting = |size, last| {
            let budget = Budget::new(DEFAULT_WORK_BYTES);
            let reserve = || budget.reserve(cost(size, false, last)).now_or_never();
            std::iter::from_fn(reserve).collect::<Vec<_>>().len()
        };
        let known = |state_bytes| Some(Weight { state_bytes, output_bytes: 1000 });
        assert_eq!(fitting(13 << 20, None), 2);
        assert_eq!(fitting(13 << 20, known(2000)), 2);
        assert_eq!(fitting(13 << 20, known(13 << 20)), 32);
        assert_eq!(fitting(u64::MAX, None), 1);
    }
}
