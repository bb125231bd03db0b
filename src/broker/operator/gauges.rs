//! The metrics that count what needs attention. They are taken when somebody asks.

use super::Operations;
use crate::broker::producers::Tracked;

impl Operations {
    pub fn render_metrics(&self) -> Result<String, std::fmt::Error> {
        let active = self.config.active();
        let states: Vec<_> = active.producers.values().map(|one| state_of(&one.tracked)).collect();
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
}

fn state_of(tracked: &Tracked) -> &'static str {
    let is_held = tracked.head().record.hold.as_ref().is_some_and(|hold| hold.blocks_reads());
    match tracked.last_check() {
        None => "unchecked",
        Some(check) if check.outcome.is_err() => "failing",
        Some(_) if is_held => "held",
        Some(_) => "ok",
    }
}
