//! Puts a set of producers in force: the policy's own, and those that discovery has found.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use jiff::SignedDuration;
use tokio_util::sync::DropGuard;

use super::discovery::Discovery;
use super::listing::{Lister, Listing};
use super::{Active, Config, LoadedPolicy};
use crate::auth::Verifier;
use crate::broker::base::Base;
use crate::broker::cluster::Cluster;
use crate::broker::producers::{Enrolled, Heads, Polling};
use crate::broker::tasks::Tasks;
use crate::broker::wakeups::Wakeups;
use crate::fetch::Fetcher;
use crate::policy::{
    Binding, Family, FamilyListing, Occupancy, Policy, Producer, Readership, Roster,
};
use crate::release::Head;
use crate::store::{Store, StoreError};

/// Longer than triggers go on announcing that its outputs were removed.
const KEEP_VACANT_NAME: SignedDuration = SignedDuration::from_hours(4 * 24);

pub struct Enroller {
    pub(super) config: Arc<Config>,
    pub(super) fetcher: Arc<Fetcher>,
    pub(super) cluster: Arc<Cluster>,
    pub(super) store: Arc<Store>,
    pub(super) poll_interval: Duration,
    pub(super) heads: Arc<Heads>,
    polling: Arc<Polling>,
    wakeups: Arc<Wakeups>,
    tasks: Tasks,
    /// Its lock makes the writers of the active policy take turns.
    pub(super) carried: tokio::sync::Mutex<Carried>,
}

/// What one enrolment hands to the next.
pub(super) struct Carried {
    /// As stored, with those that no family of today's policy matches.
    pub bindings: BTreeMap<String, Binding>,
    /// By the family's name, with the task of each.
    listers: BTreeMap<String, (Arc<Family>, Arc<Lister>, DropGuard)>,
    /// `None` once the policy or the bindings have changed.
    pub drawn_from: Option<Grounds>,
}

/// What else a roster depends on. Most listings change none of it, and a large roster takes seconds to draw.
pub(super) struct Grounds {
    listings: Vec<Option<Arc<Listing>>>,
    occupancies: Vec<(String, Occupancy)>,
}

impl Enroller {
    pub async fn load(
        base: &Base,
        config: Arc<Config>,
        heads: Arc<Heads>,
        polling: Arc<Polling>,
        fetcher: Arc<Fetcher>,
        cluster: Arc<Cluster>,
    ) -> Result<Arc<Self>, StoreError> {
        let bindings = base.store.bindings().await?;
        let carried = Carried { bindings, listers: BTreeMap::new(), drawn_from: None };
        Ok(Arc::new(Self {
            config,
            fetcher,
            cluster,
            store: base.store.clone(),
            poll_interval: base.poll_interval,
            heads,
            polling,
            wakeups: base.wakeups.clone(),
            tasks: base.tasks.clone(),
            carried: carried.into(),
        }))
    }

    pub async fn put_in_force(
        self: &Arc<Self>,
        LoadedPolicy { policy, digest }: LoadedPolicy,
    ) -> Arc<Active> {
        let mut carried = self.carried.lock().await;
        let families = self.start_listers(&policy, &mut carried);
        let (members, discovery, _) = self.draw(&policy, families, &carried);
        carried.drawn_from = None;
        // A policy that takes access away must load even so. The next listing binds them again.
        if let Err(error) = self.bind(&discovery, &mut carried).await {
            tracing::error!(%error, "discovered names could not be stored");
        }
        let previous = self.config.active();
        let active = Active {
            producers: BTreeMap::new(),
            places: Default::default(),
            readership: Readership::of(&policy).into(),
            verifier: Verifier::new(policy.clone(), &self.config.http, Some(&previous.verifier))
                .into(),
            generation: previous.generation + 1,
            loaded_at: crate::time::now(),
            policy,
            discovery,
            digest,
        };
        self.enrol(active, members)
    }

    /// Takes up all that other replicas have committed, which makes up for notices that were missed.
    pub async fn catch_up(&self) -> Result<(), StoreError> {
        self.heads.catch_up_on_all().await?;
        let (active, unenrolled) = (self.config.active(), self.heads.unenrolled());
        // A mirror would delete the entries of a producer that only another replica has discovered.
        if unenrolled.iter().any(|one| active.discovery.may_yet_find(&one.name))
            && !self.cluster.is_superseded()
        {
            self.redraw_roster().await?;
        }
        Ok(())
    }

    /// Takes up what the latest listings have found.
    pub(super) async fn redraw_roster(&self) -> Result<(), StoreError> {
        let mut carried = self.carried.lock().await;
        if self.store.is_shared() {
            let stored = self.store.bindings().await?;
            if stored != carried.bindings {
                (carried.bindings, carried.drawn_from) = (stored, None);
            }
        }
        let previous = self.config.active();
        let families = &previous.discovery.families;
        carried.drawn_from = carried.drawn_from.take().and_then(|it| self.renewed(it, families));
        if carried.drawn_from.is_some() {
            return Ok(());
        }
        let (members, discovery, grounds) = self.draw(&previous.policy, families.clone(), &carried);
        if !self.bind(&discovery, &mut carried).await? {
            carried.drawn_from = Some(grounds);
        }
        if !discovery.is_like(&previous.discovery) {
            let active = Active {
                policy: previous.policy.clone(),
                producers: BTreeMap::new(),
                places: Default::default(),
                readership: previous.readership.clone(),
                discovery,
                verifier: previous.verifier.clone(),
                generation: previous.generation + 1,
                digest: previous.digest.clone(),
                loaded_at: previous.loaded_at,
            };
            self.enrol(active, members);
        }
        Ok(())
    }

    /// The same grounds in the latest listings, if they still hold.
    fn renewed(
        &self,
        grounds: Grounds,
        families: &[(Arc<Family>, Arc<Lister>)],
    ) -> Option<Grounds> {
        let listings = Vec::from_iter(families.iter().map(|(_, lister)| lister.latest()));
        let holds =
            listings.iter().zip(&grounds.listings).all(|pair| match pair {
                (Some(now), Some(then)) => now.versions.keys().eq(then.versions.keys()),
                (now, then) => now.is_none() && then.is_none(),
            }) && grounds.occupancies.iter().all(|(name, then)| self.occupancy_of(name) == *then);
        holds.then_some(Grounds { listings, ..grounds })
    }

    fn occupancy_of(&self, name: &str) -> Occupancy {
        self.heads.head(name).map_or(Occupancy::Occupied, |head| occupancy(&head))
    }

    /// A family whose name and source are as before keeps its lister, and so what it has found.
    fn start_listers(
        self: &Arc<Self>,
        policy: &Policy,
        carried: &mut Carried,
    ) -> Vec<(Arc<Family>, Arc<Lister>)> {
        let mut earlier = std::mem::take(&mut carried.listers);
        let start = |family: &Arc<Family>| {
            let kept = earlier.remove(&family.entry.name);
            let kept = kept.filter(|(known, ..)| known.entry.source == family.entry.source);
            let running = kept.unwrap_or_else(|| {
                let lister = Arc::<Lister>::default();
                let with = (self.clone(), family.clone(), lister.clone());
                let task = self.tasks.supervise_until_dropped("listing", with, Self::keep_listing);
                (family.clone(), lister, task)
            });
            let lister = running.1.clone();
            carried.listers.insert(family.entry.name.clone(), running);
            (family.clone(), lister)
        };
        policy.families.iter().map(start).collect()
    }

    fn draw(
        &self,
        policy: &Policy,
        families: Vec<(Arc<Family>, Arc<Lister>)>,
        carried: &Carried,
    ) -> (Vec<Arc<Producer>>, Discovery, Grounds) {
        let latest: Vec<_> =
            families.iter().map(|(family, lister)| (family.clone(), lister.latest())).collect();
        let listings = latest.iter().map(|(family, listing)| FamilyListing {
            family,
            keys: listing
                .iter()
                .flat_map(|listing| listing.versions.keys())
                .map(String::as_str)
                .collect(),
            was_listed_before: listing.as_ref().is_some_and(|listing| listing.had_a_predecessor),
        });
        let mut occupancies = Vec::new();
        let occupancy = |name: &str| {
            let occupancy = self.occupancy_of(name);
            occupancies.push((name.to_owned(), occupancy));
            occupancy
        };
        let Roster { members, bindings, contested, problems } =
            Roster::draw(policy, &listings.collect::<Vec<_>>(), &carried.bindings, occupancy);
        let unlisted = latest.iter().filter(|(_, listing)| listing.is_none());
        let unlisted = unlisted.map(|(family, _)| family.clone()).collect();
        let listings = latest.into_iter().map(|(_, listing)| listing).collect();
        (
            members.into_values().collect(),
            Discovery { families, bindings, contested, problems, unlisted },
            Grounds { listings, occupancies },
        )
    }

    /// Returns whether any binding was new.
    async fn bind(&self, discovery: &Discovery, carried: &mut Carried) -> Result<bool, StoreError> {
        let bindings = discovery.bindings.iter();
        let new: Vec<_> = bindings
            .filter(|(name, binding)| carried.bindings.get(*name) != Some(binding))
            .collect();
        if new.is_empty() {
            return Ok(false);
        }
        self.store.bind(&new).await?;
        carried
            .bindings
            .extend(new.into_iter().map(|(name, binding)| (name.clone(), binding.clone())));
        Ok(true)
    }

    /// Fills in the producers, and makes `active` the one in force.
    fn enrol(&self, mut active: Active, members: Vec<Arc<Producer>>) -> Arc<Active> {
        let known: BTreeSet<_> = self.config.active().discovery.problems.iter().cloned().collect();
        for problem in active.discovery.problems.iter().filter(|problem| !known.contains(*problem))
        {
            tracing::warn!(problem = problem.message, "a discovered state is not shared");
        }
        for policy in active.policy.producers.values().cloned().chain(members) {
            let (name, discovery) = (policy.name.clone(), &active.discovery);
            Arc::make_mut(&mut active.places)
                .entry(policy.source.place())
                .or_default()
                .push(name.clone());
            let enrolled = Enrolled {
                generation: active.generation,
                tracked: self.heads.tracked(&name),
                appeared: discovery.bindings.get(&name).is_some_and(|binding| binding.appeared),
                listed_at: discovery.listing_of(&name),
                policy,
            };
            active.producers.insert(name, enrolled.into());
        }
        let active = Arc::new(active);
        self.heads.enrol(&active.producers, active.readership.clone(), active.places.clone());
        self.config.active.store(active.clone());
        self.polling.poll_only(&active.producers);
        self.wakeups.mirrors.wake_all();
        self.wakeups.triggers.wake_all();
        active
    }
}

fn occupancy(head: &Head) -> Occupancy {
    let is_old =
        |published_at| crate::time::exact_now().duration_since(published_at) > KEEP_VACANT_NAME;
    match &head.release {
        _ if !head.has_no_state() || head.record.hold.is_some() => Occupancy::Occupied,
        _ if head.record.is_ephemeral && head.awaits_acknowledgement() => Occupancy::Vacant,
        _ if head.record.is_ephemeral && head.record.ended_at.is_none() => Occupancy::Spent,
        Some(release) if !is_old(release.published_at) => Occupancy::Vacant,
        _ => Occupancy::Spent,
    }
}
