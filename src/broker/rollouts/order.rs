//! The stacks that lie between a change and a consumer, and have yet to settle.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::Rollouts;
use super::survey::{Survey, Wave};
use crate::analysis::wave::Feeds;
use crate::broker::config::{Active, Session};
use crate::broker::refusal::Refusal;
use crate::policy::Consumer;
use crate::store::StoreError;

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Unsettled {
    pub consumer: String,
    /// The producers whose changes it has not applied.
    pub behind: Vec<String>,
    /// Whether its state shows that its last apply failed.
    pub failed: bool,
}

impl std::fmt::Display for Unsettled {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        let what = if self.failed { "failed to apply" } else { "has not applied" };
        write!(formatter, "{} {what} the change of {}", self.consumer, self.behind.join(", "))
    }
}

impl Rollouts {
    /// For a trigger. `changes` are its producers, each with the release that was announced last.
    pub(in crate::broker) async fn between(
        &self,
        active: &Active,
        consumer: &Consumer,
        changes: Vec<(&str, u64)>,
    ) -> Result<Vec<Unsettled>, StoreError> {
        let mut survey = Survey::new(self, active);
        let wave = survey.wave_behind(changes).await?;
        let feeds = survey.above(vec![consumer]).await?;
        survey.unsettled(&feeds, &wave, &[consumer]).await
    }

    /// Whatever the caller's own stack has applied, and whenever the changes came.
    pub async fn upstream(&self, session: &Session) -> Result<Vec<Unsettled>, Refusal> {
        let own = Vec::from_iter(session.caller.consumers.iter().map(AsRef::as_ref));
        if own.is_empty() {
            return Err(Refusal::Forbidden);
        }
        if self.store.is_shared() {
            self.heads.catch_up_on_all().await?;
        }
        let mut survey = Survey::new(self, &session.active);
        let feeds = survey.above(own.clone()).await?;
        // A first release is no change.
        let roots = feeds
            .readers
            .keys()
            .map(|producer| {
                (*producer, survey.head(producer).number().unwrap_or(0).saturating_sub(1).max(1))
            })
            .collect();
        let wave = survey.wave(roots);
        Ok(survey.unsettled(&feeds, &wave, &own).await?)
    }
}

impl<'a> Survey<'a> {
    /// These changes, with those that caused them: their other branches lead here too.
    async fn wave_behind(
        &mut self,
        mut changes: Vec<(&'a str, u64)>,
    ) -> Result<Wave<'a>, StoreError> {
        let mut roots = BTreeMap::new();
        while let Some((producer, from)) = changes.pop() {
            if roots.get(producer).is_some_and(|known| *known <= from) {
                continue;
            }
            roots.insert(producer, from);
            let head = self.head(producer);
            for (cause, from) in head.record.uptake.causes_since(from) {
                let Some((cause, enrolled)) = self.active.producers.get_key_value(cause) else {
                    continue;
                };
                // This replica may have heard of the effect first.
                if enrolled.tracked.head().number()
                    < head.record.uptake.applied.get(cause).map(|it| it.release)
                {
                    self.rollouts.heads.catch_up(&enrolled.tracked).await?;
                }
                changes.push((cause, from));
            }
        }
        Ok(self.wave(roots))
    }

    /// Upstream ones first.
    async fn unsettled(
        &mut self,
        feeds: &Feeds<'a>,
        wave: &Wave<'a>,
        own: &[&Consumer],
    ) -> Result<Vec<Unsettled>, StoreError> {
        // On a cycle, these would be waiting in their turn.
        let own_stacks =
            Vec::from_iter(own.iter().flat_map(|it| feeds.stacks_of(&it.name)).copied());
        let mut exempt =
            BTreeSet::from_iter(feeds.below(&own_stacks).into_iter().map(|it| it.consumer));
        exempt.extend(own.iter().map(|it| it.name.as_str()));
        let mut unsettled = Vec::new();
        for reached in feeds.below(&Vec::from_iter(wave.roots.keys().copied())) {
            let Some(consumer) =
                self.consumer(reached.consumer).filter(|_| !exempt.contains(reached.consumer))
            else {
                continue;
            };
            let mut behind = Vec::new();
            for producer in reached.producers {
                behind.extend(
                    (!self.pending(wave, consumer, producer).await?.is_empty())
                        .then(|| producer.to_owned()),
                );
            }
            if !behind.is_empty() {
                unsettled.push(Unsettled {
                    consumer: consumer.name.clone(),
                    behind,
                    failed: self.has_failed(consumer),
                });
            }
        }
        Ok(unsettled)
    }
}
