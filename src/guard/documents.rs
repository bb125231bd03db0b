//! Finds the secrets in text that is not JSON: YAML, dotenv, INI, XML, scripts, connection strings
//! and PEM. One lenient reader serves them all, since a state does not say which it is.

use super::decode;
use super::extract::Extractor;
use super::findings::Evidence;
use super::keys::Role;
use super::places::Place;
use super::shapes::is_random_segment;

/// An unquoted value is looked at this far, which keeps a line of many pairs linear.
const MAX_BARE_VALUE_BYTES: usize = 512;

impl Extractor<'_> {
    pub(super) fn document(&mut self, text: &str, place: Place) {
        let mut blocks = text.split("-----BEGIN ");
        self.lines(blocks.next().unwrap_or_default(), place);
        for block in blocks {
            let (label, rest) = block.split_once("-----").unwrap_or(("", block));
            let (body, after) = rest.split_once("-----END ").unwrap_or((rest, ""));
            if label.contains("PRIVATE") {
                private_parts(label, body, |part| self.add(part, Evidence::Strong));
            } else if !["CERTIFICATE", "PUBLIC", "PARAMETERS", "CRL"]
                .iter()
                .any(|kind| label.contains(kind))
            {
                self.lines(body, place);
            }
            self.lines(after, place);
        }
    }

    fn lines(&mut self, text: &str, place: Place) {
        // The role of a `name:` line, for the `value:` line that follows it.
        let mut label = Role::Neutral;
        // The indentation and role of a key whose value is on the following lines.
        let mut block = (0, Role::Neutral);
        for whole in text.lines() {
            let line = whole.trim_start_matches([' ', '\t', '-']).trim_end();
            let indent = whole.len() - whole.trim_start().len();
            if line.is_empty() {
                continue;
            }
            if indent <= block.0 && !whole.trim_start().starts_with("- ") {
                block.1 = Role::Neutral;
            }
            self.urls(line, place);
            match setting(line) {
                Some((key, "" | "|" | "|-" | "|+" | ">" | ">-")) => {
                    block = (indent, self.role(key))
                }
                Some((key, value)) => {
                    let key_role = if key == "value" { label } else { self.role(key) };
                    let value = unquoted(value);
                    label = if key == "name" { self.role(&value) } else { Role::Neutral };
                    self.text(&value, place.with(key_role));
                }
                None if !line.contains([' ', ';', '<']) => {
                    self.text(&unquoted(line), place.with(block.1))
                }
                None => self.words(line, place),
            }
            self.pairs(line, place);
        }
    }

    /// Tokens in prose or commands, and the values of options such as `--password`.
    fn words(&mut self, line: &str, place: Place) {
        let mut previous = "";
        // As a `.netrc` writes it, on one line or on several.
        let is_login = line.starts_with("machine ")
            || (line.starts_with("password ") && line.split_ascii_whitespace().count() == 2);
        for word in line.split_ascii_whitespace() {
            let literal = quoted(word).map(|(literal, _)| literal);
            let word = word.trim_matches(['"', '\'', ';', ',']);
            if previous.starts_with("--") && !previous.contains('=') && !word.starts_with('-') {
                self.scalar(word, place.with(self.role(previous)));
            } else if let Some(literal) = literal
                && (previous == "BY" || self.role(previous) == Role::Password)
            {
                // As SQL writes it: `PASSWORD 'x'` and `IDENTIFIED BY 'x'`.
                self.scalar(literal, place.with(Role::Password));
            } else if is_login && place.marked && previous == "password" {
                self.scalar(word, place.with(Role::Password));
            } else if matches!(previous, "Bearer" | "Basic")
                || self.role(previous) == Role::Password
            {
                self.scalar(word, place.with(Role::Confidential));
            } else if place.marked
                && self.suspects.is_none()
                && !previous.starts_with("ssh-")
                && !word.contains(['<', ':'])
                && !word.trim_end_matches('=').contains('=')
                && is_random_segment(word)
            {
                self.scalar(word, place);
            }
            previous = word;
        }
    }

    /// Every `key=value`, `key: value` and `<key>value` within a line whose key names a secret.
    pub(super) fn pairs(&mut self, line: &str, place: Place) {
        let mut rest = line;
        while let Some(at) = memchr::memchr3(b'=', b':', b'>', rest.as_bytes()) {
            let Some((before, from_sign)) = rest.split_at_checked(at) else { return };
            let mut characters = from_sign.chars();
            let sign = characters.next();
            rest = characters.as_str();
            let quoted_key = before.ends_with(['"', '\'']);
            let before = before.trim_end_matches([' ', '"', '\'']);
            let key = before.rsplit(|c: char| !is_key_character(c)).next().unwrap_or_default();
            let is_pair = match sign {
                Some(':') => quoted_key || rest.starts_with(' '),
                Some('>') => before.strip_suffix(key).is_some_and(|start| start.ends_with('<')),
                _ => true,
            };
            let key_role = match self.role(key) {
                _ if !is_pair || key.is_empty() => continue,
                Role::Public | Role::Subject => continue,
                Role::Neutral | Role::Setting if !place.marked || key.len() < 3 => continue,
                Role::Setting => Role::Neutral,
                key_role => key_role,
            };
            let start = rest.trim_start();
            let (value, after) = match quoted(start) {
                Some(found) => found,
                None if sign == Some('>') => bare(start, &['<']),
                // Where semicolons separate settings, other signs belong to the value.
                None if !before.ends_with(' ')
                    && line
                        .get(..line.len() - from_sign.len() - key.len())
                        .is_some_and(|start| start.ends_with(';')) =>
                {
                    bare(start, &[';'])
                }
                None => bare(start, &[';', '&', ' ', '"', '\'', ',']),
            };
            // A neutral key's value may hold further pairs, as a command line does.
            if key_role != Role::Neutral {
                self.escaped(value, place.with(key_role));
                rest = after;
            } else if !value.trim_end_matches('=').contains(['=', ':']) {
                if is_random_segment(value) {
                    self.escaped(value, place);
                }
                rest = after;
            }
        }
    }
}

/// The pieces of a private key that its public half and its certificate do not share.
pub fn private_parts(label: &str, body: &str, mut add: impl FnMut(&[u8])) {
    let body = body.replace("\\n", "\n");
    let lines = body.lines().filter(|line| !line.contains(':'));
    let digits: Vec<u8> =
        lines.flat_map(str::bytes).filter(|byte| decode::is_base64(*byte)).collect();
    let range = match digits.len() {
        // RSA: the modulus comes first.
        length @ 700.. => length * 55 / 100..length * 90 / 100,
        // OpenSSH starts with a fixed header and the public key; the others with the private one.
        264.. if label.contains("OPENSSH") => 200..264,
        length @ 32.. => 0..length.min(64),
        _ => return,
    };
    let part = digits.get(range).unwrap_or_default();
    if part.len() <= 64 {
        return add(part);
    }
    // Of two short neighbours, one lies within a line, however the key is wrapped.
    part.chunks_exact(64).step_by(4).take(4).flat_map(|pair| pair.chunks(32)).for_each(add);
}

fn is_key_character(character: char) -> bool {
    character.is_ascii_alphanumeric() || "_-./".contains(character)
}

/// A line that is one `key: value` or `key=value`.
fn setting(line: &str) -> Option<(&str, &str)> {
    let line = line.strip_prefix("export ").unwrap_or(line).trim_start_matches(['"', '\'']);
    let (key, rest) = line.split_at_checked(line.find(|c| !is_key_character(c))?)?;
    let rest = rest.trim_start_matches(['"', '\'']).trim_start();
    let value = match rest.strip_prefix(':') {
        Some(value) => Some(value).filter(|value| value.is_empty() || value.starts_with(' '))?,
        // Not base64's padding, nor the first setting of a connection string.
        None => rest.strip_prefix('=').filter(|value| {
            !matches!(*value, "" | "=")
                && (!value.contains('=')
                    || !value.trim().contains([';', ' '])
                    || quoted(value.trim()).is_some())
        })?,
    };
    (!key.is_empty()).then_some((key, value.trim()))
}

/// The contents of the quotes that start the text, and what follows them.
fn quoted(text: &str) -> Option<(&str, &str)> {
    let quote = text.bytes().next().filter(|byte| b"\"'".contains(byte))?;
    let mut escaped = false;
    let length = text.bytes().skip(1).position(|byte| {
        let ends = byte == quote && !escaped;
        escaped = quote == b'"' && byte == b'\\' && !escaped;
        ends
    })?;
    Some((text.get(1..=length)?, text.get(length + 2..)?))
}

fn bare<'a>(text: &'a str, ends: &[char]) -> (&'a str, &'a str) {
    let is_end =
        |(at, character): &(usize, char)| *at >= MAX_BARE_VALUE_BYTES || ends.contains(character);
    text.char_indices()
        .find(is_end)
        .and_then(|(at, _)| text.split_at_checked(at))
        .unwrap_or((text, ""))
}

fn unquoted(value: &str) -> std::borrow::Cow<'_, str> {
    match quoted(value) {
        Some((inner, _)) if value.starts_with('"') => match decode::backslashes(inner.as_bytes()) {
            Some(decoded) => String::from_utf8_lossy(&decoded).into_owned().into(),
            None => inner.into(),
        },
        Some((inner, _)) => inner.into(),
        None => value.split(" #").next().unwrap_or(value).into(),
    }
}
