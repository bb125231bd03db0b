//! A secret that has been seen is in no answer and no mirror, whatever else is slow.

use std::time::Duration;

use serde_json::json;

use super::clock::{pass, run, stand_while};
use super::site::{Site, policy};
use super::world::{Health, state};
use crate::broker::{Query, Refusal};
use crate::store::Store;

const SECRET: &str = "Zk3vQ8mXw1Lp7RtY5bNc";

#[test]
fn a_check_that_began_under_a_laxer_policy_does_not_release_under_a_stricter_one() {
    for lax in [json!({"leak_guard": "report"}), json!({"trust": ["url"]})] {
        run(0, async {
            let outputs = |vpc| [("!password", SECRET), ("url", SECRET), ("vpc", vpc)];
            let (site, server) = Site::running(lax, &outputs("one")).await;
            assert_eq!(site.world.mirrored("/app/network/url").unwrap(), SECRET);

            site.world.conditions.lock().download_time = Duration::from_secs(10);
            site.world.write("network", &state(2, &outputs("two")));
            let tighten = async {
                site.write_policy(&policy(json!({})));
                pass(2.0).await;
                site.world.mirror_writes.lock().clear();
            };
            let (values, ()) = tokio::join!(server.read(), tighten);
            assert_eq!(Vec::from_iter(values.unwrap().into_keys()), ["vpc"]);
            pass(60.0).await;
            assert_eq!(site.world.mirrored("/app/network/url"), None);
            assert!(site.world.mirror_writes.lock().iter().all(|(value, _)| value != SECRET));
        });
    }
}

#[test]
fn a_withdrawal_does_not_wait_for_a_slow_lock_probe() {
    run(0, async {
        let (site, server) = Site::running(json!({}), &[("value", SECRET), ("vpc", "one")]).await;
        site.world.conditions.lock().probe_time = Duration::from_secs(25);
        site.world.write("network", &state(2, &[("!value", SECRET), ("vpc", "one")]));
        assert!(!server.read_stale(None).await.contains_key("value"));
        pass(1.0).await;
        assert_eq!(site.world.mirrored("/app/network/value"), None);
        let stored = server.0.store.release("network", 1).await.unwrap().unwrap();
        assert!(!stored.outputs.shared().contains_key("value"));
    });
}

#[test]
fn a_withdrawal_does_not_wait_for_the_database() {
    run(0, async {
        let (site, server) = Site::running(json!({}), &[("value", SECRET), ("vpc", "one")]).await;
        server.read().await.unwrap();
        pass(1.0).await;
        let writer = server.0.store.trigger_writes().await.unwrap();
        site.world.write("network", &state(2, &[("!value", SECRET), ("vpc", "one")]));
        stand_while(&server.0.store, Store::is_reading);
        for release in [None, Some(1)] {
            assert_eq!(Vec::from_iter(server.read_stale(release).await.into_keys()), ["vpc"]);
        }
        assert_eq!(site.world.mirrored("/app/network/value"), None);

        stand_while(&server.0.store, Store::is_busy);
        drop(writer);
        pass(1.0).await;
        assert_eq!(server.network().await.withdrawals[0].exposure.read_by, ["app"]);
    });
}

#[test]
fn a_read_that_a_withdrawal_overtakes_is_refused() {
    run(0, async {
        let (site, server) = Site::running(json!({}), &[("value", SECRET)]).await;
        let (reads, session) = (&server.0.reads, server.session().await);
        let reading = reads.read(&session, "network", None, Query::fresh()).await.unwrap();
        site.write_policy(&policy(json!({"withhold": ["value"]})));
        pass(2.0).await;
        let noted = reads.note_read(&reading, &["value"]).await;
        assert!(
            matches!(noted, Err(Refusal::Unconfirmed(doubt)) if doubt.code == "withdrawn_meanwhile")
        );
    });
}

#[test]
fn a_stop_does_not_lose_a_withdrawal_that_a_check_has_yet_to_commit() {
    run(0, async {
        let (site, server) = Site::running(json!({}), &[("value", SECRET), ("vpc", "one")]).await;
        site.world.conditions.lock().probe_time = Duration::from_secs(25);
        site.world.write("network", &state(2, &[("!value", SECRET), ("vpc", "one")]));
        tokio::time::timeout(Duration::from_secs(1), server.read()).await.unwrap_err();
        server.stop().await;

        site.world.conditions.lock().source = Health::Failing;
        assert_eq!(Vec::from_iter(site.start().await.read_stale(None).await.into_keys()), ["vpc"]);
    });
}
