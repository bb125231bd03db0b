//! Lets S3's notifications hurry the checks that polling would make anyway.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio_util::sync::DropGuard;

use super::Config;
use crate::broker::base::Base;
use crate::broker::tasks::Tasks;
use crate::connect::aws::Aws;
use crate::policy::{EventQueue, Policy, Source};
use crate::source::s3_events::{self, Touched};
use crate::source::sqs::Queue;

const RETRY: Duration = Duration::from_secs(5);

pub struct Queues {
    config: Arc<Config>,
    aws: Aws,
    tasks: Tasks,
    /// By the queue's name in the policy.
    listeners: Mutex<BTreeMap<String, Listener>>,
}

struct Listener {
    queue: EventQueue,
    failure: Option<String>,
    _task: DropGuard,
}

impl Queues {
    pub fn new(base: &Base, config: Arc<Config>, aws: Aws) -> Arc<Self> {
        Arc::new(Self { config, aws, tasks: base.tasks.clone(), listeners: Mutex::default() })
    }

    pub fn failures(&self) -> BTreeMap<String, String> {
        let listeners = self.listeners.lock();
        listeners
            .iter()
            .filter_map(|(name, one)| Some((name.clone(), one.failure.clone()?)))
            .collect()
    }

    /// Listens to this policy's queues, and to no others.
    pub fn listen_to(self: &Arc<Self>, policy: &Policy) {
        let mut listeners = self.listeners.lock();
        listeners.retain(|name, listener| policy.events.get(name) == Some(&listener.queue));
        for (name, queue) in &policy.events {
            listeners.entry(name.clone()).or_insert_with(|| {
                let with = (self.clone(), name.clone(), queue.clone());
                let task = self.tasks.supervise_until_dropped("queue", with, Self::listen);
                Listener { queue: queue.clone(), failure: None, _task: task }
            });
        }
    }

    async fn listen((queues, name, queue): (Arc<Self>, String, EventQueue)) {
        let queue = Queue::open(&queues.aws, &queue).await;
        let handle = |message: &str| match s3_events::parse(message) {
            Some(touched) => touched.iter().for_each(|touched| queues.hurry(touched)),
            None => {
                let bytes = message.len();
                tracing::warn!(queue = name, bytes, "dropped a message that is no S3 notification")
            }
        };
        loop {
            let failure = queue.take(handle).await.err();
            let was_failing = queues.replace_failure(&name, failure.clone()).is_some();
            if let Some(error) = failure {
                if !was_failing {
                    tracing::error!(
                        queue = name,
                        error,
                        "an event queue is failing; polling goes on"
                    );
                }
                tokio::time::sleep(crate::time::jittered(RETRY)).await;
            }
        }
    }

    fn replace_failure(&self, name: &str, failure: Option<String>) -> Option<String> {
        std::mem::replace(&mut self.listeners.lock().get_mut(name)?.failure, failure)
    }

    fn hurry(&self, Touched { bucket, key }: &Touched) {
        let active = self.config.active();
        let is_touched = |source: &Source| matches!(source, Source::S3(s3) if s3.bucket == *bucket && s3.key == *key);
        for producer in active.producers.values().filter(|one| is_touched(&one.policy.source)) {
            producer.tracked.poll_now();
        }
        for (family, lister) in &active.discovery.families {
            if family.member(key).is_some_and(|member| is_touched(&member.source))
                && !lister.has(key)
            {
                lister.hurry();
            }
        }
    }
}
