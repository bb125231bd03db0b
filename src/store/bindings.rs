//! What discovery has found.

use std::collections::BTreeMap;

use super::{Result, Store, batches, text};
use crate::policy::Binding;

type Bindings = BTreeMap<String, Binding>;

impl Store {
    pub async fn bindings(&self) -> Result<Bindings> {
        let rows: Vec<(String, String, String, i64)> =
            sqlx::query_as("SELECT name, location, state_key, appeared FROM bindings")
                .fetch_all(&self.reader)
                .await?;
        let binding = |(name, location, key, appeared)| {
            let (location, key) = (text::unescape(location), text::unescape(key));
            (name, Binding { location, key, appeared: appeared != 0 })
        };
        Ok(rows.into_iter().map(binding).collect())
    }

    pub async fn bind(&self, bindings: &[(&String, &Binding)]) -> Result<()> {
        let mut transaction = self.begin_fenced(&self.writer).await?;
        let upsert = "INSERT INTO bindings (name, location, state_key, appeared) VALUES {rows}
             ON CONFLICT (name) DO UPDATE
             SET location = excluded.location, state_key = excluded.state_key, appeared = excluded.appeared";
        let rows = bindings.iter().map(|(name, Binding { location, key, appeared })| {
            let (location, key) = (text::escape(location), text::escape(key));
            [name.as_str().into(), location.into(), key.into(), i64::from(*appeared).into()]
        });
        batches::insert(&mut transaction, upsert, rows.collect()).await?;
        Ok(transaction.commit().await?)
    }

    pub async fn was_listed(&self, family: &str) -> Result<bool> {
        let query =
            sqlx::query("SELECT 1 FROM listed_families WHERE family = $1").bind(text::key(family));
        Ok(query.fetch_optional(&self.reader).await?.is_some())
    }

    pub async fn note_listed(&self, family: &str) -> Result<()> {
        let query =
            sqlx::query("INSERT INTO listed_families (family) VALUES ($1) ON CONFLICT DO NOTHING");
        query.bind(text::key(family)).execute(&self.writer).await?;
        Ok(())
    }
}
