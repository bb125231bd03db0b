//! Lists the objects that discovery looks through.

use std::io::ErrorKind;
use std::path::Path;

use super::{Result, SourceError, Sources, local, s3};
use crate::policy::{S3Source, Scope, Source};

const MAX_OBJECTS: usize = 500_000;

/// Keys, each with a version that changes when its contents do.
pub type Listing = Vec<(String, String)>;

pub(super) struct Page {
    pub objects: Listing,
    /// Absent or empty on the last page.
    pub next: Option<String>,
}

impl Sources {
    pub(super) async fn list_objects(&self, source: &Source, scope: &Scope<'_>) -> Result<Listing> {
        let failed = |error: SourceError| {
            error.during(&format!("list {}", source.with_key(scope.prefix).location()))
        };
        match source {
            Source::Local(_) => {
                let (folder, depth) = (scope.prefix.to_owned(), scope.depth);
                let walked = tokio::task::spawn_blocking(move || {
                    let mut listing = Listing::new();
                    walk(folder.as_ref(), depth, &mut listing).map(|()| listing)
                });
                walked.await.map_err(|error| SourceError::Unavailable(error.to_string()))?
            }
            Source::S3(s3) => self.list_s3(s3, scope.prefix).await,
            Source::Azure(blob) => {
                let page = |marker| self.blobs.page(blob, scope.prefix, marker);
                all_pages(page).await.map_err(failed)
            }
            Source::Gcs(gcs) => {
                let page = |token| self.buckets.page(gcs, scope.prefix, token);
                all_pages(page).await.map_err(failed)
            }
            _ => Err(failed(SourceError::Unavailable("this backend has no listing".into()))),
        }
    }

    async fn list_s3(&self, source: &S3Source, prefix: &str) -> Result<Listing> {
        let client = self.aws.s3(&source.access, source.use_path_style).await;
        let attempt = format!("list s3://{}/{prefix}", source.bucket);
        let (mut listing, mut token) = (Listing::new(), None);
        loop {
            let request = client.list_objects_v2().bucket(&source.bucket).prefix(prefix);
            let page = Box::pin(request.set_continuation_token(token).send()).await;
            let page =
                page.map_err(|error| s3::failure(&error, "s3:ListBucket").during(&attempt))?;
            let objects = page.contents.unwrap_or_default().into_iter();
            listing.extend(objects.filter_map(|object| Some((object.key?, object.e_tag?))));
            check_size(&listing)?;
            token = match (page.is_truncated, page.next_continuation_token) {
                (Some(true), None) => {
                    return Err(
                        SourceError::Unavailable("the listing broke off".into()).during(&attempt)
                    );
                }
                (Some(true), token) => token,
                _ => return Ok(listing),
            };
        }
    }
}

async fn all_pages<F>(page_at: impl Fn(Option<String>) -> F) -> Result<Listing>
where
    F: Future<Output = Result<Page>>,
{
    let (mut listing, mut token) = (Listing::new(), None);
    loop {
        let page = page_at(token).await?;
        listing.extend(page.objects);
        check_size(&listing)?;
        token = page.next.filter(|next| !next.is_empty());
        if token.is_none() {
            return Ok(listing);
        }
    }
}

fn check_size(listing: &Listing) -> Result<()> {
    match listing.len() {
        ..=MAX_OBJECTS => Ok(()),
        _ => Err(SourceError::Unavailable(
            "there are over 500,000 objects to look through: start the key with a folder".into(),
        )),
    }
}

fn walk(folder: &Path, depth: Option<usize>, listing: &mut Listing) -> Result<()> {
    let failed = |error| local::failure(folder, error);
    for entry in std::fs::read_dir(folder).map_err(failed)? {
        let path = entry.map_err(failed)?.path();
        let (Some(key), Some(name)) = (path.to_str(), path.file_name()) else { continue };
        match path.metadata() {
            _ if name == ".terraform" || name == ".git" => {}
            Ok(metadata) if metadata.is_file() => {
                listing.push((key.to_owned(), local::version(&metadata)))
            }
            // With no bound, a link that leads back up would never end.
            Ok(metadata)
                if metadata.is_dir() && depth.map_or(!path.is_symlink(), |depth| depth > 1) =>
            {
                walk(&path, depth.map(|depth| depth - 1), listing)?
            }
            Err(error) if error.kind() != ErrorKind::NotFound => {
                return Err(local::failure(&path, error));
            }
            _ => {}
        }
        check_size(listing)?;
    }
    Ok(())
}
