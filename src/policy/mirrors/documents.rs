//! The keys of the mirrors that keep each view as one document.

use std::collections::BTreeMap;

use super::kinds::key_path;
use super::{Encoding, Layout, MirrorKind, Shape};
use crate::policy::sources::{AwsAccess, KubernetesAccess, S3Source};
use crate::policy::syntax::{Field, Record, is_word};

#[derive(Debug, Clone, PartialEq)]
pub struct S3Mirror {
    pub bucket: String,
    pub use_path_style: bool,
    pub kms_key_id: Option<String>,
    pub access: AwsAccess,
}

#[derive(Debug, Clone, PartialEq)]
pub struct KubernetesMirror {
    pub namespace: String,
    pub access: KubernetesAccess,
}

impl S3Mirror {
    pub(super) fn read(record: &mut Record) -> Option<(MirrorKind, Layout)> {
        let prefix = record.required("prefix", key_path);
        let bucket = record.required("bucket", S3Source::bucket);
        let adopt = record.flag("adopt");
        let mirror = Self {
            use_path_style: record.flag("use_path_style"),
            kms_key_id: record.optional("kms_key_id", Field::text),
            access: AwsAccess::read(record, &["s3"]),
            bucket: bucket?,
        };
        let (prefix, tags) = (prefix?.trim_start_matches('/').to_owned(), BTreeMap::new());
        Some((
            MirrorKind::S3(mirror),
            Layout { shape: Shape::State, prefix, encoding: Encoding::Json, adopt, tags },
        ))
    }
}

impl KubernetesMirror {
    pub(super) fn read(record: &mut Record) -> Option<(MirrorKind, Layout)> {
        let layout = Layout::read(record, |field| {
            let expectation = "the start of a ConfigMap's name, such as outcrop-, of small letters, digits, `.` and `-`";
            field.text_where(expectation, |text| {
                KubernetesAccess::is_object_name(&format!("{text}x"))
            })
        });
        let tags = record.entries("labels").into_iter().filter_map(label).collect();
        let namespace = record.required("namespace", KubernetesAccess::namespace);
        let mirror = Self { access: KubernetesAccess::read(record), namespace: namespace? };
        Some((
            MirrorKind::Kubernetes(mirror.into()),
            Layout { shape: Shape::ConfigMap, tags, ..layout? },
        ))
    }
}

fn label(field: Field) -> Option<(String, String)> {
    let fits = |text: &str| {
        is_word(text) && text.len() <= 63 && text.trim_matches(['-', '_', '.']) == text
    };
    let (domain, name) = field.key.split_once('/').unwrap_or(("x", field.key));
    if !KubernetesAccess::is_object_name(domain) || !fits(name) {
        return field.fail("invalid label: use a name such as team or example.com/team");
    }
    let value = field.text_where("up to 63 letters, digits, `_`, `.` and `-`", |text| {
        text.is_empty() || fits(text)
    })?;
    Some((field.key.to_owned(), value))
}
