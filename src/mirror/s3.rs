//! States with only outputs, in S3. An object's metadata say whose it is, and an entry lasts for as long
//! as any of its versions does.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use async_trait::async_trait;
use aws_sdk_s3::Client;
use aws_sdk_s3::error::{ProvideErrorMetadata, SdkError};
use aws_sdk_s3::types::ServerSideEncryption;
use parking_lot::Mutex;
use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};
use serde::Deserialize;
use serde::de::IgnoredAny;
use tokio::io::AsyncReadExt;

use super::pace::Quota;
use super::target::MirrorStore;
use super::{
    CALL_TIMEOUT, Connections, Found, Listed, Listing, MAX_ANSWER_BYTES, MirrorError, Owner,
    Result, Tags, Urgency, Write, limits,
};
use crate::connect::aws;
use crate::digest;
use crate::policy::{Layout, S3Mirror};

const CALLS_PER_SECOND: u32 = 200;
/// A larger object of someone else's is taken for a stack's own state, unread.
const MAX_FOREIGN_BYTES: usize = 1024 * 1024;
const UNFIT_FOR_A_HEADER: &AsciiSet = &CONTROLS.add(b' ').add(b'%');

pub struct S3 {
    quota: Arc<Quota>,
    mirror: S3Mirror,
    layout: Layout,
    client: Client,
    metadata: HashMap<String, String>,
    /// By key. An ETag is no digest under SSE-KMS, so each version is read once.
    seen: Mutex<HashMap<String, Seen>>,
}

/// The versions of one key.
#[derive(Default)]
struct History {
    /// Ids and ETags, newest first.
    versions: Vec<(String, String)>,
    markers: Vec<String>,
    is_deleted: bool,
}

#[derive(Clone)]
struct Seen {
    version: (String, String),
    digest: String,
    outputs: Vec<String>,
    is_marked: bool,
    /// Also after an upload by hand, which drops the metadata.
    is_ours: bool,
    is_a_stacks_own: bool,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Outline {
    outputs: BTreeMap<String, IgnoredAny>,
    resources: Vec<IgnoredAny>,
    modules: Vec<IgnoredAny>,
    encrypted_data: Option<IgnoredAny>,
}

impl S3 {
    pub async fn open(mirror: &S3Mirror, layout: &Layout, tags: &Tags, via: &Connections) -> Self {
        let entry = |(key, value): (&String, &String)| {
            (key.replace(':', "-"), utf8_percent_encode(value, UNFIT_FOR_A_HEADER).to_string())
        };
        Self {
            quota: via.pacers.quota(
                format!("s3:{}", mirror.bucket),
                CALLS_PER_SECOND,
                CALLS_PER_SECOND,
            ),
            client: via.aws.s3_once(&mirror.access, mirror.use_path_style).await,
            mirror: mirror.clone(),
            layout: layout.clone(),
            metadata: tags.all.iter().map(entry).collect(),
            seen: Mutex::default(),
        }
    }

    async fn histories(&self, prefix: &str) -> Result<BTreeMap<String, History>> {
        let mut histories = BTreeMap::<_, History>::new();
        let mut request =
            self.client.list_object_versions().bucket(&self.mirror.bucket).prefix(prefix);
        let id = |id: Option<String>| id.unwrap_or("null".into());
        loop {
            let page =
                Box::pin(request.clone().send()).await.map_err(failed("s3:ListBucketVersions"))?;
            for one in page.versions.into_iter().flatten() {
                let versions =
                    &mut histories.entry(one.key.unwrap_or_default()).or_default().versions;
                let place = if one.is_latest == Some(true) { 0 } else { versions.len() };
                versions.insert(place, (id(one.version_id), one.e_tag.unwrap_or_default()));
            }
            for marker in page.delete_markers.into_iter().flatten() {
                let history = histories.entry(marker.key.unwrap_or_default()).or_default();
                history.is_deleted |= marker.is_latest == Some(true);
                history.markers.push(id(marker.version_id));
            }
            request = match (page.is_truncated, page.next_key_marker) {
                (Some(true), None) => {
                    return Err(MirrorError::Failed("S3's listing broke off".into()));
                }
                (Some(true), key) => {
                    request.set_key_marker(key).set_version_id_marker(page.next_version_id_marker)
                }
                _ => return Ok(histories),
            };
        }
    }

    async fn history(&self, key: &str) -> Result<History> {
        Ok(self.histories(key).await?.remove(key).unwrap_or_default())
    }

    /// The newest version. `None` if there is none, or someone else has deleted their own.
    async fn newest(&self, key: &str, history: &History) -> Result<Option<Seen>> {
        let Some(version) = history.versions.first() else { return Ok(None) };
        let before = self.seen.lock().get(key).cloned();
        let seen = match before {
            Some(seen) if seen.version == *version => seen,
            before => {
                Box::pin(self.read(key, version, before.is_some_and(|it| it.is_ours))).await?
            }
        };
        self.seen.lock().insert(key.to_owned(), seen.clone());
        Ok(Some(seen).filter(|seen| seen.is_ours || !history.is_deleted))
    }

    async fn read(&self, key: &str, version: &(String, String), was_ours: bool) -> Result<Seen> {
        let request =
            self.client.get_object().bucket(&self.mirror.bucket).key(key).version_id(&version.0);
        let object = request.send().await.map_err(failed("s3:GetObjectVersion"))?;
        let metadata = object.metadata.unwrap_or_default();
        let is_marked = self.metadata.iter().all(|(key, value)| metadata.get(key) == Some(value));
        let has_no_owner = self.metadata.keys().all(|key| !metadata.contains_key(key));
        let (limit, mut body) =
            (if has_no_owner { MAX_FOREIGN_BYTES } else { MAX_ANSWER_BYTES }, Vec::new());
        let mut reader = object.body.into_async_read().take(limit as u64);
        if !matches!(
            tokio::time::timeout(CALL_TIMEOUT, reader.read_to_end(&mut body)).await,
            Ok(Ok(_))
        ) {
            return Err(MirrorError::Again("S3's answer broke off".into(), None));
        }
        let Outline { outputs, resources, modules, encrypted_data } =
            serde_json::from_slice(&body).unwrap_or_default();
        let is_a_stacks_own =
            body.len() == limit || resources.len() + modules.len() > 0 || encrypted_data.is_some();
        Ok(Seen {
            version: version.clone(),
            digest: digest::of(&body),
            outputs: outputs.into_keys().collect(),
            is_ours: !is_a_stacks_own && (is_marked || (was_ours && has_no_owner)),
            is_marked,
            is_a_stacks_own,
        })
    }

    async fn put(&self, key: &str, state: &str, replaced: Option<&Found>) -> Result<()> {
        let request = (self.client.put_object().bucket(&self.mirror.bucket).key(key))
            .body(state.as_bytes().to_vec().into())
            .content_type(limits::JSON_TYPE)
            .set_metadata(Some(self.metadata.clone()))
            .set_server_side_encryption(
                self.mirror.kms_key_id.as_ref().map(|_| ServerSideEncryption::AwsKms),
            )
            .set_ssekms_key_id(self.mirror.kms_key_id.clone());
        let request = match replaced {
            Some(found) => request.if_match(&found.version),
            None => request.if_none_match("*"),
        };
        let answer = Box::pin(request.send()).await.map_err(failed("s3:PutObject"))?;
        let Outline { outputs, .. } = serde_json::from_str(state).unwrap_or_default();
        let version =
            (answer.version_id.unwrap_or("null".into()), answer.e_tag.unwrap_or_default());
        let (digest, outputs) = (digest::of(state), outputs.into_keys().collect());
        let seen = Seen {
            version,
            digest,
            outputs,
            is_marked: true,
            is_ours: true,
            is_a_stacks_own: false,
        };
        self.seen.lock().insert(key.to_owned(), seen);
        Ok(())
    }

    /// A delete marker comes first and goes last, so that no earlier version is ever the current one.
    async fn delete(&self, key: &str, found: &Found) -> Result<()> {
        let request = self.client.delete_object().bucket(&self.mirror.bucket).key(key);
        if !found.version.is_empty() {
            match Box::pin(request.clone().if_match(&found.version).send()).await {
                Err(error) if error.code() != Some("NoSuchKey") => {
                    return Err(failed("s3:DeleteObject")(error));
                }
                _ => {}
            }
        }
        let history = self.history(key).await?;
        if !history.is_deleted && !history.versions.is_empty() {
            return Err(MirrorError::Failed("S3: someone else has just written the object".into()));
        }
        // The newest is the one that says whose they all are.
        for id in history.versions.into_iter().rev().map(|(id, _)| id).chain(history.markers) {
            Box::pin(request.clone().version_id(id).send())
                .await
                .map_err(failed("s3:DeleteObjectVersion"))?;
        }
        self.seen.lock().remove(key);
        Ok(())
    }
}

#[async_trait]
impl MirrorStore for S3 {
    fn quota(&self) -> &Quota {
        &self.quota
    }

    async fn list(&self) -> Result<Listing> {
        let (folder, mut listing) = (format!("{}/", self.layout.prefix), Listing::new());
        let histories = self.quota.read(Urgency::Ordinary, || self.histories(&folder)).await?;
        for (key, history) in &histories {
            let Some(slot) = limits::slot(&self.layout, key) else { continue };
            let newest = match self.newest(key, history).await {
                // The version may have been deleted since it was listed.
                Err(MirrorError::Again(..)) => self.newest(key, &self.history(key).await?).await?,
                newest => newest?,
            };
            if let Some(Seen { digest, outputs, is_marked, is_a_stacks_own: false, .. }) = newest {
                let digest = Some(digest).filter(|_| !history.is_deleted);
                listing.insert(slot, Listed { digest, is_marked: Some(is_marked), outputs });
            }
        }
        Ok(listing)
    }

    async fn find(&self, key: &str) -> Result<Option<Found>> {
        let history = self.history(key).await?;
        let Some(seen) = self.newest(key, &history).await? else { return Ok(None) };
        if seen.is_a_stacks_own {
            return Err(MirrorError::Failed(format!(
                "{key} is a stack's own state, which no mirror touches: choose another prefix"
            )));
        }
        Ok(Some(Found {
            owner: if seen.is_ours { Owner::Us } else { Owner::Other },
            is_marked: seen.is_marked,
            version: if history.is_deleted { String::new() } else { seen.version.1 },
            tags: BTreeMap::new(),
        }))
    }

    async fn write(&self, key: &str, write: Write<'_>) -> Result<()> {
        match write {
            Write::Create(state) => self.put(key, state, None).await,
            Write::Overwrite(state, found) => {
                self.put(key, state, Some(found).filter(|it| !it.version.is_empty())).await
            }
            Write::Delete(found) => self.delete(key, found).await,
            Write::Tag => Ok(()),
        }
    }
}

fn failed<E>(action: &'static str) -> impl Fn(SdkError<E>) -> MirrorError
where
    E: ProvideErrorMetadata + std::error::Error + 'static,
{
    move |error| {
        let why = format!(
            "{action}: {}",
            aws::denial(&error, action).unwrap_or_else(|| aws::describe(&error))
        );
        match aws::status(&error) {
            _ if matches!(error.code(), Some("NoSuchVersion" | "NoSuchKey")) => {
                MirrorError::Again(why, None)
            }
            Some(429 | 500 | 503) => MirrorError::Again(why, None),
            _ => MirrorError::Failed(why),
        }
    }
}
