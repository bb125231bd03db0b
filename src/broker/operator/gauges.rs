//! The metrics that count what needs attention. They are taken when somebody asks.

use super::Operations;
use crate::broker::producers::Enrolled;

impl Operations {
    pub fn render_metrics(&self) -> Result<String, std::fmt::Error> {
        let active = self.config.active();
        let states: Vec<_> = active.producers.values().map(|one| self.state_of(one)).collect();
        for state in ["ok", "held", "failing", "unchecked"] {
            self.metrics
                .set_producers(state, states.iter().filter(|other| **other == state).count());
        }
        let unlistable = active.discovery.families.iter().filter(|(_, lister)| lister.is_failing());
        for (part, count) in [
            ("mirror", self.mirrors.count_failing()),
            ("trigger", self.triggers.count_failing()),
            ("discovery", active.discovery.problems.len() + unlistable.count()),
            ("events", self.queues.failures().len()),
            ("policy", usize::from(!self.policy_errors().is_empty())),
        ] {
            self.metrics.set_failing(part, count);
        }
        self.metrics.render()
    }

    fn state_of(&self, producer: &Enrolled) -> &'static str {
        let head = producer.tracked.head();
        match producer.tracked.last_check() {
            _ if self.polling.doubt_about(producer).is_some() => "failing",
            None => "unchecked",
            Some(_) if head.record.hold.as_ref().is_some_and(|hold| hold.blocks_reads()) => "held",
            Some(_) => "ok",
        }
    }
}
