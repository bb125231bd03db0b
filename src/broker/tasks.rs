//! Runs the broker's tasks, and starts again those that panic.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use tokio::runtime::Handle;
use tokio::time::Instant;
use tokio_util::sync::{CancellationToken, DropGuard};
use tokio_util::task::TaskTracker;

use super::metrics::Metrics;

const SHORTEST_PAUSE: Duration = Duration::from_millis(250);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);

/// Without the panic's own message, which could quote a value.
#[derive(Debug, thiserror::Error)]
#[error("Outcrop met a bug of its own, and will try again; the server's log says where")]
pub struct Panicked;

#[derive(Clone)]
pub struct Tasks {
    /// Requests arrive on threads that have runtimes of their own. Their work runs on this one,
    /// which the clients' connections belong to.
    runtime: Handle,
    tracker: TaskTracker,
    stopping: CancellationToken,
    metrics: Arc<Metrics>,
}

impl Tasks {
    pub fn new(metrics: Arc<Metrics>) -> Self {
        let (tracker, stopping) = (TaskTracker::new(), CancellationToken::new());
        Self { runtime: Handle::current(), tracker, stopping, metrics }
    }

    pub fn is_stopping(&self) -> bool {
        self.stopping.is_cancelled()
    }

    /// `None` if the broker stops first.
    pub async fn unless_stopping<T>(&self, work: impl Future<Output = T>) -> Option<T> {
        self.stopping.run_until_cancelled(work).await
    }

    /// Returns once every task has ended.
    pub async fn stop(&self) {
        self.stopping.cancel();
        self.tracker.close();
        self.tracker.wait().await;
    }

    /// For work whose caller has something better to do about a panic than to start again.
    pub async fn catch<T>(
        &self,
        name: &'static str,
        work: impl Future<Output = T>,
    ) -> Result<T, Panicked> {
        AssertUnwindSafe(work).catch_unwind().await.map_err(|_| {
            tracing::error!(task = name, "a task panicked, and is tried again");
            self.metrics.panicked(name);
            Panicked
        })
    }

    /// Runs work once, to its end even if the caller gives up. `None` if it panics, or the broker stops.
    pub fn spawn<T: Send + 'static, Work: Future<Output = T> + Send + 'static>(
        &self,
        name: &'static str,
        work: Work,
    ) -> impl Future<Output = Option<T>> + use<T, Work> {
        let (tasks, work) = (self.clone(), Box::pin(work));
        let caught = async move { tasks.unless_stopping(tasks.catch(name, work)).await?.ok() };
        self.tracker.spawn_on(caught, &self.runtime).map(|ended| ended.ok().flatten())
    }

    /// Runs `work(with)` until it returns. It is dropped, at any point, when the broker stops.
    pub fn supervise<With, Work>(&self, name: &'static str, with: With, work: fn(With) -> Work)
    where
        With: Clone + Send + 'static,
        Work: Future<Output = ()> + Send + 'static,
    {
        self.supervise_until_dropped(name, with, work).disarm();
    }

    /// The same, but it also ends when the guard is dropped.
    pub fn supervise_until_dropped<With, Work>(
        &self,
        name: &'static str,
        with: With,
        work: fn(With) -> Work,
    ) -> DropGuard
    where
        With: Clone + Send + 'static,
        Work: Future<Output = ()> + Send + 'static,
    {
        let (token, work) = (self.stopping.child_token(), self.clone().restart(name, with, work));
        self.tracker.spawn_on(token.clone().run_until_cancelled_owned(work), &self.runtime);
        token.drop_guard()
    }

    /// For work that notices by itself when the broker stops, and finishes what it has begun.
    pub fn supervise_to_its_end<With, Work>(
        &self,
        name: &'static str,
        with: With,
        work: fn(With) -> Work,
    ) where
        With: Clone + Send + 'static,
        Work: Future<Output = ()> + Send + 'static,
    {
        self.tracker.spawn_on(self.clone().restart(name, with, work), &self.runtime);
    }

    /// For work that must go on while the other tasks finish. It ends with the process.
    pub fn supervise_past_the_stop<With, Work>(
        &self,
        name: &'static str,
        with: With,
        work: fn(With) -> Work,
    ) where
        With: Clone + Send + 'static,
        Work: Future<Output = ()> + Send + 'static,
    {
        self.runtime.spawn(self.clone().restart(name, with, work));
    }

    async fn restart<With: Clone, Work: Future<Output = ()>>(
        self,
        name: &'static str,
        with: With,
        work: fn(With) -> Work,
    ) {
        let mut pause = SHORTEST_PAUSE;
        loop {
            let began = Instant::now();
            if self.catch(name, Box::pin(work(with.clone()))).await.is_ok() {
                return;
            }
            if began.elapsed() > LONGEST_PAUSE {
                pause = SHORTEST_PAUSE;
            }
            if self.unless_stopping(tokio::time::sleep(pause)).await.is_none() {
                return;
            }
            pause = (pause * 2).min(LONGEST_PAUSE);
        }
    }

    #[cfg(test)]
    pub fn running(&self) -> usize {
        self.tracker.len()
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicU32, Ordering};

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_task_that_panics_is_started_again_until_it_returns() {
        let (tasks, starts) = (Tasks::new(Metrics::new().into()), Arc::new(AtomicU32::new(0)));
        tasks.supervise("test", starts.clone(), |starts| async move {
            assert!(starts.fetch_add(1, Ordering::Relaxed) >= 3, "a panic that the test wants");
        });
        tokio::time::sleep(LONGEST_PAUSE).await;
        assert_eq!((starts.load(Ordering::Relaxed), tasks.running()), (4, 0));
        assert!(tasks.metrics.render().unwrap().contains(r#"panics_total{task="test"} 3"#));
    }
}
