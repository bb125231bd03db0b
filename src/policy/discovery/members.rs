//! Where to look for a family's states, and which producer each one becomes.

use std::collections::BTreeSet;
use std::path::Path;

use crate::pattern::Pattern;
use crate::policy::model::{Family, Policy, Principal, Producer};
use crate::policy::sources::{Source, Whereabouts, plain_path};
use crate::policy::syntax::{Captures, Template, is_name};

/// Where to look for members.
#[derive(Debug, PartialEq)]
pub struct Scope<'a> {
    pub prefix: &'a str,
    /// How many levels below the prefix a state can be. `None` for any number.
    pub depth: Option<usize>,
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
            let is_bounded = self.keys.iter().all(|key| key.deep_placeholders() == 0);
            self.keys.iter().filter_map(below).max().filter(|_| is_bounded)
        };
        prefixes
            .iter()
            .filter(is_outermost)
            .map(|prefix| Scope { prefix, depth: depth(prefix) })
            .collect()
    }

    /// The name that the state at `key` would have. It may be no valid one.
    pub fn name_of(&self, key: &str) -> Option<String> {
        Some(self.name_with(&self.capture(key)?))
    }

    /// The name that the state at this place would have.
    pub fn name_at(&self, Whereabouts { place, key }: &Whereabouts) -> Option<String> {
        let key = key.as_deref()?;
        let name = match &self.entry.source {
            // The policy may spell the way to its folder with `..`.
            Source::Local(_) => self.keys.iter().find_map(|template| {
                let (folder, _) = template.prefix().rsplit_once('/')?;
                let below = Path::new(key)
                    .strip_prefix(plain_path(Path::new(&format!("{folder}/"))))
                    .ok()?;
                self.name_of(&format!("{folder}/{}", below.to_str()?))
            }),
            _ if place.strip_suffix(key) == Some(&self.store) => self.name_of(key),
            _ => None,
        };
        name.filter(|name| is_name(name))
    }

    pub fn member(&self, key: &str) -> Option<Producer> {
        let captures = self.capture(key)?;
        let member = self.entry.named(&self.name_with(&captures));
        Some(member.filled(|name| value_of(&captures, name)).at_key(key))
    }

    /// Whether a member of this name could have this pipeline. Only its state's key would tell for sure.
    pub fn may_be_written_by(&self, name: &str, principal: &Principal) -> bool {
        self.may_name(name) && self.entry.named(name).filled(|_| "*").is_written_by(principal)
    }

    /// The same, by the plainest way to read the name.
    pub fn seems_written_by(&self, name: &str, principal: &Principal) -> bool {
        let Some(captures) = self.may_name(name).then(|| self.name.capture(name)).flatten() else {
            return false;
        };
        self.entry.named(name).filled(|name| value_of(&captures, name)).is_written_by(principal)
    }

    fn capture<'a>(&'a self, key: &'a str) -> Option<Captures<'a>> {
        if [".tflock", ".backup"].iter().any(|ending| key.ends_with(ending)) {
            return None;
        }
        self.keys.iter().find_map(|template| template.capture(key))
    }

    fn name_with(&self, captures: &Captures) -> String {
        self.name.fill(|name| value_of(captures, name)).replace('/', ".")
    }
}

/// The default workspace's key has no placeholder for the workspace.
fn value_of<'a>(captures: &Captures<'a>, placeholder: &str) -> &'a str {
    captures.get(placeholder).copied().unwrap_or("default")
}

impl Policy {
    /// Whether a producer of this name would be discovered as an ephemeral one.
    pub fn may_discover_ephemeral(&self, name: &str) -> bool {
        self.families
            .iter()
            .any(|family| family.may_name(name) && family.entry.named(name).ephemeral)
    }
}
