//! Random interleavings of applies, reads, policy edits, failures and restarts, each from a seed.
//! A seed fixes every choice and delay, but not the order of what happens in one instant.

use std::cell::RefCell;
use std::time::Duration;

use super::clock::{pass, run};
use super::promises::{FLAGGED, Rules, Truth};
use super::site::{Server, Site, policy};
use super::world::Health;
use crate::broker::{Query, Refusal};
use crate::time::exact_now;

const SEEDS_BY_DEFAULT: u64 = 20;

#[test]
fn the_promises_hold_in_random_runs() {
    let number = |name| std::env::var(name).ok().map(|text| text.parse::<u64>().unwrap());
    let first = number("OUTCROP_SIMULATION_SEED").unwrap_or(0);
    let seeds = first..first + number("OUTCROP_SIMULATION_ROUNDS").unwrap_or(SEEDS_BY_DEFAULT);
    let (mut answers, mut failed) = (0, Vec::new());
    for seed in seeds.clone() {
        match std::panic::catch_unwind(|| run(seed, simulate())) {
            Ok(count) => answers += count,
            Err(_) => failed.push(seed),
        }
    }
    assert!(failed.is_empty(), "these values of OUTCROP_SIMULATION_SEED fail: {failed:?}");
    println!("{answers} answers were judged");
    assert!(answers > seeds.count(), "a run whose reads all fail shows nothing");
}

struct Simulation {
    site: Site,
    truth: RefCell<Truth>,
    digests: RefCell<Vec<String>>,
}

/// Gives the number of answers that were judged.
async fn simulate() -> usize {
    let rules = Rules::random();
    let site = Site::new(&policy(rules.settings()));
    let simulation = Simulation { site, truth: RefCell::default(), digests: RefCell::default() };
    let (site, world) = (&simulation.site, &simulation.site.world);
    simulation.write_policy(rules);
    world.write("network", &simulation.truth.borrow().state(1, 0, 0));
    {
        let mut conditions = world.conditions.lock();
        (conditions.keeps_versions, conditions.has_lock_table) =
            (fastrand::bool(), fastrand::bool());
    }
    let mut server = site.start().await;
    server.read().await.unwrap();
    world.conditions.lock().latency = Duration::from_millis([0, 300, 3000][fastrand::usize(..3)]);

    let mut answers = 0;
    let serve = async {
        for is_last in [false, true].into_iter().skip(fastrand::usize(..2)) {
            let life = async {
                tokio::join!(
                    simulation.read_often(&server, &mut answers),
                    simulation.watch_policy(&server)
                );
            };
            tokio::time::timeout(Duration::from_secs(fastrand::u64(5..20)), life).await.ok();
            if !is_last {
                server.stop().await;
                pass(fastrand::f64() * 3.0).await;
                server = site.start().await;
            }
        }
        server
    };
    let (server, ..) = tokio::join!(
        serve,
        simulation.apply_a_few(),
        simulation.edit_policy(),
        simulation.fail_now_and_then()
    );
    simulation.judge_the_end(&server).await;
    server.stop().await;
    answers
}

/// Often no time at all, as when one run queues behind another.
async fn pause(longest: f64) {
    pass(if fastrand::u8(..4) == 0 { 0.0 } else { fastrand::f64() * longest }).await;
}

impl Simulation {
    fn write_policy(&self, rules: Rules) {
        let (mut truth, mut text) = (self.truth.borrow_mut(), policy(rules.settings()));
        // Tells two policies with the same rules apart.
        text["producers"]["network"]["owner"] = format!("team-{}", truth.policies.len()).into();
        self.digests.borrow_mut().push(self.site.write_policy(&text));
        truth.policies.push((rules, None));
        truth.policy_times.push(exact_now());
    }

    async fn edit_policy(&self) {
        for _ in 0..fastrand::u8(..4) {
            pause(8.0).await;
            self.write_policy(Rules::random());
        }
    }

    async fn watch_policy(&self, server: &Server) {
        loop {
            let digest = server.0.config.active().digest.clone();
            let index = self.digests.borrow().iter().position(|known| *known == digest).unwrap();
            self.truth.borrow_mut().policies[index].1.get_or_insert_with(exact_now);
            pass(0.25).await;
        }
    }

    async fn apply_a_few(&self) {
        let (world, mut serial, mut queued_at) = (&self.site.world, 1, exact_now());
        for apply in 1..=fastrand::u64(1..5) {
            pause(6.0).await;
            world.lock_asked_at("network", if fastrand::bool() { queued_at } else { exact_now() });
            queued_at = exact_now();
            self.truth.borrow_mut().is_token_flagged |= fastrand::u8(..4) == 0;
            let mut written = vec![(apply - 1, apply - 1); fastrand::usize(..2)];
            written.extend(vec![(apply, apply - 1); fastrand::usize(..3)]);
            for (a, b) in written.into_iter().chain([(apply, apply)]) {
                pause(3.0).await;
                serial += 1;
                world.write("network", &self.truth.borrow().state(serial, a, b));
            }
            pause(0.3).await;
            world.unlock("network");
            self.truth.borrow_mut().finished_apply = apply;
        }
    }

    async fn fail_now_and_then(&self) {
        let conditions = &self.site.world.conditions;
        for _ in 0..fastrand::u8(..3) {
            pause(8.0).await;
            match fastrand::bool() {
                true => conditions.lock().source = Health::Failing,
                false => conditions.lock().mirror = Health::Failing,
            }
            pause(4.0).await;
            let mut conditions = conditions.lock();
            (conditions.source, conditions.mirror) = (Health::Fine, Health::Fine);
        }
    }

    async fn read_often(&self, server: &Server, answers: &mut usize) {
        let read = async |allow_stale: bool| {
            pause(3.0).await;
            let release = (fastrand::u8(..5) == 0).then(|| fastrand::u64(1..4));
            let start = self.truth.borrow().start();
            // On a real clock, a check that began before this read did not begin at the same time.
            pass(0.001).await;
            match server.ask("network", Query { allow_stale, release, ..Query::fresh() }).await {
                Ok((_, values)) => {
                    self.truth.borrow_mut().judge_read(
                        start,
                        &values,
                        allow_stale,
                        release.is_none(),
                    );
                    1
                }
                Err(Refusal::MayBeBehind | Refusal::NoSuchRelease) => 0,
                Err(Refusal::Unconfirmed(doubt))
                    if !["check_crashed", "database_unavailable"].contains(&doubt.code) =>
                {
                    0
                }
                Err(other) => panic!("nothing explains {other:?}"),
            }
        };
        let answers = RefCell::new(answers);
        let reader = async |allow_stale| {
            for _ in 0..6 {
                let count = read(allow_stale).await;
                **answers.borrow_mut() += count;
            }
        };
        tokio::join!(reader(false), reader(true));
    }

    /// Whatever failed is tried again, so reads, mirror and trigger all come to the last apply.
    async fn judge_the_end(&self, server: &Server) {
        let world = &self.site.world;
        world.conditions.lock().latency = Duration::ZERO;
        pass(1.5).await;
        server.0.reads.check_all().await;
        pass(0.1).await;
        let values = server.read().await.unwrap();
        let (expected, apply) =
            (self.truth.borrow().final_outputs(), self.truth.borrow().finished_apply);
        assert_eq!(Vec::from_iter(values.keys()), expected);
        assert_eq!(values["b"], apply.to_string());

        let wanted = values
            .iter()
            .map(|(name, value)| (format!("/app/network/{name}"), value.clone()))
            .collect();
        for second in 0.. {
            let cursors = server.0.store.lagging_cursors("app", "plan").await.unwrap();
            if *world.mirror.lock() == wanted && cursors.is_empty() {
                break;
            }
            assert!(
                second < 200,
                "the mirror has {:?}, and these lag: {cursors:?}",
                world.mirror.lock()
            );
            pass(1.0).await;
        }
        let messages = world.messages.lock().clone();
        let announced = messages
            .iter()
            .filter_map(|message| message.announcement())
            .map(|news| news.release)
            .max();
        let release = server.0.store.release("network", announced.expect("no trigger fired")).await;
        assert_eq!(
            release.unwrap().unwrap().outputs.shared()["b"].as_string().unwrap(),
            values["b"]
        );
        assert!(!format!("{messages:?}").contains(FLAGGED));
        for (value, at) in world.mirror_writes.lock().iter() {
            self.truth.borrow().judge_mirror_write(value, *at);
        }
        assert!(!server.0.metrics.render().unwrap().contains("panics_total{"));
    }
}
