//! How often a read during one ordinary apply has to wait for its end. `docs/consuming.md` has the figures.

use serde_json::json;

use super::clock::{pass, run};
use super::site::{POLL_SECONDS, Site, policy, source};
use super::world::state;

const SNAPSHOT_SECONDS: f64 = 20.0;

#[derive(Debug, Clone, Copy)]
struct Setting {
    has_lock_table: bool,
    keeps_versions: bool,
    is_discovered: bool,
}

/// The apply starts at a random moment, plans for up to 20 seconds, and saves four snapshots. An
/// output changes with one of them or with the last write. Nothing reads before the fourth.
async fn reads_wait(setting: Setting) -> bool {
    let mut text = policy(json!({}));
    if setting.is_discovered {
        let mut source = source("stacks/{stack}");
        if setting.has_lock_table {
            source["s3"]["dynamodb_table"] = json!("locks");
        }
        text["producers"] = json!({"{stack}": {"source": source}});
    }
    let (site, key) =
        (Site::new(&text), if setting.is_discovered { "stacks/network" } else { "network" });
    site.world.write(key, &state(1, &[("a", "old")]));
    {
        let mut conditions = site.world.conditions.lock();
        (conditions.has_lock_table, conditions.keeps_versions) =
            (setting.has_lock_table, setting.keeps_versions);
    }
    let server = site.start().await;
    pass(5.0 + fastrand::f64() * POLL_SECONDS).await;
    site.world.take_lock(key);
    pass(fastrand::f64() * 20.0).await;
    let changes_with = fastrand::u64(2..=6);
    for serial in 2..=5 {
        pass(SNAPSHOT_SECONDS).await;
        site.world.write(
            key,
            &state(serial, &[("a", if serial < changes_with { "old" } else { "new" })]),
        );
    }
    let values = server.read().await;
    assert!(values.iter().all(|values| values["a"] == "old"));
    server.stop().await;
    values.is_err()
}

#[test]
fn a_read_during_an_ordinary_apply_seldom_waits() {
    let applies =
        std::env::var("OUTCROP_SIMULATION_ROUNDS").map_or(2, |text| text.parse().unwrap());
    for index in 0..8 {
        let [has_lock_table, keeps_versions, is_discovered] = [4, 2, 1].map(|bit| index & bit != 0);
        let setting = Setting { has_lock_table, keeps_versions, is_discovered };
        let waits = (0..applies).filter(|seed| run(*seed, reads_wait(setting))).count();
        println!("{setting:?}: {waits} of {applies}");
        assert!(waits == 0 || has_lock_table, "{setting:?}");
    }
}
