//! Reads states for `scan` and `migrate`, with the credentials of whoever runs them.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{anyhow, ensure};
use futures::StreamExt;
use serde_json::json;

use super::{AT_ONCE, fetcher, first_roster};
use crate::connect::aws::Aws;
use crate::fetch::Fetcher;
use crate::guard::Findings;
use crate::migration::{Facts, Judge, KnownState, Place, Stack};
use crate::policy::{Policy, Producer, Scope, Source};
use crate::source::Fetched;
use crate::state::{DEFAULT_MAX_BYTES, StateError};

const LONGEST_WAIT: Duration = Duration::from_secs(60);

pub struct Scanner(Fetcher);

/// Is told how many states have been read, and of how many.
type Progress<'a> = &'a mut dyn FnMut(usize, usize);

/// A state to read, with its entry if a policy has one.
type Wanted<'a> = (&'a Source, Option<&'a Producer>);

#[derive(thiserror::Error, Debug)]
enum Unread {
    #[error("there is no state")]
    Missing,
    #[error("{0}")]
    Source(String),
    #[error("{0} [{code}]", code = .0.code())]
    State(#[from] StateError),
}

impl Scanner {
    pub fn new() -> anyhow::Result<Self> {
        Ok(Self(fetcher(Aws::new(), crate::connect::http::client()?, DEFAULT_MAX_BYTES)))
    }

    /// The policy's producers, with those that its patterns find.
    pub async fn producers(&self, policy: &Policy) -> anyhow::Result<Vec<Producer>> {
        let mut listings = Vec::new();
        for family in &policy.families {
            listings.push((family, self.0.list(family).await?));
        }
        let discovered = first_roster(policy, &listings).members.into_values();
        let all = policy.producers.values().cloned().chain(discovered);
        Ok(all.map(Arc::unwrap_or_clone).collect())
    }

    /// The objects under `BUCKET/PREFIX` that may be states.
    pub async fn list_s3(&self, location: &str) -> anyhow::Result<Vec<Source>> {
        let (bucket, prefix) = location.split_once('/').unwrap_or((location, ""));
        let any = Place::new("s3", json!({"bucket": bucket, "key": "any"}));
        let any = any.map_err(|why| anyhow!("s3://{location}: {why}"))?.source;
        let listing = self.0.sources.list(&any, &Scope { prefix, depth: None }).await?;
        let is_beside =
            |key: &str| [".tflock", ".backup", "/"].iter().any(|ending| key.ends_with(ending));
        let keys = listing.iter().filter(|(key, _)| !is_beside(key));
        let sources: Vec<_> = keys.map(|(key, _)| any.with_key(key)).collect();
        // A mistyped prefix would pass for a state that reads nothing.
        ensure!(!sources.is_empty(), "there is no state under s3://{location}");
        Ok(sources)
    }

    /// The states among these, and why some could not be read.
    pub async fn known_states(
        &self,
        producers: &[Producer],
        others: &[Source],
        progress: Progress<'_>,
    ) -> (Vec<KnownState>, BTreeSet<String>) {
        let defined = producers.iter().map(|producer| (&producer.source, Some(producer)));
        let mut wanted: Vec<_> = defined.chain(others.iter().map(|it| (it, None))).collect();
        let mut seen = BTreeSet::new();
        wanted.retain(|(source, _)| seen.insert(source.place()));

        let (mut known, mut problems) = (Vec::new(), BTreeSet::new());
        let read = self.read_all(&wanted, progress).await;
        for ((source, producer), facts) in wanted.into_iter().zip(read) {
            let location = source.location();
            // A bucket holds other things than states.
            let is_expected = producer.is_some() || location.ends_with(".tfstate");
            match &facts {
                Ok(_) | Err(Unread::Missing | Unread::State(StateError::Empty)) => {}
                Err(Unread::State(error)) if !is_expected && is_no_state(error) => continue,
                Err(error) => _ = problems.insert(format!("{location}: {error}")),
            }
            let producer = producer.map(|it| it.name.clone());
            known.push(KnownState { source: source.clone(), producer, facts: facts.ok() });
        }
        (known, problems)
    }

    /// Gives the judge the states that these stacks read.
    pub async fn inform(
        &self,
        judge: &mut Judge<'_>,
        stacks: &[Stack<'_>],
        progress: Progress<'_>,
    ) {
        let needed = judge.producers_read_by(stacks);
        let wanted: Vec<_> = needed.iter().map(|it| (&it.source, Some(*it))).collect();
        for (producer, facts) in needed.iter().zip(self.read_all(&wanted, progress).await) {
            judge.facts.insert(producer.name.clone(), facts.map_err(|why| why.to_string()));
        }
    }

    /// Reads a few at a time, and answers in order.
    async fn read_all(
        &self,
        wanted: &[Wanted<'_>],
        progress: Progress<'_>,
    ) -> Vec<Result<Facts, Unread>> {
        let reads = futures::stream::iter(wanted).map(|wanted| self.read(*wanted));
        let (mut reads, mut all) = (reads.buffered(AT_ONCE), Vec::new());
        while all.len() < wanted.len() {
            progress(all.len(), wanted.len());
            let Some(facts) = reads.next().await else { break };
            all.push(facts);
        }
        all
    }

    async fn read(&self, (source, producer): Wanted<'_>) -> Result<Facts, Unread> {
        let fetched = tokio::time::timeout(LONGEST_WAIT, self.0.sources.fetch(source, None)).await;
        let fetched = fetched.map_err(|_| Unread::Source("the source does not answer".into()))?;
        let Fetched::Object(object) = fetched.map_err(|error| Unread::Source(error.to_string()))?
        else {
            return Err(Unread::Missing);
        };
        let rules = producer.map(|producer| producer.rules.clone()).unwrap_or_default();
        let encryption = producer.and_then(|producer| producer.encryption.as_ref());
        let (screener, earlier) = (&self.0.screener, Findings::default());
        let (input, _reservation) =
            screener.admit(object, encryption.is_some(), None, &Default::default()).await?;
        Ok(screener.screen_with(input, encryption, &rules, &earlier, Facts::read).await?)
    }
}

fn is_no_state(error: &StateError) -> bool {
    use StateError::{BackendPointer, NotAState, Plan, ShowJson};
    matches!(error, NotAState(_) | Plan | ShowJson | BackendPointer)
}
