//! `outcrop catalog`.

use anyhow::ensure;
use clap::Args;

use super::client::Client;
use super::{Outcome, output};
use crate::broker::reads::catalog::{self, ConsumerEntry, ListedProducer};
use crate::guard::yaml_text;
use crate::pattern::Pattern;

#[derive(Args)]
pub struct Catalog {
    /// Only the producers that match this name or pattern
    producer: Option<String>,
    /// Only the outputs that match this name or pattern
    output: Option<String>,
    #[command(flatten)]
    client: Client,
}

impl Catalog {
    pub async fn run(self) -> Outcome {
        let mut found: catalog::Catalog = self.client.get(&["catalog"]).await?.parse()?;
        if let Some(names) = self.producer.map(Pattern::new) {
            found.producers.retain(|producer| names.matches(&producer.name));
            ensure!(!found.producers.is_empty(), "no producer with `listed: true` matches {names}");
        }
        if let Some(names) = self.output.map(Pattern::new) {
            found.producers.retain_mut(|producer| {
                producer.outputs.retain(|name, _| names.matches(name));
                !producer.outputs.is_empty()
            });
            ensure!(!found.producers.is_empty(), "no shareable output matches {names}");
        }
        match found.producers.is_empty() {
            _ if self.client.json => output::json(&found),
            true => output::print("No producer has `listed: true`.\n"),
            false => {
                let lines = found.consumers.iter().map(|one| lines_to_add(one, &found.producers));
                output::print(&(table(&found.producers) + &lines.collect::<String>()))
            }
        }
    }
}

fn table(producers: &[ListedProducer]) -> String {
    let mut rows = Vec::new();
    for ListedProducer { name, owner, outputs, .. } in producers {
        let mut row = |output: &str, ty: String, access: String| {
            rows.push([
                name.clone(),
                owner.clone().unwrap_or("-".into()),
                output.into(),
                ty,
                access,
            ]);
        };
        for (name, listed) in outputs {
            let access = if listed.granted { "granted" } else { "not granted" };
            let remark = if listed.deprecated { ", deprecated" } else { "" };
            row(name, output::type_name(&listed.r#type), format!("{access}{remark}"));
        }
        if outputs.is_empty() {
            row("-", "-".into(), "-".into());
        }
    }
    output::table(["PRODUCER", "OWNER", "OUTPUT", "TYPE", "ACCESS"], rows)
}

fn lines_to_add(consumer: &ConsumerEntry, producers: &[ListedProducer]) -> String {
    let ConsumerEntry { name, entry, for_each, other_values } = consumer;
    let (mut grants, mut foreign, mut text) = (String::new(), Vec::new(), String::new());
    for producer in producers {
        let wanted = producer.outputs.iter().filter(|(_, listed)| !listed.granted);
        let wanted = Vec::from_iter(wanted.map(|(name, _)| yaml_text(name))).join(", ");
        let written = with_placeholders(&producer.name, consumer);
        if wanted.is_empty() {
            continue;
        } else if other_values.iter().any(|value| around(&written, value).is_some()) {
            foreign.push(producer.name.as_str());
        } else {
            grants += &output::lines([format!("      {}: [{wanted}]", yaml_text(&written))]);
        }
    }
    if !foreign.is_empty() {
        text += &format!(
            "\nThese are named after another instance of {entry}, and a grant there would reach them all. \
             To let {name} alone read one, add a second consumer with its identity: {}\n",
            foreign.join(", ")
        );
    }
    if !grants.is_empty() {
        let reach =
            if for_each.is_empty() { "" } else { ", and every other instance of its entry," };
        text += &format!(
            "\nTo let {name}{reach} read what is not granted, add what it needs of this to the policy:\n\n\
             consumers:\n  {}:\n    reads:\n{grants}",
            yaml_text(entry)
        );
    }
    text
}

/// In a template, a producer's plain name would grant one environment's outputs to all of them.
fn with_placeholders(producer: &str, consumer: &ConsumerEntry) -> String {
    let mut values = Vec::from_iter(&consumer.for_each);
    values.sort_by_key(|(_, value)| std::cmp::Reverse(value.len()));
    values.into_iter().fold(producer.to_owned(), |name, (placeholder, value)| {
        around(&name, value)
            .map_or(name.clone(), |(before, after)| format!("{before}{{{placeholder}}}{after}"))
    })
}

/// What stands before and after whole words of a name.
fn around<'a>(name: &'a str, words: &str) -> Option<(&'a str, &'a str)> {
    let is_boundary = |text: Option<char>| text.is_none_or(|sign| "-._".contains(sign));
    let mut splits =
        name.match_indices(words).map(|(at, _)| (&name[..at], &name[at + words.len()..]));
    splits.find(|(before, after)| {
        is_boundary(before.chars().next_back()) && is_boundary(after.chars().next())
    })
}
