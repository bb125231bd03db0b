//! Producers that are meant to be destroyed.

use std::fs;

use serde_json::json;

use crate::support::{Receiver, Reply, Server, Site, SsmServer, Stack, State, eventually};

fn previews(site: &Site, path: &str) {
    let source = json!({"local": {"path": path}});
    let entry =
        json!({"source": source, "ephemeral": true, "identities": Site::identities("ci-{number}")});
    site.declare("producers", "pr-{number}", entry);
    site.operator("platform");
}

fn is_stored(site: &Site, text: &str) -> bool {
    match &site.postgres {
        Some(postgres) => postgres.client("pg_dump", &[]).contains(text),
        None => site.database_files().iter().any(|file| {
            String::from_utf8_lossy(&fs::read(file).unwrap_or_default()).contains(text)
        }),
    }
}

async fn wait_for_no_producers(server: &Server<'_>) {
    eventually("no producer is left", async || {
        let status = server.client("platform").get("/v1/admin/status").await.ok();
        status["producers"] == json!([]) && status["departed_producers"] == json!([])
    })
    .await;
}

#[tokio::test]
async fn two_hundred_come_and_go_and_leave_nothing_behind() {
    let (site, ssm, alerts) = (Site::new(), SsmServer::start(), Receiver::start());
    previews(&site, "../states/{number}.tfstate");
    site.declare("alerts", "platform", alerts.trigger());
    site.consumer(
        "app",
        json!({"reads": {"pr-*": ["url"]}, "mirrors": [ssm.mirror("/app", json!({}))]}),
    );
    for number in 0..200 {
        site.apply(
            &number.to_string(),
            &State::of(json!({"url": format!("preview-value-{number}")})),
        );
    }
    let server = site.serve().await;
    let parameters = || ssm.values("/app").as_object().unwrap().len();
    eventually("all are mirrored", async || parameters() == 200).await;
    assert_eq!(server.client("app").outputs("pr-7").await.ok()["values"]["url"], "preview-value-7");

    // Half are destroyed first, and the rest have their states deleted at once.
    (0..100).for_each(|number| site.apply(&number.to_string(), &State::default()));
    eventually("those are no longer mirrored", async || parameters() == 100).await;
    for number in 0..200 {
        fs::remove_file(site.path(&format!("states/{number}.tfstate"))).unwrap();
    }
    wait_for_no_producers(&server).await;
    eventually("nothing is left", async || {
        parameters() == 0 && !is_stored(&site, "preview-value-")
    })
    .await;

    server.client("app").outputs("pr-7").await.assert_problem(404, "no_state");
    server.cli("platform", &["status", "--check"]).success();
    assert_eq!(
        server.client("platform").get("/v1/admin/events?kind=hold").await.ok()["events"],
        json!([])
    );
    assert_eq!(alerts.requests().len(), 0);
}

#[tokio::test]
pub async fn a_destroyed_one_is_no_state_and_its_next_life_has_none_of_its_values() {
    let (site, receiver) = (Site::new(), Receiver::start());
    previews(&site, "../states/{number}.tfstate");
    site.consumer("app", json!({"reads": {"pr-1": ["url"]}, "triggers": [receiver.trigger()]}));
    let life = |lineage: &str| {
        let state = State::of(json!({"url": format!("value-of-{lineage}")})).render();
        site.write_state("1", state.replace("7d1f0c52-test", lineage));
    };
    life("first");
    let server = site.serve().await;
    let read = async |query: &str| {
        server.client("app").get(&format!("/v1/producers/pr-1/state{query}")).await
    };
    read("").await.ok();

    // A trigger that is behind keeps the old release stored, but nobody is given it.
    receiver.answer([Reply::status(500)]);
    life("second");
    assert_eq!(read("").await.ok()["outputs"]["url"]["value"], "value-of-second");
    read("?release=1").await.assert_problem(404, "no_such_release");
    fs::remove_file(site.path("states/1.tfstate")).unwrap();
    for query in ["", "?stale=allow", "?release=1", "?release=2", "?release=3"] {
        read(query).await.assert_problem(404, "no_state");
    }
    assert!(is_stored(&site, "value-of-first"));

    receiver.answer([Reply::status(204)]);
    server.cli("platform", &["triggers", "resume", "app/webhook"]).success();
    assert_eq!(receiver.events_until(3).await.pop().unwrap()["removed"], json!(["url"]));
    wait_for_no_producers(&server).await;
    eventually("no value is stored", async || !is_stored(&site, "value-of-")).await;
    assert!(server.cli("ci-1", &["refresh", "pr-1", "--wait"]).success().contains("has no state"));
    server.cli("ci-2", &["refresh", "pr-1"]).assert_error("forbidden");

    let before = receiver.requests().len();
    life("third");
    assert_eq!(read("").await.ok()["outputs"]["url"]["value"], "value-of-third");
    assert_eq!(
        receiver.wait_for(before + 1).await.pop().unwrap().json()["data"]["added"],
        json!(["url"])
    );
}

#[tokio::test]
async fn a_real_destroy_holds_nothing_and_one_that_leaves_the_policy_is_forgotten() {
    let (site, stack) = (Site::new(), Stack::empty("terraform"));
    stack.write("main.tf", "resource \"terraform_data\" \"a\" { input = \"from-terraform\" }\noutput \"url\" { value = terraform_data.a.output }\n");
    let stack = stack.init();
    stack.apply(&[]);
    let source = json!({"local": {"path": stack.path("terraform.tfstate")}});
    site.declare(
        "producers",
        "real",
        json!({"source": source, "ephemeral": true, "holds": ["breaking", "emptied"]}),
    );
    site.declare(
        "producers",
        "lis{rest}",
        json!({"source": {"local": {"path": "../states/other-{rest}.tfstate"}}}),
    );
    site.apply("listed", &State::of(json!({"url": "of-the-listed-one"})));
    site.declare_local("listed", json!({"ephemeral": true}));
    site.consumer("app", json!({"reads": {"*": ["url"]}}));
    site.operator("platform");
    let server = site.serve().await;
    for producer in ["real", "listed"] {
        server.client("app").outputs(producer).await.ok();
    }

    stack.run(&["destroy", "-auto-approve"]).success();
    server.cli("platform", &["refresh", "real", "--fail-on-breaking"]).success();
    server.client("app").outputs("real").await.assert_problem(404, "no_state");
    fs::remove_file(site.path("policies/producers-listed.yaml")).unwrap();
    eventually("neither is stored", async || {
        !is_stored(&site, "from-terraform") && !is_stored(&site, "of-the-listed-one")
    })
    .await;
    server.cli("platform", &["status", "--check"]).success();
}

#[tokio::test]
async fn a_withdrawn_secret_is_reported_until_it_is_acknowledged() {
    let site = Site::new();
    previews(&site, "../states/pr-{number}.tfstate");
    site.consumer("app", json!({"reads": {"pr-*": ["*"]}}));
    let state = || State::of(json!({"url": "of-the-preview"}));
    site.apply("pr-7", &state().output("key", "k"));
    let server = site.serve().await;
    server.client("app").outputs("pr-7").await.ok();
    site.apply("pr-7", &state().sensitive("key", "k"));
    server.client("app").outputs("pr-7").await.ok();

    fs::remove_file(site.path("states/pr-7.tfstate")).unwrap();
    server.client("app").get("/v1/producers/pr-7/state").await.assert_problem(404, "no_state");
    eventually("its values are erased", async || !is_stored(&site, "of-the-preview")).await;
    // This lists the states anew.
    server.client("app").outputs("pr-8").await.assert_problem(404, "no_state");
    assert!(server.cli("platform", &["status"]).success().contains("read by app"));
    server.cli("platform", &["acknowledge", "pr-7", "key"]).success();
    wait_for_no_producers(&server).await;
}
