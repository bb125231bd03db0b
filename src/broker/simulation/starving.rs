//! One producer's trouble is its own.

use serde_json::json;

use super::clock::{pass, run};
use super::site::{POLL_SECONDS, Site, policy, source};
use super::world::state;
use crate::broker::operator::status::Condition;

#[test]
fn sources_that_trickle_hold_up_no_other_and_need_attention() {
    run(0, async {
        let (mut crowded, names) =
            (policy(json!({})), (0..70).map(|index| format!("slow-{index}")));
        crowded["consumers"]["app"]["reads"] = json!({"network": ["*"]});
        names
            .clone()
            .for_each(|name| crowded["producers"][&name] = json!({"source": source(&name)}));
        let site = Site::new(&crowded);
        site.world.conditions.lock().trickling = names.clone().collect();
        names.for_each(|name| site.world.write(&name, &state(1, &[])));
        site.world.write("network", &state(1, &[("token", "harmless"), ("vpc", "one")]));
        let server = site.start().await;
        pass(10.0).await;
        assert_eq!(site.world.mirrored("/app/network/token").unwrap(), "harmless");

        site.world.write("network", &state(2, &[("!token", "harmless"), ("vpc", "two")]));
        pass(POLL_SECONDS * 1.3).await;
        assert_eq!(site.world.mirrored("/app/network/token"), None);
        assert_eq!(server.read().await.unwrap()["vpc"], "two");

        pass(POLL_SECONDS * 3.0).await;
        for producer in server.status().await.producers {
            let expected = match producer.name.as_str() {
                "network" => (Condition::Current, None),
                _ => (Condition::Failing, Some("check_overdue".to_owned())),
            };
            assert_eq!((producer.condition, producer.error.map(|error| error.code)), expected);
        }
    });
}
