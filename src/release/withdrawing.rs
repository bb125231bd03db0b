//! Which released outputs must be taken back, and what a head is like without them.

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::Timestamp;

use super::{Head, Withdrawal};
use crate::guard::{Outputs, Reason, Rules};

/// Names of outputs, each with why it may not be shared.
pub type Secrets = BTreeMap<String, Reason>;

impl Head {
    /// Whether any release, past or present, has a value for this output.
    pub fn has_value_of(&self, output: &str) -> bool {
        self.shares(output) || self.record.retired.contains(output)
    }

    fn shares(&self, output: &str) -> bool {
        self.outputs().is_some_and(|outputs| outputs.shared().contains_key(output))
    }

    /// What the rules say of an output, without a new look at the state.
    fn ruled_out(&self, rules: &Rules, output: &str) -> Option<Reason> {
        match rules.withhold.matches(output) {
            true => Some(Reason::Policy),
            false => {
                self.record.findings.condemns(output, rules).then_some(Reason::SuspectedSecret)
            }
        }
    }

    /// Why an output may not be shared whatever a plan says of it, if that is known.
    pub fn forbids(&self, rules: &Rules, output: &str) -> Option<Reason> {
        let withdrawn = self.record.withdrawn.get(output).filter(|_| !self.shares(output));
        self.ruled_out(rules, output)
            .or(self.outputs().and_then(|outputs| outputs.withheld().get(output).copied()))
            .or(withdrawn.map(|it| it.reason))
    }

    /// The outputs with a value in some release that are among `seen`, or that the rules forbid.
    pub fn to_withdraw(&self, rules: &Rules, seen: &[&Secrets]) -> Secrets {
        let reason = |name: &String| {
            let seen = seen.iter().find_map(|secrets| secrets.get(name).copied());
            // A stricter policy must not wait for the source to be readable.
            Some((name.clone(), seen.or_else(|| self.ruled_out(rules, name))?))
        };
        let released = self.outputs().into_iter().flat_map(|outputs| outputs.shared().keys());
        released.chain(&self.record.retired).filter_map(reason).collect()
    }

    /// `counter` is that of the head which will record these withdrawals.
    pub fn without(&self, secrets: &Secrets, counter: u64, at: Timestamp) -> Self {
        let (mut head, last_release) = (self.clone(), self.number().unwrap_or(0));
        for (name, &reason) in secrets {
            if let Some(release) = &mut head.release {
                Arc::make_mut(release).outputs.withhold(name, reason);
            }
            // The release no longer stands for the accepted version.
            if let Some(accepted) = &mut head.record.accepted {
                accepted.version = None;
            }
            head.record.retired.remove(name);
            let withdrawal = Withdrawal { reason, at, counter, last_release, acknowledged: false };
            head.record.withdrawn.insert(name.clone(), withdrawal);
        }
        head
    }

    /// Takes out of a stored release what has been withdrawn from it, which the database may not
    /// have erased yet.
    pub fn hide_withdrawn(&self, release: u64, outputs: &mut Outputs) {
        for (name, withdrawal) in &self.record.withdrawn {
            if release <= withdrawal.last_release {
                outputs.withhold(name, withdrawal.reason);
            }
        }
    }

    /// The withdrawals of an earlier head that this one lacks, because the database lost them.
    pub fn lost_withdrawals(&self, earlier: &Self) -> Secrets {
        let lost = earlier.record.withdrawn.iter().filter(|(name, withdrawal)| {
            self.record.withdrawn.get(*name).is_none_or(|kept| kept.counter < withdrawal.counter)
        });
        lost.map(|(name, withdrawal)| (name.clone(), withdrawal.reason)).collect()
    }
}
