//! The rows that hold values. Small values share a row, because SQLite's padding costs a page for
//! each. A large one is cut into pieces, so that no statement carries a copy of all of it.

use std::collections::BTreeMap;

use super::connection::Connection;
use super::{Result, StoreError};
use crate::guard::Shareable;

// No JSON text has these characters.
const AFTER_PADDING: char = '\u{1d}';
const BETWEEN_SLOTS: &str = "\u{1e}";
const AFTER_TYPE: &str = "\u{1f}";

/// Erasing a small value rewrites at most this much of others.
const SHARED_BYTES: usize = 8 * 1024;
const PIECE_BYTES: usize = 256 * 1024;
/// One transaction destroys about this much, or one large value.
const BYTES_PER_STEP: usize = 1024 * 1024;

#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Place {
    pub bundle: i64,
    pub slot: i64,
    pub pieces: i64,
}

/// Adds values to a producer's bundles. The producer's row must be locked.
pub(super) struct Packer<'a> {
    producer: &'a str,
    /// The bundle that is being filled.
    id: i64,
    contents: String,
    slots: i64,
    is_saved: bool,
}

impl<'a> Packer<'a> {
    pub async fn resume(connection: &mut Connection, producer: &'a str) -> Result<Self> {
        let last = sqlx::query_as(
            "SELECT id, CASE WHEN has_room = 1 THEN body ELSE '' END FROM value_bundles
             WHERE producer = $1 ORDER BY id DESC LIMIT 1",
        );
        let last: Option<(i64, String)> = last.bind(producer).fetch_optional(connection).await?;
        let (id, contents, slots) = match last.unwrap_or_default() {
            (id, body) if body.is_empty() => (id + 1, body, 0),
            (id, body) => (id, contents(&body)?.to_owned(), slots(&body)?.len() as i64),
        };
        Ok(Self { producer, id, contents, slots, is_saved: true })
    }

    pub async fn add(&mut self, connection: &mut Connection, output: &Shareable) -> Result<Place> {
        let (ty, value) = (output.ty().get(), output.value().get());
        let size = ty.len() + value.len();
        if self.slots > 0 && self.contents.len() + size > SHARED_BYTES {
            self.close_bundle(connection).await?;
        }
        let (bundle, slot) = (self.id, self.slots);
        for mut rest in [if slot > 0 { BETWEEN_SLOTS } else { "" }, ty, AFTER_TYPE, value] {
            loop {
                let room = PIECE_BYTES.saturating_sub(self.contents.len());
                let (piece, later) = rest.split_at(rest.floor_char_boundary(room));
                self.contents.push_str(piece);
                if later.is_empty() {
                    break;
                }
                self.close_bundle(connection).await?;
                rest = later;
            }
        }
        let place = Place { bundle, slot, pieces: self.id - bundle + 1 };
        (self.slots, self.is_saved) = (slot + 1, false);
        if size > SHARED_BYTES {
            self.close_bundle(connection).await?;
        }
        Ok(place)
    }

    pub async fn finish(self, connection: &mut Connection) -> Result<()> {
        if self.is_saved { Ok(()) } else { self.save(connection, true).await }
    }

    async fn close_bundle(&mut self, connection: &mut Connection) -> Result<()> {
        self.save(connection, false).await?;
        self.contents.clear();
        (self.id, self.slots, self.is_saved) = (self.id + 1, 0, true);
        Ok(())
    }

    async fn save(&self, connection: &mut Connection, has_room: bool) -> Result<()> {
        sqlx::query(
            "INSERT INTO value_bundles (producer, id, has_room, body) VALUES ($1, $2, $3, $4)
             ON CONFLICT (producer, id) DO UPDATE
             SET has_room = excluded.has_room, body = excluded.body",
        )
        .bind(self.producer)
        .bind(self.id)
        .bind(i64::from(has_room))
        .bind(body(connection, &self.contents))
        .execute(connection)
        .await?;
        Ok(())
    }
}

fn body(connection: &Connection, contents: &str) -> String {
    format!("{}{AFTER_PADDING}{contents}", connection.padding())
}

fn contents(body: &str) -> Result<&str> {
    Ok(body.split_once(AFTER_PADDING).ok_or(StoreError::Unreadable)?.1)
}

/// The slot of a destroyed value is empty.
pub(super) fn slots(body: &str) -> Result<Vec<&str>> {
    Ok(contents(body)?.split(BETWEEN_SLOTS).collect())
}

pub(super) fn type_and_value(slot: &str) -> Result<(&str, &str)> {
    slot.split_once(AFTER_TYPE).ok_or(StoreError::Unreadable)
}

/// The slot of a value that has several pieces.
pub(super) async fn join_pieces(
    connection: &mut Connection,
    producer: &str,
    place: Place,
) -> Result<String> {
    let mut slot = String::new();
    for id in place.bundle..place.bundle + place.pieces {
        slot.push_str(contents(&load(connection, producer, id).await?)?);
    }
    Ok(slot)
}

async fn load(connection: &mut Connection, producer: &str, id: i64) -> Result<String> {
    let query =
        sqlx::query_scalar("SELECT body FROM value_bundles WHERE producer = $1 AND id = $2");
    query.bind(producer).bind(id).fetch_optional(connection).await?.ok_or(StoreError::Unreadable)
}

/// Takes some discarded values out of their bundles. The producer's row must be locked.
pub(super) async fn destroy_some(connection: &mut Connection, producer: &str) -> Result<()> {
    let discarded: Vec<(i64, i64, i64)> = sqlx::query_as(
        "SELECT bundle, slot, pieces FROM discarded_values WHERE producer = $1
         ORDER BY bundle, slot LIMIT 2000",
    )
    .bind(producer)
    .fetch_all(&mut *connection)
    .await?;
    let mut by_bundle = BTreeMap::<_, Vec<_>>::new();
    for (bundle, slot, pieces) in discarded {
        by_bundle.entry((bundle, pieces)).or_default().push(slot);
    }
    let (mut bytes, mut last) = (0, None);
    for ((bundle, pieces), doomed) in by_bundle {
        bytes += destroy(connection, producer, bundle, pieces, &doomed).await?.max(SHARED_BYTES);
        last = doomed.last().map(|slot| (bundle, *slot));
        if bytes >= BYTES_PER_STEP {
            break;
        }
    }
    if let Some((bundle, slot)) = last {
        sqlx::query(
            "DELETE FROM discarded_values WHERE producer = $1 AND (bundle, slot) <= ($2, $3)",
        )
        .bind(producer)
        .bind(bundle)
        .bind(slot)
        .execute(connection)
        .await?;
    }
    Ok(())
}

/// Gives the size of the bundles that it touched.
async fn destroy(
    connection: &mut Connection,
    producer: &str,
    bundle: i64,
    pieces: i64,
    doomed: &[i64],
) -> Result<usize> {
    let (size, rest) = match pieces {
        1 => {
            let before = load(connection, producer, bundle).await?;
            (before.len(), without(&before, doomed)?)
        }
        _ => (pieces as usize * PIECE_BYTES, None),
    };
    let change = |sql: &'static str| sqlx::query(sql).bind(producer).bind(bundle);
    let change = match rest {
        Some(rest) => change("UPDATE value_bundles SET body = $3 WHERE producer = $1 AND id = $2")
            .bind(body(connection, &rest)),
        None => change("DELETE FROM value_bundles WHERE producer = $1 AND id >= $2 AND id < $3")
            .bind(bundle + pieces),
    };
    change.execute(connection).await?;
    Ok(size)
}

/// The contents with those slots emptied, unless no value would be left.
fn without(body: &str, doomed: &[i64]) -> Result<Option<String>> {
    let mut slots = slots(body)?;
    for slot in doomed {
        *slots.get_mut(*slot as usize).ok_or(StoreError::Unreadable)? = "";
    }
    Ok(slots.iter().any(|slot| !slot.is_empty()).then(|| slots.join(BETWEEN_SLOTS)))
}
