//! Tries a read on someone's behalf, and says where it stops.

use std::sync::Arc;

use super::{Query, Reads};
use crate::auth::Caller;
use crate::broker::config::Session;
use crate::broker::refusal::Refusal;
use crate::policy::{Claims, NearMiss};

/// Whose access an operator asks about.
pub enum Subject {
    Token(String),
    /// CI tokens expire within minutes, so their claims can stand in for them.
    Claims {
        issuer: String,
        claims: Claims,
    },
}

pub struct Explained {
    /// The consumers that the token matches.
    pub consumers: Vec<String>,
    pub read: Result<(), Refusal>,
    /// The same for the routes that stand in for remote state.
    pub as_state: Result<(), Refusal>,
    pub near_misses: Vec<NearMiss>,
}

impl Explained {
    pub fn refused(consumers: Vec<String>, refusal: Refusal) -> Self {
        Self {
            consumers,
            read: Err(refusal.clone()),
            as_state: Err(refusal),
            near_misses: Vec::new(),
        }
    }
}

impl Reads {
    pub async fn explain_own(
        &self,
        session: &Session,
        producer: &str,
        output: Option<&str>,
        uses: Option<&[String]>,
    ) -> Explained {
        self.explain(session, session.caller.clone(), producer, output, uses).await
    }

    async fn explain(
        &self,
        session: &Session,
        caller: Arc<Caller>,
        producer: &str,
        output: Option<&str>,
        uses: Option<&[String]>,
    ) -> Explained {
        let query = Query::fresh();
        let reading = async {
            let enrolled = match session.active.authorize(&caller, producer, output) {
                Err(Refusal::NoSuchProducer | Refusal::NoState) => self
                    .search(session, producer, query)
                    .await?
                    .active
                    .authorize(&caller, producer, output),
                found => found,
            }?;
            let confirmed = self.confirmed_finished(&enrolled, query).await?;
            self.reading(caller.clone(), enrolled, confirmed, query).await
        };
        let reading = reading.await;
        let near_misses = match reading {
            Err(Refusal::Forbidden) => session.active.policy.near_misses(
                &caller.principal,
                producer,
                output,
                &session.caller.remit,
            ),
            _ => Vec::new(),
        };
        let reading = reading.as_ref().map_err(Refusal::clone);
        Explained {
            consumers: caller.consumers.iter().map(|consumer| consumer.name.clone()).collect(),
            read: reading.clone().and_then(|reading| {
                output.map_or(Ok(()), |output| reading.output(output).map(drop))
            }),
            as_state: reading.and_then(|reading| match uses {
                Some(outputs) => {
                    reading.require(outputs).and(reading.complete_or_empty_view().map(drop))
                }
                None => reading.complete_view().map(drop),
            }),
            near_misses,
        }
    }

    /// `session` must be an operator's.
    pub(in crate::broker) async fn explain_other(
        &self,
        session: &Session,
        subject: Subject,
        producer: &str,
        output: Option<&str>,
        uses: Option<&[String]>,
    ) -> Explained {
        let verifier = &session.active.verifier;
        let caller = match subject {
            Subject::Token(token) => {
                self.config.authenticate(token.trim()).await.map(|it| it.caller)
            }
            Subject::Claims { issuer, claims } => {
                verifier.suppose(&issuer, claims).map(Arc::new).map_err(Refusal::from)
            }
        };
        match caller {
            Ok(caller) => self.explain(session, caller, producer, output, uses).await,
            Err(refusal) => Explained::refused(Vec::new(), refusal),
        }
    }
}
