//! Several replicas on one PostgreSQL database.

use std::time::Duration;

use futures::future::join_all;
use serde_json::{Value, json};

use crate::support::{
    Client, Postgres, Receiver, Relay, Reply, Server, Site, SsmServer, State, eventually,
    eventually_some,
};

/// Enough names that each of three replicas nearly always owns some.
const CONSUMERS: usize = 8;
const SECRET: &str = "a-value-that-is-withdrawn";

struct Cluster {
    site: Site,
    ssm: SsmServer,
    receivers: Vec<Receiver>,
    relays: Vec<Relay>,
    postgres: Postgres,
}

impl Cluster {
    fn new() -> Self {
        let (site, ssm, postgres) = (Site::new(), SsmServer::start(), Postgres::start());
        site.local_producer("network", &state(0, false));
        site.operator("platform");
        let receivers: Vec<_> = (0..CONSUMERS).map(|_| Receiver::start()).collect();
        for (index, receiver) in receivers.iter().enumerate() {
            let mirrors = [ssm.mirror(&format!("/team-{index}"), json!({}))];
            let mut trigger = receiver.trigger();
            trigger["max_per_hour"] = json!(1000);
            let entry =
                json!({"reads": {"network*": ["*"]}, "mirrors": mirrors, "triggers": [trigger]});
            site.consumer(&format!("team-{index}"), entry);
        }
        let relays = (0..3).map(|_| Relay::to(postgres.port)).collect();
        Self { site, ssm, receivers, relays, postgres }
    }

    async fn start(&self, replica: usize, flags: &[&str]) -> Server<'_> {
        let url = Postgres::url_at(self.relays[replica].port);
        self.site.serve_with(&[&["--database", &url], flags].concat()).await
    }

    /// All at once, so that they race to migrate the empty database.
    async fn start_all(&self, flags: &[&str]) -> Vec<Server<'_>> {
        let servers = join_all((0..3).map(|replica| self.start(replica, flags))).await;
        self.wait_for_owners(3).await;
        self.wait_for_mirrors(json!({"step": "0", "token": SECRET})).await;
        servers
    }

    /// Until this many replicas share all of the shards.
    async fn wait_for_owners(&self, replicas: usize) {
        let owners =
            "SELECT count(DISTINCT pid), count(*) FROM pg_locks WHERE locktype = 'advisory'
            AND classid::bigint % 256 = 2";
        let what = format!("{replicas} replicas own all shards");
        eventually(&what, async || self.postgres.query(owners).trim() == format!("{replicas}|64"))
            .await;
    }

    async fn wait_for_mirrors(&self, values: Value) {
        for index in 0..CONSUMERS {
            self.ssm.wait_for_values(&format!("/team-{index}/network"), values.clone()).await;
        }
    }

    /// Every trigger ends on this release, and has neither gone back nor left a gap.
    async fn assert_announced(&self, release: u64) {
        for receiver in &self.receivers {
            let events = receiver.events_until(release).await;
            let releases: Vec<_> = events.iter().map(|event| event["release"].as_u64()).collect();
            assert!(
                releases.is_sorted() && releases.last() == Some(&Some(release)),
                "{releases:?}"
            );
            let follows = |pair: &[Value]| {
                pair[1] == pair[0] || pair[1]["previous_release"] == pair[0]["release"]
            };
            assert!(events.windows(2).all(follows), "{events:?}");
        }
    }
}

fn state(step: u64, flagged: bool) -> State {
    let state = State::of(json!({"step": step.to_string(), "token": SECRET}));
    if flagged { state.sensitive("token", SECRET) } else { state }
}

/// The view, unless the replica refuses or is too slow.
async fn try_read(client: &Client, query: &str) -> Option<Value> {
    let request =
        client.request(reqwest::Method::GET, &format!("/v1/producers/network/outputs?{query}"));
    let response = request.timeout(Duration::from_millis(1500)).send().await.ok()?;
    assert!([200, 503].contains(&response.status().as_u16()), "{response:?}");
    response.error_for_status().ok()?.json().await.ok()
}

#[derive(Debug, Clone, Copy, PartialEq)]
enum Fault {
    Freeze,
    CutOff,
    HangUp,
    Kill,
}

#[tokio::test]
async fn replicas_keep_their_promises_while_frozen_cut_off_and_killed() {
    let cluster = Cluster::new();
    let mut servers = cluster.start_all(&[]).await;
    let (mut step, mut flagged, mut release) = (0, false, 1);
    let faults = [Fault::Freeze, Fault::CutOff, Fault::HangUp, Fault::Kill];
    for (round, fault) in faults.into_iter().enumerate() {
        let victim = round % 3;
        // The fault strikes while mirrors and triggers are busy with a change.
        step += 1;
        cluster.site.apply("network", &state(step, flagged));
        try_read(&servers[victim].client("team-0"), "max_age=0").await;
        match fault {
            Fault::Freeze => servers[victim].process.signal("STOP"),
            Fault::CutOff => cluster.relays[victim].silence(true),
            Fault::HangUp => cluster.relays[victim].hang_up(),
            Fault::Kill => servers[victim].process.signal("KILL"),
        }
        flagged |= fault == Fault::CutOff;
        for _ in 0..3 {
            step += 1;
            cluster.site.apply("network", &state(step, flagged));
            let healthy = servers[(victim + 1) % 3].client("team-0");
            let view = eventually_some("a healthy replica answers", async || {
                try_read(&healthy, "max_age=0").await
            })
            .await;
            assert_eq!(view["values"]["step"], step.to_string());
            release = view["release"].as_u64().unwrap();
            let reads = servers.iter().map(async |server| {
                let client = server.client("team-0");
                let strict = try_read(&client, "max_age=0").await;
                assert!(strict.is_none_or(|strict| strict == view), "{fault:?}");
                for query in ["max_age=3600&stale=allow", "release=1&stale=allow"] {
                    let lax = try_read(&client, query).await.unwrap_or_default();
                    assert!(!flagged || !lax.to_string().contains(SECRET), "{fault:?}: {query}");
                }
            });
            join_all(reads).await;
        }
        // The others must finish the victim's work while it is away.
        let mut values = json!({"step": step.to_string()});
        if !flagged {
            values["token"] = json!(SECRET);
        }
        cluster.wait_for_mirrors(values).await;
        cluster.assert_announced(release).await;
        match fault {
            Fault::Freeze => servers[victim].process.signal("CONT"),
            Fault::Kill => servers[victim] = cluster.start(victim, &[]).await,
            Fault::CutOff | Fault::HangUp => cluster.relays[victim].silence(false),
        }
        cluster.wait_for_owners(3).await;
    }

    cluster.wait_for_mirrors(json!({"step": step.to_string()})).await;
    cluster.assert_announced(release).await;
    for server in &servers {
        assert_eq!(server.client("team-0").outputs("network").await.ok()["release"], release);
    }
    for index in 0..CONSUMERS {
        let name = format!("/team-{index}/network/token");
        let writes = cluster.ssm.writes().into_iter().filter(|call| call.input["Name"] == name);
        let operations: Vec<_> = writes.map(|call| call.operation).collect();
        assert_eq!(operations, ["PutParameter", "DeleteParameter"]);
    }
    assert!(!cluster.postgres.client("pg_dump", &[]).contains(SECRET));
}

#[tokio::test]
async fn a_replica_on_an_older_policy_writes_nothing_until_it_loads_again() {
    let cluster = Cluster::new();
    let source = json!({"local": {"path": cluster.site.path("states/network.tfstate")}});
    cluster.site.declare("producers", "network", json!({"source": source}));
    let older = cluster.start(0, &[]).await;
    cluster.wait_for_mirrors(json!({"step": "0", "token": SECRET})).await;
    let copy = ["-R", "policies", "newer"];
    crate::support::run(
        std::process::Command::new("cp").args(copy).current_dir(cluster.site.path("")),
    )
    .success();
    cluster.site.write("newer/extra.yaml", "consumers: {extra: {reads: {network: [step]}, identities: [{issuer: ci, claims: {sub: extra}}]}}");
    let newer = cluster.start(1, &["--policies", "newer"]).await;
    eventually("the older replica is unready", async || {
        older.anonymous().get("/readyz").await.status == 503
    })
    .await;
    newer.stop().await;

    let (writes, team) = (cluster.ssm.writes().len(), older.client("team-0"));
    assert_eq!(team.outputs("network").await.ok()["release"], 1);
    cluster.site.apply("network", &state(1, false));
    team.outputs("network").await.assert_problem(503, "policy_superseded");
    let stale = team.get("/v1/producers/network/outputs?stale=allow").await;
    stale.assert_problem(503, "policy_superseded");
    let status = older.client("platform").get("/v1/admin/status").await.ok();
    assert!(status["policy"]["errors"][0].as_str().unwrap().contains("another replica"));
    assert_eq!(cluster.postgres.query("SELECT count(*) FROM releases").trim(), "1");
    assert_eq!(cluster.ssm.writes().len(), writes);

    older.process.signal("HUP");
    cluster.wait_for_mirrors(json!({"step": "1", "token": SECRET})).await;
    cluster.assert_announced(2).await;
}

#[tokio::test]
async fn the_remaining_replicas_take_over_when_a_rollout_is_abandoned() {
    let cluster = Cluster::new();
    let older = cluster.start(0, &[]).await;
    cluster.wait_for_mirrors(json!({"step": "0", "token": SECRET})).await;
    let newer = cluster.start(1, &["--installation", "another"]).await;
    let readiness = async || older.anonymous().get("/readyz").await.status;
    eventually("the older replica is unready", async || readiness().await == 503).await;

    newer.crash().await;
    cluster.site.apply("network", &state(1, false));
    eventually("it is ready again", async || readiness().await == 200).await;
    cluster.wait_for_mirrors(json!({"step": "1", "token": SECRET})).await;
}

#[tokio::test]
async fn any_replica_answers_for_work_that_another_owns() {
    let cluster = Cluster::new();
    let servers = cluster.start_all(&["--poll-interval", "1h"]).await;
    for (step, server) in (1..).zip(&servers) {
        cluster.site.apply("network", &state(step, false));
        server.cli("platform", &["refresh", "network", "--wait", "--timeout", "80s"]).success();
        for index in 0..CONSUMERS {
            let values = cluster.ssm.values(&format!("/team-{index}/network"));
            assert_eq!(values["step"], step.to_string());
        }
        cluster.assert_announced(step + 1).await;
    }
    assert!(cluster.receivers.iter().all(|receiver| receiver.requests().len() == 3));

    cluster.ssm.refuse_writes(Some("AccessDeniedException"));
    cluster.site.apply("network", &state(4, false));
    for server in &servers {
        eventually("every stuck mirror and trigger is shown", async || {
            let status = server.client("platform").status_of("network").await;
            let all = |part: &str, shows: fn(&Value) -> bool| {
                status[part].as_array().unwrap().iter().filter(|one| shows(one)).count()
                    == CONSUMERS
            };
            all("mirrors", |mirror| mirror.to_string().contains("AccessDenied"))
                && all("triggers", |trigger| trigger["waiting"].is_string())
        })
        .await;
    }
}

#[tokio::test]
async fn any_replica_has_tests_and_alerts_sent_by_their_owner() {
    let (cluster, team) = (Cluster::new(), Receiver::start());
    cluster.site.declare("alerts", "team", team.trigger());
    let servers = cluster.start_all(&["--poll-interval", "1h"]).await;
    for server in &servers {
        for trigger in ["team-0/webhook", "_alerts/team"] {
            server.cli("platform", &["triggers", "test", trigger]).success();
        }
    }
    assert_eq!((cluster.receivers[0].requests().len(), team.requests().len()), (3, 3));

    for (count, server) in (4..).zip(&servers) {
        for next in [state(0, false), State::default()] {
            cluster.site.apply("network", &next);
            server.client("platform").status_of("network").await;
        }
        assert_eq!(team.wait_for(count).await[count - 1].json()["type"], "alert.hold");
    }
    assert_eq!(team.requests().len(), 6);
}

#[tokio::test]
async fn a_replica_that_missed_a_discovery_keeps_its_entries_and_announces_it() {
    let cluster = Cluster::new();
    let source = json!({"local": {"path": "../states/network-{region}.tfstate"}});
    cluster.site.declare("producers", "network-{region}", json!({"source": source}));
    let servers = cluster.start_all(&["--poll-interval", "1h"]).await;
    let refresh = |producer| {
        servers[0].cli("platform", &["refresh", producer, "--wait", "--timeout", "80s"]).success()
    };

    servers[1..].iter().for_each(|server| server.process.signal("STOP"));
    cluster.wait_for_owners(1).await;
    cluster.receivers.iter().for_each(|receiver| receiver.answer([Reply::status(500)]));
    cluster.site.apply("network-eu", &State::of(json!({"vpc_id": "vpc-eu"})));
    refresh("network-eu");
    servers[1..].iter().for_each(|server| server.process.signal("CONT"));
    cluster.wait_for_owners(3).await;

    cluster.site.apply("network", &state(1, false));
    refresh("network");
    cluster.receivers.iter().for_each(|receiver| receiver.answer([Reply::status(204)]));
    servers[0].client("platform").deliveries("delivered", CONSUMERS * 2).await;
    assert!(cluster.ssm.writes().iter().all(|call| call.operation == "PutParameter"));
}

#[tokio::test]
async fn a_replica_keeps_its_seat_while_it_catches_up_for_longer_than_a_lease() {
    let (cluster, flags) = (Cluster::new(), ["--poll-interval", "1h"]);
    (0..80)
        .for_each(|index| cluster.site.local_producer(&format!("other-{index}"), &state(0, true)));
    let (killed, survivor) = (cluster.start(0, &flags).await, cluster.start(1, &flags).await);
    cluster.wait_for_owners(2).await;
    let released = "SELECT count(*) FROM producers";
    eventually("all are released", async || cluster.postgres.query(released).trim() == "81").await;

    // As if it had missed a commit to each, every one of which takes it six round trips.
    cluster.postgres.query("UPDATE producers SET head = head + 1");
    cluster.relays[1].set(crate::support::Fault::Delay(Duration::from_millis(20)));
    killed.crash().await;
    cluster.site.apply("network", &state(1, false));
    survivor.cli("platform", &["refresh", "network"]).success();
    cluster.wait_for_mirrors(json!({"step": "1", "token": SECRET})).await;
    assert!(!survivor.stop().await.contains("out of touch"));
}
