//! A producer's newest release on its way through every stack below it.

use maud::{Markup, html};

use crate::broker::rollouts::{Rollout, Stack};
use crate::console::attention::stack_health;
use crate::console::paging;
use crate::console::parts::{self, badge, table};
use crate::console::visit::Visit;

pub fn stacks(visit: &Visit, rollout: &Rollout) -> Markup {
    let page = paging::page(&visit.request, "rollout", &rollout.stacks, 20);
    let row = |stack: &Stack| {
        let last = stack.applied_at.or(stack.read_at).or(stack.triggered_at);
        [
            html! { (stack.depth) },
            parts::consumer(&stack.consumer),
            badge(stack_health(stack)),
            last.map(parts::ago).unwrap_or_default(),
            parts::prose(&stack.remark()),
        ]
    };
    html! {
        (table(["Depth", "Stack", "State", "Since", "Why"], page.items.iter().map(row), "No consumer is granted this producer."))
        (page.links)
    }
}
