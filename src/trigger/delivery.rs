//! One announcement on its way, and its retry schedule. Pure.

use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use super::{Advice, Failure, Fingerprint};

const LONGEST_BACKOFF: Duration = Duration::from_secs(3600);
const GIVE_UP_AFTER: SignedDuration = SignedDuration::from_hours(72);

/// The store keeps this as JSON, so a new field needs a default.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Delivery {
    /// The same in every attempt, so that receivers can drop repeats.
    pub id: String,
    pub release: u64,
    pub attempts: u32,
    pub began: Timestamp,
    pub last_failure: Option<FailedAttempt>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct FailedAttempt {
    pub message: String,
    pub ending: Option<Ending>,
    pub retry_at: Timestamp,
    /// The earliest that the endpoint allows.
    not_before: Timestamp,
    /// The producer's newest release, and the trigger's fingerprint, at the time.
    newest_release: u64,
    #[serde(rename = "entry")]
    fingerprint: Fingerprint,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Ending {
    /// Retried for three days. The next release is announced together with this one.
    GaveUp,
    /// The endpoint answered 410, which disables the trigger until it is edited or resumed.
    Gone,
}

impl Delivery {
    pub fn new(release: u64, now: Timestamp) -> Self {
        Self { id: super::message::new_id(), release, attempts: 0, began: now, last_failure: None }
    }

    pub fn ending(&self) -> Option<Ending> {
        self.last_failure.as_ref()?.ending
    }

    /// See [`Fingerprint::upgrade`].
    pub fn upgrade_fingerprint(&mut self, current: &Fingerprint) -> bool {
        self.last_failure.as_mut().is_some_and(|failure| failure.fingerprint.upgrade(current))
    }

    pub fn disables(&self, fingerprint: &Fingerprint) -> bool {
        self.last_failure.as_ref().is_some_and(|failure| {
            failure.ending == Some(Ending::Gone) && failure.fingerprint == *fingerprint
        })
    }

    /// When to try again; `None` for not at all. An edit of the trigger cuts any wait short, and a
    /// newer release cuts short the backoff.
    pub fn due_at(&self, newest_release: u64, fingerprint: &Fingerprint) -> Option<Timestamp> {
        match &self.last_failure {
            Some(failure) if failure.fingerprint != *fingerprint => Some(self.began),
            Some(failure) if failure.ending == Some(Ending::Gone) => None,
            Some(failure) if failure.newest_release < newest_release => Some(failure.not_before),
            Some(failure) => failure.ending.is_none().then_some(failure.retry_at),
            None => Some(self.began),
        }
    }

    /// For what is never given up: the end of the backoff, unless the trigger was edited.
    pub fn retry_at(&self, fingerprint: &Fingerprint) -> Option<Timestamp> {
        let failure = self.last_failure.as_ref()?;
        (failure.fingerprint == *fingerprint).then_some(failure.retry_at)
    }

    pub fn failed(
        &mut self,
        Failure { message, advice }: Failure,
        newest_release: u64,
        fingerprint: &Fingerprint,
        now: Timestamp,
    ) {
        let doublings = self.attempts + if advice == Advice::SlowDown { 2 } else { 0 };
        self.attempts += 1;
        let backoff =
            crate::time::jittered(Duration::from_secs(1 << doublings.min(20)).min(LONGEST_BACKOFF));
        let demanded = advice.demanded().unwrap_or_default();
        let ending = match advice {
            Advice::Gone => Some(Ending::Gone),
            _ => (now.duration_since(self.began) >= GIVE_UP_AFTER).then_some(Ending::GaveUp),
        };
        let after = |wait| now.saturating_add(wait).unwrap_or(now);
        self.last_failure = Some(FailedAttempt {
            message,
            ending,
            retry_at: after(backoff.max(demanded)),
            not_before: after(demanded),
            newest_release,
            fingerprint: fingerprint.clone(),
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn of(digest: &str) -> Fingerprint {
        Fingerprint::new(digest, None)
    }

    const START: Timestamp = Timestamp::constant(1_800_000_000, 0);

    fn failure(advice: Advice) -> Failure {
        Failure { message: String::new(), advice }
    }

    #[test]
    fn retries_last_about_three_days_and_resume_with_the_next_release() {
        let (mut delivery, mut now) = (Delivery::new(2, START), START);
        while let Some(due) = delivery.due_at(2, &of("trigger")) {
            now = due;
            delivery.failed(failure(Advice::None), 2, &of("trigger"), now);
        }
        assert!((72..74).contains(&now.duration_since(START).as_hours()));
        assert!((70..110).contains(&delivery.attempts));
        assert_eq!(delivery.due_at(3, &of("trigger")), Some(now));
    }

    #[test]
    fn only_an_edit_overrides_the_endpoint() {
        let mut delivery = Delivery::new(2, START);
        delivery.failed(failure(Advice::Wait(Duration::MAX)), 2, &of("trigger"), START);
        assert_eq!(
            delivery.due_at(3, &of("trigger")),
            Some(START + SignedDuration::from_hours(24))
        );
        delivery.failed(failure(Advice::Gone), 2, &of("trigger"), START);
        assert_eq!(delivery.due_at(3, &of("trigger")), None);
        assert_eq!(delivery.due_at(3, &of("edited")), Some(START));
    }
}
