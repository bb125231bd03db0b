//! Consul's key-value store. It has no tags, so an entry's `Flags` say whose it is.

use std::collections::HashMap;
use std::sync::Arc;

use async_trait::async_trait;
use aws_lc_rs::digest::SHA256;
use base64::prelude::{BASE64_STANDARD, Engine};
use parking_lot::Mutex;
use reqwest::{Method, RequestBuilder, Response, StatusCode};
use secrecy::ExposeSecret;
use serde::Deserialize;

use super::pace::Quota;
use super::target::MirrorStore;
use super::{
    CALL_TIMEOUT, Connections, Found, Listed, Listing, MirrorError, Owner, Result, Urgency, Write,
    limits, read_json,
};
use crate::connect::{http, secret};
use crate::digest;
use crate::policy::{ConsulMirror, Layout};

/// Consul has no quota, but each write is a round of its servers' consensus.
const CALLS_PER_SECOND: u32 = 100;

pub struct Consul {
    quota: Arc<Quota>,
    mirror: ConsulMirror,
    layout: Layout,
    http: reqwest::Client,
    flags: u64,
    /// When each of our keys was created. An edit by hand clears the flags, but leaves this.
    created: Mutex<HashMap<String, u64>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Pair {
    key: String,
    flags: u64,
    /// Base64, or null for the empty string.
    value: Option<String>,
    create_index: u64,
    modify_index: u64,
}

impl Consul {
    pub fn open(mirror: &ConsulMirror, layout: &Layout, consumer: &str, via: &Connections) -> Self {
        let store = format!("consul:{}", mirror.address);
        Self {
            quota: via.pacers.quota(store, CALLS_PER_SECOND, CALLS_PER_SECOND),
            mirror: mirror.clone(),
            layout: layout.clone(),
            http: via.http.clone(),
            flags: flags(&via.installation, consumer),
            created: Mutex::default(),
        }
    }

    fn judge(&self, pair: &Pair) -> Found {
        let (mut created, is_marked) = (self.created.lock(), pair.flags == self.flags);
        if is_marked {
            created.insert(pair.key.clone(), pair.create_index);
        }
        let was_edited = pair.flags == 0 && created.get(&pair.key) == Some(&pair.create_index);
        Found {
            owner: if is_marked || was_edited { Owner::Us } else { Owner::Other },
            is_marked,
            version: pair.modify_index.to_string(),
            tags: Default::default(),
        }
    }

    async fn get(&self, key: &str, options: &[&str]) -> Result<Vec<Pair>> {
        let options: Vec<_> = options.iter().map(|option| (option, "")).collect();
        let response = send(self.request(Method::GET, key).await?.query(&options)).await?;
        // Any server can say 404, but only Consul's means that there are no such keys.
        let is_consul = response.headers().contains_key("x-consul-index");
        if response.status() == StatusCode::NOT_FOUND && is_consul {
            return Ok(Vec::new());
        }
        read_json("Consul", accepted(response)?).await
    }

    async fn request(&self, method: Method, key: &str) -> Result<RequestBuilder> {
        let mut url = self.mirror.address.clone();
        if let Ok(mut path) = url.path_segments_mut() {
            path.clear().extend(["v1", "kv"]).extend(key.split('/'));
        }
        let request = self.http.request(method, url).timeout(CALL_TIMEOUT);
        let request = request.query(&[("dc", &self.mirror.datacenter)]);
        let Some(token) = &self.mirror.token else { return Ok(request) };
        let token = secret::reveal(token).await.map_err(MirrorError::Failed)?;
        Ok(request.header("x-consul-token", token.expose_secret().trim()))
    }
}

#[async_trait]
impl MirrorStore for Consul {
    fn quota(&self) -> &Quota {
        &self.quota
    }

    async fn list(&self) -> Result<Listing> {
        // Without the slash, `recurse` would match longer prefixes too.
        let folder = format!("{}/", self.layout.prefix);
        let get = || self.get(&folder, &["consistent", "recurse"]);
        let pairs = self.quota.read(Urgency::Ordinary, get).await?;
        if pairs.is_empty() {
            // A listing leaves out what the token may not see. Only a single key is refused.
            self.quota.read(Urgency::Ordinary, || self.get(&folder, &[])).await?;
        }
        let listed = |pair: &Pair| {
            let value = BASE64_STANDARD.decode(pair.value.as_deref().unwrap_or_default()).ok();
            let is_marked = Some(self.judge(pair).is_marked);
            let listed = Listed::new(value.map(digest::of), is_marked);
            Some((limits::slot(&self.layout, &pair.key)?, listed))
        };
        Ok(pairs.iter().filter_map(listed).collect())
    }

    async fn find(&self, key: &str) -> Result<Option<Found>> {
        Ok(self.get(key, &["consistent"]).await?.first().map(|pair| self.judge(pair)))
    }

    async fn write(&self, key: &str, write: Write<'_>) -> Result<()> {
        let (method, version, value) = match write {
            Write::Create(value) => (Method::PUT, "0", Some(value)),
            Write::Overwrite(value, found) => (Method::PUT, found.version.as_str(), Some(value)),
            Write::Delete(found) => (Method::DELETE, found.version.as_str(), None),
            Write::Tag => return Ok(()),
        };
        let mut request = self.request(method, key).await?.query(&[("cas", version)]);
        if let Some(value) = value {
            request = request.query(&[("flags", self.flags)]).body(value.to_owned());
        }
        // A lost race is answered with 200 and `false`.
        if !read_json::<bool>("Consul", accepted(send(request).await?)?).await? {
            return Err(MirrorError::Failed(
                "Consul: someone else has just changed the key".into(),
            ));
        }
        match write {
            Write::Delete(_) => drop(self.created.lock().remove(key)),
            // The answer lacks the `CreateIndex`. If this fails, the next listing has it.
            Write::Create(_) => drop(self.find(key).await),
            _ => {}
        }
        Ok(())
    }
}

/// 48 bits, so that tools which read JSON numbers as floats keep them. Stored, so never change it.
fn flags(installation: &str, consumer: &str) -> u64 {
    let name = format!("outcrop:{installation}:{consumer}");
    let hash = aws_lc_rs::digest::digest(&SHA256, name.as_bytes());
    hash.as_ref().iter().take(6).fold(0, |flags, byte| flags << 8 | u64::from(*byte))
}

async fn send(request: RequestBuilder) -> Result<Response> {
    let unreachable = |error| MirrorError::Failed(format!("Consul: {}", http::describe(error)));
    request.send().await.map_err(unreachable)
}

/// Without the answer's own text, which can quote the token.
fn accepted(response: Response) -> Result<Response> {
    let why = |advice: &str| format!("Consul answered {}{advice}", response.status());
    match response.status().as_u16() {
        200 => Ok(response),
        401 | 403 => Err(MirrorError::Failed(why(": the token needs `write` on the prefix"))),
        413 => Err(MirrorError::Refused(why(": the value is over its `kv_max_value_size`"))),
        429 | 503 => Err(MirrorError::Again(why(""), None)),
        500 => Err(MirrorError::Failed(why(": it may have no leader, or no such `datacenter`"))),
        _ => Err(MirrorError::Failed(why(""))),
    }
}
