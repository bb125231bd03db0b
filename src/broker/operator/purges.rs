//! Operators' requests to empty a mirror that has left the policy. A request is only stored: the
//! mirror's own worker does the deleting, so it stays the one writer and carries on after a restart.

use serde::{Deserialize, Serialize};
use serde_json::json;
use utoipa::ToSchema;

use super::Operator;
use super::status::DepartedMirror;
use crate::broker::config::Active;
use crate::broker::mirrors::{Contents, NO_DEFINITION, Purge};
use crate::broker::refusal::Refusal;
use crate::release::EventKind;
use crate::store::{RegisteredMirror, StoreError};

#[derive(Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct PurgeRequest {
    pub consumer: String,
    /// Its name or its location.
    pub mirror: String,
    /// Only say what would be deleted.
    #[serde(default)]
    pub dry_run: bool,
    /// Delete even though a mirror in the policy may be the same place.
    #[serde(default)]
    pub force: bool,
    /// Stop reporting the mirror, and delete nothing.
    #[serde(default)]
    pub forget: bool,
}

#[derive(Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct PurgeAnswer {
    pub location: String,
    /// The entries that a purge would delete. All three lists are for a dry run only.
    pub owned: Vec<String>,
    /// Entries under the prefix that it would leave, since the mirror did not create them.
    pub foreign: Vec<String>,
    /// Entries whose tags there was no time to look at.
    pub unchecked: Vec<String>,
}

fn has_left(registered: &RegisteredMirror, active: &Active) -> bool {
    let consumer = active.policy.consumers.get(&registered.consumer);
    let mut mirrors = consumer.into_iter().flat_map(|consumer| &consumer.mirrors);
    !mirrors.any(|mirror| mirror.location() == registered.location)
}

impl Operator<'_> {
    pub(super) async fn departed_mirrors(&self) -> Result<Vec<DepartedMirror>, StoreError> {
        let registered = self.parts.store.registered_mirrors().await?.into_iter();
        let departed = registered.filter(|mirror| {
            self.remit().has_consumer(&mirror.consumer) && has_left(mirror, &self.session.active)
        });
        let describe = |mirror: RegisteredMirror| DepartedMirror {
            purging: mirror.purge.is_some(),
            error: mirror.purge.and(mirror.failure),
            consumer: mirror.consumer,
            name: mirror.name,
            location: mirror.location,
        };
        Ok(departed.map(describe).collect())
    }

    pub async fn purge(&self, request: &PurgeRequest) -> Result<PurgeAnswer, Refusal> {
        let (parts, registered) = (self.parts, self.departed(request).await?);
        let RegisteredMirror { consumer, name, location, .. } = &registered;
        let answer = PurgeAnswer { location: location.clone(), ..PurgeAnswer::default() };
        if request.forget && request.dry_run {
            return Ok(answer);
        } else if request.forget {
            parts.store.forget_mirror(consumer, location).await?;
        } else {
            let purge = Purge::of(&registered, request.force)
                .ok_or_else(|| Refusal::CannotPurge(NO_DEFINITION.into()))?;
            if let Some(why) = purge.successor(&self.session.active) {
                return Err(Refusal::CannotPurge(why));
            } else if request.dry_run {
                let Contents { owned, foreign, unchecked } =
                    parts.mirrors.rehearse(purge).await.map_err(Refusal::Unconfirmed)?;
                return Ok(PurgeAnswer { owned, foreign, unchecked, ..answer });
            }
            parts.store.ask_for_purge(consumer, location, request.force).await?;
        }
        let details = json!({
            "consumer": consumer, "mirror": name, "location": location,
            "operator": self.name(), "forgotten": request.forget,
        });
        parts.events.record(EventKind::Purge, details).await?;
        Ok(answer)
    }

    async fn departed(&self, request: &PurgeRequest) -> Result<RegisteredMirror, Refusal> {
        self.admit_consumer(&request.consumer)?;
        let mut found = self.parts.store.registered_mirrors().await?;
        found.retain(|mirror| {
            mirror.consumer == request.consumer
                && [&mirror.name, &mirror.location].contains(&&request.mirror)
                && has_left(mirror, &self.session.active)
        });
        if found.len() > 1 {
            let locations: Vec<_> = found.into_iter().map(|mirror| mirror.location).collect();
            let why = "Several mirrors had that name. Give one's location instead";
            return Err(Refusal::CannotPurge(format!("{why}: {}", locations.join(", "))));
        }
        found.pop().ok_or(Refusal::NoSuchMirror)
    }
}
