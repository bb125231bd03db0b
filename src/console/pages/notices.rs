//! What is out of the ordinary with a producer: a failure, a lock, a hold, secrets and withdrawals.

use maud::{Markup, html};

use super::actions;
use crate::api::Problem;
use crate::broker::operator::lookups::LastRelease;
use crate::broker::operator::status::{ProducerStatus, WithdrawalStatus};
use crate::console::parts::{
    self, Tone, ago, badge, code, fact, muted, producer_url, section, table,
};
use crate::console::visit::Visit;
use crate::console::{differences, paging};
use crate::release::{Hold, Lock};

pub async fn all(
    visit: &Visit,
    last: &LastRelease,
    status: &ProducerStatus,
) -> Result<Markup, Problem> {
    let held_lock = status.hold.as_ref().and_then(|hold| hold.lock.as_ref());
    Ok(html! {
        @if let Some(error) = &status.error {
            p.notice.bad {
                strong { "The source cannot be checked, so reads fail. " } (parts::sentence(&error.detail)) " " (code(&error.code))
            }
        }
        @if let Some(taken) = status.lock.as_ref().or(held_lock) { (lock(taken, status.lock_abandoned)) }
        @if let Some(held) = status.hold.as_ref().filter(|hold| hold.blocks_reads()) {
            (hold(visit, last, status, held).await?)
        }
        @for broken in &status.broken_grants { p.notice.bad { (parts::sentence(&broken.to_string())) } }
        (findings(visit, status))
        @if !status.withdrawals.is_empty() {
            (section("withdrawals", "Withdrawals", withdrawals(visit, status)))
        }
    })
}

fn lock(Lock { id, who, created, .. }: &Lock, is_abandoned: bool) -> Markup {
    html! {
        p.notice.(if is_abandoned { "warn" } else { "busy" }) {
            strong { @if is_abandoned { "The lock is over 6 hours old. " } @else { "An apply is in progress. " } }
            "Locked"
            @if let Some(who) = who { " by " (code(who)) }
            @if let Some(created) = created { " " (ago(*created)) }
            @if let Some(id) = id { ", with the id " (code(id)) } "."
        }
    }
}

async fn hold(
    visit: &Visit,
    last: &LastRelease,
    status: &ProducerStatus,
    hold: &Hold,
) -> Result<Markup, Problem> {
    let operator = visit.operator()?;
    // Only a hold whose differences are on the page can be approved from it.
    let diff = operator.diff_of(last, None, None).await.ok();
    let diff = diff.filter(|diff| diff.hold.as_ref() == Some(&hold.id));
    let affected = operator
        .granted_to(&status.name, |grant| hold.changes.names().any(|name| grant.covers(name)));
    let serial = |serial: Option<u64>| serial.map_or("none".into(), |serial| serial.to_string());
    Ok(html! {
        section #hold.card.padded.held {
            h2 { (parts::sentence(&Vec::from_iter(hold.reasons.iter().map(|kind| kind.meaning())).join(", and "))) }
            p { "Reads fail and mirrors keep the last release." @for kind in &hold.reasons { " " (parts::prose(kind.remedy())) } }
            dl.facts {
                (fact("Held since", ago(hold.since)))
                (fact("Serial", html! { (serial(status.serial)) " → " (serial(hold.serial)) }))
                (fact("Changes for", parts::consumers(&affected)))
            }
            h3 { "Approving changes this" }
            @if let Some(diff) = &diff {
                (differences::all(&visit.request, "hold", diff, |name| !operator.granted_to(&status.name, |grant| grant.covers(name)).is_empty()))
                @let action = format!("{}/approve", producer_url(&status.name));
                (actions::form(visit, &action, &hold.id, html! { button.primary { "Approve" } }))
            } @else {
                (parts::changes(&hold.changes))
                p.muted { "The held values could not be read just now. Load the page again to approve them." }
            }
        }
    })
}

fn findings(visit: &Visit, status: &ProducerStatus) -> Markup {
    let report = &status.leak_guard;
    let page = paging::page(&visit.request, "secrets", &report.findings, 20);
    let rows = page.items.iter().map(|finding| {
        let withdrawal = status.withdrawals.iter().find(|it| it.output == finding.output);
        let fate = match withdrawal
            .filter(|it| it.exposure.read_by.len() + it.exposure.mirrored_to.len() > 0)
        {
            _ if !finding.withheld => (Tone::Warn, "still shared"),
            _ if status.is_acknowledged(finding) => (Tone::Quiet, "withheld, and acknowledged"),
            Some(_) => (Tone::Bad, "withheld after it had left"),
            None => (Tone::Warn, "withheld, and never left"),
        };
        [
            html! { code.strong { (finding.output) } },
            html! { (badge(fate)) " " (muted(&format!("{} evidence", finding.evidence.as_str()))) },
            html! { (code(&finding.address)) " " (muted(&finding.rule)) },
            html! { (finding.remedy) },
            html! {
                (code(&finding.advice))
                @if status.entry != status.name { " " (muted("in")) " " (code(&status.entry)) }
            },
        ]
    });
    let headings = ["Output", "Verdict", "Source", "If it is a leak", "If harmless"];
    html! {
        @if !page.items.is_empty() {
            (section("secrets", "Suspected secrets", html! { (table(headings, rows, "")) (page.links) }))
        }
        @for note in &report.notes { p.notice.quiet { "Leak guard: " (note) } }
    }
}

fn withdrawals(visit: &Visit, status: &ProducerStatus) -> Markup {
    let action = format!("{}/acknowledge", producer_url(&status.name));
    let page = paging::page(&visit.request, "withdrawals", &status.withdrawals, 20);
    let rows =
        page.items.iter().map(|WithdrawalStatus { output, reason, at, acknowledged, exposure }| {
            let button =
                html! { button.small aria-label={ "Acknowledge " (output) } { "Acknowledge" } };
            [
                html! { code.strong { (output) } },
                html! { (badge((if *acknowledged { Tone::Quiet } else { parts::withheld(*reason).0 }, parts::withheld(*reason).1))) " " span.muted { (ago(*at)) } },
                parts::consumers(&exposure.read_by),
                html! {
                    (parts::consumers(&exposure.mirrored_to))
                    @for mirror in status.mirrors.iter().filter(|it| !it.current && exposure.mirrored_to.contains(&it.consumer)) {
                        div { (badge((Tone::Bad, &format!("may still be in {}/{}", mirror.consumer, mirror.name)))) }
                    }
                },
                if *acknowledged {
                    muted("acknowledged")
                } else {
                    actions::form(visit, &action, output, button)
                },
            ]
        });
    html! {
        p.muted { "These values are in no answer or release any more. Rotate any that was read or mirrored." }
        (table(["Output", "Why", "Read by", "Mirrored to", "Action"], rows, "")) (page.links)
    }
}
