//! A valid policy, and what it grants to whom.

mod case;
mod console;
mod deprecation;
mod documents;
mod explain;
mod family;
mod identity;
mod issuer;
mod placeholders;
mod producer;
mod reach;
mod readership;
mod settings;
mod view;

use std::collections::BTreeMap;
use std::sync::Arc;

pub use case::{Case, OutputPatterns, References, Subject};
pub use console::{Console, OidcClient};
pub use deprecation::{Deprecated, Deprecation};
pub use documents::{Output, State};
pub use explain::{COMMON_CLAIMS, Difference, NearMiss, RUN_CLAIMS};
pub use family::Family;
pub use identity::{ClaimRule, Claims, Identity, Principal, claim_holds};
pub use issuer::{Issuer, KeySource};
pub use placeholders::Placeholders;
pub use producer::Producer;
pub use readership::Readership;
pub use view::{Grant, View};

use crate::pattern::{Pattern, Patterns};
use crate::policy::mirrors::Mirror;
use crate::policy::sources::EventQueue;
use crate::policy::syntax::{Declaration, Diagnostic, Remit};
use crate::policy::triggers::{ALERTS, Alert, Trigger};

#[derive(Debug, Default)]
pub struct Policy {
    pub issuers: BTreeMap<String, Issuer>,
    pub producers: BTreeMap<String, Arc<Producer>>,
    pub families: Vec<Arc<Family>>,
    pub events: BTreeMap<String, EventQueue>,
    pub consumers: BTreeMap<String, Arc<Consumer>>,
    pub alerts: BTreeMap<String, Alert>,
    pub operators: BTreeMap<String, OperatorEntry>,
    pub tests: BTreeMap<String, Case>,
    /// Warnings about entries that are valid but broad.
    pub warnings: Vec<Diagnostic>,
    /// Those of them that `status` repeats: identities that admit strangers.
    pub alarms: Vec<Diagnostic>,
    pub console: Console,
}

#[derive(Debug)]
pub struct Consumer {
    pub name: String,
    pub identities: Vec<Identity>,
    /// Output patterns by producer pattern.
    pub reads: Vec<(Pattern, Patterns)>,
    /// The producers whose states it writes. This grants no read.
    pub produces: Patterns,
    /// A change that it has not applied after this long needs attention.
    pub apply_within: Option<std::time::Duration>,
    /// Whether a change that is not merged yet may steer its plans.
    pub previews: bool,
    pub placeholders: Placeholders,
    pub mirrors: Vec<Mirror>,
    pub triggers: Vec<Trigger>,
    pub declaration: Declaration,
}

#[derive(Debug)]
pub struct OperatorEntry {
    pub identities: Vec<Identity>,
    pub remit: Remit,
}

impl Policy {
    /// The explicit producers, and then the entries with placeholders.
    pub fn producer_entries(&self) -> impl Iterator<Item = &Producer> {
        let families = self.families.iter().map(|family| &family.entry);
        self.producers.values().map(AsRef::as_ref).chain(families)
    }

    /// Whether an identity of this issuer asks for a claim that is not among these.
    pub fn misses_a_claim(&self, issuer: &str, claims: &Claims) -> bool {
        let of_consumers = self.consumers.values().flat_map(|consumer| &consumer.identities);
        let identities =
            self.operators.values().flat_map(|entry| &entry.identities).chain(of_consumers);
        identities
            .filter(|it| it.issuer == issuer)
            .flat_map(|it| &it.claims)
            .any(|rule| rule.value_in(claims).is_none())
    }

    pub fn consumers_of(&self, principal: &Principal) -> Vec<Arc<Consumer>> {
        self.consumers
            .values()
            .filter(|consumer| any_matches(&consumer.identities, principal))
            .cloned()
            .collect()
    }

    pub fn operators_of(&self, principal: &Principal) -> Vec<String> {
        let matching =
            self.operators.iter().filter(|(_, entry)| any_matches(&entry.identities, principal));
        matching.map(|(name, _)| name.clone()).collect()
    }

    /// What these operators look after between them.
    pub fn remit_of(&self, operators: &[String]) -> Remit {
        let mut remit = Remit::default();
        let entries = operators.iter().filter_map(|name| self.operators.get(name));
        entries.for_each(|entry| remit.include(&entry.remit));
        remit
    }

    /// Every trigger with its consumer's name, and then the alerts.
    pub fn triggers(&self) -> impl Iterator<Item = (&str, &Trigger)> {
        let of_consumers = self.consumers.values().flat_map(|consumer| {
            consumer.triggers.iter().map(|trigger| (consumer.name.as_str(), trigger))
        });
        of_consumers.chain(self.alerts.values().map(|alert| (ALERTS, &alert.trigger)))
    }

    pub fn trigger(&self, consumer: &str, name: &str) -> Option<&Trigger> {
        match consumer {
            ALERTS => self.alerts.get(name).map(|alert| &alert.trigger),
            _ => self.consumers.get(consumer)?.triggers.iter().find(|trigger| trigger.name == name),
        }
    }
}

fn any_matches(identities: &[Identity], principal: &Principal) -> bool {
    identities.iter().any(|identity| identity.matches(principal))
}
