//! What there is to ask for: the names and types of listed producers' outputs, and no value.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use utoipa::ToSchema;

use super::Reads;
use crate::auth::Caller;
use crate::broker::config::Session;
use crate::broker::producers::Enrolled;
use crate::broker::refusal::Refusal;
use crate::policy::{Consumer, Grant, Policy};

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Catalog {
    pub producers: Vec<ListedProducer>,
    /// The caller's, which a new grant would be added to.
    pub consumers: Vec<ConsumerEntry>,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct ListedProducer {
    pub name: String,
    pub owner: Option<String>,
    /// The last release, without a check of the source.
    pub release: Option<u64>,
    /// The shareable ones.
    pub outputs: BTreeMap<String, ListedOutput>,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct ListedOutput {
    /// As a format 4 state writes it.
    #[schema(value_type = serde_json::Value)]
    pub r#type: Box<RawValue>,
    /// To the caller.
    pub granted: bool,
    pub deprecated: bool,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct ConsumerEntry {
    pub name: String,
    /// Its name as the policy writes it, which has placeholders if `for_each` makes it.
    pub entry: String,
    /// What `for_each` filled in.
    pub for_each: BTreeMap<String, String>,
    /// What it filled in for the entry's other instances, and not for this one.
    pub other_values: BTreeSet<String>,
}

impl Reads {
    pub async fn catalog(&self, session: &Session) -> Result<Catalog, Refusal> {
        let Session { caller, active, .. } = session;
        if caller.consumers.is_empty() && !session.is_operator() {
            return Err(Refusal::Forbidden);
        }
        // Another replica may have just withdrawn an output, and an object's type has its keys.
        if self.store.is_shared() {
            self.heads.catch_up_on_all().await?;
        }
        let producers = active.producers.values().filter(|one| one.policy.listed);
        Ok(Catalog {
            producers: producers.filter_map(|one| listed(one, caller)).collect(),
            consumers: caller.consumers.iter().map(|one| entry(one, &active.policy)).collect(),
        })
    }
}

fn listed(Enrolled { policy, tracked, .. }: &Enrolled, caller: &Caller) -> Option<ListedProducer> {
    let (head, grant) = (tracked.head(), caller.grant(&policy.name));
    let view = head.outputs().map(|outputs| Grant::everything().view(policy, outputs));
    let view = view.unwrap_or_default();
    let deprecated = policy.deprecated_among(view.names(), &head.record.findings);
    let outputs = view.shared.iter().map(|(name, output)| {
        let granted = grant.as_ref().is_some_and(|grant| grant.covers(name));
        let (r#type, deprecated) = (output.ty().to_owned(), deprecated.contains_key(name));
        ((*name).to_owned(), ListedOutput { r#type, granted, deprecated })
    });
    (!head.is_destroyed()).then(|| ListedProducer {
        name: policy.name.clone(),
        owner: policy.owner.clone(),
        release: head.number(),
        outputs: outputs.collect(),
    })
}

fn entry(Consumer { name, declaration, .. }: &Consumer, policy: &Policy) -> ConsumerEntry {
    let for_each: BTreeMap<_, _> = declaration.values.iter().cloned().collect();
    let instances = policy.consumers.values().map(|one| &one.declaration);
    let values =
        instances.filter(|one| one.position == declaration.position).flat_map(|one| &one.values);
    let other_values =
        values.map(|(_, value)| value).filter(|value| for_each.values().all(|own| own != *value));
    let other_values = BTreeSet::from_iter(other_values).into_iter().cloned().collect();
    ConsumerEntry { name: name.clone(), entry: declaration.name.clone(), for_each, other_values }
}
