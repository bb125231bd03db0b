//! `outcrop diff`, `approve`, `acknowledge`, `forget` and `events`.

use clap::Args;
use reqwest::Method;
use serde::Serialize;

use super::client::Client;
use super::{Outcome, output};
use crate::api::admin;
use crate::broker::operator::diffs::{self, OutputDiff, TypedValue};

#[derive(Args)]
pub struct Diff {
    producer: String,
    /// The earlier release [default: the one before TO, or the last one during a hold]
    from: Option<u64>,
    /// The later release [default: the held state, or else the last release]
    to: Option<u64>,
    #[command(flatten)]
    client: Client,
}

impl Diff {
    pub async fn run(self) -> Outcome {
        let path = ["admin", "producers", &self.producer, "diff"];
        let reply = self.client.query(&path, &[("from", self.from), ("to", self.to)]).await?;
        self.client.print(&reply, describe)
    }
}

fn describe(diff: diffs::Diff) -> String {
    let release = |number: Option<u64>| number.map(|number| format!("release {number}"));
    let from = release(diff.from).unwrap_or("nothing".into());
    let to = release(diff.to)
        .unwrap_or_else(|| format!("the held state ({})", diff.hold.unwrap_or_default()));
    let table = match diff.outputs.is_empty() {
        true => "No shareable value differs.\n".to_owned(),
        false => output::table(
            ["OUTPUT", "CHANGE", "BEFORE", "AFTER"],
            diff.outputs.into_iter().map(row),
        ),
    };
    format!("{}: {from} to {to}\n\n{table}", diff.producer)
}

fn row((name, OutputDiff { before, after }): (String, OutputDiff)) -> [String; 4] {
    let (change, retyped) = match (&before, &after) {
        (None, _) => ("added", false),
        (_, None) => ("removed", false),
        (Some(before), Some(after)) => ("changed", before.r#type.get() != after.r#type.get()),
    };
    let show = |side: Option<TypedValue>| match side {
        Some(side) if retyped => format!("{} as {}", side.value, side.r#type),
        Some(side) => side.value.to_string(),
        None => "-".into(),
    };
    [name, change.into(), show(before), show(after)]
}

#[derive(Args)]
pub struct Approve {
    producer: String,
    /// The hold's id, from `outcrop status` or `outcrop diff`
    hold: String,
    #[command(flatten)]
    client: Client,
}

impl Approve {
    pub async fn run(self) -> Outcome {
        let body = admin::Approve { hold: self.hold };
        act(&self.client, &self.producer, "approve", &body, "Approved").await
    }
}

#[derive(Args)]
pub struct Acknowledge {
    producer: String,
    /// The output that was withdrawn
    output: String,
    #[command(flatten)]
    client: Client,
}

impl Acknowledge {
    pub async fn run(self) -> Outcome {
        let body = admin::Acknowledge { output: self.output };
        act(&self.client, &self.producer, "acknowledge", &body, "Acknowledged").await
    }
}

#[derive(Args)]
pub struct Forget {
    producer: String,
    #[command(flatten)]
    client: Client,
}

impl Forget {
    pub async fn run(self) -> Outcome {
        act(&self.client, &self.producer, "forget", &(), "Erased").await
    }
}

async fn act(
    client: &Client,
    producer: &str,
    action: &str,
    body: &impl Serialize,
    done: &str,
) -> Outcome {
    let reply = client.post(&["admin", "producers", producer, action], body).await?;
    client.print(&reply, |admin::Done { producer, release }| {
        format!("{done}. {}\n", output::at_release(&producer, release))
    })
}

#[derive(Args, Serialize)]
pub struct Page {
    /// How many, newest first
    #[arg(long, env = "OUTCROP_LIMIT", value_name = "N", default_value_t = 50, value_parser = clap::value_parser!(i64).range(1..=1000))]
    limit: i64,
    /// Go on from where an earlier page ended
    #[arg(long, env = "OUTCROP_BEFORE", value_name = "POSITION")]
    before: Option<i64>,
}

impl Page {
    pub fn footer(next_before: Option<i64>) -> String {
        next_before
            .map(|position| format!("\nOlder ones: --before {position}\n"))
            .unwrap_or_default()
    }
}

#[derive(Args)]
pub struct Events {
    /// Only this producer's
    producer: Option<String>,
    /// Only one kind, such as release, hold, approval, withdrawal or policy_loaded
    #[arg(long, env = "OUTCROP_KIND")]
    kind: Option<String>,
    #[command(flatten)]
    page: Page,
    #[command(flatten)]
    client: Client,
}

impl Events {
    pub async fn run(self) -> Outcome {
        let request = self.client.request(Method::GET, &["admin", "events"])?;
        let request = request.query(&[("producer", self.producer), ("kind", self.kind)]);
        let reply = self.client.send(request.query(&self.page)).await?;
        self.client.print(&reply, |admin::Events { events, next_before }| {
            let rows = events.into_iter().map(|event| {
                let fields = event.details.as_object().into_iter().flatten();
                let telling = fields.filter(|(_, value)| {
                    !value.is_null() && value.as_array().is_none_or(|items| !items.is_empty())
                });
                let details: Vec<_> =
                    telling.map(|(key, value)| format!("{key}={value}")).collect();
                [
                    event.at.to_string(),
                    event.kind.as_str().into(),
                    event.producer.unwrap_or("-".into()),
                    details.join(" "),
                ]
            });
            output::table(["TIME", "KIND", "PRODUCER", "DETAILS"], rows)
                + &Page::footer(next_before)
        })
    }
}
