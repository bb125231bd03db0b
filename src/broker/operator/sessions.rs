//! Begins and ends sessions, in the console and for the API. The database has only the digests of their
//! keys, and every request is judged under the policy in force.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use tokio::time::Instant;
use url::Url;
use utoipa::ToSchema;

use crate::auth::oidc::{self, Challenge, Directory, Provider};
use crate::auth::{AuthError, Caller, SessionKind, new_session_token, random_key};
use crate::broker::base::Base;
use crate::broker::cluster::Cluster;
use crate::broker::config::{Active, Config, Session};
use crate::broker::refusal::{Doubt, Refusal};
use crate::policy::{Console, OidcClient};
use crate::store::Store;

/// Somebody who has proved who they are, and may or may not be an operator.
pub struct Applicant {
    pub caller: Arc<Caller>,
    /// In Unix seconds.
    not_after: i64,
}

/// An issuer's key can go with no change to the policy.
const BETWEEN_SWEEPS: Duration = Duration::from_secs(60);
/// Enough for a person to copy it.
const CODE_LIFETIME_SECONDS: i64 = 300;

#[derive(Serialize, Deserialize, ToSchema)]
pub struct SessionToken {
    pub token: String,
    #[schema(value_type = String)]
    pub expires_at: Timestamp,
}

/// Anyone can start a sign-in, so the details go to the log.
fn provider_failed(error: String) -> Refusal {
    tracing::warn!(error, "a sign-in to the console failed at the OIDC provider");
    let detail = "The sign-in could not be completed with the provider. The server's log says why.";
    Refusal::Unconfirmed(Doubt { code: "issuer_unavailable", detail: detail.into() })
}

pub struct Sessions {
    config: Arc<Config>,
    cluster: Arc<Cluster>,
    store: Arc<Store>,
    http: reqwest::Client,
    providers: Directory,
}

impl Sessions {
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
        let caller = active.verifier.verify_id_token(token, client, &challenge.nonce).await?;
        // An ID token tells of one moment, and often lasts only minutes.
        Ok(Applicant { caller: caller.into(), not_after: i64::MAX })
    }

    pub async fn applicant_by_token(&self, token: &str) -> Result<Applicant, Refusal> {
        let caller = self.config.authenticate(token).await?.caller;
        Ok(Applicant { not_after: caller.token_expiry(), caller })
    }

    pub async fn applicant_by_link(&self, key: &str) -> Result<Applicant, Refusal> {
        let (session, not_after) = self.stored_session(&SessionKind::Link.digest(key)).await?;
        Ok(Applicant { caller: session.caller, not_after })
    }

    /// Gives the key of a link that signs in with this token. Only the demo makes one.
    pub async fn sign_in_link(&self, token: &str) -> Result<String, Refusal> {
        let (Applicant { caller, not_after }, key) =
            (self.applicant_by_token(token).await?, random_key());
        self.store
            .open_session(&SessionKind::Link.digest(&key), &caller.proof(), not_after)
            .await?;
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
        self.store
            .open_session(&SessionKind::Console.digest(&key), &applicant.caller.proof(), expires_at)
            .await?;
        Ok(key)
    }

    pub async fn resume(&self, key: &str) -> Result<Session, Refusal> {
        Ok(self.stored_session(&SessionKind::Console.digest(key)).await?.0)
    }

    pub async fn sign_out(&self, key: &str) -> Result<(), Refusal> {
        end(&self.store, &self.config, &SessionKind::Console.digest(key)).await
    }

    pub async fn trade(&self, caller: &Caller) -> Result<SessionToken, Refusal> {
        if caller.session.is_some() {
            return Err(Refusal::NoSession("A session cannot be traded for another."));
        }
        let lifetime = self.config.active().session_lifetime(caller)?;
        let expires_at = crate::time::now().saturating_add(lifetime).unwrap_or(Timestamp::MAX);
        let token = new_session_token();
        self.store
            .open_session(
                &SessionKind::Token.digest(&token),
                &caller.proof(),
                expires_at.as_second(),
            )
            .await?;
        Ok(SessionToken { token, expires_at })
    }

    pub async fn end_own(&self, caller: &Caller) -> Result<(), Refusal> {
        caller.session.as_ref().ok_or(Refusal::NoSuchSession)?;
        end(&self.store, &self.config, &SessionKind::Token.digest(&caller.token)).await
    }

    /// Where a login from the command line starts, if the policy allows one.
    pub fn login_origin(&self) -> Option<Url> {
        let policy = &self.config.active().policy;
        policy.issuers.get(&policy.console.oidc.as_ref()?.issuer)?.session_lifetime?;
        policy.console.url.clone()
    }

    /// A code that is of use only to whoever made this PKCE challenge.
    pub async fn login_code(&self, caller: &Caller, challenge: &str) -> Result<String, Refusal> {
        self.config.active().session_lifetime(caller)?;
        let (code, expires_at) =
            (random_key(), crate::time::now().as_second() + CODE_LIFETIME_SECONDS);
        self.store
            .open_session(&code_digest(&code, challenge), &caller.proof(), expires_at)
            .await?;
        Ok(code)
    }

    /// A code works once.
    pub async fn redeem(
        &self,
        code: &str,
        challenge: &str,
    ) -> Result<(Arc<Caller>, SessionToken), Refusal> {
        let digest = code_digest(code, challenge);
        let caller = self.stored_session(&digest).await?.0.caller;
        if !self.store.end_session(&digest).await? {
            return Err(Refusal::session_ended());
        }
        self.trade(&caller).await.map(|token| (caller, token))
    }

    /// Ends sessions when the policy drops whoever has them, so that none revives if they return.
    pub(in crate::broker) async fn watch_operators(self: Arc<Self>) {
        let (mut judged_under, mut judged_at) = (String::new(), Instant::now());
        loop {
            let policy = self.config.active().digest.clone();
            if (policy != judged_under || judged_at.elapsed() > BETWEEN_SWEEPS)
                && let Ok(sessions) = self.store.sessions().await
            {
                for (digest, ..) in sessions {
                    self.stored_session(&digest).await.ok();
                }
                (judged_under, judged_at) = (policy, Instant::now());
            }
            tokio::time::sleep(Duration::from_secs(1)).await;
        }
    }

    /// With its expiry. A session that the policy would no longer begin is ended.
    async fn stored_session(&self, digest: &str) -> Result<(Session, i64), Refusal> {
        let (proof, expires_at) =
            self.store.session(digest).await?.ok_or_else(Refusal::session_ended)?;
        let session = self.config.resume(proof.into()).await?;
        let is_allowed = match SessionKind::of(digest) {
            SessionKind::Console | SessionKind::Link => session.is_operator(),
            SessionKind::Token | SessionKind::Code => {
                session.active.session_lifetime(&session.caller).is_ok()
            }
        };
        if !is_allowed {
            // A replica with an outdated policy may not know a new operator.
            if !self.cluster.is_superseded() {
                self.store.end_session(digest).await?;
            }
            return Err(Refusal::session_ended());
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

pub(super) async fn end(store: &Store, config: &Config, digest: &str) -> Result<(), Refusal> {
    store.end_session(digest).await?;
    config.forget_session_tokens();
    Ok(())
}

fn code_digest(code: &str, challenge: &str) -> String {
    SessionKind::Code.digest(&format!("{challenge} {code}"))
}
