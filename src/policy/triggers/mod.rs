//! A consumer's triggers, and the platform team's alerts.

mod ci;

use std::time::Duration;

use url::Url;

pub use ci::{Atlantis, Dispatch, Github, GithubApp, GithubCredential, Gitlab, Hcp};

use crate::pattern::{Pattern, Patterns};
use crate::policy::syntax::{Field, Record, Remit, Secret, UrlRule, quoted};
use crate::release::{Changes, EventKind};

/// Alerts are delivered as the triggers of this consumer, whose name no policy can define.
pub const ALERTS: &str = "_alerts";
/// What a delivery fills into inputs and variables.
pub const TRIGGER_PLACEHOLDERS: [&str; 4] = ["consumer", "producer", "release", "delivery"];
const DEFAULT_MAX_PER_HOUR: u32 = 20;

type OutputPatterns = [(Pattern, Patterns)];

#[derive(Debug, Clone, PartialEq)]
pub struct Trigger {
    pub name: String,
    pub kind: TriggerKind,
    /// Output patterns by producer pattern. `None` for all that is granted.
    on: Option<Vec<(Pattern, Patterns)>>,
    pub debounce: Option<Duration>,
    /// How long it may wait for the stacks between a change and its consumer.
    pub after_upstream: Option<Duration>,
    /// Whether it fires for previews too.
    pub previews: bool,
    /// The most calls in an hour for one producer. A call beyond that pauses the trigger.
    pub max_per_hour: u32,
    digest: String,
}

#[derive(Debug, Clone, PartialEq, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum TriggerKind {
    Webhook(Webhook),
    Github(Github),
    Gitlab(Gitlab),
    Atlantis(Atlantis),
    Hcp(Hcp),
}

#[derive(Debug, Clone, PartialEq)]
pub struct Webhook {
    pub url: Url,
    /// One, or two during a rotation.
    pub secrets: Vec<Secret>,
}

#[derive(Debug)]
pub struct Alert {
    pub trigger: Trigger,
    pub on: Vec<EventKind>,
    pub remit: Remit,
}

impl Trigger {
    /// `reads` are the consumer's grants.
    pub(in crate::policy) fn read(record: &mut Record, reads: &OutputPatterns) -> Option<Self> {
        let name = record.optional("name", Field::name);
        let on = record.optional("on", |field| read_on(field, reads));
        let debounce = record.optional("debounce", Field::duration);
        let after_upstream = record.optional("after_upstream", Field::duration);
        let previews = record.get("previews").filter(|field| field.flag() == Some(true));
        let max_per_hour = record.optional("max_per_hour", |field| {
            field.parsed("a whole number above 0", |text| text.parse().ok().filter(|max| *max > 0))
        });
        let (kind_name, kind) = record.variant(&[
            ("webhook", |field| field.record(Webhook::read).map(TriggerKind::Webhook)),
            ("github", |field| field.record(Github::read).map(TriggerKind::Github)),
            ("gitlab", |field| field.record(Gitlab::read).map(TriggerKind::Gitlab)),
            ("atlantis", |field| Atlantis::read(field).map(TriggerKind::Atlantis)),
            ("hcp", |field| field.record(Hcp::read).map(TriggerKind::Hcp)),
        ])?;
        if let Some(field) = previews.filter(|_| !kind.passes_a_preview()) {
            field.report("this trigger would not pass the preview's id: give `{preview}` in its `inputs` or `variables`, or use a webhook");
        }
        let name = name.unwrap_or(kind_name.to_owned());
        Some(Self {
            digest: record.definition().digest(&[&name]),
            name,
            kind,
            on,
            debounce,
            after_upstream,
            previews: previews.is_some(),
            max_per_hour: max_per_hour.unwrap_or(DEFAULT_MAX_PER_HOUR),
        })
    }

    /// Changes with the entry and the name, but not with formatting or with Outcrop's version.
    pub fn digest(&self) -> &str {
        &self.digest
    }

    pub fn fires_on(&self, producer: &str, changes: &Changes) -> bool {
        changes.names().any(|name| self.on.as_ref().is_none_or(|on| covers(on, producer, name)))
    }

    /// Whether one call stands for every producer of a burst. A plan reads them all, while a
    /// webhook's body is about one, unless it is to start one plan for each wave.
    pub fn merges_producers(&self) -> bool {
        self.after_upstream.is_some()
            || self.debounce.is_some() && !matches!(self.kind, TriggerKind::Webhook(_))
    }
}

impl TriggerKind {
    /// If not, its pipeline would take a preview for a change.
    fn passes_a_preview(&self) -> bool {
        let has_id = |parameters: &[(String, String)]| {
            parameters.iter().any(|(_, text)| text.contains("{preview}"))
        };
        match self {
            Self::Webhook(_)
            | Self::Github(Github { dispatch: Dispatch::Repository { .. }, .. }) => true,
            Self::Github(Github { dispatch: Dispatch::Workflow { inputs, .. }, .. }) => {
                has_id(inputs)
            }
            Self::Gitlab(gitlab) => has_id(&gitlab.inputs) || has_id(&gitlab.variables),
            Self::Atlantis(_) | Self::Hcp(_) => false,
        }
    }

    pub fn as_str(&self) -> &'static str {
        self.into()
    }
}

fn covers(patterns: &OutputPatterns, producer: &str, output: &str) -> bool {
    patterns
        .iter()
        .any(|(producers, outputs)| producers.matches(producer) && outputs.matches(output))
}

fn read_on(field: Field, reads: &OutputPatterns) -> Option<Vec<(Pattern, Patterns)>> {
    if !field.is_map() || field.entries().is_empty() {
        return field.must_be("output patterns by producer pattern, such as { network: [vpc_id] }");
    }
    let read = |entry: Field| {
        let (producer, outputs) = (Pattern::new(entry.key), entry.patterns());
        let granted: Vec<_> = reads
            .iter()
            .filter(|(granted, _)| !producer.is_literal() || granted.matches(entry.key))
            .collect();
        let is_ungranted = |output: &&Pattern| {
            output.is_literal() && !granted.iter().any(|(_, names)| names.matches(output.as_str()))
        };
        let ungranted = match granted.is_empty() {
            true => Some(&producer),
            false => outputs.iter().find(is_ungranted),
        };
        if let Some(name) = ungranted {
            let name = quoted(name.as_str());
            entry.report(format!("`on` names {name}, which the consumer's `reads` do not grant"));
        } else if entry.items().count() == 0 {
            entry.must_be::<()>("a list of output names or patterns, such as [vpc_id] or [\"*\"]");
        }
        (producer, outputs)
    };
    Some(field.entries().into_iter().map(read).collect())
}

impl Webhook {
    fn read(record: &mut Record) -> Option<Self> {
        let url = record.required("url", |field| field.url(UrlRule::ANY));
        let secrets = record.required("secret", |field| match field.items().count() {
            1 | 2 => field.items().map(Secret::read).collect(),
            _ => field.must_be("one secret, or a list of two during a rotation"),
        });
        Some(Self { url: url?, secrets: secrets? })
    }
}

impl Alert {
    /// The events that an alert can be sent for, and is by default.
    pub const KINDS: [EventKind; 8] = [
        EventKind::Hold,
        EventKind::Withdrawal,
        EventKind::MirrorFailing,
        EventKind::MirrorRecovered,
        EventKind::TriggerFailing,
        EventKind::TriggerRecovered,
        EventKind::TriggerPaused,
        EventKind::LeftBehind,
    ];

    pub(in crate::policy) fn read(name: &str, record: &mut Record) -> Option<Self> {
        let on = record.optional("on", |field| match field.items().count() {
            0 => field.must_be("a list of events, such as [hold, withdrawal]"),
            _ => Some(field.items().filter_map(|item| item.choice(&Self::KINDS)).collect()),
        });
        let remit = Remit::read(record);
        let webhook = record.required("webhook", |field| field.record(Webhook::read))?;
        let trigger = Trigger {
            name: name.to_owned(),
            kind: TriggerKind::Webhook(webhook),
            on: None,
            debounce: None,
            after_upstream: None,
            previews: false,
            max_per_hour: u32::MAX,
            // A choice of other events is no reason to call a failing endpoint sooner.
            digest: record
                .definition()
                .without("", &["on", "producers", "consumers"])
                .digest(&[name]),
        };
        Some(Self { trigger, remit, on: on.unwrap_or(Self::KINDS.to_vec()) })
    }
}
