//! What operators may do to producers.

use std::sync::Arc;

use super::Operator;
use crate::broker::reads::Query;
use crate::broker::refusal::Refusal;
use crate::release::gate::Consent;
use crate::release::{Head, Hold};

impl Operator<'_> {
    /// Releases a held state. The source is read again, so only the state that `hold_id` names can pass.
    pub async fn approve(&self, producer: &str, hold_id: &str) -> Result<Arc<Head>, Refusal> {
        let enrolled = self.enrolled(producer)?.clone();
        let before = self.parts.reads.confirmed(&enrolled, Query::fresh()).await?.head;
        if before.record.hold.as_ref().is_some_and(Hold::is_applying) {
            return Err(Refusal::ApplyRunning);
        }
        if before.record.hold.as_ref().is_none_or(|hold| hold.id != hold_id) {
            return Err(Refusal::HoldChanged);
        }
        let approval = Consent::Approval { hold_id: hold_id.to_owned(), operator: self.name() };
        self.parts
            .checks
            .check_with(enrolled.tracked.clone(), approval)
            .await
            .map_err(Refusal::Unconfirmed)?;
        let head = enrolled.tracked.head();
        (head.record.last_approval.as_deref() == Some(hold_id))
            .then_some(head)
            .ok_or(Refusal::HoldChanged)
    }

    /// The head, if that hold is the last that was approved, and no other has come.
    pub fn approved(&self, producer: &str, hold_id: &str) -> Option<Arc<Head>> {
        Some(self.enrolled(producer).ok()?.tracked.head()).filter(|it| {
            it.record.hold.is_none() && it.record.last_approval.as_deref() == Some(hold_id)
        })
    }

    pub async fn acknowledge(&self, producer: &str, output: &str) -> Result<Arc<Head>, Refusal> {
        let operator = self.name();
        let head = self
            .parts
            .heads
            .update(self.enrolled(producer)?, |gate| gate.acknowledge(output, &operator))
            .await?;
        head.record.withdrawn.contains_key(output).then_some(head).ok_or(Refusal::NoSuchWithdrawal)
    }

    /// Producers that have left the policy, and whose releases still have values.
    pub(super) fn departed_producers(&self) -> Vec<String> {
        let (discovery, unenrolled) =
            (&self.session.active.discovery, self.parts.heads.unenrolled());
        let departed = unenrolled
            .iter()
            .filter(|one| self.remit().has_producer(&one.name))
            .filter(|one| !discovery.is_unsure_of(&one.name) && one.head().has_values());
        let mut names: Vec<_> = departed.map(|one| one.name.clone()).collect();
        names.sort();
        names
    }

    /// Erases a departed producer's values. Nothing reads its state, so nothing else would.
    pub async fn forget(&self, producer: &str) -> Result<Arc<Head>, Refusal> {
        self.admit_producer(producer)?;
        if !self.departed_producers().iter().any(|name| name == producer) {
            return Err(Refusal::NotDeparted);
        }
        Ok(self.parts.heads.withdraw_all(&self.parts.heads.tracked(producer)).await?)
    }
}
