//! Reads a status for what needs an operator, and for the health of each producer and consumer.

use std::collections::BTreeMap;

use super::parts::{Health, Tone, condition, counted, sentence};
use super::visit::Visit;
use crate::analysis::breakage::BrokenGrant;
use crate::analysis::graph::Node;
use crate::api::Problem;
use crate::broker::operator::Operator;
use crate::broker::operator::deliveries::TriggerReport;
use crate::broker::operator::status::{Condition, ProducerStatus, Status};
use crate::broker::rollouts::{LeftBehind, Rollout, Stack, StackState};
use crate::guard::Reason;
use crate::policy::ALERTS;
use crate::release::HoldKind;

pub struct Concern {
    pub health: Health,
    /// `None` for the installation as a whole.
    pub node: Option<Node>,
    pub text: String,
}

pub struct Concerns {
    /// Holds, then secrets, sources, mirrors, triggers and the installation's own.
    pub all: Vec<Concern>,
    health: BTreeMap<Node, Health>,
}

impl Concerns {
    /// Of the whole installation, as last seen.
    pub async fn take(visit: &Visit) -> Result<(Status, Self), Problem> {
        let operator = visit.operator()?;
        let status = visit.granted(operator.status(None).await)?;
        let concerns = Self::of(&operator, &status, &visit.granted(operator.triggers().await)?);
        Ok((status, concerns))
    }

    pub fn of(operator: &Operator, status: &Status, triggers: &[TriggerReport]) -> Self {
        let mut concerns = Vec::new();
        for find in [holds, secrets, sources] {
            for producer in &status.producers {
                concerns.extend(find(producer).into_iter().map(|(health, text)| Concern {
                    health,
                    node: Some(Node::Producer(producer.name.clone())),
                    text,
                }));
            }
        }
        concerns.extend(status.feeds().flat_map(|producer| broken_grants(operator, producer)));
        concerns.extend(mirrors(status).chain(triggers.iter().filter_map(trigger)));
        concerns.extend(status.feeds().flat_map(|producer| &producer.left_behind).map(left_behind));
        concerns.extend(installation(status));
        let mut health = BTreeMap::new();
        for concern in &concerns {
            if let Some(node) = &concern.node {
                health.entry(node.clone()).or_insert(concern.health);
            }
        }
        for producer in &status.producers {
            let node = Node::Producer(producer.name.clone());
            health.entry(node).or_insert(condition(producer.condition));
        }
        // No concern of their own, and only a warning: the cause must stay ahead of its readers.
        for (cause, label) in
            [(Condition::Failing, "producer failing"), (Condition::Held, "producer held")]
        {
            for producer in status.feeds().filter(|producer| producer.condition == cause) {
                for (consumer, _) in operator.grantees(&producer.name) {
                    let node = Node::Consumer(consumer.name.clone());
                    health.entry(node).or_insert((Tone::Warn, label));
                }
            }
        }
        Self { all: concerns, health }
    }

    /// Gives each stack that has no trouble of its own its place in a rollout.
    pub fn show(&mut self, rollout: &Rollout) {
        for stack in rollout.stacks.iter().filter(|stack| stack.followed) {
            self.health
                .entry(Node::Consumer(stack.consumer.clone()))
                .or_insert(stack_health(stack));
        }
    }

    pub fn health(&self, node: &Node) -> Health {
        self.health.get(node).copied().unwrap_or((Tone::Good, "fine"))
    }
}

pub fn stack_health(stack: &Stack) -> Health {
    let tone = match stack.state {
        _ if stack.failed => return (Tone::Bad, "apply failed"),
        StackState::Applied => Tone::Good,
        StackState::Unaffected | StackState::Unknown => Tone::Quiet,
        _ => Tone::Busy,
    };
    (tone, stack.state.into())
}

fn left_behind(late: &LeftBehind) -> Concern {
    Concern {
        health: (Tone::Warn, "left behind"),
        node: Some(Node::Consumer(late.consumer.clone())),
        text: sentence(&late.to_string()),
    }
}

fn holds(producer: &ProducerStatus) -> Vec<(Health, String)> {
    let hold = producer.hold.as_ref().filter(|hold| hold.blocks_reads());
    let held = hold.map(|hold| (condition(Condition::Held), hold_reasons(&hold.reasons)));
    let locked = (producer.lock_abandoned && hold.is_none()).then(|| {
        ((Tone::Warn, "old lock"), "The state has been locked for over 6 hours.".to_owned())
    });
    let tainted = (producer.newly_tainted > 0).then(|| {
        let text =
            "A release came with newly tainted resources, so its outputs may be half updated.";
        ((Tone::Warn, "failed apply"), text.to_owned())
    });
    held.into_iter().chain(locked).chain(tainted).collect()
}

pub fn hold_reasons(reasons: &[HoldKind]) -> String {
    sentence(&Vec::from_iter(reasons.iter().map(|kind| kind.meaning())).join(", and "))
}

fn secrets(producer: &ProducerStatus) -> Vec<(Health, String)> {
    let findings = producer.leak_guard.findings.iter();
    let found = findings.clone().map(|finding| {
        let (health, fate) = match finding.withheld {
            true => ((Tone::Bad, "suspected secret"), "withheld"),
            false => ((Tone::Warn, "possible secret"), "still shared"),
        };
        (health, format!("{} {}. It is {fate}.", finding.output, finding.cause()))
    });
    let withdrawn = producer.withdrawals.iter().filter(|withdrawal| {
        let is_listed = findings.clone().any(|finding| finding.output == withdrawal.output);
        !withdrawal.acknowledged && withdrawal.reason != Reason::Policy && !is_listed
    });
    let withdrawn = withdrawn.map(|withdrawal| {
        let text = format!("{} turned out to be secret after it was released.", withdrawal.output);
        ((Tone::Warn, "withdrawal"), text)
    });
    found.chain(withdrawn).collect()
}

fn sources(producer: &ProducerStatus) -> Vec<(Health, String)> {
    let failure = producer.error.iter();
    failure.map(|error| (condition(Condition::Failing), sentence(&error.detail))).collect()
}

/// At the producer if that is the operator's, and else at the first consumer.
fn broken_grants(operator: &Operator, producer: &ProducerStatus) -> Vec<Concern> {
    let concern = |broken: &BrokenGrant| {
        let (node, text) = match operator.remit().has_producer(&producer.name) {
            true => (Some(Node::Producer(producer.name.clone())), sentence(&broken.to_string())),
            false => (
                broken.consumers.first().cloned().map(Node::Consumer),
                format!("{}: {broken}.", producer.name),
            ),
        };
        Concern { health: (Tone::Bad, "broken grant"), node, text }
    };
    producer.broken_grants.iter().map(concern).collect()
}

/// One for each mirror, however many producers it serves.
fn mirrors(status: &Status) -> impl Iterator<Item = Concern> {
    let mut troubles = BTreeMap::<_, (String, usize)>::new();
    for producer in status.feeds() {
        for mirror in &producer.mirrors {
            let first = mirror.problems.iter().next();
            let first = first.map(|(output, why)| format!("{}/{output}: {why}", producer.name));
            if let Some(text) = mirror.error.clone().or(first) {
                let trouble = troubles.entry((&mirror.consumer, &mirror.name)).or_insert((text, 0));
                trouble.1 += mirror.problems.len();
            }
        }
    }
    troubles.into_iter().map(|((consumer, name), (text, count))| Concern {
        health: (Tone::Bad, "mirror failing"),
        node: Some(Node::Consumer(consumer.clone())),
        text: match count {
            ..2 => format!("{name}: {text}"),
            _ => format!("{name}: {text} (and {})", counted(count - 1, "other output")),
        },
    })
}

fn trigger(report: &TriggerReport) -> Option<Concern> {
    let (health, text) = match (&report.paused, &report.error) {
        (Some(pause), _) => {
            ((Tone::Warn, "trigger paused"), format!("it fired too often for {}", pause.producer))
        }
        (None, error) => ((Tone::Bad, "trigger failing"), error.clone()?),
    };
    let node = (report.consumer != ALERTS).then(|| Node::Consumer(report.consumer.clone()));
    let health = if node.is_some() { health } else { (Tone::Bad, "alert failing") };
    Some(Concern { health, node, text: format!("{}: {text}", report.name) })
}

fn installation(status: &Status) -> Vec<Concern> {
    let mut concerns = Vec::new();
    let mut add = |health, text| concerns.push(Concern { health, node: None, text });
    for error in &status.policy.errors {
        add((Tone::Bad, "policy rejected"), error.clone());
    }
    for (label, errors) in
        [("issuer failing", &status.issuer_errors), ("queue failing", &status.event_errors)]
    {
        errors.iter().for_each(|(name, why)| add((Tone::Bad, label), format!("{name}: {why}")));
    }
    for (name, listing) in &status.discovery.listings {
        if let Some(error) = &listing.error {
            add((Tone::Bad, "listing failing"), format!("{name}: {}", error.detail));
        }
    }
    for problem in &status.discovery.problems {
        add((Tone::Warn, "not discovered"), problem.clone());
    }
    for mirror in &status.departed_mirrors {
        let (consumer, name) = (&mirror.consumer, &mirror.name);
        let text =
            format!("{} still has its entries: outcrop purge {consumer} {name}", mirror.location);
        add((Tone::Warn, "mirror left"), text);
    }
    for name in &status.departed_producers {
        add(
            (Tone::Warn, "producer left"),
            format!("Its values are still stored: outcrop forget {name}"),
        );
    }
    concerns
}
