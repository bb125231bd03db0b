//! The health of each producer and consumer, from what the status says needs attention.

use std::collections::{BTreeMap, HashSet};

use super::parts::{Health, Tone, condition};
use super::visit::Visit;
use crate::analysis::graph::Node;
use crate::api::Problem;
use crate::broker::operator::Operator;
use crate::broker::operator::attention::{Concern, Severity};
use crate::broker::operator::status::Status;
use crate::broker::rollouts::{Rollout, Stack, StackState};
use crate::policy::Consumer;

pub struct Concerns {
    /// The worst first. A mirror that fails alike for many producers is there once.
    pub all: Vec<Concern>,
    health: BTreeMap<Node, Health>,
    /// The consumers with a grant that gives nothing today. It may be meant for a stack or an output
    /// that is still to come, so it needs no attention, but it may as well be mistyped.
    with_empty_grant: HashSet<String>,
}

impl Concerns {
    /// Of the whole installation, as last seen.
    pub async fn take(visit: &Visit) -> Result<(Status, Self), Problem> {
        let operator = visit.operator()?;
        let status = visit.granted(operator.status(None).await)?;
        let has_empty_grant = |consumer: &&Consumer| {
            operator.grant_uses(consumer, &[]).iter().any(|grant| !grant.unmatched.is_empty())
        };
        let with_empty_grant =
            operator.consumers().filter(has_empty_grant).map(|it| it.name.clone()).collect();
        let concerns = Self { with_empty_grant, ..Self::of(&operator, &status) };
        Ok((status, concerns))
    }

    /// Only what the status says, which is enough for a producer.
    pub fn of(operator: &Operator, status: &Status) -> Self {
        let (mut all, mut seen, mut health) = (status.concerns(), HashSet::new(), BTreeMap::new());
        all.retain(|it| it.label != "mirror failing" || seen.insert(it.text.clone()));
        let mut note = |node, found: Health| {
            let known = health.entry(node).or_insert(found);
            if found.0 < known.0 {
                *known = found;
            }
        };
        for concern in &all {
            for name in &concern.consumers {
                note(Node::Consumer(name.clone()), health_of(concern));
            }
            let Some(producer) = &concern.producer else { continue };
            if concern.consumers.is_empty() || concern.label == "broken grant" {
                note(Node::Producer(producer.clone()), health_of(concern));
            }
            // Only a warning: the cause must stay ahead of its readers.
            if concern.stops_reads && concern.consumers.is_empty() {
                let label =
                    if concern.label == "held" { "producer held" } else { "producer failing" };
                for (reader, _) in operator.grantees(producer) {
                    note(Node::Consumer(reader.name.clone()), (Tone::Warn, label));
                }
            }
        }
        for producer in &status.producers {
            note(Node::Producer(producer.name.clone()), condition(producer.condition));
        }
        Self { all, health, with_empty_grant: HashSet::new() }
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
        self.health.get(node).copied().unwrap_or_else(|| match node {
            Node::Consumer(name) if self.with_empty_grant.contains(name) => {
                (Tone::Quiet, "empty grant")
            }
            _ => (Tone::Good, "fine"),
        })
    }

    /// Why this consumer's reads of the producer fail, or lack an output that it is granted by name.
    pub fn of_grant(&self, consumer: &str, producer: &str) -> Option<&Concern> {
        self.all.iter().filter(|it| it.producer.as_deref() == Some(producer)).find(|it| {
            match &it.consumers[..] {
                [] => it.stops_reads,
                names => it.label == "broken grant" && names.iter().any(|name| name == consumer),
            }
        })
    }
}

pub fn health_of(concern: &Concern) -> Health {
    let tone = match concern.severity {
        // A hold is the product at work, and waits for a decision.
        Severity::Failing if concern.label == "held" => Tone::Warn,
        Severity::Failing | Severity::Secret => Tone::Bad,
        Severity::Doubtful => Tone::Warn,
        Severity::Passing => Tone::Busy,
    };
    (tone, concern.label)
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
