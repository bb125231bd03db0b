//! Grants that name an output which their producer does not give. Plans that use them fail.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::guard::{Outputs, Reason};
use crate::policy::{Consumer, Grant, Producer};
use crate::release::Head;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct BrokenGrant {
    /// A pattern only if the state has no outputs at all.
    pub output: String,
    /// Null if the state does not have it.
    pub withheld: Option<Reason>,
    /// Whether an earlier release shared it, so that the producer is what changed.
    pub was_shared: bool,
    pub consumers: Vec<String>,
}

impl BrokenGrant {
    /// Under the last state that was accepted. A producer with no state has that to report instead.
    pub fn in_head(consumers: &[&Consumer], producer: &Producer, head: &Head) -> Vec<Self> {
        let record = &head.record;
        if record.accepted.is_none() || head.has_no_state() {
            return Vec::new();
        }
        let was_shared =
            |name: &str| record.retired.contains(name) || record.withdrawn.contains_key(name);
        Self::among(consumers, producer, head.outputs().unwrap_or(&Outputs::default()), was_shared)
    }

    pub fn among(
        consumers: &[&Consumer],
        producer: &Producer,
        outputs: &Outputs,
        was_shared: impl Fn(&str) -> bool,
    ) -> Vec<Self> {
        let view = Grant::everything().view(producer, outputs);
        let mut broken = BTreeMap::<_, BTreeSet<_>>::new();
        for consumer in consumers {
            let reads = consumer.reads.iter().filter(|(names, _)| names.matches(&producer.name));
            for (names, granted) in reads {
                let is_counted_on = |output: &str| {
                    // Not every producer that a pattern matches need ever have had the output.
                    names.is_literal() || view.withheld.contains_key(output) || was_shared(output)
                };
                let named =
                    granted.iter().filter(|output| output.is_literal() || outputs.is_empty());
                for output in named.map(|output| output.as_str()) {
                    if !view.shared.contains_key(output) && is_counted_on(output) {
                        broken.entry(output).or_default().insert(consumer.name.clone());
                    }
                }
            }
        }
        let describe = |(output, consumers): (&str, _)| Self {
            output: output.to_owned(),
            withheld: view.withheld.get(output).copied(),
            was_shared: was_shared(output),
            consumers: Vec::from_iter(consumers),
        };
        broken.into_iter().map(describe).collect()
    }

    /// What is wrong with the output and what to do, as the end of a sentence that began with "which".
    pub fn why(&self) -> &'static str {
        match self.withheld {
            Some(Reason::Sensitive) => "is sensitive and never shared: remove the grant",
            Some(Reason::Policy) => "`withhold` keeps back: remove one of the two",
            Some(Reason::SuspectedSecret) => "the leak guard keeps back",
            None if self.was_shared => "the state no longer has: put it back, or move them off it",
            None => "the state does not have: correct the name, or add the output",
        }
    }
}

impl std::fmt::Display for BrokenGrant {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        let (consumers, output) = (self.consumers.join(", "), &self.output);
        write!(formatter, "{consumers} cannot get `{output}`, which {}", self.why())
    }
}
