//! Maps in an output whose name says more about their values than their keys do.

use super::keys::{Role, mentions_a_secret, one_of, words};
use super::own::{is_chosen, is_drawn};
use super::own_names::role_of;
use crate::state::Json;

#[derive(Clone, Copy)]
pub enum Map {
    /// Of ids or digests. Its keys say what each belongs to, and not what it is.
    Index,
    /// Of accounts. Each value is a name, an id or else a password.
    Accounts,
}

impl Map {
    pub fn of(name: &str, object: Json) -> Option<Self> {
        let words = words(name);
        let mut words = words.rsplit(' ').filter(|word| !word.is_empty());
        let (last, before) = (words.next()?, words.next().unwrap_or_default());
        if one_of!(last, "users" "logins" "accounts") {
            return Some(Self::Accounts);
        }
        // Two keys of one thing are alike too.
        let has_a_plain_key = || object.children().any(|member| !is_secret(role_of(member.key())));
        let is_index = names_an_index(before, last)
            && is_a_series(object)
            && (before == "secret" || has_a_plain_key());
        is_index.then_some(Self::Index)
    }

    /// `role` is what the member's key says.
    pub fn role_of(self, member: Json, role: Role) -> Role {
        match (self, role) {
            (Self::Index, _) => Role::Public,
            (Self::Accounts, Role::Neutral | Role::Stored) if is_no_account(member.text()) => {
                Role::Password
            }
            _ => role,
        }
    }
}

fn is_secret(role: Role) -> bool {
    matches!(role, Role::Password | Role::Credential | Role::Confidential | Role::Stored)
}

/// Plain `tags` and `ids` do not: people put a password among them.
fn names_an_index(before: &str, last: &str) -> bool {
    match last {
        "hashes" => !mentions_a_secret(before) && !one_of!(before, "user" "admin" "ntlm"),
        "tags" => before == "image",
        "keys" => one_of!(before, "kms" "cmk" "public"),
        _ => one_of!(last, "digests" "shas" "checksums" "etags" "fingerprints" "thumbprints"
            "versions" "revisions" "commits" "templates" "namespaces"),
    }
}

/// Whether it has several texts of one length, and nothing else.
fn is_a_series(object: Json) -> bool {
    let mut lengths = object.children().map(|member| member.text().len()).peekable();
    let first = lengths.next().filter(|length| *length > 0 && lengths.peek().is_some());
    first.is_some_and(|first| lengths.all(|length| length == first))
}

/// It has a password's signs, or was drawn at random.
fn is_no_account(text: &str) -> bool {
    let is_one_word = text.bytes().all(|byte| byte.is_ascii_alphanumeric());
    (text.contains(['!', '$', '%', '^', '&', '*', '?']) && is_chosen(text))
        || (text.len() >= 16 && is_one_word && is_drawn(text))
}
