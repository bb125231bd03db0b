//! Finds the stack that wrote a state, among those that get their backend's arguments at `init`.

use std::collections::BTreeSet;
use std::path::PathBuf;

use super::place::{Backend, Place, Target};
use super::value::Value;
use super::{Arguments, KnownState, Stack};
use crate::pattern::Pattern;
use crate::policy::Source;

/// The user's word that a folder's states are at these places.
#[derive(Clone)]
pub struct Pair {
    pub folder: PathBuf,
    pub places: Pattern,
}

/// The index of the one stack that the signs point to. Each sign narrows what the stronger ones left.
pub(super) fn writer_of(state: &KnownState, partial: &[(usize, &Stack)]) -> Option<usize> {
    let signs: [fn(&Stack, &KnownState) -> bool; 3] = [has_its_key, has_its_blocks, has_its_name];
    let mut likely = None;
    for sign in signs {
        let left =
            likely.as_deref().unwrap_or(partial).iter().filter(|(_, stack)| sign(stack, state));
        likely = Some(Vec::from_iter(left.copied())).filter(|left| !left.is_empty()).or(likely);
    }
    match likely?[..] {
        [(index, _)] => Some(index),
        _ => None,
    }
}

pub(super) fn own_place(backend: &Backend, stack: &Stack, workspace: &str) -> Option<Place> {
    match backend.in_workspace(workspace).target(Some(stack.folder)) {
        Target::State(place) => Some(place),
        _ => None,
    }
}

/// The stack's backend, with the state's bucket or container.
fn completed(stack: &Stack, source: &Source) -> Backend {
    let store =
        source.arguments().1.into_iter().filter(|(name, _)| !matches!(*name, "key" | "prefix"));
    stack
        .backend
        .or(Arguments(store.map(|(name, it)| (name.to_owned(), Value::Text(it))).collect()))
}

fn has_its_key(stack: &Stack, KnownState { source, .. }: &KnownState) -> bool {
    let (Some(key), config) = (source.key(), &stack.backend.config) else { return false };
    let is_in_key =
        |name| config.get(name).text().is_some_and(|it| key.contains(it.trim_matches('/')));
    let levels = key.split(['/', ':']).map(|level| level.trim_end_matches(".tfstate"));
    let is_in = |workspace| {
        own_place(&completed(stack, source), stack, workspace).is_some_and(|it| it.is_at(source))
    };
    (is_in_key("key") || is_in_key("prefix")) && levels.chain(["default"]).any(is_in)
}

fn has_its_blocks(stack: &Stack, state: &KnownState) -> bool {
    let Some(records) = state.records() else { return false };
    let written: BTreeSet<_> = stack.reads.iter().map(|read| &read.address).collect();
    let agrees = |(block, backend): &(String, Backend)| {
        stack.reads.iter().filter(|read| read.address == *block).all(|read| {
            match (&read.target, backend.target(Some(stack.folder))) {
                (Target::State(one), Target::State(other)) => one.is_at(&other.source),
                _ => true,
            }
        })
    };
    written == records.iter().map(|(block, _)| block).collect() && records.iter().all(agrees)
}

fn has_its_name(stack: &Stack, state: &KnownState) -> bool {
    let place = state.source.place();
    let mut levels = place.rsplit('/').map(|level| level.trim_end_matches(".tfstate"));
    let last = levels.find(|level| !matches!(*level, "terraform" | "default"));
    last.is_some_and(|name| stack.folder.ends_with(name))
}
