//! Reading by a state's location.

use serde_json::json;

use crate::support::{Moto, Site, Stack, State, eventually};

fn address(site: &Site, producer: &str) -> String {
    format!(
        "/v1/states/local?path={}",
        site.path(&format!("states/./{producer}.tfstate")).display()
    )
}

#[tokio::test]
async fn a_place_answers_as_its_producer_and_hides_whether_others_exist() {
    let site = Site::with_network();
    site.local_producer("other", &Site::network("vpc-2"));
    let audit = site.path("audit.log");
    let server = site.serve_with(&["--audit-log", audit.to_str().unwrap()]).await;
    let (payments, network) = (server.client("payments"), address(&site, "network"));

    assert_eq!(
        payments.get(&network).await.ok(),
        payments.get("/v1/producers/network/state").await.ok()
    );
    site.apply("network", &Site::network("vpc-new"));
    assert_eq!(payments.get(&network).await.ok()["outputs"]["vpc_id"]["value"], "vpc-new");
    assert_eq!(payments.get(&format!("{network}&release=1")).await.ok()["serial"], 1);
    let lines = std::fs::read_to_string(audit).unwrap();
    let line = lines.lines().find(|line| line.contains("/v1/states/{backend}")).unwrap();
    assert!(line.contains(r#""producer":"network""#), "{line}");

    let mut answers = Vec::new();
    for producer in ["other", "absent"] {
        let (address, refusal) =
            (address(&site, producer), payments.get(&address(&site, producer)).await);
        refusal.assert_problem(403, "forbidden");
        answers
            .push((refusal.body, server.cli("payments", &["explain", &address, "--json"]).stdout));
    }
    assert_eq!(answers[0], answers[1]);
    assert!(
        server
            .cli("payments", &["explain", &network])
            .success()
            .contains("at that place is network")
    );
    for wrong in ["&workspce=prod", "&path=/again", "&stale=yes"] {
        payments.get(&format!("{network}{wrong}")).await.assert_problem(400, "bad_request");
    }
}

#[tokio::test]
async fn with_uses_an_output_that_is_kept_back_fails_the_read() {
    let site = Site::new();
    site.local_producer(
        "db",
        &State::of(json!({"host": "h", "port": 1})).sensitive("password", "p"),
    );
    site.consumer("all", json!({"reads": {"db": ["*"]}}));
    site.consumer("some", json!({"reads": {"db": ["host", "absent"]}}));
    site.consumer("none", json!({"reads": {"db": ["none-*"]}}));
    let server = site.serve().await;
    for route in [address(&site, "db"), "/v1/producers/db/state?max_age=0".into()] {
        for (consumer, uses, status) in [
            ("all", "&uses=host,absent", 200),
            ("all", "&uses=host,password", 409),
            ("all", "&uses=*", 409),
            ("some", "&uses=host,absent", 200),
            ("some", "&uses=port", 403),
            ("some", "&uses=*", 403),
            ("none", "&uses=", 200),
            ("none", "", 404),
        ] {
            let answer = server.client(consumer).get(&format!("{route}{uses}")).await;
            assert_eq!(answer.status, status, "{consumer} {uses}: {}", answer.body);
        }
    }
    let explained =
        server.cli("all", &["explain", &format!("{}&uses=password", address(&site, "db"))]);
    assert!(explained.stdout.contains("incomplete_view"), "{explained:?}");
}

#[tokio::test]
async fn a_discovered_state_is_found_as_soon_as_it_is_written_however_it_is_spelt() {
    let (moto, site) = (Moto::start().await, Site::new());
    let workspaces = json!({"workspace": "{env}", "workspace_key_prefix": "org//site"});
    site.declare("producers", "{stack}-{env}", moto.producer("{stack}.tfstate", workspaces));
    site.consumer("app", json!({"reads": {"vpc-*": ["*"]}}));
    let server = site.serve().await;
    let (app, spelt) =
        (server.client("app"), "/v1/states/s3?bucket=acme-tfstate&key=org/site/prod/vpc.tfstate");
    let composed = "/v1/states/s3?bucket=acme-tfstate&key=vpc.tfstate&workspace=prod&workspace_key_prefix=org%2F%2Fsite";

    app.get(composed).await.assert_problem(404, "no_such_producer");
    app.get(&spelt.replace("vpc", "db")).await.assert_problem(403, "forbidden");
    moto.put("org/site/prod/vpc.tfstate", Site::network("vpc-1").render()).await;
    for address in [composed, spelt] {
        assert_eq!(app.get(address).await.ok()["lineage"], "outcrop-vpc-prod");
    }
    app.get(&spelt.replace("acme-tfstate", "another")).await.assert_problem(403, "forbidden");

    for name in ["vpc-one", "vpc-two"] {
        site.declare("producers", name, moto.producer("org/site/prod/vpc.tfstate", json!({})));
    }
    eventually("it is ambiguous", async || {
        app.get(spelt).await.body.contains("ambiguous_location")
    })
    .await;
}

#[tokio::test]
async fn verify_checks_a_plan_that_read_by_location() {
    let site = Site::with_network();
    let server = site.serve().await;
    let stack = Stack::empty("terraform").env("TF_HTTP_PASSWORD", &site.issuer.token("payments"));
    let config =
        json!({"address": server.url.clone() + &address(&site, "network"), "username": "outcrop"});
    let block =
        json!({"terraform_remote_state": {"network": {"backend": "http", "config": config}}});
    let output = json!({"vpc": {"value": "${data.terraform_remote_state.network.outputs.vpc_id}"}});
    stack.write("main.tf.json", &json!({"data": block, "output": output}).to_string());
    site.write("plan.json", stack.init().plan_json(&[]));

    assert!(
        server.cli("payments", &["verify", "plan.json"]).success().contains("network   unchanged")
    );
    site.apply("network", &Site::network("vpc-new"));
    assert!(
        server.cli("payments", &["verify", "plan.json"]).failure().contains("vpc_id has changed")
    );
}
