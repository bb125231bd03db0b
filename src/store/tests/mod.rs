//! The store on a temporary SQLite file. `tests/outcrop/store.rs` has what needs PostgreSQL.

mod erasing;
mod history;
mod text;
mod upgrading;
mod waiting;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use jiff::Timestamp;
use serde_json::json;
use tempfile::TempDir;

use super::{CursorKey, Store};
use crate::guard::{Outputs, Reason, Shareable};
use crate::release::{Change, Head, LastRead, Publication, Release};

const PAGE: usize = 4096;

struct Folder(TempDir);

impl Folder {
    fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    fn path(&self, suffix: &str) -> PathBuf {
        self.0.path().join(format!("outcrop.db{suffix}"))
    }

    fn url(&self) -> String {
        format!("sqlite://{}", self.path("").display())
    }

    async fn open(&self) -> Store {
        Store::open(&self.url()).await.unwrap()
    }

    fn read(&self, suffix: &str) -> Vec<u8> {
        std::fs::read(self.path(suffix)).unwrap_or_default()
    }

    fn holds(&self, text: &str) -> bool {
        ["", "-wal"].iter().any(|suffix| contains(&self.read(suffix), text))
    }
}

fn contains(bytes: &[u8], text: &str) -> bool {
    memchr::memmem::find(bytes, text.as_bytes()).is_some()
}

async fn count(store: &Store, query: &'static str) -> i64 {
    sqlx::query_scalar(query).fetch_one(&store.reader).await.unwrap()
}

fn at(second: i64) -> Timestamp {
    Timestamp::from_second(second).unwrap()
}

fn read_by(consumer: &str) -> LastRead {
    LastRead { consumer: consumer.to_owned(), at: at(1), release: 1 }
}

fn string(text: &str) -> Shareable {
    Shareable::restore(&json!(text).to_string(), "\"string\"").unwrap()
}

fn outputs(values: &[(&str, &str)]) -> Outputs {
    let shared = values.iter().map(|(name, value)| ((*name).to_owned(), string(value)));
    Outputs::from_stored(shared.collect(), BTreeMap::new())
}

/// The next outputs of a producer. A value is `marker(name)` repeated, so any part of it shows.
fn evolve(rng: &mut fastrand::Rng, before: &Outputs, marker: impl Fn(&str) -> String) -> Outputs {
    let (mut shared, mut withheld) = (before.shared().clone(), before.withheld().clone());
    for _ in 0..rng.usize(1..5) {
        let name = format!("o{}", rng.usize(..12));
        shared.remove(&name);
        withheld.remove(&name);
        let repeats = match rng.usize(..100) {
            0..8 => continue,
            8..14 => {
                withheld.insert(name, Reason::Policy);
                continue;
            }
            14 => rng.usize(25_000..60_000),
            15..30 => rng.usize(100..1500),
            30..60 => rng.usize(1..3),
            _ => rng.usize(1..40),
        };
        let value = string(&marker(&name).repeat(repeats));
        shared.insert(name, value);
    }
    Outputs::from_stored(shared, withheld)
}

/// A producer, with the whole releases that the store should give back.
#[derive(Default)]
struct Producer {
    name: String,
    head: Head,
    releases: Vec<Release>,
    triggers: Vec<CursorKey>,
}

impl Producer {
    fn new(name: &str) -> Self {
        Self { name: name.to_owned(), ..Self::default() }
    }

    fn current(&self) -> Outputs {
        self.head.outputs().cloned().unwrap_or_default()
    }

    /// Release `n` is published at second `n`.
    fn add(&mut self, outputs: Outputs) {
        let number = self.releases.len() as u64 + 1;
        self.releases.push(Release { number, published_at: at(number as i64), outputs });
        self.head.release = self.releases.last().cloned().map(Arc::new);
    }

    async fn publish(&mut self, store: &Store, outputs: Outputs) {
        self.add(outputs);
        self.commit(store, Publication::Announced, None).await;
    }

    async fn erase(&mut self, store: &Store, output: &str) {
        for release in &mut self.releases {
            release.outputs.withhold(output, Reason::Sensitive);
        }
        self.commit(store, Publication::None, Some(output)).await;
    }

    async fn commit(&mut self, store: &Store, publication: Publication, erased: Option<&str>) {
        self.head.counter += 1;
        self.head.release = self.releases.last().cloned().map(Arc::new);
        let change = Change {
            onto: self.head.counter - 1,
            head: self.head.clone(),
            publication,
            erased: erased.into_iter().map(|name| (name.to_owned(), Reason::Sensitive)).collect(),
            drops_notice: false,
            events: Vec::new(),
        };
        assert!(store.commit(&self.name, &change, &self.triggers).await.unwrap());
    }

    /// The store has exactly the releases from `oldest` on. Values are too long to print.
    async fn assert_stored(&self, store: &Store, oldest: u64) {
        for release in &self.releases {
            let stored = store.release(&self.name, release.number).await.unwrap();
            let expected = Some(release).filter(|release| release.number >= oldest);
            assert!(stored.as_ref() == expected, "{} #{}", self.name, release.number);
        }
        assert!(store.heads().await.unwrap()[&self.name] == self.head);
        let after = async |known| store.head_unless(&self.name, known).await.unwrap();
        assert!(after(self.head.counter - 1).await.as_ref() == Some(&self.head));
        assert!(after(self.head.counter).await.is_none());
    }
}
