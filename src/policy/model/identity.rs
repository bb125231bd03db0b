//! Matches a verified token's claims against identities.

use serde_json::{Map, Value};

use crate::pattern::{Pattern, Patterns};
use crate::policy::syntax::Field;

const CHOSEN_BY_CALLER: [&str; 2] = ["https://sts.amazonaws.com/", "request_tags"];

pub type Claims = Map<String, Value>;

/// Whether a claim is this text, or a list that has it, as `aud` may be.
pub fn claim_holds(claims: &Claims, name: &str, wanted: &str) -> bool {
    match claims.get(name) {
        Some(Value::Array(values)) => values.iter().any(|value| value == wanted),
        value => value.is_some_and(|value| value == wanted),
    }
}

/// What a verified token says.
#[derive(Debug, Clone)]
pub struct Principal {
    /// The policy's issuers that accept it. Several can share one URL.
    pub issuers: Vec<String>,
    pub claims: Claims,
}

#[derive(Debug, Clone)]
pub struct Identity {
    pub issuer: String,
    pub claims: Vec<ClaimRule>,
}

impl Identity {
    pub fn matches(&self, principal: &Principal) -> bool {
        principal.issuers.contains(&self.issuer)
            && self.claims.iter().all(|rule| rule.matches(&principal.claims))
    }
}

#[derive(Debug, Clone)]
pub struct ClaimRule {
    /// One key for each level of nesting. Dots in a key are literal.
    pub path: Vec<String>,
    pub any_of: Patterns,
}

impl ClaimRule {
    pub(in crate::policy) fn read_all(claims: Field) -> Vec<Self> {
        let mut rules = Vec::new();
        Self::read_level(claims, &[], &mut rules);
        rules
    }

    fn read_level(level: Field, parents: &[String], rules: &mut Vec<Self>) {
        for field in level.entries() {
            let path = [parents, &[field.key.to_owned()]].concat();
            if path == CHOSEN_BY_CALLER {
                field.report("whoever asks STS for a token chooses its `request_tags`: name the role with `sub`");
            } else if field.is_map()
                && !field.entries().is_empty()
                && !field.node.looks_like_placeholder()
            {
                Self::read_level(field, &path, rules);
            } else if field.is_map() || field.items().count() == 0 {
                field.must_be::<()>("a value, a list of values, or a map of nested claims");
            } else {
                rules.push(Self {
                    path,
                    any_of: field.items().filter_map(Field::text_or_empty).collect(),
                });
            }
        }
    }

    pub fn name(&self) -> String {
        self.path.join(" > ")
    }

    pub fn value_in<'a>(&self, claims: &'a Claims) -> Option<&'a Value> {
        let (first, rest) = self.path.split_first()?;
        rest.iter().try_fold(claims.get(first)?, |value, key| value.get(key))
    }

    pub fn matches(&self, claims: &Claims) -> bool {
        let scalar_matches = |value: &Value| match value {
            Value::String(text) => self.any_of.matches(text),
            Value::Bool(_) | Value::Number(_) => self.any_of.matches(&value.to_string()),
            _ => false,
        };
        match self.value_in(claims) {
            Some(Value::Array(elements)) => elements.iter().any(scalar_matches),
            value => value.is_some_and(scalar_matches),
        }
    }

    pub(in crate::policy) fn is_among(&self, claims: &[&str]) -> bool {
        claims.iter().any(|claim| self.path == [*claim])
    }

    pub(in crate::policy) fn admits_anything(&self) -> bool {
        self.any_of.iter().any(Pattern::matches_everything)
    }
}
