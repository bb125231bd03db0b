//! Text with `{placeholders}`, such as a discovered producer's name or its state's key.

use std::collections::{BTreeMap, BTreeSet};

pub type Captures<'a> = BTreeMap<&'a str, &'a str>;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Template {
    /// The text before each placeholder, and its name.
    parts: Vec<(String, String)>,
    end: String,
}

impl Template {
    /// Braces around anything but letters, digits and `_` are plain text.
    pub fn parse(text: &str) -> Self {
        let is_name = |name: &str| {
            !name.is_empty()
                && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
        };
        let mut pieces = text.split('{');
        let mut template =
            Self { parts: Vec::new(), end: pieces.next().unwrap_or_default().to_owned() };
        for piece in pieces {
            match piece.split_once('}').filter(|(name, _)| is_name(name)) {
                Some((name, after)) => {
                    let before = std::mem::replace(&mut template.end, after.to_owned());
                    template.parts.push((before, name.to_owned()));
                }
                None => template.end += &format!("{{{piece}"),
            }
        }
        template
    }

    pub fn placeholders(&self) -> BTreeSet<&str> {
        self.parts.iter().map(|(_, name)| name.as_str()).collect()
    }

    /// The most placeholders between two slashes. Matching takes time that grows with it.
    pub fn most_placeholders_in_a_level(&self) -> usize {
        self.parts
            .chunk_by(|_, (before, _)| !before.contains('/'))
            .map(<[_]>::len)
            .max()
            .unwrap_or(0)
    }

    /// The folders that every match starts with.
    pub fn prefix(&self) -> &str {
        let start = self.parts.first().map_or(&self.end, |(before, _)| before);
        start.rfind('/').map_or("", |slash| &start[..=slash])
    }

    pub fn fill<'a>(&self, value: impl Fn(&str) -> &'a str) -> String {
        self.parts
            .iter()
            .flat_map(|(before, name)| [before.as_str(), value(name)])
            .chain([self.end.as_str()])
            .collect()
    }

    /// The escaped text, with `*` for each placeholder.
    pub fn wildcard(&self, escape: fn(&str) -> String) -> String {
        let starts = self.parts.iter().map(|(before, _)| escape(before) + "*");
        starts.chain([escape(&self.end)]).collect()
    }

    /// A placeholder matches no `/`, and nothing that starts with a dot: `.terraform` and
    /// `.terragrunt-cache` hold files that look like states.
    pub fn capture<'a>(&'a self, text: &'a str) -> Option<Captures<'a>> {
        let mut captures = Captures::new();
        self.capture_from(&self.parts, text, &mut captures).then_some(captures)
    }

    fn capture_from<'a>(
        &self,
        parts: &'a [(String, String)],
        text: &'a str,
        captures: &mut Captures<'a>,
    ) -> bool {
        let Some(((before, name), later)) = parts.split_first() else { return text == self.end };
        let Some(text) = text.strip_prefix(before).filter(|text| !text.starts_with('.')) else {
            return false;
        };
        if let Some(known) = captures.get(name.as_str()) {
            return text
                .strip_prefix(known)
                .is_some_and(|rest| self.capture_from(later, rest, captures));
        }
        let level = text.split('/').next().unwrap_or_default();
        // Anything longer could be no part of a name.
        for end in 1..=level.len().min(super::MAX_NAME_BYTES + 1) {
            let Some((value, rest)) = text.split_at_checked(end) else { continue };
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
    fn placeholders_match_within_one_level() {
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
        ] {
            let template = Template::parse(template);
            let captured = template
                .capture(text)
                .map(|captures| captures.into_values().collect::<Vec<_>>().join(" "));
            assert_eq!(captured.as_deref(), expected, "{template:?} on {text}");
        }
    }
}
