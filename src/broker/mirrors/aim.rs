//! What a mirror should hold, by the policy and the heads as they are now.

use std::collections::HashMap;

use crate::broker::config::Active;
use crate::mirror::{Desired, Ledger, Slot, Target};
use crate::policy::{Consumer, Grant, Producer, Shape, View};

#[derive(Default)]
pub struct Aim {
    pub desired: Desired,
    /// The policy's digest and the head counters that `desired` comes from.
    pub policy: String,
    pub heads: HashMap<String, u64>,
    /// For each producer with withdrawals still to do, the head up to which they go.
    pub erasing: HashMap<String, u64>,
}

impl Aim {
    /// `erased` has, for each producer, the head up to which withdrawals are done.
    pub fn of(
        active: &Active,
        consumer: &Consumer,
        target: &Target,
        ledger: &Ledger,
        erased: &HashMap<String, u64>,
    ) -> Self {
        let mut aim = Self { policy: active.digest.clone(), ..Self::default() };
        let (desired, shape) = (&mut aim.desired, target.mirror.layout.shape);
        for (producer, enrolled) in consumer.among(&active.producers) {
            let Some(grant) = Grant::of([consumer], producer) else { continue };
            let (is_sure, head) = (enrolled.has_sure_release(), enrolled.tracked.head());
            aim.heads.insert(producer.clone(), head.counter);
            desired.wanted.extend(target.entries(&enrolled.policy, &grant, &head));
            let whole = Slot::whole(producer);
            if !is_sure {
                let view = head
                    .outputs()
                    .map(|outputs| grant.view(&enrolled.policy, outputs))
                    .unwrap_or_default();
                let held = enrolled.tracked.held_outputs().unwrap_or_default();
                let doubt = Doubt {
                    producer: &enrolled.policy,
                    grant: &grant,
                    view,
                    held: grant.view(&enrolled.policy, &held),
                };
                if shape == Shape::Output {
                    desired.frozen.extend(doubt.unsettled(ledger));
                } else if ledger.outputs_in(&whole).any(|output| doubt.forbids(output)) {
                    // What should take its place is not known.
                    desired.wanted.remove(&whole);
                } else {
                    desired.frozen.insert(whole.clone());
                }
            }
            let erased = erased.get(producer).copied().unwrap_or(0);
            for (output, withdrawal) in
                head.record.withdrawn.iter().filter(|(_, withdrawal)| withdrawal.counter > erased)
            {
                desired.erase.extend(match shape {
                    Shape::Output => Some(Slot::new(producer, output)),
                    // An object's earlier versions may be from a wider grant.
                    Shape::State => Some(whole.clone()),
                    Shape::ConfigMap => {
                        let may_hold = grant.covers(output)
                            || ledger.outputs_in(&whole).any(|held| held == output);
                        may_hold.then(|| whole.clone())
                    }
                });
                // One that is not committed yet cannot be noted as done.
                if withdrawal.counter <= head.counter {
                    aim.erasing.insert(producer.clone(), head.counter);
                }
            }
        }
        let is_undiscovered = |slot: &&Slot| {
            !active.producers.contains_key(&slot.producer)
                && active.discovery.is_unsure_of(&slot.producer)
                && Grant::of([consumer], &slot.producer).is_some_and(|grant| match shape {
                    Shape::Output => grant.covers(&slot.output),
                    _ => ledger.outputs_in(slot).all(|output| grant.covers(output)),
                })
        };
        desired.frozen.extend(ledger.slots().filter(is_undiscovered).cloned());
        aim
    }
}

/// What is known while the mirror may be newer than the release. A state that is held still settles
/// the outputs that it withholds, and those on which it agrees with the release.
struct Doubt<'a> {
    producer: &'a Producer,
    grant: &'a Grant<'a>,
    view: View<'a>,
    held: View<'a>,
}

impl Doubt<'_> {
    fn forbids(&self, output: &str) -> bool {
        !self.grant.covers(output)
            || self.producer.rules.withhold.matches(output)
            || [&self.held, &self.view].iter().any(|view| view.withheld.contains_key(output))
    }

    /// The entries to leave alone.
    fn unsettled(&self, ledger: &Ledger) -> Vec<Slot> {
        let (name, shared) = (&self.producer.name, &self.view.shared);
        let is_agreed = |output: &str| {
            shared.get(output).is_some_and(|value| self.held.shared.get(output) == Some(value))
        };
        let outputs =
            ledger.slots_of(name).map(|slot| slot.output.as_str()).chain(shared.keys().copied());
        outputs
            .filter(|output| !self.forbids(output) && !is_agreed(output))
            .map(|output| Slot::new(name, output))
            .collect()
    }
}
