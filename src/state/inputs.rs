//! What a stack's data sources read from Outcrop in its last apply. A value is reduced to a digest under a
//! key that only this process has, which can be compared and tells nothing else.

use std::collections::BTreeMap;
use std::hash::{BuildHasher, RandomState};
use std::sync::LazyLock;

use url::Url;

use super::plan::CAPACITY;
use super::plan::exact::Exact;
use super::{Instance, Json, Observer, RawOutput, Tree};

const MAX_VALUES: usize = 200_000;
const MAX_TEXT_BYTES: usize = 2048;

static KEY: LazyLock<RandomState> = LazyLock::new(RandomState::new);

#[derive(Clone, Copy, PartialEq)]
pub struct Digest(u64);

impl Digest {
    pub fn of_json(text: &str) -> Option<Self> {
        Exact::parse(text).map(|value| Self(KEY.hash_one(value)))
    }
}

/// How a data source names what it reads.
#[derive(Clone)]
pub enum Reference {
    Name(String),
    Location {
        backend: String,
        arguments: BTreeMap<String, String>,
    },
    /// In what may be a mirror of this kind.
    Mirrored {
        kind: &'static str,
        prefix: String,
        producer: String,
    },
}

#[derive(Clone)]
pub struct Input {
    pub reference: Reference,
    /// Whether it took the whole view, so that a new output changes its result too.
    pub is_whole: bool,
    pub values: BTreeMap<String, Seen>,
}

#[derive(Clone)]
pub struct Seen {
    /// A parameter is a string, or the JSON of any value.
    readings: [Option<Digest>; 2],
    /// Whether it may be the block's `defaults`, standing in for no output.
    is_default: bool,
}

impl Seen {
    fn of(value: Json) -> Self {
        Self { readings: [Some(Digest(KEY.hash_one(Exact::of(value)))), None], is_default: false }
    }

    /// `None` is an output that does not exist.
    pub fn is(&self, value: Option<Digest>) -> bool {
        if value.is_some() { self.readings.contains(&value) } else { self.is_default }
    }
}

/// Past its limit it is empty, since a part would pass for the whole.
#[derive(Clone, Default)]
pub struct Inputs {
    all: Vec<Input>,
    values: usize,
    next_is_partial: bool,
}

impl std::fmt::Debug for Inputs {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(formatter, "{} inputs", self.all.len())
    }
}

impl Inputs {
    pub fn take(&mut self) -> Vec<Input> {
        std::mem::take(&mut self.all)
    }

    fn add(&mut self, inputs: impl IntoIterator<Item = Input>) {
        for input in inputs {
            self.values += 10 + input.values.len();
            self.all.push(input);
        }
        if self.values > MAX_VALUES {
            self.all = Vec::new();
        }
    }
}

impl Observer for Inputs {
    fn outputs<'a>(&mut self, _: impl Iterator<Item = RawOutput<'a>>) {}

    fn child_outputs<'a>(&mut self, _: &str, _: impl Iterator<Item = RawOutput<'a>>) {}

    fn instance(&mut self, Instance { resource, attributes, is_flat, .. }: Instance) {
        if std::mem::take(&mut self.next_is_partial) || !resource.is_data || is_flat {
            return;
        }
        let list = |key| attributes.get(key).into_iter().flat_map(Json::children);
        match resource.ty.as_str() {
            "terraform_remote_state" => self.add(remote_state(attributes)),
            "http" => self.add(http(attributes)),
            "tfe_outputs" => self.add(tfe_outputs(attributes)),
            "aws_ssm_parameter" => {
                self.add(attributes.get("name").zip(attributes.get("value")).and_then(parameter))
            }
            "aws_ssm_parameters_by_path" => {
                self.add(list("names").zip(list("values")).filter_map(parameter))
            }
            _ => {}
        }
    }

    fn skipped(&mut self) {
        self.next_is_partial = true;
    }
}

/// A value of dynamic type is wrapped, beside its type.
fn dynamic<'a>(attributes: Json<'a>, key: &str) -> Option<Json<'a>> {
    attributes.get(key)?.get("value")
}

fn text<'a>(object: Json<'a>, key: &str) -> Option<&'a str> {
    let value = object.get(key).filter(|it| it.kind() == super::Kind::String);
    value.map(Json::text).filter(|text| text.len() <= MAX_TEXT_BYTES)
}

fn members(object: Json) -> BTreeMap<String, Seen> {
    object.children().map(|member| (member.key().to_owned(), Seen::of(member))).collect()
}

fn remote_state(attributes: Json) -> Option<Input> {
    let config = dynamic(attributes, "config")?;
    let reference = match text(attributes, "backend")? {
        "http" => match route(text(config, "address")?)? {
            (reference, Answer::Pinned) => {
                return Some(Input { reference, is_whole: false, values: BTreeMap::new() });
            }
            (reference, _) => reference,
        },
        "remote" | "cloud" => {
            let block = config.get("workspaces")?;
            let block =
                if block.kind() == super::Kind::Array { block.children().next()? } else { block };
            let chosen = || Some([text(block, "prefix")?, text(attributes, "workspace")?].concat());
            Reference::Name(text(block, "name").map(str::to_owned).or_else(chosen)?)
        }
        "s3" => mirrored("s3", text(config, "key")?.strip_suffix("/terraform.tfstate")?)?,
        _ => return None,
    };
    let mut values = members(dynamic(attributes, "outputs")?);
    for (name, default) in dynamic(attributes, "defaults").map(members).unwrap_or_default() {
        values.entry(name).and_modify(|seen| seen.is_default = seen.readings == default.readings);
    }
    Some(Input { reference, is_whole: true, values })
}

fn tfe_outputs(attributes: Json) -> Option<Input> {
    let reference = Reference::Name(text(attributes, "workspace")?.to_owned());
    Some(Input { reference, is_whole: true, values: members(dynamic(attributes, "values")?) })
}

fn http(attributes: Json) -> Option<Input> {
    let ((reference, answer), mut tree) = (route(text(attributes, "url")?)?, Tree::default());
    let body = tree.parse(attributes.get("response_body")?.text(), CAPACITY)?;
    let entry = |name: &str, entry: Json| Some((name.to_owned(), Seen::of(entry.get("value")?)));
    let (is_whole, values) = match answer {
        Answer::Pinned => (false, BTreeMap::new()),
        Answer::View => (true, members(body.get("values")?)),
        Answer::State => {
            (true, body.get("outputs")?.children().filter_map(|it| entry(it.key(), it)).collect())
        }
        Answer::Output(name) => (false, [entry(&name, body)?].into()),
    };
    Some(Input { reference, is_whole, values })
}

fn parameter((name, value): (Json, Json)) -> Option<Input> {
    let name = Some(name.text()).filter(|name| name.len() <= MAX_TEXT_BYTES)?;
    let (folder, output) =
        name.split_once(":parameter").map_or(name, |(_, name)| name).rsplit_once('/')?;
    let mut seen = Seen::of(value);
    seen.readings[1] = Digest::of_json(value.text());
    // A version or label pins it.
    let values =
        [(output.to_owned(), seen)].into_iter().filter(|_| !output.contains(':')).collect();
    Some(Input { reference: mirrored("ssm", folder)?, is_whole: false, values })
}

fn mirrored(kind: &'static str, folder: &str) -> Option<Reference> {
    let (prefix, producer) = folder.rsplit_once('/')?;
    Some(Reference::Mirrored { kind, prefix: prefix.to_owned(), producer: producer.to_owned() })
}

enum Answer {
    State,
    View,
    Output(String),
    /// One release, which no later one changes.
    Pinned,
}

/// The host is not looked at: a server does not know all its names.
fn route(address: &str) -> Option<(Reference, Answer)> {
    let url = Url::parse(address).ok()?;
    let mut arguments: BTreeMap<_, _> = url.query_pairs().into_owned().collect();
    let is_pinned = arguments.contains_key("release");
    arguments.retain(|name, _| !matches!(name.as_str(), "release" | "stale" | "max_age" | "uses"));
    let levels = super::plan::levels(&url);
    let named = |name: &str| Reference::Name(name.to_owned());
    let (reference, answer) = match Vec::from_iter(levels.iter().map(String::as_str))[..] {
        [.., "v1", "producers", producer, "outputs", name] => {
            (named(producer), Answer::Output(name.to_owned()))
        }
        [.., "v1", "producers", producer, "outputs"] => (named(producer), Answer::View),
        [.., "v1", "producers", producer, "state"] => (named(producer), Answer::State),
        [.., "v1", "states", backend] => {
            (Reference::Location { backend: backend.to_owned(), arguments }, Answer::State)
        }
        _ => return None,
    };
    Some((reference, if is_pinned { Answer::Pinned } else { answer }))
}
