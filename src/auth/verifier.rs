//! Verifies tokens under one policy. Each policy has its own verifier, so no cached verdict
//! outlives the policy that gave it.

mod proof;

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::Duration;

use jsonwebtoken::errors::ErrorKind;
use jsonwebtoken::{AlgorithmFamily, Header, Validation};
use moka::future::Cache;
use serde::Deserialize;

use super::keys::KeySet;
use super::{AuthError, invalid};
use crate::policy::{
    Claims, Consumer, Grant, Issuer, KeySource, Policy, Principal, Remit, claim_holds,
};

pub use proof::Proof;

const MAX_TOKEN_BYTES: usize = 16 * 1024;
const CACHED_TOKEN_BYTES: u64 = 8 * 1024 * 1024;
const CACHE_LIFETIME: Duration = Duration::from_secs(600);
/// For `nbf` only: an issuer's clock may run ahead of ours.
const CLOCK_SKEW_SECONDS: u64 = 60;

/// Who a valid token speaks for.
pub struct Caller {
    pub principal: Principal,
    pub consumers: Vec<Arc<Consumer>>,
    pub operators: Vec<String>,
    /// What those operators look after.
    pub remit: Remit,
    /// The same for all callers that have these consumers and operators.
    pub audience: Arc<str>,
    /// To verify again under a newer policy.
    pub token: Arc<str>,
    /// The id of the session that the token stands for, unless it is a JWT.
    pub session: Option<String>,
    expires: f64,
    signed_by: Vec<(Arc<KeySet>, String)>,
}

impl Caller {
    pub fn subject(&self) -> Option<&str> {
        self.principal.claims.get("sub")?.as_str()
    }

    pub fn issuer(&self) -> &str {
        self.principal.issuers.first().map_or("", String::as_str)
    }

    pub fn grant(&self, producer: &str) -> Option<Grant<'_>> {
        Grant::of(self.consumers.iter().map(Arc::as_ref), producer)
    }

    pub fn has_expired(&self) -> bool {
        jiff::Timestamp::now().as_duration().as_secs_f64() >= self.expires
    }
}

pub struct Verifier {
    policy: Arc<Policy>,
    key_sets: HashMap<KeySource, Arc<KeySet>>,
    verified: Cache<Arc<str>, Arc<Caller>>,
}

impl Verifier {
    /// Keeps the keys that `previous` has, so that a policy edit does not need the issuers to be up.
    pub fn new(policy: Arc<Policy>, client: &reqwest::Client, previous: Option<&Self>) -> Self {
        let key_set = |issuer: &Issuer| {
            let kept = previous.and_then(|previous| previous.key_sets.get(&issuer.keys)).cloned();
            let new = || Arc::new(KeySet::new(issuer.keys.clone(), client.clone()));
            (issuer.keys.clone(), kept.unwrap_or_else(new))
        };
        let verified = Cache::builder()
            .weigher(|token: &Arc<str>, _| token.len() as u32)
            .max_capacity(CACHED_TOKEN_BYTES)
            .time_to_live(CACHE_LIFETIME)
            .build();
        Self { key_sets: policy.issuers.values().map(key_set).collect(), policy, verified }
    }

    pub async fn refresh_keys(&self) {
        futures::future::join_all(self.key_sets.values().map(|keys| keys.refresh_if_due())).await;
    }

    /// Why issuers' keys cannot be fetched, by the issuer's name.
    pub fn key_failures(&self) -> BTreeMap<String, String> {
        let failure = |(name, issuer): (&String, &Issuer)| {
            Some((name.clone(), self.key_sets.get(&issuer.keys)?.failure()?))
        };
        self.policy.issuers.iter().filter_map(failure).collect()
    }

    pub async fn verify(&self, token: &str) -> Result<Arc<Caller>, AuthError> {
        if token.len() > MAX_TOKEN_BYTES {
            return Err(invalid("the token is longer than 16 KiB"));
        }
        let still_signed =
            |caller: &Arc<Caller>| caller.signed_by.iter().all(|(keys, key)| keys.still_has(key));
        let caller = match self.verified.get(token).await.filter(still_signed) {
            Some(caller) => caller,
            None => {
                let caller = Arc::new(Box::pin(self.verify_afresh(token)).await?);
                self.verified.insert(caller.token.clone(), caller.clone()).await;
                caller
            }
        };
        if caller.has_expired() { Err(invalid("the token has expired")) } else { Ok(caller) }
    }

    /// The caller that a token with these claims would be. For explanations: it proves nothing.
    pub fn suppose(&self, issuer: &str, claims: Claims) -> Result<Caller, AuthError> {
        let named = self
            .policy
            .issuers
            .get(issuer)
            .ok_or_else(|| invalid("the policy has no issuer of that name"))?;
        demand_claims(named, &claims)?;
        // These may be left out, but one that is given counts.
        let is_addressed = named.audiences.iter().any(|ours| claim_holds(&claims, "aud", ours));
        if claims.contains_key("aud") && !is_addressed {
            return Err(invalid("the token is for another audience"));
        } else if claims.get("iss").is_some_and(|given| *given != *named.url) {
            return Err(invalid("`iss` is not this issuer's `url`"));
        } else if claims.get("exp").is_some_and(|given| {
            given.as_i64().is_none_or(|at| at <= crate::time::now().as_second())
        }) {
            return Err(invalid("the token has expired; leave out `exp` to try its other claims"));
        } else if claims.get("nbf").and_then(serde_json::Value::as_i64)
            > Some(crate::time::now().as_second() + CLOCK_SKEW_SECONDS as i64)
        {
            return Err(invalid("the token is not valid yet"));
        }
        Ok(self.caller(Principal { issuers: vec![issuer.to_owned()], claims }, "", 0.0, Vec::new()))
    }

    fn caller(
        &self,
        principal: Principal,
        token: &str,
        expires: f64,
        signed_by: Vec<(Arc<KeySet>, String)>,
    ) -> Caller {
        let (consumers, operators) =
            (self.policy.consumers_of(&principal), self.policy.operators_of(&principal));
        let names: Vec<_> = consumers.iter().map(|consumer| consumer.name.as_str()).collect();
        let audience = format!("{}/{}", names.join(" "), operators.join(" ")).into();
        Caller {
            principal,
            consumers,
            remit: self.policy.remit_of(&operators),
            operators,
            audience,
            token: token.into(),
            session: None,
            expires,
            signed_by,
        }
    }

    async fn verify_afresh(&self, token: &str) -> Result<Caller, AuthError> {
        #[derive(Deserialize)]
        struct Unverified {
            iss: String,
        }
        let unverified = jsonwebtoken::dangerous::insecure_decode::<Unverified>(token)
            .map_err(|_| invalid("the token is not a signed JWT with an `iss` claim"))?;
        if unverified.header.alg.family() == AlgorithmFamily::Hmac {
            return Err(invalid("the token needs an RSA, ECDSA or Ed25519 signature"));
        }
        let mut refusal = invalid("the token's issuer is not trusted");
        let mut principal = Principal { issuers: Vec::new(), claims: Claims::new() };
        let mut signed_by = Vec::new();
        for (name, issuer) in
            self.policy.issuers.iter().filter(|(_, issuer)| issuer.url == unverified.claims.iss)
        {
            let keys = self.key_sets.get(&issuer.keys).ok_or(AuthError::IssuerUnavailable)?;
            match verify_with(issuer, keys, token, &unverified.header).await {
                Ok((claims, key)) => {
                    principal.issuers.push(name.clone());
                    principal.claims = claims;
                    signed_by.push((keys.clone(), key));
                }
                Err(error) => refusal = error,
            }
        }
        let expires =
            principal.claims.get("exp").and_then(serde_json::Value::as_f64).ok_or(refusal)?;
        Ok(self.caller(principal, token, expires, signed_by))
    }
}

/// Gives the claims, and the fingerprint of the key that signed them.
async fn verify_with(
    issuer: &Issuer,
    keys: &KeySet,
    token: &str,
    header: &Header,
) -> Result<(Claims, String), AuthError> {
    if !keys
        .current()
        .is_some_and(|fetched| fetched.keys.iter().any(|key| key.may_have_signed(header)))
    {
        keys.refetch_for_unknown_key().await;
    }
    let fetched = keys.current().ok_or(AuthError::IssuerUnavailable)?;
    let mut validation = Validation::new(header.alg);
    validation.set_required_spec_claims(&["iss", "aud", "exp"]);
    validation.set_issuer(&[&issuer.url]);
    validation.set_audience(&issuer.audiences);
    validation.validate_nbf = true;
    validation.leeway = CLOCK_SKEW_SECONDS;

    let mut refusal = invalid("the token is not signed by a key of its issuer");
    for key in fetched.keys.iter().filter(|key| key.may_have_signed(header)) {
        match jsonwebtoken::decode::<Claims>(token, &key.material, &validation) {
            Ok(data) => {
                demand_claims(issuer, &data.claims)?;
                return Ok((data.claims, key.fingerprint.clone()));
            }
            Err(error) => refusal = explain(error.kind()).unwrap_or(refusal),
        }
    }
    Err(refusal)
}

fn demand_claims(issuer: &Issuer, claims: &Claims) -> Result<(), AuthError> {
    match issuer.claims.iter().find(|rule| !rule.matches(claims)) {
        Some(rule) => Err(invalid(format!(
            "the claim `{}` is not what the policy demands of this issuer's tokens",
            rule.name()
        ))),
        None => Ok(()),
    }
}

fn explain(error: &ErrorKind) -> Option<AuthError> {
    Some(match error {
        ErrorKind::ExpiredSignature => invalid("the token has expired"),
        ErrorKind::ImmatureSignature => invalid("the token is not valid yet"),
        ErrorKind::InvalidAudience => invalid("the token's `aud` claim names another audience"),
        ErrorKind::MissingRequiredClaim(claim) | ErrorKind::InvalidClaimFormat(claim) => {
            invalid(format!("the token has no valid `{claim}` claim"))
        }
        _ => return None,
    })
}
