//! Runs work that blocks or needs a processor on threads of its own, a few at a time.

use std::io;
use std::sync::Arc;

use tokio::sync::Semaphore;

use crate::state::StateError;

pub struct Threads(Arc<Semaphore>);

impl Threads {
    pub fn new(count: usize) -> Self {
        Self(Semaphore::new(count).into())
    }

    pub async fn run<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> Result<T, StateError> {
        // The thread holds the permit, since it goes on when its caller gives up.
        let permit = self.0.clone().acquire_owned().await;
        let thread = tokio::task::spawn_blocking(move || {
            let _permit = permit;
            work()
        });
        thread.await.map_err(|_| StateError::Interrupted(io::ErrorKind::Other))
    }
}
