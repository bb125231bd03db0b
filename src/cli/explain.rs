//! `outcrop explain`.

use std::path::PathBuf;

use anyhow::Context;
use clap::Args;

use super::client::Client;
use super::keys::ClaimArguments;
use super::{Outcome, output};
use crate::api::explain::{Explanation, Question};
use crate::policy::{Difference, NearMiss};

#[derive(Args)]
pub struct Explain {
    /// A name, or the address with which a block reads by location
    producer: String,
    output: Option<String>,
    /// For operators: explain the token in this file instead of your own
    #[arg(long, env = "OUTCROP_TOKEN_OF", value_name = "FILE", conflicts_with_all = ["as_issuer", "claims"])]
    token_of: Option<PathBuf>,
    /// For operators: explain a token from this issuer of the policy, with the claims of --claim
    #[arg(long, env = "OUTCROP_AS_ISSUER", value_name = "NAME")]
    as_issuer: Option<String>,
    #[command(flatten)]
    claims: ClaimArguments,
    #[command(flatten)]
    client: Client,
}

impl Explain {
    pub async fn run(self) -> Outcome {
        let read = |path: PathBuf| {
            std::fs::read_to_string(&path)
                .map(|text| text.trim_start_matches('\u{FEFF}').to_owned())
                .with_context(|| format!("cannot read {}", path.display()))
        };
        let (token, claims) = (self.token_of.map(read).transpose()?, self.claims.into_claims());
        let is_address = self.producer.contains('?');
        let reply = if token.is_none() && self.as_issuer.is_none() && claims.is_empty() {
            let query = [("producer", Some(self.producer)), ("output", self.output)];
            self.client.query(&["explain"], &query).await?
        } else {
            let question = Question {
                producer: self.producer,
                output: self.output,
                token,
                issuer: self.as_issuer,
                claims,
            };
            self.client.post(&["admin", "explain"], &question).await?
        };
        self.client.print(&reply, |explanation| describe(explanation, is_address))?;
        output::status(reply.parse::<Explanation>()?.allowed)
    }
}

fn describe(explanation: Explanation, is_address: bool) -> String {
    let Explanation { producer, consumers, refusal, state_refusal, near_misses, .. } = explanation;
    let mut lines = vec![match &refusal {
        None => "Allowed.".to_owned(),
        Some(cause) => format!("Not allowed: {} [{} {}]", cause.detail, cause.status, cause.code),
    }];
    if let Some(cause) = state_refusal.filter(|cause| Some(cause) != refusal.as_ref()) {
        lines.push(format!(
            "terraform_remote_state is refused: {} [{} {}]",
            cause.detail, cause.status, cause.code
        ));
    }
    lines.extend(
        producer
            .filter(|_| is_address)
            .map(|name| format!("The producer at that place is {name}.")),
    );
    lines.extend(matches(consumers, near_misses));
    output::lines(lines)
}

/// Whom the token speaks for, and whom nearly.
pub fn matches(consumers: Vec<String>, near_misses: Vec<NearMiss>) -> Vec<String> {
    let mut lines = vec![match consumers.is_empty() {
        true => "The token matches no consumer.".to_owned(),
        false => format!("The token matches: {}.", consumers.join(", ")),
    }];
    for miss in near_misses {
        lines.push(match miss.consumer {
            Some(consumer) => format!("An identity of {consumer} has this grant, but:"),
            None => "An identity of this workload has this grant, but:".to_owned(),
        });
        lines.extend(miss.differences.into_iter().map(|Difference { claim, actual, expected }| {
            let actual =
                if actual.is_null() { "is missing".to_owned() } else { format!("is {actual}") };
            let expected = expected.map_or("does not match".to_owned(), |patterns| {
                format!("must match {}", patterns.join(" or "))
            });
            format!("  the claim `{claim}` {actual}, and {expected}")
        }));
    }
    lines
}
