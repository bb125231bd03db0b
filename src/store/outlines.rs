//! History without its values, for listing what each release changed.

use std::collections::BTreeMap;

use jiff::Timestamp;

use super::spans::{self, Content, Span};
use super::{Result, Store, StoreError};
use crate::guard::{Outputs, Shareable};

/// A release beside the one before it, with stand-ins for values and types. An output's two
/// stand-ins are equal exactly when its values are. They mean nothing else, and nothing outside
/// this pair.
#[derive(Debug)]
pub struct Outline {
    pub number: u64,
    pub published_at: Timestamp,
    pub outputs: Outputs,
    pub previous: Previous,
}

#[derive(Debug, PartialEq)]
pub enum Previous {
    /// This is the producer's first release.
    None,
    /// Retention has removed it, so what this release changed is not known.
    Forgotten,
    Kept(Outputs),
}

impl Store {
    /// The newest release that is kept and has a number of `at_most` or less.
    pub async fn release_outline(&self, producer: &str, at_most: u64) -> Result<Option<Outline>> {
        let mut snapshot = self.reader.snapshot().await?;
        let newest: Vec<(i64, i64)> = sqlx::query_as(
            "SELECT number, published_at FROM releases WHERE producer = $1 AND number <= $2
             ORDER BY number DESC LIMIT 2",
        )
        .bind(producer)
        .bind(i64::try_from(at_most).unwrap_or(i64::MAX))
        .fetch_all(&mut *snapshot)
        .await?;
        let Some(&(number, published_at)) = newest.first() else {
            snapshot.commit().await?;
            return Ok(None);
        };
        let spans = spans::overlapping(&mut snapshot, producer, number - 1, number).await?;
        snapshot.commit().await?;
        let previous = match newest.get(1) {
            Some(&(earlier, _)) if earlier == number - 1 => {
                Previous::Kept(stand_ins(&spans, earlier)?)
            }
            _ if number == 1 => Previous::None,
            _ => Previous::Forgotten,
        };
        Ok(Some(Outline {
            number: number as u64,
            published_at: Timestamp::from_second(published_at)
                .map_err(|_| StoreError::Unreadable)?,
            outputs: stand_ins(&spans, number)?,
            previous,
        }))
    }
}

/// A span ends only when its output changes, so its start can stand for its value.
fn stand_ins(spans: &[Span], number: i64) -> Result<Outputs> {
    let (mut shared, mut withheld) = (BTreeMap::new(), BTreeMap::new());
    for span in spans.iter().filter(|span| (span.first..=span.last).contains(&number)) {
        match span.content {
            Content::Shared(_) => {
                let stand_in = Shareable::restore(&span.first.to_string(), "\"number\"")?;
                shared.insert(span.output.clone(), stand_in);
            }
            Content::Withheld(reason) => {
                withheld.insert(span.output.clone(), reason);
            }
        }
    }
    Ok(Outputs::from_stored(shared, withheld))
}
