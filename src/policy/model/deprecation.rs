//! Outputs that are on their way out, by the policy's word or by the state's.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Grant, Policy, Producer};
use crate::guard::Findings;
use crate::pattern::Pattern;
use crate::policy::syntax::Field;
use crate::release::Head;

/// Stands in for a state's message that the guard kept back.
const PLAIN_NOTICE: &str = "This output is deprecated.";

/// Messages by output pattern, in the order of the file.
#[derive(Debug, Clone, Default)]
pub struct Deprecated(Vec<(Pattern, String)>);

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Deprecation {
    pub output: String,
    pub message: String,
    /// Consumers whose grants name it.
    pub granted_by_name: Vec<String>,
    /// Consumers that have it through a pattern alone.
    pub granted_by_pattern: Vec<String>,
}

impl Deprecated {
    pub(in crate::policy) fn read(field: Field) -> Option<Self> {
        let entry = |entry: Field| {
            let message = entry
                .text_where("a message, such as \"Use vpc_ids\"", |text| !text.trim().is_empty());
            Some((entry.key_as_pattern()?, message?.trim().to_owned()))
        };
        Some(Self(field.entries().into_iter().filter_map(entry).collect()))
    }

    /// The patterns that are not plain names, in the order in which they are tried.
    pub(super) fn wildcards(&self) -> Vec<&str> {
        let patterns = self.0.iter().map(|(pattern, _)| pattern);
        patterns.filter(|pattern| !pattern.is_literal()).map(Pattern::as_str).collect()
    }
}

impl Producer {
    /// The messages for those of `outputs` that are deprecated. The policy's come before the state's,
    /// and a name before a pattern.
    pub fn deprecated_among<'a>(
        &'a self,
        outputs: impl IntoIterator<Item = &'a str>,
        findings: &'a Findings,
    ) -> BTreeMap<&'a str, &'a str> {
        let message = |output| {
            let entries = self.deprecated.0.iter().filter(|(pattern, _)| pattern.matches(output));
            match entries.min_by_key(|(pattern, _)| !pattern.is_literal()) {
                Some((_, message)) => Some(message.as_str()),
                None => Some(findings.notice(output)?.unwrap_or(PLAIN_NOTICE)),
            }
        };
        outputs.into_iter().filter_map(|output| Some((output, message(output)?))).collect()
    }
}

impl Policy {
    /// A producer's deprecated outputs, and who is granted them. It includes those that the policy
    /// names and the release lacks, since their grants may linger.
    pub fn deprecations(&self, producer: &Producer, head: &Head) -> Vec<Deprecation> {
        let view = head.outputs().map(|outputs| Grant::everything().view(producer, outputs));
        let named = producer.deprecated.0.iter().filter(|(pattern, _)| pattern.is_literal());
        let outputs: BTreeSet<_> = (named.map(|(pattern, _)| pattern.as_str()))
            .chain(view.unwrap_or_default().names())
            .collect();
        let deprecation = |(output, message): (&str, &str)| {
            let (mut granted_by_name, mut granted_by_pattern) = (Vec::new(), Vec::new());
            for (name, consumer) in &self.consumers {
                match Grant::of([consumer.as_ref()], &producer.name) {
                    Some(grant) if grant.names_literally(output) => {
                        granted_by_name.push(name.clone())
                    }
                    Some(grant) if grant.covers(output) => granted_by_pattern.push(name.clone()),
                    _ => {}
                }
            }
            let (output, message) = (output.to_owned(), message.to_owned());
            Deprecation { output, message, granted_by_name, granted_by_pattern }
        };
        let deprecated = producer.deprecated_among(outputs, &head.record.findings);
        deprecated.into_iter().map(deprecation).collect()
    }
}
