//! What a mirror should hold, by the policy and the heads as they are now.

use std::collections::HashMap;

use crate::broker::config::Active;
use crate::broker::producers::Enrolled;
use crate::mirror::{Desired, Ledger, Slot, Target};
use crate::policy::{Consumer, Grant, View};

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
        let desired = &mut aim.desired;
        for (producer, enrolled) in consumer.among(&active.producers) {
            let Some(grant) = Grant::of([consumer], producer) else { continue };
            let (is_sure, head) = (enrolled.has_sure_release(), enrolled.tracked.head());
            aim.heads.insert(producer.clone(), head.counter);
            let view = head
                .outputs()
                .map(|outputs| grant.view(&enrolled.policy, outputs))
                .unwrap_or_default();
            for (output, value) in &view.shared {
                let slot = Slot::new(producer, output);
                desired.wanted.insert(slot.clone(), target.encode(&slot, value));
            }
            if !is_sure {
                desired.frozen.extend(in_doubt(enrolled, &grant, &view, ledger));
            }
            let erased = erased.get(producer).copied().unwrap_or(0);
            for (output, withdrawal) in
                head.record.withdrawn.iter().filter(|(_, withdrawal)| withdrawal.counter > erased)
            {
                desired.erase.insert(Slot::new(producer, output));
                // One that is not committed yet cannot be noted as done.
                if withdrawal.counter <= head.counter {
                    aim.erasing.insert(producer.clone(), head.counter);
                }
            }
        }
        let is_undiscovered = |slot: &&Slot| {
            !active.producers.contains_key(&slot.producer)
                && active.discovery.is_unsure_of(&slot.producer)
                && Grant::of([consumer], &slot.producer)
                    .is_some_and(|grant| grant.covers(&slot.output))
        };
        desired.frozen.extend(ledger.slots().filter(is_undiscovered).cloned());
        aim
    }
}

/// The entries to leave alone while the mirror may be newer than the release. A state that is held
/// still settles the outputs that it withholds, and those on which it agrees with the release.
fn in_doubt(enrolled: &Enrolled, grant: &Grant, view: &View, ledger: &Ledger) -> Vec<Slot> {
    let (producer, held) = (&enrolled.policy, enrolled.tracked.held_outputs().unwrap_or_default());
    let held = grant.view(producer, &held);
    let is_settled = |output: &str| {
        producer.rules.withhold.matches(output)
            || held.withheld.contains_key(output)
            || match view.shared.get(output) {
                Some(value) => held.shared.get(output) == Some(value),
                None => view.withheld.contains_key(output),
            }
    };
    let present = ledger.slots_of(&producer.name).map(|slot| slot.output.as_str());
    let outputs = present.chain(view.shared.keys().copied());
    let unsettled = outputs.filter(|output| grant.covers(output) && !is_settled(output));
    unsettled.map(|output| Slot::new(&producer.name, output)).collect()
}
