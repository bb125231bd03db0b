//! Unpacks gzip, within limits on memory and on work.

use std::io::Read;

use super::budget::Budget;

const MAX_INFLATED_BYTES: usize = 4 << 20;
const MAX_INFLATED_IN_ALL: usize = 32 << 20;
/// Setting up a decoder.
const WORK_PER_STREAM: u64 = 1024;
/// A stream of empty blocks yields nothing and still takes time.
const WORK_PER_PACKED_BYTE: u64 = 32;
/// Real gzip does not shrink again, so its size follows the input's even inside other gzip. One stream
/// may be met in several readings of its text.
const PACKED_BYTES_PER_BYTE: usize = 8;
const BASE_PACKED_BYTES: usize = 64 << 10;

#[derive(Default)]
pub struct Inflater {
    input: usize,
    packed: usize,
    inflated: usize,
    /// Whether a limit on size cut a stream short.
    pub exhausted: bool,
}

/// The gzip stream that the bytes hold, if any.
pub fn gzip_stream(bytes: &[u8]) -> Option<&[u8]> {
    // Letters just before base64 decode to a few bytes before the header.
    bytes.get(bytes.windows(3).take(64).position(|magic| magic == [0x1F, 0x8B, 8])?..)
}

impl Inflater {
    /// Counts bytes of the state in which streams may lie.
    pub fn earn(&mut self, bytes: usize) {
        self.input = self.input.saturating_add(bytes);
    }

    /// A damaged stream gives what came before the damage.
    pub fn inflate(&mut self, stream: &[u8], budget: &mut Budget) -> Vec<u8> {
        let mut inflated = Vec::new();
        if budget.take(1, WORK_PER_STREAM) == 0 {
            return inflated;
        }
        let allowed = (self.input.saturating_mul(PACKED_BYTES_PER_BYTE))
            .saturating_add(BASE_PACKED_BYTES)
            .saturating_sub(self.packed);
        if stream.len() > allowed {
            budget.fall_short();
        }
        let paid = budget.take(stream.len().min(allowed), WORK_PER_PACKED_BYTE);
        self.packed += paid;
        let limit = MAX_INFLATED_BYTES.min(MAX_INFLATED_IN_ALL.saturating_sub(self.inflated));
        // Most of the budget is left for reading the result.
        let room = (limit as u64).min(budget.left() / 4);
        let decoder = flate2::bufread::GzDecoder::new(stream.get(..paid).unwrap_or_default());
        decoder.take(room).read_to_end(&mut inflated).ok();
        budget.take(inflated.len(), 1);
        self.inflated += inflated.len();
        if inflated.len() == limit {
            self.exhausted = true;
        } else if inflated.len() as u64 == room {
            budget.fall_short();
        }
        inflated
    }
}
