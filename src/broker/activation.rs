//! Takes a policy through the parts, in the order that makes it safe.

use std::sync::Arc;

use serde_json::json;

use super::cluster::Cluster;
use super::config::{Enroller, LoadedPolicy, PolicyFolder, Queues};
use super::events::EventLog;
use super::mirrors::Mirrors;
use super::producers::Heads;
use super::triggers::Triggers;
use crate::release::EventKind;

pub struct Activation {
    pub installation: String,
    pub cluster: Arc<Cluster>,
    pub events: Arc<EventLog>,
    pub enroller: Arc<Enroller>,
    pub queues: Arc<Queues>,
    pub heads: Arc<Heads>,
    pub mirrors: Arc<Mirrors>,
    pub triggers: Arc<Triggers>,
}

impl Activation {
    pub async fn follow_folder((activation, folder): (Arc<Self>, Arc<PolicyFolder>)) {
        loop {
            match folder.next_policy().await {
                Ok(loaded) => {
                    activation.activate(loaded).await;
                    folder.note_in_force();
                }
                Err(errors) => {
                    activation.record(EventKind::PolicyRejected, json!({"errors": errors})).await;
                    folder.note_rejected(errors);
                }
            }
        }
    }

    pub async fn activate(&self, loaded: LoadedPolicy) {
        // First, so that no check under the new policy is fenced off.
        self.cluster.claim_policy(loaded.claim(&self.installation)).await;
        // Before the policy is in force, so that the withdrawals which it causes are alerted.
        self.events.subscribe_alerts(&loaded.policy).await;
        let active = self.enroller.put_in_force(loaded).await;
        self.queues.listen_to(&active.policy);
        let retired = self.triggers.retire_all_but(&active.policy).await;
        // A withdrawal must not wait for its producer's turn to be polled.
        let withdrawn = self.heads.apply_policy(active.producers.values()).await;
        if let Err(error) = retired.and(withdrawn) {
            tracing::error!(%error, "the new policy could not be applied to the database");
        }
        self.mirrors.start_workers(&active.policy);
        let (producers, consumers) = (active.producers.len(), active.policy.consumers.len());
        let details =
            json!({"digest": active.digest, "producers": producers, "consumers": consumers});
        self.record(EventKind::PolicyLoaded, details).await;
        // Last, so that the start does not wait behind every trigger that has something to write.
        self.triggers.start_workers(&active.policy);
    }

    async fn record(&self, kind: EventKind, details: serde_json::Value) {
        if let Err(error) = self.events.record(kind, details).await {
            tracing::error!(%error, "an event could not be stored");
        }
    }
}
