//! States in Consul. A large one is a list of other keys, and the lock is a session on a key beside it.

use base64::prelude::{BASE64_STANDARD, Engine};
use secrecy::ExposeSecret;
use serde::Deserialize;

use super::{Fetched, Result, SourceError, packed, web};
use crate::connect::client_tls::Clients;
use crate::policy::ConsulSource;
use crate::release::Lock;

const NEEDS: &str = "a token with `read` on the key_prefix of the state";
/// They are 512 KiB each, and are whole in memory.
const MAX_CHUNKS: usize = 256;

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Pair {
    value: Option<String>,
    modify_index: u64,
    session: Option<String>,
}

#[derive(Deserialize)]
struct Manifest {
    #[serde(rename = "current-hash")]
    md5: String,
    chunks: Vec<String>,
}

pub async fn fetch(
    clients: &Clients,
    source: &ConsulSource,
    known: Option<&str>,
) -> Result<Fetched> {
    let Some(pair) = get(clients, source, &source.path).await? else { return Ok(Fetched::Missing) };
    let (version, value) = (pair.modify_index.to_string(), pair.bytes()?);
    if known == Some(&version) {
        return Ok(Fetched::Unchanged);
    }
    let Ok(Manifest { md5, chunks }) = serde_json::from_slice(&value) else {
        return Ok(packed::unpacked(value, version, None));
    };
    // Whoever writes this state must not have another read in its place.
    let folder = format!("{}/tfstate.", source.path.trim_end_matches('/'));
    if chunks.len() > MAX_CHUNKS
        || chunks.iter().any(|key| !key.starts_with(&folder) || key.contains(".."))
    {
        return Err(SourceError::Unavailable(
            "the state has over 256 chunks, or one that is not below its own key".into(),
        ));
    }
    let mut joined = Vec::new();
    for key in &chunks {
        let chunk = get(clients, source, key).await?;
        joined.extend(
            chunk
                .ok_or_else(|| {
                    SourceError::Unavailable("a chunk is missing, as during a write".into())
                })?
                .bytes()?,
        );
    }
    Ok(packed::unpacked(joined, version, Some(md5)))
}

pub async fn lock(clients: &Clients, source: &ConsulSource) -> Result<Option<Lock>> {
    let beside = async |name| {
        get(clients, source, &format!("{}/{name}", source.path.trim_end_matches('/'))).await
    };
    let Some(session) = beside(".lock").await?.and_then(|pair| pair.session) else {
        return Ok(None);
    };
    // A run that was killed leaves its description behind, and the next one's comes after its lock.
    let document = beside(".lockinfo").await?.map(|pair| pair.bytes()).transpose()?;
    Ok(
        match document
            .filter(|document| memchr::memmem::find(document, session.as_bytes()).is_some())
        {
            Some(document) => Lock::parse(&document, None),
            None => super::described_lock(&serde_json::json!({"ID": session})),
        },
    )
}

async fn get(clients: &Clients, source: &ConsulSource, key: &str) -> Result<Option<Pair>> {
    let client = clients.get(&source.tls).await.map_err(SourceError::Denied)?;
    let url = web::below(&source.address, ["v1", "kv"].into_iter().chain(key.split('/')))?;
    let mut request =
        client.get(url).query(&[("consistent", Some("")), ("dc", source.datacenter.as_deref())]);
    if let Some(token) = &source.token {
        request = request.header("x-consul-token", web::credential(token).await?.expose_secret());
    }
    if let Some(login) = &source.http_auth {
        let login = web::credential(login).await?;
        let (user, password) =
            login.expose_secret().split_once(':').unwrap_or((login.expose_secret(), ""));
        request = request.basic_auth(user, Some(password));
    }
    let response = web::send(request).await?;
    match response.status().as_u16() {
        200 => web::json::<Vec<Pair>>(response).await?.pop().ok_or_else(web::unexpected).map(Some),
        // Any server can say 404, but only Consul's means that there is no such key.
        404 if web::header(&response, "x-consul-index").is_some() => Ok(None),
        _ => Err(web::refusal(&response, NEEDS)),
    }
}

impl Pair {
    fn bytes(&self) -> Result<Vec<u8>> {
        BASE64_STANDARD
            .decode(self.value.as_deref().unwrap_or_default())
            .map_err(|_| web::unexpected())
    }
}
