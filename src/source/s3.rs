//! States in S3, with their locks in S3 or DynamoDB.

use aws_sdk_dynamodb::types::AttributeValue;
use aws_sdk_s3::error::{ProvideErrorMetadata, SdkError};
use aws_sdk_s3::operation::get_object::{GetObjectError, GetObjectOutput};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use jiff::Timestamp;
use md5::{Digest, Md5};
use secrecy::{ExposeSecret, SecretString};

use super::{Fetched, Object, Result, SourceError, Version};
use crate::connect::aws::{self, Aws};
use crate::connect::secret;
use crate::policy::{S3Source, Secret};
use crate::release::Lock;

const KEY_VARIABLE: &str = "AWS_SSE_CUSTOMER_KEY";

/// Terraform saves a snapshot every 20 seconds at most, so these cover an apply of half an hour.
const VERSIONS_LISTED: i32 = 100;

/// Which version of an object is wanted.
#[derive(Clone, Copy)]
enum Wanted<'a> {
    Current,
    /// The current one, unless it has this ETag.
    OtherThan(&'a str),
    Earlier(&'a Version),
}

type Answer = std::result::Result<GetObjectOutput, Box<SdkError<GetObjectError>>>;

pub async fn fetch(aws: &Aws, source: &S3Source, known: Option<&str>) -> Result<Fetched> {
    let needs = "s3:GetObject, kms:Decrypt if the object has a KMS key, and s3:ListBucket if it may be missing";
    let (bucket, key, customer_key) = (&source.bucket, &source.key, customer_key(source).await?);
    let (is_conditional, has_customer_key) = (known.is_some(), customer_key.is_some());
    let wanted = known.map_or(Wanted::Current, Wanted::OtherThan);
    let answer = get(aws, source, key, wanted, customer_key.as_ref()).await;
    Question { bucket, key, is_conditional, has_customer_key, needs }.interpret(answer)
}

pub async fn versions(aws: &Aws, source: &S3Source, lock: &Lock) -> Result<Vec<Version>> {
    let client = aws.s3(&source.access, source.use_path_style).await;
    let request = client.list_object_versions().bucket(&source.bucket).prefix(&source.key);
    // The state's own key sorts before every other with this prefix, its lock's among them.
    let page = Box::pin(request.max_keys(VERSIONS_LISTED).send()).await.map_err(|error| {
        let attempt = format!("list the versions of s3://{}/{}", source.bucket, source.key);
        failure(&error, "s3:ListBucketVersions").during(&attempt)
    })?;
    let is_ours = |key: Option<&str>| key == Some(&source.key);
    let deletions = page.delete_markers().iter().filter(|marker| is_ours(marker.key()));
    let deleted_at = deletions.filter_map(|marker| Some(marker.last_modified()?.secs())).max();
    let versions =
        page.versions().iter().filter(|version| is_ours(version.key())).map_while(|version| {
            let second = version.last_modified()?.secs();
            // Without versioning, each write replaces the version `null`, which leaves a gap.
            let id =
                version.version_id().filter(|id| *id != "null" && deleted_at < Some(second))?;
            Some((id.to_owned(), Timestamp::from_second(second).ok()?))
        });
    Ok(Version::not_under(lock, versions))
}

pub async fn fetch_version(aws: &Aws, source: &S3Source, version: &Version) -> Result<Object> {
    let (bucket, key, customer_key) = (&source.bucket, &source.key, customer_key(source).await?);
    let (needs, has_customer_key) = ("s3:GetObjectVersion", customer_key.is_some());
    let question = Question { bucket, key, is_conditional: false, has_customer_key, needs };
    match question
        .interpret(get(aws, source, key, Wanted::Earlier(version), customer_key.as_ref()).await)?
    {
        Fetched::Object(object) => Ok(object),
        _ => Err(SourceError::Unavailable(question.cannot("the version is gone"))),
    }
}

pub async fn lock(aws: &Aws, source: &S3Source) -> Result<Option<Lock>> {
    let (in_bucket, in_table) = tokio::try_join!(lock_file(aws, source), lock_item(aws, source))?;
    Ok(in_bucket.or(in_table))
}

async fn lock_file(aws: &Aws, source: &S3Source) -> Result<Option<Lock>> {
    if !source.use_lockfile {
        return Ok(None);
    }
    let needs = "s3:ListBucket, and s3:GetObject for the lock file with kms:Decrypt if it has a KMS key, unless the source says `use_lockfile: false`";
    let (bucket, key) = (&source.bucket, &format!("{}.tflock", source.key));
    let customer_key = customer_key(source).await?;
    let has_customer_key = customer_key.is_some();
    let mut answer = get(aws, source, key, Wanted::Current, customer_key.as_ref()).await;
    // OpenTofu 1.10 began by writing locks without the state's key, and S3 refuses a needless one.
    if has_customer_key && answer.as_ref().is_err_and(|error| aws::status(error) == Some(400)) {
        answer = get(aws, source, key, Wanted::Current, None).await;
    }
    let question = Question { bucket, key, is_conditional: false, has_customer_key, needs };
    match question.interpret(answer)? {
        Fetched::Object(object) => {
            super::read_lock(object.body, object.written_at).await.map_err(|error| {
                SourceError::Unavailable(format!("cannot read the lock file: {error}"))
            })
        }
        Fetched::Missing | Fetched::Unchanged => Ok(None),
    }
}

async fn lock_item(aws: &Aws, source: &S3Source) -> Result<Option<Lock>> {
    let Some(table) = &source.dynamodb_table else { return Ok(None) };
    let request =
        aws.dynamodb(&source.access).await.get_item().table_name(table).consistent_read(true);
    let id = AttributeValue::S(format!("{}/{}", source.bucket, source.key));
    let answer = Box::pin(request.key("LockID", id).send()).await.map_err(|error| {
        failure(&error, "dynamodb:GetItem").during(&format!("read the lock table {table}"))
    })?;
    Ok(answer.item.and_then(|item| {
        let document = item.get("Info").and_then(|info| info.as_s().ok());
        Lock::parse(document.map_or(&[][..], String::as_bytes), None)
    }))
}

/// `needs` names the permission.
pub fn failure<E>(error: &SdkError<E>, needs: &str) -> SourceError
where
    E: ProvideErrorMetadata + std::error::Error + 'static,
{
    match aws::denial(error, needs) {
        Some(why) => SourceError::Denied(why),
        None => SourceError::Unavailable(aws::describe(error)),
    }
}

/// The key of SSE-C, as its headers carry it.
struct CustomerKey {
    key: SecretString,
    md5: String,
}

async fn customer_key(source: &S3Source) -> Result<Option<CustomerKey>> {
    let is_variable_set = || std::env::var_os(KEY_VARIABLE).is_some_and(|key| !key.is_empty());
    let place = match &source.sse_customer_key {
        Some(place) => place.clone(),
        None if source.heeds_customer_key_variable && is_variable_set() => {
            Secret::Env(KEY_VARIABLE.into())
        }
        None => return Ok(None),
    };
    let unusable = |why| SourceError::Denied(format!("cannot use the SSE-C key: {why}"));
    let key = secret::reveal(&place).await.map_err(unusable)?;
    match BASE64_STANDARD.decode(key.expose_secret()) {
        Ok(bytes) if bytes.len() == 32 => {
            Ok(Some(CustomerKey { key, md5: BASE64_STANDARD.encode(Md5::digest(bytes)) }))
        }
        _ => Err(unusable(format!("{place} must hold 32 bytes as 44 characters of base64"))),
    }
}

async fn get(
    aws: &Aws,
    source: &S3Source,
    key: &str,
    wanted: Wanted<'_>,
    customer_key: Option<&CustomerKey>,
) -> Answer {
    let client = aws.s3(&source.access, source.use_path_style).await;
    let request = client.get_object().bucket(&source.bucket).key(key);
    let mut request = match wanted {
        Wanted::Current => request,
        Wanted::OtherThan(etag) => request.if_none_match(etag),
        Wanted::Earlier(version) => request.version_id(&version.id),
    };
    if let Some(CustomerKey { key, md5 }) = customer_key {
        request = request
            .sse_customer_algorithm("AES256")
            .sse_customer_key(key.expose_secret())
            .sse_customer_key_md5(md5);
    }
    Box::pin(request.send()).await.map_err(Box::new)
}

/// What was asked for, which gives S3's answer its meaning.
struct Question<'a> {
    bucket: &'a str,
    key: &'a str,
    is_conditional: bool,
    has_customer_key: bool,
    needs: &'a str,
}

impl Question<'_> {
    fn interpret(&self, answer: Answer) -> Result<Fetched> {
        let answer = match answer {
            Ok(answer) => answer,
            Err(error) => {
                return match (aws::status(&error), error.code()) {
                    (Some(304), _) if self.is_conditional => Ok(Fetched::Unchanged),
                    // Any other 404, such as a missing bucket or a proxy's, says nothing about the state.
                    (_, Some("NoSuchKey")) => Ok(Fetched::Missing),
                    _ => Err(self.failure(&error)),
                };
            }
        };
        Ok(Fetched::Object(Object {
            version: answer
                .e_tag
                .ok_or_else(|| SourceError::Unavailable(self.cannot("the answer has no ETag")))?,
            settled: true,
            size: answer.content_length.and_then(|length| length.try_into().ok()),
            written_at: answer
                .last_modified
                .and_then(|time| Timestamp::from_second(time.secs()).ok()),
            body: Box::pin(answer.body.into_async_read()),
        }))
    }

    fn failure(&self, error: &SdkError<GetObjectError>) -> SourceError {
        // S3 refuses a wrong key just as it does a missing permission.
        let right_key = if self.has_customer_key { "the object's own SSE-C key, " } else { "" };
        if let Some(why) = aws::denial(error, &format!("{right_key}{}", self.needs)) {
            return SourceError::Denied(self.cannot(&why));
        }
        let advice = match (error.code(), self.has_customer_key) {
            (Some("InvalidRequest"), true) => ". An SSE-C key was sent: does the object have one?",
            (Some("InvalidRequest"), false) => ". If it uses SSE-C, set `sse_customer_key`",
            _ => "",
        };
        SourceError::Unavailable(self.cannot(&(aws::describe(error) + advice)))
    }

    fn cannot(&self, why: &str) -> String {
        format!("cannot read s3://{}/{}: {why}", self.bucket, self.key)
    }
}
