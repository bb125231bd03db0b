//! The store that one mirror writes to, whatever its kind.

use std::time::Duration;

use async_trait::async_trait;

use super::app_configuration::AppConfiguration;
use super::config_maps::ConfigMaps;
use super::consul::Consul;
use super::pace::{Pacers, Quota};
use super::s3::S3;
use super::ssm::Ssm;
use super::{Found, Listing, Result, Slot, Tags, Urgency, Wanted, Write, limits};
use crate::connect::aws::Aws;
use crate::connect::kubernetes::Clusters;
use crate::policy::{Grant, Mirror, MirrorKind, Producer};
use crate::release::Head;

/// The calls that one kind of store takes. `name` is an entry's whole name there.
#[async_trait]
pub(super) trait MirrorStore: Send + Sync {
    fn quota(&self) -> &Quota;
    async fn list(&self) -> Result<Listing>;
    async fn find(&self, name: &str) -> Result<Option<Found>>;
    async fn write(&self, name: &str, write: Write<'_>) -> Result<()>;
}

#[async_trait]
pub trait OpenMirror: Send + Sync {
    async fn open(&self, mirror: &Mirror, consumer: &str) -> Target;
}

/// What all real mirrors of an installation share.
pub struct Connections {
    pub(super) installation: String,
    pub(super) aws: Aws,
    pub(super) http: reqwest::Client,
    pub(super) clusters: Clusters,
    pub(super) pacers: Pacers,
}

impl Connections {
    pub fn new(
        installation: String,
        aws: Aws,
        http: reqwest::Client,
        ssm_writes_per_second: u32,
    ) -> Self {
        Self {
            clusters: Clusters::new(http.clone()),
            installation,
            aws,
            http,
            pacers: Pacers::new(ssm_writes_per_second),
        }
    }
}

#[async_trait]
impl OpenMirror for Connections {
    async fn open(&self, mirror: &Mirror, consumer: &str) -> Target {
        let (layout, tags) =
            (&mirror.layout, Tags::new(&self.installation, consumer, &mirror.layout.tags));
        let store: Box<dyn MirrorStore> = match &mirror.kind {
            MirrorKind::Ssm(ssm) => Box::new(Ssm::open(ssm, layout, &tags, self).await),
            MirrorKind::Consul(consul) => Box::new(Consul::open(consul, layout, consumer, self)),
            MirrorKind::AppConfiguration(store) => {
                Box::new(AppConfiguration::open(store, layout, &tags, self))
            }
            MirrorKind::S3(s3) => Box::new(S3::open(s3, layout, &tags, self).await),
            MirrorKind::Kubernetes(cluster) => {
                Box::new(ConfigMaps::open(cluster, layout, &tags, self))
            }
        };
        Target { mirror: mirror.clone(), tags, store }
    }
}

pub struct Target {
    pub mirror: Mirror,
    pub(super) tags: Tags,
    pub(super) store: Box<dyn MirrorStore>,
}

impl Target {
    pub fn adopts(&self) -> bool {
        self.mirror.layout.adopt
    }

    /// Whether an overwrite leaves the tags as they are, so that they take a write of their own.
    pub fn tags_apart(&self) -> bool {
        matches!(self.mirror.kind, MirrorKind::Ssm(_))
    }

    /// How long a deleted name must rest before it is created again.
    pub fn wait_after_delete(&self) -> Option<Duration> {
        matches!(self.mirror.kind, MirrorKind::Ssm(_)).then_some(Ssm::WAIT_AFTER_DELETE)
    }

    pub fn name(&self, slot: &Slot) -> String {
        self.mirror.layout.name(&slot.producer, &slot.output)
    }

    pub fn can_name(&self, slot: &Slot) -> bool {
        limits::check_name(&self.mirror, slot).is_ok()
    }

    pub fn entries(&self, producer: &Producer, grant: &Grant, head: &Head) -> Vec<(Slot, Wanted)> {
        limits::entries(&self.mirror, &self.tags, producer, grant, head)
    }

    pub async fn list(&self) -> Result<Listing> {
        self.store.list().await
    }

    /// `None` if there is no such entry.
    pub async fn find(&self, slot: &Slot, urgency: Urgency) -> Result<Option<Found>> {
        let name = self.name(slot);
        self.store.quota().read(urgency, || self.store.find(&name)).await
    }

    pub async fn turn_to_write(&self, urgency: Urgency) {
        self.store.quota().writes.turn(urgency).await;
    }

    /// Writes at once, and only once: waiting and repeating are for the caller, who can tell
    /// whether the write is still wanted.
    pub async fn write(&self, slot: &Slot, write: Write<'_>) -> Result<()> {
        self.store.write(&self.name(slot), write).await
    }
}
