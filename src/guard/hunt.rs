//! Watches a state go by, and finds the unflagged outputs that hold one of its secrets.

use std::collections::{BTreeMap, BTreeSet};

use super::documents::private_parts;
use super::extract::{Extractor, Scratch, is_trivial};
use super::findings::{Evidence, Match};
use super::keys::{Role, one_of, role};
use super::needles::Needle;
use super::notices::{output_of, search_name};
use super::places::{self, Path, Place};
use super::search::Search;
use crate::state::{Instance, Json, Observer, RawOutput};

/// Since this version, a state lists the attributes that providers mark as sensitive.
const LISTS_ALL_MARKS: (u32, u32) = (1, 8);
const MAX_ADDRESS_BYTES: usize = 512;
const MAX_NAMES_IN_A_NOTE: usize = 10;

#[derive(Default)]
pub struct Hunt {
    /// The `deprecated` messages of unflagged outputs.
    pub messages: BTreeMap<String, String>,
    search: Search,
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
        let address = &self.address[..self.address.floor_char_boundary(MAX_ADDRESS_BYTES)];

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

    /// A private key needs no other copy to be known for one.
    fn collect_private_keys(&mut self, value: Json) {
        let texts = [value.key(), value.text()].into_iter().filter(|text| text.contains('-'));
        for block in texts.flat_map(|text| text.split("-----BEGIN ").skip(1)) {
            if let Some((label, rest)) = block.split_once("-----")
                && let Some((body, _)) = rest.split_once("-----END ")
                && label.contains("PRIVATE KEY")
            {
                let (address, evidence) = (self.address.as_str(), Evidence::Strong);
                private_parts(label, body, |text| {
                    self.search.add(Needle { text, address, evidence })
                });
            }
        }
        value.children().for_each(|child| self.collect_private_keys(child));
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
        self.search.set_outputs(unflagged.map(|output| (output.name, output.value, output.ty)));
        for output in outputs {
            self.name_output("", output);
            if output.sensitive {
                self.collect(output.value, Place { marked: true, role: role(output.name) }, None);
            } else {
                let parts = [Some(output.value), output.ty, output.deprecated];
                parts.into_iter().flatten().for_each(|part| self.collect_private_keys(part));
            }
        }
    }

    fn child_outputs<'a>(&mut self, module: &str, outputs: impl Iterator<Item = RawOutput<'a>>) {
        for output in outputs {
            self.name_output(module, output);
            self.collect(
                output.value,
                Place { marked: output.sensitive, role: role(output.name) },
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
        let resource_length = self.address.len();
        let places = places::Attributes::of(&instance);

        for attribute in instance.attributes.children().filter(|value| !is_trivial(*value)) {
            let flat_path = instance.is_flat.then(|| attribute.key().split_once('.')).flatten();
            let name = flat_path.map_or(attribute.key(), |(name, _)| name);
            let steps = flat_path.into_iter().flat_map(|(_, steps)| steps.split('.'));
            let is_index = |step: &&str| step.bytes().all(|byte| byte.is_ascii_digit());
            let place = (steps.filter(|step| !is_index(step)))
                .fold(places.place(name), |place, step| place.under(role(step)));
            let path = Path::default().key(name);
            if names_the_resource(&instance, attribute) && self.marks.binary_search(&path).is_err()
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
