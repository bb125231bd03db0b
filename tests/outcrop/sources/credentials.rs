//! Identities of Azure and Google, and private certificate authorities. All on stand-ins.

use serde_json::{Value, json};

use super::{assert_found, declare, examined, form, secret, site, state};
use crate::support::{Azurite, FakeServer, Gcs, Reply, Server, Site, run};

#[test]
fn a_managed_identity_comes_from_the_machine_or_from_the_platform() {
    let (site, document) = (site(), state("vpc-1"));
    let azure = FakeServer::start(move |request| {
        let asked = form(&request.query);
        let is_sound = asked["resource"] == "https://storage.azure.com"
            && match request.path.as_str() {
                "/machine" => {
                    request.header("metadata") == "true"
                        && asked["api-version"] == "2018-02-01"
                        && asked["client_id"] == "mine"
                }
                _ => {
                    request.header("x-identity-header") == "proof"
                        && asked["api-version"] == "2019-08-01"
                }
            };
        match request.header("authorization") {
            "Bearer managed" => Reply::status(200)
                .header("etag", "\"1\"")
                .header("x-ms-lease-status", "unlocked")
                .body(&document),
            _ if is_sound => {
                Reply::json(&json!({"access_token": "managed", "expires_in": "86399"}))
            }
            _ => Reply::status(400),
        }
    });
    let machine = json!({"use_msi": true, "client_id": "mine", "msi_endpoint": format!("{}/machine", azure.url), "use_cli": false});
    declare(&site, "machine", Azurite::source(&azure.url, "a", machine));
    declare(&site, "platform", Azurite::source(&azure.url, "b", json!({"use_msi": true})));

    let checks = examined(
        &site,
        &[("IDENTITY_ENDPOINT", &format!("{}/platform", azure.url)), ("IDENTITY_HEADER", "proof")],
    );
    for name in ["machine", "platform"] {
        assert_found(&checks, name, "ok", "outputs shared: 1");
    }
}

/// Each token says how it came about. A state is shown only to the one that its name asks for.
fn google() -> FakeServer {
    let document = state("vpc-1");
    FakeServer::start(move |request| {
        let bearer = request.header("authorization").trim_start_matches("Bearer ");
        let asked = form(&request.body);
        match request.path.as_str() {
            "/subject" if request.header("x-proof") == "yes" => {
                Reply::json(&json!({"value": "fetched"}))
            }
            "/sts"
                if asked["grant_type"] == "urn:ietf:params:oauth:grant-type:token-exchange"
                    && asked["audience"] == "//pool" =>
            {
                Reply::json(
                    &json!({"access_token": format!("for-{}", asked["subject_token"].as_str().unwrap()), "expires_in": 3600}),
                )
            }
            "/projects/-/serviceAccounts/a@acme.test:generateAccessToken"
                if request.json()["scope"].is_array() =>
            {
                Reply::json(
                    &json!({"accessToken": format!("as-{bearer}"), "expireTime": "2999-01-01T00:00:00Z"}),
                )
            }
            path if !path.starts_with(&format!("/storage/v1/b/states/o/{bearer}%2F")) => {
                Reply::status(403)
            }
            path if path.ends_with("tflock") => Reply::status(404),
            _ if request.query.contains("media") => Reply::status(200).body(&document),
            _ => Reply::json(&json!({"name": "any", "generation": "1"})),
        }
    })
}

#[test]
fn google_takes_a_federated_token_and_lets_it_act_as_a_service_account() {
    let (site, google) = (site(), google());
    let url = |path: &str| format!("{}/{path}", google.url);
    let federated = |name, source: Value, acting: Value| {
        let document = json!({
            "type": "external_account", "audience": "//pool", "subject_token_type": "urn:ietf:params:oauth:token-type:jwt",
            "token_url": url("sts"), "credential_source": source, "service_account_impersonation_url": acting,
        });
        json!({"credentials": secret(&site, name, &document.to_string())})
    };
    let fetched = json!({"url": url("subject"), "headers": {"x-proof": "yes"}, "format": {"type": "json", "subject_token_field_name": "value"}});
    let cases = [
        ("for-pod", federated("a.json", secret(&site, "token", "pod"), Value::Null)),
        (
            "as-for-fetched",
            federated(
                "b.json",
                fetched,
                json!(url("projects/-/serviceAccounts/a@acme.test:generateAccessToken")),
            ),
        ),
        (
            "as-pod",
            json!({"access_token": secret(&site, "token", "pod"), "impersonate_service_account": "a@acme.test", "iam_credentials_custom_endpoint": google.url}),
        ),
    ];
    for (name, arguments) in &cases {
        declare(&site, name, Gcs::source(&google.url, name, arguments.clone()));
    }
    declare(
        &site,
        "on-aws",
        Gcs::source(
            &google.url,
            "x",
            federated(
                "c.json",
                json!({"environment_id": "aws1", "url": url("never")}),
                Value::Null,
            ),
        ),
    );

    let checks = examined(&site, &[]);
    for (name, _) in cases {
        assert_found(&checks, name, "ok", "outputs shared: 1");
    }
    assert_found(&checks, "on-aws", "problem", "projected token");
}

/// One that serves TLS with a certificate that no one trusts, as `cert.pem`.
async fn behind_a_private_ca(site: &Site) -> Server<'_> {
    let made = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
    site.write("cert.pem", made.cert.pem());
    site.write("key.pem", made.signing_key.serialize_pem());
    site.serve_with(&["--tls-cert", "cert.pem", "--tls-key", "key.pem"]).await
}

#[tokio::test]
async fn one_more_ca_is_trusted_beside_the_systems() {
    let sites = [Site::with_network(), Site::with_network()];
    let servers = [behind_a_private_ca(&sites[0]).await, behind_a_private_ca(&sites[1]).await];
    let [private, system] =
        sites.each_ref().map(|site| site.path("cert.pem").display().to_string());
    let get = |index: usize, file: &str| {
        let mut command = sites[index].outcrop(&["get", "network", "vpc_id"]);
        command
            .env("OUTCROP_URL", &servers[index].url)
            .env("OUTCROP_TOKEN", sites[index].issuer.token("payments"));
        run(command.env("SSL_CERT_FILE", &system).env("OUTCROP_CA_FILE", file))
    };
    assert!(get(0, "").failure().contains("certificate"));
    assert!(
        get(0, &private).success().contains("vpc-1")
            && get(1, &private).success().contains("vpc-1")
    );
    assert!(
        get(0, "key.pem")
            .failure()
            .contains("OUTCROP_CA_FILE names key.pem, which has no valid certificate")
    );

    // Outcrop is no S3, but only a client that trusts it gets to learn that.
    let site = site();
    declare(
        &site,
        "s3",
        json!({"s3": {"bucket": "states", "key": "k", "region": "r", "use_path_style": true, "endpoints": {"s3": servers[0].url}}}),
    );
    let is_trusted = |variable| {
        !examined(&site, &[(variable, &private)])["s3"].to_string().contains("certificate")
    };
    assert_eq!(
        ["UNRELATED", "AWS_CA_BUNDLE", "OUTCROP_CA_FILE"].map(is_trusted),
        [false, true, true]
    );
}
