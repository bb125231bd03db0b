//! What `outcrop policy iam` writes, including the conditions that moto does not evaluate.

use serde_json::{Value, json};

use super::{findings, policy};
use crate::support::{Finished, Site};

const OWN: &str = "arn:aws:iam::111111111111:role/outcrop";
const OTHER: &str = "arn:aws:iam::222222222222:role/reader";

fn iam(site: &Site, flags: &[&str]) -> Finished {
    policy(site, "iam", &[&["--principal", OWN], flags].concat())
}

fn site_with(text: &str) -> Site {
    let site = Site::new();
    site.write("policies/aws.yaml", text);
    site
}

/// Actions are separated by spaces.
fn allow(actions: &str, resources: &[&str], condition: Value) -> Value {
    let mut statement = json!({"Effect": "Allow", "Action": Vec::from_iter(actions.split(' ')), "Resource": resources});
    if !condition.is_null() {
        statement["Condition"] = condition;
    }
    statement
}

#[test]
fn a_reader_gets_exact_objects_and_their_locks_and_keys() {
    let site = site_with(&format!("
producers:
  network:
    source: {{ s3: {{ bucket: b, key: 'n*t?$', workspace: prod, dynamodb_table: locks, kms_key_id: alias/states, use_lockfile: false }} }}
    encryption: {{ aws_kms: {{ kms_key_id: 12ab, region: us-west-2 }} }}
  '{{stack}}':
    source: {{ s3: {{ bucket: c, key: 'live/{{stack}}/s', assume_role: {{ role_arn: '{OTHER}', external_id: xx }} }} }}
"));
    let statements =
        |name| iam(&site, &["--region", "eu-west-1", "--only", name]).json()["Statement"].take();

    let key = "env:/prod/n${*}t${?}${$}";
    let by_alias = json!({
        "ForAnyValue:StringEquals": {"kms:ResourceAliases": ["alias/states"]},
        "StringLike": {"kms:ViaService": ["s3.eu-west-1.amazonaws.com"]},
    });
    let for_the_table = json!({"StringLike": {
        "kms:EncryptionContext:aws:dynamodb:tableName": ["locks"],
        "kms:ViaService": ["dynamodb.eu-west-1.amazonaws.com"],
    }});
    let own_lock =
        json!({"ForAllValues:StringLike": {"dynamodb:LeadingKeys": [format!("b/{key}")]}});
    let expected = json!([
        allow("sts:AssumeRole sts:TagSession", &[OTHER], Value::Null),
        allow("s3:GetObject s3:GetObjectVersion", &[&format!("arn:aws:s3:::b/{key}")], Value::Null),
        allow(
            "s3:ListBucket s3:ListBucketVersions",
            &["arn:aws:s3:::b"],
            json!({"StringLike": {"s3:prefix": [key]}})
        ),
        allow(
            "dynamodb:GetItem",
            &["arn:aws:dynamodb:eu-west-1:111111111111:table/locks"],
            own_lock
        ),
        allow("kms:Decrypt", &["arn:aws:kms:us-west-2:111111111111:key/12ab"], Value::Null),
        allow("kms:Decrypt", &["arn:aws:kms:eu-west-1:111111111111:key/*"], by_alias),
        allow("kms:Decrypt", &["arn:aws:kms:eu-west-1:111111111111:key/*"], for_the_table),
    ]);
    assert_eq!(statements("state-reader"), expected);
    let prefixes = json!({"StringLike": {"s3:prefix": ["live/", "live/*/s", "live/*/s.tflock"]}});
    let expected = json!([
        allow(
            "s3:GetObject s3:GetObjectVersion",
            &["arn:aws:s3:::c/live/*/s", "arn:aws:s3:::c/live/*/s.tflock"],
            Value::Null
        ),
        allow("s3:ListBucket s3:ListBucketVersions", &["arn:aws:s3:::c"], prefixes),
    ]);
    assert_eq!(statements("state-reader:222222222222:role/reader"), expected);
    let condition = json!({"StringEquals": {"sts:ExternalId": ["xx"]}});
    let trust = json!([{"Effect": "Allow", "Action": ["sts:AssumeRole", "sts:TagSession"], "Principal": {"AWS": [OWN]}, "Condition": condition}]);
    assert_eq!(statements("trust:222222222222:role/reader"), trust);
    let printed = iam(&site, &["--region", "eu-west-1"]).success();
    assert!(printed.starts_with(&format!("# state-reader\n# Attach it to {OWN}\n{{")), "{printed}");
}

#[test]
fn what_the_policy_does_not_tell_is_a_finding() {
    let site = site_with(&format!("
producers:
  a: {{ source: {{ s3: {{ bucket: b, key: a, profile: data }} }}, encryption: {{ aws_kms: {{}} }} }}
  b: {{ source: {{ s3: {{ bucket: b, key: b, assume_role: {{ role_arn: '{OTHER}' }} }} }} }}
  c: {{ source: {{ s3: {{ bucket: b, key: c, assume_role: {{ role_arn: '{OTHER}', external_id: xx }} }} }} }}
consumers:
  app: {{ mirrors: {{ ssm: {{ prefix: /app }} }} }}
"));

    let report = findings(iam(&site, &["--json"]));

    for advice in [
        "--profile NAME=ARN",
        "a `kms_key_id`",
        "use --region",
        "with and without an `external_id`",
    ] {
        assert!(report["findings"].to_string().contains(advice), "{advice}: {report}");
    }
    assert!(!report["documents"].to_string().contains("kms:"));
    let profile = "data=arn:aws-cn:iam::333333333333:user/data";
    let report = findings(iam(&site, &["--json", "--region", "eu-west-1", "--profile", profile]));
    assert_eq!(report["findings"].as_array().unwrap().len(), 2);
    let reader = &report["documents"]["state-reader:333333333333:user/data"]["policy"];
    assert_eq!(reader["Statement"][0]["Resource"][0], "arn:aws-cn:s3:::b/a");
    assert!(
        iam(&site, &["--only", "writer"])
            .failure()
            .contains("There are: consumer:app:ssm, mirror-writer")
    );
    assert_eq!(
        policy(&site, "iam", &["--principal", "arn:aws:iam::111111111111:role/*"]).code,
        Some(2)
    );
}

#[test]
fn many_states_are_spread_over_documents_that_aws_takes() {
    let with_states = |count: usize| {
        let entry = |n| {
            (
                format!("s{n}"),
                json!({"source": {"s3": {"bucket": "acme-tfstate", "key": format!("stack-{n}/terraform.tfstate")}}}),
            )
        };
        let producers: Value = (0..count).map(entry).collect();
        iam(&site_with(&json!({"producers": producers}).to_string()), &["--json"])
    };

    let documents = with_states(100).json()["documents"].take();

    let texts: Vec<_> =
        documents.as_object().unwrap().values().map(|one| one["policy"].to_string()).collect();
    assert!(texts.len() > 1 && texts.iter().all(|text| text.len() <= 6144));
    assert_eq!(texts.concat().matches("/terraform.tfstate").count(), 400);
    assert!(findings(with_states(400))["findings"][0].to_string().contains("AWS attaches 10"));
}
