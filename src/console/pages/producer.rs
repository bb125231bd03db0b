//! One producer: its outputs, who gets them, and its releases.

use actix_web::web::Path;
use maud::{Markup, html};
use serde::Deserialize;

use super::{notices, rollout, timeline};
use crate::analysis::graph::Node;
use crate::api::{Problem, Trail};
use crate::broker::operator::Operator;
use crate::broker::operator::lookups::LastRelease;
use crate::broker::operator::status::ProducerStatus;
use crate::console::attention::Concerns;
use crate::console::parts::{self, ago, fact, href, muted, section, table};
use crate::console::visit::Visit;
use crate::console::{Answer, HOME, graph, not_found, paging, values};

const RELEASES_PER_PAGE: usize = 10;

#[derive(Default, Deserialize)]
#[serde(default)]
struct Parameters {
    release: Option<u64>,
    /// The release to compare it with, in place of the one before.
    from: Option<u64>,
    /// Of the list of releases.
    before: Option<u64>,
}

pub async fn page(visit: Visit, name: Path<String>) -> Answer {
    let (operator, Parameters { release, from, before }) = (visit.operator()?, visit.query()?);
    let last = visit.granted(operator.last_release(&name).await)?;
    let mut status = visit.granted(operator.status(Some(&name)).await)?;
    let health = Concerns::of(&operator, &status).health(&Node::Producer(name.clone()));
    let status = status.producers.pop().ok_or_else(|| not_found("There is no such producer."))?;
    let (grantees, release) = (operator.grantees(&name), release.or(last.release()));
    Trail::note(&visit.request, |trail| trail.release = release);
    let links = html! {
        @if release.is_some() { a.button href="#timeline" { "Did it arrive?" } }
        a.button href=(graph::focus_url(&Node::Producer(name.clone()))) { "Graph" }
        a.button href=(href("/console/events", &[("producer", &name)])) { "Events" }
        a.button href=(href("/console/explain", &[("producer", &name)])) { "Explain access" }
    };
    let content = html! {
        (parts::heading("Producer", &name, health, links))
        (facts(&status))
        (notices::all(&visit, &last, &status).await?)
        (section("outputs", "Outputs", outputs(&visit, &last, &status, &operator)))
        @if let Some((number, newest)) = release.zip(last.release()) {
            (timeline::release(&visit, &last, &status, (from, number), grantees).await?)
            @if number == newest {
                @let progress = visit.granted(operator.rollout(&name).await)?;
                @if progress.stacks.iter().any(|stack| stack.followed) {
                    (section("rollout", if progress.settled { "Rollout: settled" } else { "Rollout" }, rollout::stacks(&visit, &progress)))
                }
            }
            @let newest = before.map_or(newest, |before| newest.min(before.saturating_sub(1)));
            (section("releases", "Releases", releases(&visit, &name, newest, number).await?))
        }
    };
    visit.page(&name, content)
}

fn facts(status: &ProducerStatus) -> Markup {
    html! {
        dl.facts {
            @if let Some(owner) = &status.owner { (fact("Owner", html! { (owner) })) }
            (fact("Release", match status.release.zip(status.published_at) {
                Some((number, at)) => html! { (parts::release(&status.name, number)) ", " (ago(at)) },
                None => muted("none yet"),
            }))
            (fact("Checked", status.last_check.map_or_else(|| muted("not yet"), ago)))
            (fact("Source", parts::code(&status.source)))
            @if status.entry != status.name { (fact("Entry", parts::code(&status.entry))) }
            @if status.ephemeral { (fact("Lifetime", html! { "ephemeral" })) }
        }
    }
}

fn outputs(
    visit: &Visit,
    last: &LastRelease,
    status: &ProducerStatus,
    operator: &Operator,
) -> Markup {
    let all = Vec::from_iter(last.outputs());
    let page = paging::page(&visit.request, "outputs", &all, 50);
    let rows = page.items.iter().map(|&(name, output)| {
        let deprecation = status.deprecated.iter().find(|deprecation| deprecation.output == name);
        [
            html! {
                code.strong { (name) }
                @if let Some(deprecation) = deprecation {
                    div { (parts::badge((parts::Tone::Warn, "deprecated"))) " " (muted(&deprecation.message)) }
                }
            },
            output.map(values::type_of).unwrap_or_default(),
            values::value(output),
            html! {
                @let readers = operator.granted_to(&status.name, |grant| grant.covers(name));
                (parts::consumers(&readers))
                @if !readers.is_empty() {
                    a.muted href={ (href(HOME, &[("producer", &status.name), ("output", name)])) "#graph" } aria-label={ "Downstream of " (name) } { "downstream" }
                }
            },
        ]
    });
    html! {
        (table(["Output", "Type", "Value", "Granted to"], rows, if status.no_outputs { "Its state has no outputs." } else { "No output has been released." }))
        (page.links)
    }
}

async fn releases(visit: &Visit, name: &str, newest: u64, shown: u64) -> Result<Markup, Problem> {
    let history =
        visit.granted(visit.operator()?.releases(name, newest, RELEASES_PER_PAGE).await)?;
    let rows = history.iter().map(|(number, at, changes)| {
        let to = paging::with(&visit.request, "release", &number.to_string(), "release");
        let current = (*number == shown).then_some("true");
        [
            html! { a href=(to) aria-current=[current] { "Release " (number) } },
            parts::moment(*at),
            parts::changes(changes),
        ]
    });
    let before = history.last().map(|(number, ..)| *number as i64).filter(|number| *number > 1);
    Ok(html! {
        (table(["Release", "Published", "Changes"], rows, "There is no earlier release."))
        (paging::older(&visit.request, "releases", before))
    })
}
