//! Sets a producer's plan beside its release and its consumers.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Confirmed, Freshness, Reads};
use crate::analysis::impact::Impact;
use crate::broker::config::Session;
use crate::broker::refusal::Refusal;
use crate::state::plan::PlannedOutput;

#[derive(Serialize, Deserialize, ToSchema)]
pub struct Assessment {
    pub producer: String,
    /// What the plan was compared with. Null before the first release.
    pub release: Option<u64>,
    /// `held` if the state may be newer than that release.
    pub freshness: Freshness,
    #[serde(flatten)]
    pub impact: Impact,
}

impl Reads {
    /// `confirmed` comes from [`Self::check`], which authorizes the caller.
    pub fn assess(
        &self,
        session: &Session,
        producer: &str,
        Confirmed { head, freshness, .. }: Confirmed,
        planned: &BTreeMap<String, PlannedOutput>,
    ) -> Result<Assessment, Refusal> {
        let active = self.config.active();
        let enrolled = active.producers.get(producer).ok_or(Refusal::NoSuchProducer)?;
        let mut impact = Impact::of(&active.policy, &enrolled.policy, head.outputs(), planned);
        let remit = session.remit_below(&active, producer);
        for other in impact.consumers.iter_mut().filter(|it| !remit.has_consumer(&it.name)) {
            (other.name, other.triggers) = (crate::policy::ANOTHER_TEAMS.into(), Vec::new());
        }
        Ok(Assessment { producer: producer.to_owned(), release: head.number(), freshness, impact })
    }
}
