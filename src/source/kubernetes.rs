//! States in Kubernetes: gzip, cut into Secrets of 1 MiB. The lock is a Lease.

use std::collections::BTreeMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use reqwest::{Method, RequestBuilder};
use serde::Deserialize;
use serde_json::Value;

use super::{Fetched, Result, SourceError, packed, web};
use crate::connect::kubernetes::Clusters;
use crate::policy::KubernetesSource;
use crate::release::Lock;

const NEEDS: &str = "`list` on the namespace's secrets, and `get` on its leases";
const ONLY_METADATA: &str = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1";

#[derive(Deserialize)]
struct Secrets {
    /// It may be null, but only something other than Kubernetes leaves it out.
    #[serde(deserialize_with = "Option::deserialize")]
    items: Option<Vec<Secret>>,
}

#[derive(Deserialize)]
struct Secret {
    metadata: Metadata,
    #[serde(default)]
    data: BTreeMap<String, String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Metadata {
    name: String,
    resource_version: String,
}

pub async fn fetch(
    clusters: &Clusters,
    source: &KubernetesSource,
    known: Option<&str>,
) -> Result<Fetched> {
    let version = |parts: &[Secret]| {
        Vec::from_iter(parts.iter().map(|it| &*it.metadata.resource_version)).join(" ")
    };
    if known.is_some() && known == Some(&version(&parts(clusters, source, ONLY_METADATA).await?)) {
        return Ok(Fetched::Unchanged);
    }
    let (parts, mut joined) = (parts(clusters, source, "application/json").await?, Vec::new());
    for data in parts.iter().filter_map(|part| part.data.get("tfstate")) {
        BASE64_STANDARD.decode_vec(data, &mut joined).map_err(|_| web::unexpected())?;
    }
    Ok(if joined.is_empty() {
        Fetched::Missing
    } else {
        packed::unpacked(joined, version(&parts), None)
    })
}

/// In order, and all from one moment.
async fn parts(
    clusters: &Clusters,
    source: &KubernetesSource,
    accept: &str,
) -> Result<Vec<Secret>> {
    let labels = format!(
        "tfstate=true,tfstateSecretSuffix={},tfstateWorkspace={}",
        source.suffix, source.workspace
    );
    let request = get(clusters, source, &["api", "v1"], &["secrets"]).await?;
    let request = request.query(&[("labelSelector", labels)]).header("accept", accept);
    let response = web::accepted(web::send(request).await?, NEEDS)?;
    let number = |secret: &Secret| match secret.metadata.name.strip_prefix(&source.name())? {
        "" => Some(0),
        rest => rest.strip_prefix("-part-")?.parse::<u32>().ok(),
    };
    let items = web::json::<Secrets>(response).await?.items.into_iter().flatten();
    Ok(BTreeMap::from_iter(items.filter_map(|secret| Some((number(&secret)?, secret))))
        .into_values()
        .collect())
}

pub async fn lock(clusters: &Clusters, source: &KubernetesSource) -> Result<Option<Lock>> {
    let request = get(
        clusters,
        source,
        &["apis", "coordination.k8s.io", "v1"],
        &["leases", &format!("lock-{}", source.name())],
    )
    .await?;
    let response = web::send(request).await?;
    let is_missing = response.status() == 404;
    let response = if is_missing { response } else { web::accepted(response, NEEDS)? };
    let lease: Value = web::json(response).await?;
    // A proxy's own answer must not pass for a state that is unlocked.
    if lease["kind"] != if is_missing { "Status" } else { "Lease" } {
        return Err(web::unexpected());
    }
    let document =
        lease["metadata"]["annotations"]["app.terraform.io/lock-info"].as_str().unwrap_or_default();
    Ok(lease["spec"]["holderIdentity"]
        .as_str()
        .and_then(|_| Lock::parse(document.as_bytes(), None)))
}

async fn get(
    clusters: &Clusters,
    source: &KubernetesSource,
    group: &[&str],
    rest: &[&str],
) -> Result<RequestBuilder> {
    let path = [group, &["namespaces", &source.namespace], rest].concat();
    clusters.request(&source.access, Method::GET, &path).await.map_err(SourceError::Denied)
}
