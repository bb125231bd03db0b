//! What the consumer routes answer, and to whom.

use reqwest::Method;
use serde_json::json;

use crate::support::{Answer, Site, State};

#[tokio::test]
async fn a_view_holds_granted_outputs_and_names_the_withheld() {
    let site = Site::with_network();
    let server = site.serve().await;

    let answer = server.client("payments").get("/v1/producers/network/outputs").await;

    let view = answer.ok();
    view["published_at"].as_str().unwrap().parse::<jiff::Timestamp>().unwrap();
    let expected = json!({
        "producer": "network",
        "release": 1,
        "published_at": view["published_at"],
        "values": {"vpc_id": "vpc-1", "private_subnets": ["a", "b"]},
        "types": {"vpc_id": "string", "private_subnets": ["tuple", ["string", "string"]]},
        "withheld": {"private_key": "sensitive"},
    });
    assert_eq!(view, expected);
    assert_eq!(answer.header("outcrop-freshness"), "current");
}

#[tokio::test]
async fn one_output_is_served_refused_or_missing() {
    let site = Site::with_network();
    let server = site.serve().await;
    let payments = server.client("payments");
    let output = async |name| payments.get(&format!("/v1/producers/network/outputs/{name}")).await;

    assert_eq!(output("vpc_id").await.ok(), json!({"value": "vpc-1", "type": "string"}));
    output("private_key").await.assert_problem(403, "withheld");
    output("private_nothing").await.assert_problem(404, "no_such_output");
    output("internal").await.assert_problem(403, "forbidden");
    output("unheard_of").await.assert_problem(403, "forbidden");
    output("VPC_ID").await.assert_problem(403, "forbidden");
}

#[tokio::test]
async fn only_a_grant_reveals_whether_a_producer_exists() {
    let site = Site::with_network();
    site.local_producer("billing", &State::of(json!({"id": 1})));
    site.declare_local("app-new", json!({}));
    site.consumer("platform", json!({"reads": {"app-*": ["*"]}}));
    let server = site.serve().await;
    let platform = server.client("platform");

    platform.outputs("billing").await.assert_problem(403, "forbidden");
    platform.outputs("unheard-of").await.assert_problem(403, "forbidden");
    platform.outputs("app-unheard-of").await.assert_problem(404, "no_such_producer");
    platform.outputs("app-new").await.assert_problem(404, "no_state");
}

#[tokio::test]
async fn the_list_of_producers_follows_the_grants() {
    let site = Site::with_network();
    site.declare_local("network", json!({"owner": "platform-network"}));
    site.local_producer("billing", &State::of(json!({"id": 1})));
    let server = site.serve().await;
    let payments = server.client("payments");
    let view = payments.outputs("network").await.ok();

    let expected = json!({"producers": [{
        "name": "network", "owner": "platform-network",
        "release": 1, "published_at": view["published_at"],
    }]});
    assert_eq!(payments.get("/v1/producers").await.ok(), expected);
}

#[tokio::test]
async fn the_state_route_serves_the_view_as_a_state() {
    let site = Site::with_network();
    let state = Site::network("vpc-1").resource("aws_vpc", json!({"cidr_block": "10.0.0.0/16"}));
    site.apply("network", &state);
    let server = site.serve().await;

    let request = server.anonymous().request(Method::GET, "/v1/producers/network/state");
    let token = site.issuer.token("payments");
    let state = Answer::to(request.basic_auth("anyone", Some(token))).await.ok();

    assert_eq!(state["version"], 4);
    assert_eq!(state["resources"], json!([]));
    let outputs = json!({
        "vpc_id": {"value": "vpc-1", "type": "string"},
        "private_subnets": {"value": ["a", "b"], "type": ["tuple", ["string", "string"]]},
    });
    assert_eq!(state["outputs"], outputs);
}

#[tokio::test]
async fn the_state_route_refuses_a_view_with_a_gap_or_with_nothing() {
    let site = Site::with_network();
    site.consumer("literal", json!({"reads": {"network": ["vpc_id", "private_key"]}}));
    site.consumer("early", json!({"reads": {"network": ["future_*"]}}));
    let server = site.serve().await;
    let path = "/v1/producers/network/state";

    server.client("literal").get(path).await.assert_problem(409, "incomplete_view");
    server.client("early").get(path).await.assert_problem(404, "empty_view");
}

#[tokio::test]
async fn withhold_beats_every_grant() {
    let site = Site::new();
    site.apply("app", &State::of(json!({"url": "https://app.test", "debug_dump": "noise"})));
    site.declare_local("app", json!({"withhold": ["debug_*"]}));
    site.consumer("everyone", json!({"reads": {"*": ["*"]}}));
    let server = site.serve().await;
    let everyone = server.client("everyone");

    let view = everyone.outputs("app").await.ok();

    assert_eq!(view["values"], json!({"url": "https://app.test"}));
    assert_eq!(view["withheld"], json!({"debug_dump": "policy"}));
    everyone.get("/v1/producers/app/outputs/debug_dump").await.assert_problem(403, "withheld");
}

#[tokio::test]
async fn a_token_of_two_consumers_has_the_union_of_their_pairs() {
    let site = Site::new();
    for (name, output) in [("a", "x"), ("b", "y")] {
        site.local_producer(name, &State::of(json!({"x": 1, "y": 2})));
        let entry = json!({"identities": Site::identities("both"), "reads": {name: [output]}});
        site.declare("consumers", &format!("reads-{name}"), entry);
    }
    let server = site.serve().await;
    let both = server.client("both");

    assert_eq!(both.outputs("a").await.ok()["values"], json!({"x": 1}));
    assert_eq!(both.outputs("b").await.ok()["values"], json!({"y": 2}));
    let consumers = json!([
        {"name": "reads-a", "reads": {"a": ["x"]}},
        {"name": "reads-b", "reads": {"b": ["y"]}},
    ]);
    let expected = json!({
        "issuer": "ci", "subject": "both", "consumers": consumers, "operators": [], "remit": null,
    });
    assert_eq!(both.get("/v1/whoami").await.ok(), expected);
}

#[tokio::test]
async fn an_etag_holds_until_the_answer_changes() {
    let site = Site::with_network();
    let server = site.serve().await;
    let payments = server.client("payments");

    for (round, route) in ["outputs", "outputs/vpc_id", "state"].into_iter().enumerate() {
        let path = format!("/v1/producers/network/{route}?max_age=0");
        let etag = payments.get(&path).await.header("etag").to_owned();
        let conditional = || payments.request(Method::GET, &path).header("if-none-match", &etag);

        let unchanged = Answer::to(conditional()).await;
        assert_eq!((unchanged.status, unchanged.body.as_str()), (304, ""), "{route}");
        assert_eq!(unchanged.header("etag"), etag);

        site.apply("network", &Site::network(&format!("vpc-round-{round}")));
        let changed = Answer::to(conditional()).await;
        assert_eq!(changed.status, 200, "{route}");
        assert_ne!(changed.header("etag"), etag);
    }
}

#[tokio::test]
async fn consumers_with_different_views_get_different_etags() {
    let site = Site::with_network();
    site.consumer("narrow", json!({"reads": {"network": ["vpc_id"]}}));
    let server = site.serve().await;

    let wide = server.client("payments").outputs("network").await;
    let narrow = server.client("narrow").outputs("network").await;

    assert_ne!(wide.header("etag"), narrow.header("etag"));
}

#[tokio::test]
async fn wrong_calls_get_problem_documents() {
    let site = Site::with_network();
    let server = site.serve().await;
    let payments = server.client("payments");

    for query in ["release=latest", "release=-1", "max_age=soon", "stale=perhaps"] {
        let answer = payments.get(&format!("/v1/producers/network/outputs?{query}")).await;
        answer.assert_problem(400, "bad_request");
    }
    payments.get("/v1/nothing").await.assert_problem(404, "not_found");
    // An http backend pointed here by mistake must not believe that it saved its state.
    payments.post("/v1/producers/network/state").await.assert_problem(405, "method_not_allowed");
}
