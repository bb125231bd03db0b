//! Finds which releases a stack has applied when its state is read, and has it read again when that could
//! give another answer.

use std::collections::{BTreeMap, HashMap, HashSet};

use jiff::Timestamp;
use parking_lot::Mutex;

use super::{Heads, Tracked};
use crate::analysis::uptake::{Search, meant_by};
use crate::guard::Screened;
use crate::policy::{Consumer, Grant};
use crate::release::{Applied, Head, Origin, Uptake};
use crate::state::inputs::Input;
use crate::store::StoreError;

/// Values older than this many releases count as those of none.
const RELEASES_SEARCHED: u64 = 50;

/// The stacks whose recorded values may be those of a producer's next release, by that producer.
#[derive(Default)]
pub(super) struct Expectant(Mutex<HashMap<String, HashSet<String>>>);

/// What a state was read again for, so that it is not read twice for the same.
pub(super) type Occasion = (u64, Vec<String>, u64);

impl Heads {
    /// Takes the inputs out of the state.
    pub(super) async fn uptake_of(
        &self,
        stack: &Tracked,
        location: String,
        mut state: Option<&mut Screened>,
        written_at: Option<Timestamp>,
    ) -> Result<Uptake, StoreError> {
        let (readership, places) = (self.readership.load_full(), self.places.load_full());
        let writers = readership.writers(&stack.name);
        let inputs = state.as_mut().map(|state| state.inputs.take());
        let mut uptake = Uptake { writers: names(&writers), ..Uptake::default() };
        let Some(state) = state.filter(|_| !writers.is_empty()) else { return Ok(uptake) };
        let head = stack.head();
        uptake.has_failed = state.has_failed;
        // A copy of the same state has a new time, and is no new apply.
        let is_known = head.accepted_origin() == Some(&Origin::of(location, Some(state)));
        let before = &head.record.uptake;
        uptake.written_at = match is_known {
            true => before.written_at.or(written_at),
            false => written_at.or(head.accepted_origin().map(|_| crate::time::now())),
        };
        let grant = |producer: &str| {
            Grant::of(writers.iter().copied(), producer)
                .filter(|_| producer != stack.name)
                .zip(self.enrolled(producer))
        };

        let mut recorded = BTreeMap::<_, Vec<Input>>::new();
        for input in inputs.into_iter().flatten() {
            if let Some(producer) = meant_by(&input.reference, &readership, &places)
                .into_iter()
                .find(|name| grant(name).is_some())
            {
                recorded.entry(producer).or_default().push(input);
            }
        }
        for (producer, inputs) in recorded {
            let Some((grant, tracked)) = grant(&producer) else { continue };
            let (applied, newest) = self.search(&tracked, &grant, inputs).await?;
            uptake.unmatched.extend((applied.release == 0).then(|| (producer.clone(), newest)));
            uptake.applied.insert(producer, Applied { at: uptake.written_at, ..applied });
        }
        // Reads have whole seconds, so a second look could count one that came just after the write.
        if is_known && before.writers == uptake.writers && !before.is_unfinished {
            for (producer, inferred) in before.applied.iter().filter(|(_, it)| it.is_inferred) {
                uptake.applied.entry(producer.clone()).or_insert(inferred.clone());
            }
            return Ok(uptake);
        }
        for (writer, at) in writers.iter().filter_map(|writer| Some((writer, uptake.written_at?))) {
            for (producer, release) in self.store.read_by(&writer.name, at).await? {
                let Some((_, tracked)) = grant(&producer) else { continue };
                let life = tracked.head().record.first_released_in;
                uptake.applied.entry(producer).or_insert(Applied {
                    release,
                    life,
                    is_inferred: true,
                    at: Some(at),
                    ..Applied::default()
                });
            }
        }
        Ok(uptake)
    }

    /// With the newest release that it looked at.
    async fn search(
        &self,
        producer: &Tracked,
        grant: &Grant<'_>,
        inputs: Vec<Input>,
    ) -> Result<(Applied, u64), StoreError> {
        if self.store.is_shared() {
            self.catch_up(producer).await?;
        }
        let (head, mut search) = (producer.head(), Search::new(inputs));
        let newest = head.number().unwrap_or(0);
        head.outputs().iter().for_each(|outputs| search.compare(newest, outputs, grant));
        for number in (newest.saturating_sub(RELEASES_SEARCHED).max(1)..newest).rev() {
            if search.is_over() {
                break;
            }
            let Some(release) = self.release(&producer.name, number).await? else { break };
            search.compare(number, &release.outputs, grant);
        }
        let applied = search.verdict(|name| head.has_value_of(name));
        Ok((Applied { life: head.record.first_released_in, ..applied }, newest))
    }

    /// For a stack that a check has just found to be unlocked, or whose policy or producers have moved.
    pub(super) fn review_uptake(&self, stack: &Tracked) {
        let head = stack.head();
        let (Some(occasion), memory) = (self.occasion(stack, &head), &mut *stack.memory.lock())
        else {
            return;
        };
        if memory.read_again_for.as_ref() != Some(&occasion) {
            (memory.read_again_for, memory.must_read_again) = (Some(occasion), true);
            stack.poll_now();
        }
    }

    fn occasion(&self, stack: &Tracked, head: &Head) -> Option<Occasion> {
        if head.record.hold.is_some() || head.accepted_origin()?.state.is_none() {
            return None;
        }
        let (uptake, writers) =
            (&head.record.uptake, names(&self.readership.load().writers(&stack.name)));
        let mut new_releases = 0;
        for (producer, newest) in &uptake.unmatched {
            self.expectant.0.lock().entry(producer.clone()).or_default().insert(stack.name.clone());
            new_releases +=
                self.head(producer).and_then(|it| it.number()).unwrap_or(0).saturating_sub(*newest);
        }
        (uptake.is_unfinished || uptake.writers != writers || new_releases > 0).then_some((
            head.counter,
            writers,
            new_releases,
        ))
    }

    pub(super) fn review_those_expecting(&self, producer: &str) {
        let stacks = self.expectant.0.lock().remove(producer);
        stacks
            .into_iter()
            .flatten()
            .filter_map(|name| self.enrolled(&name))
            .for_each(|stack| self.review_uptake(&stack));
    }
}

fn names(consumers: &[&Consumer]) -> Vec<String> {
    consumers.iter().map(|consumer| consumer.name.clone()).collect()
}
