//! `outcrop status`.

use clap::Args;

use super::client::Client;
use super::{Outcome, output};
use crate::broker::operator::attention::{age, holder};
use crate::broker::operator::status::{self, Condition, ProducerStatus};
use crate::guard::Report;

#[derive(Args)]
pub struct Status {
    /// Show one producer in full
    producer: Option<String>,
    /// Exit with status 1 if anything needs attention
    #[arg(long, env = "OUTCROP_CHECK")]
    check: bool,
    #[command(flatten)]
    client: Client,
}

impl Status {
    pub async fn run(self) -> Outcome {
        let reply =
            self.client.query(&["admin", "status"], &[("producer", &self.producer)]).await?;
        let attention = reply.parse::<status::Status>()?.concerns();
        self.client.print(&reply, |status: status::Status| {
            let heading = [
                "PRODUCER",
                "CONDITION",
                "RELEASE",
                "STATE AGE",
                "CHECKED",
                "WITHHELD",
                "MIRRORS",
                "TRIGGERS",
                "LAST READ",
            ];
            let mut text = output::table(heading, status.producers.iter().map(summary));
            match self.producer {
                Some(_) => text.extend(status.producers.iter().map(details)),
                None => text += &guard_remarks(&status.producers),
            }
            text += &deprecations(&status.producers);
            text += if attention.is_empty() {
                "\nNothing needs attention.\n"
            } else {
                "\nNeeds attention:\n"
            };
            text + &output::lines(attention.iter().map(|line| format!("- {line}")))
        })?;
        output::status(!self.check || attention.is_empty())
    }
}

fn summary(producer: &ProducerStatus) -> [String; 9] {
    let share =
        |done: usize, all: usize| if all == 0 { "-".into() } else { format!("{done}/{all}") };
    let ProducerStatus { mirrors, triggers, .. } = producer;
    let condition = match producer.condition {
        Condition::Current if producer.no_outputs => "no outputs",
        Condition::Current => "current",
        Condition::Applying => "applying",
        Condition::Held => "held",
        Condition::Failing => "failing",
        Condition::NoState => "no state",
        Condition::Unchecked => "unchecked",
    };
    [
        producer.name.clone(),
        condition.into(),
        producer.release.map_or("-".into(), |release| release.to_string()),
        age(producer.state_written_at),
        age(producer.last_check),
        producer.withheld.len().to_string(),
        share(mirrors.iter().filter(|mirror| mirror.current).count(), mirrors.len()),
        share(triggers.iter().filter(|trigger| trigger.waiting.is_none()).count(), triggers.len()),
        age(producer.last_reads.iter().map(|read| read.at).max()),
    ]
}

fn details(producer: &ProducerStatus) -> String {
    let mut rows = vec![[
        "source".into(),
        producer.source.clone(),
        producer.serial.map(|serial| format!("serial {serial}")).unwrap_or_default(),
    ]];
    let mut row = |what: &str, name: &str, state: String| {
        rows.push([what.to_owned(), name.to_owned(), state])
    };
    if let Some(lock) = &producer.lock {
        row("lock", lock.id.as_deref().unwrap_or("-"), holder(lock));
    }
    for (name, reason) in &producer.withheld {
        row("withheld", name, reason.as_str().into());
    }
    for finding in &producer.leak_guard.findings {
        row(
            if finding.withheld { "suspected" } else { "warning" },
            &finding.output,
            producer.explain(finding),
        );
    }
    for note in &producer.leak_guard.notes {
        row("note", "-", note.clone());
    }
    for mirror in &producer.mirrors {
        let state = if mirror.current {
            "current".into()
        } else {
            format!("behind: {}", mirror.behind.join(", "))
        };
        row("mirror", &format!("{}/{}", mirror.consumer, mirror.name), state);
    }
    for trigger in &producer.triggers {
        row(
            "trigger",
            &format!("{}/{}", trigger.consumer, trigger.name),
            trigger.waiting.clone().unwrap_or("current".into()),
        );
    }
    for read in &producer.last_reads {
        row(
            "read by",
            &read.consumer,
            format!("release {}, {} ago", read.release, age(Some(read.at))),
        );
    }
    format!("\n{}", output::table(["WHAT", "NAME", "STATE"], rows))
}

/// Warnings and notes can last for good, so they are only counted, and do not fail `--check`.
fn guard_remarks(producers: &[ProducerStatus]) -> String {
    let counts = |producer: &ProducerStatus| {
        let Report { findings, notes } = &producer.leak_guard;
        let warnings = findings.iter().filter(|finding| !finding.withheld).count();
        (warnings + notes.len() > 0)
            .then(|| [producer.name.clone(), warnings.to_string(), notes.len().to_string()])
    };
    match producers.iter().filter_map(counts).collect::<Vec<_>>() {
        rows if rows.is_empty() => String::new(),
        rows => format!(
            "\nFrom the leak guard; `outcrop status PRODUCER` shows them:\n{}",
            output::table(["PRODUCER", "WARNINGS", "NOTES"], rows)
        ),
    }
}

/// A deprecation lasts until its consumers have moved, so it does not fail `--check`.
fn deprecations(producers: &[ProducerStatus]) -> String {
    let list = |names: &[String]| if names.is_empty() { "-".into() } else { names.join(", ") };
    let rows = producers.iter().flat_map(|producer| {
        producer.deprecated.iter().map(|each| {
            let (by_name, by_pattern) =
                (list(&each.granted_by_name), list(&each.granted_by_pattern));
            [producer.name.clone(), each.output.clone(), by_name, by_pattern, each.message.clone()]
        })
    });
    let heading = ["PRODUCER", "OUTPUT", "GRANTED BY NAME", "BY PATTERN", "MESSAGE"];
    match rows.collect::<Vec<_>>() {
        rows if rows.is_empty() => String::new(),
        rows => format!("\nDeprecated:\n{}", output::table(heading, rows)),
    }
}
