//! Reads under a preview, or with placeholders. Each begins as an ordinary read, and only what is absent can be
//! stood in for: every other refusal stays one.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde_json::json;

use super::{Freshness, Query, Reading, Reads, RefusedRead};
use crate::auth::Rehearsal;
use crate::broker::config::Session;
use crate::broker::producers::Enrolled;
use crate::broker::refusal::Refusal;
use crate::guard::Shareable;
use crate::policy::Grant;
use crate::release::Release;

impl Reads {
    pub(super) async fn rehearse(
        &self,
        session: &Session,
        producer: &str,
        output: Option<&str>,
        query: Query,
        Rehearsal { preview, placeholders }: Rehearsal,
    ) -> Result<Reading, Refusal> {
        let (mut reading, absence) = match self.read_release(session, producer, output, query).await
        {
            Err(absence @ (Refusal::NoState | Refusal::NoOutputs | Refusal::NoSuchProducer))
                if query.release.is_none() =>
            {
                (self.blank(session, producer).ok_or(absence.clone())?, Some(absence))
            }
            reading => (Reading { is_rehearsal: true, ..reading? }, None),
        };
        let caller = reading.caller.clone();
        let granted = Vec::from_iter(
            caller
                .consumers
                .iter()
                .filter_map(|it| Some((it, Grant::of([it.as_ref()], producer)?))),
        );
        let staged = match preview {
            Some(_) if !granted.iter().any(|(consumer, _)| consumer.previews) => {
                return Err(Refusal::NoPreviews);
            }
            Some(id) => self.previews.staged(id, producer).await?,
            None => None,
        };
        if query.release.is_some() {
            return Ok(reading);
        }
        let (is_staged, released) = (staged.is_some(), &reading.release.outputs);
        let (mut outputs, unknown) =
            staged.unwrap_or_else(|| (released.clone(), Default::default()));
        let is_absent = |name: &str| {
            !outputs.has(name)
                && !released.has(name)
                && reading.head.forbids(&reading.enrolled.policy.rules, name).is_none()
        };
        let offered = granted.iter().flat_map(|(consumer, grant)| {
            consumer.placeholders.of(producer).filter(|(name, _)| grant.covers(name))
        });
        let used = BTreeMap::from_iter(
            offered
                .filter(|(name, _)| unknown.contains(*name) || (placeholders && is_absent(name))),
        );
        if !is_staged && used.is_empty() {
            return absence.map_or(Ok(reading), Err);
        }
        used.iter().for_each(|(name, value)| outputs.stand_in(name, (*value).clone()));
        self.note_stand_ins(&reading, "placeholder", used.keys().copied()).await;
        self.note_stand_ins(
            &reading,
            "unknown",
            unknown.iter().filter(|name| {
                !used.contains_key(name) && granted.iter().any(|(_, grant)| grant.covers(name))
            }),
        )
        .await;
        reading.mark = Shareable::invented(
            &json!(preview.map_or("placeholders".into(), |id| id.to_string())).to_string(),
        );
        reading.release = Arc::new(Release {
            number: reading.number,
            published_at: reading.published_at,
            outputs,
        });
        Ok(reading)
    }

    /// Of a producer that has nothing yet.
    fn blank(&self, session: &Session, producer: &str) -> Option<Reading> {
        let active = self.config.active();
        let enrolled = active
            .producers
            .get(producer)
            .cloned()
            .or_else(|| Some(Enrolled::awaited(active.policy.awaited(producer)?).into()))?;
        let (head, published_at) = (enrolled.tracked.head(), crate::time::now());
        let release = Arc::new(Release { number: 0, published_at, outputs: Default::default() });
        Some(Reading {
            freshness: Freshness::Current,
            number: 0,
            published_at,
            release,
            head,
            enrolled,
            caller: session.caller.clone(),
            is_rehearsal: true,
            mark: None,
        })
    }

    /// Terraform shows nothing of it, so `exec` asks for this as it does for refusals.
    async fn note_stand_ins(
        &self,
        reading: &Reading,
        code: &str,
        outputs: impl Iterator<Item = &String>,
    ) {
        let names = Vec::from_iter(outputs.map(String::as_str)).join(", ");
        if !names.is_empty() {
            let producer = Some(reading.producer().to_owned());
            let note = RefusedRead {
                producer,
                place: None,
                output: Some(names),
                status: 200,
                code: code.into(),
                detail: String::new(),
                owner: None,
            };
            self.note_refusal(&reading.caller, note).await;
        }
    }
}
