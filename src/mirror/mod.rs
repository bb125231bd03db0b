//! Copies of a consumer's views in an outside store: what to change there, and the calls that do it.

mod app_configuration;
mod config_maps;
mod consul;
mod ledger;
mod limits;
#[cfg(test)]
pub mod memory;
mod pace;
mod s3;
mod signing;
mod ssm;
mod target;

use std::collections::BTreeMap;
use std::time::Duration;

use serde::de::DeserializeOwned;

pub use ledger::{Action, Desired, Encoded, Ledger, Plan, Slot, Step, Wanted};
pub use pace::{Urgency, retry_pause};
pub use target::{Connections, OpenMirror, Target};

const CALL_TIMEOUT: Duration = Duration::from_secs(15);
/// Consul lists a whole mirror in one answer.
const MAX_ANSWER_BYTES: usize = 256 * 1024 * 1024;

pub type Listing = BTreeMap<Slot, Listed>;

#[derive(Debug)]
pub struct Listed {
    /// Of the value. `None` if the entry is of a kind that Outcrop cannot overwrite.
    pub digest: Option<String>,
    /// See [`Found::is_marked`]. `None` if listings do not tell.
    pub is_marked: Option<bool>,
    /// Those that it holds, if it is a whole view.
    pub outputs: Vec<String>,
}

impl Listed {
    fn new(digest: Option<String>, is_marked: Option<bool>) -> Self {
        Self { digest, is_marked, outputs: Vec::new() }
    }
}

/// Whose an entry is, by its tags.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Owner {
    Us,
    Other,
}

/// An entry, as it was just now.
#[derive(Debug)]
pub struct Found {
    pub owner: Owner,
    /// Whether it has all the tags that the mirror would give it.
    pub is_marked: bool,
    /// Makes a write fail if the entry has changed since, where the store can do that.
    version: String,
    /// Those that a write has to repeat in order to keep them.
    tags: BTreeMap<String, String>,
}

#[derive(Clone, Copy)]
pub enum Write<'a> {
    /// Fails if the name is taken.
    Create(&'a str),
    Overwrite(&'a str, &'a Found),
    /// Only where [`Target::tags_apart`].
    Tag,
    Delete(&'a Found),
}

#[derive(Debug, thiserror::Error)]
pub enum MirrorError {
    /// The store will never take this name or value.
    #[error("{0}")]
    Refused(String),
    /// The call may succeed if it is repeated, after the time that the store has named.
    #[error("{0}")]
    Again(String, Option<Duration>),
    #[error("{0}")]
    Failed(String),
}

type Result<T> = std::result::Result<T, MirrorError>;

/// What a mirror writes on the entries that it creates.
#[derive(Debug, Clone)]
struct Tags {
    all: BTreeMap<String, String>,
}

impl Tags {
    const OF_OWNER: [&str; 2] = ["outcrop:installation", "outcrop:consumer"];

    fn new(installation: &str, consumer: &str, extra: &BTreeMap<String, String>) -> Self {
        let of_owner = Self::OF_OWNER.into_iter().zip([installation, consumer]);
        let of_owner = of_owner.map(|(key, value)| (key.to_owned(), value.to_owned()));
        Self { all: extra.clone().into_iter().chain(of_owner).collect() }
    }

    fn judge(&self, tags: BTreeMap<String, String>, version: String) -> Found {
        let agrees = |key: &str| tags.get(key) == self.all.get(key);
        Found {
            owner: if Self::OF_OWNER.into_iter().all(agrees) { Owner::Us } else { Owner::Other },
            is_marked: self.all.keys().all(|key| agrees(key)),
            version,
            tags,
        }
    }
}

/// Without serde's own message, which can quote a value.
async fn read_json<T: DeserializeOwned>(store: &str, response: reqwest::Response) -> Result<T> {
    let failed = |why: &str| MirrorError::Failed(format!("{store}: {why}"));
    let body = crate::connect::http::bounded_body(response, MAX_ANSWER_BYTES).await;
    serde_json::from_slice(&body.map_err(|why| failed(&why))?)
        .map_err(|_| failed("the answer is not what was expected; is the address right?"))
}
