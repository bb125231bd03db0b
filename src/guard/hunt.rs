//! Watches a state go by, and finds the unflagged outputs that hold one of its secrets.

use std::collections::{BTreeMap, BTreeSet};

use super::extract::{Extractor, Scratch, is_trivial};
use super::findings::Match;
use super::keys::{Role, one_of, role};
use super::notices::{output_of, search_name};
use super::places::{self, Path, Place};
use super::search::Search;
use super::signs::Signs;
use crate::state::{Instance, Json, Observer, RawOutput};

/// Since this version, a state lists the attributes that providers mark as sensitive.
const LISTS_ALL_MARKS: (u32, u32) = (1, 8);
const MAX_ADDRESS_BYTES: usize = 512;
const MAX_NAMES_IN_A_NOTE: usize = 10;

#[derive(Default)]
pub struct Hunt {
    /// The `deprecated` messages of unflagged outputs.
    pub messages: BTreeMap<String, String>,
    pub search: Search,
    signs: Signs,
    scratch: Scratch,
    marks: Vec<Path>,
    /// It never goes below an attribute or an output: deeper keys can be secrets themselves.
    address: String,
}

impl Hunt {
    /// Each suspected output's match, and notes on what the search could not see.
    pub fn finish(mut self, writer: Option<(u32, u32)>) -> (BTreeMap<String, Match>, Vec<String>) {
        let matches = self.search.finish();
        let limits = &self.search.limits;
        let notes = [
            (
                writer.is_some_and(|writer| writer < LISTS_ALL_MARKS),
                "the state's writer is older than 1.8 and does not list the attributes that \
                 providers mark as sensitive, so secrets under ordinary names may be missed",
            ),
            (
                self.scratch.has_skipped,
                "a resource is too large or too deep to be searched whole, so secrets in it may be missed",
            ),
            (
                limits.secrets_before_outputs,
                "too many secrets come before the outputs in this file, so some were not looked for",
            ),
            (
                limits.inflation || self.scratch.inflater.exhausted,
                "compressed text is too large to be unpacked whole, so secrets in it may be missed",
            ),
            (limits.steps, "the outputs resemble too many secrets, so the search was cut short"),
            (
                self.scratch.budget.shortfalls() > 0,
                "encoded text in a resource or a sensitive output takes too much work for its size, so secrets in it may be missed",
            ),
        ];
        let notes =
            notes.iter().filter(|(applies, _)| *applies).map(|(_, note)| (*note).to_owned());
        (matches, notes.chain(note_on_cut_short(&limits.cut_short)).collect())
    }

    /// Ends the search, and gives the work done on the outputs and on the rest of the state.
    #[cfg(test)]
    pub fn work(mut self) -> (u64, u64) {
        self.search.finish();
        (self.search.budget.spent(), self.scratch.budget.spent())
    }

    fn collect(&mut self, value: Json, place: Place, path: Option<Path>) {
        let address = shortened(&self.address);

        Extractor::new(&mut self.scratch, &self.marks, &mut self.search, address)
            .value(value, place, path);
    }

    fn name_output(&mut self, module: &str, output: RawOutput) {
        self.address.clear();
        self.address.extend([
            module,
            if module.is_empty() { "" } else { "." },
            "output.",
            output.name,
        ]);
    }
}

impl Observer for Hunt {
    fn outputs<'a>(&mut self, outputs: impl Iterator<Item = RawOutput<'a>>) {
        let outputs: Vec<_> = outputs.collect();
        let unflagged = outputs.iter().filter(|output| !output.sensitive);
        for output in unflagged.clone() {
            let Some(message) = output.deprecated else { continue };
            self.messages.insert(output.name.to_owned(), message.text().to_owned());
            self.search.set_outputs([(&*search_name(output.name), message, None)].into_iter());
        }
        self.search
            .set_outputs(unflagged.clone().map(|output| (output.name, output.value, output.ty)));
        self.search.size_grams();
        for &output in unflagged {
            self.name_output("", output);
            let Self { signs, address, search, .. } = self;
            let (name, address) = (output.name, shortened(address));
            signs.read((name, name), address, output.value, search);
            output.ty.into_iter().for_each(|ty| signs.read_type(name, address, ty, search));
            output
                .deprecated
                .into_iter()
                .for_each(|message| signs.read((&search_name(name), ""), address, message, search));
        }
        for &output in outputs.iter().filter(|output| output.sensitive) {
            self.name_output("", output);
            self.collect(output.value, Place::PLAIN.with(role(output.name)).marked_if(true), None);
        }
    }

    fn child_outputs<'a>(&mut self, module: &str, outputs: impl Iterator<Item = RawOutput<'a>>) {
        for output in outputs {
            self.name_output(module, output);
            self.collect(
                output.value,
                Place::PLAIN.with(role(output.name)).marked_if(output.sensitive),
                None,
            );
        }
    }

    fn instance(&mut self, instance: Instance) {
        self.marks.clear();
        self.marks.extend(
            instance.sensitive_paths.iter().flat_map(|paths| paths.children()).map(Path::of_steps),
        );
        self.marks.sort_unstable();
        let is_all_marked = self.marks.binary_search(&Path::default()).is_ok();
        self.address.clear();
        instance.write_address(&mut self.address);
        self.signs.compare(&instance, shortened(&self.address), &mut self.search);
        let resource_length = self.address.len();
        let places = places::Attributes::of(instance);

        for attribute in instance.attributes.children().filter(|value| !is_trivial(*value)) {
            let flat_path = instance.is_flat.then(|| attribute.key().split_once('.')).flatten();
            let name = flat_path.map_or(attribute.key(), |(name, _)| name);
            let steps = flat_path.into_iter().flat_map(|(_, steps)| steps.split('.'));
            let is_index = |step: &&str| step.bytes().all(|byte| byte.is_ascii_digit());
            let place = (steps.filter(|step| !is_index(step)))
                .fold(places.place(name), |place, step| place.under(role(step)));
            let path = Path::default().key(name);
            let is_a_passphrase = instance.resource.ty == "random_pet"
                && self.signs.is_called_a_secret(attribute.text());
            if names_the_resource(&instance, attribute)
                && !is_a_passphrase
                && self.marks.binary_search(&path).is_err()
            {
                self.search.add_name(attribute.text());
            } else if name == "metadata" && self.marks.binary_search(&path).is_err() {
                // Where Kubernetes objects have their names.
                let names = attribute.children().filter_map(|block| block.get("name"));
                names.for_each(|name| self.search.add_name(name.text()));
            }
            self.address.truncate(resource_length);
            self.address.extend([".", name]);
            self.collect(attribute, place.marked_if(is_all_marked), Some(path));
        }
    }

    fn skipped(&mut self) {
        self.scratch.has_skipped = true;
    }
}

fn shortened(address: &str) -> &str {
    &address[..address.floor_char_boundary(MAX_ADDRESS_BYTES)]
}

fn note_on_cut_short(search_names: &BTreeSet<String>) -> Option<String> {
    let outputs: BTreeSet<_> = search_names.iter().map(|name| output_of(name)).collect();
    let named = outputs.iter().take(MAX_NAMES_IN_A_NOTE);
    let mut list = Vec::from_iter(named.map(|name| format!("`{name:.128}`"))).join(", ");
    if outputs.len() > MAX_NAMES_IN_A_NOTE {
        list += &format!(" and {} more", outputs.len() - MAX_NAMES_IN_A_NOTE);
    }
    (!outputs.is_empty()).then(|| {
        format!("some outputs take too much work for their size, so secrets in them may be missed: {list}")
    })
}

fn names_the_resource(instance: &Instance, attribute: Json) -> bool {
    let ty = instance.resource.ty.as_str();
    // The id of a generated value, of a token or of a download is often the thing itself.
    let is_the_value = || {
        ty.starts_with("random_")
            || ty.ends_with("_key")
            || attribute.text().contains("://")
            || matches!(role(ty), Role::Password | Role::Credential)
    };
    match attribute.key() {
        "id" if ty == "random_pet" => {
            !matches!(role(&instance.resource.name), Role::Password | Role::Credential)
        }
        "id" => !is_the_value(),
        key => {
            one_of!(key, "arn" "name" "bucket" "identifier" "username" "master_username" "db_name"
                "admin_username" "administrator_login" "database_name" "domain_name" "fqdn")
        }
    }
}
