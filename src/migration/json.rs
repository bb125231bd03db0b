//! Reads the JSON syntax. Values stay raw, so that each knows its place in the text.

use std::fmt;
use std::ops::Range;

use serde::Deserializer;
use serde::de::{MapAccess, Visitor};
use serde_json::value::RawValue;

use super::expression::{Expr, Form};
use super::file::{
    self, Argument, DataSource, Fault, File, JSON_RECORD, Layout, MAX_DEPTH, RemoteState,
};
use super::hcl;

type Members<'a> = Vec<(String, &'a RawValue)>;

pub fn read(text: &str, file: &mut File) -> Result<(), Fault> {
    let mut reader = Reader { text, public: Vec::new() };
    objects(root(text)?).into_iter().try_for_each(|object| reader.blocks(object, file))?;
    if !file.remote_states.is_empty() {
        // A generated file may be one line, all of which a diff shows.
        file.private = string_values(text);
        file.private.retain(|string| !reader.public.contains(string));
    }
    Ok(())
}

/// The arguments of a `.tfvars.json` file.
pub fn arguments(text: &str) -> Result<Expr, Fault> {
    Reader { text, public: Vec::new() }.expression(root(text)?, 0)
}

fn root(text: &str) -> Result<&RawValue, Fault> {
    serde_json::from_str(text).map_err(|error| (error.line(), "it is not JSON".to_owned()))
}

/// `text` is valid JSON.
fn string_values(text: &str) -> Vec<Range<usize>> {
    let (mut values, mut start) = (Vec::new(), None);
    let mut bytes = text.bytes().enumerate();
    while let Some((at, byte)) = bytes.next() {
        match (byte, start) {
            (b'"', None) => start = Some(at),
            (b'"', Some(_)) => values.extend(start.take().map(|start| start..at + 1)),
            (b'\\', _) => _ = bytes.next(),
            // That string was a key.
            (b':', None) => _ = values.pop(),
            _ => {}
        }
    }
    values
}

struct Reader<'a> {
    text: &'a str,
    /// The strings that a diff may show.
    public: Vec<Range<usize>>,
}

impl Reader<'_> {
    fn blocks(&mut self, object: &RawValue, file: &mut File) -> Result<(), Fault> {
        for (kind, value) in members(object) {
            match kind.as_str() {
                "data" => self.data(value, file)?,
                "check" => {
                    file.add(&kind, &[], self.expression(value, 0)?);
                    let scoped = labelled(value).into_iter().flat_map(|(_, body)| members(body));
                    for (_, data) in scoped.filter(|(kind, _)| kind == "data") {
                        self.data(data, file)?;
                    }
                }
                "variable" | "output" | "module" | "provider" => {
                    for (name, body) in labelled(value) {
                        file.add(&kind, &[&name], self.expression(body, 0)?);
                    }
                }
                _ => file.add(&kind, &[], self.expression(value, 0)?),
            }
        }
        Ok(())
    }

    fn data(&mut self, by_type: &RawValue, file: &mut File) -> Result<(), Fault> {
        for (ty, by_name) in labelled(by_type) {
            for (name, raw) in labelled(by_name) {
                let body = self.expression(raw, 0)?;
                if let Some((kind, _)) = DataSource::of("data", &[&ty, &name]) {
                    let (line, layout) = (self.line(raw), self.layout(raw));
                    file.remote_states.push(RemoteState { kind, name, line, body, layout });
                } else {
                    file.add("data", &[], body);
                }
            }
        }
        Ok(())
    }

    fn layout(&mut self, body: &RawValue) -> Layout {
        let mut layout = Layout::default();
        for (name, raw) in members_and_comments(body) {
            let value = self.span(raw);
            match name.as_str() {
                "//" if raw.get().starts_with(&format!("\"{JSON_RECORD}")) => {
                    layout.records.push(value.clone())
                }
                "backend" | "workspace" => self.public.push(value.clone()),
                "config" => {
                    let nested = members(raw).into_iter().flat_map(|(_, inner)| members(inner));
                    for (key, setting) in nested.chain(members(raw)) {
                        if file::is_public(&key, setting.get()) {
                            self.public.push(self.span(setting));
                        }
                    }
                }
                _ => {}
            }
            layout.arguments.push(Argument { name, start: value.start, value, inner: Vec::new() });
        }
        layout
    }

    fn expression(&self, raw: &RawValue, depth: usize) -> Result<Expr, Fault> {
        if depth > MAX_DEPTH {
            return Err((self.line(raw), format!("it is nested over {MAX_DEPTH} levels deep")));
        }
        let inner = |raw| self.expression(raw, depth + 1);
        Ok(match raw.get().as_bytes().first() {
            Some(b'{') => {
                let member = |(key, value): (String, _)| Ok((template(&key), inner(value)?));
                Expr::Object(members(raw).into_iter().map(member).collect::<Result<_, Fault>>()?)
            }
            Some(b'[') => Expr::Other(
                Form::Tuple,
                items(raw).into_iter().map(inner).collect::<Result<_, _>>()?,
            ),
            Some(b'"') => template(&serde_json::from_str::<String>(raw.get()).unwrap_or_default()),
            Some(b'n') => Expr::Null,
            _ => Expr::Literal(raw.get().to_owned()),
        })
    }

    fn span(&self, raw: &RawValue) -> Range<usize> {
        let start = raw.get().as_ptr().addr() - self.text.as_ptr().addr();
        start..start + raw.get().len()
    }

    fn line(&self, raw: &RawValue) -> usize {
        file::line_at(self.text, self.span(raw).start)
    }
}

/// A string that is no template, such as a description, is one that Terraform does not evaluate.
fn template(text: &str) -> Expr {
    hcl::template(text).unwrap_or(Expr::Other(Form::Template(None), Vec::new()))
}

fn items(raw: &RawValue) -> Vec<&RawValue> {
    serde_json::from_str(raw.get()).unwrap_or_default()
}

/// At every level of a block, a list of objects may stand for one.
fn objects(raw: &RawValue) -> Vec<&RawValue> {
    if raw.get().starts_with('[') { items(raw) } else { vec![raw] }
}

fn labelled(raw: &RawValue) -> Members<'_> {
    let mut all = Members::new();
    for (label, value) in objects(raw).into_iter().flat_map(members) {
        all.extend(objects(value).into_iter().map(|object| (label.clone(), object)));
    }
    all
}

fn members(raw: &RawValue) -> Members<'_> {
    members_and_comments(raw).into_iter().filter(|(key, _)| key != "//").collect()
}

/// Keys may repeat here.
fn members_and_comments(raw: &RawValue) -> Members<'_> {
    struct InOrder;
    impl<'a> Visitor<'a> for InOrder {
        type Value = Members<'a>;

        fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
            formatter.write_str("an object")
        }

        fn visit_map<M: MapAccess<'a>>(self, mut map: M) -> Result<Self::Value, M::Error> {
            std::iter::from_fn(|| map.next_entry().transpose()).collect()
        }
    }
    let members = serde_json::Deserializer::from_str(raw.get()).deserialize_map(InOrder);
    members.unwrap_or_default()
}
