//! Drafts the policy that grants each consumer what it uses today.

use std::path::Path;

use serde_json::Value;

use super::regularity::{self, Entry, Piece};
use super::survey::{Consumer, Reading};
use super::{Place, Survey};
use crate::policy::{self, Policy, PolicyFile, Whereabouts};

const PRODUCERS: &str = "\
# Drafted by `outcrop scan`. No credential, profile or role is copied from a stack: add what
# Outcrop itself needs to reach each state.
producers:
";

const CONSUMERS: &str = "\
# Drafted by `outcrop scan`. Say whose tokens each consumer accepts, as in
#
#   identities: [{ issuer: github, claims: { repository: acme/payments } }]
#
# and define that issuer once, in any file of this folder:
#
#   issuers:
#     github:
#       url: https://token.actions.githubusercontent.com
#       audience: outcrop
#       claims: { repository_owner_id: \"4711\" }
consumers:
";

/// Each file's name and text. What `existing` defines is left out.
pub fn draft(survey: &Survey, existing: &Policy) -> Vec<(&'static str, String)> {
    let places =
        survey.producers.iter().filter_map(|(name, it)| Some((name.as_str(), it.place.as_ref()?)));
    let places = Vec::from_iter(places);
    let producers = Vec::from_iter(places.iter().map(|(name, place)| producer(name, place)));
    let is_right = |entries: &[Entry]| defines(&written(PRODUCERS, entries), &places);
    let producers = regularity::folded(&producers, regularity::discoverable(&producers), is_right);
    let producers = regularity::folded(&producers, regularity::listable(&producers), is_right);

    let new = survey
        .consumers
        .iter()
        .filter(|(name, it)| !it.reads.is_empty() && !existing.consumers.contains_key(*name));
    let consumers = Vec::from_iter(new.map(|(name, it)| consumer(name, it)));
    let consumers = regularity::folded(&consumers, regularity::listable(&consumers), |_| true);
    [("producers.yaml", PRODUCERS, producers), ("consumers.yaml", CONSUMERS, consumers)]
        .into_iter()
        .filter(|(_, _, entries)| !entries.is_empty())
        .map(|(name, heading, entries)| (name, written(heading, &entries)))
        .collect()
}

/// Whether a policy gives each state its name and no other, with no warning.
fn defines(text: &str, places: &[(&str, &Place)]) -> bool {
    let file = PolicyFile { path: "/producers.yaml".into(), text: Ok(text.to_owned()) };
    let Ok(policy) = policy::parse(Path::new("/"), &[file]) else { return false };
    let is_defined =
        |(name, Place { source, .. }): &(&str, &Place)| match policy.producers.get(*name) {
            Some(explicit) => explicit.source.place() == source.place(),
            None => {
                let state = Whereabouts { place: source.place(), key: source.key() };
                policy.families.iter().filter_map(|family| family.name_at(&state)).eq([*name])
            }
        };
    policy.warnings.is_empty() && places.iter().all(is_defined)
}

fn written(heading: &str, entries: &[Entry]) -> String {
    let mut text = heading.to_owned();
    for Entry { name, for_each, body } in entries {
        text += &format!("  {}:\n", scalar(name));
        if let Some((variable, values)) = for_each {
            text += &format!("    for_each: {{ {variable}: {} }}\n", list(values.iter()));
        }
        text.extend(body.iter().map(|piece| match piece {
            Piece::Syntax(syntax) => syntax.clone(),
            Piece::Text(text) | Piece::Key(text) => scalar(text),
        }));
    }
    text
}

fn syntax(text: impl Into<String>) -> Piece {
    Piece::Syntax(text.into())
}

fn producer(name: &str, place: &Place) -> Entry {
    let mut body = vec![syntax("    source:\n")];
    for (kind, settings) in place.written.as_object().into_iter().flatten() {
        body.push(syntax(format!("      {kind}:\n")));
        for (key, value) in settings.as_object().into_iter().flatten() {
            body.push(syntax(format!("        {key}: ")));
            body.push(match value.as_str() {
                Some(text) if matches!(key.as_str(), "key" | "prefix") => {
                    Piece::Key(text.to_owned())
                }
                Some(text) => Piece::Text(text.to_owned()),
                None => syntax(flow(value)),
            });
            body.push(syntax("\n"));
        }
    }
    Entry { name: name.to_owned(), for_each: None, body }
}

fn consumer(name: &str, consumer: &Consumer) -> Entry {
    let grants = Vec::from_iter(consumer.reads.iter().flat_map(|(name, it)| grant(name, it)));
    let has_grant = grants.iter().any(|piece| matches!(piece, Piece::Text(_)));
    let start =
        syntax(format!("    identities: []\n    reads:{}\n", if has_grant { "" } else { " {}" }));
    Entry {
        name: name.to_owned(),
        for_each: None,
        body: [start].into_iter().chain(grants).collect(),
    }
}

fn grant(producer: &str, reading: &Reading) -> Vec<Piece> {
    let mut comments = Vec::new();
    if !reading.withheld.is_empty() {
        let names = list(reading.withheld.keys());
        comments.push(format!("Never shared, so get them another way: {producer}: {names}"));
    }
    // Naming a withheld output in a grant would fail every read.
    let shared =
        Vec::from_iter(reading.outputs.iter().filter(|name| !reading.withheld.contains_key(*name)));
    let outputs = if reading.all_outputs {
        comments.push("Which outputs it uses could not be told. Narrow this if you can.".into());
        Some("[\"*\"]".to_owned())
    } else if reading.outputs.is_empty() {
        comments.push(
            "It uses no output of this one: delete that block, and this grant of nothing.".into(),
        );
        Some("[\"none-*\"]".to_owned())
    } else {
        (!shared.is_empty()).then(|| list(shared.into_iter()))
    };
    let line = outputs.map(|it| {
        [syntax("      "), Piece::Text(producer.to_owned()), syntax(format!(": {it}\n"))]
    });
    comments
        .iter()
        .map(|it| syntax(format!("      # {it}\n")))
        .chain(line.into_iter().flatten())
        .collect()
}

fn list<'a>(names: impl Iterator<Item = &'a String>) -> String {
    format!("[{}]", names.map(|name| scalar(name)).collect::<Vec<_>>().join(", "))
}

fn flow(value: &Value) -> String {
    let Some(members) = value.as_object() else { return scalar(value.as_str().unwrap_or("")) };
    let members = members.iter().map(|(key, value)| format!("{}: {}", scalar(key), flow(value)));
    format!("{{ {} }}", members.collect::<Vec<_>>().join(", "))
}

fn scalar(text: &str) -> String {
    let is_plain = text.starts_with(|first: char| first.is_ascii_alphabetic())
        && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-./".contains(&byte))
        && !text.eq_ignore_ascii_case("null");
    let escaped = |character: char| match character {
        '"' | '\\' => format!("\\{character}"),
        ' '..='~' => character.to_string(),
        _ => format!("\\U{:08X}", u32::from(character)),
    };
    match is_plain {
        true => text.to_owned(),
        false => format!("\"{}\"", text.chars().map(escaped).collect::<String>()),
    }
}
