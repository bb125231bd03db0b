//! What reads real states and needs no server or database, with the credentials of whoever runs it.

pub mod doctor;
pub mod scanning;

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::connect::aws::Aws;
use crate::fetch::{Fetcher, Screener};
use crate::policy::{Family, FamilyListing, Occupancy, Policy, Roster};
use crate::source::Sources;

/// An encrypted state is whole in memory while it is read.
const AT_ONCE: usize = 4;

fn fetcher(aws: Aws, http: reqwest::Client, max_bytes: u64) -> Fetcher {
    let sources = Arc::new(Sources::new(aws.clone(), http.clone(), max_bytes));
    // `AT_ONCE` is what bounds a command's memory.
    Fetcher { sources, screener: Screener::new(aws, http, max_bytes, u64::MAX) }
}

/// The producers that a server without a history would make of these listings.
fn first_roster(policy: &Policy, listings: &[(&Arc<Family>, BTreeMap<String, String>)]) -> Roster {
    let listings = listings.iter().map(|(family, versions)| FamilyListing {
        family,
        keys: versions.keys().map(String::as_str).collect(),
        was_listed_before: false,
    });
    Roster::draw(policy, &listings.collect::<Vec<_>>(), &BTreeMap::new(), |_| Occupancy::Occupied)
}
