//! Whom AWS is called as. The stand-in knows a caller by the key that signed the request.

use serde_json::{Value, json};

use super::{assert_found, declare, examined, form, secret, site, state};
use crate::support::{FakeServer, REGION, Reply, Site};

const ROLE: &str = "arn:aws:iam::111111111111:role/reader";

fn signer(authorization: &str) -> &str {
    authorization
        .split_once("Credential=")
        .and_then(|(_, rest)| rest.split('/').next())
        .unwrap_or("nobody")
}

/// S3 and STS. A role's key is named after what it was taken with.
fn aws() -> FakeServer {
    let document = state("vpc-1");
    FakeServer::start(move |request| {
        let (asked, signer) = (form(&request.body), signer(request.header("authorization")));
        let answer = |action: &str, result: String| {
            Reply::status(200).body(format!(
                "<{action}Response><{action}Result>{result}</{action}Result></{action}Response>"
            ))
        };
        match asked["Action"].as_str() {
            Some(action @ "GetCallerIdentity") => {
                answer(action, format!("<Arn>arn:{signer}</Arn><Account>111111111111</Account>"))
            }
            // A role that takes another gets an hour at most.
            Some(_)
                if asked["DurationSeconds"]
                    .as_str()
                    .is_some_and(|it| it.parse::<u32>().unwrap() > 3600) =>
            {
                Reply::status(400)
            }
            Some(action) => answer(
                action,
                format!(
                    "<Credentials><AccessKeyId>role-by-{}</AccessKeyId><SecretAccessKey>s</SecretAccessKey>\
                 <SessionToken>t</SessionToken><Expiration>2999-01-01T00:00:00Z</Expiration></Credentials>",
                    asked["WebIdentityToken"].as_str().unwrap_or(signer)
                ),
            ),
            None if request.path.ends_with(".tflock") => Reply::no_such_key(),
            None => Reply::status(200).header("etag", "\"1\"").body(&document),
        }
    })
}

fn declare_s3(site: &Site, aws: &FakeServer, name: &str, mut s3: Value) {
    let place = json!({"bucket": "states", "key": name, "region": REGION, "force_path_style": true, "endpoints": {"s3": aws.url, "sts": aws.url}});
    s3.as_object_mut().unwrap().extend(place.as_object().unwrap().clone());
    declare(site, name, json!({"s3": s3}));
}

#[test]
fn what_the_policy_names_counts_over_the_environment_and_nothing_falls_back() {
    let (site, aws) = (site(), aws());
    site.write(
        "credentials",
        "[other]\naws_access_key_id = of-profile\naws_secret_access_key = s\n",
    );
    let keys = json!({"access_key": secret(&site, "id", "of-source"), "secret_key": secret(&site, "key", "s")});
    secret(&site, "token", "pod");
    let federated = json!({"role_arn": ROLE, "web_identity_token_file": "../token"});
    let cases = [
        ("own", json!({"allowed_account_ids": "111111111111"}), "testing"),
        ("profile", json!({"profile": "other"}), "of-profile"),
        ("keys", keys, "of-source"),
        (
            "long",
            json!({"profile": "other", "assume_role": {"role_arn": ROLE, "duration": "8h"}}),
            "role-by-of-profile",
        ),
        (
            "older",
            json!({"role_arn": ROLE, "acl": "private", "max_retries": 5, "skip_region_validation": true, "insecure": false}),
            "role-by-testing",
        ),
        ("federated", json!({"assume_role_with_web_identity": federated}), "role-by-pod"),
    ];
    for (name, arguments, _) in &cases {
        declare_s3(&site, &aws, name, arguments.clone());
    }
    declare_s3(&site, &aws, "mistyped", json!({"profile": "othre"}));

    declare_s3(&site, &aws, "astray", json!({"allowed_account_ids": "222222222222"}));

    let checks = examined(&site, &[("AWS_SHARED_CREDENTIALS_FILE", "credentials")]);

    let signers = |name: &str| {
        let requests = aws.requests().into_iter().filter(|it| it.path == format!("/states/{name}"));
        std::collections::BTreeSet::from_iter(
            requests.map(|it| signer(it.header("authorization")).to_owned()),
        )
    };
    for (name, _, key) in cases {
        assert_found(&checks, name, "ok", &format!(r#""identity":"arn:{key}""#));
        assert_eq!(signers(name), [key.to_owned()].into());
    }
    assert_found(&checks, "mistyped", "problem", "the profile `othre` gives no credentials");
    assert_found(&checks, "astray", "problem", "rule out");
    assert!(signers("mistyped").is_empty() && signers("astray").is_empty());
}
