//! Gathers the status of an operator's share of the installation.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use super::Operator;
use super::status::{
    CheckError, Condition, DiscoveryStatus, ListingStatus, PolicyStatus, ProducerStatus, Status,
    TriggerStatus, WithdrawalStatus,
};
use crate::analysis::breakage::BrokenGrant;
use crate::broker::mirrors::mirror_statuses;
use crate::broker::producers::Enrolled;
use crate::broker::refusal::Refusal;
use crate::broker::rollouts::LeftBehind;
use crate::policy::{ALERTS, Consumer, Grant, Trigger};
use crate::release::{Exposure, LastRead, Standing};
use crate::store::{Controls, MirrorReports};

const OTHERS_POLICY_ERROR: &str = "an operator of the whole installation can see why";

/// What the database has on every producer.
struct Stored {
    controls: Controls,
    reports: MirrorReports,
    reads: HashMap<String, Vec<LastRead>>,
    left_behind: HashMap<String, Vec<LeftBehind>>,
}

impl Operator<'_> {
    /// As last seen: no source is checked.
    pub async fn status(&self, only: Option<&str>) -> Result<Status, Refusal> {
        let (active, store) = (&self.session.active, &self.parts.store);
        let wanted = match only {
            Some(producer) => vec![self.enrolled(producer)?],
            None => self.producers().collect(),
        };
        let concerned =
            |consumer: &&Consumer| only.is_none_or(|name| Grant::of([*consumer], name).is_some());
        let mut left_behind = HashMap::<_, Vec<_>>::new();
        for late in self
            .parts
            .rollouts
            .left_behind(active, self.consumers().filter(concerned).collect())
            .await?
        {
            left_behind.entry(late.producer.clone()).or_default().push(late);
        }
        let stored = Stored {
            left_behind,
            reads: store.last_reads().await?,
            controls: store.controls().await?,
            reports: store.mirror_reports(&active.digest, only).await?,
        };
        let mut producers = Vec::new();
        for enrolled in wanted {
            producers.push(self.producer_status(enrolled, &stored).await?);
        }
        let is_whole = self.remit().is_everything();
        let read = self.consumers().filter(|_| only.is_none() && !is_whole);
        let read: BTreeSet<_> = read.flat_map(|consumer| self.read_by(consumer)).collect();
        let upstream = read.into_iter().filter(|name| !self.remit().has_producer(name));
        let upstream = upstream.filter_map(|name| active.producers.get(name));
        let mut errors = self.parts.policy_errors();
        if !is_whole && !errors.is_empty() {
            errors = vec![OTHERS_POLICY_ERROR.into()];
        }
        let alerts = stored.controls.iter().filter(|((consumer, _), _)| consumer == ALERTS);
        let alerts =
            alerts.filter_map(|((_, name), one)| Some((name.clone(), one.failure.clone()?)));
        let of_installation = |errors| if is_whole { errors } else { BTreeMap::new() };
        Ok(Status {
            policy: PolicyStatus {
                digest: active.digest.clone(),
                loaded_at: active.loaded_at,
                errors,
                warnings: active
                    .policy
                    .alarms
                    .iter()
                    .filter(|_| is_whole)
                    .map(ToString::to_string)
                    .collect(),
            },
            issuer_errors: of_installation(active.verifier.key_failures()),
            producers,
            upstream: upstream.map(|enrolled| self.feed(enrolled, &stored)).collect(),
            discovery: self.discovery_status(),
            event_errors: of_installation(self.parts.queues.failures()),
            departed_mirrors: self.departed_mirrors().await?,
            departed_producers: self.departed_producers(),
            alert_errors: of_installation(alerts.collect()),
        })
    }

    fn discovery_status(&self) -> DiscoveryStatus {
        let (discovery, remit) = (&self.session.active.discovery, self.remit());
        let families = discovery.families.iter().filter(|(family, _)| {
            // By a stretch, `*-network` could be a name of nearly any family.
            remit.is_everything()
                || remit.producers.iter().any(|own| {
                    family.entry.names().covers(own) || own.covers(&family.entry.names())
                })
                || self.producers().any(|own| family.may_name(&own.policy.name))
        });
        let listings = families.map(|(family, lister)| {
            let attempt = lister.last_attempt();
            let error = attempt.as_ref().and_then(|attempt| attempt.failure.clone());
            let last_attempt = attempt.map(|attempt| attempt.finished_at);
            (
                family.entry.name.clone(),
                ListingStatus { last_attempt, error: error.map(Into::into) },
            )
        });
        let problems = discovery.problems.iter().filter(|one| remit.has_producer(&one.name));
        DiscoveryStatus {
            listings: listings.collect(),
            problems: problems.map(|one| one.message.clone()).collect(),
        }
    }

    /// How the producer reaches the operator's consumers, and nothing else of it.
    fn feed(&self, enrolled: &Enrolled, stored: &Stored) -> ProducerStatus {
        let Enrolled { policy, tracked, .. } = enrolled;
        let (name, head, check) = (&policy.name, tracked.head(), tracked.last_check());
        let consumers =
            Vec::from_iter(self.grantees(name).into_iter().map(|(consumer, _)| consumer));
        let mirrors = consumers
            .iter()
            .flat_map(|one| mirror_statuses(&stored.reports, one, name, head.counter));
        let triggers = consumers.iter().flat_map(|one| {
            one.triggers.iter().map(|trigger| trigger_status(&stored.controls, one, trigger, name))
        });
        let reads = stored.reads.get(name).into_iter().flatten();
        let reads = reads.filter(|read| self.remit().has_consumer(&read.consumer));
        let lock = check.as_ref().and_then(|check| check.lock());
        ProducerStatus {
            name: name.clone(),
            condition: match (&check, head.standing(lock, crate::time::exact_now())) {
                _ if self.parts.polling.doubt_about(enrolled).is_some() => Condition::Failing,
                (_, Standing::Held(_)) => Condition::Held,
                (None, _) => Condition::Unchecked,
                (_, Standing::Applying) => Condition::Applying,
                _ if head.has_no_state() => Condition::NoState,
                _ => Condition::Current,
            },
            release: head.number(),
            broken_grants: BrokenGrant::in_head(&consumers, policy, &head),
            mirrors: mirrors.collect(),
            triggers: triggers.collect(),
            left_behind: stored.left_behind.get(name).cloned().unwrap_or_default(),
            last_reads: reads.map(|read| tracked.readers.latest(read.clone())).collect(),
            ..ProducerStatus::default()
        }
    }

    async fn producer_status(
        &self,
        enrolled: &Enrolled,
        stored: &Stored,
    ) -> Result<ProducerStatus, Refusal> {
        let Enrolled { policy, tracked, .. } = enrolled;
        let (active, head, remit) = (&self.session.active, tracked.head(), self.remit());
        let sighting = tracked.last_check().and_then(|check| check.outcome.clone().ok());
        let (lock, reads_wait) =
            sighting.map(|seen| (seen.lock, seen.may_be_behind)).unwrap_or_default();
        let accepted = head.record.accepted.as_ref();
        let view = head.outputs().map(|outputs| Grant::everything().view(policy, outputs));
        let withheld = view.unwrap_or_default().withheld.into_iter();
        let mut withdrawals = Vec::new();
        for (output, withdrawal) in &head.record.withdrawn {
            let Exposure { read_by, mirrored_to } =
                self.parts.heads.exposure(tracked, output).await?;
            withdrawals.push(WithdrawalStatus {
                output: output.clone(),
                reason: withdrawal.reason,
                at: withdrawal.at,
                acknowledged: withdrawal.acknowledged,
                exposure: Exposure {
                    read_by: remit.named(read_by),
                    mirrored_to: remit.named(mirrored_to),
                },
            });
        }
        let mut deprecated = active.policy.deprecations(policy, &head);
        let mut broken_grants =
            BrokenGrant::in_head(&active.readership.consumers(&policy.name), policy, &head);
        let grantees = deprecated.iter_mut();
        let grantees =
            grantees.flat_map(|one| [&mut one.granted_by_name, &mut one.granted_by_pattern]);
        for names in grantees.chain(broken_grants.iter_mut().map(|one| &mut one.consumers)) {
            *names = remit.named(std::mem::take(names));
        }
        Ok(ProducerStatus {
            owner: policy.owner.clone(),
            source: policy.source.location(),
            entry: policy.declaration.name.clone(),
            ephemeral: policy.ephemeral,
            no_outputs: head.has_no_outputs(),
            published_at: head.release.as_ref().map(|release| release.published_at),
            serial: accepted.and_then(|accepted| Some(accepted.origin.state.as_ref()?.serial)),
            state_written_at: accepted.and_then(|accepted| accepted.written_at),
            last_check: tracked.checked_at(),
            error: self.parts.polling.doubt_about(enrolled).map(CheckError::from),
            lock_abandoned: lock
                .as_ref()
                .is_some_and(|lock| lock.is_abandoned(crate::time::exact_now())),
            lock,
            hold: head.record.hold.clone(),
            reads_wait,
            newly_tainted: head.record.new_taints.len(),
            withheld: withheld.map(|(name, reason)| (name.to_owned(), reason)).collect(),
            leak_guard: policy.guard_report(&head.record.findings),
            deprecated,
            broken_grants,
            withdrawals,
            ..self.feed(enrolled, stored)
        })
    }
}

fn trigger_status(
    controls: &Controls,
    consumer: &Consumer,
    trigger: &Trigger,
    producer: &str,
) -> TriggerStatus {
    let key = (consumer.name.clone(), trigger.name.clone());
    let control = controls.get(&key);
    TriggerStatus {
        waiting: control.and_then(|it| it.waiting.get(producer).cloned()),
        failing: control.is_some_and(|it| it.failure.is_some()),
        paused: control.is_some_and(|it| it.paused.is_some()),
        consumer: key.0,
        name: key.1,
    }
}
