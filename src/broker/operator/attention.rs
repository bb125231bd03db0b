//! What needs attention in a status, with its cause and its remedy. `outcrop status` and the console both show this.

use jiff::Timestamp;

use super::status::{Condition, ProducerStatus, Status, WithdrawalStatus};
use crate::guard::{Finding, Reason};
use crate::release::{HoldKind, Lock};

/// The worst first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Severity {
    /// Reads fail, or something that was asked for does not happen.
    Failing,
    /// A secret is in an output.
    Secret,
    Doubtful,
    /// It ends by itself.
    Passing,
}

#[derive(Debug, Clone)]
pub struct Concern {
    pub severity: Severity,
    /// A word or two.
    pub label: &'static str,
    /// Neither a producer nor a consumer for the installation's own.
    pub producer: Option<String>,
    /// If it is about these consumers' grants, mirrors or triggers.
    pub consumers: Vec<String>,
    /// Whether reads of the producer fail: those of these consumers, or else everyone's.
    pub stops_reads: bool,
    pub text: String,
}

impl Concern {
    fn new(severity: Severity, label: &'static str, text: String) -> Self {
        Self { severity, label, producer: None, consumers: Vec::new(), stops_reads: false, text }
    }

    fn stopping(label: &'static str, text: String) -> Self {
        Self { stops_reads: true, ..Self::new(Severity::Failing, label, text) }
    }

    fn of(self, consumer: &str) -> Self {
        Self { consumers: vec![consumer.to_owned()], ..self }
    }
}

impl std::fmt::Display for Concern {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        self.producer.iter().try_for_each(|name| write!(formatter, "{name}: "))?;
        formatter.write_str(&self.text)
    }
}

impl Status {
    /// The worst first, and among equals the installation's own.
    pub fn concerns(&self) -> Vec<Concern> {
        let mut all = self.of_installation();
        let own = self.producers.iter().map(|it| (it, it.own_concerns()));
        for (producer, concerns) in own.chain(self.upstream.iter().map(|it| (it, it.as_upstream())))
        {
            let concerns = concerns.into_iter().chain(producer.consumers_concerns());
            all.extend(
                concerns
                    .map(|concern| Concern { producer: Some(producer.name.clone()), ..concern }),
            );
        }
        all.sort_by_key(|concern| concern.severity);
        all
    }

    fn of_installation(&self) -> Vec<Concern> {
        let failing = |label, text| Concern::new(Severity::Failing, label, text);
        let doubtful = |label, text| Concern::new(Severity::Doubtful, label, text);
        let mut all = Vec::from_iter(
            self.policy
                .errors
                .iter()
                .map(|error| failing("policy rejected", format!("policy: not loaded: {error}"))),
        );
        all.extend(
            self.policy
                .warnings
                .iter()
                .map(|warning| failing("open to anyone", format!("policy: {warning}"))),
        );
        for (label, kind, errors) in [
            ("issuer failing", "issuer", &self.issuer_errors),
            ("queue failing", "event queue", &self.event_errors),
            ("alert failing", "alert", &self.alert_errors),
        ] {
            all.extend(
                errors
                    .iter()
                    .map(|(name, error)| failing(label, format!("{kind} {name}: {error}"))),
            );
        }
        for (name, listing) in &self.discovery.listings {
            all.extend(listing.error.iter().map(|error| {
                failing("listing failing", format!("{name}: {} [{}]", error.detail, error.code))
            }));
        }
        all.extend(
            self.discovery
                .problems
                .iter()
                .map(|problem| doubtful("not discovered", problem.clone())),
        );
        for mirror in &self.departed_mirrors {
            let (consumer, name, location) = (&mirror.consumer, &mirror.name, &mirror.location);
            let outlook = match &mirror.error {
                Some(why) => format!("Its purge is failing: {why}"),
                None if mirror.purging => "It is being purged".into(),
                None => format!("`outcrop purge` deletes them: outcrop purge {consumer} {name}"),
            };
            all.push(doubtful("mirror left", format!("the mirror {consumer}/{name} left the policy, and its entries remain at {location}. {outlook}")));
        }
        all.extend(self.departed_producers.iter().map(|name| doubtful("producer left", format!("{name} left the policy, and its values are still stored: `outcrop forget {name}` erases them"))));
        all
    }
}

impl ProducerStatus {
    fn as_upstream(&self) -> Vec<Concern> {
        let (label, what) = match self.condition {
            Condition::Held => ("held", "is held"),
            Condition::Failing => ("failing", "is failing"),
            _ => return Vec::new(),
        };
        vec![Concern::stopping(label, format!("another team's producer {what}, so reads fail"))]
    }

    fn own_concerns(&self) -> Vec<Concern> {
        let name = &self.name;
        let mut all = Vec::from_iter(self.error.iter().map(|error| {
            Concern::stopping("failing", format!("{} [{}]", error.detail, error.code))
        }));
        if self.condition == Condition::NoState && !self.ephemeral {
            all.push(Concern::stopping("no state", format!("there is no state at {}, so reads get 404. Apply the stack, or correct its `source`", self.source)));
        }
        if let Some(hold) = self.hold.as_ref().filter(|hold| hold.blocks_reads()) {
            let (why, age, id) =
                (HoldKind::describe(&hold.reasons), age(Some(hold.since)), &hold.id);
            all.push(Concern::stopping("held", format!("held for {age}: {why}. See `outcrop diff {name}`; to release it: outcrop approve {name} {id}")));
        }
        if let Some(holder) = self.lock.as_ref().map(holder) {
            let applying = |text| Concern::new(Severity::Passing, "applying", text);
            all.push(if self.lock_abandoned {
                let advice = "if that job is dead, run `terraform force-unlock` in the stack";
                Concern::new(Severity::Doubtful, "old lock", format!("{holder}; {advice}"))
            } else if self.reads_wait {
                applying(format!("being applied, and reads wait for that: {holder}"))
            } else {
                applying(format!("being applied: {holder}"))
            });
        }
        if self.newly_tainted > 0 {
            let text = format!(
                "a release came with newly tainted resources ({}), so its apply failed and its outputs may be half updated. Apply the stack again",
                self.newly_tainted
            );
            all.push(Concern::new(Severity::Doubtful, "failed apply", text));
        }
        all.extend(
            self.withdrawals.iter().filter(|it| !it.acknowledged).map(|it| self.of_withdrawal(it)),
        );
        for finding in
            self.leak_guard.findings.iter().filter(|it| it.withheld && !self.is_acknowledged(it))
        {
            all.push(Concern::new(
                Severity::Secret,
                "suspected secret",
                format!("`{}` is withheld: it {}", finding.output, self.explain(finding)),
            ));
        }
        all
    }

    fn of_withdrawal(
        &self,
        WithdrawalStatus { output, reason, exposure, .. }: &WithdrawalStatus,
    ) -> Concern {
        let list =
            |names: &[String]| if names.is_empty() { "nobody".into() } else { names.join(", ") };
        let (read_by, mirrored_to) = (list(&exposure.read_by), list(&exposure.mirrored_to));
        let advice =
            if *reason == Reason::Policy { "Rotate it if it is a secret" } else { "Rotate it" };
        let text = format!(
            "`{output}` was withdrawn ({}); read by {read_by}, mirrored to {mirrored_to}. {advice}, then run `outcrop acknowledge {} {output}`",
            reason.as_str(),
            self.name
        );
        match *reason != Reason::Policy && exposure.read_by.len() + exposure.mirrored_to.len() > 0 {
            true => Concern::new(Severity::Secret, "exposed secret", text),
            false => Concern::new(Severity::Doubtful, "withdrawal", text),
        }
    }

    fn consumers_concerns(&self) -> Vec<Concern> {
        let mut all = Vec::new();
        if self.no_outputs && !self.broken_grants.is_empty() {
            all.push(Concern::stopping(
                "no outputs",
                "its state has no outputs, so reads get 404".into(),
            ));
        }
        for broken in &self.broken_grants {
            // A view that lacks an absent output is still served.
            all.push(Concern {
                consumers: broken.consumers.clone(),
                stops_reads: broken.withheld.is_some(),
                ..Concern::new(Severity::Failing, "broken grant", broken.to_string())
            });
        }
        all.extend(self.left_behind.iter().map(|late| {
            Concern::new(Severity::Doubtful, "left behind", late.to_string()).of(&late.consumer)
        }));
        for mirror in &self.mirrors {
            let problems =
                mirror.error.iter().cloned().chain(
                    mirror.problems.iter().map(|(output, why)| format!("`{output}`: {why}")),
                );
            all.extend(problems.map(|why| {
                Concern::new(
                    Severity::Failing,
                    "mirror failing",
                    format!("mirror {}/{}: {why}", mirror.consumer, mirror.name),
                )
                .of(&mirror.consumer)
            }));
        }
        for (trigger, why) in self.triggers.iter().filter_map(|it| Some((it, it.waiting.as_ref()?)))
        {
            let (severity, label) = match (trigger.paused, trigger.failing) {
                (true, _) => (Severity::Doubtful, "trigger paused"),
                (_, true) => (Severity::Failing, "trigger failing"),
                _ => (Severity::Passing, "trigger waiting"),
            };
            all.push(
                Concern::new(
                    severity,
                    label,
                    format!("trigger {}/{}: {why}", trigger.consumer, trigger.name),
                )
                .of(&trigger.consumer),
            );
        }
        all
    }

    pub fn is_acknowledged(&self, finding: &Finding) -> bool {
        self.withdrawals.iter().any(|it| {
            it.output == finding.output && it.reason == Reason::SuspectedSecret && it.acknowledged
        })
    }

    /// As the end of a sentence that began with the output.
    pub fn explain(&self, finding: &Finding) -> String {
        let entry = Some(&self.entry).filter(|entry| entry.contains('{'));
        let entry = entry.map(|entry| format!(" to the entry \"{entry}\"")).unwrap_or_default();
        format!(
            "{} ({} evidence); {}{entry}",
            finding.cause(),
            finding.evidence.as_str(),
            finding.next_steps()
        )
    }
}

pub fn age(since: Option<Timestamp>) -> String {
    since.map_or("-".into(), |since| crate::time::age(since, Timestamp::now()))
}

pub fn holder(lock: &Lock) -> String {
    format!(
        "locked by {} for {}",
        lock.who.as_deref().unwrap_or("someone unknown"),
        age(lock.created)
    )
}
