//! The console says what `outcrop status` does, and does each thing once.

use reqwest::Method;
use serde_json::json;

use crate::support::{Answer, Client, Estate, Site, State, eventually_some};

/// A page's words, as `status` would print them.
fn words(page: &str) -> String {
    let text = String::from_iter(
        page.replace("<code>", "`")
            .replace("</code>", "`")
            .split('<')
            .filter_map(|part| Some(part.split_once('>')?.1.to_owned())),
    );
    text.replace("&quot;", "\"").replace("&lt;", "<").replace("&gt;", ">").replace("&amp;", "&")
}

async fn page(operator: &Client, path: &str) -> String {
    words(&operator.get(&format!("/console/{path}")).await.body)
}

fn field<'a>(page: &'a str, name: &str) -> &'a str {
    page.split(&format!(r#"name="{name}" value=""#)).nth(1).unwrap().split('"').next().unwrap()
}

async fn post(operator: &Client, path: &str, form: &[(&str, &str)]) -> Answer {
    Answer::to(operator.request(Method::POST, &format!("/console/{path}")).form(form)).await
}

#[tokio::test]
async fn the_overview_has_each_line_of_the_status_in_its_order() {
    let site = Site::with_network();
    site.operator("platform");
    site.declare_local("network", json!({"withhold": "vpc_id"}));
    site.declare_local("absent", json!({}));
    site.declare_local("garbled", json!({}));
    site.write_state("garbled", "{");
    site.local_producer(
        "leaky",
        &State::of(json!({"url": "x-Zq81xWv4Kd7pLm39Ab"}))
            .sensitive("password", "Zq81xWv4Kd7pLm39Ab"),
    );
    site.consumer("early", json!({"reads": {"absent": "id"}}));
    let server = site.serve().await;
    let operator = server.client("platform");
    let lines = eventually_some("all four are seen", async || {
        let printed = server.cli("platform", &["status"]).success();
        Some(Vec::from_iter(
            printed
                .lines()
                .filter_map(|line| Some(line.strip_prefix("- ")?.split_once(": ")?.1.to_owned())),
        ))
        .filter(|lines| lines.len() == 4)
    })
    .await;

    let overview = page(&operator, "").await;
    let places = Vec::from_iter(
        lines
            .iter()
            .map(|line| overview.find(line).unwrap_or_else(|| panic!("{line}\n{overview}"))),
    );
    assert!(places.is_sorted() && lines[3].contains("is withheld"), "{lines:?}");
    for (consumer, cause) in [("payments", "cannot get `vpc_id`"), ("early", "there is no state")] {
        let shown = page(&operator, &format!("consumers/{consumer}")).await;
        assert!(
            shown.contains(cause)
                && shown.contains("No HCL can read it today")
                && !shown.contains("30 days"),
            "{shown}"
        );
    }
    assert!(page(&operator, "producers/leaky").await.contains("leaky suspected secret"));
    assert!(page(&operator, "events?producer=Leak").await.contains("leaky"));
    assert!(!page(&operator, "events?producer=l_ak").await.contains("producers/leaky"));
    assert_eq!(operator.get("/").await.status, 200);
}

#[tokio::test]
async fn a_form_that_is_sent_twice_acts_once_and_succeeds_twice() {
    let Estate { site, receiver, .. } = &Estate::granting(&["vpc_id"]);
    site.operator("platform");
    let server = site.serve().await;
    let operator = server.client("platform");
    server.client("payments").outputs("network").await.ok();
    operator.release(site, "network", "vpc-2").await;
    let id = receiver.wait_for(1).await[0].header("webhook-id").to_owned();
    let twice = async |shown: &str, action: &str| {
        let shown = operator.get(&format!("/console/{shown}")).await.body;
        let form = [("csrf", field(&shown, "csrf")), ("target", field(&shown, "target"))];
        let (one, other) =
            tokio::join!(post(&operator, action, &form), post(&operator, action, &form));
        assert_eq!(
            [one.status, other.status, post(&operator, action, &form).await.status],
            [200; 3]
        );
    };

    twice(&format!("deliveries/{id}"), &format!("deliveries/{id}/replay")).await;
    assert_eq!(receiver.requests().len(), 2);
    assert!(
        page(&operator, "producers/network?release=1&from=2")
            .await
            .contains("Release 1, beside release 2")
    );
    site.apply("network", &State::default());
    twice("producers/network", "producers/network/approve").await;
}

#[tokio::test]
async fn access_names_the_wrong_claim_the_missing_grant_and_a_mistyped_name() {
    let site = Site::with_network();
    site.operator("platform");
    let server = site.serve().await;
    let operator = server.client("platform");
    let form = operator.get("/console/explain").await.body;
    for (producer, output, mut claims, expected) in [
        ("network", "vpc_id", json!({"aud": ["outcrop"]}), "Allowed."),
        ("network", "vpc_id", json!({"aud": "other"}), "another audience"),
        ("network", "vpc_id", json!({"iss": "https://other.test"}), "not this issuer's"),
        ("network", "vpc_id", json!({"exp": 1}), "expired"),
        ("network", "vpc_id", json!({"nbf": 9_999_999_999_u64}), "not valid yet"),
        ("network", "private_key", json!({}), "No grant can give"),
        ("network", "internal", json!({}), "`network: [internal]`"),
        ("netwrok", "", json!({}), "Did you mean `network`?"),
        ("network", "vpc-id", json!({}), "Did you mean `vpc_id`?"),
    ] {
        claims["sub"] = json!("payments");
        let question = [
            ("csrf", field(&form, "csrf")),
            ("producer", producer),
            ("output", output),
            ("issuer", "ci"),
            ("claims", &claims.to_string()),
        ];
        let answer = words(&post(&operator, "explain", &question).await.body);
        assert!(answer.contains(expected), "{expected}: {answer}");
    }
}

#[tokio::test]
async fn a_read_of_one_output_is_no_read_of_the_rest_of_a_change() {
    let site = Site::with_network();
    site.operator("platform");
    let server = site.serve().await;
    let (operator, reader) = (server.client("platform"), server.client("payments"));
    reader.outputs("network").await.ok();
    site.apply("network", &State::of(json!({"vpc_id": "vpc-2", "private_subnets": ["c"]})));
    reader.get("/v1/producers/network/outputs/vpc_id?max_age=0").await.ok();
    assert!(page(&operator, "producers/network").await.contains("except `private_subnets`"));
    reader.outputs("network").await.ok();
    assert!(!page(&operator, "producers/network").await.contains("except"));
}

#[tokio::test]
async fn a_consumer_is_not_fine_while_a_grant_matches_nothing_and_the_status_still_passes() {
    let site = Site::with_network();
    site.operator("platform");
    site.local_producer("dns", &State::of(json!({"zone": "a"})));
    site.consumer("early", json!({"reads": {"network": ["vpc_id"], "cluster-*": ["*"]}}));
    site.consumer("mistyped", json!({"reads": {"network": ["vpc_id", "public_*"]}}));
    site.consumer("wide", json!({"reads": {"*": ["vpc_*", "zone"]}}));
    let server = site.serve().await;
    let operator = server.client("platform");
    let assert_health = async |consumer: &str, health: &str| {
        let shown = page(&operator, &format!("consumers/{consumer}")).await;
        assert!(shown.contains(&format!("{consumer} {health}")), "{shown}");
        let list = page(&operator, "consumers").await;
        assert!(list.contains(&format!("{consumer}{health}")), "{list}");
        shown
    };
    operator.status_of("network").await;
    operator.status_of("dns").await;

    assert!(assert_health("early", "empty grant").await.contains("no producer matches"));
    assert!(assert_health("mistyped", "empty grant").await.contains("nothing matches `public_*`"));
    assert_health("payments", "fine").await;
    assert_health("wide", "fine").await;
    assert!(page(&operator, "").await.contains("Nothing needs attention."));
    server.cli("platform", &["status", "--check"]).success();

    let outputs = json!({"vpc_id": "vpc-1", "private_subnets": ["a", "b"], "internal": "ungranted", "public_ip": "192.0.2.1"});
    site.apply("network", &State::of(outputs).sensitive("private_key", "flagged-as-sensitive"));
    operator.status_of("network").await;
    assert_health("mistyped", "fine").await;
}
