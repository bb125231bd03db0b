//! Mirrors that would write where another mirror does, or where a state is.

use std::collections::HashMap;

use crate::pattern::Pattern;
use crate::policy::mirrors::{Mirror, MirrorKind};
use crate::policy::model::Policy;
use crate::policy::sources::Source;
use crate::policy::syntax::{Field, Template, quoted};

pub fn report_overlaps(mirrors: &[(Field, Mirror)]) {
    let mut by_place = HashMap::<_, Vec<_>>::new();
    for (index, (_, mirror)) in mirrors.iter().enumerate() {
        by_place.entry((mirror.store(), mirror.layout.prefix.as_str())).or_default().push(index);
    }
    for (index, (_, mirror)) in mirrors.iter().enumerate() {
        let around =
            mirror.layout.folders().filter_map(|folder| by_place.get(&(mirror.store(), folder)));
        let overlaps = |other: &&usize| **other != index && mirrors[**other].1.overlaps(mirror);
        if let Some(&other) = around.flatten().find(overlaps) {
            let (earlier, later) = (mirrors[index.min(other)].0, mirrors[index.max(other)].0);
            later.report(format!(
                "this mirror's prefix overlaps the one at {}: whoever may read one could read the other",
                earlier.position()
            ));
        }
    }
}

/// Only the bucket's name is compared, since the environment can lead two endpoints to one server.
pub fn report_states(policy: &Policy, mirrors: &[(Field, Mirror)]) {
    let explicit = policy
        .producers
        .values()
        .filter_map(|one| Some((one.as_ref(), Template::parse(&one.source.key()?))));
    let discovered = policy
        .families
        .iter()
        .flat_map(|family| family.keys.iter().map(|key| (&family.entry, key.clone())));
    let mut by_bucket = HashMap::<_, Vec<_>>::new();
    for (producer, key) in explicit.chain(discovered) {
        if let Source::S3(s3) = &producer.source {
            by_bucket.entry(&s3.bucket).or_default().push((&producer.name, key));
        }
    }
    for (field, Mirror { kind, layout, .. }) in mirrors {
        let MirrorKind::S3(s3) = kind else { continue };
        let (folder, written) = (format!("{}/", layout.prefix), layout.name("*", ""));
        let collides =
            |key: &Template| key.prefix().starts_with(&folder) || may_match(key, &written);
        if let Some((name, _)) =
            by_bucket.get(&s3.bucket).into_iter().flatten().find(|(_, key)| collides(key))
        {
            field.report(format!(
                "the producer {} may have a state under this mirror's prefix: give the mirror a bucket or a prefix of its own",
                quoted(name)
            ));
        }
    }
}

fn may_match(key: &Template, pattern: &str) -> bool {
    let keys = key.fill(|_| "*");
    let overlap = |(one, other): (&str, &str)| Pattern::new(one).overlaps(&Pattern::new(other));
    match key.deep_placeholders() {
        0 => {
            keys.split('/').count() == pattern.split('/').count()
                && keys.split('/').zip(pattern.split('/')).all(overlap)
        }
        _ => overlap((&keys, pattern)),
    }
}
