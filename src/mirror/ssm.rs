//! AWS Systems Manager Parameter Store.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use aws_sdk_ssm::Client;
use aws_sdk_ssm::error::{ProvideErrorMetadata, SdkError};
use aws_sdk_ssm::types::{ParameterTier, ParameterType, ResourceTypeForTagging, Tag};
use parking_lot::Mutex;

use super::pace::Quota;
use super::target::MirrorStore;
use super::{
    Connections, Found, Listed, Listing, MirrorError, Result, Tags, Urgency, Write, limits,
};
use crate::connect::aws;
use crate::digest;
use crate::policy::{Layout, SsmMirror, Tier};

/// Half of SSM's default quota for reads, which consumers' plans share.
const READS_PER_SECOND: u32 = 20;

pub struct Ssm {
    quota: Arc<Quota>,
    layout: Layout,
    client: Client,
    tags: Tags,
    tier: Tier,
    /// Taken to be of the advanced tier, from which there is no way back.
    advanced: Mutex<BTreeSet<String>>,
}

impl Ssm {
    /// AWS may lose a parameter that is created within 30 seconds of its deletion.
    pub const WAIT_AFTER_DELETE: Duration = Duration::from_secs(31);

    pub async fn open(mirror: &SsmMirror, layout: &Layout, tags: &Tags, via: &Connections) -> Self {
        let client = via.aws.ssm(&mirror.access).await;
        let region = client.config().region().map(ToString::to_string).unwrap_or_default();
        let store = format!("ssm:{}:{region}", mirror.access.account().unwrap_or_default());
        let writes = via.pacers.ssm_writes_per_second;
        Self {
            quota: via.pacers.quota(store, READS_PER_SECOND.max(writes), writes),
            layout: layout.clone(),
            tags: tags.clone(),
            tier: mirror.tier,
            advanced: Mutex::default(),
            client,
        }
    }

    async fn overwrite(&self, name: &str, value: &str) -> Result<()> {
        match self.put(name, value, true).await {
            // Listings do not show the tier, so after a restart a refusal is how it is learnt.
            Err(MirrorError::Refused(why)) if !self.is_advanced(name, value) => {
                self.advanced.lock().insert(name.to_owned());
                Err(MirrorError::Again(why, Some(Duration::ZERO)))
            }
            Err(refused @ MirrorError::Refused(_)) => {
                self.advanced.lock().remove(name);
                Err(refused)
            }
            result => result,
        }
    }

    async fn put(&self, name: &str, value: &str, overwrite: bool) -> Result<()> {
        let is_advanced = self.is_advanced(name, value);
        let request =
            self.client.put_parameter().name(name).value(value).r#type(ParameterType::String);
        // AWS refuses tags together with an overwrite.
        let request = request
            .tier(if is_advanced { ParameterTier::Advanced } else { ParameterTier::Standard })
            .overwrite(overwrite)
            .set_tags((!overwrite).then(|| self.tag_list()));
        request.send().await.map_err(|error| match error.code() {
            // Without AWS's message, which can quote the value.
            Some(code @ ("ValidationException" | "ParameterPatternMismatchException")) => {
                MirrorError::Refused(format!("SSM refused the name or value: {code}"))
            }
            Some(code @ "ParameterLimitExceeded") if !is_advanced => MirrorError::Failed(format!(
                "{code}: the account has SSM's 10,000 standard parameters in this region. Use an `s3` mirror, or `tier: advanced`, which AWS charges for"
            )),
            _ => failed("PutParameter")(error),
        })?;
        self.advanced.lock().extend(is_advanced.then(|| name.to_owned()));
        Ok(())
    }

    fn is_advanced(&self, name: &str, value: &str) -> bool {
        self.tier == Tier::Advanced
            || value.len() > limits::SSM_STANDARD_BYTES
            || self.advanced.lock().contains(name)
    }

    fn tag_list(&self) -> Vec<Tag> {
        let tags = self.tags.all.iter();
        tags.flat_map(|(key, value)| Tag::builder().key(key).value(value).build()).collect()
    }
}

#[async_trait]
impl MirrorStore for Ssm {
    fn quota(&self) -> &Quota {
        &self.quota
    }

    async fn list(&self) -> Result<Listing> {
        let mut listing = Listing::new();
        let mut token = None;
        loop {
            let request =
                self.client.get_parameters_by_path().path(&self.layout.prefix).recursive(true);
            let request = &request.set_next_token(token);
            let send = || async move {
                request.clone().send().await.map_err(failed("GetParametersByPath"))
            };
            let page = self.quota.read(Urgency::Ordinary, send).await?;
            listing.extend(page.parameters().iter().filter_map(|parameter| {
                let value =
                    parameter.value().filter(|_| parameter.r#type == Some(ParameterType::String));
                let listed = Listed::new(value.map(digest::of), None);
                Some((limits::slot(&self.layout, parameter.name()?)?, listed))
            }));
            token = page.next_token.filter(|token| !token.is_empty());
            if token.is_none() {
                return Ok(listing);
            }
        }
    }

    async fn find(&self, name: &str) -> Result<Option<Found>> {
        let request =
            self.client.list_tags_for_resource().resource_type(ResourceTypeForTagging::Parameter);
        match request.resource_id(name).send().await {
            Ok(answer) => {
                let tags = answer.tag_list.into_iter().flatten().map(|tag| (tag.key, tag.value));
                Ok(Some(self.tags.judge(tags.collect(), String::new())))
            }
            Err(error)
                if matches!(error.code(), Some("InvalidResourceId" | "ParameterNotFound")) =>
            {
                Ok(None)
            }
            Err(error) => Err(failed("ListTagsForResource")(error)),
        }
    }

    async fn write(&self, name: &str, write: Write<'_>) -> Result<()> {
        match write {
            Write::Create(value) => {
                self.advanced.lock().remove(name);
                self.put(name, value, false).await
            }
            Write::Overwrite(value, _) => self.overwrite(name, value).await,
            Write::Tag => {
                let request = self.client.add_tags_to_resource().set_tags(Some(self.tag_list()));
                let request = request.resource_type(ResourceTypeForTagging::Parameter);
                let result = request.resource_id(name).send().await;
                result.map(drop).map_err(failed("AddTagsToResource"))
            }
            Write::Delete(_) => match self.client.delete_parameter().name(name).send().await {
                Err(error) if error.code() != Some("ParameterNotFound") => {
                    Err(failed("DeleteParameter")(error))
                }
                _ => Ok(()),
            },
        }
    }
}

fn failed<E>(operation: &'static str) -> impl Fn(SdkError<E>) -> MirrorError
where
    E: ProvideErrorMetadata + std::error::Error + 'static,
{
    move |error| {
        let why = format!("ssm:{operation}: {}", aws::describe(&error));
        match error.code() {
            Some("ThrottlingException" | "TooManyUpdates" | "InternalServerError") => {
                MirrorError::Again(why, None)
            }
            _ => MirrorError::Failed(why),
        }
    }
}
