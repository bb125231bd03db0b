//! Counts who is waiting for something.

use std::sync::atomic::{AtomicUsize, Ordering};

#[derive(Default)]
pub struct Waits(AtomicUsize);

impl Waits {
    pub async fn during<T>(&self, wait: impl Future<Output = T>) -> T {
        struct Counted<'a>(&'a AtomicUsize);
        impl Drop for Counted<'_> {
            fn drop(&mut self) {
                self.0.fetch_sub(1, Ordering::Relaxed);
            }
        }
        self.0.fetch_add(1, Ordering::Relaxed);
        let _counted = Counted(&self.0);
        wait.await
    }

    pub fn any(&self) -> bool {
        self.0.load(Ordering::Relaxed) > 0
    }
}
