use sqlx::{AnyConnection, Connection, Executor};

use super::erasing::assert_only_overflow_pages_have;
use super::text::{assert_fits_postgres, odd_texts};
use super::*;

/// The database as 0.1.0 opens it.
async fn open_as_released(folder: &Folder) -> AnyConnection {
    sqlx::any::install_default_drivers();
    let mut old = AnyConnection::connect(&format!("{}?mode=rwc", folder.url())).await.unwrap();
    let settings = "PRAGMA journal_mode = WAL; PRAGMA secure_delete = ON; PRAGMA synchronous = OFF";
    old.execute(settings).await.unwrap();
    let released = crate::store::migrations::all().into_iter().take(7).collect();
    sqlx::migrate::Migrator::with_migrations(released).run(&mut old).await.unwrap();
    old
}

async fn write_history(old: &mut AnyConnection) -> [Producer; 3] {
    let (mut producers, mut rng) =
        (["a", "b", "c"].map(Producer::new), fastrand::Rng::with_seed(2));
    for _ in 0..150 {
        let producer = &mut producers[rng.usize(..3)];
        let marker = |output: &str| format!("<é {} {output}>", producer.name);
        let (outputs, notice) = (evolve(&mut rng, &producer.current(), marker), marker("o0"));
        producer.head.record.last_approval = Some(notice.repeat(rng.usize(..200)));
        producer.head.counter += 1;
        let text = serde_json::to_string(&outputs).unwrap();
        producer.add(outputs);
        let (name, number) = (producer.name.as_str(), producer.releases.len() as i64);
        let release = sqlx::query("INSERT INTO releases VALUES ($1, $2, $2, $3, $2, $2, $2)");
        release.bind(name).bind(number).bind(text).execute(&mut *old).await.unwrap();
        let record = serde_json::to_string(&producer.head.record).unwrap();
        let head = sqlx::query("INSERT OR REPLACE INTO producers VALUES ($1, $2, $2, $3)");
        head.bind(name).bind(number).bind(record).execute(&mut *old).await.unwrap();
    }
    producers
}

#[tokio::test]
async fn a_released_database_keeps_its_history_and_can_then_be_scrubbed() {
    let folder = Folder::new();
    let mut old = open_as_released(&folder).await;
    let mut producers = write_history(&mut old).await;
    old.close().await.unwrap();

    let store = folder.open().await;
    assert_only_overflow_pages_have("<é ", &folder, &store).await;
    assert_eq!(store.provenance("a", 7).await.unwrap().serial, Some(7));
    for producer in &mut producers {
        producer.assert_stored(&store, 1).await;
        producer.publish(&store, outputs(&[("o0", "later"), ("zone", "a")])).await;
        producer.head.record.last_approval = None;
        producer.erase(&store, "o0").await;
        store.scrub().await.unwrap();
        assert!(!folder.holds(&format!("<é {} o0>", producer.name)));
        producer.assert_stored(&store, 1).await;
    }
}

#[tokio::test]
async fn an_upgrade_that_stops_halfway_leaves_the_released_database() {
    let folder = Folder::new();
    let mut old = open_as_released(&folder).await;
    let producers = write_history(&mut old).await;
    old.execute("INSERT INTO releases VALUES ('z', 1, 1, 'hunter2', 0, 0, 0)").await.unwrap();
    old.close().await.unwrap();
    let error = Store::open(&folder.url()).await.err().unwrap().to_string();
    assert!(error.contains("cannot read") && !error.contains("hunter2"), "{error}");

    let mut old = open_as_released(&folder).await;
    old.execute("DELETE FROM releases WHERE outputs = 'hunter2'").await.unwrap();
    old.close().await.unwrap();
    let store = folder.open().await;
    for producer in &producers {
        producer.assert_stored(&store, 1).await;
    }
}

#[tokio::test]
async fn rows_with_odd_text_are_still_found_and_can_be_copied() {
    let folder = Folder::new();
    let mut old = open_as_released(&folder).await;
    let texts = [odd_texts(), vec!["plain".to_owned()]].concat();
    for odd in &texts {
        for insert in [
            "INSERT INTO exposures VALUES ('network', $1, 'payments', 'read')",
            "INSERT INTO mirror_deletions VALUES ($1, $1, 1)",
            "INSERT INTO mirror_erasures VALUES ($1, 'network', 1)",
            "INSERT INTO mirror_progress VALUES ('network', 'payments', $1, '{}')",
            "INSERT INTO arrivals VALUES ('network', 'payments', $1, 1, 1, '[]')",
            "INSERT INTO listed_families VALUES ($1)",
            "INSERT INTO mirrors (consumer, location, name, failure) VALUES ('payments', $1, 'm', $1)",
        ] {
            sqlx::query(insert).bind(odd).execute(&mut old).await.unwrap();
        }
    }
    old.close().await.unwrap();

    let store = folder.open().await;
    assert_fits_postgres(&store).await;
    let mirrors = store.registered_mirrors().await.unwrap();
    for odd in &texts {
        assert_eq!(store.exposure("network", odd).await.unwrap().read_by, ["payments"]);
        assert_eq!(store.mirror_deletions(odd).await.unwrap(), [(odd.clone(), at(1))].into());
        assert_eq!(store.mirror_erasures(odd).await.unwrap().len(), 1);
        assert!(store.arrival("network", 1, "payments", Some(odd)).await.unwrap().is_some());
        assert!(store.was_listed(odd).await.unwrap());
        let mirror = mirrors.iter().find(|mirror| mirror.location == *odd).unwrap();
        assert_eq!(mirror.failure.as_ref(), Some(odd));
    }
}
