//! What reads get while applies run, fail and are killed.

use serde_json::json;

use super::clock::{pass, run};
use super::site::{Server, Site};
use super::world::state;
use crate::broker::{Freshness, Refusal};
use crate::release::HoldKind;

async fn released(settings: serde_json::Value) -> (Site, Server) {
    Site::running(settings, &[("a", "0"), ("b", "0")]).await
}

fn write(site: &Site, serial: u64, a: &str, b: &str) {
    site.world.write("network", &state(serial, &[("a", a), ("b", b)]));
}

async fn read(server: &Server) -> Result<String, Refusal> {
    server.read().await.map(|values| format!("{}{}", values["a"], values["b"]))
}

/// Apply 1 ends, and before any poll apply 2 locks and saves a snapshot.
async fn apply_twice(site: &Site) {
    write(site, 2, "1", "1");
    pass(8.0).await;
    site.world.take_lock("network");
    pass(2.0).await;
    write(site, 3, "2", "1");
}

#[test]
fn a_read_waits_for_an_apply_that_may_hide_a_finished_one() {
    run(0, async {
        let (site, server) = released(json!({})).await;
        apply_twice(&site).await;
        assert!(matches!(read(&server).await, Err(Refusal::MayBeBehind)));
        assert!(server.network().await.reads_wait);
        assert_eq!(server.read_stale(None).await["a"], "0");

        let finish = async {
            pass(10.0).await;
            write(&site, 4, "2", "2");
            site.world.unlock("network");
        };
        assert_eq!(tokio::join!(read(&server), finish).0.unwrap(), "22");
    });
}

#[test]
fn the_finished_state_is_taken_from_the_versions() {
    run(0, async {
        let (site, server) = released(json!({})).await;
        site.world.conditions.lock().keeps_versions = true;
        apply_twice(&site).await;
        assert_eq!(read(&server).await.unwrap(), "11");
    });
}

#[test]
fn an_earlier_version_does_not_bring_back_what_the_snapshot_flags() {
    run(0, async {
        let (site, server) = released(json!({})).await;
        site.world.conditions.lock().keeps_versions = true;
        apply_twice(&site).await;
        site.world.write("network", &state(4, &[("a", "2"), ("!b", "1")]));
        assert_eq!(Vec::from_iter(server.read().await.unwrap()), [("a".into(), "1".into())]);
    });
}

#[test]
fn an_earlier_version_does_not_bring_back_what_an_earlier_snapshot_flagged() {
    run(0, async {
        let (site, server) = released(json!({})).await;
        apply_twice(&site).await;
        site.world.write("network", &state(4, &[("a", "2"), ("!b", "1")]));
        assert!(!server.read_stale(None).await.contains_key("b"));
        site.world.conditions.lock().keeps_versions = true;
        site.world.write("network", &state(5, &[("a", "2")]));
        pass(1.0).await;
        assert_eq!(Vec::from_iter(server.read().await.unwrap()), [("a".into(), "1".into())]);
    });
}

#[test]
fn what_a_killed_apply_left_is_not_taken_from_the_versions_during_the_next() {
    for pause in [0.0, 20.0] {
        run(0, async {
            let (site, server) = released(json!({})).await;
            site.world.conditions.lock().keeps_versions = true;
            site.world.take_lock("network");
            pass(2.0).await;
            write(&site, 2, "1", "0");
            pass(180.0).await;
            site.world.unlock("network");
            pass(pause).await;
            site.world.take_lock("network");
            pass(2.0).await;
            for serial in [3, 4] {
                write(&site, serial, "2", "0");
                pass(150.0).await;
                assert!(matches!(
                    read(&server).await,
                    Err(Refusal::Held(_) | Refusal::MayBeBehind)
                ));
            }
            assert!(site.world.messages.lock().is_empty());
        });
    }
}

#[test]
fn a_release_that_was_seen_under_the_lock_is_served_until_the_apply_ends_even_after_a_restart() {
    run(0, async {
        let (site, server) = released(json!({})).await;
        site.world.conditions.lock().has_lock_table = true;
        site.world.take_lock("network");
        assert_eq!(read(&server).await.unwrap(), "00");
        write(&site, 5, "1", "0");
        pass(1.0).await;
        assert_eq!(read(&server).await.unwrap(), "00");
        server.stop().await;
        assert_eq!(read(&site.start().await).await.unwrap(), "00");
    });
}

#[test]
fn one_write_after_the_lock_leaves_no_room_for_another_apply() {
    run(0, async {
        let (site, server) = released(json!({})).await;
        site.world.take_lock("network");
        pass(2.0).await;
        write(&site, 2, "1", "0");
        assert_eq!(read(&server).await.unwrap(), "00");
    });
}

#[test]
fn a_run_that_queued_for_the_lock_does_not_pass_off_the_last_apply_as_its_own() {
    run(0, async {
        let (site, server) = released(json!({})).await;
        site.world.conditions.lock().has_lock_table = true;
        let asked_at = crate::time::exact_now();
        pass(15.0).await;
        write(&site, 2, "1", "1");
        site.world.lock_asked_at("network", asked_at);
        assert!(matches!(read(&server).await, Err(Refusal::MayBeBehind)));
    });
}

#[test]
fn a_killed_apply_is_held_after_force_unlock_and_cannot_be_approved_before() {
    run(0, async {
        let (site, server) = released(json!({})).await;
        site.world.take_lock("network");
        pass(2.0).await;
        write(&site, 2, "1", "0");
        pass(180.0).await;
        assert!(matches!(server.approve().await, Err(Refusal::ApplyRunning)));

        site.world.unlock("network");
        pass(10.0).await;
        assert!(
            matches!(read(&server).await, Err(Refusal::Held(why)) if why == [HoldKind::Interrupted])
        );
        assert!(site.world.messages.lock().is_empty());
        assert_eq!(site.world.mirrored("/app/network/a").unwrap(), "0");

        write(&site, 3, "1", "1");
        pass(1.0).await;
        assert_eq!(read(&server).await.unwrap(), "11");
    });
}

#[test]
fn a_last_write_that_was_seen_under_its_lock_is_no_interruption_however_late_the_next_look() {
    run(0, async {
        let (site, server) = released(json!({})).await;
        site.world.take_lock("network");
        pass(2.0).await;
        write(&site, 2, "1", "1");
        assert_eq!(read(&server).await.unwrap(), "00");
        server.stop().await;
        site.world.unlock("network");
        pass(600.0).await;
        assert_eq!(read(&site.start().await).await.unwrap(), "11");
    });
}

#[test]
fn an_unconfirmed_state_counts_as_an_apply_and_then_as_a_hold() {
    run(0, async {
        let (site, server) = released(json!({"holds": ["unconfirmed"]})).await;
        write(&site, 2, "1", "1");
        assert_eq!(read(&server).await.unwrap(), "00");
        // A pull request's `impact` has the pipeline's identity too.
        server.0.reads.check(&server.session().await, "network").await.unwrap();
        assert_eq!(read(&server).await.unwrap(), "00");
        assert_eq!(server.refresh().await, Freshness::Current);
        assert_eq!(read(&server).await.unwrap(), "11");

        write(&site, 3, "2", "1");
        pass(360.0).await;
        assert!(
            matches!(read(&server).await, Err(Refusal::Held(why)) if why == [HoldKind::Unconfirmed])
        );
        server.approve().await.unwrap();
        assert_eq!(read(&server).await.unwrap(), "21");
    });
}

#[test]
fn a_confirmation_that_comes_under_the_next_apply_is_not_forgotten() {
    run(0, async {
        let (site, server) = released(json!({"holds": ["unconfirmed"]})).await;
        apply_twice(&site).await;
        server.refresh().await;
        site.world.unlock("network");
        pass(1.0).await;
        assert!(matches!(read(&server).await, Err(Refusal::Held(_))));
    });
}

#[test]
fn a_release_with_newly_tainted_resources_is_reported_until_they_are_replaced() {
    run(0, async {
        let (site, server) = released(json!({})).await;
        let mut failed = state(2, &[("a", "1"), ("b", "0")]);
        failed["resources"] = json!([{"mode": "managed", "type": "aws_instance", "name": "web",
            "instances": [{"status": "tainted", "attributes": {}}]}]);
        site.world.write("network", &failed);
        assert_eq!(read(&server).await.unwrap(), "10");
        assert_eq!(server.network().await.newly_tainted, 1);

        write(&site, 3, "1", "1");
        pass(1.0).await;
        read(&server).await.unwrap();
        assert_eq!(server.network().await.newly_tainted, 0);
    });
}
