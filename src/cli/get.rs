//! `outcrop get` and `outcrop whoami`.

use std::collections::BTreeMap;

use anyhow::ensure;
use clap::Args;
use reqwest::Method;
use serde::Deserialize;

use super::client::Client;
use super::value_formats::{Format, may_be_special, unquoted};
use super::{Outcome, output};
use crate::api::bodies::{self, Deprecations, Output, Values};

#[derive(Args)]
pub struct Get {
    producer: String,
    /// One output, instead of all that are granted
    output: Option<String>,
    /// Print only the value, with no line end: a string as it is, anything else as JSON
    #[arg(long, env = "OUTCROP_RAW", requires = "output", conflicts_with = "json")]
    raw: bool,
    /// Print the values for another program. It fails where `terraform_remote_state` would
    #[arg(long, env = "OUTCROP_GET_FORMAT", conflicts_with_all = ["json", "raw"])]
    format: Option<Format>,
    /// An earlier release
    #[arg(long, env = "OUTCROP_RELEASE", value_name = "N")]
    release: Option<u64>,
    /// Take the last release if the producer is held or cannot be confirmed
    #[arg(long, env = "OUTCROP_STALE")]
    stale: bool,
    #[command(flatten)]
    client: Client,
}

#[derive(Deserialize)]
struct StateOutputs<'a> {
    #[serde(borrow)]
    outputs: BTreeMap<String, Output<'a>>,
}

impl Get {
    pub async fn run(self) -> Outcome {
        // A file of values cannot show what is withheld, and a default would stand in for that.
        let as_state = self.format.is_some() && self.output.is_none();
        let path: Vec<_> =
            ["producers", &self.producer, if as_state { "state" } else { "outputs" }]
                .into_iter()
                .chain(self.output.as_deref())
                .collect();
        let request = self
            .client
            .request(Method::GET, &path)?
            .query(&[("release", self.release), ("max_age", Some(0))]);
        let reply =
            self.client.send(request.query(&[("stale", self.stale.then_some("allow"))])).await?;
        if let Some(freshness) =
            reply.freshness.as_ref().filter(|freshness| *freshness != "current")
        {
            output::warn(&format!(
                "note: the producer is {freshness}, so its state may be newer than this"
            ));
        }
        if let Some(format) = self.format {
            let outputs = match self.output {
                Some(name) => [(name, reply.parse()?)].into(),
                None => reply.parse::<StateOutputs>()?.outputs,
            };
            for (name, Output { deprecated, .. }) in &outputs {
                ensure!(
                    !(format == Format::Dotenv && as_state && may_be_special(name)),
                    "a shell may act on a variable named {name:?}: if you mean to set it, ask for that output by name"
                );
                deprecated.iter().for_each(|message| {
                    output::warn(&output::deprecation(&self.producer, name, message))
                });
            }
            return output::print(
                &format.write(&outputs.into_iter().map(|(name, it)| (name, it.value)).collect())?,
            );
        }
        let deprecated = match self.output.clone() {
            Some(name) => Some(name).zip(reply.parse::<Output>()?.deprecated).into_iter().collect(),
            None => reply.parse::<Deprecations>()?.deprecated,
        };
        for (name, message) in deprecated {
            output::warn(&output::deprecation(&self.producer, &name, &message));
        }
        let Some(name) = self.output else {
            return self.client.print(&reply, |values| output::values_table(&values));
        };
        self.client.print(&reply, |Output { value, r#type, .. }| {
            if self.raw {
                return unquoted(value);
            }
            let (values, types) =
                ([(name.clone(), value.to_owned())].into(), [(name, r#type.to_owned())].into());
            output::values_table(&Values { values, types, withheld: [].into() })
        })
    }
}

#[derive(Args)]
pub struct Whoami {
    #[command(flatten)]
    client: Client,
}

impl Whoami {
    pub async fn run(self) -> Outcome {
        let reply = self.client.get(&["whoami"]).await?;
        self.client.print(&reply, describe_caller)
    }
}

fn describe_caller(
    bodies::Whoami { issuer, subject, consumers, operators, remit }: bodies::Whoami,
) -> String {
    let subject = subject.as_deref().unwrap_or("A token");
    let mut text = output::printable(&format!("{subject} from the issuer {issuer}")) + "\n";
    if !operators.is_empty() {
        let scope =
            remit.filter(|remit| !remit.is_everything()).map(|remit| format!(", for {remit}"));
        text += &format!("Operator: {}{}\n", operators.join(", "), scope.unwrap_or_default());
    }
    let grants = consumers.iter().flat_map(|consumer| {
        consumer.reads.iter().map(|(producer, outputs)| {
            [consumer.name.clone(), producer.clone(), outputs.join(", ")]
        })
    });
    match consumers.is_empty() {
        true => format!("{text}It matches no consumer.\n"),
        false => format!("{text}\n{}", output::table(["CONSUMER", "PRODUCER", "OUTPUTS"], grants)),
    }
}
