//! The one way from a source to a screened state, for the server and for the commands.

mod budget;
mod download;
mod keyring;
mod screener;
mod threads;
mod waits;

use std::collections::BTreeMap;
use std::sync::Arc;

pub use budget::{DEFAULT_WORK_BYTES, Reservation, Weight};
pub use download::Input;
pub use screener::Screener;
pub use waits::Waits;

use crate::policy::Family;
use crate::source::{Backends, SourceError};

pub struct Fetcher {
    pub sources: Arc<dyn Backends>,
    pub screener: Screener,
}

impl Fetcher {
    /// The versions of a family's states, by key.
    pub async fn list(&self, family: &Family) -> Result<BTreeMap<String, String>, SourceError> {
        let mut versions = BTreeMap::new();
        for scope in family.scopes() {
            let listing = self.sources.list(&family.entry.source, &scope).await?;
            versions.extend(listing.into_iter().filter(|(key, _)| family.name_of(key).is_some()));
        }
        Ok(versions)
    }
}
