//! Runs a policy's own test cases, and says why one fails.

use serde::Serialize;
use serde_json::json;

use crate::pattern::Pattern;
use crate::policy::model::{
    Case, Claims, Consumer, Issuer, OutputPatterns, Policy, Principal, Subject, claim_holds,
};
use crate::policy::syntax::{Remit, quoted};

#[derive(Debug, Serialize)]
pub struct CaseResult {
    pub name: String,
    /// The file and line.
    pub position: String,
    pub failures: Vec<String>,
}

impl Policy {
    pub fn run_tests(&self) -> Vec<CaseResult> {
        let run = |(name, case): (&String, &Case)| CaseResult {
            name: name.clone(),
            position: case.position.clone(),
            failures: self.failures(case),
        };
        self.tests.iter().map(run).collect()
    }

    fn failures(&self, case: &Case) -> Vec<String> {
        let (consumers, principal) = match &case.subject {
            Subject::Consumer(name) => (Vec::from_iter(self.consumers.get(name).cloned()), None),
            Subject::Token { issuer, claims } => {
                match (self.principal(issuer, claims), case.refused) {
                    (Ok(principal), false) => (self.consumers_of(&principal), Some(principal)),
                    (Err(_), true) => (Vec::new(), None),
                    (Ok(_), true) => return vec!["the token is accepted".into()],
                    // This must fail, or a forgotten claim would make every `cannot_read` pass.
                    (Err(claim), false) => {
                        return vec![format!(
                            "the token is refused, because its {} is not what the issuer demands: \
                         correct the claim, or expect this with `refused: true`",
                            quoted(&claim)
                        )];
                    }
                }
            }
        };
        let consumers: Vec<_> = consumers.iter().map(AsRef::as_ref).collect();
        let operators = principal.as_ref().map(|principal| self.operators_of(principal));
        let operators = operators.unwrap_or_default();
        let sees_forbidden = |name: &&String| {
            let remit = self.remit_of(std::slice::from_ref(name));
            let mut forbidden = case.cannot_read.iter();
            forbidden.any(|(names, _)| remit.producers.iter().any(|own| own.overlaps(names)))
        };
        let as_operator = match (case.operator, operators.first()) {
            (Some(true), None) => Some("it is no operator".to_owned()),
            (Some(false), Some(name)) => Some(format!("it is the operator `{name}`")),
            (None, _) => operators.iter().find(sees_forbidden).map(|name| format!(
                "it is the operator `{name}`, who sees every shareable value: if that is meant, say `operator: true`"
            )),
            _ => None,
        };
        let unread = pairs(&case.can_read).filter_map(|(producer, outputs)| {
            let why = self.why_unreadable(&consumers, principal.as_ref(), producer, outputs)?;
            Some(format!("it cannot read `{outputs}` of `{producer}`: {why}"))
        });
        let read = pairs(&case.cannot_read)
            .flat_map(|(producers, outputs)| self.ways_to_read(&consumers, producers, outputs));
        unread.chain(read).chain(as_operator).collect()
    }

    /// Whom a well-signed token with these claims speaks for, or the claim that gets it refused.
    fn principal(&self, name: &str, claims: &Claims) -> Result<Principal, String> {
        let named = self.issuers.get(name).ok_or("iss")?;
        let mut claims = claims.clone();
        claims.entry("iss").or_insert(json!(named.url));
        claims.entry("aud").or_insert(json!(named.audiences));
        let refused_claim = |issuer: &Issuer| {
            if !claim_holds(&claims, "iss", &issuer.url) {
                Some("iss".to_owned())
            } else if !issuer.audiences.iter().any(|audience| claim_holds(&claims, "aud", audience))
            {
                Some("aud".to_owned())
            } else {
                issuer.claims.iter().find(|rule| !rule.matches(&claims)).map(|rule| rule.name())
            }
        };
        // Several entries can accept one token.
        let accepting = self.issuers.iter().filter(|(_, issuer)| refused_claim(issuer).is_none());
        let issuers: Vec<_> = accepting.map(|(name, _)| name.clone()).collect();
        match refused_claim(named) {
            Some(claim) if issuers.is_empty() => Err(claim),
            _ => Ok(Principal { issuers, claims }),
        }
    }

    /// Why not all of these outputs can be read.
    fn why_unreadable(
        &self,
        consumers: &[&Consumer],
        principal: Option<&Principal>,
        producer: &Pattern,
        outputs: &Pattern,
    ) -> Option<String> {
        if consumers.iter().any(|consumer| consumer.granted_of_all(producer).covers(outputs)) {
            let entries = self.entries_for(producer);
            let mut withheld =
                entries.iter().flat_map(|(names, entry)| entry.withheld_by(names).iter());
            let pattern = withheld.find(|withheld| withheld.overlaps(outputs))?;
            return Some(format!("the producer withholds `{pattern}`"));
        }
        let nearest = principal.and_then(|principal| {
            let output = Some(outputs.as_str());
            let misses =
                self.near_misses(principal, producer.as_str(), output, &Remit::everything());
            let miss = misses.into_iter().next()?;
            let claims: Vec<_> = miss.differences.iter().map(|one| quoted(&one.claim)).collect();
            Some(format!(
                "the consumer `{}` can, but its identity differs in {}",
                miss.consumer?,
                claims.join(", ")
            ))
        });
        nearest.or(Some("no grant covers that".into()))
    }

    /// The grants through which any of these outputs may be read.
    fn ways_to_read(
        &self,
        consumers: &[&Consumer],
        producers: &Pattern,
        outputs: &Pattern,
    ) -> Vec<String> {
        let mut ways = Vec::new();
        for (names, entry) in self.entries_for(producers) {
            let is_open = |granted: &&Pattern| {
                granted.overlaps(outputs)
                    && !entry.withheld_by(&names).covers(granted)
                    && !entry.withheld_by(&names).covers(outputs)
            };
            for consumer in consumers {
                let granted = consumer.granted_of_any(&names);
                ways.extend(granted.iter().find(is_open).map(|granted| {
                    format!(
                        "it can read `{}` of `{names}`: the consumer `{}` is granted `{granted}`",
                        outputs.narrower(granted),
                        consumer.name
                    )
                }));
            }
        }
        ways
    }
}

fn pairs(outputs: &OutputPatterns) -> impl Iterator<Item = (&Pattern, &Pattern)> {
    outputs.iter().flat_map(|(producers, outputs)| outputs.iter().map(move |one| (producers, one)))
}
