//! Has a key service unwrap a state's data key.

use std::sync::Arc;
use std::time::Duration;

use aws_sdk_kms::error::ProvideErrorMetadata;
use aws_sdk_kms::primitives::Blob;
use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD, Engine};
use reqwest::RequestBuilder;
use secrecy::ExposeSecret;
use serde_json::{Value, json};
use url::Url;

use super::aws::{self, Aws};
use super::google::Google;
use super::oauth::Tokens;
use super::{azure, http, secret};
use crate::policy::{AzureKey, BaoKey, GoogleKey, KeyService, KmsKey};
use crate::state::{DataKey, WrappedKey};

const TIMEOUT: Duration = Duration::from_secs(15);
const MAX_ANSWER_BYTES: usize = 64 * 1024;

/// `None` if the service says that this key did not wrap it.
type Unwrapped = Result<Option<DataKey>, String>;

pub struct KeyServices {
    aws: Aws,
    google: Google,
    tokens: Tokens,
}

impl KeyServices {
    pub fn new(aws: Aws, http: reqwest::Client) -> Self {
        Self { aws, google: Google::new(http.clone()), tokens: Tokens::new(http) }
    }

    pub async fn unwrap_key(&self, service: &KeyService, wrapped: &WrappedKey) -> Unwrapped {
        match service {
            KeyService::Aws(key) => by_aws(&self.aws, key, wrapped).await,
            KeyService::Google(key) => self.by_google(key, wrapped).await,
            KeyService::Azure(key) => self.by_azure(key, wrapped).await,
            KeyService::Bao(key) => self.by_bao(key, wrapped).await,
        }
    }

    async fn by_google(&self, key: &GoogleKey, wrapped: &WrappedKey) -> Unwrapped {
        let token = self.google.token(&key.access).await.map_err(|error| error.to_string())?;
        let body = json!({"ciphertext": BASE64_STANDARD.encode(&wrapped.blob), "additionalAuthenticatedData": key.aad});
        let request = self
            .post(&key.endpoint, &format!("{}:decrypt", key.name))
            .bearer_auth(token.expose_secret());
        ask(
            request.json(&body),
            "/plaintext",
            "Cloud KMS",
            "cloudkms.cryptoKeyVersions.useToDecrypt",
        )
        .await
    }

    async fn by_azure(&self, key: &AzureKey, wrapped: &WrappedKey) -> Unwrapped {
        // A vault's audience is its own domain, in every cloud and for managed HSMs.
        let domain = key
            .vault
            .domain()
            .and_then(|host| host.split_once('.'))
            .map_or("vault.azure.net", |(_, rest)| rest);
        let token = azure::token(&self.tokens, &key.access, &format!("https://{domain}/.default"))
            .await
            .map_err(|error| error.to_string())?;
        let mut body = json!({"alg": wrapped.detail("algo").unwrap_or("RSA-OAEP-256"), "value": BASE64_URL_SAFE_NO_PAD.encode(&wrapped.blob)});
        for (name, detail) in
            [("iv", "iv"), ("tag", "authentication_tag"), ("aad", "additional_authenticated_data")]
        {
            if let Some(bytes) =
                wrapped.detail(detail).and_then(|text| BASE64_STANDARD.decode(text).ok())
            {
                body[name] = BASE64_URL_SAFE_NO_PAD.encode(bytes).into();
            }
        }
        let version = wrapped
            .detail("key_version")
            .filter(|it| it.bytes().all(|byte| byte.is_ascii_alphanumeric()));
        let path = format!(
            "keys/{}/{}decrypt",
            key.name,
            version.map(|it| format!("{it}/")).unwrap_or_default()
        );
        let request = self
            .post(&key.vault, &path)
            .query(&[("api-version", "7.5")])
            .bearer_auth(token.expose_secret());
        ask(request.json(&body), "/value", "Key Vault", "the role Key Vault Crypto User").await
    }

    async fn by_bao(&self, key: &BaoKey, wrapped: &WrappedKey) -> Unwrapped {
        let (token, path) =
            (secret::reveal(&key.token).await?, format!("{}/decrypt/{}", key.engine, key.name));
        let mut body = json!({"ciphertext": String::from_utf8_lossy(&wrapped.blob)});
        if let Some(data) = wrapped.detail("associated_data") {
            body["associated_data"] = data.into();
        }
        let request = self
            .post(&key.address, &format!("v1/{path}"))
            .header("x-vault-token", token.expose_secret());
        ask(request.json(&body), "/data/plaintext", "OpenBao", &format!("`update` on {path}")).await
    }

    fn post(&self, root: &Url, path: &str) -> RequestBuilder {
        self.tokens.http.post(http::below(root, path.split('/'))).timeout(TIMEOUT)
    }
}

/// `pointer` leads to the key in the answer, which is in either kind of base64.
async fn ask(request: RequestBuilder, pointer: &str, service: &str, needs: &str) -> Unwrapped {
    let failed = |why: String| format!("{service} did not decrypt the data key: {why}");
    let response = request.send().await.map_err(|error| failed(http::describe(error)))?;
    match response.status().as_u16() {
        200 => {}
        400 => return Ok(None),
        status @ (401 | 403) => {
            return Err(failed(format!("HTTP {status}. Outcrop needs {needs}")));
        }
        status => return Err(failed(format!("HTTP {status}"))),
    }
    let answer: Value = serde_json::from_slice(
        &http::bounded_body(response, MAX_ANSWER_BYTES).await.map_err(failed)?,
    )
    .unwrap_or_default();
    let text = answer.pointer(pointer).and_then(Value::as_str);
    let key = text.and_then(|text| {
        BASE64_STANDARD.decode(text).or_else(|_| BASE64_URL_SAFE_NO_PAD.decode(text)).ok()
    });
    Ok(Some(Arc::new(key.ok_or_else(|| failed("its answer has no key".into()))?.into())))
}

async fn by_aws(aws: &Aws, key: &KmsKey, wrapped: &WrappedKey) -> Unwrapped {
    let request = aws.kms(&key.access).await.decrypt();
    let request = request
        .ciphertext_blob(Blob::new(wrapped.blob.clone()))
        .set_encryption_context(wrapped.context.clone().map(FromIterator::from_iter))
        .set_key_id(key.id.clone());
    match Box::pin(request.send()).await {
        Ok(answer) => match answer.plaintext {
            Some(key) => Ok(Some(Arc::new(key.into_inner().into()))),
            None => Err("KMS answered without a key".into()),
        },
        Err(error) => match error.code() {
            Some("IncorrectKeyException" | "InvalidCiphertextException") => Ok(None),
            _ => Err(format!(
                "KMS did not decrypt the data key: {}",
                aws::denial(&error, "kms:Decrypt").unwrap_or_else(|| aws::describe(&error))
            )),
        },
    }
}
