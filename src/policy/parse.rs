//! Merges policy files into one policy, or gives the reasons why they are not one.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::checks::breadth;
use super::mirrors::Mirror;
use super::model::{
    Case, ClaimRule, Console, Consumer, Family, Identity, Issuer, Policy, Producer, References,
};
use super::sources::EventQueue;
use super::syntax::{
    Diagnostic, Field, MAX_NAME_BYTES, Record, Template, advice, first_errors, is_name, quoted,
    yaml,
};
use super::triggers::{Alert, Trigger};
use crate::pattern::{Pattern, Patterns};

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct PolicyFile {
    pub path: PathBuf,
    /// The text, or why it could not be read.
    pub text: Result<String, String>,
}

pub fn parse(folder: &Path, files: &[PolicyFile]) -> Result<Policy, Vec<Diagnostic>> {
    let mut unreadable = Vec::new();
    let mut documents = Vec::new();
    for PolicyFile { path, text } in files {
        match text.as_deref().map_err(|why| (0, why.clone())).and_then(yaml::documents) {
            Ok(nodes) => documents.extend(nodes.into_iter().map(|node| (path, node))),
            Err((line, message)) => {
                unreadable.push(Diagnostic { file: path.clone(), line, message })
            }
        }
    }
    let mut sections = Sections { complete: unreadable.is_empty(), ..Sections::default() };
    let (diagnostics, paths) = (RefCell::new(unreadable), RefCell::default());
    for (file, node) in &documents {
        sections.add(Field {
            key: "policy",
            file,
            line: node.line,
            node,
            diagnostics: &diagnostics,
            paths: &paths,
        });
    }
    let families = sections.producers.keys().filter(|name| Family::is_name(name));
    sections.families = families.map(|name| Template::parse(name)).collect();
    let policy = sections.policy();
    let warnings = sections.warnings(&policy);

    let mut diagnostics = diagnostics.take();
    if diagnostics.is_empty()
        && policy.producers.is_empty()
        && policy.families.is_empty()
        && policy.consumers.is_empty()
    {
        let message =
            "the policy is empty: no .yaml or .yml file here defines a producer or a consumer";
        diagnostics.push(Diagnostic { file: folder.to_owned(), line: 0, message: message.into() });
    }
    if diagnostics.is_empty() {
        Ok(Policy { warnings, ..policy })
    } else {
        Err(first_errors(folder, diagnostics))
    }
}

type Section<'a> = BTreeMap<&'a str, Field<'a>>;

/// Every named entry of every file, so that entries can refer to each other in any order.
#[derive(Default)]
struct Sections<'a> {
    issuers: Section<'a>,
    producers: Section<'a>,
    consumers: Section<'a>,
    operators: Section<'a>,
    events: Section<'a>,
    alerts: Section<'a>,
    tests: Section<'a>,
    console: Section<'a>,
    /// The names in `producers` that have placeholders.
    families: Vec<Template>,
    /// False if a file was unreadable: a name that seems undefined may be in it.
    complete: bool,
}

impl<'a> Sections<'a> {
    fn add(&mut self, document: Field<'a>) {
        document.record(|record| {
            for (key, section) in [
                ("issuers", &mut self.issuers),
                ("producers", &mut self.producers),
                ("consumers", &mut self.consumers),
                ("operators", &mut self.operators),
                ("events", &mut self.events),
                ("alerts", &mut self.alerts),
                ("tests", &mut self.tests),
            ] {
                for entry in record.get(key).map(Field::entries).unwrap_or_default() {
                    define(section, entry, key == "producers" && Family::is_name(entry.key));
                }
            }
            if let Some(entry) = record.get("console") {
                define(&mut self.console, entry, false);
            }
            Some(())
        });
    }

    fn policy(&self) -> Policy {
        let issuers = read_all(&self.issuers, |_, record| Issuer::read(record));
        let mut mirrors = Vec::new();
        let entries =
            read_all(&self.producers, |name, record| self.producer(name, record, &issuers));
        let (families, producers): (BTreeMap<_, _>, _) =
            entries.into_iter().partition(|(name, _)| Family::is_name(name));
        let family = |(name, entry): (String, _)| {
            Family::read(*self.producers.get(&*name)?, Arc::unwrap_or_clone(entry)).map(Arc::new)
        };
        for (field, producer) in producers
            .iter()
            .filter_map(|(name, producer)| Some((self.producers.get(&**name)?, producer)))
        {
            if Template::parse(&producer.source.location()).most_placeholders_in_a_level() > 0 {
                field.report(
                    "the source has a placeholder, so the name needs it too, as in \"{stack}\"",
                );
            }
        }
        let console = read_all(&self.console, |_, record| {
            Console::read(record, |field, name| {
                self.check_reference(field, "issuer", name, &self.issuers)
            })
        });
        let policy = Policy {
            producers,
            families: families.into_iter().filter_map(family).collect(),
            events: read_all(&self.events, |_, record| EventQueue::read(record)),
            alerts: read_all(&self.alerts, |name, record| Alert::read(name, record)),
            consumers: read_all(&self.consumers, |name, record| {
                Some(self.consumer(name, record, &issuers, &mut mirrors))
            }),
            operators: read_all(&self.operators, |_, record| {
                record.optional(breadth::WAIVER, Field::flag);
                Some(self.identities(record, &issuers))
            }),
            tests: read_all(&self.tests, |name, record| self.case(name, record)),
            warnings: Vec::new(),
            issuers,
            console: console.into_values().next().unwrap_or_default(),
        };
        report_overlaps(&mirrors);
        policy
    }

    fn warnings(&self, policy: &Policy) -> Vec<Diagnostic> {
        let consumers = policy.consumers.iter().filter_map(|(name, consumer)| {
            Some(breadth::of_consumer(policy, *self.consumers.get(&**name)?, consumer))
        });
        let operators = policy.operators.iter().filter_map(|(name, identities)| {
            Some(breadth::of_operator(policy, *self.operators.get(&**name)?, identities))
        });
        let producers = policy.producer_entries().filter_map(|producer| {
            breadth::of_producer(*self.producers.get(&*producer.name)?, producer)
        });
        let mut warnings: Vec<_> = consumers.chain(operators).flatten().chain(producers).collect();
        warnings.sort();
        warnings
    }

    fn case(&self, name: &str, record: &mut Record) -> Option<Case> {
        let name_in = |field: Field, what, section| {
            field.text().inspect(|name| self.check_reference(field, what, name, section))
        };
        let known = References {
            issuer: &|field| name_in(field, "issuer", &self.issuers),
            consumer: &|field| name_in(field, "consumer", &self.consumers),
            grant: &|field| self.grant(field),
        };
        Case::read(*self.tests.get(name)?, record, &known)
    }

    fn producer(
        &self,
        name: &str,
        record: &mut Record,
        issuers: &BTreeMap<String, Issuer>,
    ) -> Option<Arc<Producer>> {
        Producer::read(name, record, |record| self.identities(record, issuers)).map(Arc::new)
    }

    fn consumer(
        &self,
        name: &str,
        record: &mut Record<'a>,
        issuers: &BTreeMap<String, Issuer>,
        all_mirrors: &mut Vec<(Field<'a>, Mirror)>,
    ) -> Arc<Consumer> {
        let mirrors = record.list("mirrors", |field| Some((field, Mirror::read(field)?)));
        let reads = record.get("reads").map(Field::entries).unwrap_or_default();
        let reads: Vec<_> = reads.into_iter().map(|grant| self.grant(grant)).collect();
        let triggers = record.list("triggers", |field| {
            Some((field, field.record(|record| Trigger::read(record, &reads))?))
        });
        report_repeated_names(mirrors.iter().map(|(field, mirror)| (*field, &*mirror.name)));
        report_repeated_names(triggers.iter().map(|(field, trigger)| (*field, &*trigger.name)));
        record.optional(breadth::WAIVER, Field::flag);
        all_mirrors.extend(mirrors.iter().cloned());
        Arc::new(Consumer {
            name: name.to_owned(),
            identities: self.identities(record, issuers),
            produces: Patterns(record.list("produces", |field| self.produced(field))),
            reads,
            mirrors: mirrors.into_iter().map(|(_, mirror)| mirror).collect(),
            triggers: triggers.into_iter().map(|(_, trigger)| trigger).collect(),
        })
    }

    fn producer_pattern(&self, field: Field, text: &str) -> Pattern {
        let producer = Pattern::new(text);
        if producer.is_literal() && self.families.iter().all(|name| name.capture(text).is_none()) {
            self.check_reference(field, "producer", text, &self.producers);
        }
        producer
    }

    fn produced(&self, field: Field) -> Option<Pattern> {
        let expectation = "a list of producer names or patterns, such as [\"payments-*\"]";
        let text = field.text_where(expectation, |text| is_name(&text.replace('*', "x")))?;
        Some(self.producer_pattern(field, &text))
    }

    fn grant(&self, field: Field) -> (Pattern, Patterns) {
        let producer = self.producer_pattern(field, field.key);
        if field.key.contains('{') {
            field.report("a grant has no placeholders: use `*`");
        }
        if field.items().count() == 0 {
            field.must_be::<()>("a list of output names or patterns, such as [vpc_id] or [\"*\"]");
        }
        (producer, field.patterns())
    }

    fn identities(&self, record: &mut Record, issuers: &BTreeMap<String, Issuer>) -> Vec<Identity> {
        record.list("identities", |field| {
            field.record(|record| self.identity(field, record, issuers))
        })
    }

    fn identity(
        &self,
        field: Field,
        record: &mut Record,
        issuers: &BTreeMap<String, Issuer>,
    ) -> Option<Identity> {
        let claims = record.get("claims").map(ClaimRule::read_all).unwrap_or_default();
        let issuer = record.required("issuer", |field| {
            field.text().inspect(|name| self.check_reference(field, "issuer", name, &self.issuers))
        })?;
        if claims.iter().all(ClaimRule::admits_anything) {
            field.report(
                "this identity matches every token of its issuer: give it `claims` other than `*`",
            );
        } else if let Some(claim) =
            issuers.get(&issuer).and_then(|issuer| issuer.missing_pin(&claims))
        {
            field.report(format!(
                "anyone can get a token from the issuer {}: pin this identity, or the issuer, to a \
                 literal owner with a claim such as `{claim}`",
                quoted(&issuer)
            ));
        }
        Some(Identity { issuer, claims })
    }

    fn check_reference(&self, field: Field, what: &str, name: &str, defined: &Section) {
        if self.complete && !defined.contains_key(name) {
            field.report(format!(
                "unknown {what} {}. {}",
                quoted(name),
                advice(name, defined.keys().copied())
            ));
        }
    }
}

fn define<'a>(section: &mut Section<'a>, entry: Field<'a>, is_family: bool) {
    if !is_name(entry.key) && !is_family {
        entry.report(format!(
            "invalid name {}: use up to {MAX_NAME_BYTES} letters, digits, `_`, `.` and `-`, starting \
             with a letter or digit",
            quoted(entry.key)
        ));
    }
    if let Some(earlier) = section.insert(entry.key, entry) {
        entry.report(format!(
            "duplicate name {}: it is also defined at {}",
            quoted(entry.key),
            earlier.position()
        ));
    }
}

fn read_all<'a, T>(
    section: &Section<'a>,
    mut read: impl FnMut(&str, &mut Record<'a>) -> Option<T>,
) -> BTreeMap<String, T> {
    let entry = |(&name, field): (&&str, &Field<'a>)| {
        Some((name.to_owned(), field.record(|record| read(name, record))?))
    };
    section.iter().filter_map(entry).collect()
}

fn report_repeated_names<'a>(named: impl Iterator<Item = (Field<'a>, &'a str)>) {
    let mut seen = BTreeMap::new();
    for (field, name) in named {
        if let Some(line) = seen.insert(name, field.line) {
            field.report(format!(
                "duplicate name {} (also on line {line}): give each its own `name`",
                quoted(name)
            ));
        }
    }
}

fn report_overlaps(mirrors: &[(Field, Mirror)]) {
    for (index, (field, mirror)) in mirrors.iter().enumerate() {
        if let Some((earlier, _)) =
            mirrors[..index].iter().find(|(_, earlier)| earlier.overlaps(mirror))
        {
            field.report(format!(
                "this mirror's prefix overlaps the one at {}: whoever may read one could read the other",
                earlier.position()
            ));
        }
    }
}
