//! Reads typed values out of YAML nodes. A mistake is noted and reading goes on, so that one run
//! reports them all.

use std::cell::RefCell;
use std::collections::HashMap;
use std::fmt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use url::Url;

use super::urls::{UrlFault, UrlRule};
use super::yaml::{Node, Value};
use super::{Definition, Diagnostic, Instance, is_name};
use crate::pattern::{Pattern, Patterns};

/// A node, with what is needed to complain about it.
#[derive(Clone, Copy)]
pub struct Field<'a> {
    pub key: &'a str,
    pub file: &'a Path,
    /// The line of the key, if there is one.
    pub line: usize,
    pub node: &'a Node,
    pub diagnostics: &'a RefCell<Vec<Diagnostic>>,
    /// Every path that has been read so far, made absolute, for [`Record::definition`].
    pub paths: &'a RefCell<Vec<PathBuf>>,
    /// The entry that it is part of.
    pub instance: Option<&'a Instance>,
}

impl<'a> Field<'a> {
    pub fn root(
        key: &'a str,
        file: &'a Path,
        node: &'a Node,
        diagnostics: &'a RefCell<Vec<Diagnostic>>,
        paths: &'a RefCell<Vec<PathBuf>>,
    ) -> Self {
        Self { key, file, line: node.line, node, diagnostics, paths, instance: None }
    }

    pub fn report(self, message: impl Into<String>) {
        self.diagnostics.borrow_mut().push(self.remark(message.into()));
    }

    pub fn remark(self, message: String) -> Diagnostic {
        let instance = self.instance.and_then(Instance::label);
        Diagnostic { instance, ..Diagnostic::new(self.file, self.line, message) }
    }

    pub fn fail<T>(self, message: impl Into<String>) -> Option<T> {
        self.report(message);
        None
    }

    /// Says what this field must be. It does not repeat the value, which could be a secret.
    pub fn must_be<T>(self, expectation: impl fmt::Display) -> Option<T> {
        let hint =
            if self.node.looks_like_placeholder() { " (a placeholder needs quotes)" } else { "" };
        self.fail(format!("{} must be {expectation}{hint}", quoted(self.key)))
    }

    pub fn position(self) -> String {
        format!("{}:{}", self.file.display(), self.line)
    }

    pub fn is_map(self) -> bool {
        matches!(self.node.value, Value::Map(_))
    }

    pub fn is_null(self) -> bool {
        matches!(self.node.value, Value::Null)
    }

    /// A look at one key of a map, which reports nothing.
    pub fn child(self, key: &str) -> Option<Self> {
        let Value::Map(entries) = &self.node.value else { return None };
        let entry = entries.iter().find(|entry| *entry.key == *key)?;
        Some(Field { key: &entry.key, line: entry.line, node: &entry.node, ..self })
    }

    pub fn text_or_empty(self) -> Option<String> {
        match &self.node.value {
            Value::Text(text) => Some(text.to_string()),
            _ => self.must_be("text"),
        }
    }

    pub fn text(self) -> Option<String> {
        self.text_where("text that is not empty", |text| !text.is_empty())
    }

    pub fn text_where(self, expectation: &str, valid: impl Fn(&str) -> bool) -> Option<String> {
        self.parsed(expectation, |text| valid(text).then(|| text.to_owned()))
    }

    pub fn parsed<T>(self, expectation: &str, parse: impl FnOnce(&str) -> Option<T>) -> Option<T> {
        let parsed = match &self.node.value {
            Value::Text(text) => parse(text),
            _ => None,
        };
        parsed.or_else(|| self.must_be(expectation))
    }

    pub fn name(self) -> Option<String> {
        self.text_where("letters, digits, `_`, `.` and `-`", is_name)
    }

    pub fn flag(self) -> Option<bool> {
        self.parsed("true or false", |text| text.to_ascii_lowercase().parse().ok())
    }

    pub fn duration(self) -> Option<Duration> {
        self.parsed("a duration such as 30s or 15m", |text| crate::time::parse_duration(text).ok())
    }

    /// Relative paths start at the file that holds them.
    pub fn path(self) -> Option<PathBuf> {
        let path = self.file.parent().unwrap_or(self.file).join(self.text()?);
        let path = std::path::absolute(path).ok().or_else(|| self.must_be("a path"))?;
        self.paths.borrow_mut().push(path.clone());
        Some(path)
    }

    pub fn url(self, rule: UrlRule) -> Option<Url> {
        let judged = match &self.node.value {
            Value::Text(text) => rule.judge(text),
            _ => Err(UrlFault::Malformed),
        };
        judged.map_or_else(|fault| self.must_be(fault), Some)
    }

    /// One of these variants of an enum, by its name.
    pub fn choice<T: Copy + Into<&'static str>>(self, variants: &[T]) -> Option<T> {
        self.one_of(&Vec::from_iter(variants.iter().map(|&variant| (variant.into(), variant))))
    }

    pub fn one_of<T: Copy>(self, choices: &[(&'static str, T)]) -> Option<T> {
        let text = self.text()?;
        let names = || choices.iter().map(|(name, _)| *name);
        let chosen = choices.iter().find(|(name, _)| *name == text).map(|(_, value)| *value);
        chosen.or_else(|| {
            self.fail(format!("unknown value {}. {}", quoted(&text), advice(&text, names())))
        })
    }

    /// A list's items. A lone item counts as a list of one, and nothing as an empty list.
    pub fn items(self) -> impl Iterator<Item = Field<'a>> {
        let nodes = match &self.node.value {
            Value::List(nodes) => nodes,
            Value::Null => &[][..],
            _ => std::slice::from_ref(self.node),
        };
        nodes.iter().map(move |node| Field { node, line: node.line, ..self })
    }

    /// For a list that replaces a default, which a key with its items commented out must not empty.
    pub fn stated_items(self) -> impl Iterator<Item = Field<'a>> {
        if self.is_null() {
            self.must_be::<()>("a list: write [] for none, or remove the key for the default");
        }
        self.items()
    }

    /// For producers or consumers.
    pub fn name_pattern(self) -> Option<Pattern> {
        let expectation = "a list of names or patterns, such as [\"payments-*\"]";
        self.text_where(expectation, |text| is_name(&text.replace('*', "x"))).map(Pattern::new)
    }

    pub fn patterns(self) -> Patterns {
        // `a, b` without brackets is one text, which would silently match nothing.
        let is_one_name = |text: &str| {
            !text.is_empty() && !text.contains(|c: char| c == ',' || c.is_whitespace())
        };
        let expectation = "a list of output names or patterns, such as [vpc_id, \"private_*\"]";
        let pattern = |item: Self| {
            let text = item.text_where(expectation, is_one_name)?;
            // So would `debug.*`, `key_?` or `!secret`, and what they meant to keep back would be shared.
            match text.chars().find(|&character| !fits_output_pattern(character)) {
                None => Some(text),
                Some(character) => item.fail(format!(
                    "{} can match no output, because names have no {}: a pattern covers a whole \
                     output, and its only special character is `*`",
                    quoted(&text),
                    quoted(&character.to_string())
                )),
            }
        };
        self.items().filter_map(pattern).collect()
    }

    /// For a map whose keys are output patterns.
    pub fn key_as_pattern(self) -> Option<Pattern> {
        match !self.key.is_empty() && self.key.chars().all(fits_output_pattern) {
            true => Some(Pattern::new(self.key)),
            false => self.fail(format!(
                "{} must be one output name or pattern, such as vpc_id or \"old_*\"",
                quoted(self.key)
            )),
        }
    }

    /// A map whose keys the author chooses.
    pub fn entries(self) -> Vec<Field<'a>> {
        let entries = match &self.node.value {
            Value::Map(entries) => entries,
            Value::Null => return Vec::new(),
            _ => return self.must_be("a map of keys to values").unwrap_or_default(),
        };
        let mut first_lines = HashMap::new();
        let fields = entries.iter().map(|entry| Field {
            key: &entry.key,
            line: entry.line,
            node: &entry.node,
            ..self
        });
        let unique = |field: &Field<'a>| match first_lines.insert(field.key, field.line) {
            Some(line) => {
                field.report(format!(
                    "duplicate key {}: it is also on line {line}",
                    quoted(field.key)
                ));
                false
            }
            None => true,
        };
        fields.filter(unique).collect()
    }

    /// A map with fixed keys. Those that `read` does not ask for are reported as unknown, so it
    /// must ask for all of them before it gives up.
    pub fn record<T>(self, read: impl FnOnce(&mut Record<'a>) -> Option<T>) -> Option<T> {
        let present = self.entries();
        if !matches!(self.node.value, Value::Map(_) | Value::Null) {
            return None;
        }
        let first_path = self.paths.borrow().len();
        let mut record = Record { owner: self, present, known: Vec::new(), first_path };
        let result = read(&mut record);
        for field in record.present.iter().filter(|field| !record.known.contains(&field.key)) {
            let advice = advice(field.key, record.known.iter().copied());
            field.report(format!(
                "unknown key {} in {}. {advice}",
                quoted(field.key),
                quoted(self.key)
            ));
        }
        result
    }
}

/// Output names are identifiers in any script. Text pasted from a page brings typographic quotes,
/// dashes and invisible characters.
fn fits_output_pattern(character: char) -> bool {
    match character {
        '_' | '-' | '*' => true,
        '\0'..='\u{FF}' | '\u{2000}'..='\u{2BFF}' | '\u{FEFF}' => character.is_alphanumeric(),
        _ => true,
    }
}

pub struct Record<'a> {
    owner: Field<'a>,
    present: Vec<Field<'a>>,
    known: Vec<&'static str>,
    /// Where this record's own paths start among the owner's `paths`.
    first_path: usize,
}

pub type Reader<'a, T> = fn(Field<'a>) -> Option<T>;

impl<'a> Record<'a> {
    /// Call this after all keys have been read: only then are the record's paths known.
    pub fn definition(&self) -> Definition {
        Definition::new(self.owner.node, &self.owner.paths.borrow()[self.first_path..])
    }

    pub fn get(&mut self, key: &'static str) -> Option<Field<'a>> {
        self.known.push(key);
        self.present.iter().find(|field| field.key == key).copied()
    }

    /// For a key that is accepted, and that no advice should offer.
    pub fn take(&mut self, key: &str) -> Option<Field<'a>> {
        Some(self.present.remove(self.present.iter().position(|field| field.key == key)?))
    }

    pub fn optional<T>(
        &mut self,
        key: &'static str,
        read: impl FnOnce(Field<'a>) -> Option<T>,
    ) -> Option<T> {
        self.get(key).and_then(read)
    }

    pub fn required<T>(
        &mut self,
        key: &'static str,
        read: impl FnOnce(Field<'a>) -> Option<T>,
    ) -> Option<T> {
        match self.get(key) {
            Some(field) => read(field),
            None => self.owner.fail(format!("{} needs the key `{key}`", quoted(self.owner.key))),
        }
    }

    /// False if it is left out.
    pub fn flag(&mut self, key: &'static str) -> bool {
        self.optional(key, Field::flag).unwrap_or(false)
    }

    pub fn entries(&mut self, key: &'static str) -> Vec<Field<'a>> {
        self.get(key).map(Field::entries).unwrap_or_default()
    }

    pub fn list<T>(
        &mut self,
        key: &'static str,
        read: impl FnMut(Field<'a>) -> Option<T>,
    ) -> Vec<T> {
        self.get(key).into_iter().flat_map(Field::items).filter_map(read).collect()
    }

    /// One of several keys, or none of them.
    pub fn at_most_one<T>(&mut self, variants: &[(&'static str, Reader<'a, T>)]) -> Option<T> {
        let given: Vec<_> =
            variants.iter().filter_map(|(key, read)| Some((self.get(key)?, read))).collect();
        match given[..] {
            [] => None,
            [(field, read)] => read(field),
            [(first, _), (second, _), ..] => {
                second.fail(format!("give `{}` or `{}`, not both", first.key, second.key))
            }
        }
    }

    /// Exactly one of several keys, each with its own reader.
    pub fn variant<T>(
        &mut self,
        variants: &[(&'static str, Reader<'a, T>)],
    ) -> Option<(&'static str, T)> {
        let mut given: Vec<_> =
            variants.iter().filter_map(|(key, read)| Some((*key, read(self.get(key)?)))).collect();
        match (given.pop(), given.is_empty()) {
            (Some((key, value)), true) => Some((key, value?)),
            _ => {
                let keys = listed(variants.iter().map(|(key, _)| *key));
                self.owner.fail(format!("{} needs exactly one of {keys}", quoted(self.owner.key)))
            }
        }
    }
}

/// Users' text for a message, with control and invisible characters made visible.
pub fn quoted(text: &str) -> String {
    format!("`{}`", text.chars().take(100).collect::<String>().escape_debug())
}

fn listed<'a>(names: impl Iterator<Item = &'a str>) -> String {
    names.map(quoted).collect::<Vec<_>>().join(", ")
}

pub fn advice<'a>(wrong: &str, known: impl Iterator<Item = &'a str> + Clone) -> String {
    let wrong: String = wrong.to_lowercase().chars().take(100).collect();
    let distance = |name: &str| strsim::damerau_levenshtein(&wrong, &name.to_lowercase());
    match known.clone().min_by_key(|name| distance(name)) {
        None => "None is defined".to_owned(),
        Some(name) if distance(name) <= (wrong.len() / 3).max(1) => {
            format!("Did you mean {}?", quoted(name))
        }
        Some(_) if known.clone().count() > 40 => "Define it, or remove this line".to_owned(),
        Some(_) => format!("Expected one of {}", listed(known)),
    }
}
