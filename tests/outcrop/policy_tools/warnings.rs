//! The warnings of `outcrop policy check`.

use serde_json::json;

use super::{findings, policy};
use crate::support::Site;

#[test]
fn a_warning_has_a_line_and_fails_only_a_strict_check() {
    let site = Site::with_network();
    let text = "consumers:\n  wide:\n    reads:\n      network: [vpc_id]\n      '*': ['*']\n";
    site.write("policies/wide.yaml", text);

    let checked = policy(&site, "check", &[]);
    let warning = "policies/wide.yaml:5: warning: the consumer `wide` is granted every output of every producer";
    assert!(checked.stderr.starts_with(warning), "{checked:?}");
    assert!(checked.success().ends_with("Warnings: 1.\n"));
    let report = findings(policy(&site, "check", &["--strict", "--json"]));
    assert_eq!((&report["valid"], &report["warnings"][0]["line"]), (&json!(true), &json!(5)));

    site.write("policies/wide.yaml", format!("{text}    allow_broad: true\n"));
    assert_eq!(policy(&site, "check", &["--strict", "--json"]).json()["warnings"], json!([]));
    site.write("policies/wide.yaml", format!("{text}    alow_broad: true\n"));
    let report = findings(policy(&site, "check", &["--json"]));
    assert_eq!((&report["valid"], &report["errors"][0]["line"]), (&json!(false), &json!(6)));
}

#[test]
fn broad_entries_are_told_from_narrow_ones() {
    let who = |claims| json!({"identities": {"issuer": "ci", "claims": claims}});
    let organization = "admits a whole organization";
    let trusting = |trust| json!({"source": {"local": {"path": "x"}}, "trust": trust});
    for (section, entry, warning) in [
        ("consumers", json!({"reads": {"net*": "private_*"}}), ""),
        ("consumers", json!({"reads": {"network": ["a", "*"]}}), "every output of `network`"),
        ("consumers", json!({"reads": {"*": "vpc_id"}}), "outputs of every producer"),
        ("consumers", who(json!({"repository_owner_id": "1", "ref": "main"})), organization),
        ("consumers", who(json!({"repository": ["acme/web", "acme/*"]})), organization),
        ("consumers", who(json!({"sub": "repo:acme/*:environment:prod"})), organization),
        ("consumers", who(json!({"sub": "organization:acme:project:*"})), organization),
        ("consumers", who(json!({"sub": "organization:acme:project:*:workspace:web:*"})), ""),
        ("consumers", who(json!({"sub": "repo:acme/web:*"})), ""),
        ("consumers", who(json!({"repository": "acme/web-*"})), ""),
        ("operators", who(json!({"email": "*@acme.example"})), organization),
        ("operators", who(json!({"repository": "acme/ops", "ref": "*"})), "every branch"),
        ("operators", who(json!({"repository": "acme/ops", "environment": "ops"})), ""),
        ("operators", who(json!({"groups": "platform"})), ""),
        ("producers", trusting("*"), "silences the leak guard"),
        ("producers", trusting("db_*"), ""),
    ] {
        let site = Site::with_network();
        site.declare(section, "entry", entry.clone());
        let warnings = policy(&site, "check", &["--json"]).json()["warnings"].to_string();
        assert!(
            warnings.contains(warning) && warning.is_empty() == (warnings == "[]"),
            "{entry}: {warnings}"
        );
    }
}

#[tokio::test]
async fn an_identity_that_admits_a_platforms_other_customers_is_loud_and_still_loads() {
    for (url, claims, missing) in [
        (
            "https://agent.buildkite.com",
            json!({"pipeline_slug": "payments"}),
            Some("organization_id"),
        ),
        (
            "https://agent.buildkite.com",
            json!({"sub": "organization:acme:pipeline:payments:*"}),
            None,
        ),
        ("https://accounts.google.com", json!({"email": "pay*@gmail.com"}), Some("hd")),
        ("https://accounts.google.com", json!({"email": "ci@acme.iam.gserviceaccount.com"}), None),
        ("https://scalr.io", json!({"scalr_workspace_name": "payments"}), Some("scalr_account_id")),
    ] {
        let site = Site::with_network();
        site.operator("platform");
        site.declare(
            "issuers",
            "shared",
            json!({"url": url, "audience": "outcrop", "jwks_file": "../jwks.json"}),
        );
        site.declare(
            "consumers",
            "app",
            json!({"identities": {"issuer": "shared", "claims": claims}}),
        );
        let warnings = policy(&site, "check", &["--json"]).json()["warnings"].to_string();
        assert_eq!(warnings.contains("ANYONE"), missing.is_some(), "{claims}: {warnings}");
        if let Some(claim) = missing {
            site.serve().await.wait_for_status(&format!("a claim such as `{claim}`")).await;
        }
    }
}

#[test]
fn a_trigger_that_would_block_or_be_refused_is_named() {
    let token = json!({"env": "TOKEN"});
    let hcp = json!({"hcp": {"workspace_id": "ws-9", "token": token}});
    let atlantis = json!({"atlantis": {"url": "https://atlantis.test", "token": token, "repository": "a/b", "ref": "v1.2.0", "projects": "p"}});
    for (mut trigger, key, value) in
        [(hcp, "/hcp/plan_only", json!(false)), (atlantis, "/atlantis/base_branch", json!("main"))]
    {
        let [_, kind, key] = key.split('/').collect::<Vec<_>>()[..] else { panic!() };
        let warnings = |trigger: &serde_json::Value| {
            let site = Site::with_network();
            site.consumer("app", json!({"reads": {"network": "vpc_id"}, "triggers": [trigger]}));
            policy(&site, "check", &["--json"]).json()["warnings"].to_string()
        };
        assert!(warnings(&trigger).contains(key), "{key}");
        trigger[kind][key] = value;
        assert_eq!(warnings(&trigger), "[]");
    }
}
