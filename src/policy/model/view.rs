//! Grants, and the one function that makes views.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use super::{Consumer, Producer};
use crate::guard::{Outputs, Reason, Shareable};
use crate::pattern::Pattern;
use crate::release::Head;

/// The outputs of one producer that some consumers may read between them.
#[derive(Debug, Clone)]
pub struct Grant<'a> {
    patterns: Vec<&'a Pattern>,
}

/// What a grant may see of one release.
#[derive(Debug, Default, PartialEq)]
pub struct View<'a> {
    pub shared: BTreeMap<&'a str, &'a Shareable>,
    pub withheld: BTreeMap<&'a str, Reason>,
}

impl<'a> Grant<'a> {
    /// `None` if nothing of the producer is granted.
    pub fn of(consumers: impl IntoIterator<Item = &'a Consumer>, producer: &str) -> Option<Self> {
        let reads = consumers.into_iter().flat_map(|consumer| &consumer.reads);
        let granted = reads.filter(|(pattern, _)| pattern.matches(producer));
        let patterns: Vec<_> = granted.flat_map(|(_, outputs)| outputs.iter()).collect();
        (!patterns.is_empty()).then_some(Self { patterns })
    }

    /// What operators may see.
    pub fn everything() -> Self {
        static ANY: LazyLock<Pattern> = LazyLock::new(|| Pattern::new("*"));
        Self { patterns: vec![&ANY] }
    }

    pub fn covers(&self, output: &str) -> bool {
        self.patterns.iter().any(|pattern| pattern.matches(output))
    }

    pub fn names_literally(&self, output: &str) -> bool {
        self.patterns.iter().any(|pattern| pattern.is_literal() && pattern.as_str() == output)
    }

    /// Applies today's `withhold` too, so that a policy edit takes effect before any erasure.
    pub fn view<'o>(&self, producer: &Producer, outputs: &'o Outputs) -> View<'o> {
        let mut view = View::default();
        for (name, reason) in outputs.withheld().iter().filter(|(name, _)| self.covers(name)) {
            view.withheld.insert(name, *reason);
        }
        for (name, output) in outputs.shared().iter().filter(|(name, _)| self.covers(name)) {
            if producer.rules.withhold.matches(name) {
                view.withheld.insert(name, Reason::Policy);
            } else {
                view.shared.insert(name, output);
            }
        }
        view
    }

    /// The withheld outputs that a reader counts on, where a state has no way to show their absence.
    pub fn gaps(&self, view: &View, head: &Head) -> Vec<String> {
        let is_missed = |name: &str, reason: Reason| {
            let is_news = head.record.withdrawn.get(name).is_some_and(|it| !it.acknowledged);
            self.names_literally(name) || (reason == Reason::SuspectedSecret && is_news)
        };
        let missed = view.withheld.iter().filter(|(name, reason)| is_missed(name, **reason));
        missed.map(|(name, _)| (*name).to_owned()).collect()
    }
}

impl<'a> View<'a> {
    pub fn names(&self) -> Vec<&'a str> {
        self.shared.keys().copied().collect()
    }

    /// What differs from an earlier view. An output that is now withheld is left out: a
    /// withdrawal must not start plans.
    pub fn changes_since(&self, earlier: &View) -> crate::release::Changes {
        let mut changes = crate::release::Changes::between(&earlier.shared, &self.shared);
        changes.removed.retain(|name| !self.withheld.contains_key(name.as_str()));
        changes
    }
}
