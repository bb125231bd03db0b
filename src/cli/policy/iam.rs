//! `outcrop policy iam`.

use std::path::PathBuf;

use anyhow::Context;
use clap::Args;

use crate::analysis::iam::{self, Actor, Document, Surroundings};
use crate::cli::{Outcome, output};

#[derive(Args)]
pub struct Iam {
    #[arg(env = "OUTCROP_POLICIES", value_name = "DIR")]
    folder: PathBuf,
    /// The IAM role or user that the server runs as
    #[arg(long, env = "OUTCROP_PRINCIPAL", value_name = "ARN")]
    principal: Actor,
    /// The role or user behind a `profile` of the policy. Repeat it for each
    #[arg(long, env = "OUTCROP_PROFILE", value_name = "NAME=ARN", value_parser = parse_profile)]
    profile: Vec<(String, Actor)>,
    /// The server's own region, for entries that name none
    #[arg(long, env = "OUTCROP_REGION", value_parser = parse_region)]
    region: Option<String>,
    /// Print only the document of this name, as AWS takes it
    #[arg(long, env = "OUTCROP_ONLY", value_name = "NAME")]
    only: Option<String>,
    /// Print `documents` and `findings` as JSON
    #[arg(long, env = "OUTCROP_JSON")]
    json: bool,
}

fn parse_profile(text: &str) -> Result<(String, Actor), &'static str> {
    let (name, arn) = text.split_once('=').ok_or("write the profile's name, `=` and an ARN")?;
    Ok((name.to_owned(), arn.parse()?))
}

fn parse_region(text: &str) -> Result<String, &'static str> {
    crate::policy::is_name(text)
        .then(|| text.to_owned())
        .ok_or("give a region such as eu-central-1")
}

impl Iam {
    pub fn run(self) -> Outcome {
        let profiles = self.profile.into_iter().collect();
        let surroundings =
            Surroundings { principal: self.principal, profiles, region: self.region };
        let generated = iam::generate(&super::load(&self.folder)?, &surroundings);
        let documents = &generated.documents;
        match &self.only {
            Some(name) => {
                let names = Vec::from_iter(documents.keys().map(String::as_str)).join(", ");
                let missing = || format!("no document is named {name}. There are: {names}");
                output::json(&documents.get(name).with_context(missing)?.policy)
            }
            None if self.json => output::json(&generated),
            None if documents.is_empty() && generated.findings.is_empty() => {
                output::print("The policy needs nothing from AWS.\n")
            }
            None => output::print(&Vec::from_iter(documents.iter().map(describe)).join("\n")),
        }?;
        generated.findings.iter().for_each(|finding| output::warn(&format!("finding: {finding}")));
        output::status(generated.findings.is_empty())
    }
}

fn describe((name, Document { kind, attach_to, policy }): (&String, &Document)) -> String {
    let place = match *kind {
        "trust" => "The trust policy of",
        _ if attach_to.starts_with("arn:") => "Attach it to",
        _ => "Attach it to the consumer's own roles in the account",
    };
    format!(
        "# {}\n# {place} {}\n{policy:#}\n",
        output::printable(name),
        output::printable(attach_to)
    )
}
