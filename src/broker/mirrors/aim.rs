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
            let view = head
                .outputs()
                .map(|outputs| grant.view(&enrolled.policy, outputs))
                .unwrap_or_default();
            let held = enrolled.tracked.held_outputs().filter(|_| !is_sure).unwrap_or_default();
            let known = Known {
                producer: &enrolled.policy,
                grant: &grant,
                view,
                held: grant.view(&enrolled.policy, &held),
            };
            if shape == Shape::Output {
                desired
                    .frozen
                    .extend((!is_sure).then(|| known.unsettled(ledger)).into_iter().flatten());
            } else {
                // A ConfigMap has no history, so writing over it will do, once it is known with what.
                let is_too_wide = ledger.outputs_in(&whole).any(|output| known.forbids(output));
                desired.tainted.extend(
                    (is_too_wide && (shape == Shape::State || !is_sure)).then(|| whole.clone()),
                );
                desired.frozen.extend((!is_sure).then(|| whole.clone()));
                desired.vacant.extend(
                    (is_sure && !desired.wanted.contains_key(&whole)).then(|| whole.clone()),
                );
            }
            let (erased, mut is_put_off) = (erased.get(producer).copied().unwrap_or(0), false);
            for (output, withdrawal) in
                head.record.withdrawn.iter().filter(|(_, withdrawal)| withdrawal.counter > erased)
            {
                let may_hold =
                    grant.covers(output) || ledger.outputs_in(&whole).any(|held| held == output);
                // An earlier version may have an output that has since left both the state and the grant.
                if shape == Shape::State && !may_hold && !is_sure {
                    is_put_off = true;
                } else if shape != Shape::ConfigMap || may_hold {
                    desired.erase.insert(if shape == Shape::Output {
                        Slot::new(producer, output)
                    } else {
                        whole.clone()
                    });
                }
                // One that is not committed yet cannot be noted as done.
                if withdrawal.counter <= head.counter {
                    aim.erasing.insert(producer.clone(), head.counter);
                }
            }
            if is_put_off && !desired.erase.contains(&whole) {
                aim.erasing.remove(producer);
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

/// What is known even while the mirror may be newer than the release. A state that is held still
/// settles the outputs that it withholds, and those on which it agrees with the release.
struct Known<'a> {
    producer: &'a Producer,
    grant: &'a Grant<'a>,
    view: View<'a>,
    held: View<'a>,
}

impl Known<'_> {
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
