use jiff::{SignedDuration, Timestamp};

use super::HoldKind::*;
use super::gate::{Consent, Gate};
use super::*;
use crate::guard::Reason;
use crate::pattern::Patterns;
use crate::sample::sample;

const NOW: Timestamp = Timestamp::constant(1_800_000_000, 0);

struct Producer {
    head: Head,
    holds: Vec<HoldKind>,
    policy_digest: &'static str,
    location: &'static str,
    withhold: Patterns,
}

fn state(lineage: &str, serial: u64, outputs: &[(&str, &str)]) -> Candidate {
    let state = Some(sample(lineage, serial, outputs));
    Candidate {
        version: Some(format!("{lineage}{serial}")),
        written_at: Some(NOW),
        state,
        ..Candidate::default()
    }
}

fn lock(age_in_hours: i64) -> Lock {
    Lock::parse(b"", Some(NOW - SignedDuration::from_hours(age_in_hours))).unwrap()
}

impl Producer {
    fn new() -> Self {
        let holds = HoldKind::DEFAULT.to_vec();
        Self {
            head: Head::default(),
            holds,
            policy_digest: "digest",
            location: "here",
            withhold: Patterns::default(),
        }
    }

    fn released() -> Self {
        let mut producer = Self::new();
        producer.read(&state("a", 5, &[("vpc", "1"), ("extra", "2")]), None);
        producer
    }

    fn step(&mut self, step: impl Fn(&Gate) -> Option<Change>) -> Option<Change> {
        let rules = crate::guard::Rules { withhold: self.withhold.clone(), ..Default::default() };
        let none = Secrets::new();
        let step = |head: &Head| {
            step(&Gate {
                producer: "p",
                head,
                next_counter: head.counter + 1,
                seen_secrets: &none,
                last_finished_before: None,
                location: self.location,
                policy_digest: self.policy_digest,
                rules: &rules,
                holds: &self.holds,
                is_granted_by_name: &|name| name == "vpc",
                appeared: false,
                is_ephemeral: false,
                now: NOW,
            })
        };
        let change = step(&self.head)?;
        assert!(step(&change.head).is_none(), "repeating a step must change nothing");
        self.head = change.head.clone();
        Some(change)
    }

    fn read(&mut self, candidate: &Candidate, lock: Option<&Lock>) -> Option<Publication> {
        self.step(|gate| gate.decide(candidate, lock, None)).map(|change| change.publication)
    }

    fn reasons(&self) -> Vec<HoldKind> {
        self.head.record.hold.iter().flat_map(|hold| hold.reasons.clone()).collect()
    }
}

#[test]
fn only_other_values_make_a_release() {
    let mut producer = Producer::new();
    assert_eq!(producer.read(&state("a", 1, &[("x", "1")]), None), Some(Publication::Quiet));
    assert_eq!(producer.read(&state("a", 2, &[("x", "1")]), None), Some(Publication::None));
    assert_eq!(
        producer.read(&state("a", 3, &[("x", "1"), ("!pw", "s")]), None),
        Some(Publication::Amended)
    );
    assert_eq!(producer.read(&state("a", 4, &[("x", "2")]), None), Some(Publication::Announced));
    assert_eq!(producer.head.number(), Some(2));
}

#[test]
fn a_state_that_appears_is_announced() {
    for first in [Candidate::default(), state("other", 9, &[])] {
        let mut producer = Producer::new();
        producer.read(&first, None);
        assert_eq!(producer.head.number(), None);
        assert_eq!(
            producer.read(&state("a", 1, &[("x", "1")]), None),
            Some(Publication::Announced)
        );
    }
}

#[test]
fn each_hold_has_its_cause_and_ends_with_it() {
    let both = [("vpc", "1"), ("extra", "2")];
    let mut tainted = state("a", 6, &both);
    tainted.state.as_mut().unwrap().taints.insert("an instance".into());
    for (candidate, lock, expected) in [
        (Candidate::default(), None, vec![Missing, Breaking]),
        (state("a", 6, &[]), None, vec![Emptied, Breaking]),
        (state("b", 6, &both), None, vec![Lineage]),
        (state("a", 4, &[("vpc", "0")]), None, vec![Rollback]),
        (state("a", 4, &both), None, vec![]),
        (tainted, None, vec![Tainted]),
        (state("a", 6, &[("extra", "2")]), None, vec![Breaking]),
        (state("a", 6, &[]), Some(lock(5)), vec![Applying]),
        (state("a", 6, &both), Some(lock(6)), vec![StaleLock]),
        (state("a", 5, &both), Some(lock(6)), vec![]),
    ] {
        let mut producer = Producer {
            holds: [&HoldKind::DEFAULT[..], &[Tainted, Breaking]].concat(),
            ..Producer::released()
        };
        producer.read(&candidate, lock.as_ref());
        assert_eq!((producer.reasons(), producer.head.number()), (expected, Some(1)));
        producer.read(&state("a", 5, &both), None);
        assert_eq!((producer.reasons(), producer.head.number()), (vec![], Some(1)));
    }
}

#[test]
fn another_source_is_held_even_with_the_same_lineage() {
    let mut producer = Producer { location: "there", ..Producer::released() };
    producer.read(&state("a", 5, &[("vpc", "1"), ("extra", "2")]), None);
    assert_eq!(producer.reasons(), [Lineage]);
}

#[test]
fn a_new_apply_does_not_lift_an_earlier_hold() {
    let mut producer = Producer::released();
    producer.read(&state("a", 6, &[]), None);
    producer.read(&state("a", 7, &[("vpc", "3")]), Some(&lock(0)));
    assert!(matches!(producer.head.standing(None, NOW), Standing::Held(_)));
}

#[test]
fn a_state_finished_before_the_next_lock_is_released() {
    let mut producer = Producer::released();
    let finished = Candidate {
        written_at: Some(NOW - SignedDuration::from_secs(3)),
        ..state("a", 6, &[("vpc", "3")])
    };
    assert_eq!(producer.read(&finished, Some(&lock(0))), Some(Publication::Announced));
}

#[test]
fn an_approval_fits_one_state() {
    let mut producer = Producer::released();
    producer.read(&state("a", 6, &[]), None);
    let approval = |producer: &Producer| Consent::Approval {
        hold_id: producer.head.record.hold.clone().unwrap().id,
        operator: "o".into(),
    };
    let outdated = approval(&producer);
    producer.step(|gate| gate.decide(&state("a", 7, &[]), None, Some(&outdated)));
    assert_eq!(producer.reasons(), [Emptied]);
    let current = approval(&producer);
    producer.step(|gate| gate.decide(&state("a", 7, &[]), None, Some(&current)));
    assert_eq!((producer.reasons(), producer.head.number()), (vec![], Some(2)));
}

#[test]
fn withdrawal_reaches_held_states_and_retired_outputs() {
    let mut producer = Producer::released();
    producer.read(&state("a", 6, &[("vpc", "1")]), None);
    let flagged = state("a", 7, &[("!vpc", "1"), ("!extra", "2")]);
    let change = producer.step(|gate| gate.decide(&flagged, Some(&lock(0)), None)).unwrap();
    assert_eq!(change.erased.into_keys().collect::<Vec<_>>(), ["extra", "vpc"]);
    assert_eq!(producer.head.outputs().unwrap().withheld()["vpc"], Reason::Sensitive);
    assert_eq!(producer.reasons(), [Applying]);
}

#[test]
fn a_policy_edit_withdraws_at_once_and_restores_quietly() {
    let mut producer =
        Producer { withhold: ["ext*"].into_iter().collect(), ..Producer::released() };
    let change = producer.step(|gate| gate.withdraw(None)).unwrap();
    assert_eq!(change.erased["extra"], Reason::Policy);
    (producer.withhold, producer.policy_digest) = (Patterns::default(), "edited");
    assert_eq!(
        producer.read(&state("a", 5, &[("vpc", "1"), ("extra", "2")]), None),
        Some(Publication::Quiet)
    );
}

#[test]
fn a_plan_does_not_lock() {
    assert_eq!(Lock::parse(br#"{"Operation":"OperationTypePlan"}"#, None), None);
}

#[test]
fn a_doubtful_candidate_adds_its_suspicions_unless_it_is_the_first() {
    let secret = "Zk3vQ8mXw1Lp7RtY5bNc";
    let leaking = state("a", 6, &[("!password", secret), ("url", secret)]);
    assert!(Producer::new().step(|gate| gate.withdraw(Some(&leaking))).is_none());

    let mut producer = Producer::released();
    producer.step(|gate| gate.withdraw(Some(&leaking))).unwrap();
    assert_eq!(producer.head.record.findings.report().findings[0].output, "url");
}
