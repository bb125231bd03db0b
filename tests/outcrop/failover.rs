//! PostgreSQL fails over to a standby that lacks the last commits, under two running replicas.

use serde_json::json;

use crate::support::{Postgres, Site, SsmServer, State, eventually, eventually_some};

const SECRET: &str = "a-value-that-is-withdrawn";

#[tokio::test]
async fn what_was_withdrawn_stays_so_and_what_was_released_is_released_again() {
    let (site, ssm, postgres) = (Site::new(), SsmServer::start(), Postgres::start());
    let network = State::of(json!({"vpc_id": "vpc-1", "token": SECRET}));
    site.local_producer("network", &network);
    site.local_producer("dns", &State::of(json!({"zone": "one"})));
    site.declare_local("late", json!({}));
    site.consumer(
        "app",
        json!({"reads": {"*": ["*"]}, "mirrors": [ssm.mirror("/app", json!({}))]}),
    );
    site.operator("platform");
    let flags = ["--database", &postgres.url()];
    let servers = [site.serve_with(&flags).await, site.serve_with(&flags).await];
    ssm.wait_for_values("/app/network", json!({"vpc_id": "vpc-1", "token": SECRET})).await;
    ssm.wait_for_values("/app/dns", json!({"zone": "one"})).await;

    let standby = postgres.standby();
    servers[0].client("app").outputs("network").await.ok();
    site.apply("network", &network.sensitive("token", SECRET));
    site.apply("dns", &State::of(json!({"zone": "two"})));
    site.apply("late", &State::of(json!({"name": "new"})));
    ssm.wait_for_values("/app/network", json!({"vpc_id": "vpc-1"})).await;
    for server in &servers {
        for producer in ["network", "dns", "late"] {
            server
                .client("app")
                .get(&format!("/v1/producers/{producer}/outputs?max_age=0"))
                .await
                .ok();
        }
    }
    // From here on only the replicas' memory knows of the secret.
    site.write_state("network", "{\"version\": 4, ");
    postgres.fail_over_to(standby);

    for server in &servers {
        let app = server.client("app");
        for query in ["release=1&stale=allow", "stale=allow"] {
            let answer = eventually_some("reads work again", async || {
                let answer = app.get(&format!("/v1/producers/network/outputs?{query}")).await;
                assert!(!answer.body.contains(SECRET), "{answer:?}");
                (answer.status == 200).then_some(answer)
            });
            assert_eq!(answer.await.ok()["values"], json!({"vpc_id": "vpc-1"}));
        }
        for (producer, values) in
            [("dns", json!({"zone": "two"})), ("late", json!({"name": "new"}))]
        {
            let answer = eventually_some("reads work again", async || {
                let answer = app.get(&format!("/v1/producers/{producer}/outputs?max_age=0")).await;
                (answer.status == 200).then_some(answer)
            });
            assert_eq!(answer.await.ok()["values"], values);
        }
    }
    eventually("the secret is erased again", async || {
        !postgres.client("pg_dump", &[]).contains(SECRET)
    })
    .await;
    eventually("its reader is on record again", async || {
        let status = servers[1].client("platform").get("/v1/admin/status?producer=network").await;
        status.ok()["producers"][0]["withdrawals"][0]["read_by"] == json!(["app"])
    })
    .await;
    site.apply("dns", &State::of(json!({"zone": "three"})));
    ssm.wait_for_values("/app/dns", json!({"zone": "three"})).await;
    assert_eq!(ssm.values("/app/network"), json!({"vpc_id": "vpc-1"}));
}
