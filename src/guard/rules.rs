//! Applies the table in `rules.txt`.

use std::sync::{LazyLock, OnceLock};

use aho_corasick::AhoCorasick;
use regex::bytes::{Regex, RegexBuilder};

use super::decode;
use super::keys::Role;
use super::own::{
    Verdict, could_be_a_password, is_chosen, is_drawn, is_placeholder, is_random, judge,
};
use super::own_names::role_of;

const BASE62: &[u8; 62] = b"0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz";
/// In one text, for one rule. One would do to withhold it, and the others are traced.
const MAX_MATCHES: usize = 1000;

struct Rule {
    name: &'static str,
    test: &'static str,
    source: &'static str,
    /// Compiled when it is first needed, which for most is never.
    pattern: OnceLock<Option<Regex>>,
}

struct Table {
    rules: Vec<Rule>,
    signs: Option<AhoCorasick>,
    /// For each sign, the position of its rule.
    owners: Vec<usize>,
}

static TABLE: LazyLock<Table> = LazyLock::new(|| {
    let (mut rules, mut signs, mut owners) = (Vec::new(), Vec::new(), Vec::new());
    for line in include_str!("rules.txt").lines().filter(|line| !line.starts_with('#')) {
        let [name, texts, test, source] = Vec::from_iter(line.splitn(4, " | "))[..] else {
            continue;
        };
        signs.extend(texts.split(' '));
        owners.resize(signs.len(), rules.len());
        rules.push(Rule { name, test, source, pattern: OnceLock::new() });
    }
    Table {
        rules,
        signs: AhoCorasick::builder().ascii_case_insensitive(true).build(signs).ok(),
        owners,
    }
});

/// Calls `found` with the rule's name and the secret. Returns how many passes over the text it took.
pub fn find(text: &[u8], mut found: impl FnMut(&'static str, &str)) -> u64 {
    let Table { rules, signs, owners } = &*TABLE;
    let mut applies = vec![false; rules.len()];
    for sign in signs.iter().flat_map(|signs| signs.find_overlapping_iter(text)) {
        applies[owners[sign.pattern()]] = true;
    }
    let mut passes = 1;
    for (rule, _) in rules.iter().zip(applies).filter(|(_, applies)| *applies) {
        passes += 1;
        for groups in
            rule.pattern().into_iter().flat_map(|it| it.captures_iter(text)).take(MAX_MATCHES)
        {
            let secret = groups.iter().skip(1).flatten().next().unwrap_or(groups.get_match());
            let is_inside_a_word =
                text[..secret.start()].last().is_some_and(u8::is_ascii_alphanumeric);
            if let Some(secret) = str::from_utf8(secret.as_bytes())
                .ok()
                .filter(|it| rule.accepts(it, is_inside_a_word))
            {
                found(rule.name, secret);
            }
        }
    }
    passes
}

impl Rule {
    fn pattern(&self) -> Option<&Regex> {
        self.pattern
            .get_or_init(|| RegexBuilder::new(self.source).unicode(false).build().ok())
            .as_ref()
    }

    fn accepts(&self, secret: &str, is_inside_a_word: bool) -> bool {
        let is_token =
            || !is_placeholder(secret) && (is_random(secret) || self.name == "webhook-url");
        match self.test {
            "chosen" => is_chosen(secret.trim_end_matches('.')),
            "drawn" => is_drawn(secret),
            "assigned" => secret.split_once('=').is_some_and(|(name, value)| {
                role_of(name) == Role::Neutral
                    && !name.contains("sha")
                    && is_drawn(value.trim_matches(|c: char| !c.is_ascii_alphanumeric()))
            }),
            "password" => judge(Role::Password, secret) == Verdict::Secret,
            "value" => could_be_a_password(secret),
            // A wrong checksum clears nothing, since issuers have changed theirs before.
            "crc" => has_checksum(secret) || (!is_inside_a_word && is_token()),
            "basic" => decoded(secret)
                .split_once(':')
                .is_some_and(|(user, password)| could_be_a_password(password) || is_random(user)),
            "jwt" => {
                is_token()
                    && !decoded(secret.split('.').nth(1).unwrap_or_default())
                        .contains(r#""role":"anon""#)
            }
            _ => is_token(),
        }
    }
}

fn decoded(base64: &str) -> String {
    let mut bytes = Vec::new();
    decode::base64(base64.as_bytes(), &mut bytes);
    String::from_utf8(bytes).unwrap_or_default()
}

/// GitHub's and npm's tokens end in the CRC-32 of their random part, in base 62.
fn has_checksum(token: &str) -> bool {
    let Some((random, given)) = token.get(4..).and_then(|body| body.split_at_checked(30)) else {
        return false;
    };
    let mut crc = flate2::Crc::new();
    crc.update(random.as_bytes());
    (0..6)
        .rev()
        .map(|place| BASE62[(u64::from(crc.sum()) / 62u64.pow(place) % 62) as usize])
        .eq(given.bytes())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_line_is_a_rule_that_compiles_and_has_a_case() {
        let lines = include_str!("rules.txt")
            .lines()
            .filter(|line| !line.is_empty() && !line.starts_with('#'));
        assert_eq!(lines.count(), TABLE.rules.len());
        let cases = include_str!("../../tests/leak-signs.txt");
        for rule in &TABLE.rules {
            assert!(rule.pattern().is_some(), "{}", rule.source);
            assert!(
                [
                    "token", "value", "password", "chosen", "drawn", "assigned", "crc", "basic",
                    "jwt"
                ]
                .contains(&rule.test)
            );
            assert!(cases.contains(&format!("\n{} ", rule.name)), "{}", rule.name);
        }
    }

    #[test]
    fn a_checksum_finds_a_token_inside_other_text() {
        // From Python: `zlib.crc32(b"A1" * 15)` in base 62.
        let finds = |checksum: &str| {
            let mut names = Vec::new();
            find(format!("xyz{}p_{}{checksum}xyz", "gh", "A1".repeat(15)).as_bytes(), |name, _| {
                names.push(name)
            });
            names
        };
        assert_eq!(finds("2jT4Kn"), ["github-token"]);
        assert_eq!(finds("0aB1cD"), [""; 0]);
    }
}
