//! Where to look for a family's states, and which producer each one becomes.

use std::collections::BTreeSet;

use crate::pattern::Pattern;
use crate::policy::model::{Family, Producer};
use crate::policy::syntax::{Template, is_name};

/// Where to look for members.
#[derive(Debug, PartialEq)]
pub struct Scope<'a> {
    pub prefix: &'a str,
    /// How many levels below the prefix a state can be.
    pub depth: usize,
}

impl Family {
    pub fn may_name(&self, producer: &str) -> bool {
        is_name(producer) && Pattern::new(self.name.fill(|_| "*")).matches(producer)
    }

    /// Between them, these match the key of every member.
    pub fn key_wildcards(&self, escape: fn(&str) -> String) -> Vec<String> {
        self.keys.iter().map(|key| key.wildcard(escape)).collect()
    }

    pub fn scopes(&self) -> Vec<Scope<'_>> {
        let prefixes: BTreeSet<_> = self.keys.iter().map(Template::prefix).collect();
        let is_outermost = |prefix: &&&str| {
            !prefixes.iter().any(|other| other != *prefix && prefix.starts_with(other))
        };
        let depth = |prefix: &str| {
            let below =
                |key: &Template| Some(key.fill(|_| "x").strip_prefix(prefix)?.split('/').count());
            self.keys.iter().filter_map(below).max().unwrap_or(1)
        };
        prefixes
            .iter()
            .filter(is_outermost)
            .map(|prefix| Scope { prefix, depth: depth(prefix) })
            .collect()
    }

    /// The name that the state at `key` would have. It may be no valid one.
    pub fn name_of(&self, key: &str) -> Option<String> {
        if [".tflock", ".backup"].iter().any(|ending| key.ends_with(ending)) {
            return None;
        }
        let captures = self.keys.iter().find_map(|template| template.capture(key))?;
        Some(self.name.fill(|placeholder| captures.get(placeholder).copied().unwrap_or("default")))
    }

    pub fn member(&self, key: &str) -> Option<Producer> {
        Some(self.entry.member(self.name_of(key)?, key))
    }
}
