//! What the store promises on PostgreSQL: any text, bounded waits, room for reads, and its upgrade.

use futures::future::join_all;
use serde_json::json;
use sqlx::{Connection, Executor, PgConnection};

use crate::support::{Postgres, Process, Relay, Site, State, eventually, project_path, run};

const WAITING: &str = "SELECT count(*) FROM pg_stat_activity WHERE wait_event_type = 'Lock'";

/// Holds locks until it is closed.
async fn lock(postgres: &Postgres, statement: &'static str) -> PgConnection {
    let mut session = PgConnection::connect(&postgres.url()).await.unwrap();
    session.execute("BEGIN").await.unwrap();
    session.execute(statement).await.unwrap();
    session
}

async fn wait_for_blocked(postgres: &Postgres, sessions: usize) {
    let blocked = || postgres.query(WAITING).trim().parse::<usize>().unwrap();
    eventually("sessions wait for the lock", async || blocked() >= sessions).await;
}

#[tokio::test]
async fn outputs_with_any_name_are_copied_and_withdrawn_with_their_readers() {
    let (site, postgres, mut rng) = (Site::new(), Postgres::start(), fastrand::Rng::with_seed(1));
    // Random, since PostgreSQL compresses an index entry.
    let mut long = || (0..3000).map(|_| rng.alphanumeric()).collect::<String>();
    let names = ["a\0copied".to_owned(), long(), "a\0new".to_owned(), long()];
    let large = "hunter2 é".repeat(70_000);
    let sharing = |names: &[String]| {
        let state = State::of(json!({"zone": "a"}));
        names.iter().fold(state, |state, name| state.output(name, large.as_str()))
    };
    site.local_producer("network", &sharing(&names[..2]));
    site.consumer("payments", json!({"reads": {"network": ["*"]}}));
    site.operator("platform");
    let server = site.serve().await;
    server.client("payments").outputs("network").await.ok();
    server.stop().await;
    let url = postgres.url();
    run(&mut site.outcrop(&["db", "copy", "--from", "sqlite://outcrop.db", "--to", &url]))
        .success();

    site.apply("network", &sharing(&names));
    let server = site.serve_with(&["--database", &url]).await;
    let (payments, platform) = (server.client("payments"), server.client("platform"));
    payments.outputs("network").await.ok();
    let first = payments.get("/v1/producers/network/outputs?release=1").await.ok();
    assert!(first["values"][&names[1]] == large.as_str());
    let flagged = names.iter().fold(sharing(&[]), |state, name| state.sensitive(name, "x"));
    site.apply("network", &flagged);
    let status = platform.status_of("network").await;
    let withdrawals = status["withdrawals"].as_array().unwrap();
    assert_eq!(withdrawals.len(), 4);
    assert!(withdrawals.iter().all(|one| one["read_by"] == json!(["payments"])));
    let is_dumped = || postgres.client("pg_dump", &[]).contains("hunter2");
    eventually("the values are gone", async || !is_dumped()).await;

    for route in ["events?producer=", "deliveries?consumer=", "deliveries?trigger=", "deliveries/"]
    {
        let answer = platform.get(&format!("/v1/admin/{route}a%00b")).await;
        assert!(answer.status < 500, "{route}: {}", answer.body);
    }
}

#[tokio::test]
async fn queries_end_when_the_host_vanishes_and_work_again_when_it_is_back() {
    let (site, postgres) = (Site::with_network(), Postgres::start());
    site.operator("platform");
    let relay = Relay::to(postgres.port);
    let server = site.serve_with(&["--database", &Postgres::url_at(relay.port)]).await;
    let platform = server.client("platform");
    server.client("payments").outputs("network").await.ok();

    let holder = lock(&postgres, "LOCK TABLE events").await;
    let vanish = async {
        wait_for_blocked(&postgres, 1).await;
        relay.silence(true);
    };
    let (answer, ()) = tokio::join!(platform.get("/v1/admin/events"), vanish);
    assert_eq!(answer.status, 503, "{}", answer.body);

    holder.close().await.unwrap();
    relay.silence(false);
    eventually("it answers", async || platform.get("/v1/admin/events").await.status == 200).await;
}

#[tokio::test]
async fn background_work_leaves_connections_for_reads_and_withdrawals() {
    let (site, postgres) = (Site::with_network(), Postgres::start());
    site.operator("platform");
    let server = site.serve_with(&["--database", &postgres.url()]).await;
    let (payments, platform) = (server.client("payments"), server.client("platform"));
    platform.status_of("network").await;

    let holder = lock(&postgres, "LOCK TABLE delivery_attempts").await;
    let stuck = join_all((0..100).map(|_| platform.get("/v1/admin/deliveries")));
    let meanwhile = async {
        wait_for_blocked(&postgres, 5).await;
        payments.outputs("network").await.ok();
        site.apply("network", &Site::network("vpc-1").sensitive("vpc_id", "vpc-1"));
        assert_eq!(payments.outputs("network").await.ok()["withheld"]["vpc_id"], "sensitive");
        let readers = "SELECT consumer FROM exposures WHERE output = 'vpc_id'";
        assert_eq!(postgres.query(readers).trim(), "payments");
        holder.close().await.unwrap();
    };
    tokio::join!(stuck, meanwhile);
}

#[tokio::test]
async fn an_upgrade_outlives_a_crash_and_a_race_and_stops_an_old_replica() {
    let (site, postgres) = (Site::with_network(), Postgres::start());
    let dump = project_path("tests/databases/0.1.0/postgres.sql").display().to_string();
    postgres.client("psql", &["--no-psqlrc", "--set=ON_ERROR_STOP=1", "--file", &dump]);
    postgres.query("INSERT INTO active_policy VALUES (1, 'of the old replica')");
    let old_read = "SELECT number, outputs FROM releases ORDER BY number";
    let (history, url) = (postgres.query(old_read), postgres.url());
    let flags = ["--database", url.as_str()];

    // The upgrade comes to this table after it has converted the releases.
    let holder = lock(&postgres, "LOCK TABLE exposures").await;
    let dying = Process::spawn(&mut site.serve_command(&flags));
    wait_for_blocked(&postgres, 1).await;
    drop(dying);
    holder.close().await.unwrap();
    assert_eq!(postgres.query(old_read), history);

    for server in join_all((0..3).map(|_| site.serve_with(&flags))).await {
        for release in [1, 2] {
            let path = format!("/v1/producers/network/outputs?release={release}&stale=allow");
            let view = server.client("payments").get(&path).await.ok();
            assert_eq!(view["values"]["vpc_id"], format!("vpc-{release}"));
        }
    }
    let mut old = PgConnection::connect(&url).await.unwrap();
    assert!(old.execute(old_read).await.is_err());
    let fence = "SELECT 1 FROM active_policy WHERE digest = 'of the old replica'";
    assert_eq!(postgres.query(fence).trim(), "");
}
