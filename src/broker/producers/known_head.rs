//! A producer's head twice: as the database has it, and as it is served. A secret leaves the second
//! the moment that it is seen, so no withdrawal waits for a commit, or is undone by a late one.

use std::sync::Arc;

use arc_swap::ArcSwap;
use parking_lot::Mutex;

use crate::guard::Rules;
use crate::release::{Head, Secrets};

pub struct KnownHead {
    parts: Mutex<Parts>,
    served: ArcSwap<Head>,
}

struct Parts {
    committed: Arc<Head>,
    /// Those of the policy in force.
    rules: Rules,
    /// Kept for as long as the committed head has a value for them.
    seen_secrets: Secrets,
}

pub enum Adoption {
    /// A state has surely passed the gate since the head before.
    Accepted,
    /// The head before had something that this one lacks.
    AfterLoss,
    Other,
}

impl KnownHead {
    pub fn new(head: Head) -> Self {
        let committed = Arc::new(head);
        let served = ArcSwap::new(committed.clone());
        Self {
            parts: Mutex::new(Parts {
                committed,
                rules: Rules::default(),
                seen_secrets: Secrets::new(),
            }),
            served,
        }
    }

    pub fn served(&self) -> Arc<Head> {
        self.served.load_full()
    }

    pub fn committed(&self) -> Arc<Head> {
        self.parts.lock().committed.clone()
    }

    pub fn seen_secrets(&self) -> Secrets {
        self.parts.lock().seen_secrets.clone()
    }

    pub fn set_rules(&self, rules: Rules) {
        let mut parts = self.parts.lock();
        parts.rules = rules;
        self.serve(&mut parts);
    }

    /// Returns `true` if any of these has a value in a release.
    pub fn note_secrets(&self, secrets: &Secrets) -> bool {
        let mut parts = self.parts.lock();
        let mut released = secrets.clone();
        released.retain(|name, _| parts.committed.has_value_of(name));
        if released.is_empty() {
            return false;
        }
        parts.seen_secrets.extend(released);
        self.serve(&mut parts);
        true
    }

    /// Racing commits report in any order, so an older head is taken only from a caller who knew the
    /// present one (`onto`) before asking the database: then the database has gone back.
    pub fn adopt(&self, onto: u64, head: Head) -> Adoption {
        let mut parts = self.parts.lock();
        let before = parts.committed.clone();
        if before.counter != onto && head.counter <= before.counter {
            return Adoption::Other;
        }
        let lost = head.lost_withdrawals(&before);
        let adoption =
            if !lost.is_empty() || head.counter < before.counter || head.number() < before.number()
            {
                Adoption::AfterLoss
            } else if head.has_accepted_since(&before) {
                Adoption::Accepted
            } else {
                Adoption::Other
            };
        parts.seen_secrets.extend(lost);
        parts.committed = head.into();
        self.serve(&mut parts);
        adoption
    }

    fn serve(&self, Parts { committed, rules, seen_secrets }: &mut Parts) {
        seen_secrets.retain(|name, _| committed.has_value_of(name));
        let secrets = committed.to_withdraw(rules, &[seen_secrets]);
        self.served.store(match secrets.is_empty() {
            true => committed.clone(),
            false => committed.without(&secrets, committed.counter + 1, crate::time::now()).into(),
        });
    }
}
