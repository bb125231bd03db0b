//! The policy in force, with the producers that discovery has found. Only this part writes it.

mod active;
mod clearing;
mod discovery;
mod enrolling;
mod folder;
mod listing;
mod queues;
mod session_tokens;

use std::sync::Arc;
use std::time::Duration;

use arc_swap::ArcSwap;

pub use active::{Active, Session};
pub use enrolling::Enroller;
pub use folder::{LoadedPolicy, PolicyFolder};
pub use listing::SHORTEST_LISTING_PAUSE;
pub use queues::Queues;

use self::session_tokens::SessionTokens;
use super::refusal::Refusal;
use crate::auth::{Proof, is_session_token};
use crate::store::Store;

pub struct Config {
    active: ArcSwap<Active>,
    http: reqwest::Client,
    session_tokens: SessionTokens,
}

impl Config {
    /// With no producers, consumers or issuers, until a policy is put in force.
    pub(super) fn new(http: reqwest::Client, store: Arc<Store>) -> Arc<Self> {
        let session_tokens = SessionTokens::new(store);
        Arc::new(Self { active: ArcSwap::from_pointee(Active::empty(&http)), http, session_tokens })
    }

    pub(super) fn active(&self) -> Arc<Active> {
        self.active.load_full()
    }

    pub(super) fn is_in_force(&self, active: &Active) -> bool {
        self.active.load().generation == active.generation
    }

    pub async fn authenticate(&self, token: &str) -> Result<Session, Refusal> {
        let active = self.active();
        let caller = match is_session_token(token) {
            true => self.session_tokens.verify(token, &active).await?,
            false => active.verifier.verify(token).await?,
        };
        Ok(Session { caller, active, proof: None })
    }

    /// After a session has been ended here. Other replicas learn of that within a second.
    pub(super) fn forget_session_tokens(&self) {
        self.session_tokens.forget_all();
    }

    /// For a caller who proved who they are earlier.
    pub(super) async fn resume(&self, proof: Arc<Proof>) -> Result<Session, Refusal> {
        let active = self.active();
        let caller = active.verifier.resume(&proof).await?.into();
        Ok(Session { caller, active, proof: Some(proof) })
    }

    /// The same caller under a newer policy, if one was loaded while a request waited.
    pub(super) async fn renewed(&self, session: &Session) -> Result<Option<Session>, Refusal> {
        if self.is_in_force(&session.active) {
            return Ok(None);
        }
        match &session.proof {
            None => self.authenticate(&session.caller.token).await.map(Some),
            Some(proof) => Box::pin(self.resume(proof.clone())).await.map(Some),
        }
    }

    pub(super) async fn keep_keys_fresh(self: Arc<Self>) {
        loop {
            self.active().verifier.refresh_keys().await;
            tokio::time::sleep(Duration::from_secs(1)).await;
        }
    }
}
