//! What it takes to write a mirror, and to read it.

use std::collections::BTreeSet;

use super::statements::{Permission, Purpose};
use super::{Actor, Needs, PREFIX, VIA_SERVICE};
use crate::policy::{Layout, Mirror, MirrorKind, S3Mirror, SsmMirror};

const WRITER: &str = "mirror-writer";

/// Who writes, what they need, and what the consumer needs.
type Sides = (Actor, BTreeSet<Permission>, BTreeSet<Permission>);

impl<'a> Needs<'a> {
    pub(super) fn mirror(&mut self, consumer: &str, mirror: &'a Mirror) {
        let sides = match &mirror.kind {
            MirrorKind::Ssm(ssm) => self.parameters(consumer, ssm, &mirror.layout),
            MirrorKind::S3(s3) => self.objects(consumer, s3, &mirror.layout),
            _ => None,
        };
        let Some((actor, writing, reading)) = sides else { return };
        self.add_documents(
            &format!("consumer:{consumer}:{}", mirror.name),
            &actor.account,
            &reading,
        );
        self.permissions.entry((actor, WRITER)).or_default().extend(writing);
    }

    fn parameters(&mut self, consumer: &str, ssm: &'a SsmMirror, layout: &Layout) -> Option<Sides> {
        let actor = self.actor(&ssm.access, WRITER)?;
        let path = actor.owned(
            "ssm",
            &self.region(&ssm.access, consumer),
            &format!("parameter{}", layout.prefix),
        );
        let with_listing = |purpose| {
            BTreeSet::from([
                Permission::new(Purpose::ListParameters, path.clone()),
                Permission::new(Purpose::ListParameters, format!("{path}/*")),
                Permission::new(purpose, format!("{path}/*")),
            ])
        };
        Some((actor, with_listing(Purpose::WriteParameters), with_listing(Purpose::ReadParameters)))
    }

    fn objects(&mut self, consumer: &str, s3: &'a S3Mirror, layout: &Layout) -> Option<Sides> {
        let actor = self.actor(&s3.access, WRITER)?;
        let (bucket, separator) = actor.bucket(&s3.bucket);
        let objects = |purpose| {
            Permission::new(purpose, format!("{bucket}{separator}{}", layout.name("*", "")))
        };
        let listing = |purpose, prefix: &str| {
            Permission::new(purpose, bucket.clone()).when(PREFIX, prefix.to_owned())
        };
        let folder = format!("{}/*", layout.prefix);
        let mut writing = BTreeSet::from([
            objects(Purpose::WriteObjects),
            listing(Purpose::ListObjectVersions, &folder),
        ]);
        // The backend lists its workspaces before it reads.
        let mut reading = BTreeSet::from([
            objects(Purpose::ReadStates),
            listing(Purpose::ListStates, &folder),
            listing(Purpose::ListStates, "env:/"),
        ]);
        if let Some(id) = &s3.kms_key_id {
            let service = format!("s3.{}.amazonaws.com", self.region(&s3.access, consumer));
            let decryption =
                self.decryption(&actor, id, &s3.access, consumer).when(VIA_SERVICE, service);
            writing.insert(decryption.clone().for_purpose(Purpose::Encrypt));
            reading.insert(decryption);
        }
        Some((actor, writing, reading))
    }
}
