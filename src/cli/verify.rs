//! `outcrop verify`. Every request goes to `OUTCROP_URL`, and names only producers that the server
//! itself has listed, and locations that the plan has asked it for.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use anyhow::ensure;
use clap::Args;
use futures::{StreamExt, stream};
use serde::{Deserialize, Serialize};
use url::Url;

use super::client::Client;
use super::{Outcome, output, plan_file};
use crate::api::bodies::{Deprecations, Producers, Values, Whoami};
use crate::api::explain::Explanation;
use crate::api::rollouts::Upstream;
use crate::broker::rollouts::{QuietPlan, Unsettled};
use crate::state::plan::{
    Current, Difference, Installation, NO_GRANTED_PRODUCER, Origin, Plan, Recorded, Status, Verdict,
};

const CONCURRENT_READS: usize = 8;

#[derive(Args)]
pub struct Verify {
    /// What `terraform show -json PLAN` prints, or - for standard input. No value is sent or shown
    #[arg(value_name = "PLAN.json")]
    plan: PathBuf,
    /// Another address under which the plan knows this server. It is never called
    #[arg(long, env = "OUTCROP_ALIAS", value_name = "URL", value_delimiter = ',')]
    alias: Vec<Url>,
    /// A data source to leave unchecked, as this command prints its address
    #[arg(long, env = "OUTCROP_IGNORE", value_name = "ADDRESS", value_delimiter = ',')]
    ignore: Vec<String>,
    /// Succeed for a plan that has read nothing from Outcrop
    #[arg(long, env = "OUTCROP_ALLOW_NO_READS")]
    allow_no_reads: bool,
    /// Also fail if a stack above this one has a change to apply
    #[arg(long, env = "OUTCROP_UPSTREAM")]
    upstream: bool,
    /// If the plan passes and has nothing to apply, tell the server, which settles this stack in a rollout
    #[arg(long, env = "OUTCROP_REPORT")]
    report: bool,
    /// The producer whose state the plan is of, for a report by a consumer that `produces` several
    #[arg(long, env = "OUTCROP_STACK", value_name = "PRODUCER")]
    stack: Option<String>,
    #[command(flatten)]
    client: Client,
}

#[derive(Default, Serialize)]
struct Report {
    passed: bool,
    summary: &'static str,
    reads: Vec<Checked>,
    #[serde(skip_serializing_if = "Option::is_none")]
    unsettled: Option<Vec<Unsettled>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    reported: Option<bool>,
}

#[derive(Deserialize)]
struct Numbered {
    release: u64,
}

#[derive(Serialize)]
struct Checked {
    address: String,
    producer: Option<String>,
    #[serde(flatten)]
    status: Status,
    deprecated: BTreeMap<String, String>,
}

/// A producer, and the release that a read is pinned to.
type Source = (String, Option<u64>);
type Views = BTreeMap<Source, anyhow::Result<(Values, Deprecations, Numbered)>>;

impl Verify {
    pub async fn run(self) -> Outcome {
        let plan = plan_file::read(&self.plan)?;
        if plan.is_from_a_preview() {
            let summary =
                "The plan was made with a preview or a placeholder, and must never be applied.";
            return self.conclude(&Report { summary, ..Report::default() });
        }
        let (ignored, reads): (Vec<_>, Vec<_>) = (plan.reads(&self.installation(&plan).await?))
            .into_iter()
            .partition(|(address, _)| self.ignore.contains(address));
        let sources = reads.iter().filter_map(|(_, origin)| match origin {
            Origin::Outcrop(read) => Some((read.producer.clone(), read.release)),
            _ => None,
        });
        let views = stream::iter(sources.collect::<BTreeSet<_>>())
            .map(async |source| (source.clone(), self.view(source).await));
        let views: Views = views.buffer_unordered(CONCURRENT_READS).collect().await;

        let checked = reads.into_iter().map(|(address, origin)| check(address, origin, &views));
        let ignored =
            ignored.into_iter().map(|(address, _)| Checked::new(address, Status::Ignored));
        let mut report = Report::of(checked.chain(ignored).collect(), self.allow_no_reads);
        if self.upstream {
            let Upstream { unsettled } = self.client.get(&["upstream"]).await?.parse()?;
            if report.passed && !unsettled.is_empty() {
                (report.passed, report.summary) =
                    (false, "A stack above this one is behind: plan again once it has applied.");
            }
            report.unsettled = Some(unsettled);
        }
        if self.report {
            report.reported = Some(report.passed && plan.changes_nothing());
        }
        if report.reported == Some(true) {
            let followed = views.iter().filter(|((_, pinned), _)| pinned.is_none());
            let releases = followed
                .filter_map(|((producer, _), view)| {
                    Some((producer.clone(), view.as_ref().ok()?.2.release))
                })
                .collect();
            self.client
                .post(&["reports"], &QuietPlan { stack: self.stack.clone(), releases })
                .await?;
        }
        self.conclude(&report)
    }

    fn conclude(&self, report: &Report) -> Outcome {
        if self.client.json { output::json(report) } else { output::print(&report.describe()) }?;
        output::status(report.passed)
    }

    async fn installation(&self, plan: &Plan) -> anyhow::Result<Installation> {
        let Producers { producers } = self.client.get(&["producers"]).await?.parse()?;
        let Whoami { consumers, .. } = self.client.get(&["whoami"]).await?.parse()?;
        let mut installation = Installation {
            located: BTreeMap::new(),
            urls: self.alias.iter().chain([&self.client.url]).cloned().collect(),
            producers: producers.into_iter().map(|producer| producer.name).collect(),
            mirrors: consumers.into_iter().flat_map(|consumer| consumer.mirrors).collect(),
        };
        for (_, origin) in plan.reads(&installation) {
            let Origin::Unlocated(address) = origin else { continue };
            let reply = self.client.query(&["explain"], &[("producer", &address)]).await?;
            let Explanation { producer, .. } = reply.parse()?;
            installation.producers.extend(producer.clone());
            installation.located.extend(producer.map(|name| (address, name)));
        }
        Ok(installation)
    }

    async fn view(
        &self,
        (producer, release): Source,
    ) -> anyhow::Result<(Values, Deprecations, Numbered)> {
        output::checking(&producer);
        let query = [("release", release), ("max_age", Some(0))];
        let reply = self.client.query(&["producers", &producer, "outputs"], &query).await?;
        ensure!(
            release.is_some() || reply.freshness.as_deref() == Some("current"),
            "the producer is held or being applied, so its values may be about to change"
        );
        Ok((reply.parse()?, reply.parse()?, reply.parse()?))
    }
}

fn check(address: String, origin: Origin, views: &Views) -> Checked {
    let status = match origin {
        Origin::Outcrop(read) => return compare(address, read, views),
        Origin::Deferred => Status::Deferred,
        Origin::Elsewhere => Status::Elsewhere,
        Origin::Unlocated(_) => Status::Unverified { reason: NO_GRANTED_PRODUCER.to_owned() },
        Origin::Doubtful(reason) => Status::Unverified { reason: reason.to_owned() },
    };
    Checked::new(address, status)
}

fn compare(address: String, read: Recorded, views: &Views) -> Checked {
    let (status, deprecated) = match &views[&(read.producer.clone(), read.release)] {
        Err(error) => (Status::Unverified { reason: format!("{error:#}") }, BTreeMap::new()),
        Ok((Values { values, types, withheld }, Deprecations { deprecated }, _)) => {
            let withheld = withheld.keys().map(String::as_str).collect();
            let outputs = read.differences(&Current { values, types, withheld });
            let deprecated = deprecated.clone().into_iter().filter(|(name, _)| read.includes(name));
            let status =
                if outputs.is_empty() { Status::Unchanged } else { Status::Changed { outputs } };
            (status, deprecated.collect())
        }
    };
    Checked { address, producer: Some(read.producer), status, deprecated }
}

impl Checked {
    fn new(address: String, status: Status) -> Self {
        Self { address, producer: None, status, deprecated: BTreeMap::new() }
    }

    fn result(&self) -> String {
        let difference = |(name, difference): (&String, &Difference)| match difference {
            Difference::Changed => format!("{name} has changed"),
            Difference::Added => format!("{name} is new"),
            Difference::Removed => format!("{name} is gone or no longer granted"),
            Difference::Withheld => format!("{name} is now withheld"),
        };
        match &self.status {
            Status::Unchanged => "unchanged".to_owned(),
            Status::Changed { outputs } => {
                outputs.iter().map(difference).collect::<Vec<_>>().join("; ")
            }
            Status::Unverified { reason } => format!("cannot be checked: {reason}"),
            Status::Deferred => "will be read during the apply".to_owned(),
            Status::Elsewhere => "not checked: no sign that it is from Outcrop".to_owned(),
            Status::Ignored => "ignored".to_owned(),
        }
    }
}

impl Report {
    fn of(mut reads: Vec<Checked>, allow_no_reads: bool) -> Self {
        reads.sort_by(|one, other| one.address.cmp(&other.address));
        let verdict = Verdict::of(reads.iter().map(|read| &read.status), allow_no_reads);
        let summary = match verdict {
            Verdict::OutOfDate => "The plan is out of date: plan again.",
            Verdict::Unverified => {
                "The plan is not verified. If a data source is not from Outcrop, give it with --ignore."
            }
            Verdict::Unchanged { but_for_ignored: true } => {
                "What was checked is unchanged. The ignored data sources were not checked."
            }
            Verdict::Unchanged { .. } => "What the plan read from Outcrop is unchanged.",
            Verdict::NoReads { is_allowed: true } => {
                "The plan has read nothing from this Outcrop, so nothing was checked."
            }
            Verdict::NoReads { .. } => {
                "The plan has read nothing from this Outcrop. To accept that: --allow-no-reads."
            }
        };
        Self { passed: verdict.passes(), summary, reads, unsettled: None, reported: None }
    }

    fn describe(&self) -> String {
        let row = |read: &Checked| {
            [read.address.clone(), read.producer.clone().unwrap_or("-".into()), read.result()]
        };
        let mut text = match self.reads.is_empty() {
            true => String::new(),
            false => {
                output::table(["DATA SOURCE", "PRODUCER", "RESULT"], self.reads.iter().map(row))
                    + "\n"
            }
        };
        let warnings = self.reads.iter().flat_map(|read| {
            let producer = read.producer.as_deref().unwrap_or_default();
            read.deprecated
                .iter()
                .map(|(name, message)| output::deprecation(producer, name, message))
        });
        text.extend(warnings.collect::<BTreeSet<_>>().into_iter().map(|line| line + "\n"));
        let unsettled = self.unsettled.iter().flatten();
        text += &output::lines(unsettled.map(|stack| format!("upstream: {stack}")));
        let reported = match self.reported.filter(|_| self.passed) {
            Some(true) => " It has nothing to apply, and the server has been told.",
            Some(false) => {
                " It has changes, or leaves out a part of the stack, so nothing was reported."
            }
            None => "",
        };
        text + self.summary + reported + "\n"
    }
}
