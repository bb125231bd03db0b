//! `outcrop triggers` and `outcrop deliveries`.

use clap::{Args, Subcommand};
use reqwest::Method;

use super::client::{Client, Reply};
use super::{Outcome, output};
use crate::api::triggers::{self, TriggerName};
use crate::broker::operator::deliveries::{DeliveryDetail, TriggerReport};
use crate::trigger::{Attempt, DeliveryRecord, DeliveryState};

#[derive(Subcommand)]
pub enum Triggers {
    /// Show every trigger and alert, and why it is waiting, failing or paused
    List(Client),
    /// Send a test. In a CI service it starts a real plan
    Test(OneTrigger),
    /// End a pause, or retry now what is failing
    Resume(OneTrigger),
}

#[derive(Args)]
pub struct OneTrigger {
    /// As `outcrop triggers list` shows it
    #[arg(value_name = "CONSUMER/TRIGGER", value_parser = trigger_name)]
    name: TriggerName,
    #[command(flatten)]
    client: Client,
}

fn trigger_name(text: &str) -> Result<TriggerName, &'static str> {
    let (consumer, trigger) = text
        .split_once('/')
        .ok_or("expected a consumer and a trigger, such as payments/webhook")?;
    Ok(TriggerName { consumer: consumer.into(), trigger: trigger.into() })
}

impl OneTrigger {
    async fn post(&self, action: &str) -> anyhow::Result<Reply> {
        self.client.post(&["admin", "triggers", action], &self.name).await
    }
}

impl Triggers {
    pub async fn run(self) -> Outcome {
        match self {
            Self::List(client) => {
                let reply = client.get(&["admin", "triggers"]).await?;
                client.print(&reply, |triggers::Triggers { triggers }| {
                    let rows = triggers.into_iter().flat_map(trigger_rows);
                    output::table(["TRIGGER", "KIND", "STATE", "PRODUCER", "WHY"], rows)
                })
            }
            Self::Test(one) => print_result(&one.client, &one.post("test").await?),
            Self::Resume(one) => {
                one.client.print(&one.post("resume").await?, |report: TriggerReport| {
                    format!("Resumed {}/{}.\n", report.consumer, report.name)
                })
            }
        }
    }
}

fn trigger_rows(report: TriggerReport) -> Vec<[String; 5]> {
    let TriggerReport { consumer, name, kind, paused, error, mut waiting } = report;
    let state = match (paused, &error) {
        (Some(_), _) => "paused",
        (None, Some(_)) => "failing",
        (None, None) if waiting.is_empty() => "current",
        (None, None) => "waiting",
    };
    if waiting.is_empty() {
        waiting.insert("-".into(), error.unwrap_or_default());
    }
    let row =
        |(producer, why)| [format!("{consumer}/{name}"), kind.clone(), state.into(), producer, why];
    waiting.into_iter().map(row).collect()
}

#[derive(Subcommand)]
pub enum Deliveries {
    /// List what triggers have sent, are sending or have skipped
    List(List),
    /// Show one delivery, with every attempt
    Show(OneDelivery),
    /// Send a delivery again
    Replay(OneDelivery),
}

#[derive(Args)]
pub struct List {
    /// Only this consumer's, or one trigger's
    #[arg(value_name = "CONSUMER[/TRIGGER]")]
    of: Option<String>,
    /// Only those about this producer
    #[arg(long, env = "OUTCROP_PRODUCER")]
    producer: Option<String>,
    /// Only those in this state
    #[arg(long, env = "OUTCROP_STATE", value_parser = ["pending", "delivered", "failed", "skipped"])]
    state: Option<String>,
    #[command(flatten)]
    page: super::operate::Page,
    #[command(flatten)]
    client: Client,
}

#[derive(Args)]
pub struct OneDelivery {
    /// From `outcrop deliveries list`
    id: String,
    #[command(flatten)]
    client: Client,
}

impl Deliveries {
    pub async fn run(self) -> Outcome {
        match self {
            Self::List(list) => list.run().await,
            Self::Show(OneDelivery { id, client }) => {
                client.print(&client.get(&["admin", "deliveries", &id]).await?, describe)
            }
            Self::Replay(OneDelivery { id, client }) => {
                let request =
                    client.request(Method::POST, &["admin", "deliveries", &id, "replay"])?;
                print_result(&client, &client.send(request).await?)
            }
        }
    }
}

impl List {
    async fn run(self) -> Outcome {
        let mut names = self.of.iter().flat_map(|of| of.splitn(2, '/'));
        let request = self.client.request(Method::GET, &["admin", "deliveries"])?.query(&[
            ("consumer", names.next()),
            ("trigger", names.next()),
            ("producer", self.producer.as_deref()),
            ("state", self.state.as_deref()),
        ]);
        let reply = self.client.send(request.query(&self.page)).await?;
        self.client.print(&reply, |triggers::Deliveries { deliveries, next_before }| {
            delivery_table(&deliveries) + &super::operate::Page::footer(next_before)
        })
    }
}

fn delivery_table(records: &[DeliveryRecord]) -> String {
    let rows = records.iter().map(|DeliveryRecord { message, state, reason, attempt_count }| {
        [
            format!("{:.0}", message.created_at),
            message.id.clone(),
            format!("{}/{}", message.consumer, message.trigger),
            message.summary(),
            state.as_str().into(),
            attempt_count.to_string(),
            reason.clone(),
        ]
    });
    output::table(["TIME", "ID", "TRIGGER", "ABOUT", "STATE", "ATTEMPTS", "WHY"], rows)
}

fn describe(DeliveryDetail { record, attempts }: DeliveryDetail) -> String {
    let mut text = delivery_table(std::slice::from_ref(&record));
    if let Some(change) = record.message.announcement().filter(|change| !change.changes.is_empty())
    {
        let names: Vec<_> = change.changes.names().collect();
        text += &format!("\nOutputs: {}\n", output::printable(&names.join(", ")));
    }
    let rows = attempts.into_iter().map(|Attempt { at, result }| {
        let (took, detail) = match result {
            Some(result) => (format!("{}ms", result.milliseconds), result.detail),
            None => ("-".into(), "in flight, or cut short by a stop".into()),
        };
        [format!("{at:.0}"), took, detail]
    });
    if rows.len() > 0 {
        text += &format!("\n{}", output::table(["ATTEMPT", "TOOK", "ANSWER"], rows));
    }
    if record.state == DeliveryState::Pending {
        text +=
            &format!("\nNot finished. Look again: outcrop deliveries show {}\n", record.message.id);
    }
    text
}

/// Succeeds only if the delivery has.
fn print_result(client: &Client, reply: &Reply) -> Outcome {
    client.print(reply, describe)?;
    output::status(reply.parse::<DeliveryDetail>()?.record.state == DeliveryState::Delivered)
}
