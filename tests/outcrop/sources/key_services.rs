//! OpenTofu's key providers other than AWS's, on stand-ins for their services.

use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD, Engine};
use serde_json::{Value, json};

use super::{assert_found, examined, secret, site};
use crate::support::{FakeServer, Reply, Stack, project_path};

#[test]
fn real_tofu_has_its_key_from_openbao() {
    let key = BASE64_STANDARD.encode([9; 32]);
    let bao = FakeServer::start(move |request| match request.path.as_str() {
        _ if request.header("x-vault-token") != "granted" => Reply::status(403),
        "/v1/keys/datakey/plaintext/states" => {
            Reply::json(&json!({"data": {"plaintext": key, "ciphertext": "vault:v1:wrapped"}}))
        }
        "/v1/keys/decrypt/states" if request.json()["ciphertext"] == "vault:v1:wrapped" => {
            Reply::json(&json!({"data": {"plaintext": key}}))
        }
        _ => Reply::status(400),
    });
    let (site, stack) = (site(), Stack::empty("tofu").env("BAO_TOKEN", "granted"));
    stack.write(
        "main.tf",
        &format!(
            r#"
        terraform {{
          encryption {{
            key_provider "openbao" "main" {{
              address             = "{}"
              key_name            = "states"
              transit_engine_path = "/keys"
            }}
            method "aes_gcm" "main" {{ keys = key_provider.openbao.main }}
            state {{ method = method.aes_gcm.main }}
          }}
        }}
        output "vpc_id" {{ value = "vpc-1" }}"#,
            bao.url
        ),
    );
    let stack = stack.init();
    stack.apply(&[]);
    for (name, token) in [("opened", "granted"), ("refused", "other")] {
        site.write_state(name, std::fs::read(stack.path("terraform.tfstate")).unwrap());
        let key = json!({"address": bao.url, "key_name": "states", "transit_engine_path": "/keys", "key_length": 32, "token": secret(&site, name, token)});
        site.declare_local(name, json!({"encryption": {"openbao": key}}));
    }

    let checks = examined(&site, &[]);
    assert_found(&checks, "opened", "ok", "outputs shared: 1");
    assert_found(&checks, "refused", "problem", "`update` on keys/decrypt/states");
}

/// The state is one that OpenTofu sealed. Its entry is replaced by each provider's own.
#[test]
fn google_and_azure_unwrap_a_key() {
    const WRAPPED: [u8; 4] = [0xfb, 0xff, 0xfe, 1];
    let sample = |name| {
        std::fs::read_to_string(project_path(&format!(
            "tests/states/encrypted/encrypted-kms.{name}"
        )))
        .unwrap()
    };
    let key = hex::decode(sample("datakey.hex").trim()).unwrap();
    let service = FakeServer::start(move |request| {
        match (request.path.as_str(), request.header("authorization")) {
            ("/acme/oauth2/v2.0/token", _) => Reply::json(&json!({"access_token": "entra"})),
            ("/projects/p/locations/l/keyRings/r/cryptoKeys/k:decrypt", "Bearer google")
                if request.json()["ciphertext"] == BASE64_STANDARD.encode(WRAPPED) =>
            {
                Reply::json(&json!({"plaintext": BASE64_STANDARD.encode(&key)}))
            }
            ("/keys/k/v7/decrypt", "Bearer entra")
                if request.json()
                    == json!({"alg": "RSA-OAEP-256", "value": BASE64_URL_SAFE_NO_PAD.encode(WRAPPED)}) =>
            {
                Reply::json(&json!({"value": BASE64_URL_SAFE_NO_PAD.encode(&key)}))
            }
            _ => Reply::status(400),
        }
    });
    let site = site();
    let google = |name: &str| {
        json!({"gcp_kms": {
            "kms_encryption_key": format!("projects/p/locations/l/keyRings/r/cryptoKeys/{name}"), "key_length": 32,
            "kms_custom_endpoint": service.url, "access_token": secret(&site, "token", "google"),
        }})
    };
    let azure = json!({"azure_vault": {
        "vault_uri": service.url, "vault_key_name": "k", "authority_host": service.url,
        "tenant_id": "acme", "client_id": "app", "client_secret": secret(&site, "secret", "s"),
    }});
    let ciphertext = BASE64_STANDARD.encode(WRAPPED);
    for (name, keys, entry) in [
        ("google", json!([google("other"), google("k")]), json!({"ciphertext": ciphertext})),
        ("wrong", google("other"), json!({"ciphertext": ciphertext})),
        (
            "azure",
            azure,
            json!({"ciphertext": ciphertext, "algo": "RSA-OAEP-256", "key_version": "v7", "iv": null}),
        ),
    ] {
        let mut state: Value = serde_json::from_str(&sample("tfstate")).unwrap();
        state["meta"] = json!({"main": BASE64_STANDARD.encode(entry.to_string())});
        site.write_state(name, state.to_string());
        site.declare_local(name, json!({"encryption": keys}));
    }

    let checks = examined(&site, &[]);
    for name in ["google", "azure"] {
        assert!(checks[name]["summary"].to_string().contains("outputs shared"), "{checks:#}");
    }
    assert_found(&checks, "wrong", "problem", "key");
}
