//! `after_upstream`: one plan for each wave, once the stacks between the change and the consumer have settled.

use std::time::Duration;

use super::cursors::Wait;
use super::round::{Round, Step, ensure_current};
use crate::store::Cursor;

const MOST_NAMED: usize = 5;

impl Round<'_> {
    /// Why the burst has to wait. A plan reads every producer, so none of them is announced before the others.
    pub(super) async fn wait_for_upstream(&mut self, cursors: &[Cursor]) -> Step<Option<Wait>> {
        let bound = self.trigger.after_upstream.zip(self.control.burst_began());
        let until = bound.and_then(|(bound, began)| began.saturating_add(bound).ok());
        let (Some(until), Some(consumer)) = (
            until.filter(|until| *until > crate::time::exact_now()),
            self.active.policy.consumers.get(self.consumer),
        ) else {
            return Ok(None);
        };
        let unsettled =
            Box::pin(self.triggers.rollouts.between(self.active, consumer, self.control.burst()))
                .await?;
        if let Some(last) = unsettled.last() {
            if self.triggers.wakeups.wait_for(&last.consumer, self.consumer) {
                self.rest = Duration::ZERO;
            }
            let mut told =
                Vec::from_iter(unsettled.iter().take(MOST_NAMED).map(ToString::to_string));
            if unsettled.len() > MOST_NAMED {
                told.push(format!("and {} more", unsettled.len() - MOST_NAMED));
            }
            return Ok(Some((
                format!("waiting for upstream until {until:.0}: {}", told.join("; ")),
                Some(until),
            )));
        }
        // The last stack may have settled, with a release, since the cursors were read.
        let now = self.triggers.store.lagging_cursors(self.consumer, &self.trigger.name).await?;
        ensure_current(now.len() == cursors.len())?;
        for cursor in cursors {
            if let Some((lag, news)) = self.news(cursor).await?
                && let Some(why) = self.obstacle(&lag, &news.changes).await?
            {
                return Ok(Some((format!("{}: {why}", news.producer), Some(until))));
            }
        }
        Ok(None)
    }

    /// Ends the round if this release came after the order was judged, and so may begin another wave.
    pub(super) fn ensure_judged(&self, producer: &str, release: u64) -> Step {
        ensure_current(
            self.trigger.after_upstream.is_none() || self.control.has_observed(producer, release),
        )
    }
}
