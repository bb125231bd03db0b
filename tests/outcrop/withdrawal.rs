//! Outputs that turn out to be secret after they were released.

use serde_json::json;

use crate::support::{Estate, Server, Site, State, eventually};

const SECRET: &str = "CANARY-was-shared";

fn with_token(vpc_id: &str, token: &str) -> State {
    State::of(json!({"vpc_id": vpc_id, "token": format!("{SECRET}-{token}")}))
}

fn flagged(vpc_id: &str) -> State {
    State::of(json!({"vpc_id": vpc_id})).sensitive("token", SECRET)
}

/// Three releases with three values of `token`, all read and mirrored.
async fn share_three_values<'site>(Estate { site, ssm, receiver }: &'site Estate) -> Server<'site> {
    site.apply("network", &with_token("vpc-1", "1"));
    let server = site.serve().await;
    for value in ["1", "2", "3"] {
        site.apply("network", &with_token("vpc-1", value));
        server.client("payments").outputs("network").await.ok();
        ssm.wait_for_values(
            Estate::MIRRORED,
            json!({"vpc_id": "vpc-1", "token": format!("{SECRET}-{value}")}),
        )
        .await;
    }
    receiver.events_until(3).await;
    assert!(site.database_holds(SECRET));
    server
}

async fn assert_erased(Estate { site, ssm, .. }: &Estate, server: &Server<'_>, reason: &str) {
    ssm.wait_for_values(Estate::MIRRORED, json!({"vpc_id": "vpc-1"})).await;
    for release in 1..=3 {
        let read = async |route| {
            let path = format!("/v1/producers/network/{route}?release={release}&stale=allow");
            server.client("payments").get(&path).await
        };
        let view = read("outputs").await.ok();
        assert_eq!(
            (&view["values"], &view["withheld"]),
            (&json!({"vpc_id": "vpc-1"}), &json!({"token": reason}))
        );
        read("outputs/token").await.assert_problem(403, "withheld");
        assert!(!read("state").await.body.contains(SECRET));
        let diff =
            server.cli("platform", &["diff", "network", "0", &release.to_string(), "--json"]);
        assert!(!diff.success().contains(SECRET));
    }
    eventually("the database's files are clean", async || !site.database_holds(SECRET)).await;
}

#[tokio::test]
pub async fn a_flagged_output_is_erased_everywhere_and_fires_nothing() {
    let estate = Estate::granting(&["*"]);
    let server = share_three_values(&estate).await;
    let fired = estate.receiver.requests().len();
    estate.site.apply("network", &flagged("vpc-1"));

    let status = server.client("platform").status_of("network").await;
    assert!(!estate.site.database_holds(SECRET), "erased before the check ends");
    assert_erased(&estate, &server, "sensitive").await;
    assert_eq!(status["withdrawals"][0]["read_by"], json!(["payments"]));
    assert_eq!(status["withdrawals"][0]["mirrored_to"], json!(["payments"]));

    let report = server.cli("platform", &["status", "--check"]).failure();
    assert!(report.contains("`token` was withdrawn (sensitive); read by payments"), "{report}");
    server.cli("platform", &["acknowledge", "network", "token"]).success();
    server
        .cli("platform", &["acknowledge", "network", "vpc_id"])
        .assert_error("no_such_withdrawal");
    assert!(!server.cli("platform", &["status"]).success().contains("withdrawn"));

    estate.site.apply("network", &flagged("vpc-2"));
    let events = estate.receiver.events_until(5).await;
    assert_eq!(events.len(), fired + 1);
    assert_eq!(
        (&events[fired]["changed"], &events[fired]["removed"]),
        (&json!(["vpc_id"]), &json!([]))
    );
    assert!(!server.stop().await.contains(SECRET));
}

#[tokio::test]
async fn withhold_erases_an_output_that_only_earlier_releases_have() {
    let estate = Estate::granting(&["*"]);
    let server = share_three_values(&estate).await;
    estate.site.apply("network", &State::of(json!({"vpc_id": "vpc-1"})));
    assert_eq!(server.client("platform").status_of("network").await["withdrawals"], json!([]));
    assert!(estate.site.database_holds(SECRET));

    estate.site.declare_local("network", json!({"withhold": ["token"]}));
    eventually("it is erased", async || !estate.site.database_holds(SECRET)).await;
    assert_erased(&estate, &server, "policy").await;
}

#[tokio::test]
async fn a_withdrawal_waits_for_no_hold() {
    let estate = Estate::granting(&["*"]);
    let server = share_three_values(&estate).await;
    estate.site.lock("network", "OperationTypeApply", 0);
    server.client("payments").outputs("network").await.ok();
    estate.site.apply("network", &flagged("vpc-half-applied"));

    assert_erased(&estate, &server, "sensitive").await;
    assert_eq!(server.client("platform").status_of("network").await["condition"], "applying");
}

#[tokio::test]
pub async fn withhold_withdraws_while_the_source_is_unreadable_and_undoing_it_fires_nothing() {
    let estate = Estate::granting(&["*"]);
    let (site, server) = (&estate.site, share_three_values(&estate).await);
    let (state, fired) = (
        std::fs::read(site.path("states/network.tfstate")).unwrap(),
        estate.receiver.requests().len(),
    );
    site.write_state("network", "{");
    site.declare_local("network", json!({"withhold": ["tok*"]}));
    assert_erased(&estate, &server, "policy").await;

    site.write_state("network", state);
    site.declare_local("network", json!({}));
    let payments = server.client("payments");
    eventually("the output is back", async || {
        payments.outputs("network").await.body.contains(SECRET)
    })
    .await;
    site.apply("network", &with_token("vpc-2", "3"));
    let events = estate.receiver.events_until(5).await;
    assert_eq!((events.len(), &events[fired]["added"]), (fired + 1, &json!([])));
}

#[tokio::test]
async fn an_output_that_comes_back_after_a_crash_is_deleted_first_and_never_overwritten() {
    let estate = Estate::granting(&["*"]);
    let (Estate { site, ssm, .. }, server) = (&estate, share_three_values(&estate).await);
    ssm.refuse_writes(Some("AccessDeniedException"));
    for state in [flagged("vpc-1"), State::of(json!({"vpc_id": "vpc-1", "token": "harmless"}))] {
        site.apply("network", &state);
        server.client("payments").outputs("network").await.ok();
    }
    server.crash().await;

    ssm.refuse_writes(None);
    let _server = site.serve().await;
    ssm.wait_for_values(Estate::MIRRORED, json!({"vpc_id": "vpc-1", "token": "harmless"})).await;
    assert_eq!(ssm.parameter(&format!("{}/token", Estate::MIRRORED)).history, ["harmless"]);
}

#[tokio::test]
async fn a_scrub_that_a_crash_cut_short_is_finished_at_the_next_start() {
    let estate = Estate::granting(&["*"]);
    let (site, server) = (&estate.site, share_three_values(&estate).await);
    // An open reading keeps the old pages alive, as a backup would.
    let options =
        sqlx::sqlite::SqliteConnectOptions::new().filename(site.path("outcrop.db")).read_only(true);
    let mut backup = sqlx::ConnectOptions::connect(&options).await.unwrap();
    sqlx::raw_sql("BEGIN; SELECT count(*) FROM releases").execute(&mut backup).await.unwrap();
    site.apply("network", &flagged("vpc-1"));
    estate.ssm.wait_for_values(Estate::MIRRORED, json!({"vpc_id": "vpc-1"})).await;
    server.crash().await;
    sqlx::Connection::close(backup).await.unwrap();
    assert!(site.database_holds(SECRET));

    assert_erased(&estate, &site.serve().await, "sensitive").await;
}

#[tokio::test]
async fn a_state_refuses_to_hide_an_output_that_is_granted_by_name() {
    let site = Site::with_network();
    site.apply("network", &flagged("vpc-1"));
    site.consumer("by-name", json!({"reads": {"network": ["vpc_id", "token"]}}));
    site.consumer("by-pattern", json!({"reads": {"network": ["*"]}}));
    site.consumer("only-that", json!({"reads": {"network": ["tok*"]}}));
    let server = site.serve().await;
    let state = async |consumer| server.client(consumer).get("/v1/producers/network/state").await;

    state("by-name").await.assert_problem(409, "incomplete_view");
    assert_eq!(
        state("by-pattern").await.ok()["outputs"],
        json!({"vpc_id": {"value": "vpc-1", "type": "string"}})
    );
    state("only-that").await.assert_problem(404, "empty_view");
}

#[tokio::test]
async fn a_producer_that_left_the_policy_is_reported_until_it_is_forgotten() {
    let site = Site::with_network();
    site.local_producer("old", &State::of(json!({"url": "kept-under-the-old-name"})));
    site.operator("platform");
    let server = site.serve().await;
    let platform = server.client("platform");
    platform.status_of("old").await;
    server.cli("platform", &["forget", "old"]).assert_error("not_departed");

    std::fs::remove_file(site.path("policies/producers-old.yaml")).unwrap();
    eventually("the producer has left", async || {
        platform.get("/v1/admin/status").await.ok()["departed_producers"] == json!(["old"])
    })
    .await;
    assert!(server.cli("platform", &["status", "--check"]).failure().contains("forget old"));
    assert!(site.database_holds("kept-under-the-old-name"));
    server.cli("platform", &["forget", "old"]).success();
    assert!(!site.database_holds("kept-under-the-old-name"));
    server.cli("platform", &["status", "--check"]).success();
}

#[tokio::test]
async fn a_stricter_leak_guard_withdraws_while_the_source_is_unreadable() {
    const PASSWORD: &str = "k8Xq2vLm9ZpR4tWc";
    let site = Site::new();
    let state = State::of(json!({"url": format!("postgres://app:{PASSWORD}@db"), "port": 5432}));
    site.apply("db", &state.resource("random_password", json!({"result": PASSWORD})));
    site.declare_local("db", json!({"leak_guard": "report"}));
    site.consumer("payments", json!({"reads": {"db": ["*"]}}));
    let server = site.serve().await;
    let payments = server.client("payments");
    assert!(payments.outputs("db").await.body.contains(PASSWORD));

    site.write_state("db", "{");
    site.declare_local("db", json!({}));
    eventually("the value is erased", async || !site.database_holds(PASSWORD)).await;
    let view = payments.get("/v1/producers/db/outputs?stale=allow").await.ok();
    assert_eq!(view["withheld"], json!({"url": "suspected_secret"}));
}
