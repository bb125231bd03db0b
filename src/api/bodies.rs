//! The JSON of consumers' routes. The command line reads the same types.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use utoipa::ToSchema;

use crate::analysis::breakage::BrokenGrant;
use crate::broker::Freshness;
use crate::broker::reads::MirrorProgress;
use crate::guard::{Reason, Shareable};
use crate::policy::Remit;
pub use crate::policy::{Output, State};
use crate::release::{Changes, HoldKind};
use crate::state::plan::KnownMirror;

/// Outputs by name.
#[derive(Serialize, Deserialize, ToSchema)]
pub struct Values {
    /// Number literals are exactly those of the state, and may not fit a float.
    #[schema(value_type = BTreeMap<String, serde_json::Value>)]
    pub values: BTreeMap<String, Box<RawValue>>,
    /// Terraform types, as a format 4 state writes them.
    #[schema(value_type = BTreeMap<String, serde_json::Value>)]
    pub types: BTreeMap<String, Box<RawValue>>,
    pub withheld: BTreeMap<String, Reason>,
}

impl Values {
    pub fn new<'a, N: AsRef<str> + 'a>(
        shared: impl IntoIterator<Item = (N, &'a Shareable)>,
        withheld: impl IntoIterator<Item = (N, Reason)>,
    ) -> Self {
        let (mut values, mut types) = (BTreeMap::new(), BTreeMap::new());
        for (name, output) in shared {
            values.insert(name.as_ref().to_owned(), output.value().to_owned());
            types.insert(name.as_ref().to_owned(), output.ty().to_owned());
        }
        let withheld =
            withheld.into_iter().map(|(name, reason)| (name.as_ref().to_owned(), reason)).collect();
        Self { values, types, withheld }
    }
}

#[derive(Serialize, ToSchema)]
pub struct View<'a> {
    pub producer: &'a str,
    pub release: u64,
    pub published_at: Timestamp,
    #[serde(flatten)]
    pub outputs: Values,
    /// Messages by output. Left out if none is deprecated.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    #[schema(required = false)]
    pub deprecated: BTreeMap<&'a str, &'a str>,
}

/// That part of a view, for the command line.
#[derive(Deserialize)]
pub struct Deprecations {
    #[serde(default)]
    pub deprecated: BTreeMap<String, String>,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct Producers {
    pub producers: Vec<Producer>,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct Producer {
    pub name: String,
    pub owner: Option<String>,
    /// The last release, without a check of the source.
    pub release: Option<u64>,
    pub published_at: Option<Timestamp>,
}

#[derive(Serialize, ToSchema)]
pub struct History {
    pub producer: String,
    /// Newest first.
    pub releases: Vec<Release>,
    /// The `before` of the next page, if there is one.
    pub next_before: Option<u64>,
}

#[derive(Serialize, ToSchema)]
pub struct Release {
    pub release: u64,
    pub published_at: Timestamp,
    /// Granted names only.
    #[serde(flatten)]
    pub changes: Changes,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct Refreshed {
    pub producer: String,
    pub release: Option<u64>,
    pub freshness: Freshness,
    /// Whether the source is known to have no state.
    pub no_state: bool,
    /// Whether it is meant to have none at times.
    #[serde(default)]
    pub ephemeral: bool,
    /// Whether it has a state that has never had an output.
    #[serde(default)]
    pub no_outputs: bool,
    /// Grants that name an output which the release does not give.
    #[serde(default)]
    pub broken_grants: Vec<BrokenGrant>,
    /// Why the state that was read is not released.
    pub hold: Option<HoldSummary>,
    /// Only with `wait`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub mirrors: Option<MirrorProgress>,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct HoldSummary {
    pub id: String,
    pub reasons: Vec<HoldKind>,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct Whoami {
    /// The issuer's name in the policy.
    pub issuer: String,
    pub subject: Option<String>,
    pub consumers: Vec<ConsumerGrants>,
    pub operators: Vec<String>,
    /// What those operators look after. Null if there are none.
    #[serde(default)]
    pub remit: Option<Remit>,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct ConsumerGrants {
    pub name: String,
    /// Output patterns by producer pattern.
    pub reads: BTreeMap<String, Vec<String>>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub mirrors: Vec<KnownMirror>,
}
