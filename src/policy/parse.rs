//! Merges policy files into one policy, or gives the reasons why they are not one.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use super::checks::{self, breadth, overlaps};
use super::entries::{CONSOLE, Documents, PolicyFile, Written};
use super::mirrors::Mirror;
use super::model::{
    Case, ClaimRule, Console, Consumer, Family, Identity, Issuer, OperatorEntry, Placeholders,
    Policy, Producer, References,
};
use super::sources::EventQueue;
use super::syntax::{
    Diagnostic, FOR_EACH, Field, Instance, MAX_NAME_BYTES, Record, Remit, Template, advice,
    first_errors, is_name, once_for_each_line, quoted,
};
use super::triggers::{Alert, Trigger};
use crate::pattern::{Pattern, Patterns};

/// Each is listed by itself, and compared with every other.
const MAX_FAMILIES: usize = 2000;
/// Advice compares a name with every defined one, which is too slow for each instance of a template.
const ERRORS_WITH_ADVICE: usize = 100;

pub fn parse(folder: &Path, files: &[PolicyFile]) -> Result<Policy, Vec<Diagnostic>> {
    let documents = Documents::read(files);
    let is_readable = documents.diagnostics.borrow().is_empty();
    let entries = documents.entries();
    let sections = Sections::of(&entries, is_readable);
    let policy = sections.policy();
    let warnings = sections.warnings(&policy);

    let mut diagnostics = documents.diagnostics.take();
    if diagnostics.is_empty()
        && policy.producers.is_empty()
        && policy.families.is_empty()
        && policy.consumers.is_empty()
    {
        let message =
            "the policy is empty: no .yaml or .yml file here defines a producer or a consumer";
        diagnostics.push(Diagnostic::new(folder, 0, message.into()));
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
    /// False if a file or a `for_each` was unreadable: a name that seems undefined may be in it.
    complete: bool,
    alarms: RefCell<Vec<Diagnostic>>,
}

impl<'a> Sections<'a> {
    fn of(entries: &'a [Written], is_readable: bool) -> Self {
        let complete = is_readable && entries.iter().all(Written::is_complete);
        let mut sections = Self { complete, ..Self::default() };
        for (written, entry) in
            entries.iter().flat_map(|one| one.fields().map(move |field| (one, field)))
        {
            let is_family = written.section == "producers" && Family::is_name(entry.key);
            if is_family && sections.families.len() == MAX_FAMILIES {
                entry
                    .report("over 2,000 entries discover states: have one entry find more of them");
                continue;
            }
            sections.families.extend(is_family.then(|| Template::parse(entry.key)));
            let section = match written.section {
                "issuers" => &mut sections.issuers,
                "producers" => &mut sections.producers,
                "consumers" => &mut sections.consumers,
                "operators" => &mut sections.operators,
                "events" => &mut sections.events,
                "alerts" => &mut sections.alerts,
                CONSOLE => &mut sections.console,
                _ => &mut sections.tests,
            };
            define(section, entry, is_family);
        }
        sections
    }

    fn policy(&self) -> Policy {
        let issuers = read_all(&self.issuers, |_, record| Issuer::read(record));
        let mut mirrors = Vec::new();
        let entries = read_all(&self.producers, |entry, record| {
            record.optional(breadth::WAIVER, Field::flag);
            Producer::read(entry, record, &|field| self.identities(field, &issuers)).map(Arc::new)
        });
        let (families, producers): (BTreeMap<_, _>, _) =
            entries.into_iter().partition(|(name, _)| Family::is_name(name));
        let family = |(name, entry): (String, _)| {
            Family::read(*self.producers.get(&*name)?, Arc::unwrap_or_clone(entry)).map(Arc::new)
        };
        for (field, producer) in producers
            .iter()
            .filter_map(|(name, producer)| Some((self.producers.get(&**name)?, producer)))
        {
            if Template::parse(&producer.source.location()).has_placeholders() {
                field.report(
                    "the source has a placeholder, so the name needs it too, as in \"{stack}\"",
                );
            }
        }
        let console = self.console.get(CONSOLE).and_then(|entry| {
            entry.record(|record| Console::read(record, |field| self.issuer_name(field)))
        });
        let policy = Policy {
            producers,
            families: families.into_iter().filter_map(family).collect(),
            events: read_all(&self.events, |_, record| EventQueue::read(record)),
            alerts: read_all(&self.alerts, |entry, record| Alert::read(entry.key, record)),
            consumers: read_all(&self.consumers, |entry, record| {
                Some(self.consumer(entry, record, &issuers, &mut mirrors))
            }),
            operators: read_all(&self.operators, |_, record| {
                record.optional(breadth::WAIVER, Field::flag);
                let identities =
                    record.get("identities").map(|field| self.identities(field, &issuers));
                Some(OperatorEntry {
                    identities: identities.unwrap_or_default(),
                    remit: Remit::read(record),
                })
            }),
            tests: read_all(&self.tests, |entry, record| self.case(entry, record)),
            warnings: Vec::new(),
            alarms: once_for_each_line(self.alarms.take()),
            issuers,
            console: console.unwrap_or_default(),
        };
        checks::mirrors::report_overlaps(&mirrors);
        checks::mirrors::report_states(&policy, &mirrors);
        policy
    }

    fn warnings(&self, policy: &Policy) -> Vec<Diagnostic> {
        let consumers = policy.consumers.iter().filter_map(|(name, consumer)| {
            Some(breadth::of_consumer(policy, *self.consumers.get(&**name)?, consumer))
        });
        let operators = policy.operators.iter().filter_map(|(name, entry)| {
            Some(breadth::of_operator(policy, *self.operators.get(&**name)?, &entry.identities))
        });
        let producers = self.producers.values().map(|entry| breadth::of_producer(*entry));
        let warnings = consumers.chain(operators).chain(producers).flatten();
        let triggers =
            self.consumers.values().flat_map(|entry| checks::triggers::of_consumer(*entry));
        let others = warnings.chain(triggers).chain(self.overlap_warnings(policy));
        policy.alarms.iter().cloned().chain(once_for_each_line(others.collect())).collect()
    }

    fn overlap_warnings(&self, policy: &Policy) -> Vec<Diagnostic> {
        let (entries, families): (Vec<_>, Vec<_>) = (policy.families.iter())
            .filter_map(|family| Some((*self.producers.get(&*family.entry.name)?, family.as_ref())))
            .filter(|(entry, _)| !breadth::is_waived(*entry))
            .unzip();
        let warn = |(later, earlier, what): (usize, usize, String)| {
            let (entry, other) = (entries[later], entries[earlier]);
            entry.remark(format!(
                "the producer {} overlaps {} at {}. It {what}, or say `{}: true`",
                quoted(entry.key),
                quoted(other.key),
                other.position(),
                breadth::WAIVER
            ))
        };
        overlaps::among(&families).into_iter().map(warn).collect()
    }

    fn case(&self, entry: Field, record: &mut Record) -> Option<Case> {
        let known = References {
            issuer: &|field| self.issuer_name(field),
            consumer: &|field| self.reference(field, "consumer", &self.consumers),
            grant: &|field| self.grant(field),
        };
        Case::read(entry, record, &known)
    }

    fn consumer(
        &self,
        entry: Field,
        record: &mut Record<'a>,
        issuers: &BTreeMap<String, Issuer>,
        all_mirrors: &mut Vec<(Field<'a>, Mirror)>,
    ) -> Arc<Consumer> {
        let mirrors = record.list("mirrors", |field| Some((field, Mirror::read(field)?)));
        let reads = record.entries("reads");
        let reads: Vec<_> = reads.into_iter().map(|grant| self.grant(grant)).collect();
        let triggers = record.list("triggers", |field| {
            Some((field, field.record(|record| Trigger::read(record, &reads))?))
        });
        let previews = record.flag("previews");
        for (field, _) in triggers.iter().filter(|(_, trigger)| trigger.previews && !previews) {
            field.report("a trigger with `previews` needs `previews: true` in its consumer too");
        }
        report_repeated_names(mirrors.iter().map(|(field, mirror)| (*field, &*mirror.name)));
        report_repeated_names(triggers.iter().map(|(field, trigger)| (*field, &*trigger.name)));
        record.optional(breadth::WAIVER, Field::flag);
        all_mirrors.extend(mirrors.iter().cloned());
        Arc::new(Consumer {
            name: entry.key.to_owned(),
            declaration: entry.declaration(),
            identities: (record.get("identities").map(|field| self.identities(field, issuers)))
                .unwrap_or_default(),
            produces: Patterns(record.list("produces", |field| self.produced(field))),
            apply_within: record.optional("apply_within", |field| match entry.child("produces") {
                Some(_) => field.duration(),
                None => field.fail("`apply_within` needs `produces`: only the consumer's own state tells what it has applied"),
            }),
            placeholders: record.get("placeholders").map(|field| Placeholders::read(field, &reads)).unwrap_or_default(),
            previews,
            reads,
            mirrors: mirrors.into_iter().map(|(_, mirror)| mirror).collect(),
            triggers: triggers.into_iter().map(|(_, trigger)| trigger).collect(),
        })
    }

    fn producer_pattern(&self, field: Field, text: &str) -> Pattern {
        let producer = Pattern::new(text);
        if producer.is_literal()
            && !self.producers.contains_key(text)
            && self.families.iter().all(|name| name.capture(text).is_none())
        {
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

    fn identities(&self, list: Field, issuers: &BTreeMap<String, Issuer>) -> Vec<Identity> {
        let read = |field: Field| field.record(|record| self.identity(field, record, issuers));
        list.items().filter_map(read).collect()
    }

    fn identity(
        &self,
        field: Field,
        record: &mut Record,
        issuers: &BTreeMap<String, Issuer>,
    ) -> Option<Identity> {
        let claims = record.get("claims").map(ClaimRule::read_all).unwrap_or_default();
        let issuer = record.required("issuer", |field| self.issuer_name(field))?;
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
        } else if let Some(claim) =
            issuers.get(&issuer).and_then(|issuer| issuer.advised_pin(&claims))
        {
            self.alarms.borrow_mut().push(field.remark(format!(
                "ANYONE can get a token that matches this identity, because all of a platform's customers share the \
                 issuer {}: pin the identity, or the issuer, to a literal owner with a claim such as `{claim}`",
                quoted(&issuer)
            )));
        }
        Some(Identity { issuer, claims })
    }

    fn issuer_name(&self, field: Field) -> Option<String> {
        self.reference(field, "issuer", &self.issuers)
    }

    fn reference(&self, field: Field, what: &str, defined: &Section) -> Option<String> {
        field.text().inspect(|name| self.check_reference(field, what, name, defined))
    }

    fn check_reference(&self, field: Field, what: &str, name: &str, defined: &Section) {
        if self.complete && !defined.contains_key(name) {
            let advice = match field.diagnostics.borrow().len() {
                ..ERRORS_WITH_ADVICE => advice(name, defined.keys().copied()),
                _ => "Define it, or remove this line".into(),
            };
            field.report(format!("unknown {what} {}. {advice}", quoted(name)));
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
        let why = match earlier.position() {
            position
                if position == entry.position()
                    && entry.instance.is_some_and(Instance::is_expanded) =>
            {
                "`for_each` makes it twice. Put each placeholder that varies in the name".into()
            }
            position => format!("it is also defined at {position}"),
        };
        entry.report(format!("duplicate name {}: {why}", quoted(entry.key)));
    }
}

fn read_all<'a, T>(
    section: &Section<'a>,
    mut read: impl FnMut(Field<'a>, &mut Record<'a>) -> Option<T>,
) -> BTreeMap<String, T> {
    let entry = |(&name, field): (&&str, &Field<'a>)| {
        let read = |record: &mut Record<'a>| {
            // It is gone by now, but a misspelling of it should get advice.
            record.get(FOR_EACH);
            read(*field, record)
        };
        Some((name.to_owned(), field.record(read)?))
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
