//! The files in `migrations/`, compiled in. sqlx's macro for that would build sqlx a second time.

use sqlx::SqlSafeStr;
use sqlx::migrate::{Migration, MigrationType};

const FILES: [(&str, &str); 12] = [
    ("releases", include_str!("../../migrations/0001_releases.sql")),
    ("reads", include_str!("../../migrations/0002_reads.sql")),
    ("discovery", include_str!("../../migrations/0003_discovery.sql")),
    ("deliveries", include_str!("../../migrations/0004_deliveries.sql")),
    ("mirrors", include_str!("../../migrations/0005_mirrors.sql")),
    ("active policy", include_str!("../../migrations/0006_active_policy.sql")),
    ("console", include_str!("../../migrations/0007_console.sql")),
    ("output spans", include_str!("../../migrations/0008_output_spans.sql")),
    ("alert remits", include_str!("../../migrations/0009_alert_remits.sql")),
    ("refusals", include_str!("../../migrations/0010_refusals.sql")),
    ("rollouts", include_str!("../../migrations/0011_rollouts.sql")),
    ("previews", include_str!("../../migrations/0012_previews.sql")),
];

/// In order. None opens a transaction of its own, so that the caller's can span them all.
pub(super) fn all() -> Vec<Migration> {
    let migration = |(version, (description, sql)): (i64, (&'static str, &'static str))| {
        Migration::new(version, description.into(), MigrationType::Simple, sql.into_sql_str(), true)
    };
    (1..).zip(FILES).map(migration).collect()
}

#[cfg(test)]
mod tests {
    #[tokio::test]
    async fn the_list_is_what_sqlx_reads_from_the_folder() {
        let folder = std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("migrations");
        let read = sqlx::migrate::Migrator::new(folder).await.unwrap();
        let identity =
            |one: &super::Migration| (one.version, one.description.clone(), one.checksum.clone());
        let listed = super::all();
        assert_eq!(
            Vec::from_iter(listed.iter().map(identity)),
            Vec::from_iter(read.iter().map(identity))
        );
    }
}
