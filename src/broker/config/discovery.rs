//! What discovery knows under one policy.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use tokio::time::Instant;

use super::listing::Lister;
use crate::broker::producers::ListedAt;
use crate::broker::refusal::Doubt;
use crate::policy::{Binding, Family, Unshared};

#[derive(Default)]
pub struct Discovery {
    pub families: Vec<(Arc<Family>, Arc<Lister>)>,
    pub bindings: BTreeMap<String, Binding>,
    /// Names that several states would have.
    pub contested: BTreeSet<String>,
    pub problems: Vec<Unshared>,
    /// Families that have not been listed yet.
    pub(super) unlisted: Vec<Arc<Family>>,
}

impl Discovery {
    /// Whether a producer that is not enrolled may exist all the same.
    pub fn is_unsure_of(&self, producer: &str) -> bool {
        self.contested.contains(producer)
            || self.unlisted.iter().any(|family| family.may_name(producer))
    }

    /// Whether a listing could find this producer, and none has.
    pub(super) fn may_yet_find(&self, producer: &str) -> bool {
        !self.bindings.contains_key(producer) && self.listers_for(producer).next().is_some()
    }

    /// Hurries the listings that could find this producer.
    pub fn look_for(&self, producer: &str) {
        self.listers_for(producer).for_each(Lister::hurry);
    }

    /// Waits for the listings that could find this producer, begun after `not_before`.
    pub async fn list_for(&self, producer: &str, not_before: Instant) -> Result<(), Doubt> {
        let listings: Vec<_> =
            self.listers_for(producer).map(|lister| lister.list_after(not_before)).collect();
        futures::future::join_all(listings).await.into_iter().collect()
    }

    fn listers_for(&self, producer: &str) -> impl Iterator<Item = &Lister> {
        let families = self.families.iter().filter(move |(family, _)| family.may_name(producer));
        families.map(|(_, lister)| lister.as_ref())
    }

    /// `None` for a producer that was not discovered.
    pub(super) fn listing_of(&self, producer: &str) -> Option<ListedAt> {
        let key = self.bindings.get(producer)?.key.clone();
        let families = self.families.iter();
        let families =
            families.filter(|(family, _)| family.name_of(&key).as_deref() == Some(producer));
        let listers: Vec<_> = families.map(|(_, lister)| lister.clone()).collect();
        Some(Box::new(move |version| listers.iter().find_map(|lister| lister.shows(&key, version))))
    }

    pub(super) fn is_like(&self, other: &Self) -> bool {
        (&self.bindings, &self.contested, &self.problems, self.unlisted.len())
            == (&other.bindings, &other.contested, &other.problems, other.unlisted.len())
    }
}
