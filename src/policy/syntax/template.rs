//! Text with `{placeholders}`, such as a discovered producer's name or its state's key.

use std::collections::{BTreeMap, BTreeSet};

pub type Captures<'a> = BTreeMap<&'a str, &'a str>;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Template {
    parts: Vec<Part>,
    end: String,
}

/// A placeholder, with the text before it.
#[derive(Debug, Clone, PartialEq, Eq)]
struct Part {
    before: String,
    name: String,
    /// Written `{name...}`, and matches any number of levels.
    is_deep: bool,
}

impl Template {
    /// Braces around anything but a placeholder's name are plain text.
    pub fn parse(text: &str) -> Self {
        let mut pieces = text.split('{');
        let mut template =
            Self { parts: Vec::new(), end: pieces.next().unwrap_or_default().to_owned() };
        for piece in pieces {
            let (spelt, after) = piece.split_once('}').unwrap_or_default();
            let name = spelt.strip_suffix("...").unwrap_or(spelt);
            if Self::is_placeholder_name(name) {
                let before = std::mem::replace(&mut template.end, after.to_owned());
                template.parts.push(Part { before, name: name.to_owned(), is_deep: name != spelt });
            } else {
                template.end += &format!("{{{piece}");
            }
        }
        template
    }

    pub fn is_placeholder_name(name: &str) -> bool {
        !name.is_empty() && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
    }

    pub fn has_placeholders(&self) -> bool {
        !self.parts.is_empty()
    }

    pub fn placeholders(&self) -> BTreeSet<&str> {
        self.parts.iter().map(|part| part.name.as_str()).collect()
    }

    pub fn deep_placeholders(&self) -> usize {
        self.parts.iter().filter(|part| part.is_deep).count()
    }

    pub fn literal_length(&self) -> usize {
        self.parts.iter().map(|part| part.before.len()).sum::<usize>() + self.end.len()
    }

    /// The most placeholders between two slashes. Matching takes time that grows with it.
    pub fn most_placeholders_in_a_level(&self) -> usize {
        self.parts.chunk_by(|_, part| !part.before.contains('/')).map(<[_]>::len).max().unwrap_or(0)
    }

    /// The folders that every match starts with.
    pub fn prefix(&self) -> &str {
        let start = self.parts.first().map_or(&self.end, |part| &part.before);
        start.rfind('/').map_or("", |slash| &start[..=slash])
    }

    pub fn fill<'a>(&self, value: impl Fn(&str) -> &'a str) -> String {
        self.parts
            .iter()
            .flat_map(|part| [part.before.as_str(), value(&part.name)])
            .chain([self.end.as_str()])
            .collect()
    }

    /// Leaves the placeholders that have no value as they are written.
    pub fn fill_known<'a>(&self, value: impl Fn(&str) -> Option<&'a str>) -> String {
        let mut text = String::new();
        for Part { before, name, is_deep } in &self.parts {
            match value(name) {
                Some(value) => text.extend([before.as_str(), value]),
                None => {
                    text.extend([before.as_str(), "{", name, if *is_deep { "...}" } else { "}" }])
                }
            }
        }
        text + &self.end
    }

    /// The escaped text, with `*` for each placeholder.
    pub fn wildcard(&self, escape: fn(&str) -> String) -> String {
        let starts = self.parts.iter().map(|part| escape(&part.before) + "*");
        starts.chain([escape(&self.end)]).collect()
    }

    /// Only a deep placeholder matches `/`. None matches a level that starts with a dot: `.terraform`
    /// and `.terragrunt-cache` hold files that look like states.
    pub fn capture<'a>(&'a self, text: &'a str) -> Option<Captures<'a>> {
        let mut captures = Captures::new();
        self.capture_from(&self.parts, text, &mut captures).then_some(captures)
    }

    fn capture_from<'a>(
        &self,
        parts: &'a [Part],
        text: &'a str,
        captures: &mut Captures<'a>,
    ) -> bool {
        let Some((Part { before, name, is_deep }, later)) = parts.split_first() else {
            return text == self.end;
        };
        let Some(text) = text.strip_prefix(before).filter(|text| !text.starts_with(['.', '/']))
        else {
            return false;
        };
        if let Some(known) = captures.get(name.as_str()) {
            return text
                .strip_prefix(known)
                .is_some_and(|rest| self.capture_from(later, rest, captures));
        }
        let stops = if *is_deep { &["/.", "//"][..] } else { &["/"] };
        let longest = stops.iter().filter_map(|stop| text.find(stop)).min().unwrap_or(text.len());
        // Anything longer could be no part of a name.
        for end in 1..=longest.min(super::MAX_NAME_BYTES + 1) {
            let split = text.split_at_checked(end).filter(|(value, _)| !value.ends_with('/'));
            let Some((value, rest)) = split else { continue };
            captures.insert(name, value);
            if self.capture_from(later, rest, captures) {
                return true;
            }
        }
        captures.remove(name.as_str());
        false
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn placeholders_match_one_level_or_any_number() {
        for (template, text, expected) in [
            ("{a}/state", "net/state", Some("net")),
            ("{a}/state", "eu/net/state", None),
            ("{a}/state", "/state", None),
            ("{a}/state", "net/state.backup", None),
            ("{a}/{b}/state", "net/.terraform/state", None),
            ("env:/{b}/{a}.tfstate", "env:/prod/a.b.tfstate", Some("a.b prod")),
            ("{a}/{a}.tfstate", "é/é.tfstate", Some("é")),
            ("{a}/{a}.tfstate", "net/db.tfstate", None),
            ("{ a }/{a}", "{ a }/x", Some("x")),
            ("{a...}/state", "net/state", Some("net")),
            ("{a...}/state", "eu/state/net/state", Some("eu/state/net")),
            ("{b}/{a...}.tfstate", "prod/eu/net.tfstate", Some("eu/net prod")),
            ("{a...}/state", "state", None),
            ("{a...}/state", "eu//state", None),
            ("{a...}/state", "eu/.terraform/net/state", None),
        ] {
            let template = Template::parse(template);
            let captured = template
                .capture(text)
                .map(|captures| captures.into_values().collect::<Vec<_>>().join(" "));
            assert_eq!(captured.as_deref(), expected, "{template:?} on {text}");
        }
    }
}
