//! Sets what a stack's state has recorded beside the releases of a producer.

use std::collections::{BTreeMap, HashMap};

use crate::guard::Outputs;
use crate::policy::{Grant, Readership, Whereabouts};
use crate::release::Applied;
use crate::state::inputs::{Digest, Input, Reference};

/// The producers that a reference may mean. `places` has their names by the places of their states.
pub fn meant_by(
    reference: &Reference,
    readership: &Readership,
    places: &HashMap<String, Vec<String>>,
) -> Vec<String> {
    match reference {
        Reference::Name(name) => vec![name.clone()],
        Reference::Location { backend, arguments } => {
            let state = Whereabouts::of(backend, arguments.clone()).ok();
            state.and_then(|state| places.get(&state.place).cloned()).unwrap_or_default()
        }
        // The mirror may be another consumer's, which serves everyone.
        Reference::Mirrored { kind, prefix, producer } => {
            let mut mirrors = readership.consumers(producer).into_iter().flat_map(|it| &it.mirrors);
            Vec::from_iter(
                mirrors
                    .any(|it| <&str>::from(&it.kind) == *kind && it.layout.prefix == *prefix)
                    .then(|| producer.clone()),
            )
        }
    }
}

/// Is shown one producer's releases, newest first, until it has found that of each input.
pub struct Search {
    /// Each with its release, and whether that is exact. One that is not lacks an output, as after a new grant.
    inputs: Vec<(Input, Option<(u64, bool)>)>,
}

impl Search {
    pub fn new(inputs: Vec<Input>) -> Self {
        Self { inputs: inputs.into_iter().map(|input| (input, None)).collect() }
    }

    pub fn is_over(&self) -> bool {
        self.inputs.iter().all(|(_, found)| matches!(found, Some((_, true))))
    }

    pub fn compare(&mut self, release: u64, outputs: &Outputs, grant: &Grant) {
        let mut digests = BTreeMap::new();
        for (input, found) in
            self.inputs.iter_mut().filter(|(_, found)| !matches!(found, Some((_, true))))
        {
            // What has been withdrawn can no longer be compared.
            let mut comparable =
                input.values.iter().filter(|(name, _)| !outputs.withheld().contains_key(*name));
            let agrees = comparable.all(|(name, seen)| {
                seen.is(outputs.shared().get_key_value(name).and_then(|(name, output)| {
                    *digests.entry(name).or_insert_with(|| Digest::of_json(output.value().get()))
                }))
            });
            let lacks = |name: &String| grant.covers(name) && !input.values.contains_key(name);
            let is_exact = !input.is_whole || !outputs.shared().keys().any(lacks);
            if agrees && (is_exact || found.is_none()) {
                *found = Some((release, is_exact));
            }
        }
    }

    /// It names only outputs that `exists` knows, since the rest is a state's text.
    pub fn verdict(&self, exists: impl Fn(&str) -> bool) -> Applied {
        let inputs = || self.inputs.iter().map(|(input, _)| input);
        let names = inputs().flat_map(|input| input.values.keys()).filter(|name| exists(name));
        let releases = self.inputs.iter().map(|(_, found)| found.map_or(0, |(release, _)| release));
        Applied {
            release: releases.min().unwrap_or(0),
            outputs: inputs().all(|input| !input.is_whole).then(|| names.cloned().collect()),
            ..Applied::default()
        }
    }
}
