//! Tries a mirror: whether it can be listed, can hold what is granted, and has strangers in the way.

use std::collections::BTreeMap;

use super::{Doctor, Examination};
use crate::guard::Outputs;
use crate::mirror::{MirrorError, OpenMirror, Owner, Slot, Urgency, Wanted};
use crate::policy::{Consumer, Grant, Mirror, Producer, Shape};
use crate::release::{Head, Release};

/// In SSM each entry's tags take a call, from a quota that consumers' plans share.
const MAX_OWNER_LOOKUPS: usize = 50;

impl Doctor {
    pub(super) async fn mirror(
        &self,
        consumer: &Consumer,
        mirror: &Mirror,
        read: &[(&Producer, Outputs)],
        found: &mut Examination,
    ) -> Result<(), String> {
        let target = self.mirrors.open(mirror, &consumer.name).await;
        let mut digests = BTreeMap::new();
        for (producer, outputs) in read {
            let Some(grant) = Grant::of([consumer], &producer.name) else { continue };
            let release =
                Release { number: 0, published_at: crate::time::now(), outputs: outputs.clone() };
            let head = Head { release: Some(release.into()), ..Head::default() };
            for (slot, wanted) in target.entries(producer, &grant, &head) {
                match wanted {
                    Wanted::Value(encoded) => drop(digests.insert(slot, encoded.digest)),
                    Wanted::Unholdable(why) => {
                        found.problems.push(format!("{}: {why}", target.name(&slot)))
                    }
                }
            }
        }
        let failed = |error: MirrorError| {
            format!(
                "{error}. Check the mirror's address or region, its credentials, and what they are allowed"
            )
        };
        let listing = target.list().await.map_err(failed)?;
        let is_current = |slot: &Slot| {
            listing.get(slot).is_some_and(|listed| listed.digest.as_ref() == digests.get(slot))
        };
        let current = digests.keys().filter(|slot| is_current(slot)).count();
        let standing = match mirror.layout.shape {
            // A state has the release's number, which only the server knows.
            Shape::State => format!(
                "there: {}",
                digests.keys().filter(|slot| listing.contains_key(slot)).count()
            ),
            _ => format!("up to date: {current}"),
        };
        let mut summary =
            format!("entries wanted: {}, {standing}; writing was not tried", digests.len());

        let mut doubtful: Vec<_> = (digests.keys())
            .filter(|slot| listing.get(slot).is_some_and(|listed| listed.is_marked != Some(true)))
            .collect();
        doubtful.sort_by_key(|slot| is_current(slot));
        if doubtful.len() > MAX_OWNER_LOOKUPS {
            summary += &format!("; only {MAX_OWNER_LOOKUPS} entries' tags were read");
        } else if doubtful.is_empty() {
            // Shows whether tags may be read.
            doubtful.extend(digests.keys().next());
        }
        found.summary = Some(summary);
        for slot in doubtful.into_iter().take(MAX_OWNER_LOOKUPS) {
            let entry = target.find(slot, Urgency::Ordinary).await.map_err(failed)?;
            if !target.adopts() && entry.is_some_and(|entry| entry.owner == Owner::Other) {
                found.problems.push(format!(
                    "{} is there already and is not this mirror's: delete it, say `adopt: true`, or check --installation",
                    target.name(slot)
                ));
            }
        }
        Ok(())
    }
}
