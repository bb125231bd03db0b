//! What a trigger says: names, never values. Pure.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use utoipa::ToSchema;

use crate::release::{Changes, Event};

/// The store keeps this as JSON, so a new field needs a default.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[schema(as = DeliveryMessage)]
pub struct Message {
    /// The same in every attempt, so that receivers can drop repeats.
    pub id: String,
    /// `_alerts` for an alert.
    pub consumer: String,
    pub trigger: String,
    pub created_at: Timestamp,
    #[serde(flatten)]
    pub subject: Subject,
    /// The delivery that an operator had repeated.
    pub replay_of: Option<String>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(tag = "kind", rename_all = "snake_case")]
#[schema(as = DeliverySubject)]
pub enum Subject {
    Change(Announcement),
    Alert {
        event: Event,
    },
    Test,
    /// A change that is not merged yet.
    Preview {
        preview: String,
        producer: String,
        outputs: Vec<String>,
    },
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Announcement {
    pub producer: String,
    pub release: u64,
    pub previous_release: Option<u64>,
    pub published_at: Timestamp,
    #[serde(flatten)]
    pub changes: Changes,
    /// Those of the same burst, for which this delivery stands too.
    pub other_producers: Vec<String>,
}

pub(super) fn new_id() -> String {
    format!("msg_{:032x}", fastrand::u128(..))
}

impl Message {
    pub fn new(consumer: &str, trigger: &str, subject: Subject) -> Self {
        let (consumer, trigger) = (consumer.to_owned(), trigger.to_owned());
        Self {
            id: new_id(),
            consumer,
            trigger,
            created_at: crate::time::exact_now(),
            subject,
            replay_of: None,
        }
    }

    /// For a message that must be sent once, however often it is made.
    pub fn id_from(seed: &str) -> String {
        format!("msg_{:.32}", crate::digest::of(seed))
    }

    pub fn announcement(&self) -> Option<&Announcement> {
        match &self.subject {
            Subject::Change(announcement) => Some(announcement),
            _ => None,
        }
    }

    /// For one that no cursor drives. An operator watches a test or a replay, and nobody an old preview.
    pub fn is_retried(&self, now: Timestamp) -> bool {
        self.replay_of.is_none()
            && match self.subject {
                Subject::Alert { .. } => true,
                Subject::Preview { .. } => {
                    now.duration_since(self.created_at) < jiff::SignedDuration::from_hours(1)
                }
                _ => false,
            }
    }

    pub fn producer(&self) -> Option<&str> {
        match &self.subject {
            Subject::Change(announcement) => Some(&announcement.producer),
            Subject::Alert { event } => event.producer.as_deref(),
            Subject::Preview { producer, .. } => Some(producer),
            Subject::Test => None,
        }
    }

    /// The object that receivers get.
    pub(super) fn data(&self) -> Value {
        let mut data = match &self.subject {
            Subject::Change(announcement) => {
                let Announcement { producer, release, previous_release, changes, .. } =
                    announcement;
                let mut data = json!({
                    "consumer": self.consumer, "producer": producer,
                    "release": release, "previous_release": previous_release,
                    "added": changes.added, "changed": changes.changed, "removed": changes.removed,
                });
                if !announcement.other_producers.is_empty() {
                    data["other_producers"] = json!(announcement.other_producers);
                }
                data
            }
            Subject::Alert { event } => {
                let mut data = event.details.as_object().cloned().unwrap_or_default();
                data.insert("producer".into(), json!(event.producer));
                data.into()
            }
            Subject::Preview { preview, producer, outputs } => {
                json!({"consumer": self.consumer, "producer": producer, "preview": preview, "changed": outputs})
            }
            Subject::Test => {
                json!({"consumer": self.consumer, "trigger": self.trigger, "test": true})
            }
        };
        if let Some(original) = &self.replay_of {
            data["replay_of"] = json!(original);
        }
        data
    }

    /// Fills in the placeholders of an input or a variable.
    pub(super) fn fill(&self, template: &str) -> String {
        let release = self.announcement().map(|announcement| announcement.release.to_string());
        let preview = if let Subject::Preview { preview, .. } = &self.subject {
            preview.as_str()
        } else {
            ""
        };
        template
            .replace("{preview}", preview)
            .replace("{consumer}", &self.consumer)
            .replace("{producer}", self.producer().unwrap_or_default())
            .replace("{release}", &release.unwrap_or_default())
            .replace("{delivery}", &self.id)
    }

    /// A few words for people.
    pub fn summary(&self) -> String {
        let what = match &self.subject {
            Subject::Change(Announcement { producer, release, other_producers, .. }) => {
                match other_producers.len() {
                    0 => format!("{producer} release {release}"),
                    others => format!("{producer} release {release} and {others} more"),
                }
            }
            Subject::Alert { event } => match &event.producer {
                Some(producer) => format!("{} of {producer}", event.kind.as_str()),
                None => event.kind.as_str().into(),
            },
            Subject::Preview { producer, .. } => format!("preview of {producer}"),
            Subject::Test => "test".into(),
        };
        if self.replay_of.is_some() { format!("{what} (replay)") } else { what }
    }
}
