//! Calls that start a consumer's plan, and when a failed one is repeated.

mod atlantis;
mod call;
mod control;
mod delivery;
mod fingerprint;
mod github;
mod gitlab;
mod hcp;
mod message;
mod record;
mod webhook;

use std::time::Duration;

use async_trait::async_trait;

pub use control::{Control, Pause};
pub use delivery::Delivery;
pub use fingerprint::Fingerprint;
pub use message::{Announcement, Message, Subject};
pub use record::{Attempt, AttemptResult, DeliveryRecord, DeliveryState};

use crate::policy::{Atlantis, Gitlab, Hcp, Trigger, TriggerKind};

/// What the endpoint answered, in a few words, or why the attempt failed.
pub type Sent = Result<String, Failure>;

#[derive(Debug, Clone, PartialEq)]
pub struct Failure {
    pub message: String,
    pub advice: Advice,
}

/// What the endpoint's answer says about trying again.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Advice {
    None,
    SlowDown,
    Wait(Duration),
    Gone,
}

impl Advice {
    /// The wait that the endpoint demands, as far as it is honoured.
    fn demanded(self) -> Option<Duration> {
        const LONGEST: Duration = Duration::from_secs(24 * 3600);
        match self {
            Self::Wait(wait) => Some(wait.min(LONGEST)),
            _ => None,
        }
    }
}

impl From<String> for Failure {
    fn from(message: String) -> Self {
        Self { message, advice: Advice::None }
    }
}

/// Checks what the policy alone cannot show, such as that a secret is there.
pub async fn check(trigger: &Trigger) -> Result<(), String> {
    match &trigger.kind {
        TriggerKind::Webhook(webhook) => webhook::keys(webhook).await.map(drop),
        TriggerKind::Github(github) => github::credential(github).await.map(drop),
        TriggerKind::Gitlab(Gitlab { token, .. })
        | TriggerKind::Atlantis(Atlantis { token, .. })
        | TriggerKind::Hcp(Hcp { token, .. }) => call::token(token).await.map(drop),
    }
}

/// Where triggers' calls go.
#[async_trait]
pub trait Endpoints: Send + Sync {
    async fn send(&self, trigger: &Trigger, message: &Message) -> Sent;
}

#[async_trait]
impl Endpoints for reqwest::Client {
    async fn send(&self, trigger: &Trigger, message: &Message) -> Sent {
        match &trigger.kind {
            TriggerKind::Webhook(webhook) => webhook::send(self, webhook, message).await,
            TriggerKind::Github(github) => github::send(self, github, message).await,
            TriggerKind::Gitlab(gitlab) => gitlab::send(self, gitlab, message).await,
            TriggerKind::Atlantis(atlantis) => atlantis::send(self, atlantis).await,
            TriggerKind::Hcp(hcp) => hcp::send(self, hcp, message).await,
        }
    }
}
