use std::pin::pin;

use futures::future::{join_all, pending};
use futures::poll;
use sqlx::{AnyConnection, Connection};

use super::*;
use crate::release::{Event, EventKind};
use crate::store::StoreError;
use crate::store::timed::PATIENCE;
use crate::trigger::{DeliveryState, Message, Subject};

/// The frame that ends a transaction has the size of the database.
fn commits_in_log(folder: &Folder) -> usize {
    let log = folder.read("-wal");
    let frames = log.get(32..).unwrap_or_default().chunks(24 + PAGE);
    frames.filter(|frame| frame[4..8] != [0; 4]).count()
}

#[tokio::test]
async fn reads_and_withdrawals_pass_the_queue_of_background_writers() {
    let folder = Folder::new();
    let (store, mut producer) = (folder.open().await, Producer::new("network"));
    producer.publish(&store, outputs(&[("token", "hunter2")])).await;
    let writing = store.trigger_writes().await.unwrap();
    // None of them ever ends, so whatever queues behind one fails.
    let mut triggers = pin!(join_all((0..20).map(|_| async {
        let _writes = store.trigger_writes().await;
        pending::<()>().await
    })));
    assert!(poll!(&mut triggers).is_pending());

    let read = read_by("payments");
    let mut reading = pin!(store.record_read("network", &read, &["token"], ""));
    let mut erasing = pin!(producer.erase(&store, "token"));
    assert!(poll!(&mut reading).is_pending() && poll!(&mut erasing).is_pending());
    writing.commit().await.unwrap();
    tokio::select! {
        (recorded, ()) = async { tokio::join!(reading, erasing) } => recorded.unwrap(),
        _ = triggers => unreachable!(),
    }
    assert_eq!(store.exposure("network", "token").await.unwrap().read_by, ["payments"]);
}

#[tokio::test]
async fn background_readers_leave_a_connection_for_heads() {
    let folder = Folder::new();
    let store = folder.open().await;
    let mut taken = Vec::new();
    for _ in 0..4 {
        taken.push(store.reader.acquire().await.unwrap());
    }
    assert!(poll!(pin!(store.controls())).is_pending());
    assert!(store.head_unless("network", 0).await.unwrap().is_none());
    store.ping().await.unwrap();
}

#[tokio::test]
async fn concurrent_reads_commit_together() {
    let folder = Folder::new();
    let store = folder.open().await;
    store.empty_log().await.unwrap();
    let writing = store.trigger_writes().await.unwrap();
    let reads: Vec<_> = (0..25).map(|number| read_by(&format!("team-{}", number % 20))).collect();
    let names = ["a", "b", "c", "d"];
    let mut reading =
        pin!(join_all(reads.iter().map(|read| store.record_read("network", read, &names, ""))));
    assert!(poll!(&mut reading).is_pending());
    writing.commit().await.unwrap();

    assert!(reading.await.iter().all(Result::is_ok));
    assert_eq!(commits_in_log(&folder), 1);
    assert_eq!(store.exposure("network", "d").await.unwrap().read_by.len(), 20);
    assert_eq!(store.last_reads().await.unwrap()["network"].len(), 20);
    assert!(store.arrival("network", 1, "team-19", None).await.unwrap().is_some());
}

#[tokio::test]
async fn a_read_is_saved_whenever_the_one_that_took_it_along_is_cancelled() {
    let folder = Folder::new();
    let store = folder.open().await;
    for polls in 0..12 {
        let (first, second) = (read_by("leaves"), read_by(&format!("stays-{polls}")));
        let mut leaving = Box::pin(store.record_read("network", &first, &["a"], ""));
        let mut staying = pin!(store.record_read("network", &second, &["a"], ""));
        let writing = store.trigger_writes().await.unwrap();
        assert!(poll!(&mut leaving).is_pending() && poll!(&mut staying).is_pending());
        writing.commit().await.unwrap();
        for _ in 0..polls {
            if poll!(&mut leaving).is_ready() {
                break;
            }
            store.ping().await.unwrap();
        }
        drop(leaving);
        staying.await.unwrap();
        assert!(store.exposure("network", "a").await.unwrap().read_by.contains(&second.consumer));
    }
}

#[tokio::test]
async fn an_abandoned_transaction_is_undone_and_the_store_is_busy_until_then() {
    let folder = Folder::new();
    let store = folder.open().await;
    assert!(!store.is_busy());
    let mut writes = store.trigger_writes().await.unwrap();
    writes.enqueue(&Message::new("payments", "webhook", Subject::Test)).await.unwrap();
    drop(writes);
    assert!(store.is_busy());
    store.note_listed("family").await.unwrap();
    assert!(store.queued_deliveries("payments", "webhook").await.unwrap().is_empty());
    assert!(!store.is_busy());
}

#[tokio::test]
async fn a_statement_or_a_queue_that_does_not_move_ends_in_an_error() {
    let folder = Folder::new();
    let store = folder.open().await;
    // Another program has the file's lock.
    let mut other = AnyConnection::connect(&folder.url()).await.unwrap();
    sqlx::query("BEGIN IMMEDIATE").execute(&mut other).await.unwrap();
    tokio::time::pause();
    let began = tokio::time::Instant::now();
    assert!(matches!(store.note_listed("family").await, Err(StoreError::Silent)));
    assert!(matches!(store.note_listed("family").await, Err(StoreError::Silent)));
    assert!(began.elapsed() < 5 * PATIENCE);
    tokio::time::resume();
    other.close().await.unwrap();
    store.note_listed("family").await.unwrap();
}

#[tokio::test]
async fn tidying_takes_several_short_transactions() {
    let folder = Folder::new();
    let store = folder.open().await;
    let event = Event { at: at(1), kind: EventKind::Purge, producer: None, details: json!({}) };
    let mut writes = store.trigger_writes().await.unwrap();
    for _ in 0..1100 {
        writes.event(&event).await.unwrap();
        let message = Message::new("payments", "webhook", Subject::Test);
        writes.log(&message, DeliveryState::Delivered, "").await.unwrap();
    }
    writes.enqueue(&Message::new("payments", "webhook", Subject::Test)).await.unwrap();
    writes.commit().await.unwrap();
    store.empty_log().await.unwrap();

    store.forget_events_before(Timestamp::MAX).await.unwrap();
    assert_eq!(commits_in_log(&folder), 3);
    store.forget_deliveries_before(Timestamp::MAX).await.unwrap();
    assert_eq!(count(&store, "SELECT COUNT(*) FROM events").await, 0);
    assert_eq!(count(&store, "SELECT COUNT(*) FROM deliveries").await, 1);
}
