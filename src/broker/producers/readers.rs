//! Who has read a producer since this process started, and what the database has yet to hear of it.

use std::collections::{HashMap, HashSet};

use jiff::{SignedDuration, Timestamp};
use parking_lot::Mutex;

use crate::release::LastRead;

/// A read that gives nothing new is stored this seldom. Memory has the exact time.
const SAVE_INTERVAL: SignedDuration = SignedDuration::from_secs(60);

/// By consumer.
#[derive(Default)]
pub struct Readers(Mutex<HashMap<String, Reader>>);

struct Reader {
    last: LastRead,
    /// How that was read, as the store notes it.
    location: String,
    /// When a read was stored last.
    saved_at: Option<Timestamp>,
    /// The newest release that was read, and in which ways.
    arrived: (u64, HashSet<String>),
    /// Each with whether the database has it.
    outputs: HashMap<String, bool>,
    has_unsaved_outputs: bool,
}

/// A read for the database, with the outputs that it does not know this consumer to have.
pub struct Unsaved {
    pub read: LastRead,
    pub outputs: Vec<String>,
    pub location: String,
}

impl Reader {
    fn unsaved(&self) -> Unsaved {
        let outputs = self.outputs.iter().filter(|(_, is_saved)| !**is_saved);
        Unsaved {
            read: self.last.clone(),
            location: self.location.clone(),
            outputs: outputs.map(|(name, _)| name.clone()).collect(),
        }
    }
}

impl Readers {
    /// Gives what the database needs to hear, if anything.
    pub fn note<'a>(
        &self,
        read: LastRead,
        outputs: impl Iterator<Item = &'a str>,
        location: &str,
    ) -> Option<Unsaved> {
        let mut readers = self.0.lock();
        let new = || Reader {
            last: read.clone(),
            location: String::new(),
            saved_at: None,
            arrived: Default::default(),
            outputs: HashMap::new(),
            has_unsaved_outputs: false,
        };
        let reader = readers.entry(read.consumer.clone()).or_insert_with(new);
        for output in outputs {
            if !reader.outputs.contains_key(output) {
                reader.outputs.insert(output.to_owned(), false);
                reader.has_unsaved_outputs = true;
            }
        }
        let (newest, parts) = &mut reader.arrived;
        if *newest < read.release {
            (*newest, *parts) = (read.release, HashSet::new());
        }
        let is_news = *newest == read.release
            && !parts.contains(location)
            && parts.insert(location.to_owned());
        let is_due =
            is_news || reader.saved_at.is_none_or(|at| read.at.duration_since(at) >= SAVE_INTERVAL);
        if is_due {
            reader.saved_at = Some(read.at);
        }
        (reader.last, reader.location) = (read, location.to_owned());
        (is_due || reader.has_unsaved_outputs).then(|| reader.unsaved())
    }

    pub fn note_saved(&self, Unsaved { read, outputs, .. }: Unsaved) {
        if let Some(reader) = self.0.lock().get_mut(&read.consumer) {
            reader.outputs.extend(outputs.into_iter().map(|output| (output, true)));
            reader.has_unsaved_outputs = reader.outputs.values().any(|is_saved| !is_saved);
        }
    }

    pub fn unsaved(&self) -> Vec<Unsaved> {
        self.0
            .lock()
            .values()
            .filter(|reader| reader.has_unsaved_outputs)
            .map(Reader::unsaved)
            .collect()
    }

    /// For when the database may have lost what it was told.
    pub(super) fn save_again(&self) {
        for reader in self.0.lock().values_mut() {
            reader.outputs.values_mut().for_each(|is_saved| *is_saved = false);
            reader.has_unsaved_outputs = !reader.outputs.is_empty();
        }
    }

    /// A consumer's last read, which memory may know more exactly than the database.
    pub fn latest(&self, stored: LastRead) -> LastRead {
        let known = self.0.lock().get(&stored.consumer).map(|reader| reader.last.clone());
        known.filter(|read| read.at >= stored.at).unwrap_or(stored)
    }

    pub(super) fn of_output(&self, output: &str) -> Vec<String> {
        let readers = self.0.lock();
        let given = readers.iter().filter(|(_, reader)| reader.outputs.contains_key(output));
        given.map(|(consumer, _)| consumer.clone()).collect()
    }
}
