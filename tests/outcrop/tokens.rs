//! Every route against every kind of bad token, and how claims are matched.

use aws_lc_rs::hmac;
use reqwest::Method;
use serde_json::json;

use crate::support::{AUDIENCE, Answer, Issuer, Site, base64url, eventually, now};

const REFRESH: &str = "/v1/producers/{producer}/refresh";
const IMPACT: &str = "/v1/producers/{producer}/impact";
const EXPLAIN: &str = "/v1/explain";
const BY_LOCATION: &str = "/v1/states/{backend}";
const END_SESSION: &str = "/v1/sessions/end";
const REFUSALS: &str = "/v1/refusals";
const WHOAMI: &str = "/v1/whoami";

/// Each route that needs a token, and a subject that may call it.
const ROUTES: &[(Method, &str, &str)] = &[
    (Method::GET, "/v1/producers", "payments"),
    (Method::GET, "/v1/producers/{producer}/outputs", "payments"),
    (Method::GET, "/v1/producers/{producer}/outputs/{name}", "payments"),
    (Method::GET, "/v1/producers/{producer}/state", "payments"),
    (Method::GET, "/v1/producers/{producer}/releases", "payments"),
    (Method::POST, REFRESH, "platform"),
    (Method::POST, IMPACT, "platform"),
    (Method::GET, "/v1/producers/{producer}/rollout", "platform"),
    (Method::GET, "/v1/producers/{producer}/guard", "platform"),
    (Method::POST, "/v1/producers/{producer}/previews", "platform"),
    (Method::GET, "/v1/previews/{id}", "platform"),
    (Method::POST, "/v1/previews/{id}/plans", "payments"),
    (Method::GET, "/v1/guard", "payments"),
    (Method::GET, "/v1/upstream", "payments"),
    (Method::POST, "/v1/reports", "payments"),
    (Method::GET, "/v1/catalog", "payments"),
    (Method::GET, BY_LOCATION, "payments"),
    (Method::GET, WHOAMI, "payments"),
    (Method::GET, REFUSALS, "payments"),
    (Method::GET, EXPLAIN, "payments"),
    (Method::POST, "/v1/sessions", "payments"),
    (Method::POST, END_SESSION, "payments"),
    (Method::GET, "/v1/admin/sessions", "platform"),
    (Method::POST, "/v1/admin/sessions/{session}/end", "platform"),
    (Method::GET, "/v1/admin/status", "platform"),
    (Method::POST, "/v1/admin/mirrors/purge", "platform"),
    (Method::GET, "/v1/admin/events", "platform"),
    (Method::GET, "/v1/admin/graph", "platform"),
    (Method::POST, "/v1/admin/producers/{producer}/forget", "platform"),
    (Method::GET, "/v1/admin/triggers", "platform"),
    (Method::POST, "/v1/admin/triggers/test", "platform"),
    (Method::POST, "/v1/admin/triggers/resume", "platform"),
    (Method::GET, "/v1/admin/deliveries", "platform"),
    (Method::GET, "/v1/admin/deliveries/{id}", "platform"),
    (Method::POST, "/v1/admin/deliveries/{id}/replay", "platform"),
    (Method::POST, "/v1/admin/explain", "platform"),
    (Method::GET, "/v1/admin/producers/{producer}/diff", "platform"),
    (Method::POST, "/v1/admin/producers/{producer}/approve", "platform"),
    (Method::POST, "/v1/admin/producers/{producer}/acknowledge", "platform"),
];

fn concrete(site: &Site, route: &str) -> String {
    let state = site.path("states/network.tfstate");
    route
        .replace("{backend}", &format!("local?path={}", state.display()))
        .replace("{producer}", "network")
        .replace("{id}", "msg_0")
        .replace("{session}", "0")
        .replace("{name}", "vpc_id")
        .replace(EXPLAIN, "/v1/explain?producer=network")
}

/// Tokens that would be accepted for this subject but for one flaw.
pub fn flawed_tokens(issuer: &Issuer, subject: &str) -> Vec<(&'static str, String)> {
    let with = |changes| issuer.token_with(subject, changes);
    let claims = base64url(issuer.claims(subject, json!({})).to_string());
    let unsigned = |algorithm| {
        let header = json!({"alg": algorithm, "kid": issuer.key.id});
        format!("{}.{claims}", base64url(header.to_string()))
    };
    let public_key = hmac::Key::new(hmac::HMAC_SHA256, issuer.key.jwk().to_string().as_bytes());
    let tag = base64url(hmac::sign(&public_key, unsigned("HS256").as_bytes()));
    let other = issuer.token("somebody-else");
    let other: Vec<_> = other.split('.').collect();
    vec![
        ("not a JWT", "garbage".to_owned()),
        ("forged", Issuer::new(&issuer.url, &issuer.key.id).token(subject)),
        ("unknown key", Issuer::new(&issuer.url, "unknown").token(subject)),
        ("edited", format!("{}.{claims}.{}", other[0], other[2])),
        ("unsigned", format!("{}.", unsigned("none"))),
        ("symmetric", format!("{}.{tag}", unsigned("HS256"))),
        ("expired", with(json!({"exp": now() - 5}))),
        ("no expiry", with(json!({"exp": null}))),
        ("not yet valid", with(json!({"nbf": now() + 3000}))),
        ("wrong audience", with(json!({"aud": "another-service"}))),
        ("no audience", with(json!({"aud": null}))),
        ("unknown issuer", with(json!({"iss": "https://other.test"}))),
        ("no issuer", with(json!({"iss": null}))),
    ]
}

#[tokio::test]
async fn every_route_refuses_every_bad_token() {
    let site = Site::with_network();
    site.operator("platform");
    site.allow_sessions(json!("1h"));
    let server = site.serve().await;
    let anonymous = server.anonymous();

    for (method, route, subject) in ROUTES {
        let request = || anonymous.request(method.clone(), &concrete(&site, route));
        let bearing = async |token: &str| Answer::to(request().bearer_auth(token)).await;
        let allowed = bearing(&site.issuer.token(subject)).await;
        if route.starts_with("/v1/admin/") || *route == IMPACT {
            // Only an operator gets as far as the missing body, or the producer that is in use.
            let posted = if route.ends_with("/forget") { 409 } else { 400 };
            let found = if method == Method::GET { 200 } else { posted };
            let status =
                if route.contains("{id}") || route.contains("{session}") { 404 } else { found };
            assert_eq!(allowed.status, status, "{route}");
            bearing(&site.issuer.token("payments")).await.assert_problem(403, "forbidden");
            let as_password = request().basic_auth("x", Some(site.issuer.token(subject)));
            Answer::to(as_password).await.assert_problem(401, "missing_token");
        } else if *route == END_SESSION {
            allowed.assert_problem(404, "no_such_session");
        } else if route.starts_with("/v1/previews/") {
            allowed.assert_problem(404, "no_such_preview");
        } else if *route == "/v1/guard" {
            allowed.assert_problem(403, "previews_not_enabled");
        } else if *route == "/v1/reports" || route.ends_with("/previews") {
            allowed.assert_problem(400, "bad_request");
        } else {
            allowed.ok();
        }

        let missing = Answer::to(request()).await;
        missing.assert_problem(401, "missing_token");
        assert!(missing.header("www-authenticate").contains("Bearer"));

        for (flaw, token) in flawed_tokens(&site.issuer, subject) {
            let as_password = Answer::to(request().basic_auth("x", Some(&token))).await;
            assert_eq!(as_password.status, 401, "{flaw} password at {route}");
            let answer = bearing(&token).await;
            assert_eq!(answer.status, 401, "{flaw} token at {route}");
            answer.assert_problem(401, "invalid_token");
        }

        let ungranted = bearing(&site.issuer.token("stranger")).await;
        match *route {
            REFUSALS => assert_eq!(ungranted.status, 200),
            WHOAMI => assert_eq!(ungranted.ok()["consumers"], json!([])),
            END_SESSION => ungranted.assert_problem(404, "no_such_session"),
            EXPLAIN => assert_eq!(ungranted.ok()["refusal"]["code"], "forbidden"),
            _ => ungranted.assert_problem(403, "forbidden"),
        }
    }
}

#[tokio::test]
async fn the_table_of_routes_is_complete() {
    let site = Site::with_network();
    let server = site.serve().await;
    let document = server.anonymous().get("/openapi.json").await.ok();

    let mut documented = Vec::new();
    for (path, operations) in document["paths"].as_object().unwrap() {
        let methods = operations.as_object().unwrap().keys();
        documented.extend(methods.map(|method| (path.as_str(), method.to_uppercase())));
    }
    documented.retain(|(path, _)| path.starts_with("/v1/"));
    let mut tested: Vec<_> =
        ROUTES.iter().map(|(verb, path, _)| (*path, verb.to_string())).collect();
    documented.sort();
    tested.sort();

    assert_eq!(tested, documented);
}

#[tokio::test]
async fn reading_and_refreshing_are_separate_rights() {
    let site = Site::with_network();
    site.operator("platform");
    site.declare_local("billing", json!({"identities": Site::identities("billing-ci")}));
    let server = site.serve().await;
    let refresh = concrete(&site, REFRESH);

    server.client("platform").outputs("network").await.assert_problem(403, "forbidden");
    server.client("billing-ci").outputs("billing").await.assert_problem(403, "forbidden");
    server.client("payments").post(&refresh).await.assert_problem(403, "forbidden");
    server.client("billing-ci").post(&refresh).await.assert_problem(403, "forbidden");

    // Browsers resend Basic credentials by themselves, so those must change nothing.
    let request = server.anonymous().request(Method::POST, &refresh);
    let answer = Answer::to(request.basic_auth("x", Some(site.issuer.token("platform")))).await;
    assert_eq!(answer.status, 401);
}

#[tokio::test]
async fn an_identity_needs_all_of_its_claims() {
    let site = Site::with_network();
    let claims = json!({
        "ref": ["refs/heads/main", "refs/pull/*"],
        "runner_id": "7",
        "groups": "deployers",
        "kubernetes.io": {"namespace": "payments"},
    });
    let identities = json!([{"issuer": "ci", "claims": claims}]);
    let entry = json!({"identities": identities, "reads": {"network": ["*"]}});
    site.declare("consumers", "strict", entry);
    let server = site.serve().await;
    let matching = json!({
        "aud": ["another-service", AUDIENCE],
        "ref": "refs/heads/main",
        "runner_id": 7,
        "groups": ["staff", "deployers"],
        "kubernetes.io": {"namespace": "payments"},
    });

    for (claim, value, status) in [
        ("ref", json!("refs/heads/main"), 200),
        ("ref", json!("refs/pull/12/merge"), 200),
        ("ref", json!("refs/heads/main-2"), 403),
        ("ref", json!("refs/heads/MAIN"), 403),
        ("ref", json!(null), 403),
        ("runner_id", json!(77), 403),
        ("groups", json!(["staff"]), 403),
        ("kubernetes.io", json!({"namespace": "default"}), 403),
    ] {
        let mut claims = matching.clone();
        claims[claim] = value.clone();
        let client = server.anonymous().with_token(&site.issuer.token_with("job", claims));
        assert_eq!(client.outputs("network").await.status, status, "{claim} = {value}");
    }
}

#[tokio::test]
async fn a_verified_token_is_not_remembered_past_its_expiry() {
    let site = Site::with_network();
    let server = site.serve().await;
    let expiry = now() + 5;
    let token = site.issuer.token_with("payments", json!({"exp": expiry}));
    let client = server.anonymous().with_token(&token);
    client.get(WHOAMI).await.ok();

    eventually("the token expires", async || now() > expiry).await;

    client.get(WHOAMI).await.assert_problem(401, "invalid_token");
}

#[tokio::test]
async fn floods_get_429_and_others_are_still_served() {
    let site = Site::with_network();
    site.consumer("billing", json!({"reads": {"network": ["vpc_id"]}}));
    let limits = ["--requests-per-second", "2", "--bad-tokens-per-second", "2"];
    let server = site.serve_with(&limits).await;
    for flooder in [server.client("payments"), server.anonymous().with_token("forged")] {
        let refused = crate::support::eventually_some("the flood is refused", async || {
            let answers = futures::future::join_all((0..8).map(|_| flooder.outputs("network")));
            answers.await.into_iter().find(|answer| answer.status == 429)
        })
        .await;
        refused.assert_problem(429, "rate_limited");
        assert_eq!(refused.header("retry-after"), "1");
        server.client("billing").outputs("network").await.ok();
    }
}
