//! Tries a producer: its state, its lock, and the outputs that are granted by name.

use super::{Doctor, Examination};
use crate::guard::{Findings, Outputs, Reason, Screened};
use crate::pattern::Pattern;
use crate::policy::{Policy, Producer};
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
        found.warnings.extend(findings.report().findings.into_iter().map(|finding| {
            let fate = if finding.withheld { "is withheld" } else { "is shared" };
            format!(
                "`{}` holds text of {}, and {fate}: mark it sensitive, or if it is harmless add {}",
                finding.output, finding.address, finding.advice
            )
        }));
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
    let mut unmet = Vec::new();
    for (consumer, entry) in &policy.consumers {
        for (producers, granted) in
            entry.reads.iter().filter(|(producers, _)| producers.matches(&producer.name))
        {
            for name in granted.iter().filter(|output| output.is_literal()).map(Pattern::as_str) {
                let why = match outputs.withheld().get(name) {
                    Some(Reason::Sensitive) => "is sensitive and never shared: remove the grant",
                    Some(Reason::Policy) => "`withhold` keeps back: remove one of the two",
                    Some(Reason::SuspectedSecret) => "the leak guard keeps back",
                    // Not every producer that a pattern matches need have the output.
                    None if !producers.is_literal() || outputs.shared().contains_key(name) => {
                        continue;
                    }
                    None => "the state does not have: correct the name, or add the output",
                };
                unmet.push(format!("`{consumer}` is granted `{name}`, which {why}"));
            }
        }
    }
    unmet
}
