//! `outcrop status`.

use std::process::ExitCode;

use clap::Args;
use jiff::Timestamp;
use reqwest::Method;

use super::client::Client;
use super::{Outcome, output};
use crate::broker::operator::status::{self, Condition, ProducerStatus};
use crate::guard::{Finding, Reason, Report};
use crate::release::{HoldKind, Lock};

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
        let request = self
            .client
            .request(Method::GET, &["admin", "status"])?
            .query(&[("producer", &self.producer)]);
        let reply = self.client.send(request).await?;
        let attention = attention(&reply.parse()?);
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
            text.extend(attention.iter().map(|line| format!("- {}\n", output::printable(line))));
            text
        })?;
        Ok(if self.check && !attention.is_empty() { ExitCode::FAILURE } else { ExitCode::SUCCESS })
    }
}

fn age(since: Option<Timestamp>) -> String {
    since.map_or("-".into(), |since| crate::time::age(since, Timestamp::now()))
}

fn summary(producer: &ProducerStatus) -> [String; 9] {
    let share =
        |done: usize, all: usize| if all == 0 { "-".into() } else { format!("{done}/{all}") };
    let ProducerStatus { mirrors, triggers, .. } = producer;
    let condition = match producer.condition {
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
        row(if finding.withheld { "suspected" } else { "warning" }, &finding.output, why(finding));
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

fn why(Finding { evidence, address, advice, .. }: &Finding) -> String {
    format!("holds text of {address} ({} evidence); if harmless, add `{advice}`", evidence.as_str())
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

fn holder(lock: &Lock) -> String {
    format!(
        "locked by {} for {}",
        lock.who.as_deref().unwrap_or("someone unknown"),
        age(lock.created)
    )
}

fn attention(status: &status::Status) -> Vec<String> {
    let policy = status.policy.errors.iter().map(|error| format!("policy: not loaded: {error}"));
    let producers = status.producers.iter().flat_map(|producer| {
        producer_attention(producer).into_iter().map(|line| format!("{}: {line}", producer.name))
    });
    let departed = status.departed_mirrors.iter().map(|mirror| {
        let outlook = match &mirror.error {
            Some(why) => format!("Its purge is failing: {why}"),
            None if mirror.purging => "It is being purged".into(),
            None => "`outcrop purge` deletes them".into(),
        };
        format!(
            "the mirror {}/{} left the policy, and its entries remain at {}. {outlook}",
            mirror.consumer, mirror.name, mirror.location
        )
    });
    let departed = departed.chain(status.departed_producers.iter().map(|name| {
        format!("{name} left the policy, and its values are still stored: `outcrop forget {name}` erases them")
    }));
    let listings = status.discovery.listings.iter().filter_map(|(name, listing)| {
        listing.error.as_ref().map(|error| format!("{name}: {} [{}]", error.detail, error.code))
    });
    let discovery = listings.chain(status.discovery.problems.iter().cloned());
    let alerts = status.alert_errors.iter().map(|(name, error)| format!("alert {name}: {error}"));
    let queues =
        status.event_errors.iter().map(|(name, error)| format!("event queue {name}: {error}"));
    let issuers =
        status.issuer_errors.iter().map(|(name, error)| format!("issuer {name}: {error}"));
    policy
        .chain(issuers)
        .chain(discovery)
        .chain(queues)
        .chain(alerts)
        .chain(producers)
        .chain(departed)
        .collect()
}

fn producer_attention(producer: &ProducerStatus) -> Vec<String> {
    let name = &producer.name;
    let mut lines = Vec::new();
    lines.extend(producer.error.iter().map(|error| format!("{} [{}]", error.detail, error.code)));
    if producer.condition == Condition::NoState {
        lines.push(format!("there is no state at {}, so reads get 404", producer.source));
    }
    if let Some(hold) = producer.hold.as_ref().filter(|hold| hold.blocks_reads()) {
        let (why, age, id) = (HoldKind::describe(&hold.reasons), age(Some(hold.since)), &hold.id);
        lines.push(format!("held for {age}: {why}. See `outcrop diff {name}`; to release it: outcrop approve {name} {id}"));
    }
    match &producer.lock {
        Some(lock) if producer.lock_abandoned => {
            lines.push(format!(
                "{}; if that job is dead, run `terraform force-unlock` in the stack",
                holder(lock)
            ));
        }
        Some(lock) if producer.reads_wait => {
            lines.push(format!("being applied, and reads wait for that: {}", holder(lock)))
        }
        Some(lock) => lines.push(format!("being applied: {}", holder(lock))),
        None => {}
    }
    if producer.newly_tainted > 0 {
        lines.push(format!(
            "a release came with newly tainted resources ({}), so its apply failed and its outputs may be half updated. Apply the stack again",
            producer.newly_tainted
        ));
    }
    let is_acknowledged = |output: &str| {
        producer.withdrawals.iter().any(|withdrawal| {
            withdrawal.output == output
                && withdrawal.reason == Reason::SuspectedSecret
                && withdrawal.acknowledged
        })
    };
    for finding in &producer.leak_guard.findings {
        if finding.withheld && !is_acknowledged(&finding.output) {
            lines.push(format!(
                "`{}` is withheld: it {}. Otherwise flag it `sensitive`",
                finding.output,
                why(finding)
            ));
        }
    }
    for withdrawal in producer.withdrawals.iter().filter(|withdrawal| !withdrawal.acknowledged) {
        let list =
            |names: &[String]| if names.is_empty() { "nobody".into() } else { names.join(", ") };
        let (output, exposure) = (&withdrawal.output, &withdrawal.exposure);
        let advice = if withdrawal.reason == Reason::Policy {
            "Rotate it if it is a secret"
        } else {
            "Rotate it"
        };
        lines.push(format!(
            "`{output}` was withdrawn ({}); read by {}, mirrored to {}. {advice}, then run `outcrop acknowledge {name} {output}`",
            withdrawal.reason.as_str(),
            list(&exposure.read_by),
            list(&exposure.mirrored_to),
        ));
    }
    for mirror in &producer.mirrors {
        let problems = mirror.problems.iter().map(|(output, why)| format!("`{output}`: {why}"));
        let problems = mirror.error.iter().cloned().chain(problems);
        lines.extend(
            problems.map(|why| format!("mirror {}/{}: {why}", mirror.consumer, mirror.name)),
        );
    }
    for trigger in &producer.triggers {
        lines.extend(
            trigger
                .waiting
                .iter()
                .map(|why| format!("trigger {}/{}: {why}", trigger.consumer, trigger.name)),
        );
    }
    lines
}
