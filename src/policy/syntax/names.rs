//! What a policy accepts as a name.

pub const MAX_NAME_BYTES: usize = 128;

/// Names appear in URLs, parameter names and tags.
pub fn is_name(text: &str) -> bool {
    text.len() <= MAX_NAME_BYTES
        && text.starts_with(|first: char| first.is_ascii_alphanumeric())
        && is_word(text)
}

/// Whether `text` is one or more ASCII letters, digits, `_`, `.` and `-`.
pub fn is_word(text: &str) -> bool {
    !text.is_empty()
        && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_.-".contains(&byte))
}
