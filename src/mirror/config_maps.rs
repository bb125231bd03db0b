//! ConfigMaps in one Kubernetes namespace. Their annotations say whose they are.

use std::collections::BTreeMap;
use std::sync::Arc;

use async_trait::async_trait;
use reqwest::{Method, RequestBuilder, Response, StatusCode};
use serde::Deserialize;
use serde_json::{Value, json};

use super::pace::Quota;
use super::target::MirrorStore;
use super::{
    Connections, Found, Listed, Listing, MirrorError, Result, Tags, Urgency, Write, limits,
    read_json,
};
use crate::connect::http;
use crate::connect::kubernetes::Clusters;
use crate::digest;
use crate::policy::{KubernetesMirror, Layout};

const STORE: &str = "Kubernetes";
const CALLS_PER_SECOND: u32 = 50;
const PAGE: &str = "100";

type Texts = BTreeMap<String, String>;

pub struct ConfigMaps {
    quota: Arc<Quota>,
    mirror: KubernetesMirror,
    layout: Layout,
    tags: Tags,
    clusters: Clusters,
}

#[derive(Deserialize)]
struct ConfigMap {
    metadata: Metadata,
    #[serde(default)]
    data: Texts,
    #[serde(default)]
    immutable: bool,
    #[serde(default, rename = "binaryData")]
    binary: Texts,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Metadata {
    name: String,
    resource_version: String,
    labels: Texts,
    annotations: Texts,
    r#continue: String,
}

#[derive(Deserialize)]
struct Page {
    metadata: Metadata,
    items: Vec<ConfigMap>,
}

/// An annotation's name cannot have a colon.
fn annotation(tag: &str) -> String {
    tag.replace(':', "/")
}

impl ConfigMaps {
    pub fn open(
        mirror: &KubernetesMirror,
        layout: &Layout,
        tags: &Tags,
        via: &Connections,
    ) -> Self {
        let store = format!("kubernetes:{}", mirror.access.cluster().unwrap_or_default());
        Self {
            quota: via.pacers.quota(store, CALLS_PER_SECOND, CALLS_PER_SECOND),
            mirror: mirror.clone(),
            layout: layout.clone(),
            tags: tags.clone(),
            clusters: via.clusters.clone(),
        }
    }

    fn judge(&self, metadata: &Metadata) -> Found {
        let owner =
            |tag: &str| Some((tag.to_owned(), metadata.annotations.get(&annotation(tag))?.clone()));
        let tags =
            metadata.labels.clone().into_iter().chain(Tags::OF_OWNER.into_iter().filter_map(owner));
        self.tags.judge(tags.collect(), metadata.resource_version.clone())
    }

    fn object(&self, name: &str, data: &str) -> Result<Value> {
        let data: Value = serde_json::from_str(data)
            .map_err(|_| MirrorError::Refused("the view is not JSON".into()))?;
        let annotations = Texts::from_iter(
            Tags::OF_OWNER.map(|tag| (annotation(tag), self.tags.all[tag].clone())),
        );
        let metadata =
            json!({"name": name, "labels": self.layout.tags, "annotations": annotations});
        Ok(json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": data}))
    }

    async fn send(
        &self,
        method: Method,
        name: Option<&str>,
        finish: impl FnOnce(RequestBuilder) -> RequestBuilder,
    ) -> Result<Response> {
        let failed = |why| MirrorError::Failed(format!("{STORE}: {why}"));
        let path = Vec::from_iter(
            ["api", "v1", "namespaces", &self.mirror.namespace, "configmaps"]
                .into_iter()
                .chain(name),
        );
        let request =
            self.clusters.request(&self.mirror.access, method, &path).await.map_err(failed)?;
        finish(request).send().await.map_err(|error| failed(http::describe(error)))
    }
}

#[async_trait]
impl MirrorStore for ConfigMaps {
    fn quota(&self) -> &Quota {
        &self.quota
    }

    async fn list(&self) -> Result<Listing> {
        let (mut listing, mut next) = (Listing::new(), String::new());
        loop {
            let query = &[("limit", PAGE), ("continue", &next)];
            let get = || async {
                accepted(self.send(Method::GET, None, |request| request.query(query)).await?)
            };
            let page: Page =
                read_json(STORE, self.quota.read(Urgency::Ordinary, get).await?).await?;
            listing.extend(page.items.into_iter().filter_map(
                |ConfigMap { metadata, data, immutable, binary }| {
                    let slot = limits::slot(&self.layout, &metadata.name)?;
                    let digest = (!immutable && binary.is_empty())
                        .then(|| digest::of(json!(data).to_string()));
                    Some((
                        slot,
                        Listed {
                            digest,
                            is_marked: Some(self.judge(&metadata).is_marked),
                            outputs: data.into_keys().collect(),
                        },
                    ))
                },
            ));
            next = page.metadata.r#continue;
            if next.is_empty() {
                return Ok(listing);
            }
        }
    }

    async fn find(&self, name: &str) -> Result<Option<Found>> {
        match self.send(Method::GET, Some(name), |request| request).await? {
            absent if absent.status() == StatusCode::NOT_FOUND => Ok(None),
            answer => Ok(Some(
                self.judge(&read_json::<ConfigMap>(STORE, accepted(answer)?).await?.metadata),
            )),
        }
    }

    async fn write(&self, name: &str, write: Write<'_>) -> Result<()> {
        let (method, name, body) = match write {
            Write::Create(data) => (Method::POST, None, self.object(name, data)?),
            Write::Overwrite(data, found) => {
                // A merge keeps what Argo CD or Flux have added, and a directive replaces all of `data`.
                let mut patch = self.object(name, data)?;
                patch["metadata"]["resourceVersion"] = json!(found.version);
                patch["data"]["$patch"] = json!("replace");
                (Method::PATCH, Some(name), patch)
            }
            Write::Delete(found) => (
                Method::DELETE,
                Some(name),
                json!({"preconditions": {"resourceVersion": found.version}}),
            ),
            Write::Tag => return Ok(()),
        };
        let media_type = if method == Method::PATCH {
            "application/strategic-merge-patch+json"
        } else {
            limits::JSON_TYPE
        };
        let answer = self
            .send(method, name, |request| {
                request.header("content-type", media_type).body(body.to_string())
            })
            .await?;
        let answer: Value = read_json(STORE, accepted(answer)?).await?;
        match answer["metadata"]["deletionTimestamp"].is_string() {
            true => Err(MirrorError::Failed(format!(
                "{STORE}: a finalizer keeps the ConfigMap from being deleted"
            ))),
            false => Ok(()),
        }
    }
}

/// Without the answer's own text, which can quote a value.
fn accepted(response: Response) -> Result<Response> {
    let why = |advice: &str| format!("{STORE} answered {}{advice}", response.status());
    match response.status().as_u16() {
        200..=202 => Ok(response),
        403 => Err(MirrorError::Failed(why(
            ": Outcrop needs get, list, create, patch and delete on the namespace's configmaps, and room in its quota",
        ))),
        404 => Err(MirrorError::Failed(why(": does the namespace exist?"))),
        409 => Err(MirrorError::Failed(why(": someone else has just changed the ConfigMap"))),
        413 => Err(MirrorError::Refused(why(": the view is too large"))),
        429 | 503 | 504 => Err(MirrorError::Again(why(""), None)),
        _ => Err(MirrorError::Failed(why(""))),
    }
}
