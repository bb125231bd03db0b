//! The JSON Schema of one policy file, for editors. The parser has the last word, and the tests
//! here hold the two together.

mod consumers;
mod producers;
mod shapes;
#[cfg(test)]
mod tests;

use serde_json::{Value, json};

use super::triggers::Alert;
use crate::policy::checks::breadth;
use crate::policy::syntax::FOR_EACH;
use crate::release::EventKind;
use shapes::*;

const NAME: &str = "^[A-Za-z0-9][A-Za-z0-9_.-]*$";
const NAME_WITH_PLACEHOLDERS: &str = "^[A-Za-z0-9{][A-Za-z0-9_.{}-]*$";

pub fn schema() -> Value {
    let section = |mut entry: Value| {
        entry["properties"][FOR_EACH] = json!({
            "allOf": [named(FOR_EACH)],
            "description": "Values by placeholder, for an entry with each combination. Or a list of such maps",
        });
        let mut section = map(entry);
        section["propertyNames"] = json!({"pattern": NAME_WITH_PLACEHOLDERS});
        section
    };
    let sections = [
        ("issuers", "Who may sign tokens", section(issuer())),
        ("producers", "States whose outputs are shared", section(producers::producer())),
        ("consumers", "Who gets which outputs", section(consumers::consumer())),
        ("operators", "Platform engineers", section(operator())),
        ("console", "Where the console is, and how operators sign in", console()),
        ("events", "Queues that carry S3's notifications", section(queue())),
        ("alerts", "Webhooks for the platform team", section(alert())),
        ("tests", "Cases for `outcrop policy test`", section(case())),
    ];
    let mut schema = record(&[], sections);
    schema["$schema"] = "http://json-schema.org/draft-07/schema#".into();
    schema["title"] = "Outcrop policy file".into();
    schema["definitions"] = definitions();
    schema
}

fn definitions() -> Value {
    let secret_places = [
        ("env", "The name of an environment variable", text()),
        ("file", "A file, from this file's folder", text()),
    ];
    let identity = [
        ("issuer", "A name among the policy's issuers", text()),
        ("claims", "Patterns that a token must all match. A list means any of", named("claims")),
    ];
    let assumed = [
        ("external_id", "What the role's trust policy demands", text()),
        ("source_identity", "Who is behind the session", text()),
        ("tags", "Session tags", map(text())),
        ("transitive_tag_keys", "Those of them that later roles keep", list(text())),
    ];
    let web_identity = [
        ("web_identity_token", "An OIDC token", secret()),
        ("web_identity_token_file", "A file with one", text()),
    ];
    json!({
        "assume_role": role(assumed),
        "web_identity": role(web_identity),
        "claims": map(json!({"anyOf": [list(text()), named("claims")]})),
        "for_each": list(map(list(text()))),
        "identities": list(record(&["issuer", "claims"], identity)),
        "mirror": consumers::mirror(),
        "outputs": list(matching(r"^([A-Za-z0-9_*-]|[^\x00-\x7F])+$")),
        "secret": variant(&[], secret_places, []),
        "state_key": producers::state_key(),
        "trigger": consumers::trigger(),
        "webhook": consumers::webhook(),
    })
}

fn waiver() -> Key {
    (breadth::WAIVER, "Silences the warnings that this entry is broad", flag())
}

fn issuer() -> Value {
    let keys = [
        ("url", "Must equal the token's iss", text()),
        ("audience", "The token's aud must hold one of these", list(text())),
        ("claims", "Demanded of every token from this issuer", named("claims")),
        ("jwks_url", "Where the keys are. Default: found by OIDC discovery", url()),
        ("jwks_file", "A file of keys", text()),
        (
            "kubernetes",
            "The cluster to fetch the keys from, with credentials",
            record(&[], kubernetes()),
        ),
        (
            "session_lifetime",
            "Lets its tokens be traded for sessions that last this long",
            duration(),
        ),
    ];
    record(&["url", "audience"], keys)
}

fn operator() -> Value {
    let keys = [("identities", "Who may act as this operator", named("identities")), waiver()];
    record(&[], keys.into_iter().chain(remit()))
}

fn remit() -> [Key; 2] {
    [
        (
            "producers",
            "Only these producers. With neither this nor consumers, everything",
            list(text()),
        ),
        (
            "consumers",
            "Only these consumers. With neither this nor producers, everything",
            list(text()),
        ),
    ]
}

fn console() -> Value {
    let client = [
        ("issuer", "A name among the policy's issuers", text()),
        ("client_id", "The audience of ID tokens", text()),
        ("client_secret", "Left out for a public client", secret()),
        ("scopes", "Besides openid. Default: profile and email", list(text())),
    ];
    let keys = [
        ("url", "Outcrop's address in a browser, with no path", url()),
        ("session_lifetime", "Default: 8h", duration()),
        (
            "oidc",
            "The provider that operators sign in at",
            record(&["issuer", "client_id"], client),
        ),
    ];
    needing("oidc", "url", record(&[], keys))
}

fn queue() -> Value {
    let sqs = aws(&["queue_url"], [("queue_url", "The queue's URL", url())], &["sqs"]);
    variant(&[], [("sqs", "Amazon SQS", sqs)], [])
}

fn alert() -> Value {
    let keys = [
        ("webhook", "Where alerts go", named("webhook")),
        (
            "on",
            "Which events to send. Default: all",
            list(choice(Alert::KINDS.map(EventKind::as_str))),
        ),
    ];
    record(&["webhook"], keys.into_iter().chain(remit()))
}

fn case() -> Value {
    let subjects = [
        ("issuer", "The issuer of the token that is supposed", text()),
        ("consumer", "A consumer to test, in place of a token", text()),
    ];
    let others = [
        ("claims", "The token's claims", named("claims")),
        ("can_read", "Outputs by producer, all of which it must get", map(named("outputs"))),
        (
            "cannot_read",
            "Output patterns by producer pattern, none of which it may get",
            map(named("outputs")),
        ),
        ("operator", "Whether the token must be an operator's", flag()),
        ("refused", "The token must fail its issuer's demands", flag()),
    ];
    needing("issuer", "claims", variant(&[], subjects, others))
}
