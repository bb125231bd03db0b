//! The tests that exercise the store, run again on PostgreSQL, and moving from one database to
//! the other.

use serde_json::json;

use crate::support::{Estate, Postgres, Reply, Site, run};

macro_rules! on_postgres {
    ($($module:ident :: $test:ident,)*) => {$(
        #[test]
        fn $test() {
            Site::on_postgres(crate::$module::$test);
        }
    )*};
}

on_postgres! {
    alerts::an_alert_outlives_a_dead_endpoint_and_a_crash,
    alerts::failing_mirrors_and_triggers_are_alerted_once_and_so_is_their_recovery,
    deliveries::a_trigger_that_fires_too_often_is_paused_until_it_is_resumed,
    deliveries::an_attempt_cut_short_is_on_record_and_ends_with_its_trigger,
    deliveries::attempts_are_recorded_until_they_expire_and_a_replay_is_a_new_message,
    discovery::a_name_stays_with_its_first_state_until_that_is_approved_as_gone,
    ephemeral::a_destroyed_one_is_no_state_and_its_next_life_has_none_of_its_values,
    holds::an_approval_releases_only_the_state_that_it_names_even_after_a_restart,
    mirror_purge::a_dry_run_lists_what_the_purge_then_deletes_even_after_a_restart,
    model::nothing_denied_erased_half_applied_or_older_is_ever_served,
    operators::events_are_kept_filtered_paged_and_forgotten,
    operators::status_follows_a_release_to_mirrors_triggers_and_readers_across_a_restart,
    operators::status_reports_a_rejected_policy_and_a_mirror_that_left,
    releases::a_crash_loses_no_release_and_repeats_none,
    releases::history_names_granted_changes_and_pages,
    retention::old_releases_go_and_history_goes_on_from_the_current_one,
    teams::alerts_go_to_the_team_whose_producer_it_is,
    webhooks::a_pending_delivery_survives_a_crash_with_its_id,
    withdrawal::a_flagged_output_is_erased_everywhere_and_fires_nothing,
    withdrawal::withhold_withdraws_while_the_source_is_unreadable_and_undoing_it_fires_nothing,
}

#[tokio::test]
async fn a_copied_and_restored_installation_goes_on_where_it_stopped() {
    let Estate { site, ssm, receiver } = &Estate::granting(&["vpc_id"]);
    let (postgres, restored) = (Postgres::start(), Postgres::start());
    let copy = ["db", "copy", "--from", "sqlite://outcrop.db", "--to", &postgres.url(), "--json"];
    assert!(run(&mut site.outcrop(&copy)).failure().contains("an existing database"));

    let server = site.serve().await;
    server.client("payments").outputs("network").await.ok();
    receiver.answer([Reply::status(500)]);
    site.apply("network", &Site::network("vpc-2"));
    let pending = receiver.wait_for(1).await.remove(0);
    let history = server.client("payments").get("/v1/producers/network/releases").await.ok();
    assert!(run(&mut site.outcrop(&copy)).failure().contains("another Outcrop process"));
    server.stop().await;

    let rows = run(&mut site.outcrop(&copy)).json()["rows"].take();
    assert_eq!(rows["releases"], 2);
    let tables = "SELECT tablename FROM pg_tables
        WHERE schemaname = 'public' AND tablename <> '_sqlx_migrations'";
    for table in postgres.query(tables).lines() {
        let count = postgres.query(&format!("SELECT count(*) FROM {table}"));
        assert_eq!(rows[table].to_string(), count.trim(), "{table}");
    }
    assert!(run(&mut site.outcrop(&copy)).failure().contains("nothing was copied"));
    let backup = site.path("outcrop.dump").display().to_string();
    postgres.client("pg_dump", &["--format=custom", "--file", &backup]);
    restored.client("pg_restore", &["--single-transaction", &backup]);

    let (attempts, writes) = (receiver.requests().len(), ssm.writes().len());
    receiver.answer([Reply::status(204)]);
    let server = site.serve_with(&["--database", &restored.url()]).await;
    let payments = server.client("payments");
    assert_eq!(payments.get("/v1/producers/network/releases").await.ok(), history);
    let first = payments.get("/v1/producers/network/outputs?release=1").await.ok();
    assert_eq!(first["values"], json!({"vpc_id": "vpc-1"}));
    let retried = receiver.wait_for(attempts + 1).await.remove(attempts);
    assert_eq!(retried.header("webhook-id"), pending.header("webhook-id"));
    assert_eq!(ssm.writes().len(), writes);
}

#[test]
fn a_database_that_cannot_be_used_is_named_without_its_password() {
    let (site, postgres) = (Site::with_network(), Postgres::start());
    let unknown_user = postgres.url().replace("postgres@", "nobody:hunter2@");
    for (url, cause) in
        [(&*unknown_user, "\"nobody\" does not exist"), ("mysql://u:hunter2@db", "postgres://")]
    {
        let printed = run(&mut site.serve_command(&["--database", url])).failure();
        assert!(printed.contains(cause) && !printed.contains("hunter2"), "{printed}");
    }
}
