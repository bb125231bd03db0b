//! What is wanted of a value, on the way back to where it comes from.

/// Picks deeper than this are taken as a use of all that lies below.
const MAX_PICKS: usize = 12;

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Pick {
    Key(String),
    /// One member, by a computed key.
    Some,
    /// Every member.
    Any,
    Splat,
}

/// What is wanted of a value: the part that `picks` leads to, either in full or only to exist.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Demand {
    pub picks: Vec<Pick>,
    pub in_full: bool,
    /// Whether something else stands in if it is not there.
    pub has_fallback: bool,
}

pub const FULL: Demand = Demand { picks: Vec::new(), in_full: true, has_fallback: false };
/// Terraform evaluates a local that nothing uses, and fails if it names a missing output.
pub const EXISTS: Demand = Demand { picks: Vec::new(), in_full: false, has_fallback: false };

impl Demand {
    pub fn after(&self, first: impl IntoIterator<Item = Pick>) -> Self {
        let mut picks: Vec<_> = first.into_iter().collect();
        // What follows a splat indexes the list that it made, and not its elements.
        let splats = picks.iter().filter(|pick| **pick == Pick::Splat).count();
        picks.extend(self.picks.iter().skip(splats).cloned());
        let in_full = self.in_full || picks.len() > MAX_PICKS;
        picks.truncate(MAX_PICKS);
        Self { picks, in_full, ..*self }
    }

    pub fn rest(&self, skipped: usize) -> Self {
        Self { picks: self.picks.iter().skip(skipped).cloned().collect(), ..*self }
    }

    pub fn with_fallback(&self) -> Self {
        Self { has_fallback: true, ..self.clone() }
    }

    /// For an operand, all of which counts however little of the result does.
    pub fn whole(&self) -> Self {
        Self { has_fallback: self.has_fallback, ..FULL }
    }

    /// For an operand that only has to exist.
    pub fn presence(&self) -> Self {
        Self { has_fallback: self.has_fallback, ..EXISTS }
    }

    /// The pick after the instance's key, for a block that may have `count` or `for_each`.
    pub fn within_instance(&self, is_repeated: bool) -> Self {
        self.rest(usize::from(is_repeated || self.picks.first() == Some(&Pick::Splat)))
    }

    /// Whether the member of this name is wanted.
    pub fn reaches(&self, name: &str) -> bool {
        match self.picks.first() {
            Some(Pick::Key(key)) => key == name,
            Some(_) => true,
            None => self.in_full,
        }
    }

    /// What is wanted of such a member.
    pub fn of_member(&self) -> Self {
        if self.picks.first() == Some(&Pick::Splat) { self.whole() } else { self.rest(1) }
    }
}
