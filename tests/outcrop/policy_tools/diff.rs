//! `outcrop policy diff`.

use std::fs;

use serde_json::{Value, json};

use super::findings;
use crate::support::{Estate, Finished, Site, run};

const OLD: &str = "
issuers:
  ci: { url: 'https://ci.test', audience: outcrop, jwks_file: keys.json, claims: { org: acme } }
producers:
  network: { source: { local: { path: network.tfstate } }, withhold: ['private_debug*'] }
  'app-{stack}': { source: { local: { path: '{stack}.tfstate' } } }
consumers:
  payments:
    identities: { issuer: ci, claims: { sub: payments, ref: main } }
    reads: { network: [vpc_id, 'private_*'] }
    mirrors: { ssm: { prefix: /payments, region: eu-west-1 } }
";

fn diff(changes: &[(&str, &str)], flags: &[&str]) -> Finished {
    let site = Site::new();
    site.write("old/policy.yaml", OLD);
    let new = changes.iter().fold(OLD.to_owned(), |text, (from, to)| {
        assert!(text.contains(from), "{from}");
        text.replace(from, to)
    });
    site.write("new/renamed.yaml", new);
    run(site.outcrop(&["policy", "diff", "old", "./new/"]).args(flags))
}

#[test]
fn a_change_that_keeps_all_access_is_no_finding() {
    let reworded =
        [("[vpc_id, 'private_*']", "['private_*', private_ids], 'net*': vpc_id"), ("\n", "\r\n")];
    assert_eq!(
        diff(&reworded, &[]).success(),
        "No access changes, and no parameter is created or deleted.\n"
    );
    assert_eq!(diff(&[], &["--json"]).json()["gained"], json!([]));
}

#[test]
fn each_kind_of_change_is_described() {
    for (from, to, expected) in [
        ("[vpc_id, 'private_*']", "['p*'], 'app-w*': url", "\
Access gained:
- payments: url of discovered app-w*
- payments: p* of network, except private_*, private_debug*

Access lost:
- payments: vpc_id of network

Parameters created:
- /payments/app-w*/url in ssm::eu-west-1:/payments
- /payments/network/p* in ssm::eu-west-1:/payments, except private_*, private_debug*

Parameters deleted:
- /payments/network/vpc_id in ssm::eu-west-1:/payments
"),
        ("withhold: ['private_debug*']", "leak_guard: report", "\
Access gained:
- payments: private_debug* of network

Parameters created:
- /payments/network/private_debug* in ssm::eu-west-1:/payments

Settings that bear on access:
- producer network: leak_guard was not set and is now report
- producer network: withhold was private_debug* and is now not set
"),
        ("prefix: /payments", "prefix: /pay", "\
Parameters created:
- /pay/network/private_* in ssm::eu-west-1:/pay, except private_debug*
- /pay/network/vpc_id in ssm::eu-west-1:/pay

Parameters left behind until their mirror is purged:
- /payments/network/private_* in ssm::eu-west-1:/payments, except private_debug*
- /payments/network/vpc_id in ssm::eu-west-1:/payments
"),
        ("ref: main", "ref: [main, 'pull/*']", "\
Identities let in:
- consumer payments: tokens of ci with ref = main or pull/*, sub = payments (granted vpc_id, private_* of network)
"),
        (", claims: { org: acme }", "", "\
Settings that bear on access:
- issuer ci: claims > org was acme and is now not set
"),
    ] {
        assert_eq!(diff(&[(from, to)], &[]).failure(), expected);
    }
}

#[test]
fn in_markdown_a_policys_text_stays_text() {
    let operator =
        r#"operators: { new: { identities: { issuer: ci, claims: { sub: "`@all <b>\n# x" } } } }"#;
    let printed = diff(&[("consumers:", &format!("{operator}\nconsumers:"))], &["--markdown"]);
    let expected = "#### Identities let in\n\n- operator `new`: tokens of `ci` with `sub` = `` `@all <b>\\n# x ``\n";
    assert_eq!(printed.failure(), expected);
}

#[test]
fn an_invalid_side_is_named_and_nothing_is_compared() {
    let printed = diff(&[("reads:", "raeds:")], &["--json"]);
    assert!(printed.stdout.is_empty() && printed.failure().contains("new/renamed.yaml:10"));
    let site = Site::with_network();
    let printed = run(&mut site.outcrop(&["policy", "diff", "absent", "policies"])).failure();
    assert!(printed.contains("absent: cannot read this folder"), "{printed}");
}

#[tokio::test]
async fn the_server_creates_and_deletes_the_parameters_that_were_announced() {
    let Estate { site, ssm, .. } = Estate::granting(&["vpc_id", "private_subnets"]);
    let _server = site.serve().await;
    let subnets = r#"["a","b"]"#;
    ssm.wait_for_values(Estate::MIRRORED, json!({"vpc_id": "vpc-1", "private_subnets": subnets}))
        .await;
    for entry in fs::read_dir(site.path("policies")).unwrap().map(Result::unwrap) {
        site.write(
            &format!("old/{}", entry.file_name().display()),
            fs::read(entry.path()).unwrap(),
        );
    }

    let mirrors = ssm.mirror("/outcrop/payments", json!({}));
    site.consumer(
        "payments",
        json!({"reads": {"network": ["internal", "private_subnets"]}, "mirrors": mirrors}),
    );

    let report = findings(run(&mut site.outcrop(&["policy", "diff", "old", "policies", "--json"])));
    let names = |key: &str| {
        report[key]
            .as_array()
            .unwrap()
            .iter()
            .map(|one| one["name"].clone())
            .collect::<Vec<Value>>()
    };
    assert_eq!(names("created"), ["/outcrop/payments/network/internal"]);
    assert_eq!(names("deleted"), ["/outcrop/payments/network/vpc_id"]);
    ssm.wait_for_values(
        Estate::MIRRORED,
        json!({"internal": "ungranted", "private_subnets": subnets}),
    )
    .await;
}

#[test]
fn a_new_signing_key_is_a_difference_and_a_new_layout_is_none() {
    let site = Site::new();
    site.write("old/policy.yaml", OLD);
    site.write("new/policy.yaml", OLD);
    site.write("old/keys.json", r#"{"keys":[{"kid":"a"}]}"#);
    let diff = |keys: &str| {
        site.write("new/keys.json", keys);
        run(&mut site.outcrop(&["policy", "diff", "old", "new"]))
    };
    diff("\u{FEFF}{\r\n  \"keys\": [{\"kid\": \"a\"}]\r\n}\r\n").success();
    let printed = diff(r#"{"keys":[{"kid":"a"},{"kid":"b"}]}"#).failure();
    assert!(printed.contains("issuer ci: jwks_file > digest was "), "{printed}");
}

#[test]
fn a_mirror_that_is_sent_to_another_server_is_a_difference() {
    let moved = [("eu-west-1", "eu-west-1, endpoints: { ssm: 'https://ssm.test' }")];
    let printed = diff(&moved, &[]).failure();
    let expected = "ssm > endpoints > ssm was not set and is now https://ssm.test";
    assert!(printed.contains(expected), "{printed}");
}

#[test]
fn no_key_is_overlooked() {
    let hook = "    triggers: { webhook: { url: 'https://ci.test/hook/private', secret: { env: S } } }\n    mirrors:";
    for (from, to, expected) in [
        ("withhold:", "holds: [], withhold:", "holds"),
        ("withhold:", "encryption: { aws_kms: {} }, withhold:", "aws_kms"),
        ("    mirrors:", hook, "triggers > webhook > webhook > url"),
        ("region: eu-west-1", "region: eu-west-1, profile: other", "profile"),
        ("    reads:", "    produces: 'app-*'\n    reads:", "produces"),
    ] {
        let printed = diff(&[(from, to)], &[]).failure();
        assert!(printed.contains(expected) && !printed.contains("hook/private"), "{printed}");
    }
}

#[test]
fn the_order_of_overrides_counts() {
    let (site, [lax, strict]) =
        (Site::new(), ["'*b': { leak_guard: report }", "'a*': { leak_guard: strict }"]);
    for (folder, first, last) in [("old", lax, strict), ("new", strict, lax)] {
        site.write(&format!("{folder}/p.yaml"), format!("producers: {{ '{{s}}': {{ source: {{ local: {{ path: '{{s}}' }} }}, overrides: {{ {first}, {last} }} }} }}"));
    }
    assert!(
        run(&mut site.outcrop(&["policy", "diff", "old", "new"]))
            .failure()
            .contains("order of overrides")
    );
}
