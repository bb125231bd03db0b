use std::collections::HashMap;
use std::time::Duration;

use super::*;

/// Values and records must never be where SQLite moves them about, whether or not it left a copy
/// this time.
pub(super) async fn assert_only_overflow_pages_have(text: &str, folder: &Folder, store: &Store) {
    store.empty_log().await.unwrap();
    let query = sqlx::query_scalar("SELECT pageno FROM dbstat WHERE pagetype <> 'overflow'");
    let pages: Vec<i64> = query.fetch_all(&store.reader).await.unwrap();
    let file = folder.read("");
    assert!(contains(&file, text));
    for page in pages {
        assert!(!contains(&file[(page as usize - 1) * PAGE..][..PAGE], text), "page {page}");
    }
}

#[tokio::test]
async fn no_byte_of_an_erased_value_stays_in_the_files() {
    for seed in 0..4 {
        let (folder, mut rng) = (Folder::new(), fastrand::Rng::with_seed(seed));
        let store = folder.open().await;
        let mut producers = ["a", "b", "c"].map(Producer::new);
        let (mut erasures, mut found) = (HashMap::<(String, String), u32>::new(), 0);
        for step in 0..240 {
            let producer = &mut producers[rng.usize(..3)];
            let name = producer.name.clone();
            let marker = |output: &str| {
                let era = erasures.get(&(name.clone(), output.to_owned())).unwrap_or(&0);
                format!("<é {name} {output} {era}>")
            };
            if producer.releases.is_empty() || rng.usize(..6) > 0 {
                producer.head.record.last_approval = Some(marker("o0").repeat(rng.usize(..200)));
                producer.publish(&store, evolve(&mut rng, &producer.current(), marker)).await;
            } else {
                let output = format!("o{}", rng.usize(..12));
                let marker = marker(&output);
                found += u32::from(folder.holds(&marker));
                producer.head.record.last_approval = None;
                producer.erase(&store, &output).await;
                store.scrub().await.unwrap();
                assert!(!folder.holds(&marker), "seed {seed}, step {step}");
                *erasures.entry((name, output)).or_default() += 1;
            }
            if step == 150 {
                store.forget_releases_before(at(20)).await.unwrap();
            }
        }
        assert!(found > 15, "seed {seed} erased only {found} outputs that had values");
        for producer in &producers {
            producer.assert_stored(&store, 19).await;
        }
        assert_only_overflow_pages_have("<é ", &folder, &store).await;
    }
}

#[tokio::test]
async fn erasing_costs_what_the_output_cost() {
    let folder = Folder::new();
    let (store, mut producer) = (folder.open().await, Producer::new("network"));
    for number in 0..40 {
        let large = format!("{number:04}").repeat(50_000);
        producer.publish(&store, outputs(&[("large", &large), ("token", "hunter2")])).await;
    }
    store.empty_log().await.unwrap();
    let before = folder.read("");
    // VACUUM advances it.
    let rebuilds = async || count(&store, "SELECT schema_version FROM pragma_schema_version").await;
    let rebuilds_before = rebuilds().await;

    producer.erase(&store, "token").await;
    assert!(folder.read("-wal").len() < 32 * PAGE);
    store.scrub().await.unwrap();

    let after = folder.read("");
    let changed = before.chunks(PAGE).zip(after.chunks(PAGE)).filter(|(old, new)| old != new);
    assert!(before.len() > 1900 * PAGE && changed.count() < 32);
    assert_eq!(rebuilds().await, rebuilds_before);
    assert!(!folder.holds("hunter2"));
    producer.assert_stored(&store, 1).await;
}

#[tokio::test]
async fn a_long_history_is_withheld_at_once_and_destroyed_even_after_a_restart() {
    let folder = Folder::new();
    let (store, mut producer) = (folder.open().await, Producer::new("network"));
    for number in 0..16 {
        let value = format!("hunter2 {number}").repeat(60_000);
        producer.publish(&store, outputs(&[("token", &value), ("zone", "a")])).await;
    }
    producer.erase(&store, "token").await;
    assert!(count(&store, "SELECT COUNT(*) FROM discarded_values").await > 12);
    producer.assert_stored(&store, 1).await;
    store.close().await;
    drop(store);

    let store = folder.open().await;
    assert!(folder.holds("hunter2"));
    store.scrub().await.unwrap();
    assert!(!folder.holds("hunter2"));
    assert_eq!(count(&store, "SELECT COUNT(*) FROM pending_scrubs").await, 0);
    producer.assert_stored(&store, 1).await;
}

#[tokio::test]
async fn a_backup_delays_the_scrub_and_no_other_writer() {
    let folder = Folder::new();
    let (store, mut producer) = (folder.open().await, Producer::new("network"));
    producer.publish(&store, outputs(&[("token", "hunter2")])).await;
    let mut backup = store.reader.snapshot().await.unwrap();
    sqlx::query("SELECT 1 FROM releases").fetch_all(&mut *backup).await.unwrap();
    producer.erase(&store, "token").await;

    assert!(!store.try_to_empty_log(Duration::ZERO).await.unwrap());
    let meanwhile = async {
        store.record_read("network", &read_by("payments"), &[], "").await.unwrap();
        backup.commit().await.unwrap();
    };
    tokio::join!(store.scrub(), meanwhile).0.unwrap();
    assert!(!folder.holds("hunter2"));
}
