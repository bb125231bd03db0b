//! Clock readings and durations as people write them.

use std::time::Duration;

use jiff::{SignedDuration, Timestamp};

/// The time as exactly as the clock has it. Under test it follows tokio's clock, which can be paused.
pub fn exact_now() -> Timestamp {
    #[cfg(test)]
    if let Some((timestamp, instant)) = TEST_EPOCH.get() {
        return timestamp + instant.elapsed();
    }
    Timestamp::now()
}

#[cfg(test)]
thread_local! {
    /// One moment by both clocks.
    pub static TEST_EPOCH: std::cell::Cell<Option<(Timestamp, tokio::time::Instant)>> =
        const { std::cell::Cell::new(None) };
}

/// The time in whole seconds, which is how Outcrop stores and shows it.
pub fn now() -> Timestamp {
    Timestamp::from_second(exact_now().as_second()).unwrap_or_default()
}

/// Reads `250ms`, `30s`, `15m`, `1h30m` or `90d`, up to ten years.
pub fn parse_duration(text: &str) -> Result<Duration, String> {
    const LONGEST: Duration = Duration::from_secs(3650 * 24 * 3600);
    let days_are_24_hours = jiff::SpanRelativeTo::days_are_24_hours();
    let signed: Option<SignedDuration> =
        text.parse::<jiff::Span>().ok().and_then(|span| span.to_duration(days_are_24_hours).ok());
    signed
        .and_then(|signed| Duration::try_from(signed).ok())
        .filter(|duration| !duration.is_zero() && *duration <= LONGEST)
        .ok_or_else(|| {
            "expected a duration such as 500ms, 30s, 15m, 1h or 90d, up to 3650d".to_owned()
        })
}

/// Zero if the moment has passed.
pub fn until(moment: Timestamp) -> Duration {
    moment.duration_since(exact_now()).try_into().unwrap_or_default()
}

/// Between 80% and 120% of `duration`, so that timers that started together drift apart.
pub fn jittered(duration: Duration) -> Duration {
    duration.mul_f64(0.8 + 0.4 * fastrand::f64())
}

/// A rough age for people, such as `5m`.
pub fn age(since: Timestamp, now: Timestamp) -> String {
    match now.as_second().saturating_sub(since.as_second()).max(0) {
        seconds @ ..120 => format!("{seconds}s"),
        seconds @ ..7200 => format!("{}m", seconds / 60),
        seconds @ ..172_800 => format!("{}h", seconds / 3600),
        seconds => format!("{}d", seconds / 86_400),
    }
}
