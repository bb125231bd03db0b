//! Tries a mirror: whether it can be listed, can hold what is granted, and has strangers in the way.

use std::collections::BTreeMap;

use super::{Doctor, Examination};
use crate::guard::Outputs;
use crate::mirror::{MirrorError, OpenMirror, Owner, Slot, Urgency, Wanted, Write};
use crate::policy::{Consumer, Grant, Mirror, MirrorKind, Producer, S3Mirror, Shape, SsmMirror};
use crate::release::{Head, Release};

/// In SSM each entry's tags take a call, from a quota that consumers' plans share.
const MAX_OWNER_LOOKUPS: usize = 50;
const PROBE: &str = "outcrop-doctor";

impl Doctor {
    pub(super) async fn mirror(
        &self,
        consumer: &Consumer,
        mirror: &Mirror,
        read: &[(&Producer, Outputs)],
        found: &mut Examination,
    ) -> Result<(), String> {
        if let MirrorKind::Ssm(SsmMirror { access, .. }) | MirrorKind::S3(S3Mirror { access, .. }) =
            &mirror.kind
        {
            self.name_identity(access, found).await;
        }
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
        let mut summary = format!("entries wanted: {}, {standing}; ", digests.len());
        match self.writes {
            true => summary += &self.try_writing(mirror, found).await.map_err(failed)?,
            false => summary += "writing was not tried",
        }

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

    /// It writes as another consumer, so that a running server leaves the entry alone.
    async fn try_writing(
        &self,
        mirror: &Mirror,
        found: &mut Examination,
    ) -> Result<String, MirrorError> {
        let target = self.mirrors.open(mirror, PROBE).await;
        let producer = format!("{PROBE}-{:08x}", fastrand::u32(..));
        let slot = if mirror.layout.shape == Shape::Output {
            Slot::new(&producer, "probe")
        } else {
            Slot::whole(&producer)
        };
        let find = async || {
            let entry = target.find(&slot, Urgency::Ordinary).await?;
            entry.ok_or_else(|| {
                MirrorError::Failed("the entry that was just written is not there".into())
            })
        };
        let write = async |write: Write<'_>| {
            target.turn_to_write(Urgency::Ordinary).await;
            target.write(&slot, write).await
        };
        // It stays if the time runs out.
        found.warnings.push(format!(
            "{} may be left behind: delete it, and give a longer --timeout",
            target.name(&slot)
        ));
        write(Write::Create(r#"{"probe":"1"}"#)).await.inspect_err(|_| _ = found.warnings.pop())?;
        let changed = async {
            write(Write::Overwrite(r#"{"probe":"2"}"#, &find().await?)).await?;
            write(Write::Tag).await
        };
        let (changed, name) = (changed.await, target.name(&slot));
        let deleted = async { write(Write::Delete(&find().await?)).await };
        let deleted = deleted.await;
        found.warnings.pop();
        deleted.map_err(|error| MirrorError::Failed(format!("{name} is left behind: {error}")))?;
        changed.map(|()| format!("created, overwrote and deleted {name}"))
    }
}
