//! Tasks end when they should, and come back when they should not have.

use serde_json::json;

use super::clock::{pass, run};
use super::site::{POLL_SECONDS, Site, policy, source};
use super::world::{Health, state};
use crate::broker::Refusal;
use crate::store::Store;
use crate::trigger::Advice;

#[test]
fn a_check_that_panics_fails_loudly_and_the_next_one_works() {
    run(0, async {
        let (site, server) = Site::running(json!({}), &[("vpc", "one")]).await;
        assert_eq!(server.read().await.unwrap()["vpc"], "one");

        site.world.conditions.lock().source = Health::Panicking;
        pass(1.0).await;
        let refusal = server.read().await.unwrap_err();
        assert!(matches!(refusal, Refusal::Unconfirmed(doubt) if doubt.code == "check_crashed"));
        assert_eq!(server.network().await.error.unwrap().code, "check_crashed");

        site.world.conditions.lock().source = Health::Fine;
        site.world.write("network", &state(2, &[("vpc", "two")]));
        pass(POLL_SECONDS * 1.3).await;
        assert_eq!(site.world.mirrored("/app/network/vpc").unwrap(), "two");
        assert_eq!(server.read().await.unwrap()["vpc"], "two");
    });
}

#[test]
fn a_discovered_producer_whose_check_failed_is_checked_again_within_seconds() {
    run(0, async {
        let mut text = policy(json!({}));
        text["producers"] = json!({"{stack}": {"source": source("stacks/{stack}")}});
        let site = Site::new(&text);
        site.world.write("stacks/network", &state(1, &[("vpc", "one")]));
        let server = site.start().await;
        for round in 0..5 {
            // Long enough for the listings to have taken the place of its polls.
            pass(POLL_SECONDS * 2.0 + f64::from(round) * 7.0).await;
            site.world.conditions.lock().source = Health::Failing;
            assert!(server.read().await.is_err());
            site.world.conditions.lock().source = Health::Fine;
            pass(6.0).await;
            assert!(server.network().await.error.is_none(), "round {round}");
        }
    });
}

#[test]
fn a_mirror_worker_that_panics_is_shown_as_failing_and_carries_on() {
    run(0, async {
        let (site, server) = Site::running(json!({}), &[("vpc", "one")]).await;
        pass(5.0).await;

        site.world.conditions.lock().mirror = Health::Panicking;
        site.world.write("network", &state(2, &[("vpc", "two")]));
        server.read().await.unwrap();
        pass(5.0).await;
        assert!(server.network().await.mirrors[0].error.as_ref().unwrap().contains("bug"));
        let metrics = server.0.operations.render_metrics().unwrap();
        assert!(metrics.contains(r#"outcrop_failing{part="mirror"} 1"#), "{metrics}");

        site.world.conditions.lock().mirror = Health::Fine;
        pass(15.0).await;
        assert_eq!(site.world.mirrored("/app/network/vpc").unwrap(), "two");
        assert!(server.network().await.mirrors[0].current);
    });
}

#[test]
fn poll_tasks_end_when_their_producers_leave() {
    run(0, async {
        let (site, server) = Site::running(json!({}), &[("vpc", "one")]).await;
        pass(2.0).await;
        let before = server.0.tasks.running();

        let mut larger = policy(json!({}));
        for name in ["a", "b", "c"] {
            larger["producers"][name] = json!({"source": source(name)});
        }
        site.write_policy(&larger);
        pass(2.0).await;
        assert_eq!(server.0.tasks.running(), before + 3);

        site.write_policy(&policy(json!({})));
        pass(2.0).await;
        assert_eq!(server.0.tasks.running(), before);
    });
}

#[test]
fn a_trigger_that_an_earlier_version_disabled_stays_so_until_it_is_resumed() {
    run(0, async {
        let (site, server) = Site::running(json!({}), &[("vpc", "one")]).await;
        pass(1.0).await;
        site.world.conditions.lock().refusal = Some(Advice::Gone);
        site.world.write("network", &state(2, &[("vpc", "two")]));
        server.read().await.unwrap();
        pass(5.0).await;
        store_a_fingerprint_as_0_1_0_did(&server.0.store).await;
        server.stop().await;

        site.world.conditions.lock().refusal = None;
        let server = site.start().await;
        pass(POLL_SECONDS * 2.0).await;
        assert_eq!(site.world.messages.lock().len(), 1);

        let session = server.session().await;
        server
            .0
            .operations
            .operator(&session)
            .unwrap()
            .resume_trigger("app", "plan")
            .await
            .unwrap();
        pass(1.0).await;
        assert_eq!(site.world.messages.lock().len(), 2);
    });
}

#[test]
fn a_policy_that_waits_for_a_secret_is_loaded_when_the_secret_comes() {
    run(0, async {
        let (site, server) = Site::running(json!({}), &[("vpc", "one")]).await;
        let mut revoking = policy(json!({}));
        revoking["consumers"]["app"]["reads"] = json!({"network": ["other"]});
        revoking["consumers"]["app"]["triggers"][0]["gitlab"]["token"]["file"] = json!("../late");
        site.write_policy(&revoking);
        pass(20.0).await;
        assert_eq!(server.status().await.policy.errors.len(), 1);
        let metrics = server.0.operations.render_metrics().unwrap();
        assert!(metrics.contains("events_total{kind=\"policy_rejected\"} 1\n"), "{metrics}");

        std::fs::write(site.path("late"), "another-token").unwrap();
        pass(3.0).await;
        assert!(server.read().await.unwrap().is_empty());
        assert!(server.status().await.policy.errors.is_empty());
    });
}

async fn store_a_fingerprint_as_0_1_0_did(store: &Store) {
    let mut cursor = store.lagging_cursors("app", "plan").await.unwrap().remove(0);
    let mut delivery = json!(cursor.delivery);
    delivery["last_failure"]["entry"] = json!("5d41402abc4b2a76b9719d911017c592");
    let (delivery, delivered) = (serde_json::from_value(delivery).unwrap(), cursor.delivered);
    let mut writes = store.trigger_writes().await.unwrap();
    assert!(writes.move_cursor(&mut cursor, delivered, Some(&delivery)).await.unwrap());
    writes.commit().await.unwrap();
}
