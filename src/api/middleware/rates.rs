//! Rate limits. A valid token is never refused for what others send from its address, since a load
//! balancer gives everyone the same one.

use std::net::IpAddr;
use std::num::NonZeroU32;
use std::sync::Arc;

use actix_web::HttpRequest;
use actix_web::http::StatusCode;
use governor::{DefaultKeyedRateLimiter, Quota, RateLimiter};

use crate::api::Problem;
use crate::auth::Caller;

const ADDRESSES_BEFORE_TIDYING: usize = 10_000;

pub struct Rates {
    callers: DefaultKeyedRateLimiter<Arc<str>>,
    strangers: DefaultKeyedRateLimiter<Option<IpAddr>>,
}

impl Rates {
    /// Both are for a second, and allow a burst of as many.
    pub fn new(requests: NonZeroU32, bad_tokens: NonZeroU32) -> Self {
        Self {
            callers: RateLimiter::keyed(Quota::per_second(requests)),
            strangers: RateLimiter::keyed(Quota::per_second(bad_tokens)),
        }
    }

    /// All tokens of one consumer share its allowance.
    pub fn admit(&self, caller: &Caller) -> Result<(), Problem> {
        let admitted = self.callers.check_key(&caller.audience);
        admitted.map_err(|_| too_many("This consumer or operator sends too many requests."))
    }

    /// What to answer a request that had no valid token.
    pub fn refuse(&self, request: &HttpRequest, problem: Problem) -> Problem {
        if self.strangers.len() > ADDRESSES_BEFORE_TIDYING {
            self.strangers.retain_recent();
        }
        match self.strangers.check_key(&request.peer_addr().map(|peer| peer.ip())) {
            Ok(()) => problem,
            Err(_) => too_many("Too many requests from this address had no valid token."),
        }
    }
}

fn too_many(detail: &str) -> Problem {
    Problem::new(StatusCode::TOO_MANY_REQUESTS, "rate_limited", detail)
}
