//! States in files.

use std::fs::Metadata;
use std::io::{Error, ErrorKind};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use jiff::{SignedDuration, Timestamp};
use tokio::fs::File;

use super::{Fetched, Object, Result, SourceError, Version};
use crate::policy::LocalSource;
use crate::release::Lock;

/// Two writes within a file system's clock tick leave the same times behind.
const COARSEST_TICK: SignedDuration = SignedDuration::from_secs(2);

pub async fn fetch(source: &LocalSource, known: Option<&str>) -> Result<Fetched> {
    let Some((file, metadata)) = open(&source.path).await? else {
        return Ok(Fetched::Missing);
    };
    let written_at = changed_at(&metadata);
    let version = version(&metadata);
    if known == Some(&version) {
        return Ok(Fetched::Unchanged);
    }
    Ok(Fetched::Object(Object {
        version,
        settled: written_at
            .is_some_and(|written| Timestamp::now().duration_since(written) > COARSEST_TICK),
        size: Some(metadata.len()),
        written_at,
        body: Box::pin(file),
    }))
}

pub async fn lock(source: &LocalSource) -> Result<Option<Lock>> {
    let name = source.path.file_name().unwrap_or_default().to_string_lossy();
    // Terraform drops one leading dot before it adds its own.
    let path = source
        .path
        .with_file_name(format!(".{}.lock.info", name.strip_prefix('.').unwrap_or(&name)));
    match open(&path).await? {
        Some((file, metadata)) => super::read_lock(file, changed_at(&metadata))
            .await
            .map_err(|error| failure(&path, error)),
        None => Ok(None),
    }
}

/// Before its first write, a run copies the state that it started from to `<file name>.backup`.
pub async fn backup(source: &LocalSource, lock: &Lock) -> Result<Vec<Version>> {
    let opened = open(&source.path.with_added_extension("backup")).await?;
    let of_this_run = opened.filter(|(_, metadata)| lock.came_before(changed_at(metadata)));
    Ok(Vec::from_iter(
        of_this_run.map(|(_, metadata)| Version { id: version(&metadata), precedes_lock: true }),
    ))
}

pub async fn fetch_backup(source: &LocalSource, wanted: &Version) -> Result<Object> {
    let path = source.path.with_added_extension("backup");
    let opened = open(&path).await?.filter(|(_, metadata)| version(metadata) == wanted.id);
    let (file, metadata) = opened.ok_or_else(|| failure(&path, Error::other("it has changed")))?;
    let (version, size) = (wanted.id.clone(), Some(metadata.len()));
    Ok(Object { version, settled: false, size, written_at: None, body: Box::pin(file) })
}

async fn open(path: &Path) -> Result<Option<(File, Metadata)>> {
    let opened = async {
        // Opening a pipe would block for ever.
        if !tokio::fs::metadata(path).await?.is_file() {
            return Err(Error::other("it is not a file"));
        }
        let file = File::open(path).await?;
        let metadata = file.metadata().await?;
        Ok((file, metadata))
    };
    match opened.await {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        result => result.map(Some).map_err(|error| failure(path, error)),
    }
}

pub(super) fn version(metadata: &Metadata) -> String {
    let changed_at = changed_at(metadata).unwrap_or_default().as_nanosecond();
    format!("{}-{}-{changed_at}", metadata.ino(), metadata.len())
}

/// Unlike the modification time, this cannot be set back by a copy that preserves times.
fn changed_at(metadata: &Metadata) -> Option<Timestamp> {
    Timestamp::new(metadata.ctime(), metadata.ctime_nsec().try_into().ok()?).ok()
}

pub(super) fn failure(path: &Path, error: Error) -> SourceError {
    let message = format!("cannot read {}: {error}", path.display());
    match error.kind() {
        ErrorKind::PermissionDenied => SourceError::Denied(message),
        _ => SourceError::Unavailable(message),
    }
}
