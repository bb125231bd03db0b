//! Real Terraform and OpenTofu write and lock states with their own backends.

use std::thread;

use serde_json::{Value, json};

use super::{declare, read, secret, serve, site};
use crate::support::{
    Azurite, Consul, Gcs, Kubernetes, Postgres, Site, Stack, StateHost, eventually,
};

const STACK: &str = r#"
variable "generation" { default = 1 }
variable "gate" { default = "true" }

resource "terraform_data" "vpc" {
  input            = "${terraform.workspace}-${var.generation}"
  triggers_replace = var.generation
  provisioner "local-exec" { command = var.gate }
}

output "vpc_id" { value = terraform_data.vpc.output }
"#;

/// Waits for the file `open`, or for the test's folder to go.
const GATE: &str = "-var=gate=touch waiting; while [ -e waiting -a ! -e open ]; do sleep 0.1; done";

fn initialised(stack: Stack, backend: &str, arguments: Value) -> Stack {
    let settings = json!({"terraform": {"backend": {backend: arguments}}});
    stack.write("backend.tf.json", &settings.to_string());
    stack.write("main.tf", STACK);
    stack.init()
}

/// Applies the default workspace and `prod`, which the producers `net-…` read.
fn apply_both_workspaces(stack: &Stack) {
    stack.apply(&[]);
    stack.run(&["workspace", "new", "prod"]).success();
    stack.apply(&[]);
}

/// Reads each workspace, and applies the last one again. Gives the lock that was seen meanwhile.
async fn follow(
    site: &Site,
    variables: &[(&str, &str)],
    stack: Stack,
    workspaces: &[&str],
) -> Value {
    let server = serve(site, variables).await;
    let (reader, operator) = (server.client("reader"), server.client("platform"));
    for workspace in workspaces {
        let found = read(&reader, &format!("net-{workspace}")).await;
        assert_eq!(found, [&format!("{workspace}-1"), "current"]);
    }

    let (last, others) = workspaces.split_last().unwrap();
    let (waiting, open) = (stack.path("waiting"), stack.path("open"));
    let applying = thread::spawn(move || stack.apply(&["-var=generation=2", GATE]));
    eventually("the apply runs", async || waiting.exists()).await;
    let lock = operator.status_of(&format!("net-{last}")).await["lock"].take();
    for other in others {
        assert_eq!(operator.status_of(&format!("net-{other}")).await["lock"], Value::Null);
    }
    std::fs::write(open, "").unwrap();
    applying.join().unwrap();

    assert_eq!(read(&reader, &format!("net-{last}")).await, [&format!("{last}-2"), "current"]);
    lock
}

#[tokio::test]
async fn azurerm_with_discovery() {
    let (site, azurite) = (site(), Azurite::start().await);
    let ((_proxy, proxy), certificate) = (azurite.proxy().await, azurite.certificate());
    let stack =
        Stack::empty("terraform").env("HTTPS_PROXY", &proxy).env("SSL_CERT_FILE", &certificate);
    let arguments = json!({
        "storage_account_name": "acme", "container_name": "states", "key": "live/net.tfstate",
        "access_key": Azurite::access_key(), "metadata_host": "azure.test",
    });
    let stack = initialised(stack, "azurerm", arguments);
    apply_both_workspaces(&stack);
    let key = secret(&site, "key", &Azurite::access_key());
    let arguments = json!({"access_key": key, "workspace": "{workspace}"});
    let source = Azurite::source(&azurite.url, "live/{stack}.tfstate", arguments);
    declare(&site, "{stack}-{workspace}", source);

    let lock = follow(&site, &[("SSL_CERT_FILE", &certificate)], stack, &["default", "prod"]).await;
    assert_eq!(lock["operation"], "OperationTypeApply");
}

#[tokio::test]
async fn gcs_with_discovery() {
    let (site, gcs) = (site(), Gcs::start().await);
    let arguments = Gcs::source(&gcs.url, "/live/net/", json!({"access_token": "t"}))["gcs"].take();
    let stack = initialised(Stack::empty("terraform"), "gcs", arguments);
    apply_both_workspaces(&stack);
    let arguments =
        json!({"access_token": secret(&site, "token", "t"), "workspace": "{workspace}"});
    declare(&site, "{stack}-{workspace}", Gcs::source(&gcs.url, "/live/{stack}/", arguments));

    let lock = follow(&site, &[], stack, &["default", "prod"]).await;
    assert_eq!(lock["operation"], "OperationTypeApply");
}

#[tokio::test]
async fn pg() {
    let postgres = Postgres::start();
    for (program, mut arguments) in [
        ("terraform", json!({})),
        ("tofu", json!({"schema_name": "Team \"Net\"", "table_name": "tofu states"})),
    ] {
        let site = site();
        arguments["conn_str"] = json!(postgres.url());
        let stack = initialised(Stack::empty(program), "pg", arguments.clone());
        apply_both_workspaces(&stack);
        arguments["conn_str"] = json!({"env": "STATES"});
        for workspace in ["default", "prod"] {
            arguments["workspace"] = json!(workspace);
            declare(&site, &format!("net-{workspace}"), json!({"pg": arguments}));
        }

        let settings = format!(
            "host=127.0.0.1 port={} user='postgres' dbname=postgres sslmode=disable",
            postgres.port
        );
        let conn_str = if program == "tofu" { settings } else { postgres.url() };
        let lock = follow(&site, &[("STATES", &conn_str)], stack, &["default", "prod"]).await;
        assert!(lock["who"].as_str().unwrap().starts_with("PostgreSQL process"), "{program}");
    }
}

#[tokio::test]
async fn http() {
    let (site, host) = (site(), StateHost::http());
    let address = format!("{}{}", host.server.url, StateHost::GITLAB_PATH);
    let mut arguments = json!({
        "address": address, "lock_address": address, "unlock_address": address, "retry_max": 1,
        "username": "ci", "password": StateHost::TOKEN,
    });
    let stack = initialised(Stack::empty("tofu"), "http", arguments.clone());
    stack.apply(&[]);
    arguments["password"] = secret(&site, "token", StateHost::TOKEN);
    declare(&site, "net-default", json!({"http": arguments}));

    assert_eq!(follow(&site, &[], stack, &["default"]).await["who"], "ci");
}

/// Gives the stack about a megabyte that does not compress, which its state holds twice.
fn with_ballast(stack: Stack) -> Stack {
    let mut random = fastrand::Rng::with_seed(1);
    stack.write("ballast", &String::from_iter((0..900_000).map(|_| random.alphanumeric())));
    stack.write("ballast.tf", r#"resource "terraform_data" "ballast" { input = file("ballast") }"#);
    stack
}

#[tokio::test]
async fn consul_plain_and_in_compressed_chunks() {
    let consul = Consul::start().await;
    let [writer, reader] =
        [consul.token("write", "states").await, consul.token("read", "states").await];
    for (stack, path, gzip) in [
        (Stack::empty("tofu"), "states/small", false),
        (with_ballast(Stack::empty("terraform")), "states/large", true),
    ] {
        let site = site();
        let mut arguments = json!({"address": consul.url.trim_start_matches("http://"), "scheme": "http", "path": path, "gzip": gzip, "access_token": writer});
        let stack = initialised(stack, "consul", arguments.clone());
        apply_both_workspaces(&stack);
        assert_eq!(consul.pairs(path).await.keys().any(|key| key.starts_with("tfstate.")), gzip);
        arguments["access_token"] = secret(&site, "token", &reader);
        for workspace in ["default", "prod"] {
            arguments["workspace"] = json!(workspace);
            declare(&site, &format!("net-{workspace}"), json!({"consul": arguments}));
        }

        assert_eq!(
            follow(&site, &[], stack, &["default", "prod"]).await["operation"],
            "OperationTypeApply"
        );
    }
}

#[tokio::test]
async fn kubernetes_in_several_secrets_with_the_least_rights() {
    let (site, cluster) = (site(), Kubernetes::start().await);
    let rules = json!([
        {"apiGroups": [""], "resources": ["secrets"], "verbs": ["list"]},
        {"apiGroups": ["coordination.k8s.io"], "resources": ["leases"], "verbs": ["get"]},
    ]);
    let token = cluster.account("states", rules).await;
    let mut arguments = json!({"secret_suffix": "net", "namespace": "states", "config_path": cluster.file("kubeconfig"), "labels": {"team": "net"}});
    let stack =
        initialised(with_ballast(Stack::empty("terraform")), "kubernetes", arguments.clone());
    apply_both_workspaces(&stack);
    assert_eq!(
        cluster.api.get("/api/v1/namespaces/states/secrets/tfstate-prod-net-part-1").await.status,
        200
    );
    arguments["token"] = secret(&site, "token", &token);
    for workspace in ["default", "prod"] {
        arguments["workspace"] = json!(workspace);
        declare(&site, &format!("net-{workspace}"), json!({"kubernetes": arguments}));
    }
    // The same cluster's keys, which it shows to no stranger.
    let access = json!({"config_path": cluster.file("kubeconfig"), "token": arguments["token"]});
    site.declare(
        "issuers",
        "cluster",
        json!({"url": cluster.url, "audience": "outcrop", "kubernetes": access}),
    );
    let identities =
        json!([{"issuer": "cluster", "claims": {"sub": "system:serviceaccount:states:outcrop"}}]);
    site.declare(
        "consumers",
        "pod",
        json!({"identities": identities, "reads": {"net-prod": "vpc_id"}}),
    );

    assert_eq!(
        follow(&site, &[], stack, &["default", "prod"]).await["operation"],
        "OperationTypeApply"
    );
    let (server, token) = (serve(&site, &[]).await, cluster.token("states", &["outcrop"]).await);
    assert_eq!(read(&server.anonymous().with_token(&token), "net-prod").await[0], "prod-2");
}
