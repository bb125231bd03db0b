//! Who reads whom, and which outputs: configurations and states, put together.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use serde::Serialize;

use super::names::Namer;
use super::pairing::{self, Pair};
use super::place::{Backend, Place, Target};
use super::usage::Uses;
use super::{Facts, Stack};
use crate::guard::Reason;
use crate::policy::Source;

/// Stands for any workspace in a location.
const ANY_WORKSPACE: &str = "ANY-WORKSPACE";

pub struct KnownState {
    pub source: Source,
    /// Its name in an existing policy.
    pub producer: Option<String>,
    /// `None` if it could not be read.
    pub facts: Option<Facts>,
}

impl KnownState {
    pub(super) fn records(&self) -> Option<&Records> {
        Some(&self.facts.as_ref()?.records).filter(|records| !records.is_empty())
    }
}

#[derive(Default, Serialize)]
pub struct Survey {
    pub producers: BTreeMap<String, Producer>,
    pub consumers: BTreeMap<String, Consumer>,
}

#[derive(Serialize)]
pub struct Producer {
    pub location: String,
    /// `None` if the state was not read.
    pub secrets: Option<usize>,
    /// `None` if a policy defines it already.
    #[serde(skip)]
    pub(super) place: Option<Place>,
}

#[derive(Default, Serialize)]
pub struct Consumer {
    pub folder: Option<PathBuf>,
    pub state: Option<String>,
    /// What it reads straight from a state, by producer.
    pub reads: BTreeMap<String, Reading>,
    pub through_outcrop: BTreeSet<String>,
    /// Migrated or deleted blocks of which the state still has the old copy, with every sensitive output.
    pub not_applied: BTreeSet<String>,
    pub unresolved: Vec<Unresolved>,
}

#[derive(Default, Serialize)]
pub struct Reading {
    pub blocks: BTreeSet<String>,
    /// The outputs that are used by name.
    pub outputs: BTreeSet<String>,
    /// Whether any output may be used.
    pub all_outputs: bool,
    /// The outputs that may be used, and that Outcrop would not share.
    pub withheld: BTreeMap<String, Reason>,
}

#[derive(Serialize)]
pub struct Unresolved {
    pub block: String,
    pub cause: String,
}

pub(super) type Records = BTreeSet<(String, Backend)>;

struct Surveyor<'a> {
    states: BTreeMap<String, &'a KnownState>,
    /// The places that stacks' own backends name. Only these know their lock table.
    backends: BTreeMap<String, Place>,
    /// The folders of stacks that have one default state, and differ in where their workspaces are.
    twins: BTreeSet<&'a Path>,
    names: Namer,
    survey: Survey,
}

impl Survey {
    pub fn new(stacks: &[Stack], states: &[KnownState], pairs: &[Pair]) -> Self {
        let mut surveyor = Surveyor {
            states: states.iter().map(|state| (state.source.place(), state)).collect(),
            backends: BTreeMap::new(),
            twins: twins(stacks),
            names: Namer::new(
                stacks.iter().map(|stack| stack.folder),
                &all_sources(stacks, states),
            ),
            survey: Self::default(),
        };
        for state in states {
            state.producer.iter().for_each(|name| surveyor.names.reserve(&state.source, name));
        }
        let mut linked: Vec<_> = stacks.iter().map(|stack| surveyor.states_of(stack)).collect();
        for place in surveyor.states.keys() {
            let Some(pair) = pairs.iter().find(|pair| pair.places.matches(place)) else { continue };
            for (stack, states) in stacks.iter().zip(&mut linked) {
                states.retain(|state| state != place);
                states.extend((stack.folder == pair.folder).then(|| place.clone()));
            }
        }
        let owned: BTreeSet<_> = linked.iter().flatten().cloned().collect();
        let partial =
            stacks.iter().enumerate().filter(|(_, stack)| own_place(stack, "default").is_none());
        let partial = Vec::from_iter(partial);
        for (place, state) in
            surveyor.states.clone().into_iter().filter(|(it, _)| !owned.contains(it))
        {
            match pairing::writer_of(state, &partial) {
                Some(index) => linked[index].push(place),
                None if state.records().is_some() => surveyor.add(None, Some(&place)),
                None => {}
            }
        }
        for (stack, states) in stacks.iter().zip(linked) {
            let mut telling: Vec<_> = states.iter().map(|state| Some(state.as_str())).collect();
            telling.retain(|state| state.and_then(|state| surveyor.records(state)).is_some());
            if telling.is_empty() && !stack.reads.is_empty() {
                telling.push(states.first().map(String::as_str));
            }
            telling.into_iter().for_each(|state| surveyor.add(Some(stack), state));
        }
        surveyor.survey
    }

    /// Whether every stack is known to read no state directly, and to hold no copy of one.
    pub fn is_migrated(&self) -> bool {
        (self.consumers.values())
            .all(|it| it.reads.is_empty() && it.unresolved.is_empty() && it.not_applied.is_empty())
    }
}

impl<'a> Surveyor<'a> {
    fn records(&self, state: &str) -> Option<&'a Records> {
        self.states.get(state).copied()?.records()
    }

    /// The known states that the stack's backend holds, in any workspace.
    fn states_of(&mut self, stack: &Stack) -> Vec<String> {
        let pattern = own_place(stack, ANY_WORKSPACE).map(|any| any.source.place());
        let ends = pattern.as_deref().and_then(|pattern| pattern.split_once(ANY_WORKSPACE));
        let workspaces = self.states.keys().filter_map(|state| {
            let (start, end) = ends?;
            state.strip_prefix(start)?.strip_suffix(end)
        });
        let places = ["default"].into_iter().chain(workspaces);
        let places: BTreeMap<_, _> = places
            .filter_map(|workspace| own_place(stack, workspace))
            .map(|place| (place.source.place(), place))
            .collect();
        let known = places.keys().filter(|state| self.states.contains_key(*state));
        let known = known.cloned().collect();
        self.backends.extend(places);
        known
    }

    fn add(&mut self, stack: Option<&Stack>, state: Option<&str>) {
        let folder = stack.map(|stack| stack.folder);
        let source = state.and_then(|state| self.states.get(state)).map(|it| it.source.clone());
        let source = source.or_else(|| Some(own_place(stack?, "default")?.source));
        let is_twin = |source: &Source| {
            let stack = stack.filter(|stack| self.twins.contains(stack.folder));
            stack.and_then(|stack| own_place(stack, "default")).is_some_and(|it| it.is_at(source))
        };
        let name = match (source.filter(|source| !is_twin(source)), folder) {
            (Some(source), _) => self.names.of_state(&source),
            (None, Some(folder)) => self.names.of_folder(folder),
            (None, None) => return,
        };
        // Two folders can name one backend.
        let mut consumer = self.survey.consumers.remove(&name).unwrap_or_default();
        (consumer.folder, consumer.state) = (folder.map(Into::into), state.map(Into::into));
        let records = state.and_then(|state| self.records(state)).into_iter().flatten();
        let records: Vec<_> = records.map(|(block, it)| (block, it.target(folder))).collect();
        let reads = stack.map_or(&[][..], |stack| &stack.reads);
        for read in reads {
            let recorded = records.iter().filter(|(block, _)| **block == read.address);
            let mut targets: Vec<_> = recorded.map(|(_, target)| target).collect();
            let was_direct = targets.iter().any(|it| matches!(it, Target::State(_)));
            if was_direct && matches!(read.target, Target::Outcrop(..)) {
                consumer.not_applied.insert(read.address.clone());
            }
            let evaluated = read.targets(folder);
            if targets.is_empty() || !matches!(read.target, Target::Unknown(_)) {
                targets = evaluated.iter().collect();
            }
            for target in targets {
                self.note(&mut consumer, &read.address, target, &read.uses);
            }
        }
        let is_written = |block: &String| reads.iter().any(|read| read.address == *block);
        for (block, target) in records.iter().filter(|(block, _)| !is_written(block)) {
            let prefix = block.rsplit_once("data.terraform_remote_state.").unwrap_or_default().0;
            // It may be in a module that was not seen, or in a file that could not be read.
            if stack.is_none_or(|it| !it.faults.is_empty() || !it.module_prefixes.contains(prefix))
            {
                self.note(&mut consumer, block, target, &Uses { all: true, ..Uses::default() });
            } else if !matches!(target, Target::Outcrop(..)) {
                consumer.not_applied.insert((*block).clone());
            }
        }
        self.survey.consumers.insert(name, consumer);
    }

    fn note(&mut self, consumer: &mut Consumer, block: &str, target: &Target, uses: &Uses) {
        let place = match target {
            Target::State(place) => place,
            Target::Outcrop(producer, _) => {
                consumer.through_outcrop.insert(producer.clone());
                return;
            }
            Target::Unknown(cause) => {
                let unresolved = Unresolved { block: block.to_owned(), cause: cause.clone() };
                let is_new = consumer.unresolved.iter().all(|known| known.block != block);
                return consumer.unresolved.extend(is_new.then_some(unresolved));
            }
        };
        let (name, location) = (self.names.of_state(&place.source), place.source.place());
        let state = self.states.get(&location);
        let facts = state.and_then(|state| state.facts.as_ref());
        let is_defined = state.is_some_and(|state| state.producer.is_some());
        let producer = self.survey.producers.entry(name.clone()).or_insert_with(|| Producer {
            place: (!is_defined).then(|| self.backends.get(&location).unwrap_or(place).clone()),
            secrets: facts.map(|facts| facts.secrets),
            location,
        });
        // Any of those who read it may be the one that says how to reach it.
        if let Some(known) = &mut producer.place {
            known.learn_from(place);
        }
        let reading = consumer.reads.entry(name).or_default();
        reading.blocks.insert(block.to_owned());
        reading.outputs.extend(uses.names.iter().cloned());
        reading.all_outputs |= uses.all;
        let withheld = facts.into_iter().flat_map(|facts| facts.withheld.clone());
        reading.withheld.extend(withheld.filter(|(name, _)| uses.all || uses.names.contains(name)));
    }
}

fn own_place(stack: &Stack, workspace: &str) -> Option<Place> {
    pairing::own_place(&stack.backend, stack, workspace)
}

fn twins<'a>(stacks: &[Stack<'a>]) -> BTreeSet<&'a Path> {
    let mut by_default = BTreeMap::<_, BTreeMap<_, Vec<_>>>::new();
    for stack in stacks {
        let [default, other] =
            ["default", ANY_WORKSPACE].map(|it| Some(own_place(stack, it)?.source.place()));
        by_default.entry(default).or_default().entry(other).or_default().push(stack.folder);
    }
    let shared = by_default.into_values().filter(|by_other| by_other.len() > 1);
    shared.flat_map(BTreeMap::into_values).flatten().collect()
}

fn all_sources(stacks: &[Stack], states: &[KnownState]) -> Vec<Source> {
    let read = stacks
        .iter()
        .flat_map(|stack| stack.reads.iter().flat_map(|read| read.targets(Some(stack.folder))));
    let read = read
        .filter_map(|target| if let Target::State(place) = target { Some(place) } else { None });
    let own = stacks.iter().filter_map(|stack| own_place(stack, "default"));
    read.chain(own)
        .map(|place| place.source)
        .chain(states.iter().map(|it| it.source.clone()))
        .collect()
}
