//! Operators' sessions in the console. The database has only the digests of their keys, and every
//! request is judged under the policy in force.

use std::sync::Arc;
use std::time::Duration;

use url::Url;

use crate::auth::oidc::{self, Challenge, Directory, Provider};
use crate::auth::{AuthError, Caller, random_key};
use crate::broker::base::Base;
use crate::broker::cluster::Cluster;
use crate::broker::config::{Active, Config, Session};
use crate::broker::refusal::{Doubt, Refusal};
use crate::digest;
use crate::policy::{Console, OidcClient};
use crate::store::Store;

/// Somebody who has proved who they are, and may or may not be an operator.
pub struct Applicant {
    pub caller: Arc<Caller>,
    /// In Unix seconds.
    not_after: i64,
}

/// A link's key is not a session's, so that neither can stand in for the other.
fn link_digest(key: &str) -> String {
    format!("link:{}", digest::of(key))
}

fn ended() -> Refusal {
    AuthError::Invalid("the session has ended".into()).into()
}

/// Anyone can start a sign-in, so the details go to the log.
fn provider_failed(error: String) -> Refusal {
    tracing::warn!(error, "a sign-in to the console failed at the OIDC provider");
    let detail = "The sign-in could not be completed with the provider. The server's log says why.";
    Refusal::Unconfirmed(Doubt { code: "issuer_unavailable", detail: detail.into() })
}

pub struct ConsoleSessions {
    config: Arc<Config>,
    cluster: Arc<Cluster>,
    store: Arc<Store>,
    http: reqwest::Client,
    providers: Directory,
}

impl ConsoleSessions {
    pub(in crate::broker) fn new(
        base: &Base,
        config: Arc<Config>,
        cluster: Arc<Cluster>,
        http: reqwest::Client,
    ) -> Arc<Self> {
        Arc::new(Self {
            config,
            cluster,
            store: base.store.clone(),
            http,
            providers: Directory::default(),
        })
    }

    pub fn console_settings(&self) -> Console {
        self.config.active().policy.console.clone()
    }

    /// Where to send the browser, and what it must bring back.
    pub async fn start_sign_in(&self) -> Result<(Url, Challenge), Refusal> {
        let active = self.config.active();
        Ok(self.provider(&active).await?.0.challenge())
    }

    pub async fn applicant_by_code(
        &self,
        code: &str,
        challenge: &Challenge,
    ) -> Result<Applicant, Refusal> {
        let active = self.config.active();
        let (provider, client) = self.provider(&active).await?;
        let token = provider.redeem(code, challenge).await.map_err(provider_failed)?;
        let caller = active.verifier.verify_id_token(&token, client, &challenge.nonce).await?;
        // An ID token tells of one moment, and often lasts only minutes.
        Ok(Applicant { caller: caller.into(), not_after: i64::MAX })
    }

    pub async fn applicant_by_token(&self, token: &str) -> Result<Applicant, Refusal> {
        let caller = self.config.authenticate(token).await?.caller;
        Ok(Applicant { not_after: caller.token_expiry(), caller })
    }

    pub async fn applicant_by_link(&self, key: &str) -> Result<Applicant, Refusal> {
        let (session, not_after) = self.stored_session(&link_digest(key)).await?;
        Ok(Applicant { caller: session.caller, not_after })
    }

    /// Gives the key of a link that signs in with this token. Only the demo makes one.
    pub async fn sign_in_link(&self, token: &str) -> Result<String, Refusal> {
        let (Applicant { caller, not_after }, key) =
            (self.applicant_by_token(token).await?, random_key());
        self.store.open_session(&link_digest(&key), &caller.proof(), not_after).await?;
        Ok(key)
    }

    /// Gives the new session's key.
    pub async fn sign_in(&self, applicant: &Applicant) -> Result<String, Refusal> {
        if applicant.caller.operators.is_empty() {
            return Err(Refusal::Forbidden);
        }
        let lifetime = self.console_settings().session_lifetime.as_secs_f64().ceil() as i64;
        let expires_at = applicant.not_after.min(crate::time::now().as_second() + lifetime);
        let key = random_key();
        self.store.open_session(&digest::of(&key), &applicant.caller.proof(), expires_at).await?;
        Ok(key)
    }

    pub async fn resume(&self, key: &str) -> Result<Session, Refusal> {
        Ok(self.stored_session(&digest::of(key)).await?.0)
    }

    pub async fn sign_out(&self, key: &str) -> Result<(), Refusal> {
        Ok(self.store.end_session(&digest::of(key)).await?)
    }

    /// Ends sessions when the policy drops their operator, so that none revives if they return.
    pub(in crate::broker) async fn watch_operators(self: Arc<Self>) {
        let mut judged_under = String::new();
        loop {
            let policy = self.config.active().digest.clone();
            if policy != judged_under
                && let Ok(digests) = self.store.session_digests().await
            {
                for digest in digests {
                    self.stored_session(&digest).await.ok();
                }
                judged_under = policy;
            }
            tokio::time::sleep(Duration::from_secs(1)).await;
        }
    }

    /// With its expiry. A session that is no longer an operator's is ended.
    async fn stored_session(&self, digest: &str) -> Result<(Session, i64), Refusal> {
        let (proof, expires_at) = self.store.session(digest).await?.ok_or_else(ended)?;
        let session = self.config.resume(proof.into()).await?;
        if !session.is_operator() {
            // A replica with an outdated policy may not know a new operator.
            if !self.cluster.is_superseded() {
                self.store.end_session(digest).await?;
            }
            return Err(ended());
        }
        Ok((session, expires_at))
    }

    async fn provider<'a>(
        &'a self,
        active: &'a Active,
    ) -> Result<(Provider<'a>, &'a OidcClient), Refusal> {
        let (client, issuer, callback) = oidc::settings(&active.policy)
            .ok_or_else(|| AuthError::Invalid("the policy has no `console.oidc`".into()))?;
        let provider = Provider::discover(&self.http, &self.providers, issuer, client, callback);
        Ok((provider.await.map_err(provider_failed)?, client))
    }
}
