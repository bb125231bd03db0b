//! Verifies the tokens that stand for sessions. The database is asked once a second for each.

use std::sync::Arc;
use std::time::Duration;

use moka::future::Cache;

use super::Active;
use crate::auth::{Caller, SessionKind, session_id};
use crate::broker::refusal::Refusal;
use crate::store::Store;

const TRUSTED_FOR: Duration = Duration::from_secs(1);
const MOST_REMEMBERED: u64 = 10_000;

pub struct SessionTokens {
    store: Arc<Store>,
    /// With the generation of the policy that judged each.
    verified: Cache<Arc<str>, (u64, Arc<Caller>)>,
}

impl SessionTokens {
    pub fn new(store: Arc<Store>) -> Self {
        Self {
            store,
            verified: Cache::builder()
                .max_capacity(MOST_REMEMBERED)
                .time_to_live(TRUSTED_FOR)
                .build(),
        }
    }

    pub async fn verify(&self, token: &str, active: &Active) -> Result<Arc<Caller>, Refusal> {
        let known = self
            .verified
            .get(token)
            .await
            .filter(|(generation, _)| *generation == active.generation);
        let caller = match known {
            Some((_, caller)) => caller,
            None => Box::pin(self.verify_afresh(token, active)).await?,
        };
        Some(caller).filter(|caller| !caller.has_expired()).ok_or_else(Refusal::session_ended)
    }

    async fn verify_afresh(&self, token: &str, active: &Active) -> Result<Arc<Caller>, Refusal> {
        let digest = SessionKind::Token.digest(token);
        let (proof, expires_at) =
            self.store.session(&digest).await?.ok_or_else(Refusal::session_ended)?;
        let caller = active.verifier.resume(&proof).await?;
        active.session_lifetime(&caller).map_err(|_| Refusal::session_ended())?;
        let caller = Arc::new(caller.in_session(token, session_id(&digest), expires_at));
        self.verified.insert(caller.token.clone(), (active.generation, caller.clone())).await;
        Ok(caller)
    }

    pub fn forget_all(&self) {
        self.verified.invalidate_all();
    }
}

impl Active {
    /// Strangers get none, or anyone with a token of a public issuer could fill the database.
    pub fn session_lifetime(&self, caller: &Caller) -> Result<Duration, Refusal> {
        if caller.consumers.is_empty()
            && caller.operators.is_empty()
            && !self.policy.is_pipeline(&caller.principal)
        {
            return Err(Refusal::Forbidden);
        }
        let lifetime = self.policy.session_lifetime(&caller.principal);
        lifetime.ok_or(Refusal::NoSession(
            "The token's issuer has no `session_lifetime` in the policy.",
        ))
    }
}
