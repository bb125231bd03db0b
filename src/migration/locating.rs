//! Decides which blocks can read by location, and says what was checked of each and what was not.

use std::collections::BTreeSet;

use super::address;
use super::expression::Expr;
use super::layout::Edit;
use super::place::Target;
use super::stack::Read;
use super::usage::Uses;
use super::verdict::{BY_HAND, Checked, Decision, Judge, left, no_producer};
use super::{Destination, Stack, rewrite};
use crate::pattern::Pattern;
use crate::policy::{Grant, Producer};

#[derive(Default)]
struct Findings {
    checked: Vec<String>,
    unchecked: Vec<String>,
}

impl<'a> Judge<'a> {
    /// `reads` has the block once for each way in which a stack reaches it.
    pub(super) fn by_location(
        &self,
        reads: &[(&Stack, &Read)],
        destination: &Destination,
    ) -> Checked<(Decision, Vec<Edit>)> {
        let (mut uses, mut meant) = (Uses::default(), BTreeSet::new());
        for (stack, read) in reads {
            self.admit_by_location(stack, read)?;
            uses.include(&read.uses);
        }
        let (_, read) = reads[0];
        let mut place = address::of(&read.block.body).or_else(|cause| left(cause, BY_HAND))?;
        let mut findings = Findings::default();
        for (stack, read) in reads.iter().filter(|_| self.producers.is_some()) {
            let candidates = self.check_candidates(stack, read, &mut findings)?;
            meant.extend(candidates.into_iter().map(|it| it.name.clone()));
        }
        self.describe(&uses, meant.len(), &mut findings);
        // These would be missed in silence, so the server is told to refuse instead.
        let guarded = if uses.all_may_be_missed {
            vec!["*"]
        } else {
            uses.may_be_missed.iter().map(String::as_str).collect()
        };
        if !guarded.is_empty() || uses.is_empty() {
            place.push(Expr::Text(format!(
                "&uses={}",
                Vec::from_iter(guarded.iter().map(|it| address::encoded(it))).join(",")
            )));
        }
        let Some(edits) = rewrite::by_location(read.file, read.block, destination, place) else {
            return left(
                "its location has a template that cannot be written on one line",
                "Move that into a local",
            );
        };
        let Findings { checked, mut unchecked } = findings;
        unchecked.dedup();
        Ok((Decision::Locate { producers: Vec::from_iter(meant), checked, unchecked }, edits))
    }

    fn admit_by_location(&self, stack: &Stack, read: &Read) -> Checked<()> {
        if let Target::Outcrop(producer, _) = &read.target {
            return Err(Decision::AlreadyMigrated { producer: producer.clone() });
        } else if read.is_overridden {
            return left("an override file changes it", BY_HAND);
        } else if stack.backend.takes_http_password() {
            return left(
                "the stack needs TF_HTTP_PASSWORD for another server, so it must read Outcrop with \
                 the `remote` backend, which reads by name",
                "Migrate it without --by-location",
            );
        }
        self.check_block(stack, read)?;
        self.check_encryption(stack, None)
    }

    /// For each of the block's instances, the producers that it could mean.
    pub(super) fn candidates(
        &self,
        stack: &Stack,
        read: &Read,
    ) -> Vec<(Vec<Pattern>, Vec<&'a Producer>)> {
        let of_instance = |backend: &super::place::Backend| {
            let places = backend.places(stack.folder);
            let fits = |it: &&Producer| {
                backend.kind.text() == Some(it.source.arguments().0)
                    && places.iter().any(|place| place.matches(&it.source.place()))
            };
            let found = self.producers.into_iter().flatten().filter(fits).collect();
            (places, found)
        };
        read.instances.iter().map(of_instance).collect()
    }

    fn check_candidates(
        &self,
        stack: &Stack,
        read: &Read,
        findings: &mut Findings,
    ) -> Checked<Vec<&'a Producer>> {
        let mut meant = Vec::new();
        for (places, found) in self.candidates(stack, read) {
            if found.is_empty() {
                return no_producer(
                    &Vec::from_iter(places.iter().map(Pattern::as_str)).join(" or "),
                );
            }
            let is_granted = |it: &&Producer| {
                self.consumer.is_none_or(|one| Grant::of([one], &it.name).is_some())
            };
            let (granted, others): (Vec<_>, Vec<_>) = found.into_iter().partition(is_granted);
            let others = Vec::from_iter(others.iter().map(|it| it.name.as_str())).join(", ");
            match self.consumer.filter(|_| !others.is_empty()) {
                Some(consumer) if granted.is_empty() => {
                    return left(
                        format!("{} is not granted {others}", consumer.name),
                        "Add that to its `reads`",
                    );
                }
                Some(_) => findings
                    .unchecked
                    .push(format!("{others}: not granted, so a read of that is refused")),
                None => {}
            }
            for producer in &granted {
                self.check_encryption(stack, Some(producer))?;
                match self.facts_of(&producer.name) {
                    // With several, one that cannot be read need not be the one that is meant.
                    Err(Decision::LeftAlone { cause, .. }) if granted.len() > 1 => {
                        findings.unchecked.push(cause)
                    }
                    facts => self.check_outputs(&producer.name, facts?, &read.uses)?,
                }
            }
            meant.extend(granted);
        }
        Ok(meant)
    }

    fn describe(
        &self,
        uses: &Uses,
        producers: usize,
        Findings { checked, unchecked }: &mut Findings,
    ) {
        let names =
            |names: &BTreeSet<String>| Vec::from_iter(names.iter().map(String::as_str)).join(", ");
        let used = if uses.all { "any output".to_owned() } else { names(&uses.names) };
        if uses.is_empty() {
            checked.push("it uses no output, and still needs a grant: it could be deleted".into());
        } else if uses.all_may_be_missed {
            checked.push("a gap in its outputs could go unnoticed, so with `uses=*` a read fails unless it gets them all".into());
        } else if !uses.may_be_missed.is_empty() {
            let names = names(&uses.may_be_missed);
            checked.push(format!("a fallback could stand in for {names}, so with `uses` a read fails if that is kept from it"));
        } else {
            checked.push(format!(
                "no fallback stands in for {used}, so a plan fails if that is kept from it"
            ));
        }
        match (self.producers, self.consumer) {
            (None, _) => unchecked
                .push("whether a producer has its state, or shares and grants what it uses".into()),
            (Some(_), consumer) => {
                checked.push(format!("nothing that it uses is withheld by the producers that it could mean ({producers})"));
                match consumer {
                    Some(consumer) => checked.push(format!("{} is granted it", consumer.name)),
                    None => unchecked.push("grants".into()),
                }
            }
        }
    }
}
