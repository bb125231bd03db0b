//! HCP Terraform's downloads, runs and ambiguous 404s, on a stand-in.

use serde_json::{Value, json};

use super::{declare, failure, read, secret, serve, site, state};
use crate::support::{FakeServer, Reply, Site, StateHost};

pub fn source(site: &Site, url: &str, workspace: &str) -> Value {
    json!({"hcp": {
        "hostname": url, "organization": "acme", "workspaces": {"prefix": "network-"},
        "workspace": workspace, "token": secret(site, "credential", StateHost::TOKEN),
    }})
}

#[tokio::test]
async fn the_token_stays_with_its_host_and_download_urls_stay_secret() {
    let (site, hcp, document) = (site(), StateHost::hcp(), state("vpc-1"));
    let archive = FakeServer::start(move |_| Reply::status(200).body(&document));
    hcp.hosted().write(String::new());
    hcp.hosted().archive = archive.url.clone();
    declare(&site, "network", source(&site, &hcp.server.url, "prod"));
    let server = serve(&site, &[]).await;

    assert_eq!(read(&server.client("reader"), "network").await[0], "vpc-1");
    let downloads = archive.requests();
    assert_eq!((downloads.len(), downloads[0].header("authorization")), (1, ""));

    let mut told = String::new();
    for status in [404, 200] {
        let spoilt = FakeServer::start(move |_| Reply::status(status));
        hcp.hosted().archive = spoilt.url.clone();
        hcp.hosted().write(String::new());
        told += &failure(&server, "network", "source_unavailable").await;
    }
    told += &server.stop().await;
    assert!(!told.contains(StateHost::DOWNLOAD_PATH), "{told}");
}

#[tokio::test]
async fn a_404_is_no_state_only_if_the_workspace_agrees() {
    let (site, hcp) = (site(), StateHost::hcp());
    declare(&site, "network", source(&site, &hcp.server.url, "prod"));
    declare(&site, "unseen", source(&site, &hcp.server.url, "unseen"));
    let server = serve(&site, &[]).await;

    server.client("reader").outputs("network").await.assert_problem(404, "no_state");
    failure(&server, "unseen", "source_denied").await;
    hcp.hosted().hides_state = true;
    hcp.hosted().write(state("vpc-1"));
    failure(&server, "network", "source_denied").await;
}

#[tokio::test]
async fn a_run_holds_a_state_only_while_it_applies() {
    let (site, hcp) = (site(), StateHost::hcp());
    declare(&site, "network", source(&site, &hcp.server.url, "prod"));
    hcp.hosted().write(state("vpc-1"));
    let server = serve(&site, &[]).await;
    let reader = server.client("reader");
    reader.outputs("network").await.ok();

    hcp.hosted().locked = true;
    hcp.hosted().run = Some("applying");
    reader.outputs("network").await.ok();
    hcp.hosted().write(state("vpc-2"));
    assert_eq!(read(&reader, "network").await, ["vpc-1", "held"]);

    // A user's lock holds too, but nothing tells it from the same user's next one.
    hcp.hosted().run = None;
    reader.outputs("network").await.assert_problem(409, "held");

    // The next run in the queue has taken the lock, and waits to be confirmed.
    hcp.hosted().run = Some("planned");
    assert_eq!(read(&reader, "network").await, ["vpc-2", "current"]);
}

#[tokio::test]
async fn the_api_is_where_service_discovery_says_and_on_no_other_host() {
    let (site, hosts) = (site(), [StateHost::hcp(), StateHost::hcp()]);
    for (host, (name, api)) in
        hosts.iter().zip([("scalr", "/api/tfe/v2/"), ("astray", "http://127.0.0.1:1/api/")])
    {
        host.hosted().api = Some(api);
        host.hosted().write(state("vpc-1"));
        declare(&site, name, source(&site, &host.server.url, "prod"));
    }
    let server = serve(&site, &[]).await;

    assert_eq!(read(&server.client("reader"), "scalr").await[0], "vpc-1");
    assert!(failure(&server, "astray", "source_unavailable").await.contains("names another host"));
}
