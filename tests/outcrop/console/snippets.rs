//! The HCL on a consumer's page, given to Terraform.

use serde_json::{Value, json};

use super::operating;
use crate::support::{
    AppConfiguration, Browser, Consul, Moto, REGION, Server, Site, Stack, State, eventually,
    eventually_some,
};

/// A string and a list, each the only output of its producer.
fn samples() -> [(&'static str, Value); 2] {
    [("1.net", json!(["a", "b"])), ("dns", json!("[\"${not}\", JSON"))]
}

fn site(mirrors: Value) -> Site {
    let site = Site::with_network();
    site.operator("platform");
    for (producer, value) in samples() {
        site.local_producer(producer, &State::of(json!({"zones": value})));
    }
    site.consumer("payments", json!({"reads": {"1.net": "*", "dns": "*"}, "mirrors": mirrors}));
    site
}

/// What the Copy button of the snippet with this title gives.
async fn copy(browser: &Browser, server: &Server<'_>, producer: &str, title: &str) -> String {
    server.client("platform").status_of(producer).await;
    browser.open(&format!("{}/console/consumers/payments?producer={producer}", server.url)).await;
    let snippet = format!(".snippet:has(summary:has-text('{title}'))");
    if browser.ask::<Vec<String>>("text", &[&format!("{snippet}[open]")]).await.is_empty() {
        browser.step("click", &[&format!("{snippet} summary")]).await;
    }
    let before: String = browser.ask("clipboard", &[]).await;
    browser.step("click", &[&format!("{snippet} button")]).await;
    let copied = async || Some(browser.ask("clipboard", &[]).await).filter(|text| *text != before);
    eventually_some("the HCL is copied", copied).await
}

/// Terraform parses it, and finds it formatted.
fn pasted(hcl: &str) -> Stack {
    let stack = Stack::empty("terraform");
    stack.write("main.tf", &format!("{hcl}\noutput \"zones\" {{\n  value = local.zones\n}}\n"));
    stack.run(&["fmt", "-check", "-diff"]).success();
    stack
}

#[tokio::test]
async fn each_way_of_reading_with_a_token_gives_the_value() {
    let site = site(json!([]));
    let server = site.serve().await;
    let (browser, token) = (operating(&site, &server).await, site.issuer.token("payments"));
    for title in ["terraform_remote_state", "The http data source"] {
        let stack = pasted(&copy(&browser, &server, "1.net", title).await);
        let stack = stack.env("TF_HTTP_PASSWORD", &token).env("TF_VAR_outcrop_token", &token);
        assert_eq!(stack.init().apply(&[])["zones"], json!(["a", "b"]), "{title}");
    }

    // The remote backend needs HTTPS.
    let certified = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
    site.write("cert.pem", certified.cert.pem());
    site.write("key.pem", certified.signing_key.serialize_pem());
    let flags =
        ["--tls-cert", "cert.pem", "--tls-key", "key.pem", "--database", "sqlite://secure.db"];
    let secure = site.serve_with(&flags).await;
    site.write("policies/console.yaml", format!("console: {{ url: '{}' }}", secure.url));
    let page = format!("{}/console/consumers/payments", server.url);
    browser.wait_until_shown(&page, "#hcl", &secure.url).await;
    let host = secure.url.trim_start_matches("https://").replace('.', "_");
    let stack = pasted(&copy(&browser, &server, "1.net", "The remote backend").await)
        .env("SSL_CERT_FILE", site.path("cert.pem").to_str().unwrap())
        .env(&format!("TF_TOKEN_{host}"), &token);
    assert_eq!(stack.init().apply(&[])["zones"], json!(["a", "b"]));
}

#[tokio::test]
async fn an_ssm_mirror_is_read_in_its_own_region() {
    let moto = Moto::start().await;
    let site = site(json!([{"ssm": {"prefix": "/app", "region": REGION}}]));
    let mut command = site.serve_command(&[]);
    let server = Server::start(&site, command.env("AWS_ENDPOINT_URL", &moto.url)).await;
    let browser = operating(&site, &server).await;
    for (producer, value) in samples() {
        let stack = pasted(&copy(&browser, &server, producer, "The mirror").await);
        let name = format!("/app/{producer}/zones");
        eventually("the mirror fills", async || moto.parameter(&name).await.is_some()).await;
        let stack = stack.env("AWS_ENDPOINT_URL", &moto.url).env("AWS_REGION", "us-west-2");
        assert_eq!(stack.init().apply(&[])["zones"], value);
    }
}

#[tokio::test]
async fn a_consul_mirror_is_read_and_a_missing_key_fails_the_plan() {
    let consul = Consul::start().await;
    let token = json!({"file": "../token"});
    let mirror =
        json!({"address": consul.url, "datacenter": "dc1", "prefix": "app", "token": token});
    let site = site(json!([{"consul": mirror}]));
    site.write("token", consul.token("write", "app").await);
    let server = site.serve().await;
    let (browser, token) = (operating(&site, &server).await, consul.token("read", "app").await);
    let mut stacks = Vec::new();
    for (producer, value) in samples() {
        let hcl = copy(&browser, &server, producer, "The mirror").await;
        assert!(hcl.contains(r#""dc1""#), "{hcl}");
        let folder = format!("app/{producer}");
        eventually("the mirror fills", async || !consul.pairs(&folder).await.is_empty()).await;
        let stack = pasted(&hcl).env("CONSUL_HTTP_ADDR", &consul.url);
        let stack = stack.env("CONSUL_HTTP_TOKEN", &token).init();
        assert_eq!(stack.apply(&[])["zones"], value);
        stacks.push(stack);
    }

    site.apply("dns", &State::of(json!({"zones": ""})));
    consul.wait_for_values("app/dns", json!({"zones": ""})).await;
    assert_eq!(stacks[1].apply(&[])["zones"], "");
    site.apply("dns", &State::of(json!({"name": "a"})).sensitive("zones", "now-a-secret"));
    consul.wait_for_values("app/dns", json!({"name": "a"})).await;
    assert!(stacks[1].run(&["plan"]).failure().contains("does not exist"));
}

/// Its provider reads only from Azure.
#[tokio::test]
async fn the_hcl_for_app_configuration_parses_and_declares_its_variable() {
    let (store, secret) = (AppConfiguration::start(), json!({"file": "../connection"}));
    let mirror = json!({"endpoint": store.url, "prefix": "app", "label": "prod", "connection_string": secret});
    let site = site(json!([{"azure_app_configuration": mirror}]));
    site.write("connection", store.connection_string());
    let server = site.serve().await;
    let hcl = copy(&operating(&site, &server).await, &server, "1.net", "The mirror").await;
    pasted(&hcl);
    for text in [r#"variable "configuration_store_id""#, r#""app/1.net/zones""#, r#""prod""#] {
        assert!(hcl.contains(text), "{hcl}");
    }
}

also_in_firefox!(each_way_of_reading_with_a_token_gives_the_value);
