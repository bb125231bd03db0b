//! The policy in force, and a caller under it.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::discovery::Discovery;
use crate::auth::{Caller, Proof, Verifier};
use crate::broker::producers::{Enrolled, Places};
use crate::broker::refusal::Refusal;
use crate::policy::{Consumer, Policy, Readership};

pub struct Active {
    pub policy: Arc<Policy>,
    pub producers: BTreeMap<String, Arc<Enrolled>>,
    pub places: Arc<Places>,
    pub readership: Arc<Readership>,
    pub discovery: Discovery,
    pub verifier: Arc<Verifier>,
    /// Counts activations, so that work done under an earlier one can be told apart.
    pub generation: u64,
    pub digest: String,
    pub loaded_at: jiff::Timestamp,
}

impl Active {
    pub fn empty(http: &reqwest::Client) -> Self {
        Self {
            policy: Arc::default(),
            producers: BTreeMap::new(),
            places: Arc::default(),
            readership: Arc::default(),
            discovery: Discovery::default(),
            verifier: Verifier::new(Arc::default(), http, None).into(),
            generation: 0,
            digest: String::new(),
            loaded_at: crate::time::now(),
        }
    }

    /// `output` names the one output that the caller wants, if it wants only one.
    pub fn authorize(
        &self,
        caller: &Caller,
        producer: &str,
        output: Option<&str>,
    ) -> Result<Arc<Enrolled>, Refusal> {
        let grant = caller.grant(producer).ok_or(Refusal::Forbidden)?;
        if output.is_some_and(|output| !grant.covers(output)) {
            return Err(Refusal::Forbidden);
        }
        self.producers.get(producer).cloned().ok_or_else(|| self.absence_of(producer))
    }

    /// For a producer that is not enrolled. Nothing tells a destroyed one from one that is still to come.
    pub fn absence_of(&self, producer: &str) -> Refusal {
        match self.policy.may_discover_ephemeral(producer) {
            true => Refusal::NoState,
            false => Refusal::NoSuchProducer,
        }
    }

    /// The consumers that have a mirror or trigger, and a grant on this producer.
    pub fn subscribers_of<'a>(&'a self, producer: &'a str) -> impl Iterator<Item = &'a Consumer> {
        let subscribes =
            |consumer: &&Consumer| !consumer.mirrors.is_empty() || !consumer.triggers.is_empty();
        self.readership.consumers(producer).into_iter().filter(subscribes)
    }
}

/// A verified token, with the policy that it was verified under.
#[derive(Clone)]
pub struct Session {
    pub caller: Arc<Caller>,
    pub(in crate::broker) active: Arc<Active>,
    /// A console session has this in place of a token.
    pub(super) proof: Option<Arc<Proof>>,
}

impl Session {
    pub fn is_operator(&self) -> bool {
        !self.caller.operators.is_empty()
    }
}
