//! Keeps decoding and searching in proportion to the input. Encodings multiply: each layer is read in
//! several ways, and gzip makes a thousand bytes of one. Work is counted and not timed, so that a
//! state gets the same verdict on every machine.

/// The work that one byte of input pays for. The unit is one pass over one byte.
pub const WORK_PER_BYTE: u64 = 512;
/// What any state may spend besides, since a short text can be compressed very well.
pub const BASE_WORK: u64 = 32 << 20;
/// Setting up a pass costs about this much, however short its text is.
const WORK_PER_PASS: usize = 16;

pub struct Budget {
    earned: u64,
    spent: u64,
    /// Kept for the texts that are still to come.
    reserved: u64,
    shortfalls: u64,
}

impl Default for Budget {
    fn default() -> Self {
        Self { earned: BASE_WORK, spent: 0, reserved: 0, shortfalls: 0 }
    }
}

impl Budget {
    pub fn earn(&mut self, bytes: usize, work_per_byte: u64) {
        self.earned = self.earned.saturating_add((bytes as u64).saturating_mul(work_per_byte));
    }

    /// Replaces the amount that may not be spent yet.
    pub fn reserve(&mut self, work: u64) {
        self.reserved = work;
    }

    pub fn left(&self) -> u64 {
        self.earned.saturating_sub(self.spent).saturating_sub(self.reserved)
    }

    /// Pays for as many of `count` things as it can, and says for how many.
    pub fn take(&mut self, count: usize, work_each: u64) -> usize {
        let granted = (count as u64).min(self.left() / work_each.max(1));
        self.spent += granted * work_each;
        self.shortfalls += u64::from(granted < count as u64);
        granted as usize
    }

    /// Pays for a pass over the text. `false` if the budget does not cover all of it.
    pub fn pay_for(&mut self, text: &[u8]) -> bool {
        let work = text.len() + WORK_PER_PASS;
        self.take(work, 1) == work
    }

    /// Records that something was left undone, by a caller that stopped before it had to pay.
    pub fn fall_short(&mut self) {
        self.shortfalls += 1;
    }

    /// How often work was left undone. Callers compare it before and after.
    pub fn shortfalls(&self) -> u64 {
        self.shortfalls
    }

    #[cfg(test)]
    pub fn spent(&self) -> u64 {
        self.spent
    }
}
