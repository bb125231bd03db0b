//! Who has read what.

use std::collections::HashMap;

use jiff::Timestamp;

use super::connection::Connection;
use super::{Result, Store};
use crate::release::{Exposure, LastRead};

impl Store {
    pub async fn record_read(
        &self,
        producer: &str,
        read: &LastRead,
        outputs: &[&str],
    ) -> Result<()> {
        let mut transaction = self.writer.begin().await?;
        sqlx::query(
            "INSERT INTO last_reads (producer, consumer, read_at, release_number) VALUES ($1, $2, $3, $4)
             ON CONFLICT (producer, consumer) DO UPDATE
             SET read_at = excluded.read_at, release_number = excluded.release_number
             WHERE last_reads.read_at <= excluded.read_at",
        )
        .bind(producer)
        .bind(&read.consumer)
        .bind(read.at.as_second())
        .bind(read.release as i64)
        .execute(&mut *transaction)
        .await?;
        super::arrivals::read(&mut transaction, producer, read).await?;
        for output in outputs {
            expose(&mut transaction, [producer, output, &read.consumer, "read"]).await?;
        }
        Ok(transaction.commit().await?)
    }

    pub async fn record_mirrored(
        &self,
        producer: &str,
        output: &str,
        consumer: &str,
    ) -> Result<()> {
        expose(&mut self.writer.acquire().await?, [producer, output, consumer, "mirror"]).await
    }

    /// By producer.
    pub async fn last_reads(&self) -> Result<HashMap<String, Vec<LastRead>>> {
        let rows: Vec<(String, String, i64, i64)> = sqlx::query_as(
            "SELECT producer, consumer, read_at, release_number FROM last_reads ORDER BY consumer",
        )
        .fetch_all(&self.reader)
        .await?;
        let mut by_producer = HashMap::<_, Vec<_>>::new();
        for (producer, consumer, at, release) in rows {
            let at = Timestamp::from_second(at).unwrap_or_default();
            by_producer.entry(producer).or_default().push(LastRead {
                consumer,
                at,
                release: release as u64,
            });
        }
        Ok(by_producer)
    }

    pub async fn exposure(&self, producer: &str, output: &str) -> Result<Exposure> {
        let rows: Vec<(String, String)> =
            sqlx::query_as("SELECT consumer, channel FROM exposures WHERE producer = $1 AND output = $2 ORDER BY consumer")
                .bind(producer)
                .bind(output)
                .fetch_all(&self.urgent_reader)
                .await?;
        let by = |wanted| {
            rows.iter()
                .filter(|(_, channel)| channel == wanted)
                .map(|(consumer, _)| consumer.clone())
                .collect()
        };
        Ok(Exposure { read_by: by("read"), mirrored_to: by("mirror") })
    }
}

async fn expose(connection: &mut Connection, row: [&str; 4]) -> Result<()> {
    let insert = "INSERT INTO exposures (producer, output, consumer, channel) VALUES ($1, $2, $3, $4) ON CONFLICT DO NOTHING";
    row.into_iter()
        .fold(sqlx::query(insert), |query, value| query.bind(value))
        .execute(connection)
        .await?;
    Ok(())
}
