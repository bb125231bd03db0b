//! Finds the producer whose state is at a place.

use super::{Query, Reads};
use crate::broker::config::Session;
use crate::broker::refusal::Refusal;
use crate::policy::Whereabouts;

impl Reads {
    /// With the session to read it in. A name that is granted comes first, and one that is not must
    /// never be shown to the caller.
    pub async fn locate(
        &self,
        session: &Session,
        state: &Whereabouts,
        query: Query,
    ) -> Result<(Session, String), Refusal> {
        if let Some(name) = enrolled_at(session, state)? {
            return Ok((session.clone(), name));
        }
        // It may have been written since the last listing, or be still to come.
        let mut names = session.active.policy.families.iter().filter_map(|it| it.name_at(state));
        let name =
            names.find(|name| session.caller.grant(name).is_some()).ok_or(Refusal::Forbidden)?;
        let session = Box::pin(self.search(session, &name, query)).await?;
        match enrolled_at(&session, state)? {
            Some(found) => Ok((session, found)),
            // Another state has the name.
            None if session.active.producers.contains_key(&name) => Err(Refusal::Forbidden),
            None if query.rehearsal.is_some() => Ok((session, name)),
            None => Err(session.active.absence_of(&name)),
        }
    }
}

fn enrolled_at(session: &Session, state: &Whereabouts) -> Result<Option<String>, Refusal> {
    let Some(names) = session.active.places.get(&state.place) else { return Ok(None) };
    let granted = names.iter().filter(|name| session.caller.grant(name).is_some());
    match Vec::from_iter(granted.cloned()) {
        several if several.len() > 1 => Err(Refusal::AmbiguousLocation(several)),
        mut granted => Ok(granted.pop().or_else(|| names.first().cloned())),
    }
}
