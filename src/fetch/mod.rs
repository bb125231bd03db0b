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
    /// The versions of a family's states, by key. A lock file beside a state changes its version.
    pub async fn list(&self, family: &Family) -> Result<BTreeMap<String, String>, SourceError> {
        let mut versions = BTreeMap::new();
        for scope in family.scopes() {
            let listing = self.sources.list(&family.entry.source, &scope).await?;
            let (states, others): (Vec<_>, Vec<_>) =
                listing.into_iter().partition(|(key, _)| family.name_of(key).is_some());
            versions.extend(states);
            for (key, lock) in &others {
                // S3 adds the ending to the state's key, and GCS puts it in place of the state's own.
                let stem = key.strip_suffix(".tflock");
                for state in
                    stem.into_iter().flat_map(|stem| [stem.to_owned(), format!("{stem}.tfstate")])
                {
                    versions
                        .entry(state)
                        .and_modify(|version| *version += &format!(" locked {lock}"));
                }
            }
        }
        Ok(versions)
    }
}
