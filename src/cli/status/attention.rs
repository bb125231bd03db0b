//! What `outcrop status` says needs attention.

use super::{age, holder, why};
use crate::broker::operator::status::{self, Condition, ProducerStatus};
use crate::guard::Reason;
use crate::release::HoldKind;

pub fn attention(status: &status::Status) -> Vec<String> {
    let policy = status.policy.errors.iter().map(|error| format!("policy: not loaded: {error}"));
    let producers = status.producers.iter().flat_map(|producer| {
        producer_attention(producer).into_iter().map(|line| format!("{}: {line}", producer.name))
    });
    let upstream = status.upstream.iter().flat_map(|producer| {
        let cause = match producer.condition {
            Condition::Held => Some("another team's producer is held, so reads fail".to_owned()),
            Condition::Failing => {
                Some("another team's producer is failing, so reads fail".to_owned())
            }
            _ => None,
        };
        let lines = cause.into_iter().chain(consumer_attention(producer));
        lines.map(|line| format!("{}: {line}", producer.name))
    });
    let departed = status.departed_mirrors.iter().map(|mirror| {
        let outlook = match &mirror.error {
            Some(why) => format!("Its purge is failing: {why}"),
            None if mirror.purging => "It is being purged".into(),
            None => "`outcrop purge` deletes them".into(),
        };
        format!(
            "the mirror {}/{} left the policy, and its entries remain at {}. {outlook}",
            mirror.consumer, mirror.name, mirror.location
        )
    });
    let departed = departed.chain(status.departed_producers.iter().map(|name| {
        format!("{name} left the policy, and its values are still stored: `outcrop forget {name}` erases them")
    }));
    let listings = status.discovery.listings.iter().filter_map(|(name, listing)| {
        listing.error.as_ref().map(|error| format!("{name}: {} [{}]", error.detail, error.code))
    });
    let discovery = listings.chain(status.discovery.problems.iter().cloned());
    let alerts = status.alert_errors.iter().map(|(name, error)| format!("alert {name}: {error}"));
    let queues =
        status.event_errors.iter().map(|(name, error)| format!("event queue {name}: {error}"));
    let issuers =
        status.issuer_errors.iter().map(|(name, error)| format!("issuer {name}: {error}"));
    policy
        .chain(status.policy.warnings.iter().map(|warning| format!("policy: {warning}")))
        .chain(issuers)
        .chain(discovery)
        .chain(queues)
        .chain(alerts)
        .chain(producers)
        .chain(upstream)
        .chain(departed)
        .collect()
}

fn producer_attention(producer: &ProducerStatus) -> Vec<String> {
    let name = &producer.name;
    let mut lines = Vec::new();
    lines.extend(producer.error.iter().map(|error| format!("{} [{}]", error.detail, error.code)));
    if producer.condition == Condition::NoState && !producer.ephemeral {
        lines.push(format!("there is no state at {}, so reads get 404", producer.source));
    }
    if let Some(hold) = producer.hold.as_ref().filter(|hold| hold.blocks_reads()) {
        let (why, age, id) = (HoldKind::describe(&hold.reasons), age(Some(hold.since)), &hold.id);
        lines.push(format!("held for {age}: {why}. See `outcrop diff {name}`; to release it: outcrop approve {name} {id}"));
    }
    match &producer.lock {
        Some(lock) if producer.lock_abandoned => {
            lines.push(format!(
                "{}; if that job is dead, run `terraform force-unlock` in the stack",
                holder(lock)
            ));
        }
        Some(lock) if producer.reads_wait => {
            lines.push(format!("being applied, and reads wait for that: {}", holder(lock)))
        }
        Some(lock) => lines.push(format!("being applied: {}", holder(lock))),
        None => {}
    }
    if producer.newly_tainted > 0 {
        lines.push(format!(
            "a release came with newly tainted resources ({}), so its apply failed and its outputs may be half updated. Apply the stack again",
            producer.newly_tainted
        ));
    }
    let is_acknowledged = |output: &str| {
        producer.withdrawals.iter().any(|withdrawal| {
            withdrawal.output == output
                && withdrawal.reason == Reason::SuspectedSecret
                && withdrawal.acknowledged
        })
    };
    for finding in &producer.leak_guard.findings {
        if finding.withheld && !is_acknowledged(&finding.output) {
            lines.push(format!("`{}` is withheld: it {}", finding.output, why(finding, producer)));
        }
    }
    for withdrawal in producer.withdrawals.iter().filter(|withdrawal| !withdrawal.acknowledged) {
        let list =
            |names: &[String]| if names.is_empty() { "nobody".into() } else { names.join(", ") };
        let (output, exposure) = (&withdrawal.output, &withdrawal.exposure);
        let advice = if withdrawal.reason == Reason::Policy {
            "Rotate it if it is a secret"
        } else {
            "Rotate it"
        };
        lines.push(format!(
            "`{output}` was withdrawn ({}); read by {}, mirrored to {}. {advice}, then run `outcrop acknowledge {name} {output}`",
            withdrawal.reason.as_str(),
            list(&exposure.read_by),
            list(&exposure.mirrored_to),
        ));
    }
    lines.extend(consumer_attention(producer));
    lines
}

fn consumer_attention(producer: &ProducerStatus) -> Vec<String> {
    let mut lines = Vec::from_iter(producer.broken_grants.iter().map(ToString::to_string));
    if producer.no_outputs && !lines.is_empty() {
        lines.insert(0, "its state has no outputs, so reads get 404".into());
    }
    lines.extend(producer.left_behind.iter().map(ToString::to_string));
    for mirror in &producer.mirrors {
        let problems = mirror.problems.iter().map(|(output, why)| format!("`{output}`: {why}"));
        let problems = mirror.error.iter().cloned().chain(problems);
        lines.extend(
            problems.map(|why| format!("mirror {}/{}: {why}", mirror.consumer, mirror.name)),
        );
    }
    for trigger in &producer.triggers {
        lines.extend(
            trigger
                .waiting
                .iter()
                .map(|why| format!("trigger {}/{}: {why}", trigger.consumer, trigger.name)),
        );
    }
    lines
}
