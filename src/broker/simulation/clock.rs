//! Time that jumps to the next timer whenever nothing else can run, and stands still otherwise.

use std::cell::RefCell;
use std::sync::{Arc, Weak};
use std::time::Duration;

use jiff::Timestamp;
use tokio::time::Instant;

use crate::store::Store;

thread_local! {
    /// `None` while a database is being opened.
    static STORE: RefCell<Option<Weak<Store>>> = const { RefCell::new(Some(Weak::new())) };
}

/// SQLite runs on threads that tokio knows nothing of, so the clock has to be told of them.
pub fn wait_for_database(store: Option<&Arc<Store>>) {
    STORE.set(store.map(Arc::downgrade));
}

pub fn run<T>(seed: u64, test: impl Future<Output = T>) -> T {
    let hold_the_clock = || {
        let store = STORE.with_borrow(|store| store.as_ref().map(Weak::upgrade));
        if store.is_none_or(|store| store.is_some_and(|store| store.is_busy())) {
            // Tokio does not move a paused clock while a blocking task runs.
            tokio::task::spawn_blocking(|| std::thread::sleep(Duration::from_micros(100)));
        }
    };
    let mut runtime = tokio::runtime::Builder::new_current_thread();
    let runtime = runtime.enable_time().start_paused(true).on_thread_park(hold_the_clock);
    fastrand::seed(seed);
    runtime.build().unwrap().block_on(async {
        let start = Timestamp::from_second(Timestamp::now().as_second()).unwrap();
        crate::time::TEST_EPOCH.set(Some((start, Instant::now())));
        Box::pin(test).await
    })
}

pub async fn pass(seconds: f64) {
    tokio::time::sleep(Duration::from_secs_f64(seconds)).await;
}
