//! Prometheus metrics. Anyone may read them, so no label names a producer or a consumer.

use std::time::Duration;

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::{Metric, Registry};

use crate::release::EventKind;

type ByWord<M> = Family<[(&'static str, &'static str); 1], M>;

pub struct Metrics {
    registry: Registry,
    requests: Family<[(&'static str, String); 2], Counter>,
    request_seconds: Histogram,
    checks: ByWord<Counter>,
    check_seconds: Histogram,
    events: ByWord<Counter>,
    mirror_writes: ByWord<Counter>,
    deliveries: ByWord<Counter>,
    panics: ByWord<Counter>,
    producers: ByWord<Gauge>,
    failing: ByWord<Gauge>,
}

impl Metrics {
    pub(super) fn new() -> Self {
        fn add<M: Metric + Clone>(registry: &mut Registry, name: &str, help: &str, metric: M) -> M {
            registry.register(name, help, metric.clone());
            metric
        }
        let seconds = || Histogram::new(exponential_buckets(0.001, 4.0, 9));
        let mut registry = Registry::with_prefix("outcrop");
        let to = &mut registry;
        Self {
            requests: add(to, "http_requests", "Requests by route and status", Family::default()),
            request_seconds: add(to, "http_request_duration_seconds", "Time to answer", seconds()),
            checks: add(to, "checks", "Checks of sources, by result", Family::default()),
            check_seconds: add(to, "check_duration_seconds", "Time to check a source", seconds()),
            events: add(
                to,
                "events",
                "Releases, holds, withdrawals and policy loads",
                Family::default(),
            ),
            mirror_writes: add(
                to,
                "mirror_writes",
                "Writes and deletions in mirrors, by result",
                Family::default(),
            ),
            deliveries: add(
                to,
                "trigger_deliveries",
                "Attempts of triggers, by result",
                Family::default(),
            ),
            panics: add(
                to,
                "panics",
                "Bugs that a task met, after which it was tried again",
                Family::default(),
            ),
            producers: add(to, "producers", "Producers by state", Family::default()),
            failing: add(
                to,
                "failing",
                "What needs attention, apart from producers",
                Family::default(),
            ),
            registry,
        }
    }

    pub fn answered(&self, route: String, status: u16, took: Duration) {
        self.requests.get_or_create(&[("route", route), ("status", status.to_string())]).inc();
        self.request_seconds.observe(took.as_secs_f64());
    }

    pub(super) fn checked(&self, result: &'static str, took: Duration) {
        self.checks.get_or_create(&[("result", result)]).inc();
        self.check_seconds.observe(took.as_secs_f64());
    }

    pub(super) fn happened(&self, kind: EventKind) {
        self.events.get_or_create(&[("kind", kind.as_str())]).inc();
    }

    pub(super) fn mirrored(&self, succeeded: bool) {
        self.mirror_writes.get_or_create(&result(succeeded)).inc();
    }

    pub(super) fn delivered(&self, succeeded: bool) {
        self.deliveries.get_or_create(&result(succeeded)).inc();
    }

    pub(super) fn panicked(&self, task: &'static str) {
        self.panics.get_or_create(&[("task", task)]).inc();
    }

    pub(super) fn set_producers(&self, state: &'static str, count: usize) {
        self.producers.get_or_create(&[("state", state)]).set(count as i64);
    }

    pub(super) fn set_failing(&self, part: &'static str, count: usize) {
        self.failing.get_or_create(&[("part", part)]).set(count as i64);
    }

    pub(super) fn render(&self) -> Result<String, std::fmt::Error> {
        let mut text = String::new();
        prometheus_client::encoding::text::encode(&mut text, &self.registry)?;
        Ok(text)
    }
}

fn result(succeeded: bool) -> [(&'static str, &'static str); 1] {
    [("result", if succeeded { "ok" } else { "failed" })]
}
