//! What has really happened in a random run, and what the design's promises make of it.
//!
//! Apply number N sets the outputs `a` and `b` to N, and its snapshots only `a`. `token` is harmless
//! until some apply flags it. `url` holds a flagged password, and `extra` is there to be withheld.

use jiff::Timestamp;
use serde_json::{Value, json};

use super::site::Values;
use super::world::state;

pub const FLAGGED: &str = "Qw7Er9Ty2Ui4Op6As8Df";
const COPIED: &str = "Zk3vQ8mXw1Lp7RtY5bNc";
const TOKEN: &str = "a-token";

/// A producer's policy.
#[derive(Debug, Clone, Copy)]
pub struct Rules {
    only_reports: bool,
    trusts_url: bool,
    withholds_extra: bool,
}

impl Rules {
    pub fn random() -> Self {
        Self {
            only_reports: fastrand::u8(..3) == 0,
            trusts_url: fastrand::u8(..4) == 0,
            withholds_extra: fastrand::bool(),
        }
    }

    pub fn settings(self) -> Value {
        let mut settings =
            json!({"leak_guard": if self.only_reports { "report" } else { "standard" }});
        if self.trusts_url {
            settings["trust"] = json!(["url"]);
        }
        if self.withholds_extra {
            settings["withhold"] = json!(["extra"]);
        }
        settings
    }

    fn forbids(self, output: &str) -> bool {
        match output {
            "url" => !self.only_reports && !self.trusts_url,
            "extra" => self.withholds_extra,
            _ => false,
        }
    }
}

#[derive(Default)]
pub struct Truth {
    pub finished_apply: u64,
    pub is_token_flagged: bool,
    /// Every policy that was written, with when it was first seen in force.
    pub policies: Vec<(Rules, Option<Timestamp>)>,
    /// When each was written.
    pub policy_times: Vec<Timestamp>,
    /// What answers have shown so far.
    pub newest_served: u64,
    pub was_token_withheld: bool,
}

/// What was so when a read began.
#[derive(Debug)]
pub struct Start {
    finished_apply: u64,
    newest_served: u64,
    was_token_withheld: bool,
    policy: usize,
}

impl Truth {
    pub fn state(&self, serial: u64, a: u64, b: u64) -> Value {
        let (url, extra) = (format!("postgres://app:{COPIED}@db/{a}"), format!("extra-{a}"));
        let (a, b, token) =
            (a.to_string(), b.to_string(), if self.is_token_flagged { "!token" } else { "token" });
        state(
            serial,
            &[
                ("a", &a),
                ("b", &b),
                (token, TOKEN),
                ("url", &url),
                ("extra", &extra),
                ("!copied", COPIED),
                ("!flagged", FLAGGED),
            ],
        )
    }

    pub fn start(&self) -> Start {
        let Self { finished_apply, newest_served, was_token_withheld, .. } = *self;
        let policy = self.policies.iter().rposition(|(_, seen)| seen.is_some()).unwrap_or(0);
        Start { finished_apply, newest_served, was_token_withheld, policy }
    }

    pub fn judge_read(
        &mut self,
        start: Start,
        values: &Values,
        allows_stale: bool,
        is_latest: bool,
    ) {
        let context = format!("{start:?} {values:?}");
        assert!(
            !values.contains_key("flagged") && !values.contains_key("copied"),
            "a flagged output: {context}"
        );
        assert_eq!(values["a"], values["b"], "half of an apply: {context}");
        let apply: u64 = values["a"].parse().unwrap();
        if is_latest {
            assert!(apply >= start.newest_served, "an older state after a newer: {context}");
            assert!(allows_stale || apply >= start.finished_apply, "an old answer: {context}");
            self.newest_served = self.newest_served.max(apply);
        }
        let is_withheld = !values.contains_key("token");
        assert!(is_withheld || !start.was_token_withheld, "a secret came back: {context}");
        assert!(!is_withheld || self.is_token_flagged, "a value is missing: {context}");
        self.was_token_withheld |= is_withheld;

        let policies = &self.policies[start.policy..];
        for output in ["url", "extra"] {
            let is_shown = values.contains_key(output);
            // Without a check, the guard may not have looked at an output that used to be trusted.
            let is_unscreened = allows_stale
                && output == "url"
                && self.policies.iter().any(|(rules, _)| rules.trusts_url);
            let is_forbidden = policies.iter().all(|(rules, _)| rules.forbids(output));
            assert!(
                !(is_shown && is_forbidden && !is_unscreened),
                "`{output}` is forbidden: {context}"
            );
        }
    }

    pub fn judge_mirror_write(&self, value: &str, at: Timestamp) {
        assert!(!value.contains(FLAGGED));
        let output = if value.contains(COPIED) { "url" } else { value.split('-').next().unwrap() };
        let first = self.policies.iter().rposition(|(_, seen)| seen.is_some_and(|seen| seen < at));
        let last = self.policy_times.iter().rposition(|written| *written <= at).unwrap();
        let may_be_in_force = &self.policies[first.unwrap_or(0)..=last];
        assert!(
            may_be_in_force.iter().any(|(rules, _)| !rules.forbids(output)),
            "`{output}` was mirrored at {at}"
        );
    }

    /// What a read gives once all is quiet.
    pub fn final_outputs(&self) -> Vec<&'static str> {
        let rules = self.policies.last().unwrap().0;
        let is_shared =
            |name: &&str| !(rules.forbids(name) || (*name == "token" && self.is_token_flagged));
        ["a", "b", "extra", "token", "url"].into_iter().filter(is_shared).collect()
    }
}
