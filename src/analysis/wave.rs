//! The order in which a change passes through stacks.

use std::collections::{BTreeMap, BTreeSet};

/// A part of the estate, with only the grants that may be in use.
#[derive(Default)]
pub struct Feeds<'a> {
    /// Consumers by producer.
    pub readers: BTreeMap<&'a str, Vec<&'a str>>,
    /// Producers by the consumer that writes them.
    pub stacks: BTreeMap<&'a str, Vec<&'a str>>,
}

#[derive(Debug, PartialEq)]
pub struct Reached<'a> {
    pub consumer: &'a str,
    /// The most stacks that lie between the change and it, and itself.
    pub depth: usize,
    /// Those through which the change reaches it.
    pub producers: BTreeSet<&'a str>,
    /// The positions of the consumers that write those. On a cycle, only of those that come before it.
    pub after: BTreeSet<usize>,
    /// Those of the producers that are written by a consumer which comes after it.
    pub feeds_back: BTreeSet<&'a str>,
}

impl<'a> Feeds<'a> {
    /// Every consumer below these producers, each after all that feed it.
    pub fn below(&self, roots: &[&'a str]) -> Vec<Reached<'a>> {
        let order = self.ordered(roots);
        let positions: BTreeMap<_, _> = order.iter().copied().zip(0..).collect();
        let mut all = Vec::from_iter(order.iter().map(|consumer| Reached {
            consumer,
            depth: 1,
            producers: BTreeSet::new(),
            after: BTreeSet::new(),
            feeds_back: BTreeSet::new(),
        }));
        for (producer, reader) in self.fed_by(roots) {
            all[positions[reader]].producers.insert(producer);
        }
        for (position, consumer) in order.iter().enumerate() {
            let depth = all[position].depth + 1;
            for (producer, reader) in self.fed_by(self.stacks_of(consumer)) {
                let reached = &mut all[positions[reader]];
                reached.producers.insert(producer);
                if positions[reader] > position {
                    reached.after.insert(position);
                    reached.depth = reached.depth.max(depth);
                } else {
                    reached.feeds_back.insert(producer);
                }
            }
        }
        all
    }

    pub fn stacks_of(&self, consumer: &str) -> &[&'a str] {
        self.stacks.get(consumer).map_or(&[], Vec::as_slice)
    }

    /// Each producer with each of its readers.
    fn fed_by(&self, producers: &[&'a str]) -> Vec<(&'a str, &'a str)> {
        let pairs = |producer: &&'a str| {
            let producer = *producer;
            self.readers.get(producer).into_iter().flatten().map(move |reader| (producer, *reader))
        };
        producers.iter().flat_map(pairs).collect()
    }

    /// Depth first, with a stack of its own: a chain can be as long as the policy.
    fn ordered(&self, roots: &[&'a str]) -> Vec<&'a str> {
        let (mut seen, mut finished) = (BTreeSet::new(), Vec::new());
        let mut path = vec![(None, self.fed_by(roots))];
        while let Some((consumer, rest)) = path.last_mut() {
            match rest.pop() {
                Some((_, next)) if seen.insert(next) => {
                    path.push((Some(next), self.fed_by(self.stacks_of(next))))
                }
                Some(_) => {}
                None => {
                    finished.extend(*consumer);
                    path.pop();
                }
            }
        }
        finished.reverse();
        finished
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_stack_comes_after_all_that_feed_it_and_a_cycle_is_cut() {
        let readers = [
            ("net", vec!["app", "cluster"]),
            ("cluster", vec!["app", "dns"]),
            ("dns", vec!["cluster"]),
            ("other", vec!["app", "aside"]),
        ];
        let feeds = Feeds {
            readers: readers.into(),
            stacks: ["cluster", "dns"].map(|name| (name, vec![name])).into(),
        };
        let reached = feeds.below(&["net"]);
        let told = reached
            .iter()
            .map(|it| format!("{} {} {:?} {:?}", it.consumer, it.depth, it.producers, it.after));
        assert_eq!(
            Vec::from_iter(told),
            [
                r#"cluster 1 {"dns", "net"} {}"#,
                r#"app 2 {"cluster", "net"} {0}"#,
                r#"dns 2 {"cluster"} {0}"#
            ]
        );
    }
}
