//! How long the server waits for a client to read.
//!
//! Waiting uses up the client's time, and each byte that it takes earns some back. So a client that
//! reads a trickle runs out of time as surely as one that reads nothing.

use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use tokio::time::{Instant, Sleep, sleep};

const PATIENCE: Duration = Duration::from_secs(20);
const MIN_BYTES_PER_SECOND: u64 = 32 * 1024;

pub struct Pace {
    /// As of the start of `wait`, if there is one.
    time_left: Duration,
    wait: Option<Pin<Box<Sleep>>>,
}

impl Default for Pace {
    fn default() -> Self {
        Self { time_left: PATIENCE, wait: None }
    }
}

impl Pace {
    /// For when the client takes no more. Ready once its time has run out.
    pub fn poll_overdue(&mut self, context: &mut Context<'_>) -> Poll<()> {
        self.wait.get_or_insert_with(|| Box::pin(sleep(self.time_left))).as_mut().poll(context)
    }

    pub fn took(&mut self, bytes: usize) {
        if let Some(wait) = self.wait.take() {
            self.time_left = wait.deadline().saturating_duration_since(Instant::now());
        }
        let earned = (bytes as u64).saturating_mul(1_000_000) / MIN_BYTES_PER_SECOND;
        self.time_left = PATIENCE.min(self.time_left + Duration::from_micros(earned));
    }
}

#[cfg(test)]
mod tests {
    use std::future::poll_fn;

    use tokio::time::timeout;

    use super::*;

    /// The second in which a client that takes so much in each is dropped, if within an hour.
    async fn dropped_in(mut pace: Pace, bytes: usize) -> Option<u64> {
        for second in 1..3600 {
            let overdue = poll_fn(|context| pace.poll_overdue(context));
            if timeout(Duration::from_secs(1), overdue).await.is_ok() {
                return Some(second);
            }
            pace.took(bytes);
        }
        None
    }

    #[tokio::test(start_paused = true)]
    async fn a_client_is_dropped_when_it_is_20_seconds_behind() {
        assert!(matches!(dropped_in(Pace::default(), 1).await, Some(20..=21)));
        assert!(matches!(dropped_in(Pace::default(), 16 * 1024).await, Some(38..=41)));
        assert_eq!(dropped_in(Pace::default(), 33 * 1024).await, None);
    }

    #[tokio::test(start_paused = true)]
    async fn a_fast_start_earns_no_longer_stall() {
        let mut pace = Pace::default();
        pace.took(usize::MAX);
        assert!(matches!(dropped_in(pace, 1).await, Some(20..=21)));
    }
}
