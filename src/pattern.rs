//! Patterns in policies: they match the whole text, case counts, and `*` is any run of characters.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

/// In two patterns together. The work grows exponentially with it.
const MAX_STARS_TO_INTERSECT: usize = 6;
const MAX_BYTES_TO_INTERSECT: usize = 256;

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Pattern(String);

impl Pattern {
    pub fn new(text: impl Into<String>) -> Self {
        Self(text.into())
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// What every match starts with.
    pub fn start(&self) -> &str {
        self.0.split('*').next().unwrap_or_default()
    }

    pub fn is_literal(&self) -> bool {
        !self.0.contains('*')
    }

    pub fn matches_everything(&self) -> bool {
        !self.0.is_empty() && self.0.bytes().all(|byte| byte == b'*')
    }

    pub fn matches(&self, text: &str) -> bool {
        let mut parts = self.0.split('*');
        let Some(mut rest) = parts.next().and_then(|first| text.strip_prefix(first)) else {
            return false;
        };
        let Some(last) = parts.next_back() else {
            return rest.is_empty();
        };
        for part in parts {
            match rest.split_once(part) {
                Some((_, after)) => rest = after,
                None => return false,
            }
        }
        rest.ends_with(last)
    }

    /// Whether it matches every text that `other` does.
    pub fn covers(&self, other: &Self) -> bool {
        // Only a star matches the other's stars.
        self.matches(&other.0)
    }

    /// Whether some text matches both.
    pub fn overlaps(&self, other: &Self) -> bool {
        match (self.ends(), other.ends()) {
            (Some((start, end)), Some((other_start, other_end))) => {
                (start.starts_with(other_start) || other_start.starts_with(start))
                    && (end.ends_with(other_end) || other_end.ends_with(end))
            }
            _ => self.covers(other) || other.covers(self),
        }
    }

    /// `other` if this pattern covers it, and else this one.
    pub fn narrower(&self, other: &Self) -> Self {
        if self.covers(other) { other } else { self }.clone()
    }

    /// Patterns that between them match what both match: for `a-*` and `*-b`, `a-b` and `a-*-b`. With
    /// very many stars there would be too many, and then it is a pattern that matches more.
    pub fn common(&self, other: &Self) -> Vec<Self> {
        if !self.overlaps(other) {
            return Vec::new();
        }
        let stars = self.0.matches('*').count() + other.0.matches('*').count();
        let is_too_large =
            stars > MAX_STARS_TO_INTERSECT || self.0.len() + other.0.len() > MAX_BYTES_TO_INTERSECT;
        if self.covers(other) || other.covers(self) || is_too_large {
            return vec![self.narrower(other)];
        }
        let mut all = Vec::from_iter(intersect(&self.0, &other.0).into_iter().map(Self));
        all.sort_by_key(|one| one.0.len());
        let is_covered = |index: usize| all[..index].iter().any(|wider| wider.covers(&all[index]));
        (0..all.len()).filter(|index| !is_covered(*index)).map(|index| all[index].clone()).collect()
    }

    /// What comes before the first star, and after the last.
    fn ends(&self) -> Option<(&str, &str)> {
        Some((self.0.split_once('*')?.0, self.0.rsplit_once('*')?.1))
    }
}

fn intersect(one: &str, other: &str) -> BTreeSet<String> {
    fn split(text: &str) -> (Option<char>, &str) {
        let mut characters = text.chars();
        (characters.next(), characters.as_str())
    }
    let after = |first: char, rests: BTreeSet<String>| {
        let longer = |rest: String| {
            if first == '*' && rest.starts_with('*') { rest } else { format!("{first}{rest}") }
        };
        BTreeSet::from_iter(rests.into_iter().map(longer))
    };
    match (split(one), split(other)) {
        ((None, _), (None, _)) => [String::new()].into(),
        ((Some('*'), rest), (Some('*'), other_rest)) => {
            after('*', &intersect(rest, other) | &intersect(one, other_rest))
        }
        ((Some('*'), rest), (None, _)) => intersect(rest, other),
        // The star ends here, or takes the other's next character too.
        ((Some('*'), rest), (Some(next), other_rest)) => {
            &intersect(rest, other) | &after(next, intersect(one, other_rest))
        }
        (_, (Some('*'), _)) => intersect(other, one),
        ((Some(next), rest), (Some(other_next), other_rest)) if next == other_next => {
            after(next, intersect(rest, other_rest))
        }
        _ => BTreeSet::new(),
    }
}

impl std::fmt::Display for Pattern {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.write_str(&self.0)
    }
}

/// Matches when any of its patterns does.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Patterns(pub Vec<Pattern>);

impl Patterns {
    pub fn matches(&self, text: &str) -> bool {
        self.0.iter().any(|pattern| pattern.matches(text))
    }

    pub fn covers(&self, other: &Pattern) -> bool {
        self.0.iter().any(|pattern| pattern.covers(other))
    }

    pub fn iter(&self) -> impl Iterator<Item = &Pattern> {
        self.0.iter()
    }
}

impl<S: Into<String>> FromIterator<S> for Patterns {
    fn from_iter<I: IntoIterator<Item = S>>(texts: I) -> Self {
        Self(texts.into_iter().map(Pattern::new).collect())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn by_definition(pattern: &[u8], text: &[u8]) -> bool {
        match pattern {
            [] => text.is_empty(),
            [b'*', rest @ ..] => (0..=text.len()).any(|skip| by_definition(rest, &text[skip..])),
            [byte, rest @ ..] => text.first() == Some(byte) && by_definition(rest, &text[1..]),
        }
    }

    fn words(letters: [&str; 3], longest: usize) -> Vec<String> {
        let shorter = if longest == 0 { Vec::new() } else { words(letters, longest - 1) };
        let longer =
            shorter.iter().flat_map(|word| letters.map(|letter| format!("{word}{letter}")));
        longer.chain([String::new()]).collect()
    }

    #[test]
    fn covering_and_overlapping_agree_with_matching() {
        let texts = words(["a", "b", "c"], 4);
        let patterns: Vec<_> = words(["a", "b", "*"], 3).into_iter().map(Pattern::new).collect();
        for one in &patterns {
            for other in &patterns {
                let mut matched = texts.iter().filter(|text| other.matches(text));
                let covers = matched.clone().all(|text| one.matches(text));
                let expected = (covers, matched.any(|text| one.matches(text)));
                assert_eq!((one.covers(other), one.overlaps(other)), expected, "{one} and {other}");
                let common = Patterns(one.common(other));
                let is_common = |text: &String| one.matches(text) && other.matches(text);
                assert!(
                    texts.iter().all(|text| common.matches(text) == is_common(text)),
                    "{one} and {other}"
                );
            }
        }
    }

    #[test]
    fn matching_agrees_with_the_definition() {
        let mut random = fastrand::Rng::with_seed(2);
        let mut word = |letters: &str| -> String {
            (0..random.usize(..7))
                .filter_map(|_| random.choice(letters.as_bytes()))
                .map(|&byte| byte as char)
                .collect()
        };
        for _ in 0..20_000 {
            let (pattern, text) = (word("ab*?"), word("abA?"));
            let expected = by_definition(pattern.as_bytes(), text.as_bytes());
            assert_eq!(Pattern::new(&pattern).matches(&text), expected, "{pattern} on {text}");
        }
    }
}
