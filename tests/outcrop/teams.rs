//! Operators and alerts that have only some of the producers and consumers.

use std::collections::BTreeSet;
use std::fs;

use reqwest::Method;
use serde_json::{Value, json};

use crate::support::{
    Answer, Receiver, Reply, Server, Site, SsmServer, State, eventually, eventually_some,
    project_path,
};

/// Every name and value of the other team has this in it.
const OTHER: &str = "rival";
const TEAMS: [&str; 2] = ["blue", OTHER];

/// A method and route, the query, and the JSON or form. `TEAM` is whose things it asks for. The last
/// says whether it is about one thing, and so must be refused for the other team's.
const REQUESTS: [(&str, &str, &str, bool); 37] = [
    ("GET /v1/admin/sessions", "", "", false),
    ("POST /v1/admin/sessions/{session}/end", "", "", true),
    ("GET /v1/admin/status", "", "", false),
    ("GET /v1/admin/status", "?producer=TEAM-net", "", true),
    ("GET /v1/admin/events", "?limit=1000", "", false),
    ("GET /v1/admin/events", "?producer=TEAM-net", "", false),
    ("GET /v1/admin/graph", "", "", false),
    ("GET /v1/admin/graph", "?consumer=TEAM-app", "", true),
    ("GET /v1/admin/triggers", "", "", false),
    ("GET /v1/admin/deliveries", "", "", false),
    ("GET /v1/admin/deliveries", "?consumer=TEAM-app", "", false),
    ("GET /v1/admin/deliveries/{id}", "", "", true),
    ("GET /v1/admin/producers/{producer}/diff", "", "", true),
    (
        "POST /v1/admin/explain",
        "",
        r#"{"producer": "TEAM-net", "issuer": "ci", "claims": {"sub": "x"}}"#,
        true,
    ),
    ("POST /v1/admin/deliveries/{id}/replay", "", "", true),
    ("POST /v1/admin/triggers/test", "", r#"{"consumer": "TEAM-app", "trigger": "webhook"}"#, true),
    (
        "POST /v1/admin/triggers/resume",
        "",
        r#"{"consumer": "TEAM-app", "trigger": "webhook"}"#,
        true,
    ),
    ("POST /v1/admin/producers/{producer}/acknowledge", "", r#"{"output": "token"}"#, true),
    ("POST /v1/producers/{producer}/refresh", "", "", true),
    ("POST /v1/producers/{producer}/impact", "", r#"{"outputs": {}}"#, true),
    ("GET /console/", "", "", false),
    ("GET /console/producers", "", "", false),
    ("GET /console/producers/{producer}", "", "", true),
    ("GET /console/consumers", "", "", false),
    ("GET /console/consumers/{consumer}", "", "", true),
    ("GET /console/deliveries", "", "", false),
    ("GET /console/deliveries/{id}", "", "", true),
    ("GET /console/search", "?q=e", "", false),
    ("GET /console/events", "", "", false),
    ("POST /console/explain", "", "producer=TEAM-net&issuer=ci&claims={}", true),
    ("POST /console/consumers/{consumer}/resume", "", "target=webhook", true),
    ("POST /console/deliveries/{id}/replay", "", "target=", true),
    ("POST /console/producers/{producer}/acknowledge", "", "target=token", true),
    ("POST /console/producers/{producer}/approve", "", "target=HOLD", true),
    ("POST /v1/admin/producers/{producer}/approve", "", r#"{"hold": "HOLD"}"#, true),
    ("POST /v1/admin/producers/{producer}/forget", "", "", true),
    ("POST /v1/admin/mirrors/purge", "", r#"{"consumer": "TEAM-old", "mirror": "ssm"}"#, true),
];

#[test]
fn the_table_has_every_admin_route_and_console_page() {
    let read = |file| fs::read_to_string(project_path(file)).unwrap();
    let (api, console) = (read("src/api/routes/mod.rs"), read("src/console/mod.rs"));
    let paths = |source: &str| {
        Vec::from_iter(
            source.split("\"/").skip(1).map(|rest| format!("/{}", rest.split('"').next().unwrap())),
        )
    };
    let pages = paths(console.split_once(r#"web::scope("/console")"#).unwrap().1).into_iter();
    let pages = pages.filter(|path| !path.starts_with("/sign-") && !path.starts_with("/assets/"));
    let routes = paths(&api).into_iter().filter(|path| path.starts_with("/v1/admin/"));
    let all: BTreeSet<_> = routes.chain(pages.map(|path| format!("/console{path}"))).collect();
    let listed = REQUESTS.iter().map(|(route, ..)| route.split_once(' ').unwrap().1.to_owned());
    assert!(all.len() > 25);
    assert_eq!(&all - &listed.collect(), BTreeSet::new());
}

fn state(team: &str, version: u32) -> State {
    State::of(json!({"vpc_id": format!("{team}-value-{version}"), "old": "here"}))
}

fn scoped(subject: &str, team: &str) -> Value {
    json!({"identities": Site::identities(subject), "producers": [format!("{team}-*")], "consumers": [format!("{team}-*")]})
}

/// Gives each team a hold, a withdrawal, a broken grant, a delivery, and a producer and a mirror that
/// have left. The other team's consumer reads both networks.
async fn troubled_estate<'a>(site: &'a Site, ssm: &SsmServer, receiver: &Receiver) -> Server<'a> {
    site.operator("platform");
    site.allow_sessions(json!("1h"));
    site.declare("operators", "team", scoped("team", "blue"));
    site.declare("alerts", "rival-alerts", receiver.trigger());
    for team in TEAMS {
        let (net, app) = (format!("{team}-net"), format!("{team}-app"));
        site.apply(&net, &state(team, 1).output("token", "harmless"));
        site.declare_local(&net, json!({"owner": team, "deprecated": {"old": "Use vpc_id"}}));
        site.local_producer(&format!("{team}-gone"), &state(team, 1));
        let reads = json!({&net: ["*", "absent"], "blue-net": ["*", "absent"]});
        let mirror = |prefix: &str| [ssm.mirror(&format!("/{team}/{prefix}"), json!({}))];
        site.consumer(
            &app,
            json!({"reads": reads, "triggers": [receiver.trigger()], "mirrors": mirror("app")}),
        );
        site.consumer(
            &format!("{team}-old"),
            json!({"reads": {&net: ["old"]}, "mirrors": mirror("old")}),
        );
    }
    let server = site.serve().await;
    for team in TEAMS {
        let net = format!("{team}-net");
        ssm.wait_for_values(&format!("/{team}/old/{net}"), json!({"old": "here"})).await;
        server.client(&format!("{team}-app")).outputs("blue-net").await.ok();
        server.cli("platform", &["refresh", &format!("{team}-gone")]).success();
    }
    for team in TEAMS {
        site.apply(&format!("{team}-net"), &state(team, 2).sensitive("token", "harmless"));
    }
    eventually("three changes are announced", async || {
        let sent = server.client("platform").get("/v1/admin/deliveries?state=delivered").await.ok();
        sent["deliveries"].as_array().unwrap().iter().filter(|one| one["kind"] == "change").count()
            == 3
    })
    .await;
    for team in TEAMS {
        site.apply(&format!("{team}-net"), &State::default());
        for file in [format!("producers-{team}-gone"), format!("consumers-{team}-old")] {
            fs::remove_file(site.path(&format!("policies/{file}.yaml"))).unwrap();
        }
    }
    for text in ["rival-old/ssm left", "rival-gone left", "rival-net: held", "blue-net: held"] {
        server.wait_for_status(text).await;
    }
    site.write("policies/broken.yaml", "consumers: { rival-typo: { reds: {} } }");
    server.wait_for_status("rival-typo").await;
    server
}

#[tokio::test]
async fn a_team_sees_and_acts_on_its_own_alone() {
    let (site, ssm, receiver) = (Site::new(), SsmServer::start(), Receiver::start());
    let server = troubled_estate(&site, &ssm, &receiver).await;
    let (platform, team) = (server.client("platform"), server.client("team"));
    let form = team.get("/console/explain").await.body;
    let csrf = form.split_once(r#"name="csrf" value=""#).unwrap().1.split('"').next().unwrap();

    for (route, query, body, is_about_one) in REQUESTS {
        for owner in [OTHER, "blue"] {
            let deliveries =
                platform.get(&format!("/v1/admin/deliveries?consumer={owner}-app")).await.ok();
            let delivery =
                deliveries["deliveries"].as_array().unwrap().last().unwrap()["id"].clone();
            let producer =
                format!("{owner}-{}", if route.ends_with("forget") { "gone" } else { "net" });
            if route == "POST /v1/admin/producers/{producer}/approve" && owner == "blue" {
                fs::remove_file(site.path("states/blue-net.tfstate")).unwrap();
            }
            let hold = platform.post(&format!("/v1/producers/{owner}-net/refresh")).await.ok()["hold"]["id"].take();
            server.client(&format!("{owner}-app")).post("/v1/sessions").await.ok();
            let mut sessions = platform.get("/v1/admin/sessions").await.ok()["sessions"]
                .as_array()
                .unwrap()
                .clone();
            sessions.retain(|session| session["subject"] == format!("{owner}-app"));
            let fill = |text: &str| {
                (text
                    .replace("{producer}", &producer)
                    .replace("{consumer}", "TEAM-app")
                    .replace("TEAM", owner))
                .replace("{id}", delivery.as_str().unwrap())
                .replace("{session}", sessions[0]["id"].as_str().unwrap())
                .replace("HOLD", hold.as_str().unwrap_or_default())
            };
            let (method, path) = route.split_once(' ').unwrap();
            let body = if path.starts_with("/console") {
                format!("csrf={csrf}&{body}")
            } else {
                body.into()
            };
            let request =
                team.request(method.parse::<Method>().unwrap(), &fill(&format!("{path}{query}")));
            let answer = Answer::to(request.body(fill(&body))).await;

            let what = format!("{route}{query} for {owner}: {} {}", answer.status, answer.body);
            let echo = format!("/console/producers/{producer}");
            assert!(!answer.body.replace(&echo, "").contains(OTHER), "{what}");
            assert_eq!(answer.status != 200, owner == OTHER && is_about_one, "{what}");
            let shows_own = owner == OTHER || method == "POST" || answer.body.contains("blue-");
            assert!(shows_own, "{what}");
        }
    }
    let status = server.cli("platform", &["status"]).success();
    for text in [
        "rival-net: held",
        "rival-gone left",
        "rival-old/ssm left",
        "rival-net: `token` was withdrawn",
    ] {
        assert!(status.contains(text), "{text} is not in {status}");
    }
    assert!(!status.contains("blue-net: held") && !status.contains("blue-gone left"), "{status}");

    let withdrawals =
        team.get("/v1/admin/events?kind=withdrawal&producer=blue-net&limit=1").await.ok();
    assert_eq!(withdrawals["events"][0]["details"]["read_by"], json!(["blue-app", "(1 other)"]));
    let whoami = server.cli("team", &["whoami"]).success();
    assert!(whoami.contains("for the producers blue-* and the consumers blue-*"), "{whoami}");
}

#[tokio::test]
async fn a_team_hears_of_its_consumers_trouble_with_anothers_producer_and_no_more() {
    let (site, receiver) = (Site::new(), Receiver::start());
    site.local_producer("rival-net", &state(OTHER, 1));
    site.consumer(
        "blue-app",
        json!({"reads": {"rival-net": ["vpc_id"]}, "triggers": [receiver.trigger()]}),
    );
    site.consumer("rival-app", json!({"reads": {"rival-net": ["old"]}}));
    site.declare(
        "operators",
        "team",
        json!({"identities": Site::identities("blue-app"), "consumers": "blue-*"}),
    );
    let server = site.serve().await;
    let team = server.client("blue-app");
    team.outputs("rival-net").await.ok();
    assert!(!server.cli("blue-app", &["status", "--check"]).success().contains(OTHER));

    receiver.answer([Reply::status(500)]);
    site.apply("rival-net", &state(OTHER, 2));
    eventually("it needs attention", async || {
        server
            .cli("blue-app", &["status"])
            .success()
            .contains("rival-net: trigger blue-app/webhook: retrying")
    })
    .await;

    site.write_state("rival-net", "{");
    let refused = team.outputs("rival-net").await;
    assert!(refused.status == 503 && refused.body.contains("Operators can see why"), "{refused:?}");
    let explained = team.get("/v1/explain?producer=rival-net&output=old").await;
    assert!(!explained.body.contains("rival-app"), "{explained:?}");
    let status = team.get("/v1/admin/status").await;
    assert_eq!(status.ok()["upstream"][0]["condition"], "failing");
    assert!(!status.body.contains("tfstate") && !status.body.contains("rival-app"), "{status:?}");
}

#[tokio::test]
pub async fn alerts_go_to_the_team_whose_producer_it_is() {
    let (site, [blue, everyone]) = (Site::new(), [Receiver::start(), Receiver::start()]);
    let mut routed = blue.trigger();
    routed["producers"] = json!(["blue-*"]);
    site.declare("alerts", "blue", routed);
    site.declare("alerts", "everyone", everyone.trigger());
    site.operator("platform");
    TEAMS.iter().for_each(|team| site.local_producer(&format!("{team}-net"), &state(team, 1)));
    let server = site.serve().await;
    for (count, producer) in [(1, "rival-net"), (2, "blue-net")] {
        server.cli("platform", &["refresh", producer]).success();
        site.apply(producer, &State::default());
        everyone.wait_for(count).await;
    }
    let first =
        eventually_some("the team is alerted", async || blue.requests().into_iter().next()).await;
    assert_eq!(
        (first.json()["data"]["producer"].as_str(), blue.requests().len()),
        (Some("blue-net"), 1)
    );
}
