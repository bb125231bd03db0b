//! Decides which blocks can be pointed at Outcrop without changing any plan.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use serde::Serialize;

use super::layout::{self, Edit, Rewritten};
use super::place::{Place, Target, Transport};
use super::rewrite::{self, Destination};
use super::stack::Read;
use super::usage::Uses;
use super::{Facts, File, Stack};
use crate::policy::{Consumer, Grant, Producer, Source};

const BY_LOCATION: &str = "Use --by-location";
pub(super) const BY_HAND: &str = "Edit it by hand";

/// A block, and what becomes of it.
#[derive(Serialize)]
pub struct Block {
    pub file: PathBuf,
    pub line: usize,
    pub name: String,
    #[serde(flatten)]
    pub decision: Decision,
}

#[derive(Serialize, Clone, PartialEq)]
#[serde(tag = "status", rename_all = "snake_case")]
pub enum Decision {
    Migrate {
        producer: String,
    },
    #[serde(rename = "migrate")]
    Locate {
        producers: Vec<String>,
        checked: Vec<String>,
        unchecked: Vec<String>,
    },
    Revert {
        unchecked: Vec<String>,
    },
    AlreadyMigrated {
        producer: String,
    },
    /// There is nothing to revert.
    Direct,
    LeftAlone {
        cause: String,
        advice: String,
    },
}

impl Decision {
    pub fn remarks(&self) -> Vec<String> {
        let (checked, unchecked) = match self {
            Self::Locate { checked, unchecked, .. } => (&checked[..], &unchecked[..]),
            Self::Revert { unchecked } => (&[][..], &unchecked[..]),
            _ => return Vec::new(),
        };
        let unchecked = unchecked.iter().map(|it| format!("Not checked: {it}"));
        checked.iter().map(|it| format!("Checked: {it}")).chain(unchecked).collect()
    }
}

#[derive(Clone, Copy)]
pub enum Direction<'a> {
    ByName(&'a Destination),
    ByLocation(&'a Destination),
    Back,
}

pub struct Judge<'a> {
    /// Only files under it are changed.
    pub folder: &'a Path,
    pub direction: Direction<'a>,
    /// `None` without a policy.
    pub producers: Option<&'a [Producer]>,
    pub consumer: Option<&'a Consumer>,
    /// By producer: its state, or why that could not be read.
    pub facts: BTreeMap<String, Result<Facts, String>>,
}

pub(super) type Checked<T> = Result<T, Decision>;

pub(super) fn left<T>(cause: impl Into<String>, advice: impl Into<String>) -> Checked<T> {
    Err(Decision::LeftAlone { cause: cause.into(), advice: advice.into() })
}

pub(super) fn no_producer<T>(place: &str) -> Checked<T> {
    left(
        format!("no producer has the state {place}"),
        "Add it to the policy; `outcrop scan --out` drafts the entry",
    )
}

impl<'a> Judge<'a> {
    /// The producers whose states a decision needs.
    pub fn producers_read_by(&self, stacks: &[Stack]) -> Vec<&'a Producer> {
        let producers =
            blocks(stacks).flat_map(|(stack, read)| match (self.direction, &read.target) {
                (Direction::ByName(_), Target::State(place)) => {
                    Vec::from_iter(self.producer_at(place).ok())
                }
                (Direction::ByLocation(_), Target::State(_) | Target::Unknown(_)) => {
                    self.candidates(stack, read).into_iter().flat_map(|(_, found)| found).collect()
                }
                _ => Vec::new(),
            });
        let by_name: BTreeMap<_, _> = producers.map(|it| (&it.name, it)).collect();
        by_name.into_values().collect()
    }

    pub fn decide(&self, stacks: &[Stack]) -> (Vec<Block>, Vec<Rewritten>) {
        // A module or a linked file brings one block into several stacks.
        let mut by_file = BTreeMap::<_, BTreeMap<_, Vec<_>>>::new();
        for (stack, read) in blocks(stacks) {
            let blocks = by_file.entry(&read.file.path).or_default();
            blocks.entry((read.block.line, &read.block.name)).or_default().push((stack, read));
        }
        let (mut blocks, mut files) = (Vec::new(), Vec::new());
        for (path, by_block) in by_file {
            let (mut changes, mut file) = (Vec::new(), None);
            for ((line, name), reads) in by_block {
                let (_, read) = reads[0];
                let decided = match self.direction {
                    Direction::ByName(destination) => self.by_name(&reads, destination),
                    Direction::ByLocation(destination) => self.by_location(&reads, destination),
                    Direction::Back => self.revert(read),
                };
                let decided = decided.and_then(|(decision, edits)| {
                    match File::parse(path, &layout::apply(&read.file.text, edits.clone())) {
                        Ok(_) => Ok((decision, edits)),
                        Err(_) => left(
                            "the result would not parse",
                            "Move any `/* */` comment out of the block",
                        ),
                    }
                });
                let decision = match decided {
                    Ok((decision, edits)) => {
                        file = Some(read.file);
                        changes.push((read.block, edits));
                        decision
                    }
                    Err(decision) => decision,
                };
                blocks.push(Block { file: path.clone(), line, name: name.clone(), decision });
            }
            files.extend(file.map(|file| Rewritten::of(file, changes)));
        }
        (blocks, files)
    }

    /// `reads` has the block once for each way in which a stack reaches it.
    fn by_name(
        &self,
        reads: &[(&Stack, &Read)],
        destination: &Destination,
    ) -> Checked<(Decision, Vec<Edit>)> {
        let producers =
            reads.iter().map(|(stack, read)| self.producer_of(stack, read, destination));
        let producers: Vec<_> = producers.collect::<Checked<_>>()?;
        let Some(producer) = producers.first().filter(|it| producers.iter().all(|p| p == *it))
        else {
            return left(
                "it reads another state in each stack that has it",
                format!("{BY_LOCATION}, or edit it by hand"),
            );
        };
        if reads.iter().all(|(_, read)| read.uses.is_empty()) {
            return left("none of its outputs is used", "Delete it, or use --by-location");
        }
        let transport = match reads.iter().any(|(stack, _)| stack.has_own_http_password) {
            true if destination.host().is_none() => {
                return left(
                    "the stack needs TF_HTTP_PASSWORD for another server, so it must read Outcrop \
                     with the `remote` backend",
                    "Serve Outcrop over HTTPS at the root of a host, and give that URL",
                );
            }
            true => Transport::Remote,
            false => Transport::Http,
        };
        let ((backend, settings), (_, read)) =
            (destination.arguments(producer, transport), reads[0]);
        let edits = rewrite::point(read.file, read.block, backend, &settings);
        Ok((Decision::Migrate { producer: (*producer).to_owned() }, edits))
    }

    fn producer_of(
        &self,
        stack: &Stack,
        read: &Read,
        destination: &Destination,
    ) -> Checked<&'a str> {
        let place = match &read.target {
            Target::State(place) => place,
            Target::Outcrop(producer, _) => {
                return Err(Decision::AlreadyMigrated { producer: producer.clone() });
            }
            Target::Unknown(cause) => {
                let wanted = destination.example(stack.has_own_http_password);
                return left(cause, format!("{BY_LOCATION}, or edit it by hand to {wanted}"));
            }
        };
        self.check_block(stack, read)?;
        let producer = self.producer_at(place)?;
        self.check_encryption(stack, Some(producer))?;
        let facts = self.facts_of(&producer.name)?;
        self.check_outputs(&producer.name, facts, &read.uses)?;
        let grant = self.consumer.and_then(|consumer| Grant::of([consumer], &producer.name));
        let is_read = |name: &String| match &grant {
            Some(grant) => grant.covers(name),
            None => read.uses.all || read.uses.names.contains(name),
        };
        if !read.uses.is_empty() && !facts.shared.iter().any(is_read) {
            return left(
                format!(
                    "{} has none of the outputs that it uses, and an empty view is an error",
                    producer.name
                ),
                "Apply the producer first, or delete the block",
            );
        }
        Ok(&producer.name)
    }

    pub(super) fn check_folder(&self, read: &Read) -> Checked<()> {
        match read.file.path.starts_with(self.folder) {
            true => Ok(()),
            false => {
                left("it is outside the folder", "Migrate a folder that holds it and its users")
            }
        }
    }

    pub(super) fn check_block(&self, stack: &Stack, read: &Read) -> Checked<()> {
        if let Some(fault) = stack.faults.first() {
            return left(format!("not all of its stack could be read: {fault}"), "Fix that first");
        }
        self.check_folder(read)?;
        if read.uses.arguments {
            let cause =
                "the stack may use its `config`, `backend` or `workspace`, which would change";
            return left(cause, "Refer to its `outputs` alone");
        }
        if !read.block.layout.arguments.iter().any(|argument| argument.name == "config") {
            return left("it has no `config = { … }`", BY_HAND);
        }
        Ok(())
    }

    /// The settings may also be in `TF_ENCRYPTION`, which only the producer's entry gives away.
    pub(super) fn check_encryption(
        &self,
        stack: &Stack,
        producer: Option<&Producer>,
    ) -> Checked<()> {
        if stack.decrypts_remote_states || producer.is_some_and(|it| it.encryption.is_some()) {
            return left(
                "OpenTofu may be set to decrypt what it reads, and would refuse Outcrop's answer",
                format!("{BY_HAND}, and see that `remote_state_data_sources` no longer covers it"),
            );
        }
        Ok(())
    }

    fn producer_at(&self, place: &Place) -> Checked<&'a Producer> {
        let mut found =
            self.producers.into_iter().flatten().filter(|producer| place.is_at(&producer.source));
        match (found.next(), found.next()) {
            (None, _) => no_producer(&place.source.place()),
            _ if matches!(place.source, Source::Pg(_)) => {
                left("only a secret says which PostgreSQL server it reads", BY_HAND)
            }
            (Some(one), Some(other)) => {
                let cause = format!("both {} and {} have its state", one.name, other.name);
                left(cause, "Remove one from the policy, or edit the block by hand")
            }
            (Some(producer), None) => Ok(producer),
        }
    }

    pub(super) fn facts_of(&self, producer: &str) -> Checked<&Facts> {
        match self.facts.get(producer) {
            Some(Ok(facts)) => Ok(facts),
            unread => {
                let why = unread.and_then(|facts| facts.as_ref().err()).map_or("", String::as_str);
                left(
                    format!("what {producer} withholds is not known: {why}"),
                    "Run this with access to that state",
                )
            }
        }
    }

    /// An output that is missing after the move would fail the plan, or silently give way to
    /// `try` or `defaults`.
    pub(super) fn check_outputs(&self, producer: &str, facts: &Facts, uses: &Uses) -> Checked<()> {
        let withheld = |is_wanted: &dyn Fn(&String) -> bool| {
            let names = facts.withheld.iter().filter(|(name, _)| is_wanted(name));
            let names = names.map(|(name, reason)| format!("{name} ({})", reason.as_str()));
            names.collect::<Vec<_>>().join(", ")
        };
        let named = withheld(&|name| uses.names.contains(name));
        if !named.is_empty() {
            return left(
                format!("it uses what {producer} withholds: {named}"),
                "Get that from a secret store, or `trust` an output that is wrongly suspected",
            );
        }
        if uses.all && !facts.withheld.is_empty() {
            let all = withheld(&|_| true);
            let cause = format!("it may use any output, and {producer} withholds {all}");
            return left(cause, "Refer to each output by its name");
        }
        let is_used = |name: &&String| uses.all || uses.names.contains(*name);
        let Some(consumer) = self.consumer else { return Ok(()) };
        let grant = Grant::of([consumer], producer);
        let covers = |name: &&String| grant.as_ref().is_some_and(|grant| grant.covers(name));
        let used = facts.shared.iter().filter(is_used).chain(&uses.names);
        let missing = BTreeSet::from_iter(used.filter(|name| !covers(name)).cloned());
        if !missing.is_empty() {
            let names = Vec::from_iter(missing).join(", ");
            let cause = format!("{} is not granted {names} of {producer}", consumer.name);
            return left(cause, "Add that to its `reads`");
        }
        let refused = withheld(&|name| grant.as_ref().is_some_and(|it| it.names_literally(name)));
        if !refused.is_empty() {
            let cause = format!("every read would fail, since the grant names {refused}");
            return left(cause, "Take that out of the consumer's `reads`");
        }
        Ok(())
    }
}

fn blocks<'s, 'a>(stacks: &'s [Stack<'a>]) -> impl Iterator<Item = (&'s Stack<'a>, &'s Read<'a>)> {
    let reads = stacks.iter().flat_map(|stack| stack.reads.iter().map(move |read| (stack, read)));
    reads.filter(|(_, read)| read.is_remote_state())
}
