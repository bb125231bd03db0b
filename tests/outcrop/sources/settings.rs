//! Mistakes in a source's settings. Nothing here is ever contacted.

use serde_json::json;

use super::{declare, site};
use crate::support::{Azurite, Gcs, run};

#[test]
fn a_mistake_is_named_and_a_pasted_secret_is_not_repeated() {
    let kept = json!({"env": "SECRET"});
    let azure = |key, arguments| Azurite::source("https://azure.test", key, arguments);
    let hcp = |host, workspaces| json!({"hcp": {"hostname": host, "organization": "acme", "workspaces": workspaces, "token": kept}});
    let cases = [
        ("a", azure("net", json!({"access_key": "pasted"})), "never holds a secret"),
        ("a", azure("net", json!({"access_key": kept, "sas_token": kept})), "not both"),
        ("a", azure("net", json!({"sas_token": kept, "client_secret": kept})), "not both"),
        ("a", azure("a/../b", json!({})), "a blob's name"),
        ("a", Gcs::source("http://gcs.test", "net", json!({})), "an https:// URL"),
        ("a", json!({"http": {"address": "https://ci:pasted@state.test"}}), "without a user name"),
        (
            "a",
            json!({"http": {"address": "https://state.test", "password": kept}}),
            "needs a `username`",
        ),
        (
            "a",
            json!({"http": {"address": "https://state.test", "workspace": "prod"}}),
            "unknown key",
        ),
        ("a", json!({"pg": {"conn_str": "postgres://ci:pasted@db.test"}}), "never holds a secret"),
        (
            "{w}",
            json!({"pg": {"conn_str": kept, "workspace": "{w}"}}),
            "a source that can be listed",
        ),
        ("a", json!({"s3": {"bucket": "b", "key": "k", "insecure": true}}), "OUTCROP_CA_FILE"),
        (
            "a",
            json!({"s3": {"bucket": "b", "key": "k", "access_key": kept}}),
            "both `access_key` and `secret_key`",
        ),
        (
            "a",
            json!({"s3": {"bucket": "b", "key": "k", "secret_key": "pasted", "access_key": kept}}),
            "never holds a secret",
        ),
        (
            "a",
            azure("net", json!({"client_certificate_password": "pasted"})),
            "use a managed identity",
        ),
        (
            "a",
            json!({"kubernetes": {"secret_suffix": "s", "exec": {"command": "x"}}}),
            "starts no program",
        ),
        ("a", hcp("tfe.test", json!({"tags": ["net"]})), "one workspace"),
        ("a", hcp("http://tfe.test", json!({"name": "net"})), "a host such as"),
        (
            "a",
            hcp("tfe.test:8443", json!({"prefix": "net-"})),
            "`workspaces.prefix` and `workspace`",
        ),
    ];
    for (name, source, message) in cases {
        let site = site();
        declare(&site, name, source);
        let printed = run(&mut site.outcrop(&["policy", "check", "policies"])).failure();
        assert!(printed.contains(message) && !printed.contains("pasted"), "{message}: {printed}");
    }
}
