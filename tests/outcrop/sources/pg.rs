//! PostgreSQL's ways to hide a state, and the lock of a first apply.

use serde_json::json;
use sqlx::{Connection, Executor, PgConnection};

use super::{declare, failure, read, secret, serve, site, state};
use crate::support::{Postgres, StateHost};

/// The backend's table, and the role `outcrop` with the grants that the manual lists.
pub fn with_table() -> Postgres {
    let postgres = Postgres::start();
    postgres.query(
        "CREATE SCHEMA terraform_remote_state;
         CREATE TABLE terraform_remote_state.states (id bigserial PRIMARY KEY, name text UNIQUE, data text);
         CREATE ROLE outcrop LOGIN;
         GRANT USAGE ON SCHEMA terraform_remote_state TO outcrop;
         GRANT SELECT ON terraform_remote_state.states TO outcrop",
    );
    postgres
}

pub fn reader_url(port: u16) -> String {
    Postgres::url_at(port).replace("postgres@", &format!("outcrop:{}@", StateHost::TOKEN))
}

pub async fn write(postgres: &Postgres, workspace: &str, state: &str) {
    let upsert = "INSERT INTO terraform_remote_state.states (name, data) VALUES ($1, $2)
                  ON CONFLICT (name) DO UPDATE SET data = $2";
    let mut connection = PgConnection::connect(&postgres.url()).await.unwrap();
    sqlx::query(upsert).bind(workspace).bind(state).execute(&mut connection).await.unwrap();
}

#[tokio::test]
async fn a_state_that_is_out_of_sight_is_never_taken_for_missing() {
    let (site, postgres) = (site(), with_table());
    write(&postgres, "default", &state("vpc-1")).await;
    postgres.query("ALTER TABLE terraform_remote_state.states ENABLE ROW LEVEL SECURITY");
    let (url, usual) = (reader_url(postgres.port), "terraform_remote_state");
    let (denied, unavailable) = ("source_denied", "source_unavailable");
    let cases = [
        (
            "row-security",
            format!("{url}&sslpassword={}", StateHost::TOKEN),
            usual,
            denied,
            "row-level",
        ),
        ("stranger", url.replace("outcrop:", "stranger:"), usual, denied, "stranger"),
        ("keywords", format!("password='{}", StateHost::TOKEN), usual, denied, "postgres:// URL"),
        ("mistyped", postgres.url(), "mistyped", unavailable, "does not exist"),
        ("tls-by-default", url.replace("?sslmode=disable", ""), usual, unavailable, "TLS"),
    ];
    for (name, url, schema, ..) in &cases {
        declare(
            &site,
            name,
            json!({"pg": {"conn_str": secret(&site, name, url), "schema_name": schema}}),
        );
    }
    let server = serve(&site, &[]).await;

    for (name, _, _, code, cause) in cases {
        let told = failure(&server, name, code).await;
        assert!(told.contains(cause) && !told.contains(StateHost::TOKEN), "{told}");
    }
    assert!(!server.stop().await.contains(StateHost::TOKEN));
}

#[tokio::test]
async fn the_lock_of_a_first_apply_holds_its_own_state_alone() {
    let (site, postgres) = (site(), with_table());
    for workspace in ["older", "default"] {
        let conn_str = secret(&site, "url", &reader_url(postgres.port));
        declare(&site, workspace, json!({"pg": {"conn_str": conn_str, "workspace": workspace}}));
    }
    write(&postgres, "older", &state("vpc-older")).await;
    let mut run = PgConnection::connect(&postgres.url()).await.unwrap();
    run.execute("SELECT pg_advisory_lock(-1)").await.unwrap();
    write(&postgres, "default", &state("vpc-half")).await;
    let server = serve(&site, &[]).await;
    let reader = server.client("reader");

    assert_eq!(read(&reader, "older").await, ["vpc-older", "current"]);
    assert_eq!(
        server.client("platform").status_of("default").await["hold"]["reasons"],
        json!(["applying"])
    );

    write(&postgres, "default", &state("vpc-whole")).await;
    run.execute("SELECT pg_advisory_unlock(-1)").await.unwrap();
    assert_eq!(read(&reader, "default").await, ["vpc-whole", "current"]);
}
