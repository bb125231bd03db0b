//! YAML as a tree that remembers lines and keeps scalars as written: `012345678901` is an account
//! id and `no` is a word, whatever YAML would make of them.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::rc::Rc;

use serde_saphyr::granit_parser::{Event, Parser, ScalarStyle};

use super::Template;

const MAX_DEPTH: usize = 32;
/// Counted with aliases expanded, so that a small file cannot stand for a huge one.
const MAX_VALUES: usize = 2_000_000;
const MAX_TEXT_BYTES: usize = 64 * 1024 * 1024;

#[derive(Debug, Clone)]
pub struct Node {
    pub line: usize,
    pub value: Value,
    /// Whether it is a scalar in no quotes.
    pub is_plain: bool,
}

#[derive(Debug, Clone)]
pub enum Value {
    Null,
    Text(Rc<str>),
    List(Rc<[Node]>),
    Map(Rc<[Entry]>),
}

#[derive(Debug, Clone)]
pub struct Entry {
    pub key: Rc<str>,
    pub line: usize,
    pub node: Node,
}

/// With keys in the order in which they are written.
impl serde::Serialize for Node {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match &self.value {
            Value::Null => serializer.serialize_none(),
            Value::Text(text) => serializer.serialize_str(text),
            Value::List(nodes) => serializer.collect_seq(nodes.iter()),
            Value::Map(entries) => {
                serializer.collect_map(entries.iter().map(|entry| (&*entry.key, &entry.node)))
            }
        }
    }
}

impl Node {
    pub fn map(line: usize, entries: impl IntoIterator<Item = Entry>) -> Self {
        Self { line, value: Value::Map(entries.into_iter().collect()), is_plain: false }
    }

    /// A map with only some of its entries. Anything else stays as it is.
    pub fn keeping(&self, keep: impl FnMut(&&Entry) -> bool) -> Self {
        let Value::Map(entries) = &self.value else { return self.clone() };
        Self::map(self.line, entries.iter().filter(keep).cloned())
    }

    /// Without quotes, `{env}` is a map whose one key has no value.
    pub fn looks_like_placeholder(&self) -> bool {
        let Value::Map(entries) = &self.value else { return false };
        matches!(&**entries, [Entry { node: Node { value: Value::Null, .. }, .. }])
    }

    /// As compact JSON with sorted keys. What JSON would read as a number or a boolean is one, unless it is in quotes.
    pub fn to_typed_json(&self) -> String {
        let is_literal = |text: &str| serde_json::from_str::<serde::de::IgnoredAny>(text).is_ok();
        match &self.value {
            Value::Text(text) if self.is_plain && is_literal(text) => text.to_string(),
            Value::List(nodes) => {
                format!("[{}]", Vec::from_iter(nodes.iter().map(Self::to_typed_json)).join(","))
            }
            Value::Map(entries) => {
                let sorted = BTreeMap::from_iter(entries.iter().map(|it| (&*it.key, &it.node)));
                let members = sorted.iter().map(|(key, node)| {
                    format!("{}:{}", serde_json::json!(key), node.to_typed_json())
                });
                format!("{{{}}}", Vec::from_iter(members).join(","))
            }
            _ => self.to_json().to_string(),
        }
    }

    /// The canonical form: keys are sorted and aliases expanded, and no comment, quoting or line
    /// number is left. Stored definitions and digests depend on it.
    pub fn to_json(&self) -> serde_json::Value {
        match &self.value {
            Value::Null => serde_json::Value::Null,
            Value::Text(text) => text.to_string().into(),
            Value::List(nodes) => nodes.iter().map(Self::to_json).collect(),
            Value::Map(entries) => {
                entries.iter().map(|entry| (entry.key.to_string(), entry.node.to_json())).collect()
            }
        }
    }
}

/// A line and what is wrong there.
pub type SyntaxError = (usize, String);

pub fn documents(text: &str) -> Result<Vec<Node>, SyntaxError> {
    let mut builder = Builder::default();
    for event in Parser::new_from_str(text.trim_start_matches('\u{FEFF}')) {
        let (event, span) = event.map_err(|error| {
            let line = error.marker().line();
            let hint =
                likely_cause(text, line).map(|cause| format!(" ({cause})")).unwrap_or_default();
            (line, format!("invalid YAML: {}{hint}", error.info()))
        })?;
        let line = span.start.line();
        builder.accept(event, line).map_err(|message| (line, message.to_owned()))?;
    }
    Ok(builder.documents)
}

/// The parser fails some way after what pasting from a page leaves behind, and does not name it.
fn likely_cause(text: &str, line: usize) -> Option<String> {
    let numbered = || (1..).zip(text.lines()).take(line + 1);
    let pasted = numbered().find_map(|(number, text)| match text.split('#').next()? {
        text if text.starts_with("```") => Some(format!("remove the code fence on line {number}")),
        text if text.contains('\u{A0}') => Some(format!("line {number} has a no-break space")),
        _ => None,
    });
    let starts_alias = |(number, text): (usize, &str)| {
        number == line && (text.contains(" *") || text.contains("[*"))
    };
    let has_placeholder =
        |(number, text): (usize, &str)| number == line && Template::parse(text).has_placeholders();
    let hint = |applies: bool, hint: &str| applies.then(|| hint.to_owned());
    pasted
        .or_else(|| hint(numbered().any(starts_alias), "a pattern that starts with * needs quotes"))
        .or_else(|| hint(numbered().any(has_placeholder), "text with a placeholder needs quotes"))
}

#[derive(Clone, Copy, Default)]
struct Extent {
    values: usize,
    bytes: usize,
    depth: usize,
}

struct Open {
    line: usize,
    anchor: usize,
    children: Vec<Node>,
    extent: Extent,
}

#[derive(Default)]
struct Builder {
    documents: Vec<Node>,
    open: Vec<Open>,
    anchors: HashMap<usize, (Node, Extent)>,
    total: Extent,
}

impl Builder {
    fn accept(&mut self, event: Event, line: usize) -> Result<(), &'static str> {
        match event {
            _ if event.tag().is_some_and(|tag| tag.is_custom()) => {
                Err("YAML tags are not supported: quote text that starts with !")
            }
            Event::Scalar { value, style, anchor_id, .. } => {
                let extent = Extent { values: 1, bytes: value.len(), depth: 0 };
                let is_plain = matches!(style, ScalarStyle::Plain { .. });
                let value = match (&*value, style) {
                    ("" | "~" | "null", ScalarStyle::Plain { .. }) => Value::Null,
                    (text, _) => Value::Text(text.into()),
                };
                self.count(extent)?;
                self.add(Node { line, value, is_plain }, extent, anchor_id)
            }
            Event::Alias { anchor_id, .. } => {
                let (node, extent) =
                    self.anchors.get(&anchor_id).cloned().ok_or("an alias refers to itself")?;
                self.count(extent)?;
                self.add(Node { line, ..node }, extent, 0)
            }
            Event::SequenceStart { anchor_id, .. } | Event::MappingStart { anchor_id, .. } => {
                let extent = Extent { values: 1, bytes: 0, depth: 1 };
                self.count(extent)?;
                self.open.push(Open { line, anchor: anchor_id, children: Vec::new(), extent });
                Ok(())
            }
            Event::SequenceEnd { .. } => self.close(|children| Ok(Value::List(children.into()))),
            Event::MappingEnd { .. } => self.close(map),
            _ => Ok(()),
        }
    }

    fn count(&mut self, extent: Extent) -> Result<(), &'static str> {
        self.total.values += extent.values;
        self.total.bytes += extent.bytes;
        if self.open.len() + extent.depth > MAX_DEPTH {
            Err("nested too deeply: the limit is 32 levels")
        } else if self.total.values > MAX_VALUES || self.total.bytes > MAX_TEXT_BYTES {
            Err("too large with its aliases expanded: the limit is 2,000,000 values and 64 MiB")
        } else {
            Ok(())
        }
    }

    fn close(
        &mut self,
        value: fn(Vec<Node>) -> Result<Value, &'static str>,
    ) -> Result<(), &'static str> {
        let Open { line, anchor, children, extent } = self.open.pop().ok_or("invalid YAML")?;
        self.add(Node { line, value: value(children)?, is_plain: false }, extent, anchor)
    }

    fn add(&mut self, node: Node, extent: Extent, anchor: usize) -> Result<(), &'static str> {
        if anchor != 0 {
            self.anchors.insert(anchor, (node.clone(), extent));
        }
        match self.open.last_mut() {
            Some(parent) => {
                parent.extent.values += extent.values;
                parent.extent.bytes += extent.bytes;
                parent.extent.depth = parent.extent.depth.max(extent.depth + 1);
                parent.children.push(node);
            }
            None => self.documents.push(node),
        }
        Ok(())
    }
}

/// Pairs keys with values, and applies `<<` merges. Repeated keys stay, to be reported later.
fn map(children: Vec<Node>) -> Result<Value, &'static str> {
    let (mut entries, mut merged) = (Vec::<Entry>::new(), Vec::new());
    let mut children = children.into_iter();
    while let (Some(key), Some(node)) = (children.next(), children.next()) {
        let Value::Text(text) = key.value else {
            return Err("a key must be text: quote it");
        };
        match (&*text, &node.value) {
            ("<<", Value::List(maps)) => merged.extend(maps.iter().cloned()),
            ("<<", _) => merged.push(node),
            _ => entries.push(Entry { key: text, line: key.line, node }),
        }
    }
    for source in merged {
        let Value::Map(inherited) = source.value else {
            return Err("`<<` takes a map or a list of maps");
        };
        let present: HashSet<_> = entries.iter().map(|own| own.key.clone()).collect();
        entries.extend(inherited.iter().filter(|entry| !present.contains(&entry.key)).cloned());
    }
    Ok(Value::Map(entries.into()))
}
