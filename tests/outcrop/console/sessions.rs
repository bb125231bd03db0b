//! Who gets into the console, and for how long.

use std::sync::{Arc, Mutex};

use futures::future::join_all;
use reqwest::Method;
use serde_json::json;

use crate::support::{
    Answer, FakeServer, Issuer, OidcServer, Postgres, Reply, Server, Site, eventually,
    eventually_some, now, run,
};

const PAGES: [&str; 10] = [
    "",
    "producers",
    "producers/network",
    "consumers",
    "consumers/payments",
    "deliveries",
    "deliveries/msg_1",
    "search?q=vpc",
    "explain",
    "events",
];
const CODE: &str = "code-Xk29vLq7";
const FORMS: [&str; 6] = [
    "producers/network/approve",
    "producers/network/acknowledge",
    "consumers/payments/resume",
    "deliveries/msg_1/replay",
    "explain",
    "sign-out",
];

/// Sends one header, and follows no redirect.
struct Visitor(&'static str, String);

impl Visitor {
    fn request(&self, method: Method, server: &Server, page: &str) -> reqwest::RequestBuilder {
        let client =
            reqwest::Client::builder().no_proxy().redirect(reqwest::redirect::Policy::none());
        let url = format!("{}/console/{page}", server.url);
        client.build().unwrap().request(method, url).header(self.0, &self.1)
    }

    async fn get(&self, server: &Server<'_>, page: &str) -> Answer {
        Answer::to(self.request(Method::GET, server, page)).await
    }

    async fn post(&self, server: &Server<'_>, page: &str, form: &[(&str, &str)]) -> Answer {
        Answer::to(self.request(Method::POST, server, page).form(form)).await
    }

    fn stranger() -> Self {
        Self("accept", "text/html".into())
    }

    fn with_cookie_of(answer: &Answer) -> Self {
        let set = answer.headers.get_all("set-cookie").iter().map(|line| line.to_str().unwrap());
        Self("cookie", Vec::from_iter(set.filter_map(|line| line.split(';').next())).join("; "))
    }

    async fn is_signed_in(&self, server: &Server<'_>) -> bool {
        let status = self.get(server, "").await.status;
        assert!([200, 303].contains(&status), "{status}");
        status == 200
    }
}

fn form_token(page: &Answer) -> &str {
    let (_, rest) = page.body.split_once(r#"name="csrf" value=""#).unwrap();
    rest.split('"').next().unwrap()
}

async fn paste(server: &Server<'_>, token: &str) -> Answer {
    let page = Visitor::stranger().get(server, "sign-in").await;
    let form = [("csrf", form_token(&page)), ("token", token), ("next", "//a.example/")];
    Visitor::with_cookie_of(&page).post(server, "sign-in", &form).await
}

fn site() -> Site {
    let site = Site::with_network();
    site.operator("platform");
    site
}

#[tokio::test]
async fn only_operators_see_a_page_or_use_a_form() {
    let site = site();
    let server = site.serve().await;
    let bearer = |name| Visitor("authorization", format!("Bearer {}", site.issuer.token(name)));
    let guessed = Visitor("cookie", "__Host-outcrop-session=guess".into());
    for page in PAGES {
        for visitor in [&Visitor::stranger(), &guessed] {
            let answer = visitor.get(&server, page).await;
            assert!(answer.header("location").starts_with("/console/sign-in?next="), "{page}");
        }
        assert_eq!(bearer("payments").get(&server, page).await.status, 403, "{page}");
        let answer = bearer("platform").get(&server, page).await;
        assert_eq!(answer.status, if page.contains("msg_1") { 404 } else { 200 }, "{page}");
        let policy = answer.header("content-security-policy");
        assert!(policy.starts_with("default-src 'none'") && !policy.contains("unsafe"));
        assert_eq!(answer.header("cache-control"), "no-store");
    }
    for form in FORMS {
        assert_eq!(guessed.post(&server, form, &[]).await.status, 401, "{form}");
        assert_eq!(bearer("payments").post(&server, form, &[]).await.status, 403, "{form}");
    }
    for (token, status) in [(site.issuer.token("payments"), 403), ("nonsense".into(), 401)] {
        let answer = paste(&server, &token).await;
        assert!(answer.status == status && !answer.headers.contains_key("set-cookie"));
    }
    for page in ["events?kind=x", "events?producer=%00", "producers/network?release=-1"] {
        assert_eq!(bearer("platform").get(&server, page).await.status, 400, "{page}");
    }
    for page in ["?producer=x", "producers/x", "consumers/x", "producers/network?release=0", "x"] {
        assert_eq!(bearer("platform").get(&server, page).await.status, 404, "{page}");
    }
}

#[tokio::test]
async fn a_form_counts_only_with_its_own_sessions_token() {
    let site = site();
    let (server, token) = (site.serve().await, site.issuer.token("platform"));
    let entry = paste(&server, &format!(" Bearer {token}\r\n")).await;
    assert_eq!(entry.header("location"), "/console/");
    for attribute in ["__Host-", "; Secure", "; HttpOnly", "; SameSite=Lax"] {
        assert!(entry.header("set-cookie").contains(attribute), "{attribute}");
    }
    let one = Visitor::with_cookie_of(&entry);
    let other = Visitor::with_cookie_of(&paste(&server, &token).await);
    let (own, others) = (one.get(&server, "").await, other.get(&server, "").await);

    for form in FORMS {
        let from_elsewhere = one.request(Method::POST, &server, form);
        let from_elsewhere = from_elsewhere.header("sec-fetch-site", "same-site");
        for answer in [
            one.post(&server, form, &[]).await,
            one.post(&server, form, &[("csrf", form_token(&others))]).await,
            Answer::to(from_elsewhere.form(&[("csrf", form_token(&own))])).await,
        ] {
            assert!(answer.status == 403 && answer.body.contains("forged_form"), "{form}");
        }
    }
    let planted = Visitor::stranger().post(&server, "sign-in", &[("token", &token)]).await;
    assert!(!planted.headers.contains_key("set-cookie"));
    let api = server.anonymous().request(Method::GET, "/v1/admin/status").header("cookie", &one.1);
    Answer::to(api).await.assert_problem(401, "missing_token");

    let key = one.1.split_once('=').unwrap().1;
    assert!(!site.database_holds(key) && !site.database_holds(token.rsplit('.').next().unwrap()));
    one.post(&server, "sign-out", &[("csrf", form_token(&own))]).await;
    assert!(!one.is_signed_in(&server).await && other.is_signed_in(&server).await);
}

/// A real provider cannot be made to err, so this one hands out whatever it is given.
#[tokio::test]
async fn an_id_token_must_be_for_this_client_and_this_sign_in() {
    let (site, next_token) = (site(), Arc::new(Mutex::new(String::new())));
    let handed_out = next_token.clone();
    let provider = FakeServer::start(move |request| {
        let url = format!("http://{}", request.header("host"));
        let (authorize, redeem) = (format!("{url}/authorize"), format!("{url}/token"));
        let token = handed_out.lock().unwrap().clone();
        Reply::json(&match request.path.as_str() {
            // As Entra's v1 endpoint writes its number, and as Okta's own server keeps the groups.
            "/token" => {
                json!({"access_token": "a", "token_type": "Bearer", "expires_in": "3599", "id_token": token})
            }
            "/me" if request.header("authorization") == "Bearer a" => {
                json!({"sub": "sre", "groups": ["platform"]})
            }
            _ => {
                json!({"issuer": url, "authorization_endpoint": authorize, "token_endpoint": redeem, "userinfo_endpoint": format!("{url}/me")})
            }
        })
    });
    let [issuer, impostor] = [(); 2].map(|()| Issuer::new(&provider.url, "sso-1"));
    site.write("sso.json", issuer.jwks().to_string());
    site.declare(
        "issuers",
        "sso",
        json!({"url": provider.url, "audience": "outcrop", "jwks_file": "../sso.json"}),
    );
    site.declare(
        "operators",
        "people",
        json!({"identities": [{"issuer": "sso", "claims": {"groups": "platform"}}]}),
    );
    let settings =
        "console: { url: 'https://o.example', oidc: { issuer: sso, client_id: console } }";
    site.write("policies/console.yaml", settings);
    let server = site.serve().await;

    for (signer, changes, state_suffix, refusal) in [
        (&issuer, json!({}), "", None),
        (&issuer, json!({}), "x", Some("not started in this browser")),
        (&issuer, json!({"nonce": "another"}), "", Some("another sign-in")),
        (&issuer, json!({"aud": "outcrop"}), "", Some("another audience")),
        (&issuer, json!({"azp": "another"}), "", Some("another client")),
        (&issuer, json!({"exp": now() - 600}), "", Some("expired")),
        (&issuer, json!({"sub": "another"}), "", Some("about someone else")),
        (&impostor, json!({}), "", Some("not signed by a key")),
    ] {
        let start = Visitor::stranger().get(&server, "sign-in/start").await;
        let to = url::Url::parse(start.header("location")).unwrap();
        let asked = |name| to.query_pairs().find(|(key, _)| key == name).unwrap().1;
        let mut claims = json!({"aud": "console", "nonce": asked("nonce")});
        claims.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
        *next_token.lock().unwrap() = signer.token_with("sre", claims);
        let callback =
            format!("sign-in/callback?code={CODE}&state={}{state_suffix}", asked("state"));
        let answer = Visitor::with_cookie_of(&start).get(&server, &callback).await;
        match refusal {
            Some(why) => assert!(answer.status == 401 && answer.body.contains(why), "{answer:?}"),
            None => assert!(Visitor::with_cookie_of(&answer).is_signed_in(&server).await),
        }
    }

    let (stranger, before) = (Visitor::stranger(), provider.requests().len());
    // Making a client takes a while, and the server would time out the first connections meanwhile.
    let flood =
        Vec::from_iter((0..40).map(|_| stranger.request(Method::GET, &server, "sign-in/start")));
    join_all(flood.into_iter().map(Answer::to)).await;
    assert!(provider.requests().len() < before + 20, "strangers cannot flood the provider");
    let log = server.stop().await;
    assert!(log.contains("/console/sign-in/callback"));
    assert!(!log.contains(CODE) && !log.contains("eyJ"), "no code or token is logged");
}

#[tokio::test]
async fn the_servers_rate_limits_apply() {
    let site = site();
    let server =
        site.serve_with(&["--requests-per-second", "1", "--bad-tokens-per-second", "1"]).await;
    let operator = Visitor::with_cookie_of(&paste(&server, &site.issuer.token("platform")).await);
    for visitor in [operator, Visitor::stranger()] {
        eventually("a visitor is limited", async || visitor.get(&server, "").await.status == 429)
            .await;
    }
    eventually("guesses are limited", async || paste(&server, "guess").await.status == 429).await;
}

#[tokio::test]
async fn a_session_ends_with_its_lifetime_or_its_token() {
    let site = site();
    let server = site.serve().await;
    let lasting = Visitor::with_cookie_of(&paste(&server, &site.issuer.token("platform")).await);
    let brief = eventually_some("a token is pasted in time", async || {
        let token = site.issuer.token_with("platform", json!({"exp": now() + 3}));
        Some(paste(&server, &token).await).filter(|answer| answer.status == 303)
    });
    let brief = Visitor::with_cookie_of(&brief.await);
    eventually("the token's session ends", async || !brief.is_signed_in(&server).await).await;
    server.stop().await;

    site.write("policies/console.yaml", "console: { session_lifetime: 1s }");
    let server = site.serve().await;
    let short = Visitor::with_cookie_of(&paste(&server, &site.issuer.token("platform")).await);
    eventually("the short session ends", async || !short.is_signed_in(&server).await).await;
    assert!(lasting.is_signed_in(&server).await, "a restart ends no session");
}

#[tokio::test]
async fn replicas_share_a_session_until_the_policy_drops_its_operator() {
    let (site, postgres) = (site(), Postgres::start());
    let flags = ["--database", &postgres.url()];
    let (one, other) = (site.serve_with(&flags).await, site.serve_with(&flags).await);
    let visitor = Visitor::with_cookie_of(&paste(&one, &site.issuer.token("platform")).await);
    assert!(visitor.is_signed_in(&other).await);

    site.declare("operators", "platform", json!({"identities": Site::identities("another")}));
    let is_gone = async || postgres.query("SELECT digest FROM console_sessions").trim().is_empty();
    eventually("the session is deleted without a visit", is_gone).await;
    site.operator("platform");
    let platform = one.client("platform");
    eventually("the operator is back", async || platform.get("/console/").await.status == 200)
        .await;
    assert!(!visitor.is_signed_in(&one).await && !visitor.is_signed_in(&other).await);
}

#[tokio::test]
async fn a_session_ends_with_its_key_but_not_at_a_replica_that_has_yet_to_fetch_it() {
    let (site, postgres, oidc) = (site(), Postgres::start(), OidcServer::start());
    site.declare("issuers", "sso", json!({"url": oidc.url(), "audience": "outcrop"}));
    let identities = json!([{"issuer": "sso", "claims": {"sub": "sre"}}]);
    site.declare("operators", "people", json!({"identities": identities}));
    let enter = async |server: &Server<'_>, issuer: &Issuer| {
        let entry = eventually_some("the key is known", async || {
            Some(paste(server, &issuer.token("sre")).await).filter(|answer| answer.status == 303)
        });
        Visitor::with_cookie_of(&entry.await)
    };
    let (flags, first_key) = (["--database", &postgres.url()], oidc.rotate("key-1"));
    let behind = site.serve_with(&flags).await;
    let early = enter(&behind, &first_key).await;

    let second_key = oidc.rotate("key-2");
    let ahead = site.serve_with(&flags).await;
    let late = enter(&ahead, &second_key).await;
    oidc.go_down();
    assert_eq!(late.get(&behind, "").await.status, 503);
    assert!(late.is_signed_in(&ahead).await);
    assert!(!early.is_signed_in(&ahead).await && !early.is_signed_in(&behind).await);
}

#[tokio::test]
async fn a_grant_is_unused_after_thirty_days_without_a_read() {
    let (site, postgres) = (site(), Postgres::start());
    let flags = ["--database", &postgres.url()];
    let server = site.serve_with(&flags).await;
    server.client("payments").outputs("network").await.ok();
    server.stop().await;
    let server = site.serve_with(&flags).await;
    for (days, is_unused) in [(29, false), (30, true)] {
        postgres.query(&format!("UPDATE last_reads SET read_at = {}", now() - days * 86_400));
        let page = server.client("platform").get("/console/consumers/payments").await;
        assert!(page.body.contains(&format!("{days}d ago")));
        assert_eq!(page.body.contains("no read in 30 days"), is_unused);
    }
}

#[test]
fn mistakes_in_the_consoles_settings_are_named() {
    let site = site();
    for (settings, expected) in [
        ("{ oidc: { issuer: ci, client_id: a } }", "needs the console's `url`"),
        ("{ url: 'https://o.example', oidc: { issuer: c1, client_id: a } }", "unknown issuer"),
        ("{ url: 'https://o.example/outcrop' }", "with no path"),
        ("{ url: 'http://o.example' }", "https"),
    ] {
        site.write("policies/console.yaml", format!("console: {settings}"));
        let printed = run(&mut site.outcrop(&["policy", "check", "policies"])).failure();
        assert!(printed.contains("console.yaml") && printed.contains(expected), "{printed}");
    }
}
