//! The database's chores: erased bytes and old records.

use std::sync::Arc;
use std::time::Duration;

use crate::store::{Store, StoreError};

const SCRUB_INTERVAL: Duration = Duration::from_secs(5);
const TIDY_INTERVAL: Duration = Duration::from_secs(3600);

#[derive(Clone, Copy)]
pub struct Retention {
    pub events: Duration,
    pub releases: Option<Duration>,
}

pub async fn keep_scrubbing(store: Arc<Store>) {
    loop {
        scrub(&store).await;
        tokio::time::sleep(SCRUB_INTERVAL).await;
    }
}

pub async fn scrub(store: &Store) {
    if let Err(error) = store.scrub().await {
        tracing::error!(%error, "erased values may still be in the database's files; trying again shortly");
    }
}

pub async fn keep_tidying((store, retention): (Arc<Store>, Retention)) {
    loop {
        if let Err(error) = tidy(&store, retention).await {
            tracing::error!(%error, "old records could not be removed");
        }
        tokio::time::sleep(TIDY_INTERVAL).await;
    }
}

async fn tidy(store: &Store, retention: Retention) -> Result<(), StoreError> {
    let ago = |duration| crate::time::exact_now().saturating_sub(duration).unwrap_or_default();
    store.forget_events_before(ago(retention.events)).await?;
    store.forget_deliveries_before(ago(retention.events)).await?;
    if let Some(releases) = retention.releases {
        store.forget_releases_before(ago(releases)).await?;
    }
    store.forget_mirror_deletions_before(ago(TIDY_INTERVAL)).await
}
