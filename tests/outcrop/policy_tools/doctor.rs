//! `outcrop doctor`.

use std::net::TcpListener;

use serde_json::{Value, json};

use super::findings;
use crate::support::{
    Consul, Estate, FakeServer, Finished, OidcProvider, OidcServer, Reply, Site, SsmServer, State,
    run,
};

const SECRET: &str = "canary-Zq81xWv4Kd7pLm39";

fn doctor(site: &Site, flags: &[&str]) -> Finished {
    run(site.outcrop(&["doctor", "--policies", "policies"]).args(flags))
}

#[track_caller]
fn assert_check(report: &Value, name: &str, status: &str, text: &str) {
    let check = report["checks"].as_array().unwrap().iter().find(|check| check["name"] == name);
    let check = check.unwrap_or_else(|| panic!("no {name} in {report:#}"));
    assert!(check["status"] == status && check.to_string().contains(text), "{text}: {check:#}");
}

#[tokio::test]
async fn a_sound_installation_passes_and_nothing_is_written_or_sent() {
    let (Estate { site, ssm, receiver }, oidc) =
        (Estate::granting(&["vpc_id"]), OidcServer::start());
    oidc.rotate("key-1");
    site.declare("issuers", "oidc", json!({"url": oidc.url(), "audience": "outcrop"}));
    let queue = FakeServer::start(|_| Reply::status(500));
    site.declare(
        "events",
        "states",
        json!({"sqs": {"queue_url": queue.url, "endpoints": {"sqs": queue.url}}}),
    );

    let printed = doctor(&site, &[]).success();

    for line in [
        "ok       issuer oidc: signing keys: 1\n",
        "ok       producer network: outputs shared: 3, withheld: 1\n",
        "ok       mirror payments/ssm: entries wanted: 1, up to date: 0; writing was not tried\n",
        "ok       trigger payments/webhook: its secrets are there; nothing was sent\n",
        "untried  queue states",
        "Checks: 6, with problems: 0, with warnings: 0.\n",
    ] {
        assert!(printed.contains(line), "{line}{printed}");
    }
    assert!(!ssm.calls().is_empty() && ssm.writes().is_empty() && site.database_files().is_empty());
    assert!(receiver.requests().is_empty() && queue.requests().is_empty());

    std::fs::remove_file(site.path("policies/events-states.yaml")).unwrap();
    let _server = site.serve().await;
    ssm.wait_for_values(Estate::MIRRORED, json!({"vpc_id": "vpc-1"})).await;
    assert_check(&doctor(&site, &["--json"]).json(), "payments/ssm", "ok", "up to date: 1");
    let elsewhere = findings(doctor(&site, &["--json", "--installation", "other"]));
    assert_check(&elsewhere, "payments/ssm", "problem", "check --installation");
}

#[tokio::test]
async fn every_fault_is_found_in_one_run_and_no_value_is_printed() {
    let (site, down, ssm, closed) =
        (Site::with_network(), OidcServer::start(), SsmServer::start(), SsmServer::start());
    site.declare("issuers", "down", json!({"url": down.url(), "audience": "a"}));
    site.write("none.json", r#"{"keys": []}"#);
    site.declare(
        "issuers",
        "keyless",
        json!({"url": "k", "audience": "a", "jwks_file": "../none.json"}),
    );
    site.declare_local("absent", json!({}));
    site.declare_local("broken", json!({}));
    site.write_state("broken", format!(r#"{{"version": 4, "outputs": {{"a": {SECRET}"#));
    let leaky = State::of(
        json!({"dsn": format!("db://u:{SECRET}@h"), "empty": "", "id": "shareable-value"}),
    );
    site.local_producer("leaky", &leaky.sensitive("password", SECRET));
    site.lock("leaky", "OperationTypeApply", 7);
    site.write("found/a.tfstate", Site::network("vpc-1").render());
    site.write("found/b.tfstate", "{}");
    site.declare(
        "producers",
        "app-{n}",
        json!({"source": {"local": {"path": "../found/{n}.tfstate"}}}),
    );
    site.declare(
        "producers",
        "lost-{n}",
        json!({"source": {"local": {"path": "../found/{n}.json"}}}),
    );
    site.consumer("typos", json!({"reads": {"network": ["vpc_idd", "private_key"], "app-c": "a"}}));
    ssm.set("/taken/leaky/id", "foreign-value");
    site.consumer(
        "taken",
        json!({"reads": {"leaky": "*"}, "mirrors": ssm.mirror("/taken", json!({}))}),
    );
    closed.refuse_listings(Some("AccessDeniedException"));
    let hook = json!({"webhook": {"url": down.url(), "secret": {"env": "UNSET"}}});
    site.consumer(
        "closed",
        json!({"mirrors": closed.mirror("/closed", json!({})), "triggers": hook}),
    );

    let report = findings(doctor(&site, &["--json"]));

    for (name, status, text) in [
        ("ci", "ok", "signing keys: 1"),
        ("down", "problem", "HTTP 503"),
        ("keyless", "problem", "no public key"),
        ("absent", "problem", "there is no state at"),
        ("broken", "problem", "malformed at line 1"),
        ("leaky", "warning", "`dsn` looks like a secret"),
        ("leaky", "warning", "force-unlock"),
        ("app-{n}", "ok", "states: 2"),
        ("app-a", "ok", "outputs shared: 3"),
        ("app-b", "problem", "not a Terraform state"),
        ("lost-{n}", "warning", "nothing matches"),
        ("names", "problem", "`typos` is granted `app-c`"),
        ("network", "problem", "`vpc_idd`, which the state does not have"),
        ("network", "problem", "`private_key`, which is sensitive"),
        ("taken/ssm", "problem", "/taken/leaky/id is there already"),
        ("taken/ssm", "problem", "/taken/leaky/empty: SSM cannot store the empty string"),
        ("closed/ssm", "problem", "ssm:GetParametersByPath: AccessDeniedException"),
        ("closed/webhook", "problem", "the variable UNSET is not set"),
    ] {
        assert_check(&report, name, status, text);
    }
    let printed = doctor(&site, &[]).failure() + &report.to_string();
    assert!(printed.contains("PROBLEM  producer absent\n"), "{printed}");
    for value in [SECRET, "shareable-value", "foreign-value", "flagged-as-sensitive"] {
        assert!(!printed.contains(value), "{printed}");
    }
}

#[tokio::test]
async fn a_consul_mirror_is_tried_with_a_token_that_cannot_write() {
    let (site, consul) = (Site::with_network(), Consul::start().await);
    site.write("token", consul.token("read", "app").await);
    let mirror =
        json!({"consul": {"address": consul.url, "prefix": "app", "token": {"file": "../token"}}});
    site.consumer("app", json!({"reads": {"network": "vpc_id"}, "mirrors": mirror}));
    assert_check(&doctor(&site, &["--json"]).json(), "app/consul", "ok", "entries wanted: 1");

    consul.set("app/network/vpc_id", "by hand").await;
    assert_check(&findings(doctor(&site, &["--json"])), "app/consul", "problem", "`adopt: true`");
    site.write("token", "unknown");
    assert_check(&findings(doctor(&site, &["--json"])), "app/consul", "problem", "403");
}

#[tokio::test]
async fn the_consoles_client_secret_and_provider_are_tried() {
    let site = Site::with_network();
    let server = site.serve().await;
    let provider = OidcProvider::start(&site, &server).await;
    assert_check(&doctor(&site, &["--json"]).json(), "sign-in", "ok", "the provider answers");

    site.write("client-secret", "\n");
    assert_check(&findings(doctor(&site, &["--json"])), "sign-in", "problem", "is empty");
    drop(provider);
    let report = findings(doctor(&site, &["--json"]));
    for text in ["`client_secret`", "openid-configuration"] {
        assert_check(&report, "sign-in", "problem", text);
    }
}

#[test]
fn a_silent_source_shows_progress_and_is_given_up() {
    let (site, silent) = (Site::with_network(), TcpListener::bind("127.0.0.1:0").unwrap());
    let address = format!("http://{}/state", silent.local_addr().unwrap());
    site.declare("producers", "silent", json!({"source": {"http": {"address": address}}}));

    let finished = doctor(&site, &["--json", "--timeout", "5s"]);

    assert!(finished.stderr.contains("still trying; checks done: "), "{finished:?}");
    assert_check(&findings(finished), "silent", "problem", "raise --timeout");
}

#[test]
fn write_tries_each_permission_and_leaves_nothing() {
    let Estate { site, ssm, .. } = Estate::granting(&["vpc_id"]);
    assert_check(
        &doctor(&site, &["--write", "--json"]).json(),
        "payments/ssm",
        "ok",
        "created, overwrote and deleted",
    );
    let operations = Vec::from_iter(ssm.writes().into_iter().map(|call| call.operation));
    assert_eq!(
        operations,
        ["PutParameter", "PutParameter", "AddTagsToResource", "DeleteParameter"]
    );
    assert_eq!(ssm.values(""), json!({}));

    for (error, advice) in
        [("AccessDeniedException", "PutParameter"), ("ParameterLimitExceeded", "`tier: advanced`")]
    {
        ssm.refuse_writes(Some(error));
        assert_check(
            &findings(doctor(&site, &["--write", "--json"])),
            "payments/ssm",
            "problem",
            advice,
        );
    }
}
