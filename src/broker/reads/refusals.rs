//! Remembers what each token was refused, because Terraform shows only the status.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use jiff::Timestamp;
use moka::future::Cache;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::Reads;
use crate::auth::Caller;
use crate::broker::config::Session;
use crate::broker::refusal::Refusal;
use crate::digest;

/// For one consumer, and for all strangers together. Later ones are not remembered.
const MOST_IN_A_MINUTE: u32 = 60;
/// The refusal itself must not wait for a database in trouble.
const PATIENCE: Duration = Duration::from_millis(500);

#[derive(Serialize, Deserialize, ToSchema)]
pub struct RefusedRead {
    /// `null` if it was asked for by a place that has no granted producer.
    pub producer: Option<String>,
    pub place: Option<String>,
    pub output: Option<String>,
    pub status: u16,
    pub code: String,
    pub detail: String,
    /// The producer's, if it is granted or listed.
    pub owner: Option<String>,
}

pub(super) struct Allowances(Cache<Arc<str>, Arc<AtomicU32>>);

impl Default for Allowances {
    fn default() -> Self {
        Self(Cache::builder().time_to_live(Duration::from_secs(60)).build())
    }
}

impl Reads {
    pub async fn note_refusal(&self, caller: &Caller, read: RefusedRead) {
        let used =
            self.allowances.0.get_with(caller.audience.clone(), async { Arc::default() }).await;
        if used.fetch_add(1, Ordering::Relaxed) >= MOST_IN_A_MINUTE {
            return;
        }
        let asked = digest::of(format!("{:?}", (&read.producer, &read.place, &read.output)));
        let (store, token, json) =
            (self.store.clone(), digest::of(&*caller.token), serde_json::json!(read).to_string());
        let noting = self.tasks.spawn("refusal", async move {
            store.note_refusal(&token, &asked, &json, crate::time::exact_now()).await
        });
        tokio::time::timeout(PATIENCE, noting).await.ok();
    }

    pub async fn refusals(
        &self,
        Session { caller, active, .. }: &Session,
        within: Duration,
    ) -> Result<Vec<RefusedRead>, Refusal> {
        let since = crate::time::exact_now().checked_sub(within).unwrap_or(Timestamp::MIN);
        let owner = |name: &String| {
            let producer = &active.producers.get(name)?.policy;
            let may_know =
                caller.grant(name).is_some() || (producer.listed && !caller.consumers.is_empty());
            producer.owner.clone().filter(|_| may_know)
        };
        let stored = self.store.refusals(&digest::of(&*caller.token), since).await?;
        let reads = stored.iter().filter_map(|json| serde_json::from_str::<RefusedRead>(json).ok());
        Ok(reads
            .map(|read| RefusedRead { owner: read.producer.as_ref().and_then(owner), ..read })
            .collect())
    }
}
