//! What a stack uses of one block.

use std::collections::BTreeSet;

use crate::migration::expression::{Expr, is_identifier};

#[derive(Debug, Default, Clone, PartialEq)]
pub struct Uses {
    pub names: BTreeSet<String>,
    /// Whether `outputs` is used as a whole, or by a computed name.
    pub all: bool,
    /// Whether the block's own `backend`, `config` or `workspace` may be used.
    pub arguments: bool,
    /// The names for which a fallback stands in, so that Terraform would not fail without them.
    pub may_be_missed: BTreeSet<String>,
    /// Whether that goes for outputs whose names are not known.
    pub all_may_be_missed: bool,
}

impl Uses {
    pub fn is_empty(&self) -> bool {
        self.names.is_empty() && !self.all
    }

    pub fn include(&mut self, other: &Self) {
        self.names.extend(other.names.iter().cloned());
        self.may_be_missed.extend(other.may_be_missed.iter().cloned());
        self.all |= other.all;
        self.all_may_be_missed |= other.all_may_be_missed;
    }

    /// For a block's `defaults`, or a dependency's mocks.
    pub fn note_stand_ins(&mut self, values: Option<&Expr>) {
        match values {
            None | Some(Expr::Null) => {}
            Some(object @ Expr::Object(members)) if object.members().len() == members.len() => {
                let names = object.members().into_iter().map(|(name, _)| name);
                let used = names
                    .filter(|name| self.names.contains(*name) || (self.all && is_identifier(name)));
                self.may_be_missed.extend(Vec::from_iter(used.map(str::to_owned)));
            }
            Some(_) => {
                self.may_be_missed.extend(self.names.iter().cloned());
                self.all_may_be_missed |= self.all;
            }
        }
    }
}
