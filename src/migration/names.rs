//! Suggests a flat name for each state and stack.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use crate::policy::Source;

/// Leaves room for a number within a policy's limit.
const MAX_STEM_BYTES: usize = 120;

pub struct Namer {
    /// What all scanned folders have in common, and so is left out.
    base: Option<PathBuf>,
    /// By key, the words of each store that has a state of that key.
    stores: BTreeMap<String, BTreeSet<Vec<String>>>,
    given: BTreeMap<String, String>,
    taken: BTreeSet<String>,
}

impl Namer {
    pub fn new<'a>(mut folders: impl Iterator<Item = &'a Path>, sources: &[Source]) -> Self {
        let base = folders.next().and_then(Path::parent).map(|first| {
            let shared = folders.fold(first, |base, folder| {
                let holds = |above: &&Path| folder.starts_with(above) && folder != *above;
                base.ancestors().find(holds).unwrap_or(base)
            });
            shared.to_owned()
        });
        let mut stores = BTreeMap::<_, BTreeSet<_>>::new();
        for source in sources {
            stores.entry(source.key().unwrap_or_default()).or_default().insert(store_words(source));
        }
        Self { base, stores, given: BTreeMap::new(), taken: BTreeSet::new() }
    }

    /// Keeps the name that a policy has given.
    pub fn reserve(&mut self, source: &Source, name: &str) {
        self.given.entry(source.place()).or_insert_with(|| name.to_owned());
        self.taken.insert(name.to_owned());
    }

    pub fn of_folder(&mut self, folder: &Path) -> String {
        self.name(folder.display().to_string(), &self.shortened(folder))
    }

    pub fn of_state(&mut self, source: &Source) -> String {
        let identity = source.place();
        let key = match source {
            Source::Local(_) => self.shortened(Path::new(&identity)),
            _ => source.key().unwrap_or_else(|| identity.rsplit('/').take(1).collect()),
        };
        // The workspace reads better last.
        let key = match key.strip_prefix("env:/").and_then(|rest| rest.split_once('/')) {
            Some((workspace, key)) => format!("{key}/{workspace}"),
            None => key.replace("env:", "/"),
        };
        let words = key.split('/').map(|word| word.trim_end_matches(".tfstate"));
        let telling =
            |word: &&str| !matches!(*word, "terraform" | "terraform.tfstate.d" | "default");
        // One key in several buckets is one stack in several environments.
        let stores = source.key().and_then(|key| self.stores.get(&key));
        let mut label = store_words(source);
        label
            .retain(|word| stores.is_some_and(|all| all.iter().any(|other| !other.contains(word))));
        label.extend(words.filter(telling).map(str::to_owned));
        self.name(identity, &label.join("/"))
    }

    fn shortened(&self, path: &Path) -> String {
        let last_two = || path.ancestors().nth(2).and_then(|above| path.strip_prefix(above).ok());
        let below = self.base.as_ref().and_then(|base| path.strip_prefix(base).ok());
        below.or_else(last_two).unwrap_or(path).display().to_string()
    }

    fn name(&mut self, identity: String, label: &str) -> String {
        if let Some(name) = self.given.get(&identity) {
            return name.clone();
        }
        let words = label.split(|it: char| !it.is_ascii_alphanumeric() && it != '_');
        let joined = words.filter(|word| !word.is_empty()).collect::<Vec<_>>().join("-");
        let stem =
            joined[joined.len().saturating_sub(MAX_STEM_BYTES)..].trim_start_matches(['_', '-']);
        let stem = if stem.is_empty() { "state" } else { stem };
        let (mut name, mut number) = (stem.to_owned(), 1);
        while !self.taken.insert(name.clone()) {
            number += 1;
            name = format!("{stem}-{number}");
        }
        self.given.insert(identity, name.clone());
        name
    }
}

fn store_words(source: &Source) -> Vec<String> {
    let store = source.with_key("").location();
    store.split(|it: char| !it.is_ascii_alphanumeric()).map(str::to_owned).collect()
}
