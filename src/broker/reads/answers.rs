//! Keeps the bytes of recent answers, so that a busy view is rendered once. Every read is still
//! authorized and confirmed first.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use moka::future::Cache;

use super::{Reading, Reads};
use crate::broker::refusal::Refusal;
use crate::policy::View;

const CAPACITY_BYTES: u64 = 16 * 1024 * 1024;
/// Also how long memory keeps an answer whose value another replica has withdrawn.
const LIFETIME: Duration = Duration::from_secs(5);

#[derive(Clone)]
pub struct Rendered {
    pub body: Bytes,
    /// Depends on the body alone.
    pub etag: Bytes,
}

impl From<Vec<u8>> for Rendered {
    fn from(body: Vec<u8>) -> Self {
        Self { etag: format!("\"{}\"", crate::digest::of(&body)).into(), body: body.into() }
    }
}

/// All that an answer depends on.
#[derive(Hash, PartialEq, Eq)]
struct Key {
    form: &'static str,
    producer: String,
    audience: Arc<str>,
    policy: u64,
    head: u64,
    release: u64,
    /// A withdrawal changes this before it changes the head's counter.
    withheld: usize,
}

pub(super) struct Answers(Cache<Key, Rendered>);

impl Default for Answers {
    fn default() -> Self {
        let weight =
            |_: &Key, answer: &Rendered| u32::try_from(answer.body.len() + 512).unwrap_or(u32::MAX);
        let cache = Cache::builder().weigher(weight).max_capacity(CAPACITY_BYTES);
        Self(cache.time_to_live(LIFETIME).build())
    }
}

impl Reads {
    /// An idle cache frees nothing by itself.
    pub(in crate::broker) async fn keep_sweeping(self: Arc<Self>) {
        loop {
            if tokio::time::timeout(LIFETIME, self.wakeups.withdrawal.notified()).await.is_ok() {
                self.answers.0.invalidate_all();
            }
            self.answers.0.run_pending_tasks().await;
        }
    }

    /// A reading in some `form`, noted as read. `view` is the part of it that this form shows.
    pub async fn rendered<'a, E>(
        &self,
        reading: &'a Reading,
        form: &'static str,
        view: fn(&'a Reading) -> Result<View<'a>, Refusal>,
        render: impl FnOnce(View<'a>) -> Result<Rendered, E>,
    ) -> Result<Result<Rendered, E>, Refusal> {
        let key = Key {
            form,
            producer: reading.producer().to_owned(),
            audience: reading.caller.audience.clone(),
            policy: reading.enrolled.generation,
            head: reading.head.counter,
            release: reading.number,
            withheld: reading.release.outputs.withheld().len(),
        };
        if !reading.is_rehearsal
            && let Some(known) = self.answers.0.get(&key).await
        {
            return self.note_read(reading, &[]).await.map(|()| Ok(known));
        }
        Box::pin(async {
            let view = view(reading)?;
            // First, so that a crowd of reads does not wait for the database with a copy each.
            self.note_read(reading, &view.names()).await?;
            let answer = render(view);
            if let (Ok(answer), false) = (&answer, reading.is_rehearsal) {
                self.answers.0.insert(key, answer.clone()).await;
            }
            Ok(answer)
        })
        .await
    }
}
