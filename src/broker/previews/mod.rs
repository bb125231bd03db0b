//! Previews: takes plans, has the stacks below plan in their turn, and erases what expires or turns out secret.

mod effects;
mod submitting;

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

pub use effects::{Effects, Outcome, StackEffect};
pub use submitting::{Accepted, GuardRules, PlannedOutputs, Submission};

use super::base::Base;
use super::config::{Active, Config};
use super::producers::Heads;
use super::refusal::Refusal;
use super::rollouts::Rollouts;
use super::wakeups::Wakeups;
use crate::auth::PreviewId;
use crate::guard::Outputs;
use crate::release::preview::{Preview, Stage};
use crate::store::{Store, StoreError};

const SWEEP_INTERVAL: Duration = Duration::from_secs(5);

pub struct Previews {
    config: Arc<Config>,
    heads: Arc<Heads>,
    rollouts: Arc<Rollouts>,
    store: Arc<Store>,
    wakeups: Arc<Wakeups>,
}

impl Previews {
    pub(super) fn new(
        base: &Base,
        config: Arc<Config>,
        heads: Arc<Heads>,
        rollouts: Arc<Rollouts>,
    ) -> Arc<Self> {
        Arc::new(Self {
            config,
            heads,
            rollouts,
            store: base.store.clone(),
            wakeups: base.wakeups.clone(),
        })
    }

    /// A producer's planned outputs, and which of them are unknown. `None` if the preview has no plan of it.
    pub(super) async fn staged(
        &self,
        id: PreviewId,
        producer: &str,
    ) -> Result<Option<(Outputs, BTreeSet<String>)>, Refusal> {
        let preview = self.load(id).await?;
        let Some(stage) = preview.stage_of(producer) else { return Ok(None) };
        let outputs =
            self.store.stage_outputs(&preview.id, stage).await?.ok_or(Refusal::NoSuchPreview)?;
        Ok(Some((outputs, stage.summary.unknown.clone())))
    }

    /// One that has a secret is gone from the moment that the secret is known.
    async fn load(&self, id: PreviewId) -> Result<Preview, Refusal> {
        let preview = self.store.preview(&id.to_string()).await?.ok_or(Refusal::NoSuchPreview)?;
        let active = self.config.active();
        for producer in preview
            .stages
            .iter()
            .filter_map(|stage| active.producers.get(&stage.stack))
            .filter(|_| self.store.is_shared())
        {
            self.heads.catch_up(&producer.tracked).await?;
        }
        Some(preview)
            .filter(|preview| !has_a_secret(&active, preview))
            .ok_or(Refusal::NoSuchPreview)
    }

    pub(super) async fn keep_sweeping(self: Arc<Self>) {
        loop {
            tokio::time::sleep(SWEEP_INTERVAL).await;
            if let Err(error) = self.sweep().await {
                tracing::error!(%error, "previews could not be erased; trying again shortly");
            }
        }
    }

    async fn sweep(&self) -> Result<(), StoreError> {
        for preview in self.store.previews().await? {
            if preview.expires_at <= crate::time::now()
                || has_a_secret(&self.config.active(), &preview)
            {
                self.store.erase_preview(&preview.id).await?;
            }
        }
        Ok(())
    }
}

/// An output that was never released has no withdrawal, and may still turn out to be one.
fn has_a_secret(active: &Active, preview: &Preview) -> bool {
    preview.stages.iter().any(|Stage { stack, summary, .. }| {
        let Some(producer) = active.producers.get(stack) else { return false };
        let (head, held) =
            (producer.tracked.head(), producer.tracked.held_outputs().unwrap_or_default());
        summary.shared.iter().any(|name| {
            head.forbids(&producer.policy.rules, name).is_some()
                || held.withheld().contains_key(name)
        })
    })
}
