//! Time that jumps to the next timer whenever nothing else can run, and stands still otherwise.

use std::cell::RefCell;
use std::sync::{Arc, mpsc};
use std::time::Duration;

use jiff::Timestamp;
use tokio::time::Instant;

use crate::store::Store;

thread_local! {
    static IS_BUSY: RefCell<Box<dyn Fn() -> bool>> = RefCell::new(Box::new(|| false));
    /// Tokio does not move a paused clock while a blocking task runs. One runs until this is dropped.
    static BRAKE: RefCell<Option<mpsc::Sender<()>>> = const { RefCell::new(None) };
}

/// SQLite runs on threads that tokio knows nothing of, so the clock has to be told of them.
pub fn stand_while(store: &Arc<Store>, is_busy: fn(&Store) -> bool) {
    let store = Arc::downgrade(store);
    IS_BUSY.set(Box::new(move || store.upgrade().is_some_and(|store| is_busy(&store))));
}

/// Until [`stand_while`] is called.
pub fn stand_still() {
    IS_BUSY.set(Box::new(|| true));
}

fn brake_if_busy() {
    let is_busy = IS_BUSY.with_borrow(|is_busy| is_busy());
    BRAKE.with_borrow_mut(|brake| match (is_busy, &brake) {
        (true, None) => {
            let (sender, receiver) = mpsc::channel();
            tokio::task::spawn_blocking(move || receiver.recv());
            *brake = Some(sender);
        }
        (true, Some(_)) => {}
        (false, _) => *brake = None,
    });
}

pub fn run<T>(seed: u64, test: impl Future<Output = T>) -> T {
    struct ReleaseBrake;
    impl Drop for ReleaseBrake {
        fn drop(&mut self) {
            IS_BUSY.set(Box::new(|| false));
            BRAKE.set(None);
        }
    }
    let mut builder = tokio::runtime::Builder::new_current_thread();
    let runtime =
        builder.enable_time().start_paused(true).on_thread_park(brake_if_busy).build().unwrap();
    // A runtime that is dropped waits for its blocking tasks, also after a panic.
    let _release = ReleaseBrake;
    fastrand::seed(seed);
    runtime.block_on(async {
        let start = Timestamp::from_second(Timestamp::now().as_second()).unwrap();
        crate::time::TEST_EPOCH.set(Some((start, Instant::now())));
        Box::pin(test).await
    })
}

pub async fn pass(seconds: f64) {
    tokio::time::sleep(Duration::from_secs_f64(seconds)).await;
}
