//! Azure App Configuration.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use jiff::Timestamp;
use reqwest::{Method, Response, StatusCode};
use secrecy::ExposeSecret;
use serde::Deserialize;
use serde_json::json;
use url::Url;

use super::pace::Quota;
use super::signing::AccessKey;
use super::target::MirrorStore;
use super::{
    CALL_TIMEOUT, Connections, Found, Listed, Listing, MirrorError, Result, Tags, Urgency, Write,
    limits, read_json,
};
use crate::connect::oauth::Tokens;
use crate::connect::{azure, http, secret};
use crate::digest;
use crate::policy::{AppConfigurationAccess, AppConfigurationMirror, AzureCloud, Encoding, Layout};

const NAME: &str = "App Configuration";
const API_VERSION: &str = "2023-11-01";
const ENTRY_TYPE: &str = "application/vnd.microsoft.appconfig.kv+json";
/// Applications read from the same store, and share its quota.
const CALLS_PER_SECOND: u32 = 20;

pub struct AppConfiguration {
    quota: Arc<Quota>,
    mirror: AppConfigurationMirror,
    layout: Layout,
    tags: Tags,
    http: reqwest::Client,
    tokens: Tokens,
}

#[derive(Deserialize)]
struct Page {
    items: Vec<KeyValue>,
    #[serde(rename = "@nextLink")]
    next_link: Option<String>,
}

#[derive(Deserialize)]
struct KeyValue {
    key: String,
    etag: String,
    value: Option<String>,
    content_type: Option<String>,
    tags: Option<BTreeMap<String, Option<String>>>,
}

impl AppConfiguration {
    pub fn open(
        mirror: &AppConfigurationMirror,
        layout: &Layout,
        tags: &Tags,
        via: &Connections,
    ) -> Self {
        let store = format!("azure_app_configuration:{}", mirror.endpoint);
        Self {
            quota: via.pacers.quota(store, CALLS_PER_SECOND, CALLS_PER_SECOND),
            mirror: mirror.clone(),
            layout: layout.clone(),
            tags: tags.clone(),
            http: via.http.clone(),
            tokens: Tokens::new(via.http.clone()),
        }
    }

    fn content_type(&self) -> Option<&'static str> {
        (self.layout.encoding == Encoding::Json).then_some(limits::JSON_TYPE)
    }

    fn judge(&self, item: KeyValue) -> Found {
        let tags = item.tags.into_iter().flatten();
        let tags = tags.map(|(key, value)| (key, value.unwrap_or_default())).collect();
        let found = self.tags.judge(tags, item.etag);
        // Clients decide by the content type what a value means.
        let content_type = item.content_type.as_deref().filter(|text| !text.is_empty());
        Found { is_marked: found.is_marked && content_type == self.content_type(), ..found }
    }

    fn url(&self, segments: &[&str]) -> Url {
        let mut url = self.mirror.endpoint.clone();
        if let Ok(mut path) = url.path_segments_mut() {
            path.clear().extend(segments);
        }
        url.query_pairs_mut()
            .append_pair("api-version", API_VERSION)
            .extend_pairs(self.mirror.label.iter().map(|label| ("label", label)));
        url
    }

    async fn send(
        &self,
        method: Method,
        url: Url,
        condition: Option<(&'static str, String)>,
        body: String,
    ) -> Result<Response> {
        let credentials =
            self.credentials(&method, &url, &body).await.map_err(MirrorError::Failed)?;
        let content_type = (method == Method::PUT).then(|| ("content-type", ENTRY_TYPE.to_owned()));
        let mut request = self.http.request(method, url).timeout(CALL_TIMEOUT).body(body);
        for (name, value) in credentials.into_iter().chain(condition).chain(content_type) {
            request = request.header(name, value);
        }
        let unreachable = |error| MirrorError::Failed(format!("{NAME}: {}", http::describe(error)));
        request.send().await.map_err(unreachable)
    }

    async fn credentials(
        &self,
        method: &Method,
        url: &Url,
        body: &str,
    ) -> std::result::Result<Vec<(&'static str, String)>, String> {
        match &self.mirror.access {
            AppConfigurationAccess::ConnectionString(kept) => {
                let text = secret::reveal(kept).await?;
                let key = AccessKey::parse(text.expose_secret(), &self.mirror.endpoint)
                    .map_err(|why| format!("the connection string in {kept} {why}"))?;
                Ok(key.headers(method.as_str(), url, body.as_bytes(), Timestamp::now()).into())
            }
            AppConfigurationAccess::Entra(entra) => {
                let scope = match entra.cloud {
                    AzureCloud::Public => "https://appconfig.azure.com/.default",
                    AzureCloud::UsGovernment => "https://appconfig.azure.us/.default",
                    AzureCloud::China => "https://appconfig.azure.cn/.default",
                };
                let token = azure::token(&self.tokens, entra, scope).await;
                let token = token.map_err(|error| error.to_string())?;
                Ok(vec![("authorization", format!("Bearer {}", token.expose_secret()))])
            }
        }
    }

    /// Without the answer's own text, which can quote the value.
    fn accepted(&self, response: Response) -> Result<Response> {
        let why = |advice: &str| format!("{NAME} answered {}{advice}", response.status());
        let advice = match response.status().as_u16() {
            200 | 204 => return Ok(response),
            429 | 503 => {
                let asked = response.headers().get("retry-after-ms");
                let asked = asked.and_then(|value| value.to_str().ok()?.parse().ok());
                let wait = asked.map(Duration::from_millis);
                self.quota.hold(wait.unwrap_or_default());
                return Err(MirrorError::Again(why(": it is busy, full or out of quota"), wait));
            }
            401 => ": check the credentials, and this server's clock",
            403 => ": it needs a read-write key, or the role App Configuration Data Owner",
            409 => ": the entry is locked",
            412 => ": someone else has just changed the entry",
            _ => "",
        };
        Err(MirrorError::Failed(why(advice)))
    }
}

#[async_trait]
impl MirrorStore for AppConfiguration {
    fn quota(&self) -> &Quota {
        &self.quota
    }

    async fn list(&self) -> Result<Listing> {
        let (mut url, mut listing) = (self.url(&["kv"]), Listing::new());
        url.query_pairs_mut().append_pair("key", &format!("{}/*", self.layout.prefix));
        // In a listing, no label would mean all labels.
        url.query_pairs_mut().extend_pairs(self.mirror.label.is_none().then_some(("label", "\0")));
        loop {
            let get = || async {
                let response = self.send(Method::GET, url.clone(), None, String::new()).await?;
                read_json::<Page>(NAME, self.accepted(response)?).await
            };
            let Page { items, next_link } = self.quota.read(Urgency::Ordinary, get).await?;
            listing.extend(items.into_iter().filter_map(|item| {
                let slot = limits::slot(&self.layout, &item.key)?;
                let digest = item.value.as_ref().map(digest::of);
                Some((slot, Listed::new(digest, Some(self.judge(item).is_marked))))
            }));
            let Some(link) = next_link.filter(|link| !link.is_empty()) else { return Ok(listing) };
            // Credentials go to the store alone.
            let next = url.join(&link).ok().filter(|next| next.origin() == url.origin());
            url = next.filter(|next| *next != url).ok_or_else(|| {
                MirrorError::Failed(format!("{NAME}: a listing's link leads to no next page"))
            })?;
        }
    }

    async fn find(&self, key: &str) -> Result<Option<Found>> {
        let response = self.send(Method::GET, self.url(&["kv", key]), None, String::new()).await?;
        if response.status() == StatusCode::NOT_FOUND {
            return Ok(None);
        }
        Ok(Some(self.judge(read_json(NAME, self.accepted(response)?).await?)))
    }

    async fn write(&self, key: &str, write: Write<'_>) -> Result<()> {
        let unchanged = |found: &Found| ("if-match", format!("\"{}\"", found.version));
        let body = |value: &str, mut tags: BTreeMap<String, String>| {
            tags.extend(self.tags.all.clone());
            json!({"value": value, "content_type": self.content_type(), "tags": tags}).to_string()
        };
        let (method, condition, body) = match write {
            Write::Create(value) => {
                (Method::PUT, ("if-none-match", "\"*\"".to_owned()), body(value, BTreeMap::new()))
            }
            Write::Overwrite(value, found) => {
                (Method::PUT, unchanged(found), body(value, found.tags.clone()))
            }
            Write::Delete(found) => (Method::DELETE, unchanged(found), String::new()),
            Write::Tag => return Ok(()),
        };
        let has_value = method == Method::PUT;
        let response = self.send(method, self.url(&["kv", key]), Some(condition), body).await?;
        match response.status() {
            status @ (StatusCode::BAD_REQUEST | StatusCode::PAYLOAD_TOO_LARGE) if has_value => {
                Err(MirrorError::Refused(format!("{NAME} refused the key or value: {status}")))
            }
            _ => self.accepted(response).map(drop),
        }
    }
}
