//! What an output's name, or a key in it, says about the value under it.

use super::keys::{Role, one_of, role, words};

/// It refines [`role`]. `Stored` stands for a name that calls only a long random value a secret.
pub fn role_of(key: &str) -> Role {
    let words = words(key);
    let mut words = Vec::from_iter(words.split(' ').filter(|word| !word.is_empty()));
    if words.len() > 1 {
        words.pop_if(|word| one_of!(*word, "value" "base" "hex" "b"));
    }
    let has = |is: fn(&str) -> bool| words.iter().any(|word| is(word));
    let (before, last) = match words[..] {
        [.., before, last] => (before, last.strip_suffix('s').unwrap_or(last)),
        [last] => ("", last.strip_suffix('s').unwrap_or(last)),
        [] => return Role::Neutral,
    };
    let names_a_password = has(|word| one_of!(word, "password" "passwd" "passphrase" "pw" "pwd"));
    let is_a_pin = last == "pin"
        && has(|word| one_of!(word, "spki" "cert" "certificate" "tls" "version" "image" "chart"));
    // As a page, a mail or a function is called that deals with passwords.
    let is_a_flow = words.len() == 2
        && matches!(
            (before, last),
            ("password", "reset" | "change" | "changed") | ("forgot", "password")
        );
    match role(key) {
        _ if is_a_flow => Role::Neutral,
        Role::Password if !is_a_pin => Role::Password,
        _ if is_a_pin || is_made_to_be_seen(&words, before, last) => Role::Public,
        _ if is_chosen_like_a_password(before, last) => Role::Password,
        _ if names_a_password && one_of!(last, "hash" "ntlm") => Role::Credential,
        Role::Confidential if one_of!(last, "signature" "sig" "sensitive") => Role::Neutral,
        Role::Confidential if last == "id" && has(|word| one_of!(word, "client" "sp" "app")) => {
            Role::Public
        }
        Role::Confidential if (before, last) == ("secret", "id") => Role::Credential,
        Role::Neutral | Role::Subject if names_a_password && !one_of!(last, "user" "login") => {
            Role::Confidential
        }
        Role::Neutral => of_other_words(&words, before, last),
        Role::Subject if !one_of!(last, "user" "login") => Role::Neutral,
        other => other,
    }
}

fn is_made_to_be_seen(words: &[&str], before: &str, last: &str) -> bool {
    let has = |is: fn(&str) -> bool| words.iter().any(|word| is(word));
    // These have a secret half too, which is then called so.
    let is_the_open_half = last == "key"
        && !one_of!(before, "private" "secret" "preshared" "shared" "api" "auth" "admin")
        && (has(
            |word| one_of!(word, "captcha" "recaptcha" "hcaptcha" "turnstile" "posthog" "figma" "pgp" "gpg" "apt" "interactions" "verify"),
        ) || (has(|word| one_of!(word, "wireguard" "wg" "tailnet"))
            && has(|word| one_of!(word, "server" "peer" "gateway" "node" "hub"))));
    is_the_open_half
        || has(|word| {
            one_of!(word, "public" "publishable" "pub" "anon" "browser" "rum" "encrypted" "sealed" "wrapped" "ciphertext"
            "validation" "ownership" "dkim" "instrumentation" "idempotency" "example" "masked" "redacted" "checksum" "keyid")
        })
        || one_of!(last, "marker" "nonce" "trigger" "buster" "aud" "recipient" "md")
        || (has(|word| word == "acme") && has(|word| word == "challenge"))
        || (has(|word| word == "verification")
            && !has(|word| one_of!(word, "slack" "webhook" "origin" "secret")))
}

fn is_chosen_like_a_password(before: &str, last: &str) -> bool {
    let is_shared =
        one_of!(before, "shared" "preshared" "radius" "tacacs" "jwt" "session" "cookie" "bgp");
    (is_shared && one_of!(last, "secret" "key"))
        || last == "community"
        || matches!(
            (before, last),
            ("client" | "signing", "secret")
                | ("community", "string")
                | ("erlang", "cookie")
                | ("basic", "auth")
        )
}

fn of_other_words(words: &[&str], before: &str, last: &str) -> Role {
    match last {
        "key" if one_of!(before, "setup" "enrollment" "registration" "activation" "agent" "ingest" "ingestion" "sdk" "service") => {
            Role::Credential
        }
        "token" if before == "client" => Role::Credential,
        "key" if before == "routing" || words == ["key"] => Role::Stored,
        "key" if !one_of!(before, "" "s" "project" "cmk" "ssh" "blob" "lookup" "search" "flag") => {
            Role::Confidential
        }
        "encrypt" | "hmac" | "keytab" | "totp" | "cookie" | "gossip" => Role::Confidential,
        "verify" if words[0] == "x" || before == "origin" => Role::Confidential,
        "admin" | "api" | "signing" | "master" | "write" | "private" if before.is_empty() => {
            Role::Stored
        }
        _ => Role::Neutral,
    }
}
