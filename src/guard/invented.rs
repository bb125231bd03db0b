//! Values that come from no state: a policy's placeholders, and stand-ins for what a plan does not know yet.

use super::{Outputs, Reason, Shareable};
use crate::state::plan::unknown::{type_of, with_stand_ins};

impl Shareable {
    /// From compact JSON with sorted keys, which must not come from a state or a plan.
    pub fn invented(value: &str) -> Option<Self> {
        Self::restore(value, &type_of(value)?).ok()
    }

    /// For a planned value. It has the released one's type if it comes out in the same shape.
    pub fn completed(&self, released: Option<&Self>) -> Option<Self> {
        let value = with_stand_ins(self.value().get(), released.map(|it| it.value().get()))?;
        match released.filter(|it| type_of(it.value().get()) == type_of(&value)) {
            Some(released) => Self::restore(&value, released.ty().get()).ok(),
            None => Self::invented(&value),
        }
    }
}

impl Outputs {
    pub fn has(&self, name: &str) -> bool {
        self.shared.contains_key(name) || self.withheld.contains_key(name)
    }

    /// Never in place of an output that is withheld.
    pub fn stand_in(&mut self, name: &str, value: Shareable) {
        if !self.withheld.contains_key(name) {
            self.shared.insert(name.to_owned(), value);
        }
    }

    /// For an output that was withheld elsewhere, and whose value never came here.
    pub fn note_withheld(&mut self, name: &str, reason: Reason) {
        self.shared.remove(name);
        self.withheld.insert(name.to_owned(), reason);
    }
}
