//! Lists what each release changed, without loading its values.

use jiff::Timestamp;

use super::{Reading, Reads};
use crate::broker::producers::Enrolled;
use crate::broker::refusal::Refusal;
use crate::policy::{Grant, View};
use crate::release::Changes;
use crate::store::{Outline, Previous};

/// Newest first: each release's number, when it was published, and what it changed.
type History = Vec<(u64, Timestamp, Changes)>;

impl Reads {
    /// Up to `limit` releases, from the reading's own back in time, as the caller may see them.
    pub async fn history(
        &self,
        reading: &Reading,
        before: Option<u64>,
        limit: usize,
    ) -> Result<History, Refusal> {
        let newest =
            before.map_or(reading.number, |before| reading.number.min(before.saturating_sub(1)));
        let grant = reading.caller.grant(reading.producer()).ok_or(Refusal::Forbidden)?;
        self.history_under(&reading.enrolled, &grant, newest, limit).await
    }

    pub(in crate::broker) async fn history_under(
        &self,
        producer: &Enrolled,
        grant: &Grant<'_>,
        mut newest: u64,
        limit: usize,
    ) -> Result<History, Refusal> {
        let mut history = Vec::new();
        while history.len() < limit
            && let Some(outline) = self.store.release_outline(&producer.policy.name, newest).await?
        {
            history.push((
                outline.number,
                outline.published_at,
                changes_in(&outline, producer, grant),
            ));
            newest = outline.number - 1;
        }
        Ok(history)
    }
}

/// Nothing, if retention has removed the release to compare with.
pub(in crate::broker) fn changes_in(
    outline: &Outline,
    producer: &Enrolled,
    grant: &Grant,
) -> Changes {
    let before = match &outline.previous {
        Previous::None => View::default(),
        Previous::Forgotten => return Changes::default(),
        Previous::Kept(outputs) => grant.view(&producer.policy, outputs),
    };
    grant.view(&producer.policy, &outline.outputs).changes_since(&before)
}
