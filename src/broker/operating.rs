//! What operators may do. Each operation hangs on a proof that the caller is one.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use utoipa::ToSchema;

use super::producer::Entry;
use super::refusal::Doubt;
use super::{Broker, Query, Refusal, Session};
use crate::guard::{Outputs, Reason, Shareable};
use crate::policy::Grant;
use crate::release::gate::Approval;
use crate::release::{Event, Head};
use crate::store::{EventFilter, Previous};

pub struct Operator<'a> {
    pub(super) broker: &'a Arc<Broker>,
    pub(super) session: &'a Session,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Diff {
    pub producer: String,
    /// Null before the first release.
    pub from: Option<u64>,
    /// Null for the state that is held.
    pub to: Option<u64>,
    pub hold: Option<String>,
    pub outputs: BTreeMap<String, OutputDiff>,
    /// What the later side withholds.
    pub withheld: BTreeMap<String, Reason>,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct OutputDiff {
    /// Null if the output was added.
    pub before: Option<TypedValue>,
    /// Null if the output was removed.
    pub after: Option<TypedValue>,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct TypedValue {
    #[schema(value_type = serde_json::Value)]
    pub value: Box<RawValue>,
    #[schema(value_type = serde_json::Value)]
    pub r#type: Box<RawValue>,
}

impl Broker {
    pub fn operator<'a>(
        self: &'a Arc<Self>,
        session: &'a Session,
    ) -> Result<Operator<'a>, Refusal> {
        session
            .is_operator()
            .then_some(Operator { broker: self, session })
            .ok_or(Refusal::Forbidden)
    }
}

impl Operator<'_> {
    pub(super) fn entry(&self, producer: &str) -> Result<&Arc<Entry>, Refusal> {
        self.session.active.producers.get(producer).ok_or(Refusal::NoSuchProducer)
    }

    pub(super) fn name(&self) -> String {
        let caller = &self.session.caller;
        format!("{} ({})", caller.operators.join(", "), caller.subject().unwrap_or(caller.issuer()))
    }

    /// Releases a held state. The source is read again, so only the state that `hold_id` names can pass.
    pub async fn approve(&self, producer: &str, hold_id: &str) -> Result<Arc<Head>, Refusal> {
        let entry = self.entry(producer)?.clone();
        let before = self.broker.confirmed(&entry, Query::fresh()).await?.head;
        if before.record.hold.as_ref().is_none_or(|hold| hold.id != hold_id) {
            return Err(Refusal::HoldChanged);
        }
        let (broker, approval) =
            (self.broker.clone(), Approval { hold_id: hold_id.to_owned(), operator: self.name() });
        // Its own task, so that a client that hangs up does not cut it short.
        let approving = self.broker.runtime.spawn(async move {
            Box::pin(broker.check(&entry, Some(&approval))).await.map(|_| entry.tracked.head())
        });
        let head =
            approving.await.unwrap_or(Err(Doubt::timeout())).map_err(Refusal::Unconfirmed)?;
        (head.record.last_approval.as_deref() == Some(hold_id))
            .then_some(head)
            .ok_or(Refusal::HoldChanged)
    }

    pub async fn acknowledge(&self, producer: &str, output: &str) -> Result<Arc<Head>, Refusal> {
        let operator = self.name();
        let head = self
            .broker
            .update(self.entry(producer)?, |gate| gate.acknowledge(output, &operator))
            .await?;
        head.record.withdrawn.contains_key(output).then_some(head).ok_or(Refusal::NoSuchWithdrawal)
    }

    /// Producers that have left the policy, and whose releases still have values.
    pub(super) fn departed_producers(&self) -> Vec<String> {
        let (discovery, producers) = (&self.session.active.discovery, self.broker.producers.lock());
        let departed = producers.iter().filter(|(name, tracked)| {
            tracked.entry().is_none()
                && !discovery.is_unsure_of(name)
                && tracked.head().has_values()
        });
        let mut names: Vec<_> = departed.map(|(name, _)| name.clone()).collect();
        names.sort();
        names
    }

    /// Erases a departed producer's values. Nothing reads its state, so nothing else would.
    pub async fn forget(&self, producer: &str) -> Result<Arc<Head>, Refusal> {
        if !self.departed_producers().iter().any(|name| name == producer) {
            return Err(Refusal::NotDeparted);
        }
        Ok(self.broker.withdraw_all(producer, &self.broker.tracked(producer)).await?)
    }

    /// By default, what a hold keeps back; without one, what the last release changed.
    pub async fn diff(
        &self,
        producer: &str,
        from: Option<u64>,
        to: Option<u64>,
    ) -> Result<Diff, Refusal> {
        let entry = self.entry(producer)?;
        let head =
            self.broker.confirmed(entry, Query { allow_stale: true, ..Query::fresh() }).await?.head;
        self.diff_at(entry, &head, from, to).await
    }

    pub(super) async fn diff_at(
        &self,
        entry: &Entry,
        head: &Head,
        from: Option<u64>,
        to: Option<u64>,
    ) -> Result<Diff, Refusal> {
        let producer = entry.policy.name.as_str();
        let hold = head.record.hold.as_ref().filter(|_| to.is_none());
        let (from, to, later) = match hold {
            Some(_) => {
                let held =
                    entry.tracked.held_outputs().ok_or(Refusal::Unconfirmed(Doubt::unsettled()))?;
                (from.or(head.number()), None, held)
            }
            None => {
                let to = to.or(head.number()).ok_or(Refusal::NoSuchRelease)?;
                let outline = self.broker.store.release_outline(producer, to).await?;
                let is_oldest = outline.is_some_and(|found| found.previous == Previous::Forgotten);
                // With nothing left to compare it with, a release shows no differences.
                let previous = if is_oldest { Some(to) } else { to.checked_sub(1) };
                (from.or(previous), Some(to), self.outputs(producer, to).await?)
            }
        };
        let from = from.filter(|from| *from > 0);
        let earlier = match from {
            Some(from) => self.outputs(producer, from).await?,
            None => Outputs::default(),
        };
        let view = |outputs| Grant::everything().view(&entry.policy, outputs);
        let (before, after) = (view(&earlier), view(&later));
        let typed = |output: &&Shareable| TypedValue {
            value: output.value().to_owned(),
            r#type: output.ty().to_owned(),
        };
        let side_by_side = |name: &str| {
            let diff = OutputDiff {
                before: before.shared.get(name).map(typed),
                after: after.shared.get(name).map(typed),
            };
            (name.to_owned(), diff)
        };
        Ok(Diff {
            producer: producer.to_owned(),
            from,
            to,
            hold: hold.map(|hold| hold.id.clone()),
            outputs: after.changes_since(&before).names().map(side_by_side).collect(),
            withheld: after
                .withheld
                .iter()
                .map(|(name, reason)| ((*name).to_owned(), *reason))
                .collect(),
        })
    }

    async fn outputs(&self, producer: &str, release: u64) -> Result<Outputs, Refusal> {
        Ok(self
            .broker
            .store
            .release(producer, release)
            .await?
            .ok_or(Refusal::NoSuchRelease)?
            .outputs)
    }

    /// Newest first, each with its position in the log.
    pub async fn events(&self, filter: &EventFilter) -> Result<Vec<(i64, Event)>, Refusal> {
        Ok(self.broker.store.events(filter).await?)
    }
}
