//! The outside systems: a bucket of states with their locks, a mirrored store, and a receiver.

use std::collections::{BTreeMap, BTreeSet};
use std::io::Cursor;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use async_trait::async_trait;
use futures::StreamExt;
use jiff::Timestamp;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio_util::io::StreamReader;

use crate::broker::outside::Outside;
use crate::connect::aws::Aws;
use crate::mirror::MirrorError;
use crate::mirror::memory::MemoryMirrors;
use crate::policy::{Scope, Source, Trigger};
use crate::release::Lock;
use crate::source::{Backends, Fetched, Listing, Object, SourceError, Version};
use crate::trigger::{Advice, Endpoints, Failure, Message, Sent};

#[derive(Clone, Copy, Default, PartialEq, Debug)]
pub enum Health {
    #[default]
    Fine,
    Failing,
    Panicking,
}

#[derive(Default)]
pub struct Conditions {
    pub source: Health,
    pub mirror: Health,
    /// What the receiver refuses with, if it does.
    pub refusal: Option<Advice>,
    /// A call takes a random time up to this on its way there, and again on its way back.
    pub latency: Duration,
    /// Keys whose states arrive at a byte a second.
    pub trickling: BTreeSet<String>,
    /// How long a state takes from when it is read to when it arrives, and a lock likewise.
    pub download_time: Duration,
    pub probe_time: Duration,
    pub keeps_versions: bool,
    /// Whether locks are kept apart from states, as in DynamoDB, and so have no time by their clock.
    pub has_lock_table: bool,
}

#[derive(Default)]
struct Stack {
    /// Oldest first, each with when it was written.
    versions: Vec<(Vec<u8>, Timestamp)>,
    lock: Option<Lock>,
}

#[derive(Default)]
pub struct World {
    pub conditions: Mutex<Conditions>,
    /// By key.
    stacks: Mutex<BTreeMap<String, Stack>>,
    pub mirror: Arc<Mutex<BTreeMap<String, String>>>,
    /// Every value that was sent to the mirror, with when.
    pub mirror_writes: Mutex<Vec<(String, Timestamp)>>,
    /// Also those that were refused.
    pub messages: Mutex<Vec<Message>>,
}

/// A state whose outputs are strings. A name that starts with `!` is flagged as sensitive.
pub fn state(serial: u64, outputs: &[(&str, &str)]) -> Value {
    let output = |(name, value): &(&str, &str)| {
        let output = json!({"value": value, "type": "string", "sensitive": name.starts_with('!')});
        (name.trim_start_matches('!').to_owned(), output)
    };
    let outputs: serde_json::Map<_, _> = outputs.iter().map(output).collect();
    json!({"version": 4, "lineage": "one", "serial": serial, "outputs": outputs, "resources": []})
}

impl World {
    pub fn outside(self: &Arc<Self>) -> Outside {
        // No test calls it, and making one takes longer than a run.
        static HTTP: LazyLock<reqwest::Client> =
            LazyLock::new(|| crate::connect::http::client().unwrap());
        let world = self.clone();
        let mirrors = MemoryMirrors {
            entries: self.mirror.clone(),
            interceptor: Arc::new(move |value| {
                let (world, now) = (world.clone(), crate::time::exact_now());
                world.mirror_writes.lock().extend(value.map(|value| (value.to_owned(), now)));
                Box::pin(async move {
                    world.travel().await;
                    obey(world.conditions.lock().mirror).map_err(MirrorError::Failed)
                })
            }),
        };
        Outside {
            sources: self.clone(),
            mirrors: Arc::new(mirrors),
            endpoints: self.clone(),
            aws: Aws::new(),
            http: HTTP.clone(),
        }
    }

    /// Like S3, the bucket keeps times in whole seconds.
    pub fn write(&self, key: &str, state: &Value) {
        let version = (state.to_string().into_bytes(), crate::time::now());
        self.stacks.lock().entry(key.to_owned()).or_default().versions.push(version);
    }

    /// `asked_at` is when the run first tried, which is the time that Terraform puts in the lock.
    pub fn lock_asked_at(&self, key: &str, asked_at: Timestamp) {
        let document = json!({"ID": fastrand::u64(..).to_string(), "Operation": "OperationTypeApply", "Created": asked_at});
        let stored_at = (!self.conditions.lock().has_lock_table).then(crate::time::now);
        let lock = Lock::parse(document.to_string().as_bytes(), stored_at);
        self.stacks.lock().entry(key.to_owned()).or_default().lock = lock;
    }

    pub fn take_lock(&self, key: &str) {
        self.lock_asked_at(key, crate::time::exact_now());
    }

    pub fn unlock(&self, key: &str) {
        self.stacks.lock().entry(key.to_owned()).or_default().lock = None;
    }

    pub fn mirrored(&self, name: &str) -> Option<String> {
        self.mirror.lock().get(name).cloned()
    }

    async fn travel(&self) {
        let latency = self.conditions.lock().latency;
        wait(latency.mul_f64(fastrand::f64().powi(3))).await;
    }

    async fn ask<T>(
        &self,
        source: &Source,
        answer: impl FnOnce(&Stack) -> T,
    ) -> Result<T, SourceError> {
        let Source::S3(s3) = source else { panic!("the world has only a bucket") };
        self.travel().await;
        obey(self.conditions.lock().source).map_err(SourceError::Unavailable)?;
        let answer = answer(self.stacks.lock().entry(s3.key.clone()).or_default());
        self.travel().await;
        Ok(answer)
    }
}

async fn wait(time: Duration) {
    if !time.is_zero() {
        tokio::time::sleep(time).await;
    }
}

fn obey(health: Health) -> Result<(), String> {
    assert_ne!(health, Health::Panicking, "a panic that the test wants");
    if health == Health::Failing { Err("it is down".into()) } else { Ok(()) }
}

impl Stack {
    fn object(&self, index: usize) -> Object {
        let (bytes, written_at) = self.versions[index].clone();
        Object {
            version: index.to_string(),
            settled: true,
            size: Some(bytes.len() as u64),
            written_at: Some(written_at),
            body: Box::pin(Cursor::new(bytes)),
        }
    }
}

#[async_trait]
impl Backends for World {
    async fn fetch(&self, source: &Source, known: Option<&str>) -> Result<Fetched, SourceError> {
        let latest = |stack: &Stack| match stack.versions.len().checked_sub(1) {
            None => Fetched::Missing,
            Some(last) if known == Some(&last.to_string()) => Fetched::Unchanged,
            Some(last) => Fetched::Object(stack.object(last)),
        };
        let mut fetched = self.ask(source, latest).await?;
        if let (Fetched::Object(object), Source::S3(s3)) = (&mut fetched, source) {
            if self.conditions.lock().trickling.contains(&s3.key) {
                let byte = async |()| tokio::time::sleep(Duration::from_secs(1)).await;
                let bytes =
                    futures::stream::repeat(()).then(byte).map(|()| std::io::Result::Ok(&b" "[..]));
                (object.body, object.size) = (Box::pin(StreamReader::new(bytes)), Some(5 << 20));
            }
            let time = self.conditions.lock().download_time;
            wait(time).await;
        }
        Ok(fetched)
    }

    async fn lock(&self, source: &Source) -> Result<Option<Lock>, SourceError> {
        let time = self.conditions.lock().probe_time;
        wait(time).await;
        self.ask(source, |stack| stack.lock.clone()).await
    }

    async fn versions(&self, source: &Source, lock: &Lock) -> Result<Vec<Version>, SourceError> {
        if !self.conditions.lock().keeps_versions {
            return Err(SourceError::Denied("the role may not list versions".into()));
        }
        let dated =
            |(index, (_, written_at)): (usize, &(_, Timestamp))| (index.to_string(), *written_at);
        self.ask(source, |stack| {
            Version::not_under(lock, stack.versions.iter().enumerate().rev().map(dated))
        })
        .await
    }

    async fn fetch_version(
        &self,
        source: &Source,
        version: &Version,
    ) -> Result<Object, SourceError> {
        self.ask(source, |stack| stack.object(version.id.parse().unwrap())).await
    }

    async fn list(&self, _: &Source, _: &Scope<'_>) -> Result<Listing, SourceError> {
        self.travel().await;
        obey(self.conditions.lock().source).map_err(SourceError::Unavailable)?;
        let latest = |(key, stack): (&String, &Stack)| {
            Some((key.clone(), stack.versions.len().checked_sub(1)?.to_string()))
        };
        let (stacks, has_lock_files) = (self.stacks.lock(), !self.conditions.lock().has_lock_table);
        let lock_file = |(key, stack): (&String, &Stack)| {
            Some((
                format!("{key}.tflock"),
                stack.lock.as_ref().filter(|_| has_lock_files)?.identity()?,
            ))
        };
        Ok(stacks.iter().filter_map(latest).chain(stacks.iter().filter_map(lock_file)).collect())
    }
}

#[async_trait]
impl Endpoints for World {
    async fn send(&self, _: &Trigger, message: &Message) -> Sent {
        self.messages.lock().push(message.clone());
        self.travel().await;
        match self.conditions.lock().refusal {
            Some(advice) => Err(Failure { message: "refused".into(), advice }),
            None => Ok("200".into()),
        }
    }
}
