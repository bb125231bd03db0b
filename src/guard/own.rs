//! Judges a value of an output by its name and its look alone. Nothing in the state calls it a secret,
//! so this asks more than tracing does: names often stand over a reference to the thing that they name.

use super::decode;
use super::formats::is_public;
use super::keys::{Role, mentions_a_secret, one_of};
use super::settings::is_setting;
use super::shapes::{Shape, is_digits, is_hex, is_uuid, looks_generated, shape};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Verdict {
    Secret,
    /// A secret if a `random_*` resource made it.
    IfGenerated,
    /// A secret if one made it that draws from both cases, and so is not meant for names.
    IfGeneratedAsText,
    Harmless,
}

pub fn judge(role: Role, text: &str) -> Verdict {
    let shape = shape(text);
    if shape == Shape::Identifier && !(role == Role::Password && is_public(text) && is_random(text))
        || is_placeholder(text)
    {
        return Verdict::Harmless;
    }
    let is_key = |shortest| {
        text.len() >= shortest
            && !text.contains(' ')
            && !is_file(text)
            && (shape == Shape::Opaque || is_random(text))
    };
    let is_login = || {
        text.split_once(':').is_some_and(|(user, rest)| {
            !user.contains(['/', ' ']) && !rest.contains(':') && is_chosen(rest)
        })
    };
    let is_a_fingerprint =
        text.len() == 40 && is_hex(text) && !text.contains(|c: char| c.is_ascii_lowercase());
    let is_secret = match role {
        Role::Password => {
            could_be_a_password(text)
                && (shape != Shape::Name
                    || is_chosen(text)
                    || is_random(text)
                    || is_no_name(text)
                    || is_digits(text))
        }
        Role::Credential => {
            is_key(12)
                || is_login()
                || (shape == Shape::Secret && !is_file(text))
                || is_chosen(text)
        }
        Role::Stored => is_key(20) && !is_uuid(text) && !(text.len() == 44 && text.ends_with('=')),
        Role::Confidential => {
            (is_key(16) && !is_uuid(text) && !is_a_fingerprint)
                || is_login()
                || (is_chosen(text) && shape == Shape::Secret)
        }
        Role::Public | Role::Setting | Role::Subject => return Verdict::Harmless,
        Role::Neutral if text.len() >= 20 => return Verdict::IfGeneratedAsText,
        Role::Neutral => return Verdict::Harmless,
    };
    match (is_secret, text.len()) {
        (true, _) => Verdict::Secret,
        (false, 6..) => Verdict::IfGenerated,
        (false, _) => Verdict::Harmless,
    }
}

/// For text that stands where only a password can.
pub fn could_be_a_password(text: &str) -> bool {
    let last =
        text.rsplit(['-', '_', '/', '.', '#', ':']).next().unwrap_or_default().to_ascii_lowercase();
    let names_one = last.len() < text.len()
        && one_of!(last.as_str(), "password" "secret" "key" "token" "credentials" "creds" "auth");
    let is_a_path = text.contains('/') && !looks_generated(text);
    text.len() >= 5
        && !text.starts_with("--")
        && !matches!(text, "public" | "private")
        && shape(text) != Shape::Identifier
        && !is_placeholder(text)
        && (is_random(text) || !(names_one || is_a_path || is_setting(text)))
        && (!text.contains(' ') || is_a_passphrase(text))
        && !["Get-", "New-", "Read-", "ConvertTo-"].iter().any(|verb| text.starts_with(verb))
}

/// Words that are no sentence and no command.
fn is_a_passphrase(text: &str) -> bool {
    let joins = |word: &str| {
        one_of!(word.to_ascii_lowercase().as_str(), "a" "an" "the" "in" "on" "at" "by" "to" "of" "or" "and" "for" "from" "via" "with" "is" "are"
            "be" "not" "no" "see" "ask" "use" "run" "set" "get" "stored" "managed" "rotated" "generated" "every" "must" "characters" "days")
    };
    (3..=8).contains(&text.split(' ').count())
        && text.split(' ').all(|word| {
            !joins(word)
                && word.trim_end_matches('!').bytes().all(|byte| byte.is_ascii_alphanumeric())
        })
}

/// Whether all of it was drawn from both cases, as no name, hex digest or encoded text is.
pub fn is_drawn(text: &str) -> bool {
    let mut bytes = Vec::new();
    decode::base64(text.as_bytes(), &mut bytes);
    let is_text = bytes.iter().all(|byte| byte.is_ascii_graphic() || byte.is_ascii_whitespace());
    let has_a_word = text.split(['-', '_', '/']).any(|part| {
        part.len() >= 3
            && !has_both_cases(part)
            && part.bytes().all(|byte| byte.is_ascii_alphabetic())
    });
    has_both_cases(text)
        && is_random(text)
        && looks_generated(text)
        && !is_text
        && !has_a_word
        && !is_public(text)
        && !decode::is_public_key(&bytes)
}

/// A variable, a call, a template, a blank to fill in or a masked value.
pub fn is_placeholder(text: &str) -> bool {
    let lower = text.to_ascii_lowercase();
    let is_name = |name: &str| {
        !name.is_empty()
            && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_.:-".contains(&byte))
            && !looks_generated(name)
    };
    let is_call = text.split_once(['(', '[']).is_some_and(|(name, _)| {
        name.len() >= 3 && is_name(name) && !name.contains(|c: char| c.is_ascii_digit())
    });
    let has_pair = |(open, close): &(&str, &str)| {
        text.split(open).skip(1).any(|rest| {
            is_name(
                rest.split([' ', '/', '|'])
                    .find(|word| !word.is_empty())
                    .and_then(|word| word.split(close).next())
                    .unwrap_or_default(),
            ) && (text.starts_with(open) || rest.contains(close))
        })
    };
    let is_wrapped =
        [('<', '>'), ('{', '}'), ('[', ']'), ('%', '%'), ('_', '_'), ('@', '@'), ('(', ')')]
            .iter()
            .any(|(open, close)| {
                text.strip_prefix(*open)
                    .and_then(|rest| rest.strip_suffix(*close))
                    .is_some_and(|inner| is_name(&inner.replace([' ', '/'], "_")))
            });
    let is_variable = text.contains('_')
        && text
            .bytes()
            .all(|byte| byte.is_ascii_uppercase() || byte == b'_' || byte.is_ascii_digit())
        && !is_random(text);
    let has_word = [
        "xxxxx",
        "****",
        "•••",
        "...",
        "…",
        "00000000",
        "changeme",
        "change_me",
        "change-me",
        "redacted",
        "placeholder",
    ];
    let has_everyday_word = lower.contains("replace")
        || (lower.contains("your") && !is_random(text))
        || (lower.contains("example") && !text.contains('@'));
    // As `YourMum1987!`, and unlike `YourPassword123`.
    let may_be_chosen = has_both_cases(text)
        && text.bytes().filter(u8::is_ascii_digit).count() >= 2
        && text.contains(['!', '#', '@'])
        && !mentions_a_secret(text);
    is_wrapped
        || is_variable
        || (is_call && !is_random(text))
        || [("${", "}"), ("$(", ")"), ("{{", "}}"), ("#{", "}"), ("%(", ")")].iter().any(has_pair)
        || text
            .strip_prefix("$$")
            .or(text.strip_prefix(['$', '!', '*', '%', '`']))
            .is_some_and(|name| is_name(name) && !name.ends_with(|c: char| c.is_ascii_digit()))
        || [
            "var.",
            "local.",
            "process.env.",
            "os.",
            "enc[",
            "ref+",
            "op://",
            "$ansible_vault",
            "vault:",
            "$__",
            "./",
            "~/",
            "c:\\",
            "!vault",
            "!secret",
        ]
        .iter()
        .any(|start| lower.starts_with(start))
        || has_word.iter().any(|word| lower.contains(word))
        || (has_everyday_word && !may_be_chosen)
}

/// Whether a stretch of it reads like no word and no number.
pub fn is_random(text: &str) -> bool {
    let is_no_word = |word: &str| {
        let longest_run =
            word.split(|c: char| "aeiouyAEIOUY".contains(c)).map(str::len).max().unwrap_or(0);
        let changes = |class: fn(&u8) -> bool| {
            word.as_bytes().windows(2).filter(|pair| class(&pair[0]) != class(&pair[1])).count()
        };
        let (digits, cases) = (changes(u8::is_ascii_digit), changes(u8::is_ascii_lowercase));
        word.len() >= 10
            && !is_digits(word)
            && (digits >= 3
                || cases * 5 >= word.len() * 2
                || (word.len() >= 16 && (longest_run >= 7 || is_hex(word))))
    };
    let mut words = text.split(|c: char| !c.is_ascii_alphanumeric());
    let has_many_signs = text.len() >= 12
        && text.bytes().filter(|byte| b"!#$%&*?+=^~<>()[]{}".contains(byte)).count() >= 3;
    (words.any(is_no_word)
        || shape(text) == Shape::Opaque && text.len() >= 32
        || has_many_signs && looks_generated(text))
        && !is_setting(text)
}

/// As `Winter2031`, `hunter2!` and `n0rthw1nd-ro`, and unlike `orders-db-2`.
pub fn is_chosen(text: &str) -> bool {
    let has = |class: fn(&u8) -> bool| text.as_bytes().iter().any(class);
    let is_leet = text
        .as_bytes()
        .windows(3)
        .filter(|it| {
            it[0].is_ascii_alphabetic() && b"013457".contains(&it[1]) && it[2].is_ascii_lowercase()
        })
        .count()
        >= 2;
    let ends_in_a_number = text.bytes().rev().take_while(u8::is_ascii_digit).count() >= 2;
    let has_sign = has(|byte| b"!#$%^&*?@+".contains(byte));
    let is_one_word = !text.contains(['-', '_', '.']);
    text.len() >= 6
        && has(u8::is_ascii_alphabetic)
        && !text.contains([' ', '/', ':'])
        && could_be_a_password(text)
        && (has_sign
            || is_leet
            || (is_one_word && has(u8::is_ascii_digit))
            || (ends_in_a_number && has_both_cases(text)))
}

/// One plain word, or words with capitals or a number.
fn is_no_name(text: &str) -> bool {
    let is_state = one_of!(text.to_ascii_lowercase().as_str(), "generated" "automatic" "external" "rotated" "encrypted" "sensitive" "unchanged" "configured" "temporary" "prompted");
    let is_numbered = text.bytes().any(|byte| byte.is_ascii_digit()) && !text.contains("sha");
    text.len() >= 8
        && !is_state
        && (text.bytes().all(|byte| byte.is_ascii_alphabetic())
            || is_numbered
            || text.contains(' ')
            || has_both_cases(text))
}

/// An object's key, such as `builds/4f9c0e7a.zip`.
fn is_file(text: &str) -> bool {
    text.rsplit_once('.').is_some_and(|(_, extension)| {
        (2..=7).contains(&extension.len())
            && extension.bytes().all(|byte| byte.is_ascii_lowercase())
    }) || (text.contains('/')
        && text
            .split('/')
            .filter(|level| {
                level.len() >= 4
                    && level.bytes().all(|byte| byte.is_ascii_lowercase() || byte == b'-')
            })
            .count()
            * 2
            >= text.split('/').count())
}

pub fn has_both_cases(text: &str) -> bool {
    text.contains(|c: char| c.is_ascii_uppercase())
        && text.contains(|c: char| c.is_ascii_lowercase())
}
