//! Webhooks that follow the Standard Webhooks specification.

use aws_lc_rs::hmac;
use base64::prelude::{BASE64_STANDARD, BASE64_STANDARD_NO_PAD, Engine};
use jiff::Timestamp;
use reqwest::StatusCode;
use reqwest::header::CONTENT_TYPE;
use secrecy::ExposeSecret;
use serde_json::json;

use super::call::{Answer, TIMEOUT, unreachable};
use super::{Advice, Message, Sent, Subject};
use crate::connect::secret;
use crate::policy::{Secret, Webhook};

pub async fn keys(webhook: &Webhook) -> Result<Vec<hmac::Key>, String> {
    futures::future::try_join_all(webhook.secrets.iter().map(key)).await
}

async fn key(secret: &Secret) -> Result<hmac::Key, String> {
    let text = secret::reveal(secret).await?;
    let encoded = text.expose_secret().trim().trim_start_matches("whsec_").trim_end_matches('=');
    match BASE64_STANDARD_NO_PAD.decode(encoded) {
        Ok(bytes) if (24..=64).contains(&bytes.len()) => {
            Ok(hmac::Key::new(hmac::HMAC_SHA256, &bytes))
        }
        _ => Err(format!(
            "{secret} must hold `whsec_` and 24 to 64 bytes in base64, as from: echo whsec_$(openssl rand -base64 32)"
        )),
    }
}

fn body(message: &Message) -> String {
    let (r#type, timestamp) = match &message.subject {
        Subject::Change(announcement) => ("outputs.changed".into(), announcement.published_at),
        Subject::Alert { event } => (format!("alert.{}", event.kind.as_str()), event.at),
        Subject::Preview { .. } => ("outputs.previewed".into(), message.created_at),
        Subject::Test => ("trigger.test".into(), message.created_at),
    };
    json!({"type": r#type, "timestamp": timestamp, "data": message.data()}).to_string()
}

pub async fn send(client: &reqwest::Client, webhook: &Webhook, message: &Message) -> Sent {
    let (body, timestamp) = (body(message), Timestamp::now().as_second());
    let signed = format!("{}.{timestamp}.{body}", message.id);
    let sign = |key| format!("v1,{}", BASE64_STANDARD.encode(hmac::sign(&key, signed.as_bytes())));
    let signatures: Vec<_> = keys(webhook).await?.into_iter().map(sign).collect();
    let request = client
        .post(webhook.url.clone())
        .timeout(TIMEOUT)
        .header(CONTENT_TYPE, "application/json")
        .header("webhook-id", &message.id)
        .header("webhook-signature", signatures.join(" "))
        .header("webhook-timestamp", timestamp);
    let response = request.body(body).send().await.map_err(unreachable)?;
    // A receiver's body means nothing, so it is not waited for.
    let answer = Answer {
        status: response.status(),
        headers: response.headers().clone(),
        ..Answer::default()
    };
    match answer.status {
        status if status.is_success() => Ok(answer.describe(&[])),
        StatusCode::GONE => Err(answer.failure(&[], Advice::Gone)),
        _ => Err(answer.failure(&[], answer.advice(Timestamp::now()))),
    }
}
