//! What every page shows, and how. With `OUTCROP_SCREENSHOTS` set to a folder, these tests also
//! leave Chromium's picture of each page there.

use std::collections::BTreeSet;

use futures::{StreamExt, stream};
use serde_json::{Map, json};

use super::operating;
use crate::support::{Browser, Estate, Reply, Server, Site, State, eventually};

const MARKUP: &str = r#""'><img id=planted src=x onerror=alert(1)></script>"#;
const SECRETS: [&str; 5] = [
    "flagged-as-sensitive",
    "Zq7vK2mXw9RtLp4cUe",
    "kept-back-by-policy",
    "public-until-flagged",
    "flagged-in-a-held-state",
];

/// Each page must pass axe's accessibility rules and fit its window.
async fn inspect(browser: &Browser, server: &Server<'_>, estate: &str, pages: &[&str]) {
    // In Firefox, Playwright cannot set the scheme, and its screenshots breach the content policy.
    let is_chromium = Browser::name() == "chromium";
    let mut flaws = Vec::new();
    for (index, page) in pages.iter().enumerate() {
        browser.open(&format!("{}/console/{page}", server.url)).await;
        if is_chromium && let Ok(folder) = std::env::var("OUTCROP_SCREENSHOTS") {
            for look in [["light", "1280"], ["dark", "1280"], ["light", "375"], ["dark", "375"]] {
                browser.step("look", &look).await;
                let file = format!("{folder}/{estate}-{index:02}-{}.png", look.join("-"));
                browser.step("screenshot", &[&file]).await;
            }
        }
        for look in [["light", "1280"], [if is_chromium { "dark" } else { "light" }, "375"]] {
            browser.step("look", &look).await;
            let found: Vec<String> = browser.ask("flaws", &[]).await;
            flaws.extend(found.iter().map(|flaw| format!("/console/{page} {look:?}: {flaw}")));
        }
    }
    assert!(flaws.is_empty(), "{}", flaws.join("\n"));
    browser.assert_no_incident().await;
}

#[tokio::test]
async fn markup_is_text_and_no_page_has_a_withheld_value() {
    let Estate { site, ssm, receiver } = &Estate::granting(&["*"]);
    let identities = json!([{"issuer": "ci", "claims": {"sub": MARKUP}}]);
    site.declare("operators", "people", json!({"identities": identities}));
    site.declare("consumers", "odd", json!({"identities": identities, "reads": {"*": ["*"]}}));
    site.declare_local(
        "network",
        json!({"owner": MARKUP, "withhold": ["debug"], "deprecated": {"internal": MARKUP}}),
    );
    let state = |version: &str| {
        Site::network(&format!("{version}{MARKUP}"))
            .output(MARKUP, json!({MARKUP: [version, MARKUP, MARKUP]}))
            .output("url", format!("postgres://app:{}@db/{version}", SECRETS[1]))
            .output("debug", format!("{}-{version}", SECRETS[2]))
            .resource("random_password", json!({"result": SECRETS[1]}))
    };
    let backup = state("0").sensitive("old_key", SECRETS[4]).render();
    site.apply("network", &state("1").output("token", SECRETS[3]));
    site.local_producer("locked", &State::of(json!({"a": 1})));
    receiver.answer([Reply::status(500).body(MARKUP), Reply::status(204)]);
    let server = site.serve().await;
    let platform = server.client("platform");
    server.client("payments").outputs("network").await.ok();
    platform.status_of("locked").await;
    eventually("the mirror is written", async || !ssm.writes().is_empty()).await;
    site.apply("network", &state("2").sensitive("token", SECRETS[3]));
    platform.deliveries("delivered", 1).await;
    site.write_state("network", backup);
    let lock = json!({"ID": MARKUP, "Operation": MARKUP, "Who": MARKUP, "Created": jiff::Timestamp::now()});
    site.write("states/.locked.tfstate.lock.info", lock.to_string());
    site.apply("locked", &State::of(json!({"a": 2})));
    for producer in ["network", "locked"] {
        platform.status_of(producer).await;
    }
    let browser = Browser::start().await;
    browser.sign_in(&server.url, &site.issuer.token(MARKUP)).await;

    let query: String = url::form_urlencoded::byte_serialize(MARKUP.as_bytes()).collect();
    let with_markup = ["search?q=", "explain?producer=", "?name=", "producers?name="];
    let mut pending = Vec::from(with_markup.map(|page| format!("/console/{page}{query}")));
    let mut seen = BTreeSet::new();
    while let Some(page) = pending.pop() {
        if seen.insert(page.clone()) {
            browser.open(&format!("{}{page}", server.url)).await;
            let html: String = browser.ask("html", &[]).await;
            assert!(browser.ask::<Vec<String>>("text", &["#planted"]).await.is_empty(), "{page}");
            assert!(!SECRETS.iter().any(|secret| html.contains(secret)), "{page}");
            let links = html.split(r#" href=""#).filter_map(|rest| rest.split(['"', '#']).next());
            let links =
                links.filter(|link| link.starts_with("/console/") && !link.contains("/assets/"));
            pending.extend(links.map(|link| link.replace("&amp;", "&")));
        }
    }
    assert!(seen.contains("/console/producers/network?release=1"), "{seen:?}");
    let delivery = seen.iter().find_map(|page| page.strip_prefix("/console/deliveries/")).unwrap();

    let in_json = &json!(MARKUP).to_string()[1..];
    for (page, selector, text) in [
        ("", "header", MARKUP),
        ("producers/network", "#outputs", MARKUP),
        ("producers/network", "#hold ins", in_json),
        ("producers/network", "#outputs", "url suspected secret"),
        ("producers/network", "#outputs", "debug withheld by policy"),
        ("producers/network", "#outputs", &format!("internal deprecated {MARKUP}")),
        ("producers/locked", ".notice", &format!("Locked by {MARKUP}")),
        ("consumers/odd", "#identities", MARKUP),
    ] {
        browser.open(&format!("{}/console/{page}", server.url)).await;
        browser.assert_shows(selector, &[text]).await;
    }
    for secret in SECRETS {
        let page = platform.get(&format!("/console/search?q={secret}")).await;
        assert!(page.body.contains("0 outputs"), "a search must not confirm a guess");
    }
    let delivery = format!("deliveries/{delivery}");
    let pages = [
        "",
        "producers/network",
        "producers/locked",
        "consumers/payments",
        "deliveries",
        &delivery,
        "events",
    ];
    inspect(&browser, &server, "troubled", &pages).await;
}

#[tokio::test]
async fn an_empty_estate_says_what_is_missing() {
    let site = Site::new();
    site.declare_local("network", json!({}));
    site.consumer("payments", json!({}));
    site.operator("platform");
    let server = site.serve().await;
    let browser = operating(&site, &server).await;
    browser.assert_shows("#attention", &["no state network", "Apply the stack"]).await;
    let pages = [
        "",
        "producers",
        "producers/network",
        "consumers",
        "consumers/payments",
        "deliveries",
        "search?q=vpc",
        "explain",
        "events?kind=hold",
        "producers/absent",
        "sign-in",
    ];
    inspect(&browser, &server, "empty", &pages).await;
}

#[tokio::test]
async fn a_thousand_producers_are_paged_and_searched() {
    let Estate { site, ssm, receiver } = &Estate::granting(&["*"]);
    let (mut producers, mut consumers) = (Map::new(), Map::new());
    let name = |index: usize| {
        let (team, layer) = (index / 10, ["network", "data", "cluster", "dns", "queue"][index % 5]);
        format!("team{team:02}-{layer}-{}", ["prod", "staging"][index / 5 % 2])
    };
    for index in 0..999 {
        let state = State::of(json!({"id": format!("vpc-{index:04}"), "zones": ["a", "b"]}));
        site.apply(&name(index), &state);
        let source = json!({"local": {"path": format!("../states/{}.tfstate", name(index))}});
        producers.insert(
            name(index),
            json!({"source": source, "owner": format!("team{:02}", index / 10)}),
        );
    }
    for team in (0..100).map(|team| format!("team{team:02}")) {
        let reads = json!({"network": ["vpc_id"], format!("{team}-network-*"): ["*"], format!("{team}-data-*"): ["id"]});
        let entry = json!({"identities": Site::identities(&team), "reads": reads, "produces": [format!("{team}-cluster-*")]});
        consumers.insert(team, entry);
    }
    let mirrors = [ssm.mirror("/inventory", json!({}))];
    let entry =
        json!({"reads": {"*": ["vpc_id"]}, "mirrors": mirrors, "triggers": [receiver.trigger()]});
    consumers.insert("inventory".into(), entry);
    site.write(
        "policies/many.yaml",
        json!({"producers": producers, "consumers": consumers}).to_string(),
    );
    let server = site.serve_with(&["--poll-interval", "1h"]).await;
    let platform = server.client("platform");
    let refresh =
        async |index| platform.post(&format!("/v1/producers/{}/refresh", name(index))).await;
    stream::iter(0..999)
        .for_each_concurrent(16, async |index| drop(refresh(index).await.ok()))
        .await;
    for index in (0..999).step_by(97) {
        site.write_state(
            &name(index),
            if index % 2 == 0 { "{".into() } else { State::default().render() },
        );
        platform.status_of(&name(index)).await;
    }
    platform.status_of("network").await;
    platform.release(site, "network", "vpc-2").await;
    server.client("team00").outputs("network").await.ok();

    let browser = operating(site, &server).await;
    browser.assert_shows("main", &["1,000 producers", "5 held", "6 failing", "1–8 of 11"]).await;
    browser.follow("text=6 failing").await;
    assert_eq!(browser.ask::<Vec<String>>("text", &["tbody tr"]).await.len(), 6);
    browser.follow("nav >> text=Producers").await;
    browser.follow("a[rel=next]").await;
    browser.assert_shows(".pager", &["51–100 of 1,000"]).await;
    let pages = [
        "",
        "?producer=network",
        "?consumer=team42",
        "?name=team07",
        "producers",
        "producers/network",
        "consumers",
        "consumers/inventory",
        "consumers/team00",
        "search?q=vpc-0",
        "events",
    ];
    for page in pages {
        let answer = platform.get(&format!("/console/{page}")).await;
        assert!(
            answer.status == 200 && answer.body.len() < 100_000,
            "{page}: {}",
            answer.body.len()
        );
        assert!(answer.body.matches("<rect").count() <= 30, "{page}");
    }
    inspect(&browser, &server, "large", &pages).await;
}

also_in_firefox!(
    markup_is_text_and_no_page_has_a_withheld_value,
    an_empty_estate_says_what_is_missing,
);
