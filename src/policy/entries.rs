//! The entries of a policy's files, with `for_each` expanded.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use super::model::Family;
use super::syntax::yaml::{self, Entry, Node, Value};
use super::syntax::{Diagnostic, Expansion, Field, Instance, Template, quoted, report_unfilled};
use super::triggers::TRIGGER_PLACEHOLDERS;
use crate::pattern::Pattern;

const SECTIONS: [&str; 7] =
    ["issuers", "producers", "consumers", "operators", "events", "alerts", "tests"];
/// The one section that is an entry itself.
pub const CONSOLE: &str = "console";
/// The keys of a source that say where a state is. `Family::read` judges their placeholders.
const STATE_KEYS: [&str; 6] =
    ["key", "path", "prefix", "workspace", "workspace_dir", "workspace_key_prefix"];
const STORE_KEYS: [&str; 3] = ["bucket", "storage_account_name", "container_name"];

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct PolicyFile {
    pub path: PathBuf,
    /// The text, or why it could not be read.
    pub text: Result<String, String>,
}

/// The files as YAML, and what has been found wrong with them so far.
pub struct Documents<'f> {
    nodes: Vec<(&'f Path, Node)>,
    pub diagnostics: RefCell<Vec<Diagnostic>>,
    paths: RefCell<Vec<PathBuf>>,
}

/// An entry as it is written.
pub struct Written<'a> {
    pub section: &'static str,
    field: Field<'a>,
    /// `None` if its `for_each` is wrong.
    instances: Option<Vec<Instance>>,
}

impl<'f> Documents<'f> {
    pub fn read(files: &'f [PolicyFile]) -> Self {
        let (mut nodes, mut unreadable) = (Vec::new(), Vec::new());
        for PolicyFile { path, text } in files {
            match text.as_deref().map_err(|why| (0, why.clone())).and_then(yaml::documents) {
                Ok(found) => nodes.extend(found.into_iter().map(|node| (path.as_path(), node))),
                Err((line, message)) => unreadable.push(Diagnostic::new(path, line, message)),
            }
        }
        Self { nodes, diagnostics: unreadable.into(), paths: RefCell::default() }
    }

    pub fn entries(&self) -> Vec<Written<'_>> {
        let (mut written, mut expansion) = (Vec::new(), Expansion::default());
        for (file, node) in &self.nodes {
            Field::root("policy", file, node, &self.diagnostics, &self.paths).record(|record| {
                for section in SECTIONS {
                    for field in record.entries(section) {
                        written.push(Written::new(section, field, expansion.instances(field)));
                    }
                }
                if let Some(field) = record.get(CONSOLE) {
                    let instances = Some(vec![Instance::plain(field)]);
                    written.push(Written { section: CONSOLE, field, instances });
                }
                Some(())
            });
        }
        written
    }
}

impl<'a> Written<'a> {
    fn new(section: &'static str, field: Field<'a>, mut instances: Option<Vec<Instance>>) -> Self {
        if let Some(instances) = instances.as_mut().filter(|_| section == "producers") {
            share_out_overrides(field, instances);
        }
        let written = Self { section, field, instances };
        written.fields().for_each(|field| check_placeholders(section, field));
        written
    }

    pub fn is_complete(&self) -> bool {
        self.instances.is_some()
    }

    pub fn fields(&self) -> impl Iterator<Item = Field<'_>> {
        self.instances.iter().flatten().map(|instance| instance.field(self.field))
    }
}

/// Leaves each instance the overrides that can apply to it, and reports those that apply to none.
fn share_out_overrides(entry: Field, instances: &mut [Instance]) {
    let Some(overrides) = entry.child("overrides").filter(|field| field.is_map()) else { return };
    let mut used = BTreeSet::new();
    for instance in instances {
        let names = Pattern::new(Template::parse(&instance.name).fill(|_| "*"));
        let mut narrow = |all: &Node| {
            let mut positions = 0..;
            all.keeping(|one| {
                let (position, applies) =
                    (positions.next(), Pattern::new(&*one.key).overlaps(&names));
                used.extend(position.filter(|_| applies));
                applies
            })
        };
        let Value::Map(keys) = &instance.node.value else { continue };
        let keys = keys.iter().filter_map(|key| match &*key.key {
            "overrides" => Some(Entry { node: narrow(&key.node), ..key.clone() })
                .filter(|key| !matches!(&key.node.value, Value::Map(left) if left.is_empty())),
            _ => Some(key.clone()),
        });
        instance.node.value = Value::Map(keys.collect());
    }
    for (position, field) in overrides.entries().into_iter().enumerate() {
        if !used.contains(&position) {
            let (key, name) = (quoted(field.key), quoted(entry.key));
            field.report(format!("the override {key} matches no name that {name} can have"));
        }
    }
}

/// Braces in an entry that is no template stay plain text.
fn check_placeholders(section: &str, entry: Field) {
    let name = Template::parse(entry.key);
    let is_family = section == "producers" && Family::is_name(entry.key);
    let Some(instance) = entry.instance.filter(|instance| instance.is_expanded() || is_family)
    else {
        return;
    };
    if let Some(triggers) = entry.child("triggers")
        && let Some(name) = instance.placeholders().find(|name| TRIGGER_PLACEHOLDERS.contains(name))
    {
        triggers.report(format!("triggers fill `{{{name}}}` themselves: rename it in `for_each`"));
    }
    let discovered = Vec::from_iter(name.placeholders().into_iter().filter(|_| is_family));
    report_unfilled(entry, &discovered, |path, placeholder| {
        let is_discovered = discovered.contains(&placeholder);
        match path.strip_prefix(&["overrides"]).and_then(|rest| rest.get(1..)).unwrap_or(path) {
            ["triggers", _, "inputs" | "variables", _] => {
                TRIGGER_PLACEHOLDERS.contains(&placeholder) || placeholder == "preview"
            }
            ["source", _, key] if STATE_KEYS.contains(key) => true,
            ["source", _, key] => is_discovered && STORE_KEYS.contains(key),
            ["owner"] | ["identities", "claims", _, ..] => is_discovered,
            // A message or a value may have braces of its own.
            ["deprecated", _] | ["placeholders", _, _, ..] => true,
            _ => false,
        }
    });
}

/// Each file that has entries, as it would be written without `for_each`. The policy must be valid.
pub fn expanded(files: &[PolicyFile]) -> BTreeMap<PathBuf, impl serde::Serialize + use<>> {
    let documents = Documents::read(files);
    let entries = documents.entries();
    let map = |entries: Vec<Entry>| Node::map(0, entries);
    let entry = |key: &str, node| Entry { key: key.into(), line: 0, node };
    let file = |written: &[Written]| {
        let of_section = |section| {
            let fields =
                written.iter().filter(|one| one.section == section).flat_map(Written::fields);
            Vec::from_iter(fields.map(|field| entry(field.key, field.node.clone())))
        };
        let sections = SECTIONS.into_iter().map(|section| (section, of_section(section)));
        let sections = sections.filter(|(_, entries)| !entries.is_empty());
        let sections = sections.map(|(section, entries)| entry(section, map(entries)));
        Some((
            written.first()?.field.file.to_owned(),
            map(sections.chain(of_section(CONSOLE)).collect()),
        ))
    };
    entries.chunk_by(|one, other| one.field.file == other.field.file).filter_map(file).collect()
}
