use super::*;
use crate::release::Changes;
use crate::store::Previous;
use crate::trigger::{Announcement, DeliveryState, Message, Subject};

const STORED_BYTES: &str = "SELECT COALESCE(SUM(LENGTH(body)), 0) FROM value_bundles";

async fn numbered(store: &Store, producer: &mut Producer, releases: u64) {
    for number in 1..=releases {
        let value = format!("<value {number}>");
        producer.publish(store, outputs(&[("step", &value), ("zone", "a")])).await;
    }
}

#[tokio::test]
async fn an_unchanged_value_is_stored_once_and_small_ones_share_their_padding() {
    let folder = Folder::new();
    let (store, mut producer) = (folder.open().await, Producer::new("network"));
    let large = "é ".repeat(200_000);
    for number in 0..30 {
        producer
            .publish(&store, outputs(&[("large", &large), ("step", &number.to_string())]))
            .await;
    }
    assert!(count(&store, STORED_BYTES).await < 420_000);
    producer.assert_stored(&store, 1).await;
}

#[tokio::test]
async fn many_outputs_take_little_more_than_their_size() {
    let folder = Folder::new();
    let (store, mut producer) = (folder.open().await, Producer::new("network"));
    let names: Vec<_> = (0..3000).map(|number| format!("output_{number}")).collect();
    let values: Vec<_> = names.iter().map(|name| (name.as_str(), name.as_str())).collect();
    producer.publish(&store, outputs(&values)).await;
    assert!(count(&store, STORED_BYTES).await < 3000 * 50);
    producer.assert_stored(&store, 1).await;
}

#[tokio::test]
async fn an_amendment_changes_only_the_newest_release() {
    let folder = Folder::new();
    let (store, mut producer) = (folder.open().await, Producer::new("network"));
    let with = |step: &str, withheld: &[(&str, Reason)]| {
        let withheld = withheld.iter().map(|(name, reason)| ((*name).to_owned(), *reason));
        Outputs::from_stored(outputs(&[("step", step)]).shared().clone(), withheld.collect())
    };
    producer.publish(&store, with("1", &[("old", Reason::Policy)])).await;
    producer.publish(&store, with("2", &[("old", Reason::Policy), ("new", Reason::Policy)])).await;
    for withheld in [&[("new", Reason::Sensitive)][..], &[("old", Reason::Policy)], &[]] {
        producer.releases[1].outputs = with("2", withheld);
        producer.commit(&store, Publication::Amended, None).await;
        producer.assert_stored(&store, 1).await;
    }
}

#[tokio::test]
async fn a_change_to_an_older_head_leaves_nothing() {
    let folder = Folder::new();
    let (store, mut producer) = (folder.open().await, Producer::new("network"));
    numbered(&store, &mut producer, 2).await;
    let change = Change {
        onto: producer.head.counter - 1,
        head: producer.head.clone(),
        publication: Publication::None,
        erased: [("zone".to_owned(), Reason::Policy)].into(),
        drops_notice: false,
        events: Vec::new(),
    };
    assert!(!store.commit("network", &change, &[]).await.unwrap());
    producer.assert_stored(&store, 1).await;
}

#[tokio::test]
async fn outlines_give_the_same_changes_and_need_no_value() {
    let (folder, mut rng) = (Folder::new(), fastrand::Rng::with_seed(1));
    let (store, mut producer) = (folder.open().await, Producer::new("network"));
    for step in 0..80 {
        producer.publish(&store, evolve(&mut rng, &producer.current(), str::to_owned)).await;
        if step % 25 == 24 {
            producer.erase(&store, &format!("o{}", rng.usize(..12))).await;
        }
    }
    sqlx::query("DELETE FROM value_bundles").execute(&store.writer).await.unwrap();

    for pair in producer.releases.windows(2) {
        let (earlier, later) = (&pair[0].outputs, &pair[1].outputs);
        let outline = store.release_outline("network", pair[1].number).await.unwrap().unwrap();
        let Previous::Kept(previous) = &outline.previous else { panic!("{outline:?}") };
        assert_eq!(
            Changes::between(previous.shared(), outline.outputs.shared()),
            Changes::between(earlier.shared(), later.shared())
        );
        assert_eq!(previous.withheld(), earlier.withheld());
        assert_eq!(outline.outputs.withheld(), later.withheld());
        assert_eq!(outline.published_at, pair[1].published_at);
    }
    assert!(store.release("network", 80).await.is_err(), "a lost value is no empty release");
}

#[tokio::test]
async fn retention_keeps_what_was_current_at_the_cutoff_and_outlines_tell() {
    let folder = Folder::new();
    let (store, mut producer) = (folder.open().await, Producer::new("network"));
    numbered(&store, &mut producer, 6).await;
    store.record_read("network", &read_by("payments"), &[], "").await.unwrap();
    let outline = async |number| store.release_outline("network", number).await.unwrap();
    assert_eq!(outline(1).await.unwrap().previous, Previous::None);
    assert_eq!(outline(u64::MAX).await.unwrap().number, 6);

    store.forget_releases_before(at(4)).await.unwrap();
    producer.assert_stored(&store, 3).await;
    assert_eq!(outline(3).await.unwrap().previous, Previous::Forgotten);
    assert!(outline(2).await.is_none());
    assert_eq!(count(&store, "SELECT COUNT(*) FROM arrivals").await, 0);

    store.forget_releases_before(Timestamp::MAX).await.unwrap();
    producer.assert_stored(&store, 6).await;
    store.empty_log().await.unwrap();
    assert!(!folder.holds("<value 5>") && folder.holds("<value 6>"));
}

#[tokio::test]
async fn retention_keeps_what_cursors_and_pending_deliveries_compare() {
    let folder = Folder::new();
    let (store, mut producer) = (folder.open().await, Producer::new("network"));
    let (consumer, trigger) = ("payments".to_owned(), "webhook".to_owned());
    producer.triggers.push(CursorKey { consumer, trigger, producer: "network".into() });
    numbered(&store, &mut producer, 8).await;
    let assert_keeps_from = async |oldest| {
        store.forget_releases_before(Timestamp::MAX).await.unwrap();
        producer.assert_stored(&store, oldest).await;
    };
    assert_keeps_from(1).await;

    let news = Announcement {
        producer: "network".into(),
        release: 4,
        previous_release: Some(3),
        published_at: at(4),
        changes: Changes::default(),
        other_producers: Vec::new(),
    };
    let replay = Message::new("payments", "webhook", Subject::Change(news));
    let mut cursor = store.lagging_cursors("payments", "webhook").await.unwrap().remove(0);
    let mut writes = store.trigger_writes().await.unwrap();
    assert!(writes.move_cursor(&mut cursor, 5, None).await.unwrap());
    writes.enqueue(&replay).await.unwrap();
    writes.commit().await.unwrap();
    assert_keeps_from(3).await;

    let mut writes = store.trigger_writes().await.unwrap();
    writes.log(&replay, DeliveryState::Delivered, "").await.unwrap();
    writes.commit().await.unwrap();
    assert_keeps_from(5).await;
}

#[tokio::test]
async fn retention_finishes_a_history_that_takes_several_steps() {
    let folder = Folder::new();
    let (store, mut producer) = (folder.open().await, Producer::new("network"));
    let names: Vec<_> = (0..300).map(|number| format!("output_{number}")).collect();
    for value in ["1", "2", "3", "4", "5", "6"] {
        let values: Vec<_> = names.iter().map(|name| (name.as_str(), value)).collect();
        producer.publish(&store, outputs(&values)).await;
    }
    store.forget_releases_before(Timestamp::MAX).await.unwrap();
    producer.assert_stored(&store, 6).await;
    assert_eq!(count(&store, "SELECT COUNT(*) FROM output_spans").await, 300);
    assert_eq!(count(&store, "SELECT COUNT(*) FROM discarded_values").await, 0);
}
