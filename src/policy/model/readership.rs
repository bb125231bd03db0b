//! Finds a producer's consumers, and a consumer's producers, without looking at all of them.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use super::{Consumer, Grant, Policy};
use crate::pattern::Pattern;

/// Consumers by the fixed starts of their producer patterns.
type Index = HashMap<String, Vec<Arc<Consumer>>>;

#[derive(Default)]
pub struct Readership {
    readers: Index,
    writers: Index,
}

impl Readership {
    pub fn of(policy: &Policy) -> Self {
        let mut all = Self::default();
        for consumer in policy.consumers.values() {
            let add = |index: &mut Index, pattern: &Pattern| {
                index.entry(pattern.start().to_owned()).or_default().push(consumer.clone())
            };
            consumer.reads.iter().for_each(|(pattern, _)| add(&mut all.readers, pattern));
            consumer.produces.iter().for_each(|pattern| add(&mut all.writers, pattern));
        }
        all
    }

    /// Those with a grant on this producer, by name.
    pub fn consumers(&self, producer: &str) -> Vec<&Consumer> {
        find(&self.readers, producer, |consumer| Grant::of([consumer], producer).is_some())
    }

    /// Those that `produce` it, by name.
    pub fn writers(&self, producer: &str) -> Vec<&Consumer> {
        find(&self.writers, producer, |consumer| consumer.produces.matches(producer))
    }
}

fn find<'a>(
    index: &'a Index,
    producer: &str,
    matches: impl Fn(&Consumer) -> bool,
) -> Vec<&'a Consumer> {
    let starts = (0..=producer.len()).filter_map(|length| producer.get(..length));
    let mut found: Vec<&Consumer> =
        starts.filter_map(|start| index.get(start)).flatten().map(Arc::as_ref).collect();
    found.sort_by_key(|consumer| &consumer.name);
    found.dedup_by_key(|consumer| &consumer.name);
    found.retain(|consumer| matches(consumer));
    found
}

impl Consumer {
    /// The part of `producers` that this consumer's grants match.
    pub fn among<'a, T>(&self, producers: &'a BTreeMap<String, T>) -> BTreeMap<&'a String, &'a T> {
        matching(self.reads.iter().map(|(pattern, _)| pattern), producers)
    }

    /// The part that it `produces`.
    pub fn stacks_among<'a, T>(&self, producers: &'a BTreeMap<String, T>) -> Vec<&'a str> {
        matching(self.produces.iter(), producers).into_keys().map(String::as_str).collect()
    }
}

fn matching<'a, 'p, T>(
    patterns: impl Iterator<Item = &'p Pattern>,
    producers: &'a BTreeMap<String, T>,
) -> BTreeMap<&'a String, &'a T> {
    let matching = patterns.flat_map(|pattern| {
        (producers.range(pattern.start().to_owned()..))
            .take_while(|(name, _)| name.starts_with(pattern.start()))
            .filter(|(name, _)| pattern.matches(name))
    });
    matching.collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_shortcuts_agree_with_the_grants() {
        let mut random = fastrand::Rng::with_seed(8);
        let mut word = |letters: &[u8]| -> String {
            (0..random.usize(1..5))
                .map(|_| char::from(letters[random.usize(..letters.len())]))
                .collect()
        };
        let producers: BTreeMap<_, _> = (0..40).map(|_| (word(b"ab"), ())).collect();
        let mut text = String::from("consumers:\n");
        for index in 0..60 {
            let (one, other) = (word(b"ab*") + "*", "*".to_owned() + &word(b"ab") + "b");
            text += &format!(
                "  c{index:02}: {{reads: {{'{one}': [x], '{other}': [y]}}, mirrors: [ssm: {{prefix: /c{index}}}]}}\n"
            );
        }
        let file = crate::policy::PolicyFile { path: "policy.yaml".into(), text: Ok(text) };
        let policy = crate::policy::parse("policies".as_ref(), &[file]).unwrap();
        let readership = Readership::of(&policy);
        for consumer in policy.consumers.values() {
            for producer in producers.keys() {
                let is_granted = Grant::of([consumer.as_ref()], producer).is_some();
                let found = readership.consumers(producer);
                let count = found.iter().filter(|other| other.name == consumer.name).count();
                assert_eq!(count, usize::from(is_granted));
                assert_eq!(consumer.among(&producers).contains_key(producer), is_granted);
            }
        }
    }
}
