//! A state that Outcrop reads, and the rules for sharing its outputs.

use super::{Deprecated, Identity, Principal, any_matches};
use crate::guard;
use crate::policy::sources::{Encryption, Source};
use crate::release::HoldKind;

#[derive(Debug, Clone)]
pub struct Producer {
    pub name: String,
    pub owner: Option<String>,
    pub source: Source,
    pub encryption: Option<Encryption>,
    pub rules: guard::Rules,
    pub holds: Vec<HoldKind>,
    pub deprecated: Deprecated,
    /// The producer's own pipeline, which may ask for a refresh.
    pub identities: Vec<Identity>,
}

impl Producer {
    pub fn is_written_by(&self, principal: &Principal) -> bool {
        any_matches(&self.identities, principal)
    }
}
