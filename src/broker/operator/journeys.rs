//! How one release has reached each consumer. A later release counts as far as it still has that one's values.

use jiff::Timestamp;

use super::Operator;
use crate::broker::producers::Enrolled;
use crate::broker::reads::changes_in;
use crate::broker::refusal::Refusal;
use crate::broker::rollouts::{Evidence, Link, Rollout};
use crate::policy::{Consumer, Grant};
use crate::release::Changes;
use crate::store::{Arrival, DeliveryFilter, Provenance, read_location};
use crate::trigger::{DeliveryRecord, DeliveryState};

/// How far back a trigger's deliveries are searched for a release.
const MAX_DELIVERIES: u32 = 1000;
/// Of a larger change, only reads of these and of the whole view are looked for.
const MAX_SINGLE_READS: usize = 20;

pub struct Timeline<'a> {
    pub published_at: Timestamp,
    pub provenance: Provenance,
    pub journeys: Vec<Journey<'a>>,
}

pub struct Journey<'a> {
    pub consumer: &'a Consumer,
    /// Under today's grants.
    pub changes: Changes,
    /// In the order of the consumer's mirrors.
    pub mirrors: Vec<Option<Passage>>,
    /// In the order of its triggers: the first delivery that got through, or else the latest, with
    /// the time of its last attempt.
    pub deliveries: Vec<Option<(DeliveryRecord, Option<Timestamp>)>>,
    pub read: Option<Passage>,
    pub outcome: Outcome,
}

pub struct Passage {
    pub arrival: Arrival,
    /// The changed outputs that had changed again by the release that arrived.
    pub replaced: Vec<String>,
}

pub enum Outcome {
    Applied(Passage, Evidence),
    Behind,
    Unaffected,
    Unknown,
}

impl Operator<'_> {
    /// As last seen: no source is checked.
    pub async fn rollout(&self, producer: &str) -> Result<Rollout, Refusal> {
        let is_held = self.enrolled(producer)?.tracked.head().record.hold.is_some();
        self.parts.rollouts.rollout(self.session, producer, is_held).await
    }

    pub async fn timeline<'c>(
        &self,
        producer: &str,
        number: u64,
        grantees: &[(&'c Consumer, Grant<'c>)],
    ) -> Result<Timeline<'c>, Refusal> {
        let (enrolled, store) = (self.enrolled(producer)?, &self.parts.store);
        let release = store.release_outline(producer, number).await?;
        let release =
            release.filter(|found| found.number == number).ok_or(Refusal::NoSuchRelease)?;
        let mut journeys = Vec::new();
        for (consumer, grant) in grantees {
            let changes = changes_in(&release, enrolled, grant);
            let first_at = async |location: String| match store
                .arrival(producer, number, &consumer.name, Some(&location))
                .await?
            {
                Some(arrival) => self.passage(enrolled, number, &changes, arrival).await.map(Some),
                None => Ok(None),
            };
            let (mut mirrors, mut deliveries) = (Vec::new(), Vec::new());
            for mirror in &consumer.mirrors {
                mirrors.push(first_at(mirror.location()).await?);
            }
            for trigger in &consumer.triggers {
                deliveries.push(self.delivery_of(producer, number, consumer, &trigger.name).await?);
            }
            let mut read = first_at(read_location(None)).await?;
            if read.is_none() {
                let mut unread = Vec::from_iter(changes.names().map(str::to_owned));
                for name in changes.names().take(MAX_SINGLE_READS) {
                    if let Some(passage) = first_at(read_location(Some(name))).await? {
                        unread.retain(|other| other != name);
                        read = Some(passage);
                    }
                }
                read.iter_mut().for_each(|passage| passage.arrival.lacking = unread.clone());
            }
            let outcome = self.outcome(enrolled, number, consumer, &changes).await?;
            journeys.push(Journey { consumer, changes, mirrors, deliveries, read, outcome });
        }
        let provenance = store.provenance(producer, number).await?;
        Ok(Timeline { published_at: release.published_at, provenance, journeys })
    }

    async fn passage(
        &self,
        producer: &Enrolled,
        number: u64,
        changes: &Changes,
        arrival: Arrival,
    ) -> Result<Passage, Refusal> {
        let since = self
            .parts
            .rollouts
            .step(
                producer,
                &producer.tracked.head(),
                number.min(arrival.release),
                number.max(arrival.release),
            )
            .await?;
        let is_replaced =
            |name: &&str| since.as_ref().is_none_or(|step| step.names.iter().any(|it| it == name));
        Ok(Passage {
            replaced: changes.names().filter(is_replaced).map(str::to_owned).collect(),
            arrival,
        })
    }

    async fn outcome(
        &self,
        producer: &Enrolled,
        number: u64,
        consumer: &Consumer,
        changes: &Changes,
    ) -> Result<Outcome, Refusal> {
        let link =
            self.parts.rollouts.link(&self.session.active, consumer, &producer.policy.name).await?;
        let position = match &*link {
            Link::Known(position) if changes.names().any(|name| position.uses(name)) => position,
            Link::Unknown if !changes.is_empty() => return Ok(Outcome::Unknown),
            _ => return Ok(Outcome::Unaffected),
        };
        let (release, at) = (position.applied.release, position.applied.at.unwrap_or_default());
        let passage = self
            .passage(producer, number, changes, Arrival { release, at, lacking: Vec::new() })
            .await?;
        // An earlier release has these values too, if this one went back to them.
        Ok(if release >= number || passage.replaced.is_empty() {
            Outcome::Applied(passage, position.evidence)
        } else {
            Outcome::Behind
        })
    }

    async fn delivery_of(
        &self,
        producer: &str,
        number: u64,
        consumer: &Consumer,
        trigger: &str,
    ) -> Result<Option<(DeliveryRecord, Option<Timestamp>)>, Refusal> {
        let filter = DeliveryFilter {
            consumer: Some(consumer.name.clone()),
            trigger: Some(trigger.to_owned()),
            producer: Some(producer.to_owned()),
            limit: MAX_DELIVERIES,
            ..DeliveryFilter::default()
        };
        let mut records = self.deliveries(&filter).await?;
        records.retain(|record| {
            let news = record.message.announcement();
            news.is_some_and(|news| news.previous_release < Some(number) && number <= news.release)
        });
        let delivered = records.iter().rposition(|record| record.state == DeliveryState::Delivered);
        let Some(record) = records.into_iter().nth(delivered.unwrap_or(0)) else { return Ok(None) };
        let last_attempt = self.parts.store.attempts(&record.message.id).await?.pop();
        Ok(Some((record, last_attempt.map(|attempt| attempt.at))))
    }
}
