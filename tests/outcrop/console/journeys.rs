//! What operators come to the console for.

use serde_json::json;

use super::{audited, operating};
use crate::support::{Browser, Estate, OidcProvider, Site, State};

#[tokio::test]
async fn an_operator_signs_in_follows_a_change_approves_a_hold_and_replays() {
    let Estate { site, ssm, receiver } = &Estate::granting(&["vpc_id", "private_subnets"]);
    site.consumer("billing", json!({"reads": {"network": ["internal"]}}));
    let server = site.serve().await;
    let (platform, payments) = (server.client("platform"), server.client("payments"));
    let (_provider, browser) = (OidcProvider::start(site, &server).await, Browser::start().await);
    let network = format!("{}/console/producers/network", server.url);
    payments.outputs("network").await.ok();
    ssm.wait_for_values(
        Estate::MIRRORED,
        json!({"vpc_id": "vpc-1", "private_subnets": r#"["a","b"]"#}),
    )
    .await;

    browser.open(&network).await;
    browser.sign_in_at_provider("sre").await;
    assert_eq!(browser.ask::<String>("url", &[]).await, network);
    browser.assert_shows("header", &["sre@example.com"]).await;
    let outputs = [r#"vpc_id string "vpc-1" payments"#, "private_key sensitive nobody"];
    browser.assert_shows("#outputs", &outputs).await;

    let backup = Site::network("vpc-restored").render();
    ssm.refuse_writes(Some("AccessDeniedException"));
    platform.release(site, "network", "vpc-2").await;
    browser.wait_until_shown(&network, "#timeline", "ssm is failing").await;
    browser.wait_until_shown(&network, "#timeline", "webhook is waiting the mirror").await;
    browser.assert_shows("#timeline", &["not read yet had release 1", "billing no change"]).await;
    assert_eq!(
        [browser.text("del").await, browser.text("ins").await],
        [r#""vpc-1""#, r#""vpc-2""#]
    );
    ssm.refuse_writes(None);
    payments.outputs("network").await.ok();
    browser.wait_until_shown(&network, "#timeline", "webhook delivered").await;
    let steps = ["State written", "payments ~vpc_id ssm has it", "webhook delivered"];
    browser.assert_shows("#timeline", &steps).await;
    assert_eq!(browser.ask::<Vec<String>>("text", &["td .step.good time"]).await.len(), 3);

    // From here on by keyboard alone.
    site.write_state("network", backup);
    platform.status_of("network").await;
    browser.follow_by_keyboard("nav >> text=Overview").await;
    browser.assert_shows("#attention", &["held network held for", "the state is older"]).await;
    browser.follow_by_keyboard("#attention a").await;
    browser.assert_shows("#hold", &["Changes for payments", r#""vpc-2" "vpc-restored""#]).await;
    browser.follow_by_keyboard("button:text-is('Approve')").await;
    browser.assert_shows("main", &["The hold is approved.", "network current"]).await;
    assert_eq!(payments.outputs("network").await.ok()["values"]["vpc_id"], "vpc-restored");

    let delivered = platform.deliveries("delivered", 2).await;
    browser.follow_by_keyboard("#outputs a:text-is('payments')").await;
    browser.follow_by_keyboard("tr:has-text('network #2') button").await;
    browser.assert_shows("main", &["Replay delivered", "accepted"]).await;
    assert_eq!(receiver.requests()[2].json()["data"]["replay_of"], delivered[0]["id"]);
    browser.follow_by_keyboard("nav >> text=Events").await;
    browser.assert_shows("tr:has-text('approval'), tr:has-text('replay')", &["people (sre)"]).await;

    browser.follow_by_keyboard("text=Sign out").await;
    browser.open(&network).await;
    browser.assert_shows("h1", &["Sign in"]).await;
    browser.assert_no_incident().await;
    drop(browser);
    let log = server.stop().await;
    for (route, release) in
        [("/console/producers/{producer}/approve", 3), ("/console/deliveries/{id}/replay", 2)]
    {
        let line = &audited(&log, route)[0];
        let told = json!([line["subject"], line["producer"], line["release"], line["result"]]);
        assert_eq!(told, json!(["sre", "network", release, "ok"]));
    }
}

#[test]
fn the_same_works_on_postgres() {
    Site::on_postgres(an_operator_signs_in_follows_a_change_approves_a_hold_and_replays);
}

#[tokio::test]
async fn somebody_who_is_no_operator_signs_in_to_nothing() {
    let site = Site::with_network();
    let server = site.serve().await;
    let (_provider, browser) = (OidcProvider::start(&site, &server).await, Browser::start().await);
    let home = format!("{}/console/", server.url);
    browser.open(&home).await;
    browser.sign_in_at_provider("guest").await;
    browser.assert_shows("main", &["guest@example.com matches none in the policy"]).await;

    // The provider's answer counts once, and only in the browser that asked for it.
    let callback: String = browser.ask("url", &[]).await;
    browser.open(&callback).await;
    browser.assert_shows("main", &["could not be completed with the provider"]).await;
    let elsewhere = server.anonymous().get(callback.strip_prefix(&server.url).unwrap()).await;
    assert!(elsewhere.status == 401 && elsewhere.body.contains("not started in this browser"));
    browser.open(&home).await;
    browser.assert_shows("h1", &["Sign in"]).await;
}

#[tokio::test]
async fn an_approval_from_an_outdated_page_releases_nothing() {
    let site = Site::with_network();
    site.operator("platform");
    let backups = ["vpc-a", "vpc-b"].map(|vpc_id| Site::network(vpc_id).render());
    site.apply("network", &Site::network("vpc-1"));
    let server = site.serve().await;
    let browser = operating(&site, &server).await;
    server.client("platform").status_of("network").await;
    site.write_state("network", &backups[0]);
    browser.open(&format!("{}/console/producers/network", server.url)).await;

    site.write_state("network", &backups[1]);
    browser.follow("button:text-is('Approve')").await;
    browser.assert_shows("main", &["Nothing was done", "hold_changed"]).await;
    server.client("payments").outputs("network").await.assert_problem(409, "held");
    browser.follow("text=Back to the producer").await;
    browser.assert_shows("#hold ins", &["vpc-b"]).await;
}

#[tokio::test]
async fn a_success_is_told_once_and_no_link_can_claim_one() {
    let site = Site::with_network();
    site.operator("platform");
    let backup = Site::network("vpc-restored").render();
    site.apply("network", &Site::network("vpc-1"));
    let server = site.serve().await;
    let browser = operating(&site, &server).await;
    server.client("platform").status_of("network").await;
    site.write_state("network", backup);
    let is_told = async || browser.text("main").await.contains("The hold is approved.");

    browser.open(&format!("{}/console/producers/network?done=approved", server.url)).await;
    assert!(!is_told().await);
    browser.follow("button:text-is('Approve')").await;
    assert!(is_told().await);
    browser.open(&browser.ask::<String>("url", &[]).await).await;
    assert!(!is_told().await);
}

#[tokio::test]
async fn a_consumer_is_not_fine_while_its_producer_is_held_or_failing() {
    let site = Site::with_network();
    site.operator("platform");
    site.local_producer("cluster", &State::of(json!({"name": "c"})));
    site.consumer("shop", json!({"reads": {"cluster": ["*"]}}));
    let backup = Site::network("vpc-restored").render();
    site.apply("network", &Site::network("vpc-1"));
    let server = site.serve().await;
    let (platform, browser) = (server.client("platform"), operating(&site, &server).await);
    let assert_health = async |health: &str| {
        platform.status_of("network").await;
        let payments = format!("payments {health}");
        browser.open(&format!("{}/console/consumers", server.url)).await;
        browser.assert_shows("tbody", &[&payments, "shop fine"]).await;
        browser.follow("a:text-is('payments')").await;
        browser.assert_shows("h1", &[&payments]).await;
    };

    assert_health("fine").await;
    site.write_state("network", backup);
    assert_health("producer held").await;
    site.write_state("network", "not a state");
    assert_health("producer failing").await;
    site.apply("network", &Site::network("vpc-2"));
    assert_health("fine").await;
}

#[tokio::test]
async fn the_graph_search_explainer_and_events_answer_questions() {
    let site = Site::with_network();
    site.operator("platform");
    site.local_producer("cluster", &State::of(json!({"peers": {"main": "VPC-1"}, "name": "c"})));
    site.consumer("builder", json!({"reads": {"network": ["vpc_id"]}, "produces": ["cluster"]}));
    site.consumer("shop", json!({"reads": {"cluster": ["*"]}}));
    let server = site.serve().await;
    for producer in ["network", "cluster"] {
        server.client("platform").status_of(producer).await;
    }
    let browser = operating(&site, &server).await;

    browser.follow_by_keyboard("svg a:has-text('cluster')").await;
    assert_eq!(browser.text("#upstream a").await, "builder network");
    assert_eq!(browser.text("#downstream a").await, "shop");

    browser.step("press", &["/"]).await;
    browser.step("type", &["vpc-1"]).await;
    browser.step("enter", &[]).await;
    let hits = r#"cluster peers {"main":"VPC-1"} shop network vpc_id "vpc-1" builder payments"#;
    assert_eq!(browser.text("tbody").await, hits);

    browser.follow("nav >> text=Access").await;
    browser.fill("[name=producer]", "network").await;
    let token = site.issuer.token("payments");
    for (field, text, expected) in [
        ("token", token.as_str(), "Allowed. It reads as payments"),
        ("claims", r#"{"sub": "shop"}"#, "the grant is missing"),
        ("claims", r#"{"sub": "other"}"#, r#"payments sub is "other", and must be payments"#),
        ("claims", "{\n sub", "not a JSON object: see line 2"),
    ] {
        browser.fill(&format!("[name={field}]"), text).await;
        browser.follow("button:text-is('Explain')").await;
        browser.assert_shows("#answer", &[expected]).await;
        assert!(!browser.ask::<String>("html", &[]).await.contains(&token));
    }

    browser.follow("nav >> text=Events").await;
    browser.fill("[name=producer]", "cluster").await;
    browser.step("choose", &["[name=kind]", "release"]).await;
    browser.follow("button:text-is('Filter')").await;
    assert_eq!(browser.text("td:nth-child(2), td:nth-child(3)").await, "release cluster");
    browser.assert_no_incident().await;
}

#[tokio::test]
async fn a_withdrawal_is_acknowledged_and_a_paused_trigger_resumed() {
    let Estate { site, receiver, .. } = &Estate::granting(&["*"]);
    let mut trigger = receiver.trigger();
    trigger["max_per_hour"] = json!(1);
    site.consumer("payments", json!({"reads": {"network": ["*"]}, "triggers": [trigger]}));
    let server = site.serve().await;
    let (platform, browser) = (server.client("platform"), operating(site, &server).await);
    server.client("payments").outputs("network").await.ok();
    platform.release(site, "network", "vpc-2").await;
    platform.deliveries("delivered", 1).await;
    site.apply("network", &Site::network("vpc-3").sensitive("internal", "ungranted"));

    let home = format!("{}/console/", server.url);
    browser.wait_until_shown(&home, "#attention", "trigger paused payments").await;
    browser.follow("#attention a:text-is('payments')").await;
    browser.follow("button:text-is('Resume')").await;
    browser.assert_shows("main", &["The trigger is resumed, and will try again."]).await;
    receiver.events_until(3).await;

    browser.open(&home).await;
    browser.follow("#attention a:text-is('network')").await;
    browser.assert_shows("#withdrawals", &["internal sensitive", "payments nobody"]).await;
    browser.follow("button:text-is('Acknowledge')").await;
    browser.assert_shows("main", &["The withdrawal is acknowledged."]).await;
    assert_eq!(platform.status_of("network").await["withdrawals"][0]["acknowledged"], true);
}

also_in_firefox!(
    an_operator_signs_in_follows_a_change_approves_a_hold_and_replays,
    somebody_who_is_no_operator_signs_in_to_nothing,
    an_approval_from_an_outdated_page_releases_nothing,
    a_success_is_told_once_and_no_link_can_claim_one,
    a_consumer_is_not_fine_while_its_producer_is_held_or_failing,
    the_graph_search_explainer_and_events_answer_questions,
    a_withdrawal_is_acknowledged_and_a_paused_trigger_resumed,
);
