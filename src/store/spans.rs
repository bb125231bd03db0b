//! History, output by output. A span is a run of releases in which an output stayed the same, so a
//! release stores only what it changed, and an erasure touches only its own output.

use std::collections::{BTreeMap, HashMap, HashSet};

use futures::TryStreamExt;
use futures::stream::BoxStream;

use super::batches::{self, Field};
use super::bundles::{self, Packer, Place};
use super::connection::Connection;
use super::{Result, StoreError, text};
use crate::guard::{Outputs, Reason, Shareable};

/// The end of a span that the current release is part of.
const OPEN: i64 = i64::MAX;

/// Queues the values of some spans for destruction, before the spans stop leading to them.
macro_rules! discard {
    ($filter:literal) => {
        sqlx::query(concat!(
            "INSERT INTO discarded_values (producer, bundle, slot, pieces)
             SELECT producer, bundle, slot, pieces FROM output_spans
             WHERE pieces > 0 AND producer = $1 AND ",
            $filter
        ))
    };
}

pub(super) struct Span {
    pub output: String,
    pub first: i64,
    pub last: i64,
    pub content: Content,
}

#[derive(Clone, Copy)]
pub(super) enum Content {
    Shared(Place),
    Withheld(Reason),
}

type SpanRow = (String, String, String, i64, i64, String, i64, i64, i64);
/// Spans by producer.
type Spans = HashMap<String, Vec<Span>>;

/// The spans of one release, or those of every producer's current one.
#[derive(Clone, Copy)]
pub(super) enum Selection<'a> {
    Release(&'a str, i64),
    Current,
}

macro_rules! select_spans {
    ($filter:literal) => {
        sqlx::query_as(concat!(
            "SELECT producer, output, output_spelling, first_release, last_release, withheld, bundle, slot, pieces
             FROM output_spans WHERE ",
            $filter
        ))
    };
}

async fn collect(mut rows: BoxStream<'_, sqlx::Result<SpanRow>>) -> Result<Spans> {
    let mut spans = Spans::new();
    while let Some(row) = rows.try_next().await? {
        let (producer, key, spelling, first, last, withheld, bundle, slot, pieces) = row;
        let content = match withheld.is_empty() {
            true => Content::Shared(Place { bundle, slot, pieces }),
            false => Content::Withheld(serde_json::from_value(withheld.into())?),
        };
        spans.entry(producer).or_default().push(Span {
            output: text::from_key(key, spelling),
            first,
            last,
            content,
        });
    }
    Ok(spans)
}

/// The spans that have any of the releases from `first` to `last`.
pub(super) async fn overlapping(
    connection: &mut Connection,
    producer: &str,
    first: i64,
    last: i64,
) -> Result<Vec<Span>> {
    let query = select_spans!("producer = $1 AND last_release >= $2 AND first_release <= $3");
    let spans = collect(query.bind(producer).bind(first).bind(last).fetch(connection)).await?;
    Ok(spans.into_values().next().unwrap_or_default())
}

/// Outputs by producer. The connection must be in a snapshot.
pub(super) async fn load(
    connection: &mut Connection,
    selection: Selection<'_>,
) -> Result<HashMap<String, Outputs>> {
    let mut shared = HashMap::<String, BTreeMap<_, _>>::new();
    let spans = visit_values(connection, selection, |producer, output, ty, value| {
        shared
            .entry(producer.to_owned())
            .or_default()
            .insert(output.to_owned(), Shareable::restore(value, ty)?);
        Ok(())
    })
    .await?;
    let withheld = |span: Span| match span.content {
        Content::Withheld(reason) => Some((span.output, reason)),
        Content::Shared(_) => None,
    };
    let outputs = |(producer, spans): (String, Vec<Span>)| {
        let shared = shared.remove(&producer).unwrap_or_default();
        (producer, Outputs::from_stored(shared, spans.into_iter().filter_map(withheld).collect()))
    };
    Ok(spans.into_iter().map(outputs).collect())
}

/// Gives the spans, after showing the producer, name, type and value of each shared one. It keeps no value.
async fn visit_values(
    connection: &mut Connection,
    selection: Selection<'_>,
    mut visit: impl FnMut(&str, &str, &str, &str) -> Result<()>,
) -> Result<Spans> {
    let (spans, bundles) = match selection {
        Selection::Release(producer, number) => {
            let query = sqlx::query_as(
                "SELECT producer, id, body FROM value_bundles WHERE producer = $1 AND id IN
                 (SELECT bundle FROM output_spans
                  WHERE producer = $1 AND last_release >= $2 AND first_release <= $2 AND pieces = 1)",
            );
            let spans = overlapping(connection, producer, number, number).await?;
            (Spans::from([(producer.to_owned(), spans)]), query.bind(producer).bind(number))
        }
        Selection::Current => {
            let query = sqlx::query_as(
                "SELECT producer, id, body FROM value_bundles WHERE (producer, id) IN
                 (SELECT producer, bundle FROM output_spans WHERE last_release = $1 AND pieces = 1)",
            );
            (
                collect(select_spans!("last_release = $1").bind(OPEN).fetch(&mut *connection))
                    .await?,
                query.bind(OPEN),
            )
        }
    };
    let mut by_bundle = HashMap::<_, Vec<_>>::new();
    for (producer, spans) in &spans {
        for Span { output, content, .. } in spans {
            let Content::Shared(place) = *content else { continue };
            if place.pieces == 1 {
                by_bundle
                    .entry((producer.clone(), place.bundle))
                    .or_default()
                    .push((output, place.slot as usize));
            } else {
                let slot = bundles::join_pieces(connection, producer, place).await?;
                let (ty, value) = bundles::type_and_value(&slot)?;
                visit(producer, output, ty, value)?;
            }
        }
    }
    let mut rows: BoxStream<sqlx::Result<(String, i64, String)>> = bundles.fetch(connection);
    while let Some((producer, id, body)) = rows.try_next().await? {
        let slots = bundles::slots(&body)?;
        for (output, slot) in by_bundle.remove(&(producer.clone(), id)).unwrap_or_default() {
            let (ty, value) = bundles::type_and_value(slots.get(slot).unwrap_or(&""))?;
            visit(&producer, output, ty, value)?;
        }
    }
    if by_bundle.is_empty() { Ok(spans) } else { Err(StoreError::Unreadable) }
}

/// Makes `outputs` those of the newest release, which is either new or amended.
pub(super) async fn publish(
    connection: &mut Connection,
    producer: &str,
    number: i64,
    outputs: &Outputs,
) -> Result<()> {
    let mut unchanged = HashSet::new();
    let open =
        visit_values(connection, Selection::Release(producer, OPEN), |_, output, ty, value| {
            let now = outputs.shared().get(output);
            if now.is_some_and(|now| now.ty().get() == ty && now.value().get() == value) {
                unchanged.insert(output.to_owned());
            }
            Ok(())
        })
        .await?;
    let mut changed = Vec::new();
    for span in open.into_values().flatten() {
        match span.content {
            Content::Shared(_) if unchanged.contains(&span.output) => {}
            Content::Withheld(reason) if outputs.withheld().get(&span.output) == Some(&reason) => {
                unchanged.insert(span.output);
            }
            _ if span.first < number => changed.push(Span { last: number - 1, ..span }),
            _ => remove(connection, producer, &span).await?,
        }
    }
    let mut packer = Packer::resume(connection, producer).await?;
    let is_new = |output: &str| !unchanged.contains(output);
    changed.extend(begin(connection, &mut packer, number, outputs, is_new).await?);
    packer.finish(connection).await?;
    save(connection, producer, changed).await
}

/// Packs the values of the new outputs, and gives their spans, which are still to be saved.
pub(super) async fn begin(
    connection: &mut Connection,
    packer: &mut Packer<'_>,
    number: i64,
    outputs: &Outputs,
    is_new: impl Fn(&str) -> bool,
) -> Result<Vec<Span>> {
    let mut spans = Vec::new();
    for (output, value) in outputs.shared() {
        if is_new(output) {
            let content = Content::Shared(packer.add(connection, value).await?);
            spans.push(Span { output: output.clone(), first: number, last: OPEN, content });
        }
    }
    for (output, reason) in outputs.withheld() {
        if is_new(output) {
            let content = Content::Withheld(*reason);
            spans.push(Span { output: output.clone(), first: number, last: OPEN, content });
        }
    }
    Ok(spans)
}

/// Adds spans, or moves their ends.
pub(super) async fn save(
    connection: &mut Connection,
    producer: &str,
    spans: Vec<Span>,
) -> Result<()> {
    let upsert = "INSERT INTO output_spans
        (producer, output, output_spelling, first_release, last_release, withheld, bundle, slot, pieces)
        VALUES {rows} ON CONFLICT (producer, output, first_release)
        DO UPDATE SET last_release = excluded.last_release";
    let rows = spans.into_iter().map(|span| row(producer, span)).collect();
    batches::insert(connection, upsert, rows).await
}

fn row(producer: &str, span: Span) -> [Field; 9] {
    let (withheld, place) = match span.content {
        Content::Shared(place) => ("", place),
        Content::Withheld(reason) => (reason.as_str(), Place::default()),
    };
    [
        producer.into(),
        text::key(&span.output).into(),
        text::spelling(&span.output).into(),
        span.first.into(),
        span.last.into(),
        withheld.into(),
        place.bundle.into(),
        place.slot.into(),
        place.pieces.into(),
    ]
}

async fn remove(connection: &mut Connection, producer: &str, span: &Span) -> Result<()> {
    let delete =
        "DELETE FROM output_spans WHERE producer = $1 AND output = $2 AND first_release = $3";
    for query in [discard!("output = $2 AND first_release = $3"), sqlx::query(delete)] {
        let query = query.bind(producer).bind(text::key(&span.output)).bind(span.first);
        query.execute(&mut *connection).await?;
    }
    Ok(())
}

/// Withholds an output in every release that shared it.
pub(super) async fn erase(
    connection: &mut Connection,
    producer: &str,
    output: &str,
    reason: Reason,
) -> Result<()> {
    let key = text::key(output);
    discard!("output = $2").bind(producer).bind(&key).execute(&mut *connection).await?;
    sqlx::query(
        "UPDATE output_spans SET withheld = $3, bundle = 0, slot = 0, pieces = 0
         WHERE producer = $1 AND output = $2 AND pieces > 0",
    )
    .bind(producer)
    .bind(key)
    .bind(reason.as_str())
    .execute(connection)
    .await?;
    Ok(())
}

/// Removes the spans that ended before this release.
pub(super) async fn forget_before(
    connection: &mut Connection,
    producer: &str,
    number: i64,
) -> Result<()> {
    let delete = "DELETE FROM output_spans WHERE producer = $1 AND last_release < $2";
    for query in [discard!("last_release < $2"), sqlx::query(delete)] {
        query.bind(producer).bind(number).execute(&mut *connection).await?;
    }
    Ok(())
}
