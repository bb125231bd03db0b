//! A change through a random graph of stacks, which apply some time after their triggers.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use super::clock;
use super::site::{Site, policy, source};
use super::world::state;

const BOUND_SECONDS: u64 = 1800;
const STEP_SECONDS: u64 = 20;

struct Stack {
    /// Stack 0 is `network`.
    reads: Vec<usize>,
    /// Whether its output follows from its inputs.
    passes_on: bool,
    is_broken: bool,
    inputs: Vec<u64>,
    output: u64,
    serial: u64,
}

fn name(index: usize) -> String {
    if index == 0 { "network".into() } else { format!("s{index}") }
}

struct Estate(Vec<Stack>);

impl Estate {
    fn random(random: &mut fastrand::Rng) -> Self {
        let stack = |index: usize| {
            let reads = Vec::from_iter(BTreeSet::from_iter(
                (0..index.min(random.usize(1..4))).map(|_| random.usize(..index)),
            ));
            Stack {
                inputs: vec![0; reads.len()],
                reads,
                passes_on: random.u8(..4) > 0,
                is_broken: random.u8(..16) == 0,
                output: 0,
                serial: 1,
            }
        };
        Self((0..8).map(stack).collect())
    }

    fn policy(&self) -> Value {
        let mut policy = policy(json!({}));
        let mut trigger = policy["consumers"]["app"]["triggers"][0].take();
        (trigger["after_upstream"], policy["consumers"]) =
            (json!(format!("{BOUND_SECONDS}s")), json!({}));
        for (index, stack) in self.0.iter().enumerate().skip(1) {
            let reads = BTreeMap::from_iter(stack.reads.iter().map(|read| (name(*read), "id")));
            policy["producers"][name(index)] = json!({"source": source(&name(index))});
            policy["consumers"][name(index)] =
                json!({"reads": reads, "produces": name(index), "triggers": [trigger]});
        }
        policy
    }

    fn write(&self, site: &Site, index: usize) {
        let stack = &self.0[index];
        let record = |(read, input): (&usize, &u64)| {
            let config = json!({"value": {"address": format!("https://outcrop.test/v1/producers/{}/state", name(*read))}});
            let attributes = json!({"backend": "http", "config": config, "outputs": {"value": {"id": input.to_string()}}});
            json!({"mode": "data", "type": "terraform_remote_state", "name": name(*read), "instances": [{"attributes": attributes}]})
        };
        let mut document = state(stack.serial, &[("id", &stack.output.to_string())]);
        document["resources"] = stack.reads.iter().zip(&stack.inputs).map(record).collect();
        site.world.write(&name(index), &document);
    }

    fn current(&self, index: usize) -> Vec<u64> {
        self.0[index].reads.iter().map(|read| self.0[*read].output).collect()
    }

    fn is_behind(&self, index: usize) -> bool {
        self.0[index].inputs != self.current(index)
    }

    fn waits(&self, index: usize) -> bool {
        self.0[index].reads.iter().any(|read| self.is_behind(*read) || self.waits(*read))
    }
}

async fn run(seed: u64) {
    let mut random = fastrand::Rng::with_seed(seed);
    let mut estate = Estate::random(&mut random);
    let site = Site::new(&estate.policy());
    (0..estate.0.len()).for_each(|index| estate.write(&site, index));
    let mut server = site.start().await;
    clock::pass(60.0).await;
    (estate.0[0].output, estate.0[0].serial) = (1, 2);
    estate.write(&site, 0);

    let has_broken = estate.0.iter().skip(1).any(|stack| stack.is_broken);
    let (mut seen, mut plans, mut running, mut behind_since) =
        (BTreeSet::new(), vec![0; estate.0.len()], Vec::new(), BTreeMap::new());
    let mut now = 0;
    while now < 8 * BOUND_SECONDS
        && (0..estate.0.len()).any(|index| {
            estate.is_behind(index) && !(estate.0[index].is_broken && plans[index] > 0)
        })
    {
        for index in (0..estate.0.len()).filter(|index| estate.is_behind(*index)) {
            behind_since.entry(index).or_insert(now);
        }
        let step = if running.is_empty() && has_broken { 10 * STEP_SECONDS } else { STEP_SECONDS };
        clock::pass(step as f64).await;
        now += step;
        let messages = std::mem::take(&mut *site.world.messages.lock());
        for message in messages.into_iter().filter(|message| seen.insert(message.id.clone())) {
            let index: usize = message.consumer[1..].parse().unwrap();
            let is_overdue =
                behind_since.get(&index).is_some_and(|since| now - since >= BOUND_SECONDS);
            // Past a bound, stacks apply out of turn, and what is early is no longer well defined.
            assert!(
                !estate.waits(index) || is_overdue || now >= BOUND_SECONDS,
                "seed {seed}: {} is early",
                name(index)
            );
            plans[index] += 1;
            running.extend((!estate.0[index].is_broken).then(|| (now + random.u64(..100), index)));
        }
        for (_, index) in running.extract_if(.., |(due, _)| *due <= now) {
            let (inputs, stack) = (estate.current(index), &mut estate.0[index]);
            (stack.output, stack.serial) =
                (if stack.passes_on { inputs.iter().sum() } else { 0 }, stack.serial + 1);
            stack.inputs = inputs;
            estate.write(&site, index);
        }
        if random.u8(..20) == 0 {
            server.stop().await;
            server = site.start().await;
        }
    }
    assert!(now < 8 * BOUND_SECONDS, "seed {seed}: a trigger was lost");
    assert!(
        has_broken || (now < BOUND_SECONDS && plans.iter().all(|count| *count <= 1)),
        "seed {seed}: {plans:?} after {now} s"
    );
    server.stop().await;
}

#[test]
fn no_trigger_is_early_within_its_bound_and_none_is_lost() {
    for seed in 0..std::env::var("OUTCROP_ROLLOUT_SEEDS").map_or(12, |count| count.parse().unwrap())
    {
        clock::run(seed, run(seed));
    }
}

#[test]
fn stacks_that_feed_each_other_do_not_wait_for_each_other() {
    clock::run(0, async {
        let stack = |reads: Vec<usize>| Stack {
            inputs: vec![0; reads.len()],
            reads,
            passes_on: false,
            is_broken: false,
            output: 0,
            serial: 1,
        };
        let mut estate = Estate(vec![stack(vec![]), stack(vec![0, 2]), stack(vec![0, 1])]);
        let site = Site::new(&estate.policy());
        (0..3).for_each(|index| estate.write(&site, index));
        let server = site.start().await;
        clock::pass(60.0).await;
        (estate.0[0].output, estate.0[0].serial) = (1, 2);
        estate.write(&site, 0);
        clock::pass(60.0).await;
        assert_eq!(site.world.messages.lock().len(), 2);
        server.stop().await;
    });
}
