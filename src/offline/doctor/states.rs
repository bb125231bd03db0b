//! Tries a producer: its state, its lock, and the outputs that are granted by name.

use super::{Doctor, Examination};
use crate::analysis::breakage::BrokenGrant;
use crate::guard::{Findings, Outputs, Screened};
use crate::policy::{Policy, Producer, Source};
use crate::source::{Fetched, Object};
use crate::state::StateError;

impl Doctor {
    pub(super) async fn state(
        &self,
        policy: &Policy,
        producer: &Producer,
        found: &mut Examination,
    ) -> Result<Outputs, String> {
        let source = &producer.source;
        if let Source::S3(s3) = source {
            self.name_identity(&s3.access, found).await;
        }
        let fetched =
            self.fetcher.sources.fetch(source, None).await.map_err(|error| error.to_string())?;
        let screened = match fetched {
            Fetched::Object(object) => self.screen(object, producer).await,
            Fetched::Missing | Fetched::Unchanged => Err(StateError::Empty),
        };
        match self.fetcher.sources.lock(source).await {
            Err(error) => found.problems.push(error.to_string()),
            Ok(Some(lock)) if lock.is_abandoned(crate::time::now()) => found.warnings.push(
                "its lock is over 6 hours old: if no run holds it, use `terraform force-unlock`"
                    .into(),
            ),
            Ok(Some(_)) => {
                found.warnings.push("it is locked, so this may be half of an apply".into())
            }
            Ok(None) => {}
        }
        let Screened { outputs, findings, .. } = screened.map_err(|error| match error {
            StateError::Empty => format!(
                "there is no state at {}: correct the source and its workspace, or apply the stack",
                source.location()
            ),
            StateError::Encrypted => format!("{error}: give the producer `encryption`"),
            error => format!("{}: {error}", source.location()),
        })?;
        found.summary = Some(format!(
            "outputs shared: {}, withheld: {}",
            outputs.shared().len(),
            outputs.withheld().len()
        ));
        found.problems.extend(unmet_grants(policy, producer, &outputs));
        found.warnings.extend(producer.guard_report(&findings).findings.into_iter().map(
            |finding| {
                let fate = if finding.withheld { "is withheld" } else { "is shared" };
                format!(
                    "`{}` {}, and {fate}: {}",
                    finding.output,
                    finding.cause(),
                    finding.next_steps()
                )
            },
        ));
        Ok(outputs)
    }

    async fn screen(&self, object: Object, producer: &Producer) -> Result<Screened, StateError> {
        let (screener, encryption) = (&self.fetcher.screener, producer.encryption.as_ref());
        let (input, _reservation) =
            screener.admit(object, encryption.is_some(), None, &Default::default()).await?;
        screener.screen(input, encryption, &producer.rules, &Findings::default()).await
    }
}

fn unmet_grants(policy: &Policy, producer: &Producer, outputs: &Outputs) -> Vec<String> {
    let consumers = Vec::from_iter(policy.consumers.values().map(AsRef::as_ref));
    let describe = |broken: &BrokenGrant| {
        let (output, why) = (&broken.output, broken.why());
        let line = |consumer| format!("`{consumer}` is granted `{output}`, which {why}");
        Vec::from_iter(broken.consumers.iter().map(line))
    };
    BrokenGrant::among(&consumers, producer, outputs, |_| false).iter().flat_map(describe).collect()
}
