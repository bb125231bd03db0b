//! Stored forms for text that anyone may have written. PostgreSQL refuses U+0000 in any column, and
//! an index entry of more than about 2,700 bytes. Ordinary text is stored as it is.
//!
//! JSON needs none of this, and nor do the policy's names, which are short and ASCII.

/// Begins every stored form that is not the text itself.
const MARK: char = '\u{1}';
/// An index has at most two such keys, or one and a few names.
const LONGEST_KEY: usize = 1000;

fn is_plain(text: &str) -> bool {
    !text.contains('\0') && !text.starts_with(MARK)
}

/// For a column that is in no index.
pub(super) fn escape(text: &str) -> String {
    match is_plain(text) {
        true => text.to_owned(),
        false => format!("{MARK}{}", serde_json::Value::from(text)),
    }
}

pub(super) fn unescape(stored: String) -> String {
    let escaped = stored.strip_prefix(MARK).and_then(|json| serde_json::from_str(json).ok());
    escaped.unwrap_or(stored)
}

fn is_own_key(text: &str) -> bool {
    text.len() <= LONGEST_KEY && is_plain(text)
}

/// For a column that is in an index, and for whatever is compared with one.
pub(super) fn key(text: &str) -> String {
    match is_own_key(text) {
        true => text.to_owned(),
        false => format!("{MARK}{}", crate::digest::of(text)),
    }
}

/// What must be stored beside a key to get the text back.
pub(super) fn spelling(text: &str) -> String {
    if is_own_key(text) { String::new() } else { escape(text) }
}

pub(super) fn from_key(key: String, spelling: String) -> String {
    if spelling.is_empty() { key } else { unescape(spelling) }
}
