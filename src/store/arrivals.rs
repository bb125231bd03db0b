//! Where each release came from, and when it first reached each mirror and reader.

use jiff::Timestamp;

use super::batches::Field;
use super::connection::Connection;
use super::{Progress, Result, Store, text};
use crate::release::{Head, LastRead};

#[derive(Debug, Default)]
pub struct Provenance {
    pub serial: Option<u64>,
    pub written_at: Option<Timestamp>,
}

#[derive(Debug)]
pub struct Arrival {
    pub release: u64,
    pub at: Timestamp,
    /// The outputs that a mirror could not take.
    pub lacking: Vec<String>,
}

impl Store {
    pub async fn provenance(&self, producer: &str, release: u64) -> Result<Provenance> {
        let query = sqlx::query_as(
            "SELECT state_serial, state_written_at FROM releases WHERE producer = $1 AND number = $2",
        );
        let row = query.bind(producer).bind(release as i64).fetch_optional(&self.reader).await?;
        let (serial, written_at): (i64, i64) = row.unwrap_or_default();
        Ok(Provenance {
            serial: (serial != 0).then_some(serial as u64),
            written_at: Timestamp::from_second(written_at).ok().filter(|_| written_at != 0),
        })
    }

    /// The first of this release or a later one, at a mirror's location or at a [`read_location`].
    pub async fn arrival(
        &self,
        producer: &str,
        release: u64,
        consumer: &str,
        location: Option<&str>,
    ) -> Result<Option<Arrival>> {
        let row: Option<(i64, i64, String)> = sqlx::query_as(
            "SELECT release_number, arrived_at, lacking FROM arrivals
             WHERE producer = $1 AND consumer = $2 AND location = $3 AND release_number >= $4
             ORDER BY release_number LIMIT 1",
        )
        .bind(producer)
        .bind(consumer)
        .bind(text::key(location.unwrap_or_default()))
        .bind(release as i64)
        .fetch_optional(&self.reader)
        .await?;
        let Some((release, at, lacking)) = row else { return Ok(None) };
        Ok(Some(Arrival {
            release: release as u64,
            at: Timestamp::from_second(at).unwrap_or_default(),
            lacking: serde_json::from_str(&lacking)?,
        }))
    }
}

/// For a head whose release is new.
pub(super) async fn published(
    connection: &mut Connection,
    producer: &str,
    head: &Head,
) -> Result<()> {
    let accepted = head.record.accepted.as_ref();
    let state = accepted.and_then(|accepted| accepted.origin.state.as_ref());
    sqlx::query(
        "UPDATE releases SET first_head = $3, state_serial = $4, state_written_at = $5
         WHERE producer = $1 AND number = $2",
    )
    .bind(producer)
    .bind(head.number().unwrap_or(0) as i64)
    .bind(head.counter as i64)
    .bind(state.map_or(0, |state| state.serial as i64))
    .bind(accepted.and_then(|accepted| accepted.written_at).map_or(0, Timestamp::as_second))
    .execute(connection)
    .await?;
    Ok(())
}

pub(super) const BY_READ: &str =
    "INSERT INTO arrivals (producer, consumer, location, release_number, arrived_at, lacking)
     VALUES {rows} ON CONFLICT DO NOTHING";

/// Where a read for a preview is noted, which no rollout looks at.
pub const REHEARSED: &str = "?";

/// Where a read of the whole view, or of only one output, is noted.
pub fn read_location(only: Option<&str>) -> String {
    only.map(|output| format!("#{output}")).unwrap_or_default()
}

/// A row for [`BY_READ`].
pub(super) fn by_read(producer: &str, read: &LastRead, location: &str) -> [Field; 6] {
    let (consumer, release, at) =
        (read.consumer.as_str(), read.release as i64, read.at.as_second());
    [producer.into(), consumer.into(), location.into(), release.into(), at.into(), "[]".into()]
}

/// Notes the release of the progress's head, if the mirror has done all that it can for it.
pub(super) async fn mirrored(
    connection: &mut Connection,
    [producer, consumer, location]: [&str; 3],
    progress: &Progress,
) -> Result<()> {
    if !progress.behind.is_subset(&progress.unholdable) {
        return Ok(());
    }
    sqlx::query(
        "INSERT INTO arrivals (producer, consumer, location, release_number, arrived_at, lacking)
         SELECT producer, $2, $3, number, $5, $6 FROM releases
         WHERE producer = $1 AND first_head > 0 AND first_head <= $4
         ORDER BY number DESC LIMIT 1 ON CONFLICT DO NOTHING",
    )
    .bind(producer)
    .bind(consumer)
    .bind(text::key(location))
    .bind(progress.head as i64)
    .bind(crate::time::now().as_second())
    .bind(serde_json::to_string(&Vec::from_iter(progress.problems.keys()))?)
    .execute(connection)
    .await?;
    Ok(())
}
