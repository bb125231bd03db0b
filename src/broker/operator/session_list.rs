//! The sessions that an operator may see and end.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::Operator;
use crate::auth::{SessionKind, session_id};
use crate::broker::refusal::Refusal;

#[derive(Serialize, Deserialize, ToSchema)]
pub struct ListedSession {
    /// As in the audit log.
    pub id: String,
    /// Otherwise it is a token.
    pub in_console: bool,
    pub issuer: String,
    pub subject: Option<String>,
    pub consumers: Vec<String>,
    pub operators: Vec<String>,
    #[schema(value_type = String)]
    pub began_at: Timestamp,
    #[schema(value_type = String)]
    pub expires_at: Timestamp,
}

impl Operator<'_> {
    pub async fn sessions(&self) -> Result<Vec<ListedSession>, Refusal> {
        Ok(self.sessions_by_digest().await?.into_iter().map(|(_, session)| session).collect())
    }

    pub async fn end_session(&self, id: &str) -> Result<ListedSession, Refusal> {
        let found =
            self.sessions_by_digest().await?.into_iter().find(|(_, session)| session.id == id);
        let (digest, session) = found.ok_or(Refusal::NoSuchSession)?;
        super::sessions::end(&self.parts.store, &self.parts.config, &digest).await?;
        Ok(session)
    }

    /// A team has those that match its own consumers, and no other consumer or operator.
    async fn sessions_by_digest(&self) -> Result<Vec<(String, ListedSession)>, Refusal> {
        let (mut sessions, remit) = (Vec::new(), self.remit());
        for (digest, proof, expires_at) in self.parts.store.sessions().await? {
            let kind = SessionKind::of(&digest);
            let caller = self.session.active.verifier.resume(&proof).await.ok();
            let session = ListedSession {
                id: session_id(&digest).to_owned(),
                in_console: kind == SessionKind::Console,
                issuer: proof.issuer().to_owned(),
                subject: proof.subject().map(str::to_owned),
                consumers: caller
                    .iter()
                    .flat_map(|it| &it.consumers)
                    .map(|it| it.name.clone())
                    .collect(),
                operators: caller.map(|it| it.operators).unwrap_or_default(),
                began_at: Timestamp::from_second(proof.made_at().as_second()).unwrap_or_default(),
                expires_at: Timestamp::from_second(expires_at).unwrap_or(Timestamp::MAX),
            };
            let is_own = !session.consumers.is_empty()
                && session.consumers.iter().all(|name| remit.has_consumer(name))
                && session
                    .operators
                    .iter()
                    .all(|name| self.session.caller.operators.contains(name));
            if matches!(kind, SessionKind::Console | SessionKind::Token)
                && (remit.is_everything() || is_own)
            {
                sessions.push((digest, session));
            }
        }
        Ok(sessions)
    }
}
