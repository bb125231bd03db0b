//! `outcrop scan`, on folders and local states.

use std::fs;

use serde_json::{Value, json};

use crate::support::{FakeServer, Reply, Site, State, run};

fn scan(site: &Site, arguments: &[&str]) -> (Value, String) {
    let finished = run(site.outcrop(&["scan", "--json"]).args(arguments));
    (serde_json::from_str(&finished.stdout).expect(&finished.stderr), finished.failure())
}

/// A state that recorded these `(module, backend, config)`, each as a block named `up`.
pub fn recorded(blocks: &[(&str, &str, Value)]) -> String {
    let resource = |(module, backend, config): &(&str, &str, Value)| {
        let outputs = json!({"value": {"canary-name": "canary-value"}});
        let attributes = json!({"backend": backend, "config": {"value": config}, "outputs": outputs, "workspace": null});
        let mark = json!([{"type": "get_attr", "value": "config"}, {"type": "get_attr", "value": "prefix"}]);
        let instance = json!({"index_key": "canary-key", "attributes": attributes, "sensitive_attributes": [mark]});
        json!({"module": module, "mode": "data", "type": "terraform_remote_state", "name": "up", "instances": [instance]})
    };
    let resources: Vec<_> = blocks.iter().map(resource).collect();
    json!({"version": 4, "serial": 1, "lineage": "a", "outputs": {}, "resources": resources})
        .to_string()
}

#[test]
fn every_backend_is_drafted_as_a_valid_source_with_no_credential() {
    let site = Site::new();
    let s3 = json!({"bucket": "b", "key": "a \"b\"\n#: é/x.tfstate", "secret_key": "canary", "assume_role": {"external_id": "canary"}, "endpoints": {"s3": "https://u:canary@s3.example"}});
    let azure = json!({"storage_account_name": "acme", "container_name": "c", "key": "null", "sas_token": "canary"});
    let hcp = json!({"organization": "acme", "workspaces": {"name": "net"}, "token": "canary"});
    let http = json!({"address": "https://canary:canary@git.example/state/dns", "username": "canary", "password": "canary"});
    let blocks = [
        ("module.a[\"canary\"]", "s3", s3),
        ("module.b", "azurerm", azure),
        ("module.c", "remote", hcp),
        ("module.d", "http", http),
        ("module.e", "pg", json!({"conn_str": "postgres://u:canary@db/states"})),
        ("module.f", "gcs", json!({"bucket": "g", "credentials": "canary"})),
        ("module.g", "gcs", json!({"bucket": "g", "prefix": "canary"})),
        ("module.h", "http", json!({"address": "https://git.example/state?token=canary"})),
        ("module.i", "consul", json!({"path": "x", "access_token": "canary"})),
    ];
    site.write("app/app.tfstate", recorded(&blocks));

    let (report, printed) = scan(&site, &["app/app.tfstate", "--out", "policies"]);
    let for_people = run(&mut site.outcrop(&["scan", "app"])).failure();
    let read = |file| fs::read_to_string(site.path("policies").join(file)).unwrap();
    let drafts = read("producers.yaml") + &read("consumers.yaml");
    let all = printed + &for_people + &drafts;
    assert!(!all.contains("canary"), "{all}");
    assert_eq!(report["consumers"]["app-app"]["unresolved"].as_array().unwrap().len(), 3);
    let checked = run(&mut site.outcrop(&["policy", "check", "policies"])).success();
    assert!(checked.contains("producers: 6, consumers: 1"), "{checked}");

    fs::remove_file(site.path("policies/producers.yaml")).unwrap();
    site.write("policies/consumers.yaml", "mine");
    let refused = run(&mut site.outcrop(&["scan", "app", "--out", "policies"])).failure();
    assert!(refused.contains("consumers.yaml exists"), "{refused}");
    assert_eq!(read("consumers.yaml"), "mine");
    assert!(!site.path("policies/producers.yaml").exists());
}

const COMPUTED: &str = r#"
data "terraform_remote_state" "up" {
  backend = "s3"
  config  = { bucket = "b", key = "${var.env}/net.tfstate" }
}
output "o" { value = data.terraform_remote_state.up.outputs.vpc_id }
"#;

#[test]
fn states_resolve_variables_for_each_workspace_and_for_a_partial_backend() {
    let site = Site::new();
    let reading = |key: &str| recorded(&[("", "s3", json!({"bucket": "b", "key": key}))]);
    site.write("all/app/main.tf", COMPUTED);
    site.write("all/app/terraform.tfstate.d/dev/terraform.tfstate", reading("dev/net.tfstate"));
    site.write("all/app/terraform.tfstate.d/prod/terraform.tfstate", reading("prod/net.tfstate"));
    site.write("all/app/.terraform/modules/m/main.tf", "not HCL");
    site.write("all/web/main.tf", format!("terraform {{\nbackend \"s3\" {{}}\n}}{COMPUTED}"));

    let (report, _) = scan(&site, &["all"]);
    assert_eq!(report["problems"], json!([]));
    assert_eq!(report["consumers"]["web"]["unresolved"][0]["cause"], "`key` is computed");
    site.write("all/web.tfstate", reading("prod/net.tfstate"));
    let (report, _) = scan(&site, &["all"]);
    for (consumer, producer) in
        [("app-dev", "dev-net"), ("app-prod", "prod-net"), ("web", "prod-net")]
    {
        let reading = json!({"blocks": ["data.terraform_remote_state.up"], "outputs": ["vpc_id"], "all_outputs": false, "withheld": {}});
        assert_eq!(
            report["consumers"][consumer]["reads"],
            json!({producer: reading}),
            "{report:#}"
        );
    }
}

#[test]
fn an_existing_policy_gives_names_and_states_and_is_not_drafted_again() {
    let site = Site::with_network();
    let block = COMPUTED
        .replace("\"s3\"", "\"local\"")
        .replace("bucket = \"b\"", "path = \"${path.module}/../states/network.tfstate\"");
    site.write("app/main.tf", block);
    let (report, _) = scan(&site, &["app", "--policies", "policies", "--out", "policies/new"]);
    assert_eq!(report["producers"]["network"]["secrets"], 1);
    assert_eq!(report["drafted"], json!(["policies/new/consumers.yaml"]));
    run(&mut site.outcrop(&["policy", "check", "policies"])).success();
}

#[test]
fn what_cannot_be_read_is_a_finding_and_quotes_nothing() {
    let site = Site::new();
    site.write("all/good/main.tf", "output \"o\" { value = 1 }");
    site.write("all/good/terraform.tfstate", State::of(json!({"o": 1})).render());
    run(&mut site.outcrop(&["scan", "all"])).success();

    site.write("all/a/main.tf", "\nx = \"canary\" canary");
    site.write("all/b/main.tf", [0xFF, 0xFE, b'a', 0]);
    site.write(
        "all/c/main.tf.json",
        format!("{{\"locals\":{}{}}}", "[".repeat(999), "]".repeat(999)),
    );
    site.write("all/d/main.tf", "module \"m\" { source = \"./gone\" }");
    site.write("all/e.tfstate", "{\"version\": 4, \"outputs\": canary");
    let printed = run(&mut site.outcrop(&["scan", "all"])).failure();
    for cause in ["a/main.tf:2:", "not UTF-8", "levels deep", "module ./gone", "[state_malformed]"]
    {
        assert!(printed.contains(cause) && !printed.contains("canary"), "{cause}: {printed}");
    }
    for (location, cause) in [
        ("absent", "cannot read the folder"),
        ("policies", "no Terraform file and no state"),
        ("all/good/main.tf", "give its folder"),
        ("ftp://host/states", "only s3://"),
    ] {
        assert!(run(&mut site.outcrop(&["scan", location])).failure().contains(cause), "{cause}");
    }
}

#[test]
fn a_recorded_block_counts_though_its_file_is_changed_or_unreadable() {
    let site = Site::new();
    let state = recorded(&[("", "s3", json!({"bucket": "b", "key": "net.tfstate"}))]);
    site.write("app/terraform.tfstate", state);
    let app = |text: &str| {
        site.write("app/main.tf", text);
        scan(&site, &["app"]).0["consumers"]["app"].clone()
    };
    let block = json!(["data.terraform_remote_state.up"]);
    assert_eq!(app("output \"o\" { value = 1 }")["not_applied"], block);

    let by_hand = COMPUTED.replace("\"s3\"", "\"http\"").replace(
        "bucket = \"b\"",
        "address = \"https://o.test/v1/producers/net-${var.env}/state\"",
    );
    let migrated = app(&by_hand);
    assert_eq!((&migrated["through_outcrop"], &migrated["reads"]), (&json!(["net-*"]), &json!({})));
    assert_eq!(migrated["not_applied"], block);

    assert_eq!(app("not understood")["reads"]["net"]["all_outputs"], true);
    site.write("app/uses.tf", "not understood");
    assert_eq!(app(COMPUTED)["reads"]["net"]["all_outputs"], true);
}

#[test]
fn a_prefix_with_no_state_does_not_pass() {
    let site = Site::new();
    site.write("app/main.tf", "output \"o\" { value = 1 }");
    let empty = "<ListBucketResult><IsTruncated>false</IsTruncated></ListBucketResult>";
    let s3 = FakeServer::start(move |_| Reply::status(200).body(empty));
    let mut command = site.outcrop(&["scan", "app", "s3://states/ap/"]);
    let printed = run(command.env("AWS_ENDPOINT_URL", &s3.url).env("AWS_REGION", "eu-west-1"));
    let printed = printed.failure();
    assert!(printed.contains("there is no state under s3://states/ap/"), "{printed}");
}

#[test]
fn a_migrated_stack_is_not_cleared_without_its_state() {
    let site = Site::new();
    let address = "address = \"https://o.test/v1/producers/net/state\"";
    let migrated = COMPUTED.replace("\"s3\"", "\"http\"").replace("bucket = \"b\"", address);
    site.write("app/main.tf", migrated);
    let is_doubted = || run(&mut site.outcrop(&["scan", "app"])).success().contains("not scanned");
    assert!(is_doubted());
    site.write("app/terraform.tfstate", recorded(&[]));
    assert!(!is_doubted());
}

pub fn block(name: &str, bucket: &str, key: &str) -> String {
    format!(
        "data \"terraform_remote_state\" \"{name}\" {{\n backend = \"s3\"\n config = {{ bucket = {bucket}, key = {key} }}\n}}\n\
         output \"{name}\" {{ value = data.terraform_remote_state.{name}.outputs.id }}\n"
    )
}

#[test]
fn variables_come_from_where_terraform_takes_them() {
    let site = Site::new();
    let variables = ["a", "b", "c", "d", "e"]
        .map(|name| format!("variable \"{name}\" {{ default = \"default\" }}\n"));
    let key = r#""${var.a}/${var.b}/${var.c}/${var.d}/${var.e}""#;
    site.write(
        "app/main.tf",
        variables.concat() + "terraform {\n backend \"s3\" {}\n}\n" + &block("up", "\"b\"", key),
    );
    site.write("app/terraform.tfvars", "b = \"tfvars\"\nc = \"tfvars\"\n");
    site.write("app/x.auto.tfvars.json", r#"{"c": "auto", "d": "auto"}"#);
    site.write("app/prod.tfvars", "d = \"file\"\ne = \"file\"\n");
    site.write("config/backend.hcl", "bucket = \"b\"\nsecret_key = \"canary\"\n");
    let flags = "app --var e=flag --var-file prod.tfvars --backend-config config/backend.hcl --backend-config key=own.tfstate";

    let (report, _) = scan(&site, &Vec::from_iter(flags.split(' ')));
    let name = "tfvars-auto-file-flag";
    assert_eq!(report["producers"][name]["location"], "s3://b/default/tfvars/auto/file/flag");
    assert_eq!(report["consumers"]["own"]["reads"][name]["outputs"], json!(["id"]));
    let mistyped = run(&mut site.outcrop(&["scan", "app", "--var-file", "prd.tfvars"])).failure();
    assert!(mistyped.contains("there is no prd.tfvars"), "{mistyped}");
}

#[test]
fn stacks_that_differ_only_in_their_workspaces_prefix_are_two_consumers() {
    let site = Site::new();
    for name in ["shop", "blog"] {
        let own = format!(
            "terraform {{\n backend \"s3\" {{\n bucket = \"b\"\n key = \"k\"\n workspace_key_prefix = \"{name}\"\n }}\n}}\n"
        );
        site.write(
            &format!("stacks/{name}/main.tf"),
            own + &block("up", "\"b\"", &format!("\"of-{name}\"")),
        );
    }
    let (report, _) = scan(&site, &["stacks"]);
    for name in ["shop", "blog"] {
        assert_eq!(
            Vec::from_iter(report["consumers"][name]["reads"].as_object().unwrap().keys()),
            [&format!("of-{name}")]
        );
    }
}

#[test]
fn a_regular_estate_is_drafted_with_discovery_and_for_each() {
    let site = Site::new();
    for env in ["dev", "prod"] {
        let blocks = ["vpc", "dns", "db", "queue"].map(|name| {
            block(
                name,
                &format!("\"acme-{env}\", kms_key_id = \"alias/state\", force_path_style = true"),
                &format!("\"{name}/terraform.tfstate\""),
            )
        });
        site.write(&format!("stacks/{env}/app/main.tf"), blocks.concat());
    }
    scan(&site, &["stacks", "--out", "drafted"]);
    let read = |file: &str| -> Value {
        serde_saphyr::from_str(&fs::read_to_string(site.path(file)).unwrap()).unwrap()
    };
    let (for_each, ids) = (json!({"env": ["dev", "prod"]}), json!(["id"]));
    let s3 = json!({"bucket": "acme-{env}", "key": "{stack}/terraform.tfstate", "kms_key_id": "alias/state", "use_path_style": true});
    assert_eq!(
        read("drafted/producers.yaml")["producers"],
        json!({"{env}-{stack}": {"for_each": for_each, "source": {"s3": s3}}})
    );
    let reads = json!({"{env}-vpc": ids, "{env}-dns": ids, "{env}-db": ids, "{env}-queue": ids});
    assert_eq!(
        read("drafted/consumers.yaml")["consumers"],
        json!({"{env}-app": {"for_each": for_each, "identities": [], "reads": reads}})
    );
}
