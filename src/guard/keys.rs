//! What a key, in any naming style, says about the value under it.

use std::cell::RefCell;

use super::shapes::is_uuid;
use crate::state::Json;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Role {
    /// People choose these, so any text may be one.
    Password,
    /// A token or a key. Such keys often hold only the name of one.
    Credential,
    /// Says that the value is confidential, but not what it is.
    Confidential,
    /// Identifies or describes, and does not authenticate.
    Public,
    /// Probably a setting, such as a timeout or a model.
    Setting,
    /// In a secret store, under a name that says nothing. People keep settings there too.
    Stored,
    /// A thing such as a database: the value is its name, or else its password.
    Subject,
    Neutral,
}

/// Only a key's end is looked at.
const MAX_KEY_BYTES: usize = 48;

const REMEMBERED_KEYS: usize = 2048;

thread_local! {
    /// A state has the same few keys over and over. Each key has one place here, by its hash.
    static RECENT: RefCell<Vec<(String, Role)>> =
        RefCell::new(vec![(String::new(), Role::Neutral); REMEMBERED_KEYS]);
}

pub fn role(key: &str) -> Role {
    let key = end_of(key);
    let hash = key.bytes().fold(0usize, |hash, byte| hash.wrapping_mul(33) ^ usize::from(byte));
    RECENT.with_borrow_mut(|recent| {
        let (known, role) = &mut recent[hash % REMEMBERED_KEYS];
        if known != key {
            key.clone_into(known);
            *role = with_words(key, of_lower_case);
        }
        *role
    })
}

/// In lower case and with spaces between them, also from camelCase.
pub fn words(key: &str) -> String {
    with_words(key, str::to_owned)
}

fn end_of(key: &str) -> &str {
    &key[key.ceil_char_boundary(key.len().saturating_sub(MAX_KEY_BYTES))..]
}

fn with_words<T>(key: &str, take: impl Fn(&str) -> T) -> T {
    let mut buffer = [b' '; 2 * MAX_KEY_BYTES];
    let (mut length, mut previous) = (0, b' ');
    for byte in end_of(key).bytes() {
        length += usize::from(byte.is_ascii_uppercase() && previous.is_ascii_lowercase());
        if let (true, Some(slot)) = (byte.is_ascii_alphabetic(), buffer.get_mut(length)) {
            *slot = byte.to_ascii_lowercase();
        }
        (length, previous) = (length + 1, byte);
    }
    let text = buffer.get(..length).and_then(|text| str::from_utf8(text).ok()).unwrap_or_default();
    take(text)
}

fn of_lower_case(key: &str) -> Role {
    let words = key.rsplit(|c: char| !c.is_ascii_lowercase()).filter(|word| !word.is_empty());
    let mut words = words.skip_while(|word| is_format(word));
    let (last, before) = (words.next().unwrap_or_default(), words.next().unwrap_or_default());
    match of_last_words(before, last) {
        // As in `DB_PASSWORD_PROD` and `token_for_ci`.
        Role::Neutral if is_qualifier(last) || before == "for" => {
            let (last, before) = match before {
                "for" => (words.next().unwrap_or_default(), words.next().unwrap_or_default()),
                _ => (before, words.next().unwrap_or_default()),
            };
            of_last_words(before, last)
        }
        Role::Neutral if matches!(before, "sensitive" | "secure") => Role::Confidential,
        Role::Neutral if one_of!(before, "public" "publishable" "checksum" "digest" "fingerprint") => {
            Role::Public
        }
        role => role,
    }
}

/// Lists of words, kept as text so that they stay readable.
macro_rules! one_of {
    ($word:expr, $($choice:literal)*) => { matches!($word, $($choice)|*) };
}
pub(super) use one_of;

fn is_format(word: &str) -> bool {
    one_of!(word, "v" "b" "wo" "base" "pem" "openssh" "pkcs" "hex" "json" "yaml" "raw" "plain"
        "plaintext" "value" "data" "text" "encoded" "content" "contents" "material")
}

fn is_qualifier(word: &str) -> bool {
    one_of!(word, "prod" "production" "staging" "dev" "test" "live" "old" "new" "current"
        "previous" "primary" "secondary" "ro" "rw" "admin" "root")
}

fn of_last_words(before: &str, last: &str) -> Role {
    let last = last.strip_suffix('s').filter(|word| !word.ends_with('s')).unwrap_or(last);
    let ends_with = |endings: &[&str]| endings.iter().any(|ending| last.ends_with(ending));
    match last {
        "phrase" | "mnemonic" | "pass" | "pw" | "pwd" | "pin" | "passcode" | "psk"
        | "requirepass" | "storepass" | "keypass" | "dbpass" | "bindpass" | "bindpw" | "rootpw"
        | "authtok" => Role::Password,
        "key" => of_key(before),
        "token" if one_of!(before, "creation" "idempotency" "dkim") => Role::Public,
        "token"
            if one_of!(before, "next" "continuation" "change"
            "lock" "verification" "validation" "http" "client") =>
        {
            Role::Neutral
        }
        "secret" if one_of!(before, "existing" "pull" "tls") => Role::Public,
        "string" if one_of!(before, "connection" "conn" "secret" "auth") => Role::Credential,
        "id" if one_of!(before, "secret" "session") => Role::Confidential,
        "hash" if one_of!(before, "code" "source" "content" "config" "commit" "git" "file" "build") => {
            Role::Public
        }
        "number" if one_of!(before, "project" "build" "serial" "phone" "version") => Role::Public,
        "config" if before == "kube" => Role::Confidential,
        "code" if one_of!(before, "activation" "recovery" "access" "unlock") => Role::Credential,
        "base" | "sig" | "signature" | "sas" | "salt" | "pepper" | "seed" | "auth"
        | "sensitive" | "authorization" | "kubeconfig" | "dockerconfigjson" => Role::Confidential,
        "pat" | "credential" | "cred" | "bearer" => Role::Credential,
        "url" | "uri" if one_of!(before, "webhook" "hook" "ping" "signed" "presigned") => {
            Role::Confidential
        }
        "webhook" => Role::Confidential,
        _ if is_public(last) => Role::Public,
        _ if is_option(last) => Role::Setting,
        _ if is_subject(last) => Role::Subject,
        _ if ends_with(&["password", "passwd", "passphrase"]) => Role::Password,
        _ if ends_with(&["secret", "token", "connectionstring"]) => Role::Credential,
        _ => last.strip_suffix("key").map_or(Role::Neutral, of_key),
    }
}

fn of_key(kind: &str) -> Role {
    if one_of!(kind, "api" "private" "secret" "access" "auth" "master" "account" "shared"
        "preshared" "primary" "secondary" "signing" "encryption" "license" "client" "app" "admin"
        "application" "session" "hmac" "jwt" "subscription" "integration" "storage" "write"
        "unseal" "recovery" "fernet" "gossip" "readonly")
    {
        Role::Credential
    } else if one_of!(kind, "public" "pub" "publishable" "site" "host" "kms" "partition" "hash"
        "range" "sort" "tag" "object" "state" "idempotency" "authorized" "cache")
    {
        Role::Public
    } else {
        Role::Neutral
    }
}

fn is_public(word: &str) -> bool {
    one_of!(word, "id" "arn" "name" "username" "host" "hostname" "endpoint" "url" "uri" "address"
        "addresse" "ip" "cidr" "port" "region" "zone" "location" "domain" "fqdn" "bucket" "dbname"
        "schema" "engine" "version" "image" "tag" "digest" "sha" "checksum" "etag" "fingerprint"
        "thumbprint" "commit" "revision" "serial" "identifier" "email" "issuer" "audience" "path"
        "prefix" "suffix" "type" "kind" "description" "certificate" "cert" "crt" "ca" "authority"
        "public" "ami" "kid" "uid" "uuid" "guid" "accessor" "ref" "link" "sid" "clientid" "tenantid"
        "publishable" "format" "level" "mode" "flag" "feature" "size" "class" "sku" "runtime"
        "provider" "method" "algorithm" "mechanism" "scope" "context" "label" "schedule" "timezone"
        "pubkey" "slug" "ssid" "filename")
}

/// Each word lacks a final `s`, like the plurals that it is compared with.
fn is_option(word: &str) -> bool {
    one_of!(word, "window" "timeout" "ttl" "interval" "cron" "retention" "rotation" "expiry"
        "expiration" "duration" "limit" "threshold" "locale" "language" "currency" "country" "color"
        "colour" "theme" "title" "charset" "collation" "encoding" "edition" "tier" "family" "model"
        "preset" "driver" "protocol" "strategy" "selector" "realm" "dn" "dir" "folder" "alia"
        "sender" "phone" "statu" "sslmode" "policy" "profile" "template" "plan" "workspace" "chart")
}

fn is_subject(word: &str) -> bool {
    one_of!(word, "user" "login" "database" "db" "repository" "tenant" "project" "namespace" "role"
        "server" "owner" "cluster" "queue" "topic" "table" "file" "environment" "stage" "account"
        "channel" "index" "group" "resource" "pool" "team" "org" "organization" "branch" "stream")
}

/// Whether any part of a name hints at a secret, and not only its end.
pub fn mentions_a_secret(name: &str) -> bool {
    let name = name.to_ascii_lowercase();
    [
        "pass", "pw", "secret", "token", "key", "auth", "cred", "salt", "sign", "hmac", "licen",
        "hash",
    ]
    .iter()
    .any(|hint| name.contains(hint))
}

/// Beside a secret key, an access key is the half that identifies.
#[inline]
pub fn is_access_key_id(key: &str, object: Json) -> bool {
    let is = |key: &str, names: [&str; 2]| names.iter().any(|name| key.eq_ignore_ascii_case(name));
    is(key, ["access_key", "accesskey"])
        && (object.children().take(64))
            .any(|other| is(other.key(), ["secret_key", "secretkey"]) && other.text().len() >= 8)
}

/// The members of a JSON Web Key that its public half has too, and the ids of the account and the tunnel in
/// Cloudflare's token.
pub fn is_public_part(key: &str, object: Json) -> bool {
    let member = |wanted| object.children().take(16).find(|other| other.key() == wanted);
    let is_a_tunnel = || member("s").and(member("t")).is_some_and(|id| is_uuid(id.text()));
    (one_of!(key, "n" "x" "y" "x5c" "x5t") && member("kty").is_some())
        || (one_of!(key, "a" "t") && is_a_tunnel())
}
