//! ID tokens, and callers that outlast their token in a session.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Caller, Verifier, demand_claims, verify_with};
use crate::auth::oidc::Redeemed;
use crate::auth::{AuthError, invalid, jwks};
use crate::policy::{Claims, Issuer, OidcClient, Principal, claim_holds};

/// What a verified token said, without the signature that would let anyone use it.
#[derive(Serialize, Deserialize)]
pub struct Proof {
    /// Each issuer that accepted it, with the fingerprint of the key.
    signed_by: Vec<(String, String)>,
    claims: Claims,
    made_at: Timestamp,
}

impl Proof {
    pub fn made_at(&self) -> Timestamp {
        self.made_at
    }

    pub fn issuer(&self) -> &str {
        self.signed_by.first().map_or("", |(name, _)| name)
    }

    pub fn subject(&self) -> Option<&str> {
        self.claims.get("sub")?.as_str()
    }
}

impl Caller {
    /// `expires_at` is in Unix seconds.
    pub fn in_session(self, token: &str, id: &str, expires_at: i64) -> Self {
        Self {
            token: token.into(),
            session: Some(id.to_owned()),
            expires: expires_at as f64,
            ..self
        }
    }

    pub fn proof(&self) -> Proof {
        let keys = self.signed_by.iter().map(|(_, key)| key.clone());
        Proof {
            signed_by: self.principal.issuers.iter().cloned().zip(keys).collect(),
            claims: self.principal.claims.clone(),
            made_at: Timestamp::now(),
        }
    }

    /// In Unix seconds.
    pub fn token_expiry(&self) -> i64 {
        self.expires as i64
    }
}

impl Verifier {
    /// An ID token is addressed to the console's client, whatever audience the API asks for.
    pub async fn verify_id_token(
        &self,
        Redeemed { id_token: token, userinfo }: Redeemed,
        client: &OidcClient,
        nonce: &str,
    ) -> Result<Caller, AuthError> {
        let issuer = self.policy.issuers.get(&client.issuer).ok_or(AuthError::IssuerUnavailable)?;
        let keys = self.key_sets.get(&issuer.keys).ok_or(AuthError::IssuerUnavailable)?;
        let header = jsonwebtoken::decode_header(&token)
            .map_err(|_| invalid("the ID token is not a signed JWT"))?;
        let issuer = Issuer { audiences: vec![client.client_id.clone()], ..issuer.clone() };
        let (mut claims, key) = verify_with(&issuer, keys, &token, &header).await?;
        if claims.get("nonce").and_then(Value::as_str) != Some(nonce) {
            return Err(invalid("the ID token answers another sign-in than this one"));
        }
        if claims.get("azp").is_some_and(|party| *party != *client.client_id) {
            return Err(invalid("the ID token was issued to another client"));
        }
        if let Some(request) =
            userinfo.filter(|_| self.policy.misses_a_claim(&client.issuer, &claims))
        {
            match jwks::send::<Claims>(request).await {
                Ok(more) if more.get("sub") == claims.get("sub") => {
                    claims = more.into_iter().chain(claims).collect()
                }
                Ok(_) => return Err(invalid("the provider's user info is about someone else")),
                Err(error) => {
                    tracing::warn!(error, "a sign-in has only the claims of its ID token")
                }
            }
        }
        let principal = Principal { issuers: vec![client.issuer.clone()], claims };
        Ok(self.caller(principal, "", 0.0, vec![(keys.clone(), key)]))
    }

    /// Judges the token again under this policy, in all but its expiry.
    pub async fn resume(&self, proof: &Proof) -> Result<Caller, AuthError> {
        let mut principal = Principal { issuers: Vec::new(), claims: proof.claims.clone() };
        let mut signed_by = Vec::new();
        for (name, key) in &proof.signed_by {
            let issuer = self.policy.issuers.get(name);
            let issuer = issuer.filter(|issuer| self.accepts(name, issuer, &proof.claims));
            let Some(keys) = issuer.and_then(|issuer| self.key_sets.get(&issuer.keys)) else {
                continue;
            };
            if !keys.still_has(key) {
                keys.refetch_for_unknown_key().await;
            }
            let age = Timestamp::now().duration_since(proof.made_at).try_into().unwrap_or_default();
            if keys.still_has(key) {
                principal.issuers.push(name.clone());
                signed_by.push((keys.clone(), key.clone()));
            } else if !keys.is_newer_than(age) {
                // Another replica may know a key that this one has not fetched yet.
                return Err(AuthError::IssuerUnavailable);
            }
        }
        Ok(self.caller(principal, "", 0.0, signed_by))
    }

    fn accepts(&self, name: &str, issuer: &Issuer, claims: &Claims) -> bool {
        let client = self.policy.console.oidc.as_ref().filter(|client| client.issuer == name);
        let mut audiences = issuer.audiences.iter().chain(client.map(|client| &client.client_id));
        claims.get("iss").is_some_and(|url| *url == *issuer.url)
            && audiences.any(|ours| claim_holds(claims, "aud", ours))
            && demand_claims(issuer, claims).is_ok()
    }
}
