//! What the parts are built on. Each keeps only the handles that it uses.

use std::sync::Arc;
use std::time::Duration;

use super::events::EventLog;
use super::metrics::Metrics;
use super::tasks::Tasks;
use super::wakeups::Wakeups;
use crate::store::Store;

pub struct Base {
    pub store: Arc<Store>,
    pub events: Arc<EventLog>,
    pub wakeups: Arc<Wakeups>,
    pub metrics: Arc<Metrics>,
    pub tasks: Tasks,
    pub poll_interval: Duration,
}

impl Base {
    pub fn new(store: Store, poll_interval: Duration) -> Self {
        let (store, metrics) = (Arc::new(store), Arc::new(Metrics::new()));
        let wakeups = Arc::<Wakeups>::default();
        let events = EventLog::new(store.clone(), wakeups.clone(), metrics.clone()).into();
        Self { tasks: Tasks::new(metrics.clone()), store, events, wakeups, metrics, poll_interval }
    }
}
