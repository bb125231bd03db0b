//! What a text looks like, whatever its place.

use super::formats;
use super::keys::{mentions_a_secret, one_of};
use super::settings::is_setting;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Shape {
    /// An ARN, host, address, path, placeholder or default word: no secret, wherever it is.
    Identifier,
    /// A UUID or a commit hash: a secret only if its place says so.
    Opaque,
    /// Words and numbers, as names are. People also choose such passwords.
    Name,
    /// Generated, or made to be hard to guess.
    Secret,
}

pub fn shape(text: &str) -> Shape {
    if is_identifier(text) {
        Shape::Identifier
    } else if is_uuid(text) || (matches!(text.len(), 7 | 8 | 40) && is_hex(text)) {
        Shape::Opaque
    } else if (is_long_number(text) || looks_generated(text) || is_passphrase(text))
        && !is_setting(text)
    {
        Shape::Secret
    } else {
        Shape::Name
    }
}

pub fn is_hex(text: &str) -> bool {
    text.bytes().all(|byte| byte.is_ascii_hexdigit())
}

pub fn is_digits(text: &str) -> bool {
    text.bytes().all(|byte| byte.is_ascii_digit())
}

/// Whether a resource's name could be made of it.
pub fn fits_a_name(text: &[u8]) -> bool {
    text.iter().all(|byte| byte.is_ascii_alphanumeric() || b"-_./:@".contains(byte))
}

fn is_identifier(text: &str) -> bool {
    let starts = |prefixes: &[&str]| prefixes.iter().any(|prefix| text.starts_with(prefix));
    let is_wrapped = |(open, close): &(&str, &str)| {
        let inner = text.strip_prefix(open).and_then(|rest| rest.strip_suffix(close));
        inner.is_some_and(|inner| fits_a_name(inner.trim().as_bytes()))
    };
    let is_variable =
        |name: &str| name.bytes().all(|byte| byte.is_ascii_uppercase() || byte == b'_');
    starts(&["arn:", "projects/", "/subscriptions/", "sha256:", "SHA256:", "alias/", "urn:"])
        || starts(&["ssh-rsa ", "ssh-ed25519 ", "ecdsa-sha2-", "@Microsoft.KeyVault", "{{resolve:"])
        || [("${", "}"), ("$(", ")"), ("{{", "}}"), ("<", ">")].iter().any(is_wrapped)
        || text.strip_prefix('$').is_some_and(is_variable)
        || text.bytes().all(|byte| Some(byte) == text.bytes().next())
        || is_default_word(text)
        || (fits_a_name(text.as_bytes()) && (is_host(text) || is_path(text) || is_cloud_id(text)))
        || is_address_or_time(text)
        || text.strip_prefix("*.").is_some_and(|host| fits_a_name(host.as_bytes()) && is_host(host))
        || formats::is_public(text)
        || formats::is_reference(text)
        || formats::is_ciphertext(text)
}

fn is_default_word(text: &str) -> bool {
    let mut lower = [0; 16];
    let Some(lower) = lower.get_mut(..text.len()) else { return false };
    lower.copy_from_slice(text.as_bytes());
    lower.make_ascii_lowercase();
    one_of!(str::from_utf8(lower).unwrap_or_default(), "postgres" "postgresql" "mysql" "mariadb"
        "redis" "mongo" "mongodb" "oracle" "rabbitmq" "elastic" "grafana" "keycloak" "airflow"
        "minio" "vault" "admin" "administrator" "root" "guest" "user" "default" "password" "secret"
        "token" "changeme" "changeit" "example" "placeholder" "dummy" "redacted" "unused" "test"
        "none" "null" "true" "false" "enabled" "disabled" "required" "optional" "string" "bearer"
        "basic" "header" "latest" "prod" "production" "staging" "development" "localhost" "master"
        "change_me" "change-me" "replace_me" "replace-me" "replaceme" "not-set" "not_set" "notset"
        "unset" "undefined" "todo")
}

/// Also with a user before it, or a port or a path after it.
fn is_host(text: &str) -> bool {
    let after_user = text.split_once('@').filter(|(user, _)| !user.contains(':'));
    let rest = after_user.map_or(text, |(_, rest)| rest);
    let (authority, path) = rest.split_once('/').unwrap_or((rest, ""));
    let (host, port) = authority.split_once(':').unwrap_or((authority, ""));
    let Some((name, top)) = host.trim_end_matches('.').rsplit_once('.') else { return false };
    let is_known = one_of!(top, "com" "net" "org" "io" "dev" "app" "cloud" "internal" "local"
        "example" "test" "svc" "corp" "lan" "aws" "goog" "edu" "gov" "info");
    let is_country = top.len() == 2 && !host.bytes().any(|byte| byte.is_ascii_uppercase());
    !name.is_empty()
        && (is_known || (is_country && top.bytes().all(|byte| byte.is_ascii_lowercase())))
        && is_digits(port)
        && !path.split('/').any(is_random_segment)
}

fn is_path(text: &str) -> bool {
    text.starts_with('/') && !text.split('/').any(|part| looks_generated(part) && !is_setting(part))
}

/// As `vpc-0a1b2c3d`, an access key's id, or a hosted zone's.
fn is_cloud_id(text: &str) -> bool {
    let is_upper = || text.bytes().all(|byte| byte.is_ascii_uppercase() || byte.is_ascii_digit());
    let is_prefixed = |(kind, id): (&str, &str)| {
        (id.len() == 17 || (id.len() == 8 && one_of!(kind, "vpc" "subnet" "sg" "ami" "i" "vol")))
            && is_hex(id)
            && kind.bytes().all(|byte| byte.is_ascii_lowercase() || byte == b'-')
    };
    let is_iam = one_of!(text.get(..4).unwrap_or_default(), "AKIA" "ASIA" "AROA" "AIDA");
    let is_database = |(kind, id): (&str, &str)| one_of!(kind, "db" "cluster") && id.len() == 26;
    text.rsplit_once('-').is_some_and(|parts| is_prefixed(parts) || is_database(parts))
        || ((is_iam || text.starts_with("Z0")) && text.len() <= 22 && is_upper())
}

fn is_address_or_time(text: &str) -> bool {
    let made_of =
        |others: &[u8]| text.bytes().all(|byte| byte.is_ascii_digit() || others.contains(&byte));
    let count = |mark: char| text.matches(mark).count();
    (made_of(b"./:, ") && count('.') >= 2)
        || (made_of(b"abcdefABCDEF:/") && count(':') >= 2)
        || (made_of(b"-:.+TZ ") && text.starts_with("20") && text.get(4..5) == Some("-"))
}

pub fn is_uuid(text: &str) -> bool {
    text.len() == 36
        && text.split('-').map(str::len).eq([8, 4, 4, 4, 12])
        && text.split('-').all(is_hex)
}

/// Not an account or project number, nor a time.
fn is_long_number(text: &str) -> bool {
    let is_time = match text.len() {
        10 | 13 => text.starts_with('1'),
        14 => text.starts_with("20"),
        _ => false,
    };
    is_digits(text) && text.len() >= 9 && text.len() != 12 && !is_time
}

/// Whether a part of a URL or of prose is a token. This asks more than [`shape`] does.
pub fn is_random_segment(text: &str) -> bool {
    let is_commit = text.len() == 40 && is_hex(text);
    text.len() >= 16
        && !is_uuid(text)
        && !is_commit
        && !is_cloud_id(text)
        && looks_generated(text)
        && !is_setting(text)
        && !formats::is_public(text)
}

/// Whether it has a password's signs, or a long stretch that is no word.
pub fn is_hard_to_guess(text: &str) -> bool {
    !fits_a_name(text.as_bytes())
        || is_passphrase(text)
        || text.split(['-', '_', '.', '/', ':']).any(|word| word.len() >= 12)
}

const UPPER: u8 = 1;
const LOWER: u8 = 2;
const DIGIT: u8 = 4;
const SPACE: u8 = 8;
const SIGN: u8 = 16;
/// Names and versions are joined by these, as in `user@host` and `1.4.2+k3s1`.
const JOINER: u8 = 32;

static CLASSES: [u8; 256] = {
    let (mut classes, mut byte) = ([0; 256], 0);
    while byte < 128 {
        classes[byte as usize] = match byte {
            b'A'..=b'Z' => UPPER,
            b'a'..=b'z' => LOWER,
            b'0'..=b'9' => DIGIT,
            b'!' | b'#' | b'$' | b'%' | b'^' | b'&' | b'*' | b'?' | b'~' | b'<' | b'>' => SIGN,
            b'+' | b'|' | b'@' => JOINER,
            b' ' | b'\t' | b'\n' | b'\x0C' | b'\r' => SPACE,
            _ => 0,
        };
        byte += 1u8;
    }
    classes
};

pub fn looks_generated(text: &str) -> bool {
    let classes = text.bytes().fold(0, |classes, byte| classes | CLASSES[usize::from(byte)]);
    let has = |class| classes & class != 0;
    if text.len() < 6 || has(SPACE) {
        return false;
    }
    let (upper, lower) = (has(UPPER), has(LOWER));
    if (has(SIGN) && has(DIGIT) && (upper || lower)) || (upper && lower && has(SIGN | JOINER)) {
        return true;
    }
    if !lower && is_licence_key(text) {
        return true;
    }
    let words = || text.split(|character: char| !character.is_ascii_alphanumeric());
    // As in `camera-00A41F7C`: one code after a word makes a name.
    let mut may_have_a_code = words().next().is_some_and(is_word);
    words().any(|word| {
        if is_code(word) && std::mem::take(&mut may_have_a_code) && !mentions_a_secret(text) {
            return false;
        }
        let word = word.as_bytes();
        let changes = |class: fn(&u8) -> bool| {
            word.iter().zip(word.iter().skip(1)).filter(|(a, b)| class(a) != class(b)).count()
        };
        let (digits, cases) = (changes(u8::is_ascii_digit), changes(u8::is_ascii_uppercase));
        if upper && lower {
            // CamelCase has runs of small letters; random text has few.
            let in_runs = || -> usize {
                let runs = word.split(|byte| !byte.is_ascii_lowercase());
                runs.map(<[u8]>::len).filter(|length| *length >= 3).sum()
            };
            digits >= 3
                || (digits == 2 && (5..=10).contains(&word.len()))
                || (word.len() >= 10 && cases >= 4 && in_runs() * 2 < word.len())
                || (word.len() >= 24 && cases * 3 >= word.len())
        } else {
            // Ids and the suffixes of names are random too, but shorter.
            word.len() >= 16 && (digits >= 3 || (upper && is_unpronounceable(word)))
        }
    })
}

fn is_word(text: &str) -> bool {
    (4..=15).contains(&text.len())
        && text.starts_with(|first: char| first.is_ascii_alphabetic())
        && text.bytes().skip(1).all(|byte| byte.is_ascii_lowercase())
}

/// A serial number or a generated suffix, too short for a key.
fn is_code(word: &str) -> bool {
    (5..=8).contains(&word.len()) && is_hex(word)
}

fn is_unpronounceable(word: &[u8]) -> bool {
    word.split(|byte| !byte.is_ascii_uppercase() || b"AEIOUY".contains(byte))
        .any(|run| run.len() >= 7)
}

/// Four or more equal groups of capitals and digits.
fn is_licence_key(text: &str) -> bool {
    let groups = || text.split('-');
    let is_mixed = |group: &&str| !is_digits(group) && group.contains(|c: char| c.is_ascii_digit());
    [4, 5].iter().any(|length| groups().all(|group| group.len() == *length))
        && groups().count() >= 4
        && groups().filter(is_mixed).count() >= 3
}

/// Four or more plain words, none of which belongs in a resource's name or in a sentence.
fn is_passphrase(text: &str) -> bool {
    let words = || text.split(['-', ' ', '_', '.']);
    let is_plain = |word: &str| {
        (3..=12).contains(&word.len())
            && word.bytes().skip(1).all(|byte| byte.is_ascii_lowercase())
            && word.starts_with(|first: char| first.is_ascii_alphabetic())
            && !is_default_word(word)
            && !one_of!(word, "the" "and" "for" "with" "from" "this" "not" "app" "api" "web" "dev"
                "aws" "data" "logs" "main" "core" "east" "west" "north" "south" "central" "primary"
                "cluster" "service" "server" "bucket" "queue" "role" "policy" "group" "private"
                "public" "internal" "shared" "platform" "backup" "network" "worker" "config" "team"
                "database" "storage" "terraform" "events" "gateway" "access" "account" "key")
    };
    words().all(is_plain) && words().count() >= 4
}
