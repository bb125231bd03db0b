use sqlx::AssertSqlSafe;

use super::*;
use crate::policy::{Binding, Mirror};
use crate::store::{Progress, text};
use crate::trigger::{DeliveryState, Message, Subject};

pub(super) fn odd_texts() -> Vec<String> {
    let (nul, long) = ("a\0b".to_owned(), "é".repeat(3000));
    // The last two are the stored forms of others.
    vec![nul.clone(), "a\0c".into(), long.clone(), text::key(&long), text::escape(&nul)]
}

/// No column has U+0000, and no index a long entry.
pub(super) async fn assert_fits_postgres(store: &Store) {
    let columns = sqlx::query_as(
        "SELECT t.name, c.name, c.pk FROM sqlite_schema t, pragma_table_info(t.name) c
         WHERE t.type = 'table' AND c.type = 'TEXT'",
    );
    let columns: Vec<(String, String, i64)> = columns.fetch_all(&store.reader).await.unwrap();
    for (table, column, place_in_key) in columns {
        let select = format!("SELECT {column} FROM {table} WHERE {column} IS NOT NULL");
        let select = sqlx::query_scalar::<_, String>(AssertSqlSafe(select));
        for stored in select.fetch_all(&store.reader).await.unwrap() {
            let fits = !stored.contains('\0') && (place_in_key == 0 || stored.len() <= 1000);
            assert!(fits, "{table}.{column}");
        }
    }
}

#[tokio::test]
async fn an_output_may_have_any_name() {
    let folder = Folder::new();
    let (store, mut producer) = (folder.open().await, Producer::new("network"));
    let names = odd_texts();
    let values: Vec<_> = names.iter().map(|name| (name.as_str(), name.as_str())).collect();
    producer.publish(&store, outputs(&values)).await;
    for (index, name) in names.iter().enumerate() {
        let consumer = format!("team-{index}");
        store.record_read("network", &read_by(&consumer), &[name], "").await.unwrap();
        store.record_mirrored("network", name, &consumer).await.unwrap();
        let exposure = store.exposure("network", name).await.unwrap();
        assert_eq!(
            (exposure.read_by, exposure.mirrored_to),
            (vec![consumer.clone()], vec![consumer])
        );
        producer.erase(&store, name).await;
        producer.assert_stored(&store, 1).await;
    }
    assert_fits_postgres(&store).await;
}

#[tokio::test]
async fn entries_reasons_and_bindings_come_back_as_they_were() {
    let folder = Folder::new();
    let store = folder.open().await;
    for odd in odd_texts() {
        store.save_mirror_deletion(&odd, &odd, at(1)).await.unwrap();
        assert_eq!(store.mirror_deletions(&odd).await.unwrap(), [(odd.clone(), at(1))].into());
        store.save_mirror_erasure(&odd, "network", 1).await.unwrap();
        assert_eq!(store.mirror_erasures(&odd).await.unwrap().len(), 1);

        assert!(!store.was_listed(&odd).await.unwrap());
        store.note_listed(&odd).await.unwrap();
        assert!(store.was_listed(&odd).await.unwrap());
        let binding = Binding { location: odd.clone(), key: odd.clone(), appeared: false };
        store.bind(&[(&"network".to_owned(), &binding)]).await.unwrap();
        let stored = store.bindings().await.unwrap().remove("network").unwrap();
        assert_eq!((&stored.location, &stored.key), (&odd, &odd));

        let message = Message::new("payments", "webhook", Subject::Test);
        let mut writes = store.trigger_writes().await.unwrap();
        writes.log(&message, DeliveryState::Failed, &odd).await.unwrap();
        writes.commit().await.unwrap();
        assert_eq!(store.delivery(&message.id).await.unwrap().unwrap().reason, odd);
        assert_fits_postgres(&store).await;
    }
}

#[tokio::test]
async fn a_mirror_may_have_a_long_location_and_any_failure() {
    let folder = Folder::new();
    let (store, mut producer) = (folder.open().await, Producer::new("network"));
    producer.publish(&store, outputs(&[("zone", "a")])).await;
    let entry = json!(["/policies/a.yaml", "ssm: { prefix: /a }"]).to_string();
    let mut mirror = Mirror::restore(&entry).unwrap();
    mirror.layout.prefix = "/a".repeat(2000);
    let location = mirror.location();
    store.register_mirror("payments", &mirror).await.unwrap();

    let progress = [("network".to_owned(), Progress { head: 1, ..Progress::default() })].into();
    store.save_mirror_progress("payments", &location, "p", &progress, None).await.unwrap();
    assert!(store.arrival("network", 1, "payments", Some(&location)).await.unwrap().is_some());
    store.save_mirror_failure("payments", &location, "p", Some("a\0b")).await.unwrap();
    assert_fits_postgres(&store).await;
    let registered = store.registered_mirrors().await.unwrap().remove(0);
    assert_eq!(registered.location, location);
    for failure in [
        registered.failure,
        store.mirror_health("payments", &location, "p").await.unwrap().failure,
        store.mirror_report("payments", &location, "p", "network").await.unwrap().failure,
        store
            .mirror_reports("p", None)
            .await
            .unwrap()
            .get("payments", &location, "network")
            .failure,
    ] {
        assert_eq!(failure.as_deref(), Some("a\0b"));
    }
    store.ask_for_purge("payments", &location, false).await.unwrap();
    assert!(store.asked_purges().await.unwrap().iter().any(|purge| purge.1 == location));
    store.forget_mirror("payments", &location).await.unwrap();
    assert!(store.registered_mirrors().await.unwrap().is_empty());
}
