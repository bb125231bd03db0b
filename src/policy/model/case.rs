//! A test case that a policy carries: what some claims can read, and what they cannot.

use serde_json::{Value, json};

use super::Claims;
use crate::pattern::{Pattern, Patterns};
use crate::policy::syntax::{Field, Record};

/// Output patterns by producer pattern.
pub type OutputPatterns = Vec<(Pattern, Patterns)>;

#[derive(Debug)]
pub struct Case {
    pub position: String,
    pub subject: Subject,
    pub can_read: OutputPatterns,
    pub cannot_read: OutputPatterns,
    pub operator: Option<bool>,
    pub refused: bool,
}

#[derive(Debug)]
pub enum Subject {
    Token { issuer: String, claims: Claims },
    Consumer(String),
}

/// Reads the names that a case takes from the rest of the policy, and reports unknown ones.
pub struct References<'r> {
    pub issuer: &'r dyn Fn(Field) -> Option<String>,
    pub consumer: &'r dyn Fn(Field) -> Option<String>,
    pub grant: &'r dyn Fn(Field) -> (Pattern, Patterns),
}

impl Case {
    pub(in crate::policy) fn read(
        field: Field,
        record: &mut Record,
        known: &References,
    ) -> Option<Self> {
        let (can_read, cannot_read) = (record.entries("can_read"), record.entries("cannot_read"));
        for entry in can_read.iter().filter(|entry| entry.key.contains('*')) {
            entry
                .report("`can_read` takes producers' names: a pattern would pass with no producer");
        }
        let operator = record.optional("operator", Field::flag);
        let refused = record.flag("refused");
        if can_read.is_empty() && cannot_read.is_empty() && operator.is_none() && !refused {
            field.report(
                "this test expects nothing: add `can_read`, `cannot_read`, `operator` or `refused`",
            );
        }
        let subject = match (record.get("issuer"), record.get("claims"), record.get("consumer")) {
            (Some(issuer), Some(claims), None) => (known.issuer)(issuer)
                .map(|issuer| Subject::Token { issuer, claims: read_claims(claims) }),
            (None, None, Some(_)) if operator.is_some() || refused => {
                field.fail("`operator` and `refused` are about a token: give `issuer` and `claims`")
            }
            (None, None, Some(consumer)) => (known.consumer)(consumer).map(Subject::Consumer),
            _ => field.fail("a test needs either `issuer` and `claims`, or `consumer`"),
        };
        Some(Self {
            position: field.position(),
            can_read: can_read.into_iter().map(known.grant).collect(),
            cannot_read: cannot_read.into_iter().map(known.grant).collect(),
            subject: subject?,
            operator,
            refused,
        })
    }
}

fn read_claims(level: Field) -> Claims {
    let value = |field: Field| match field.is_map() {
        true => Value::Object(read_claims(field)),
        false => match field.items().filter_map(Field::text_or_empty).collect::<Vec<_>>() {
            texts if texts.len() == 1 => json!(texts.first()),
            texts => json!(texts),
        },
    };
    level.entries().into_iter().map(|field| (field.key.to_owned(), value(field))).collect()
}
