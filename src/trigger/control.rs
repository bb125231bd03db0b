//! What holds for a trigger as a whole, across its producers. Pure.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Advice, Fingerprint};

/// A burst that never ends is announced after this many times the `debounce`.
const LONGEST_BURST: u32 = 5;

/// The store keeps this as JSON.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Control {
    pub paused: Option<Pause>,
    pub resumed_at: Option<Timestamp>,
    /// Why each producer that is behind has not been announced yet.
    pub waiting: BTreeMap<String, String>,
    /// The failure that has lasted long enough to be reported.
    pub failure: Option<String>,
    rate_limit: Option<RateLimit>,
    burst: BTreeMap<String, Unannounced>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Pause {
    pub since: Timestamp,
    /// The one that it fired for too often.
    pub producer: String,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
struct RateLimit {
    until: Timestamp,
    #[serde(rename = "entry")]
    fingerprint: Fingerprint,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
struct Unannounced {
    from: u64,
    to: u64,
    first_seen: Timestamp,
    last_seen: Timestamp,
}

impl Control {
    pub fn resume(&mut self, now: Timestamp) {
        (self.paused, self.rate_limit, self.resumed_at) = (None, None, Some(now));
    }

    /// A rate limit is the endpoint's, so it holds for every delivery.
    pub fn note_advice(&mut self, advice: Advice, fingerprint: &Fingerprint, now: Timestamp) {
        if let Some(wait) = advice.demanded() {
            let until = now.saturating_add(wait).unwrap_or(now);
            self.rate_limit = Some(RateLimit { until, fingerprint: fingerprint.clone() });
        }
    }

    /// See [`Fingerprint::upgrade`].
    pub fn upgrade_fingerprint(&mut self, current: &Fingerprint) -> bool {
        self.rate_limit.as_mut().is_some_and(|limit| limit.fingerprint.upgrade(current))
    }

    pub fn limited_until(&self, fingerprint: &Fingerprint, now: Timestamp) -> Option<Timestamp> {
        let limit = self.rate_limit.as_ref()?;
        (limit.fingerprint == *fingerprint && limit.until > now).then_some(limit.until)
    }

    /// Takes every producer with a change to announce, and the two releases that differ.
    pub fn observe_burst(&mut self, changes: Vec<(String, u64, u64)>, now: Timestamp) {
        let seen = |(producer, from, to): (String, u64, u64)| {
            let known = self.burst.get(&producer).filter(|known| known.from == from);
            let first_seen = known.map_or(now, |known| known.first_seen);
            let last_seen =
                known.filter(|known| known.to >= to).map_or(now, |known| known.last_seen);
            (producer, Unannounced { from, to, first_seen, last_seen })
        };
        self.burst = changes.into_iter().map(seen).collect();
    }

    /// Its producers, each with the release that was announced last.
    pub fn burst(&self) -> Vec<(&str, u64)> {
        self.burst.iter().map(|(producer, change)| (producer.as_str(), change.from)).collect()
    }

    pub fn burst_began(&self) -> Option<Timestamp> {
        self.burst.values().map(|change| change.first_seen).min()
    }

    pub fn has_observed(&self, producer: &str, release: u64) -> bool {
        self.burst.get(producer).is_some_and(|change| change.to >= release)
    }

    /// When the burst is over for this producer, or `None` if it has not been observed.
    pub fn burst_ends(&self, producer: &str, debounce: Duration) -> Option<Timestamp> {
        let last = self.burst.values().map(|change| change.last_seen).max()?;
        let first = self.burst.get(producer)?.first_seen;
        let longest = first.saturating_add(debounce * LONGEST_BURST).ok()?;
        Some(last.saturating_add(debounce).ok()?.min(longest))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn of(digest: &str) -> Fingerprint {
        Fingerprint::new(digest, None)
    }

    fn at(second: i64) -> Timestamp {
        Timestamp::from_second(second).unwrap()
    }

    #[test]
    fn a_burst_ends_when_all_is_quiet_or_after_five_times_the_debounce() {
        let mut control = Control::default();
        let mut ends = |second, changes: &[(&str, u64, u64)]| {
            let changes = changes.iter().map(|(name, from, to)| (name.to_string(), *from, *to));
            control.observe_burst(changes.collect(), at(second));
            control.burst_ends("a", Duration::from_secs(10)).map(|end| end.as_second())
        };
        assert_eq!(ends(0, &[("a", 1, 2)]), Some(10));
        assert_eq!(ends(5, &[("a", 1, 2)]), Some(10));
        assert_eq!(ends(8, &[("a", 1, 2), ("b", 1, 2)]), Some(18));
        assert_eq!(ends(17, &[("a", 1, 3), ("b", 1, 2)]), Some(27));
        assert_eq!(ends(49, &[("a", 1, 9)]), Some(50));
        assert_eq!(ends(51, &[("a", 9, 10)]), Some(61));
        assert_eq!(ends(62, &[]), None);
    }

    #[test]
    fn a_rate_limit_ends_by_time_by_an_edit_or_by_an_operator() {
        let mut control = Control::default();
        control.note_advice(Advice::Wait(Duration::from_secs(60)), &of("trigger"), at(0));
        assert_eq!(control.limited_until(&of("trigger"), at(59)), Some(at(60)));
        assert_eq!(control.limited_until(&of("trigger"), at(60)), None);
        assert_eq!(control.limited_until(&of("edited"), at(1)), None);
        control.resume(at(1));
        assert_eq!(control.limited_until(&of("trigger"), at(2)), None);
    }
}
