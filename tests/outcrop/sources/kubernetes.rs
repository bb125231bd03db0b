//! What is particular to the `kubernetes` source. A real cluster is in `written_by_terraform.rs`.

use serde_json::json;

use super::{declare, failure, secret, serve, site};
use crate::support::{FakeServer, Reply};

#[tokio::test]
async fn an_answer_that_is_not_the_api_servers_means_neither_no_state_nor_no_lock() {
    let proxy = FakeServer::start(|request| match &request.path {
        path if path.ends_with("/blank/secrets") => Reply::json(&json!({})),
        path if path.ends_with("/secrets") => Reply::json(&json!({"items": null})),
        path if path.contains("/unrouted/") => Reply::status(404).body("{}"),
        _ => Reply::status(404).body(json!({"kind": "Status", "reason": "NotFound"}).to_string()),
    });
    let site = site();
    let token = secret(&site, "token", "for-the-proxy");
    for name in ["blank", "unrouted", "empty"] {
        let arguments =
            json!({"secret_suffix": "net", "namespace": name, "host": proxy.url, "token": token});
        declare(&site, name, json!({"kubernetes": arguments}));
    }
    let server = serve(&site, &[]).await;
    for name in ["blank", "unrouted"] {
        let status = failure(&server, name, "source_unavailable").await;
        assert!(status.contains("not what this backend sends"), "{status}");
    }
    assert_eq!(server.client("reader").outputs("empty").await.code().as_deref(), Some("no_state"));
}
