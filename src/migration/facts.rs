//! What a state says about sharing: the remote states that it recorded, and how many secrets
//! whoever reads it can see. No value is kept, apart from the arguments that locate a state.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::Read;

use super::file::REMOTE_STATE;
use super::place::Backend;
use super::value::{UNKNOWN, Value};
use crate::guard::{self, Findings, Reason, Rules, Screened};
use crate::state::{Instance, Json, Kind, Observer, RawOutput, StateError};

const MAX_COUNTED_SECRETS: usize = 100_000;
const MAX_RECORDS: usize = 10_000;
const MAX_ARGUMENT_BYTES: usize = 2048;

#[derive(Default)]
pub struct Facts {
    pub shared: BTreeSet<String>,
    pub withheld: BTreeMap<String, Reason>,
    /// Distinct values that the state marks as sensitive. There may be more that it does not mark.
    pub secrets: usize,
    /// By the block's address, without instance keys.
    pub(super) records: BTreeSet<(String, Backend)>,
}

impl Facts {
    pub fn read(input: impl Read, max_bytes: u64, rules: &Rules) -> Result<Self, StateError> {
        let mut watcher = Watcher::default();
        let earlier = Findings::default();
        let screened = guard::screen_watched(input, max_bytes, rules, &earlier, &mut watcher)?;
        let facts = Self::from(screened);
        let secrets = facts.secrets.max(watcher.secrets.len());
        Ok(Self { secrets, records: watcher.records, ..facts })
    }
}

/// What the outputs alone say.
impl From<Screened> for Facts {
    fn from(Screened { outputs, .. }: Screened) -> Self {
        let withheld = outputs.withheld().clone();
        Self {
            shared: outputs.shared().keys().cloned().collect(),
            secrets: withheld.values().filter(|reason| **reason != Reason::Policy).count(),
            withheld,
            records: BTreeSet::new(),
        }
    }
}

#[derive(Default)]
struct Watcher {
    secrets: HashSet<u64>,
    records: BTreeSet<(String, Backend)>,
}

impl Watcher {
    fn count(&mut self, value: Json) {
        fn digest(value: Json, hasher: &mut DefaultHasher) -> bool {
            value.text().hash(hasher);
            let has_text = value.kind() != Kind::Null && !value.text().is_empty();
            value.children().fold(has_text, |has_text, child| digest(child, hasher) | has_text)
        }
        let mut hasher = DefaultHasher::new();
        if digest(value, &mut hasher) && self.secrets.len() < MAX_COUNTED_SECRETS {
            self.secrets.insert(hasher.finish());
        }
    }

    fn record(&mut self, instance: &Instance, marks: &[Vec<&str>]) {
        let attributes = instance.attributes;
        let read = |path: &[&str], value: Json| {
            let is_marked =
                |mark: &Vec<&str>| mark.iter().zip(path).all(|(one, other)| one == other);
            if marks.iter().any(is_marked) { UNKNOWN } else { argument(value, 1) }
        };
        let settings: Vec<_> = match instance.is_flat {
            true => attributes.children().collect(),
            false => {
                let config = attributes.get("config").and_then(|config| config.get("value"));
                config.into_iter().flat_map(Json::children).collect()
            }
        };
        let config = settings.into_iter().filter_map(|setting| {
            let name = setting.key().strip_prefix(if instance.is_flat { "config." } else { "" })?;
            Backend::needs(name).then(|| (name.to_owned(), read(&["config", name], setting)))
        });
        // An instance that was too large to be read whole lacks its last attributes.
        let absent = if instance.is_flat { Value::Null } else { UNKNOWN };
        let attribute = |name| attributes.get(name).map_or(absent.clone(), |it| read(&[name], it));
        let backend = Backend {
            kind: attribute("backend"),
            workspace: attribute("workspace"),
            config: Value::Map(config.collect()),
        };
        let mut address = String::new();
        instance.write_address(&mut address);
        self.records.insert((address.split(['[', ']']).step_by(2).collect(), backend));
    }
}

impl Observer for Watcher {
    fn outputs<'a>(&mut self, outputs: impl Iterator<Item = RawOutput<'a>>) {
        outputs.filter(|output| output.sensitive).for_each(|output| self.count(output.value));
    }

    fn child_outputs<'a>(&mut self, _: &str, outputs: impl Iterator<Item = RawOutput<'a>>) {
        self.outputs(outputs);
    }

    fn instance(&mut self, instance: Instance) {
        let paths = instance.sensitive_paths.into_iter().flat_map(Json::children);
        let marks: Vec<Vec<_>> =
            paths.map(|path| path.children().map(step_key).collect()).collect();
        for mark in &marks {
            if let Some(value) = mark.iter().try_fold(instance.attributes, |at, key| step(at, key))
            {
                self.count(value);
            }
        }
        let resource = instance.resource;
        if resource.is_data && resource.ty == REMOTE_STATE && self.records.len() < MAX_RECORDS {
            self.record(&instance, &marks);
        }
    }

    /// The count of secrets is a lower bound anyway.
    fn skipped(&mut self) {}
}

fn step_key(step: Json<'_>) -> &str {
    step.get("value").map_or("", |key| key.get("value").unwrap_or(key).text())
}

fn step<'a>(value: Json<'a>, key: &str) -> Option<Json<'a>> {
    let member = |value: Json<'a>| match value.kind() {
        Kind::Array => value.children().nth(key.parse().ok()?),
        _ => value.get(key),
    };
    // A value of dynamic type is wrapped, beside its type.
    member(value).or_else(|| member(value.get("value")?))
}

fn argument(value: Json, depth: usize) -> Value {
    match value.kind() {
        Kind::Null => Value::Null,
        Kind::Object if depth > 0 => {
            let members = value.children().filter(|member| member.key().len() <= 64).take(8);
            Value::Map(members.map(|it| (it.key().to_owned(), argument(it, depth - 1))).collect())
        }
        Kind::Object | Kind::Array => UNKNOWN,
        _ if value.text().len() > MAX_ARGUMENT_BYTES => UNKNOWN,
        _ => Value::Text(value.text().to_owned()),
    }
}
